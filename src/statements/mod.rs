//! Carries out SQL's statements. `millpond_sql` parses them, and [`write`](crate::write) changes each table.

mod bound;
mod dependents;
mod describe;
mod execute;
mod explain;
mod information;
mod planner;
mod tables;
mod views;

pub(crate) use bound::Bound;
pub use describe::Description;
pub(crate) use describe::describe;
pub(crate) use execute::{Reach, collected, execute, query};
pub(crate) use planner::{Planner, pond_of};
pub(crate) use views::{drop_view, refresh_view, stored_merge};
