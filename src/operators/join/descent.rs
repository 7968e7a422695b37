//! Filters the rows of a lookup before other joins multiply them.
//!
//! Say line items are joined to orders, and those to customers, and a lookup is by an order's date and a customer's nation.
//! Taken join by join, it would fetch the line items of every order of that date. So the orders are fetched alone, those of
//! other nations are dropped, and only the rest are taken back up through the operators in between.

use arrow::array::RecordBatch;

use super::lookup::OutputsWanted;
use super::{Join, Unpaired};
use crate::error::Result;
use crate::operators::filter::Filter;
use crate::operators::pass::Pass;
use crate::operators::project::Project;
use crate::operators::tree::NodeId;
use crate::storage::Quota;
use crate::zset::under;

/// The path from a node down through joins, to the lowest join input that still has all of the given columns.
pub(super) struct Descent {
    /// From the top: each node on the way, and which of its children comes next.
    steps: Vec<(NodeId, usize)>,
    pub(crate) node: NodeId,
    pub(crate) columns: Vec<usize>,
}

impl Descent {
    /// `None` unless the path passes through a join.
    pub(crate) fn new(pass: &Pass<'_>, node: NodeId, columns: Vec<usize>) -> Option<Self> {
        let (mut here, mut below_a_join) = (Self { steps: vec![], node, columns }, None);
        loop {
            let node = &pass.tree.nodes[here.node];
            let next = match node.is::<Join>() {
                _ if node.is::<Filter>().is_some() => Some((0, here.columns.clone())),
                _ if let Some(project) = node.is::<Project>() => project.copied(&here.columns).map(|columns| (0, columns)),
                // A side that can be padded with NULLs is not entered: its rows do not lead to all of the join's rows.
                Some(join) => (0..2)
                    .map(|side| (side, join.split(&here.columns, side).1))
                    .find(|(side, columns)| columns.len() == here.columns.len() && join.sides[1 - side].alone == Unpaired::Never),
                _ => None,
            };
            let Some((child, columns)) = next else { return below_a_join };
            here.steps.push((here.node, child));
            (here.node, here.columns) = (node.children[child], columns);
            if node.is::<Join>().is_some() {
                below_a_join = Some(Self { steps: here.steps.clone(), node: here.node, columns: here.columns.clone() });
            }
        }
    }

    /// Takes rows of the bottom node up through the operators on the path, and returns the top node's rows.
    pub(super) async fn climb(&self, pass: &Pass<'_>, mut rows: RecordBatch, quota: Option<&Quota>) -> Result<RecordBatch> {
        for &(node, child) in self.steps.iter().rev() {
            let above = match &pass.tree.nodes[node] {
                node if let Some(filter) = node.is::<Filter>() => filter.apply(rows)?,
                node if let Some(project) = node.is::<Project>() => project.apply(&rows)?,
                node if let Some(join) = node.is::<Join>() => {
                    join.outputs_of(pass, child, rows, OutputsWanted::All, quota).await?
                }
                _ => unreachable!("a descent passes no other operator"),
            };
            rows = under(pass.schema(node), &above)?;
        }
        Ok(rows)
    }
}
