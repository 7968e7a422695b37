//! Stored indexes: for one data file and one set of columns, the file's rows in the order of their keys. A range index
//! has them in the order of some [measure](crate::zset::Measure) of those columns.
//!
//! A data file never changes, so its index never goes out of date, and deletion vectors apply on top. An index is only a copy:
//! no record lists it, and one that is missing or damaged is built again from its file. It is kept by the line that looks the
//! table up, so an outside table has them too, and that line's views share them.

mod codes;
mod folder;
mod format;
mod probe;
mod ranges;
mod spans;

pub(super) use codes::Probes;
pub(crate) use codes::has_code;
pub(crate) use folder::IndexSet;
pub(super) use format::Index;
pub(super) use probe::Indexed;
pub(super) use ranges::{gap_in, overlapping};
pub(super) use spans::Sought;
