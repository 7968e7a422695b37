//! The order in which an input's change can be given to a tree in parts.
//!
//! Under an append terminal, running values fold each row once, and refuse one that sorts before its group's last row. So the
//! parts have to follow `along`. To every other operator the order makes no difference.

use super::join::Join;
use super::window::Window;
use super::{Filter, NodeId, OperatorNode, Project, Scan, Stored, Tree};
use crate::task::with_stack;
use crate::zset::Order;

impl Tree {
    fn folds(&self) -> impl Iterator<Item = (NodeId, Order)> {
        self.nodes.iter().filter_map(|node| node.is::<Window>()?.along().map(|along| (node.children[0], along)))
    }

    pub(crate) fn folds_once(&self) -> bool {
        self.folds().next().is_some()
    }

    /// The order in which an input's rows must arrive, in terms of that input's columns. `None` if no such order is known.
    pub(crate) fn order_of_arrival(&self, input: usize) -> Option<Order> {
        let mut orders = self.folds().filter(|(child, _)| self.reads(*child, input)).map(|(child, Order(along))| {
            along
                .into_iter()
                .map(|(column, options)| Some((self.copy_of(child, column, input)?, options)))
                .collect::<Option<Vec<_>>>()
        });
        let first = orders.next().unwrap_or(Some(vec![]))?;
        orders.all(|other| other.as_ref() == Some(&first)).then_some(Order(first))
    }

    fn reads(&self, node: NodeId, input: usize) -> bool {
        let OperatorNode { children, .. } = &self.nodes[node];
        self.nodes[node].is::<Scan>().is_some_and(|scan| scan.input == input)
            || children.iter().any(|&child| with_stack(|| self.reads(child, input)))
    }

    /// Traces a node's column back to the column of `input` that it copies.
    fn copy_of(&self, node: NodeId, column: usize, input: usize) -> Option<usize> {
        let node = &self.nodes[node];
        let keeps_columns = node.is::<Filter>().is_some() || node.is::<Stored>().is_some() || node.is::<Window>().is_some();
        let (child, column) = match node.is::<Join>() {
            _ if let Some(scan) = node.is::<Scan>() => return scan.columns.get(column).copied().filter(|_| scan.input == input),
            _ if keeps_columns && column < self.nodes[node.children[0]].schema.fields().len() => (0, column),
            _ if let Some(&[origin]) = node.is::<Project>().map(|project| &project.columns[column].origins[..]) => (0, origin),
            Some(join) if column < join.sides[0].width => (0, column),
            Some(join) if join.pairs => (1, column - join.sides[0].width),
            _ => return None,
        };
        with_stack(|| self.copy_of(node.children[child], column, input))
    }
}
