//! The shortcut for an append that silently drops its conflicts.
//!
//! Such a table keeps the first image of each key. Where the key comes from the left of a join, and the right side's
//! values cannot decide whether a row is in the result, a change to those values can only bring conflicts. It is then
//! not followed. A key that is new on the right still is, since it can complete a row that had no partner.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;

use super::join::Alone;
use super::tree::{NodeId, Operator, Tree};

fn columns_in(expr: &Arc<dyn PhysicalExpr>) -> impl Iterator<Item = usize> {
    collect_columns(expr).into_iter().map(|column| column.index())
}

impl Tree {
    /// The joins whose right side's values cannot bring a new value of the root's columns `key`.
    pub(crate) fn spine(&self, key: &[usize]) -> Vec<NodeId> {
        // The columns that make up the key, or decide whether a row reaches the root.
        let (mut node, mut deciding, mut joins) = (self.root(), key.to_vec(), Vec::new());
        while self.nodes.iter().flat_map(|parent| parent.operator.children()).filter(|child| *child == node).count() < 2 {
            node = match &self.nodes[node].operator {
                Operator::Filter(filter) => {
                    deciding.extend(columns_in(&filter.predicate));
                    filter.child
                }
                Operator::Project(project) => {
                    deciding = deciding.iter().flat_map(|&column| columns_in(&project.columns[column].expr)).collect();
                    project.child
                }
                Operator::Join(join) if join.sides[1].alone == Alone::Never && join.condition.is_none() => {
                    let (left, all) = (&join.sides[0], deciding.len());
                    deciding.retain(|&column| column < left.width);
                    let right_decides = deciding.len() < all;
                    joins.extend((join.pairs && !right_decides).then_some(node));
                    let keeps_every_row = join.pairs && left.alone == Alone::IfUnmatched;
                    deciding.extend(left.keys.iter().filter(|_| right_decides || !keeps_every_row));
                    left.node
                }
                _ => break,
            };
            deciding.sort_unstable();
            deciding.dedup();
        }
        joins
    }
}
