//! Foresees the lookups of stored tables that a tree can make, so that their indexes are there before the first change.

use std::collections::HashSet;
use std::sync::Arc;

use super::aggregate::Aggregate;
use super::join::Join;
use super::window::Window;
use super::{NodeId, OperatorNode, Pass, Scalars, Scan, Top, Tree};
use crate::storage::Table;
use crate::zset::TableMeasure;

impl Tree {
    /// Whether any operator scans this input. None does if only an unused common table expression names it.
    pub(crate) fn has_input(&self, input: usize) -> bool {
        self.nodes.iter().any(|node| node.is::<Scan>().is_some_and(|scan| scan.input == input))
    }

    /// The first operator that an ordinary change would make look up this input's rows. Those that do so only when they have lost
    /// all their candidates for an extreme, or their reserve, are left out.
    pub(crate) fn rereader_of(&self, input: usize) -> Option<&'static str> {
        let mut is_passed_on = Vec::new();
        for node in &self.nodes {
            let meets_it = node.children.iter().any(|&child| is_passed_on[child]);
            let absorbs = node.is::<Top>().is_some() || node.is::<Aggregate>().is_some_and(|own| !own.is_holistic());
            let is_linear = node.operator.columns_below(&[]).is_some() && node.is::<Scalars>().is_none();
            if meets_it && !absorbs && !is_linear {
                return Some(node.operator.describe()[0]);
            }
            is_passed_on.push(meets_it && is_linear || node.is::<Scan>().is_some_and(|scan| scan.input == input));
        }
        None
    }
}

impl Pass<'_> {
    /// Each table that some change would have looked up, and by which columns. A lookup for NULL keys may take another way.
    pub(crate) fn lookups(&self) -> Vec<(Arc<Table>, Vec<usize>)> {
        let (mut pending, mut seen, mut found) = (Vec::<(NodeId, Vec<usize>)>::new(), HashSet::new(), Vec::new());
        for node in &self.tree.nodes {
            pending.extend(node.operator.rereads().map(|(_, by)| (node.children[0], by)));
            pending.extend(
                node.is::<Join>()
                    .iter()
                    .flat_map(|join| &join.sides)
                    .filter(|side| side.ranges.is_none())
                    .map(|side| (side.node, side.keys.clone())),
            );
            let own = node.operator.states().into_iter().filter_map(|state| self.state(state).ok());
            found.extend(own.map(|table| (table.clone(), table.layout.identity())));
        }
        while let Some((id, by)) = pending.pop() {
            let node = &self.tree.nodes[id];
            if by.is_empty() || !seen.insert((id, by.clone())) {
                continue;
            }
            if let Some(by) = node.operator.columns_below(&by) {
                pending.extend(node.sources().iter().map(|&child| (child, by.clone())));
            } else if let Some(join) = node.is::<Join>() {
                // The other side is then looked up by the join's keys, as for a change.
                let first = join.first_side(self, &by);
                pending.push((join.sides[first].node, join.split(&by, first).1));
            } else if let Some(scan) = node.is::<Scan>() {
                found.extend(self.key_filter.then(|| (self.inputs[scan.input].table.clone(), scan.in_table(&by))));
            } else if let Some(table) = node.rows_state().and_then(|state| self.state(state).ok()) {
                found.push((table, by));
            }
        }
        found
    }

    /// Each table that some change would look up by ranges, and by which measure.
    pub(crate) fn range_lookups(&self) -> Vec<(Arc<Table>, Arc<TableMeasure>)> {
        let of_node = |node: &OperatorNode| match node.is::<Window>() {
            Some(window) => window.range_lookups(self),
            None => node.operator.ranges().into_iter().filter_map(|lookup| lookup.tables(self)).flatten().collect(),
        };
        self.tree.nodes.iter().flat_map(of_node).collect()
    }
}
