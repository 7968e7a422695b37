//! The order in which an input's change can be given to a tree in parts.
//!
//! Under an append terminal, running values fold each row once, and refuse one that comes before their last. So the parts have to
//! follow `along`. To every other operator the order makes no difference.

use super::tree::{NodeId, Operator, Tree};
use crate::task::with_stack;
use crate::zset::Order;

impl Tree {
    fn folds(&self) -> impl Iterator<Item = (NodeId, Order)> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Accumulate(child, accumulate) => Some((*child, accumulate.along()?)),
            _ => None,
        })
    }

    pub(crate) fn folds_once(&self) -> bool {
        self.folds().next().is_some()
    }

    /// By the input's columns. `None` if no order of them is known to do.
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
        match &self.nodes[node].operator {
            Operator::Scan { input: own, .. } => *own == input,
            other => other.children().into_iter().any(|child| with_stack(|| self.reads(child, input))),
        }
    }

    /// The input's column that a node's is a copy of.
    fn copy_of(&self, node: NodeId, column: usize, input: usize) -> Option<usize> {
        let (child, column) = match &self.nodes[node].operator {
            Operator::Scan { input: own, columns } => return columns.get(column).copied().filter(|_| *own == input),
            Operator::Filter(filter) => (filter.child, column),
            Operator::Stored(child, _) | Operator::Accumulate(child, _) if column < self.nodes[*child].schema.fields().len() => {
                (*child, column)
            }
            Operator::Project(project) if let [origin] = project.columns[column].origins[..] => (project.child, origin),
            Operator::Join(join) => match column.checked_sub(join.sides[0].width) {
                None => (join.sides[0].node, column),
                Some(column) => (join.sides[1].node, join.pairs.then_some(column)?),
            },
            _ => return None,
        };
        with_stack(|| self.copy_of(child, column, input))
    }
}
