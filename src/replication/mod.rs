//! Keeps a pond's tables equal to a PostgreSQL server's, through logical replication.
//!
//! A [session](session) lasts as long as its connections. It checks the server, copies any table that the log cannot bring up to
//! date, and then [gathers](gather) whole transactions into runs. The log says little of DDL, so the server's catalog is read before
//! each run. Whatever a session cannot follow ends it, and the next one copies that table.

mod connection;
mod copy;
mod gather;
mod known;
mod report;
mod request;
mod rows;
mod session;
mod setup;
mod source;
mod stream;
mod values;

pub use report::ReplicationReport;
pub use request::Replication;

use crate::error::Error;

/// What messages call the server.
const SERVER: &str = "the PostgreSQL source";

/// Why a session has ended early.
#[derive(derive_more::From)]
enum Stop {
    /// The server's tables, or the pond's, are no longer those that the session began with.
    Outdated,
    #[from]
    Failed(Error),
}
