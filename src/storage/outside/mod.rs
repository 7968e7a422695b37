//! Delta tables that something else writes, read where they are and never written to.
//!
//! A version of one becomes an ordinary [`Table`](crate::storage::Table) whose layout is [`Foreign`], so that lookups and their
//! caches work on it unchanged. Its position is its Delta version, stamped with a hash of its live files and its row count.

mod address;
mod changes;
mod columns;
mod folder;
mod foreign;
mod latest;
mod log;
mod mapping;
mod portable;
mod scan;

pub(crate) use address::{DeltaSourceFields, KeyColumns, Keys, OutsideAddress};
pub(super) use changes::Pieces;
pub(super) use columns::check_readable;
pub(crate) use columns::is_readable;
pub(crate) use folder::Outside;
pub(super) use foreign::{Foreign, ForeignFile};
use latest::{Latest, kernel_error};
use log::{DeltaCommit, Descriptor, FileAction, Metadata, commit_path, path_of};
pub(crate) use portable::Portable;
pub(super) use scan::scan;
