//! The database. [`Catchment`] is a facade over three stateful parts, and over free functions on the catalog.
//!
//! The [runner](runner::Runner) takes each run through to its commit, the [scheduler](schedule::Scheduler) holds deployed ponds
//! and runs them in order, and the [upkeep](upkeep::Upkeep) compacts, expires and deletes their files.

mod backup;
mod capture;
mod check;
mod checkpoint;
mod compaction;
mod config;
mod deploy;
mod derivation;
mod execute;
mod facade;
mod fresh;
mod group;
mod history;
mod hydrate;
mod journal;
mod merging;
mod program;
mod provider;
mod reading;
mod refresh;
mod retry;
mod runner;
mod schedule;
mod sql;
mod status;
mod transaction;
mod upkeep;
mod versions;
mod waiting;
mod watch;

pub use backup::BackupReport;
#[cfg(test)]
pub(crate) use backup::backup_to;
pub use check::{Check, CheckReport};
pub use checkpoint::CheckpointReport;
pub use config::CatchmentBuilder;
pub use derivation::Derivation;
pub use facade::Catchment;
pub use fresh::{Freshness, KeepFresh};
pub use history::Events;
use hydrate::is_puddle;
use journal::{JournalNote, LastError, blocker};
pub use program::Program;
pub use reading::{Listing, ObjectInfo, TableInfo, TableKind};
use retry::{Race, Retry};
use runner::Runner;
pub use status::{PondState, PondStatus};
pub use transaction::Transaction;
use upkeep::{Unread, Upkeep, before};
pub use watch::Watch;
