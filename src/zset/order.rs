//! An order of rows, by some of their columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::{Encoded, columns_at, take_rows};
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
        let encoded = self.encode(rows)?;
        let bytes = |row: u32| encoded.row(row as usize);
        // The first bytes decide most comparisons, and as a number they save a call and a cache miss in each.
        let mut keyed: Vec<_> = positions.into_iter().map(|row| (prefix(bytes(row)), row)).collect();
        keyed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| bytes(a.1).cmp(bytes(b.1))));
        Ok(keyed.into_iter().map(|(_, row)| row).collect())
    }

    pub(crate) fn sort(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        take_rows(rows, self.arrange(rows, (0..rows.num_rows() as u32).collect())?)
    }

    /// The same order as DataFusion's type, or `None` if it has no columns.
    pub(crate) fn physical(&self, schema: &Schema) -> Option<LexOrdering> {
        let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at));
        LexOrdering::new(self.0.iter().map(|&(at, options)| PhysicalSortExpr::new(column(at), options)))
    }
}

fn prefix(bytes: &[u8]) -> (u64, u64) {
    let (mut first, len) = ([0; 16], bytes.len().min(16));
    first[..len].copy_from_slice(&bytes[..len]);
    let first = u128::from_be_bytes(first);
    ((first >> 64) as u64, first as u64)
}

/// The runs of rows that are equal in some columns.
pub(crate) fn runs_of(rows: &RecordBatch, by: &[usize]) -> Result<Vec<Range<usize>>> {
    let (keys, mut runs) = (Encoded::new(&columns_at(rows, by))?, Vec::<Range<usize>>::new());
    for row in 0..rows.num_rows() {
        match runs.last_mut() {
            Some(run) if keys.row(run.start) == keys.row(row) => run.end += 1,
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
