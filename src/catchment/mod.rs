//! The database: opening it, deploying ponds to it, running them, and querying it.

mod backup;
mod capture;
mod check;
mod checkpoint;
mod code;
mod config;
mod deploy;
mod execute;
mod graph;
mod history;
mod hydrate;
mod manifest;
mod models;
mod objects;
mod open;
mod outside;
mod query;
mod retry;
mod ripple;
mod schedule;
mod standing;
mod status;
mod transaction;
mod upkeep;
mod versions;
mod watch;

pub use backup::BackupReport;
pub use check::{Check, CheckReport};
pub use checkpoint::CheckpointReport;
pub use code::{PondCode, Registration};
pub use config::CatchmentBuilder;
pub use history::Events;
#[cfg(any(feature = "cli", test, fuzzing))]
pub(crate) use manifest::Manifest;
pub use objects::ObjectInfo;
pub use open::Catchment;
pub use query::{TableInfo, TableKind};
pub use ripple::Ripple;
pub use status::{PondState, PondStatus};
pub use watch::Watch;
#[cfg(feature = "cli")]
pub(crate) use watch::Watcher;
