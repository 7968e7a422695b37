//! An order of rows, by some of their columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::{Encoded, Flat, columns_at, in_order, take_columns, take_rows};
use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) struct Order(pub(crate) Vec<(usize, SortOptions)>);

impl Order {
    /// With NULLs first.
    pub(crate) fn ascending(columns: impl IntoIterator<Item = usize>) -> Self {
        Self(columns.into_iter().map(|column| (column, SortOptions::default())).collect())
    }

    pub(crate) fn columns(&self) -> Vec<usize> {
        self.0.iter().map(|&(column, _)| column).collect()
    }

    /// Each row as a byte string that sorts in this order.
    pub(crate) fn encode(&self, rows: &RecordBatch) -> Result<Encoded> {
        Encoded::ordered(self.0.iter().map(|&(column, options)| (rows.column(column).clone(), options)))
    }

    /// Sorts `positions` by the rows that they point at. The sort is stable.
    pub(crate) fn arrange(&self, rows: &RecordBatch, positions: Vec<u32>) -> Result<Vec<u32>> {
        let columns = take_columns(&columns_at(rows, &self.columns()), &positions.clone().into())?;
        Ok(self.positions_of(columns, positions.len())?.into_iter().map(|at| positions[at as usize]).collect())
    }

    /// The positions of all the rows, in this order.
    pub(crate) fn positions(&self, rows: &RecordBatch) -> Result<Vec<u32>> {
        self.positions_of(columns_at(rows, &self.columns()), rows.num_rows())
    }

    fn positions_of(&self, columns: Vec<ArrayRef>, len: usize) -> Result<Vec<u32>> {
        in_order(&Vec::from_iter(columns.into_iter().zip(self.0.iter().map(|(_, options)| *options))), len)
    }

    pub(crate) fn sort(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if rows.num_rows() <= 1 { Ok(rows.clone()) } else { take_rows(rows, self.positions(rows)?) }
    }

    /// The same order as DataFusion's type, or `None` if it has no columns.
    pub(crate) fn physical(&self, schema: &Schema) -> Option<LexOrdering> {
        let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at));
        LexOrdering::new(self.0.iter().map(|&(at, options)| PhysicalSortExpr::new(column(at), options)))
    }
}

/// The runs of rows that are equal in some columns.
pub(crate) fn runs_of(rows: &RecordBatch, by: &[usize]) -> Result<Vec<Range<usize>>> {
    let (keys, mut runs) = (Flat::new(&columns_at(rows, by))?, Vec::<Range<usize>>::new());
    for row in 0..rows.num_rows() {
        match runs.last_mut() {
            Some(run) if keys.is_equal(run.start, &keys, row) => run.end += 1,
            _ => runs.push(row..row + 1),
        }
    }
    Ok(runs)
}

/// The first position in the range that is not before what is sought, or else its end.
pub(crate) fn bisect(mut range: std::ops::Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        range = if is_before(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}
