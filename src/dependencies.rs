//! Dependency order, for ripples, ponds and nodes alike.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsEvent, depth_first_search};

/// The wanted items, and all that they depend on directly or indirectly.
pub(crate) struct Ordered {
    /// Each after what it depends on, as far as a cycle allows.
    pub(crate) items: Vec<usize>,
    /// The first cycle that was found, with its first item repeated at the end.
    pub(crate) cycle: Option<Vec<usize>>,
}

/// Items are numbered, and `needs` lists for each those that it depends on.
pub(crate) fn dependencies_first(needs: &[Vec<usize>], wanted: impl IntoIterator<Item = usize>) -> Ordered {
    let mut graph = DiGraph::<(), (), usize>::default();
    needs.iter().for_each(|_| _ = graph.add_node(()));
    // petgraph yields a node's edges in reverse order of insertion.
    graph.extend_with_edges(needs.iter().enumerate().flat_map(|(item, needs)| needs.iter().rev().map(move |&need| (item, need))));
    let (mut ordered, mut path) = (Ordered { items: vec![], cycle: None }, Vec::new());
    let visit = |event: DfsEvent<NodeIndex<usize>>| match event {
        DfsEvent::Discover(item, _) => path.push(item.index()),
        DfsEvent::Finish(..) => ordered.items.extend(path.pop()),
        DfsEvent::BackEdge(_, to) if ordered.cycle.is_none() => {
            ordered.cycle = Some(path.iter().copied().skip_while(|&item| item != to.index()).chain([to.index()]).collect());
        }
        _ => {}
    };
    crate::task::with_ample_stack(|| depth_first_search(&graph, wanted.into_iter().map(NodeIndex::new), visit));
    ordered
}

/// An item's index in a list. The item is appended if the list lacks it.
pub(crate) fn number_among<T>(items: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|other| is_same(other, &item)).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
