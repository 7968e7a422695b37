//! Writes: each takes a table and returns the next, having written only the difference.

mod apply;
mod cluster;
mod compact;
mod dates;
mod edit;
mod files;
mod fill;
mod holding;
mod latest;
mod order;
mod partition;
mod reconcile;
mod remove;
mod replace;

pub(super) use apply::apply_change;
pub(crate) use apply::{Retractions, retract};
use arrow::array::RecordBatch;
pub(crate) use compact::{Compaction, DataFiles, Merging, compact_small, rewrite_files};
pub(crate) use dates::{has_clock, nanoseconds_of};
pub(crate) use edit::{Edit, Edited};
pub(super) use files::FileWriter;
use fill::fill_table;
pub(crate) use holding::{WritingOut, write_out};
pub(crate) use latest::{ChangeEvents, apply_events};
use order::{Chunks, gather};
pub(crate) use reconcile::{Unmatched, append_missing, places_of, reconcile};
pub(crate) use remove::{Matched, expire_rows, remove_rows};
use replace::add_sorted;
pub(crate) use replace::{append_rows, append_unique, supersede};

use crate::error::{Error, error};
use crate::zset::show_row;

fn duplicate_key(rows: &RecordBatch, key: &[usize], row: usize) -> Error {
    let error = match key {
        [] => error!(Data, "a table with an empty key holds one row, but there are more"),
        _ => error!(Data, "the key {} appears twice", show_row(rows, key, row)),
    };
    error.with_sqlstate("23505")
}
