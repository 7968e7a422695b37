//! The shortcut for an append that silently drops its conflicts.
//!
//! Such a table keeps the first image of each key. Where the key comes from the left of a join, and the right side's
//! values cannot decide whether a row is in the result, a change to those values can only bring conflicts, so it is
//! skipped. A key that first appears on the right is still followed, since it can complete a row that had no partner.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;

use super::{Join, Unpaired};
use crate::operators::filter::Filter;
use crate::operators::project::Project;
use crate::operators::tree::{NodeId, Tree};

fn columns_in(expr: &Arc<dyn PhysicalExpr>) -> impl Iterator<Item = usize> {
    collect_columns(expr).into_iter().map(|column| column.index())
}

impl Tree {
    /// The joins in which a change to the right side's values cannot produce another value of the root's `key` columns.
    pub(crate) fn spine(&self, key: &[usize]) -> Vec<NodeId> {
        // The columns that make up the key, or decide whether a row reaches the root.
        let (mut node, mut deciding, mut joins) = (self.root(), key.to_vec(), Vec::new());
        while self.nodes.iter().flat_map(|parent| &parent.children).filter(|child| **child == node).count() < 2 {
            match &self.nodes[node] {
                here if let Some(filter) = here.is::<Filter>() => deciding.extend(columns_in(&filter.predicate)),
                here if let Some(project) = here.is::<Project>() => {
                    deciding = deciding.iter().flat_map(|&column| columns_in(&project.columns[column].expr)).collect()
                }
                here if let Some(join) = here.is::<Join>()
                    && join.sides[1].alone == Unpaired::Never
                    && join.condition.is_none() =>
                {
                    let (left, all) = (&join.sides[0], deciding.len());
                    deciding.retain(|&column| column < left.width);
                    let right_decides = deciding.len() < all;
                    joins.extend((join.pairs && !right_decides).then_some(node));
                    let keeps_every_row = join.pairs && left.alone == Unpaired::IfUnmatched;
                    deciding.extend(left.keys.iter().filter(|_| right_decides || !keeps_every_row));
                }
                _ => break,
            }
            node = self.nodes[node].children[0];
            deciding.sort_unstable();
            deciding.dedup();
        }
        joins
    }
}
