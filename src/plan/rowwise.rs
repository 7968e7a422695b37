//! Runs a plan of filters and projections on rows that are in hand.

use arrow::array::RecordBatch;

use super::tree::{Operator, Tree};
use crate::error::{Result, fail};
use crate::zset::batch;

impl Tree {
    /// `rows` stand in for the plan's one input.
    pub(crate) fn map(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.nodes.iter().try_fold(rows.clone(), |rows, node| match &node.operator {
            Operator::Scan { columns, .. } => batch(&node.schema, rows.project(columns)?.columns().to_vec(), rows.num_rows()),
            Operator::Filter(filter) => filter.apply(rows),
            Operator::Project(project) => project.apply(&rows),
            _ => fail!(Plan, "it does not work on one row at a time"),
        })
    }
}
