//! Delta tables and the log of runs that publishes them.
//!
//! Files never change once written, so whatever is read from one is cached by its id. A [`Table`] is one immutable
//! version: a write returns another, which nobody else sees until a run record holds it.

mod cache;
mod delta;
mod drafts;
mod index;
mod io;
mod log;
mod meter;
mod object;
mod outside;
mod parquet;
mod pool;
mod progress;
mod read;
mod spool;
mod store;
mod table;
mod write;

use cache::CacheKey;
pub(crate) use drafts::Drafts;
pub(crate) use index::{IndexSet, has_code};
pub(crate) use io::{Io, Storage};
pub(crate) use log::{
    Audit, Author, Backup, Catalog, Claim, Collected, CommitOutcome, Cursor, DIALECT, Deployment, Deployments, LONE_TABLE,
    Lifecycle, Line, Origin, OutsideReads, Pin, PromisedColumns, Queued, Recipe, Record, RecordHeader, Retention, RunInputs,
    STEP, Snapshot, StoredView, Timing, Timings, Turn, Validity, ViewSource, inheriting, split_major, with_major,
};
#[cfg(feature = "postgres")]
pub(crate) use log::{Form, Replica, Scalar, Slot, SourceColumn};
#[cfg(any(test, fuzzing))]
pub(crate) use log::{decode, encode};
pub(crate) use meter::{Cost, Meter};
pub(crate) use millpond_sql::is_lossless;
pub(crate) use object::{Content, Object, put_object};
pub(crate) use outside::{DeltaSourceFields, KeyColumns, Keys, Outside, OutsideAddress, Portable, is_readable};
use parquet::{
    Block, Blocks, Encoder, Held, PAGE_ROWS, ROW_GROUP_ROWS, Reader, RowGroup, SMALL_ROWS, Seal, file_type, footer_at, is_large,
    is_rounded, seal,
};
pub(crate) use parquet::{
    DIGITS_OF_A_FLOAT, ISO_DATE, LegacyCalendar, TYPE_OF_TEXT, file_rows, file_schema, is_code, is_cut, is_iso, parse_respelt,
    respelt, row_bytes, significant_digits, with_int96_whole,
};
pub(crate) use pool::{Pool, Reservation};
pub(crate) use progress::Counters;
pub use progress::Progress;
pub(crate) use read::{
    Found, Gap, Quota, Scanner, Seeking, Slices, Stamps, TableChanges, count_decoded, in_slices, net_feed, netted, read_ahead,
    sorted,
};
pub(crate) use spool::Spool;
#[cfg(feature = "postgres")]
pub(crate) use spool::Spooled;
#[cfg(any(test, fuzzing))]
pub(crate) use store::DocumentStore;
pub(crate) use store::{
    Access, Objects, Store, Stores, catalog_at, check_public, data_at, holds_anything, outside_at, outside_url, store_at,
    untried_at,
};
#[cfg(test)]
pub(crate) use store::{Disk, Local};
pub use table::Position;
pub(crate) use table::{
    Batches, Kind, LONGEST_ROW, Lanes, Layout, MOST_COLUMNS, RESERVED, STAMP, Shape, Streamed, Table, as_text, conform,
    one_batch, position_of, store_as, stored_schema, stored_type, with_stamp,
};
use table::{
    CHECKSUMS, ChangeCounts, DataFile, File, Holds, Partition, Stats, Vector, Version, check_columns, has_range, id_in,
    schema_as_text, sequence_of, stamps,
};
pub(crate) use write::{
    ChangeEvents, Compaction, DataFiles, Edit, Edited, Matched, Merging, Retractions, Unmatched, WritingOut, append_missing,
    append_rows, append_unique, apply_events, compact_small, expire_rows, has_clock, nanoseconds_of, places_of, reconcile,
    remove_rows, retract, rewrite_files, supersede, write_out,
};
