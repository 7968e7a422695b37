//! Reads of a table: by key, whole, or as its change since a position.

mod feed;
mod history;
mod index;
mod lookup;
mod netting;
mod places;
mod scan;
mod search;
mod sort;

pub(crate) use feed::{TableChanges, net_feed};
pub(super) use feed::{change_rows, change_schema, change_type_field, weighed};
pub(crate) use history::Gap;
pub(super) use index::{KeyIndex, Pages};
pub(crate) use lookup::{Found, Quota};
pub(super) use lookup::{lookup, lookup_once};
pub(crate) use netting::{Slices, netted};
pub(super) use places::{first_unlike, live_rows, rows_at, scan_rows};
pub(crate) use scan::{Scanner, Stamps};
pub(crate) use sort::sorted;
