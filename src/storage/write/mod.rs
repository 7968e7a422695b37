//! Writes: each takes a table and returns the next, having written only the difference.

mod apply;
mod cluster;
mod compact;
mod dates;
mod edit;
mod encode;
mod files;
mod latest;
mod order;
mod partition;
mod reconcile;
mod remove;
mod replace;

use arrow::array::RecordBatch;

pub(crate) use apply::Retractions;
pub(crate) use compact::{Compaction, DataFiles};
pub(crate) use dates::{has_clock, nanoseconds_of};
pub(crate) use edit::{Edit, Edited};
pub(super) use files::FileWriter;
pub(crate) use latest::Events;
pub(crate) use reconcile::Unmatched;

use super::Batches;
use crate::error::{Error, error};
use crate::zset::show_row;

fn duplicate_key(rows: &RecordBatch, key: &[usize], row: usize) -> Error {
    match key {
        [] => error!(Data, "a table with an empty key holds one row, but there are more"),
        _ => error!(Data, "the key {} appears twice", show_row(rows, key, row)),
    }
}
