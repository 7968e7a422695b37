//! Runs a plan of filters and projections on rows that are in hand.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::tree::{Operator, Tree};
use crate::error::{Result, fail};
use crate::zset::under;

impl Tree {
    /// Whether the plan's one column is true of each row. The rows stand in for its one input.
    pub(crate) fn holds(&self, rows: &RecordBatch) -> Result<Vec<bool>> {
        let results = cast(self.map(rows)?.column(0), &DataType::Boolean)?;
        Ok(results.as_boolean().iter().map(|result| result == Some(true)).collect())
    }

    fn map(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.nodes.iter().try_fold(rows.clone(), |rows, node| match &node.operator {
            Operator::Scan { columns, .. } => under(&node.schema, &rows.project(columns)?),
            Operator::Filter(filter) => filter.apply(rows),
            Operator::Project(project) => project.apply(&rows),
            _ => fail!(Plan, "it does not work on one row at a time"),
        })
    }
}
