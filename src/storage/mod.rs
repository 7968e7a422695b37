//! Delta tables and the log of runs that publishes them.
//!
//! Files never change once written, so whatever is learnt of one is cached by its name. A [`Table`] is an immutable
//! snapshot: a write returns a new one, which nobody else sees until a run record holds it.

mod address;
mod as_text;
mod cache;
mod checkpoint;
mod conform;
mod decode;
mod delta;
mod drafts;
mod feed;
mod file;
mod file_id;
pub(crate) mod from_text;
mod history;
mod homes;
mod index;
mod io;
mod layout;
mod limits;
mod log;
mod lookup;
mod netting;
mod object;
mod options;
mod outside;
mod places;
mod position;
mod progress;
mod read;
mod scan;
mod search;
mod sort;
mod stats;
mod store;
mod streams;
mod sums;
mod table;
mod types;
mod vectors;
mod write;
mod writers;

#[cfg(feature = "cli")]
pub(crate) use address::holds_anything;
pub(crate) use address::{Duty, catalog_at, check_public, data_at, fit_for, outside_at, outside_url, store_at};
pub(crate) use as_text::TYPE_OF_TEXT;
#[cfg(feature = "cli")]
pub(crate) use as_text::{file_rows, file_schema};
pub(crate) use conform::{conform, store_as};
pub(crate) use drafts::Drafts;
pub(crate) use feed::Changes;
pub(crate) use history::Gap;
pub(crate) use homes::Homes;
pub(crate) use io::{Io, Storage};
pub(crate) use layout::{Kind, Layout, STAMP, Shape, with_stamp};
pub(crate) use limits::{LONGEST_ROW, MOST_COLUMNS};
pub(crate) use log::{
    Audit, Author, Backup, Basis, Catalog, Claim, Collected, Columns, Cursor, DIALECT, Deployment, Deployments, Heading,
    LONE_TABLE, Life, Line, Origin, Outcome, OutsideReads, Pin, Recipe, Record, Retention, STEP, State, Turn, inheriting,
    split_major, with_major,
};
#[cfg(any(test, fuzzing))]
pub(crate) use log::{decode, encode};
pub(crate) use lookup::{Found, Quota};
pub(crate) use millpond_sql::is_lossless;
pub(crate) use netting::Terms;
pub(crate) use object::{Content, Object};
pub(crate) use options::Options;
pub(crate) use outside::{Outside, Portable};
pub use position::Position;
pub(crate) use progress::Progress;
pub(crate) use scan::{Snapshot, Stamps};
#[cfg(test)]
pub(crate) use store::Disk;
#[cfg(feature = "postgres")]
pub(crate) use store::Postgres;
pub(crate) use store::{Documents, Local, Objects, Store};
pub(crate) use streams::{Batches, Streamed, one_batch};
pub(crate) use table::Table;
pub(crate) use types::{RESERVED, position_of, stored_schema, stored_type};
pub(crate) use write::{Compaction, DataFiles, Edit, Edited, Events, Retractions, Unmatched, has_clock, nanoseconds_of};
pub(crate) use writers::{LegacyCalendar, with_int96_whole};
