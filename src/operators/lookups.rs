//! Foresees the lookups of stored tables that a tree can make, so that their indexes are there before the first change.

use std::collections::HashSet;
use std::sync::Arc;

use super::join::Join;
use super::{NodeId, Pass, Scan, Tree};
use crate::storage::Table;

impl Tree {
    /// Whether any operator scans this input. None does if only an unused common table expression names it.
    pub(crate) fn has_input(&self, input: usize) -> bool {
        self.nodes.iter().any(|node| node.is::<Scan>().is_some_and(|scan| scan.input == input))
    }
}

impl Pass<'_> {
    /// Each table that some change would have looked up, and by which columns. A lookup for NULL keys may take another way.
    pub(crate) fn lookups(&self) -> Vec<(Arc<Table>, Vec<usize>)> {
        let (mut pending, mut seen, mut found) = (Vec::<(NodeId, Vec<usize>)>::new(), HashSet::new(), Vec::new());
        for node in &self.tree.nodes {
            pending.extend(node.operator.rereads().map(|(_, by)| (node.children[0], by)));
            pending.extend(node.is::<Join>().iter().flat_map(|join| &join.sides).map(|side| (side.node, side.keys.clone())));
            let own = node.operator.state().and_then(|state| self.state(state).ok());
            found.extend(own.map(|table| (table.clone(), table.layout.identity())));
        }
        while let Some((id, by)) = pending.pop() {
            let node = &self.tree.nodes[id];
            if by.is_empty() || !seen.insert((id, by.clone())) {
                continue;
            }
            if let Some(by) = node.operator.columns_below(&by) {
                pending.extend(node.children.iter().map(|&child| (child, by.clone())));
            } else if let Some(join) = node.is::<Join>() {
                // The other side is then looked up by the join's keys, as for a change.
                let first = join.first_side(self, &by);
                pending.push((join.sides[first].node, join.split(&by, first).1));
            } else if let Some(scan) = node.is::<Scan>() {
                found.extend(self.key_filter.then(|| (self.inputs[scan.input].table.clone(), scan.in_table(&by))));
            } else if let Some(table) = node.operator.state().and_then(|state| self.state(state).ok()) {
                found.push((table, by));
            }
        }
        found
    }
}
