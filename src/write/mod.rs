//! One write to one table within a run: its key, options, columns and conditions. Views and direct writes share these steps.

mod alter;
mod columns;
mod conditions;
mod conflicts;
mod defaults;
mod events;
mod growth;
mod incoming;
mod key;
mod options;
mod predicate;
mod remove;
#[cfg(feature = "postgres")]
mod replicated;
mod request;
mod reshape;
mod restore;
mod rows;
mod table;

pub(crate) use alter::{Planning, alter, target_columns};
pub(crate) use conditions::require;
use defaults::default_values;
pub(crate) use growth::columns_of;
pub(crate) use growth::{Growth, grown, outgrown};
pub(crate) use incoming::Warnings;
pub(crate) use incoming::{Destination, Incoming};
use key::positions;
pub(crate) use key::{TableKey, describe_key, is_same_key, key_needed, remembered_key, stated_key};
pub(crate) use options::options_after;
pub(crate) use remove::{Dropping, delete_where, drop_table};
#[cfg(feature = "postgres")]
pub(crate) use replicated::{logged_schema, write_copy, write_logged};
pub(crate) use request::{WriteMode, WriteRequest};
pub(crate) use reshape::{Reshaping, reshape};
pub(crate) use restore::{copy_table, restore};
pub use rows::Rows;
pub(crate) use table::TableWrite;
use table::{Size, WriteOutcome, edit, edit_own};
