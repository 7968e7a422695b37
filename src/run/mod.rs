//! One run of one pond: it reads pinned sources, stages its writes, and publishes all of them or none.

mod as_of;
mod attempt;
mod clock;
mod contract;
mod engine;
mod finished;
mod home;
mod objects;
mod outside;
mod pins;
mod publish;
mod races;
mod reading;
mod rebase;
mod report;
mod side_tables;
mod survey;
mod transaction;

pub(crate) use as_of::AsOf;
pub use as_of::Moment;
pub(crate) use attempt::{Attempt, RunGuard};
pub(crate) use contract::Retyped;
pub(crate) use engine::{Clock, Engine};
pub(crate) use finished::Finished;
pub(crate) use home::{Home, Input};
pub(crate) use outside::OutsidePins;
pub(crate) use pins::{Pinned, PinnedSnapshots, Pins, find_table};
pub(crate) use races::RipplePosition;
use races::{AccessLog, Use};
#[cfg(feature = "postgres")]
pub(crate) use report::milliseconds;
pub use report::{Estimates, OperatorReport, Reason, Report, RippleReport, Status, Strategy, WriteReport};
pub(crate) use side_tables::SideTable;
pub(crate) use survey::{Survey, ViewName};
pub(crate) use transaction::{Run, RunContext, UserState, state_table};
