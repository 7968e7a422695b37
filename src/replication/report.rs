//! What replication has done.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use pg_walstream::format_lsn;
use serde::{Serialize, Serializer};

use super::gather::Gathered;
use super::known::Update;
use super::source::Source;
use crate::run::{Report, Status, milliseconds};
use crate::storage::Replica;
use crate::telemetry;

/// One run of a [`Replication`](crate::Replication), or the sum of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReplicationReport {
    /// The pond's name.
    pub pond: String,
    /// The number of the last run that changed a table.
    pub run: Option<u64>,
    /// The place in the server's log that the tables have reached, such as `0/16B3748`.
    pub position: String,
    /// The tables that were read whole from the server.
    pub copied: BTreeSet<String>,
    /// The server's transactions that were applied from its log.
    pub transactions: u64,
    /// The rows that the tables gained. An update adds one and retracts one.
    pub added: u64,
    /// The rows that they lost.
    pub retracted: u64,
    /// The longest that one of the transactions took from its commit on the server, by that clock, to its commit here.
    #[serde(rename = "lag_ms", serialize_with = "in_milliseconds")]
    pub lag: Option<Duration>,
    /// Each column that is left out, or has had to take another type.
    pub warnings: Vec<String>,
}

fn in_milliseconds<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(milliseconds).serialize(serializer)
}

impl ReplicationReport {
    pub(super) fn idle(pond: &str, position: u64) -> Self {
        Self { pond: pond.to_owned(), position: format_lsn(position), ..Self::default() }
    }

    pub(super) fn of(pond: &str, gathered: &Gathered, run: &Report, warnings: BTreeSet<String>) -> Self {
        let copied = gathered.updates.iter().filter(|(_, update)| matches!(update, Update::Copy(_)));
        let lag = gathered.oldest.map(|oldest| (chrono::Utc::now() - oldest).to_std().unwrap_or_default());
        telemetry::replicated(pond, gathered.transactions, lag);
        Self {
            run: run.run.filter(|_| run.status == Status::Published),
            copied: copied.map(|(name, _)| name.clone()).collect(),
            transactions: gathered.transactions,
            added: run.writes.iter().map(|write| write.added).sum(),
            retracted: run.writes.iter().map(|write| write.retracted).sum(),
            lag,
            warnings: Vec::from_iter(warnings),
            ..Self::idle(pond, gathered.position)
        }
    }

    /// How a table that has been copied differs from what its types alone would make it.
    pub(super) fn warnings_of(copied: &Source, declared: &Replica) -> Vec<String> {
        let table = &copied.quoted;
        let left_out = copied.left_out.iter().map(|name| format!("{table}: {name} is a generated column, which is left out"));
        let grown = copied.replica.columns.iter().zip(&declared.columns).filter(|(own, usual)| own.form != usual.form);
        let grown = grown.map(|(own, usual)| {
            let [is, was] = [own, usual].map(|column| millpond_sql::type_name(&column.form.data_type()));
            format!("{table}: {} is stored as {is}, since it has had a value that {was} cannot hold", own.name)
        });
        left_out.chain(grown).collect()
    }

    /// Whether nothing was copied or applied.
    pub fn is_idle(&self) -> bool {
        self.transactions == 0 && self.copied.is_empty()
    }

    /// Adds a later report to this one.
    pub fn absorb(&mut self, mut later: Self) {
        (self.pond, self.position, self.run, self.lag) =
            (later.pond, later.position, later.run.or(self.run), later.lag.max(self.lag));
        self.transactions += later.transactions;
        self.added += later.added;
        self.retracted += later.retracted;
        self.copied.append(&mut later.copied);
        self.warnings.append(&mut later.warnings);
    }
}

impl fmt::Display for ReplicationReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { pond, position, transactions, added, retracted, .. } = self;
        let copied = Vec::from_iter(self.copied.iter().map(String::as_str)).join(", ");
        let parts = [
            self.is_idle().then(|| "nothing new".to_owned()),
            (!copied.is_empty()).then(|| format!("copied {copied}")),
            (*transactions > 0).then(|| format!("{transactions} transaction{}", if *transactions == 1 { "" } else { "s" })),
            (!self.is_idle()).then(|| format!("+{added} -{retracted} rows")),
            self.lag.map(|lag| format!("lag {} ms", lag.as_millis())),
        ];
        write!(out, "{pond} is at {position}: {}", Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }
}
