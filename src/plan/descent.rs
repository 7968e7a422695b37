//! Thins out the rows of a lookup before other joins multiply them.
//!
//! Say line items are joined to orders, and those to customers, and a lookup is by an order's date and a customer's nation.
//! Taken join by join, it would fetch the line items of every order of that date. So the orders are fetched alone, those of
//! other nations are dropped, and only the rest are taken back up through the operators in between.

use arrow::array::RecordBatch;

use super::join::Alone;
use super::join_lookup::Wanted;
use super::pass::Pass;
use super::tree::{NodeId, Operator};
use crate::error::Result;
use crate::storage::Quota;
use crate::zset::under;

/// The way down from a node to the lowest one that holds some of its columns.
pub(super) struct Descent {
    /// From the top: each node on the way, and which of its children comes next.
    steps: Vec<(NodeId, usize)>,
    pub(super) node: NodeId,
    pub(super) columns: Vec<usize>,
}

impl Descent {
    /// `None` unless it passes a join.
    pub(super) fn new(pass: &Pass<'_>, node: NodeId, columns: Vec<usize>) -> Option<Self> {
        let (mut here, mut below_a_join) = (Self { steps: vec![], node, columns }, None);
        loop {
            let operator = &pass.tree.nodes[here.node].operator;
            let next = match operator {
                Operator::Filter(_) => Some((0, here.columns.clone())),
                Operator::Project(project) => project.copied(pass, &here.columns).map(|columns| (0, columns)),
                // Where a side can be padding, its rows do not lead to all of the join's.
                Operator::Join(join) => (0..2)
                    .map(|side| (side, join.split(&here.columns, side).1))
                    .find(|(side, columns)| columns.len() == here.columns.len() && join.sides[1 - side].alone == Alone::Never),
                _ => None,
            };
            let Some((child, columns)) = next else { return below_a_join };
            here.steps.push((here.node, child));
            (here.node, here.columns) = (operator.children()[child], columns);
            if matches!(operator, Operator::Join(_)) {
                below_a_join = Some(Self { steps: here.steps.clone(), node: here.node, columns: here.columns.clone() });
            }
        }
    }

    /// The rows at the top that come from these rows at the bottom.
    pub(super) async fn climb(&self, pass: &Pass<'_>, mut rows: RecordBatch, quota: Option<&Quota>) -> Result<RecordBatch> {
        for &(node, child) in self.steps.iter().rev() {
            let above = match &pass.tree.nodes[node].operator {
                Operator::Filter(filter) => filter.apply(rows)?,
                Operator::Project(project) => project.apply(&rows)?,
                Operator::Join(join) => join.outputs_of(pass, child, rows, Wanted::All, quota).await?,
                _ => unreachable!("a descent passes no other operator"),
            };
            rows = under(pass.schema(node), &above)?;
        }
        Ok(rows)
    }
}
