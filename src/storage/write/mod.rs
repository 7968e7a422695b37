//! Writes: each takes a table and returns the next, having written only the difference.

mod apply;
mod edit;
mod files;
mod order;
mod reconcile;
mod replace;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;

pub(crate) use apply::Retractions;
pub(crate) use edit::{Edit, Edited};
pub(super) use files::FileWriter;
pub(crate) use reconcile::Unmatched;

use crate::error::{Error, Result, error};
use crate::zset::show_row;

/// Rows that already have the table's schema.
pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

fn duplicate_key(rows: &RecordBatch, key: &[usize], row: usize) -> Error {
    match key {
        [] => error!(Data, "a table with an empty key holds one row, but there are more"),
        _ => error!(Data, "the key {} appears twice", show_row(rows, key, row)),
    }
}
