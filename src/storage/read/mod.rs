//! Reads of a table: by key, by range, whole, or as its change since a position.

mod ahead;
mod bounds;
mod equalities;
mod feed;
mod history;
mod lookup;
mod matching;
mod netting;
mod places;
mod point;
mod ranges;
mod scan;
mod search;
mod sort;

pub(crate) use ahead::read_ahead;
pub(super) use bounds::Bounds;
pub(crate) use equalities::Seeking;
pub(crate) use feed::{TableChanges, net_feed};
pub(super) use feed::{change_rows, change_schema, change_type_field, weighed};
pub(crate) use history::Gap;
pub(crate) use lookup::{Found, Quota};
pub(super) use lookup::{Reuse, lookup};
pub(crate) use netting::{Slices, in_slices, netted};
pub(super) use places::{first_unlike, live_rows, rows_at, scan_rows};
pub(crate) use scan::{Scanner, Stamps, count_decoded};
pub(super) use search::Candidates;
pub(crate) use sort::sorted;
