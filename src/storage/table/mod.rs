//! A table as a value: its columns, options, files and position. Nothing here touches a store.

mod conform;
mod file;
mod layout;
mod limits;
mod position;
mod snapshot;
mod stats;
mod streams;
mod types;

pub(crate) use conform::{conform, store_as};
pub(super) use file::{CHECKSUMS, DataFile, File, Holds, Partition, Vector, id_in, new_id, sequence_of};
pub(super) use layout::schema_as_text;
pub(crate) use layout::{Kind, Layout, STAMP, Shape, with_stamp};
pub(super) use limits::check_columns;
pub(crate) use limits::{LONGEST_ROW, MOST_COLUMNS};
pub use position::Position;
pub(crate) use snapshot::Table;
pub(super) use snapshot::{ChangeCounts, Version};
pub(super) use stats::{Stats, has_range, stamps};
pub(crate) use streams::{Batches, Lanes, Streamed, one_batch};
pub(crate) use types::{RESERVED, as_text, position_of, stored_schema, stored_type};
