//! The terminals, which store a trickle in a table.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::trickle::in_run;
use super::{Pond, Trickle, Written, table_options};
use crate::error::Result;
use crate::run::{Choices, OnConflict, Terminal};

/// A trickle's terminal, from [`Trickle::merge`]. Await it.
///
/// Without a key that is stated or remembered, the table's key is the group columns of an aggregate, or another that the
/// steps keep unique.
///
/// # Errors
///
/// `plan` for a mistake in a step or an option, or for lack of a key. `missing` if an input does not exist. `data` for a
/// duplicate key, an overflow or an expression that fails. The table and its cursor are then as they were, so the next
/// run catches up.
#[derive(Debug)]
#[must_use = "a terminal does nothing until it is awaited"]
pub struct Merge {
    /// `None` in a transform.
    pond: Option<Pond>,
    pub(crate) terminal: Terminal,
}

/// A trickle's terminal, from [`Trickle::append`]. Await it.
///
/// The table only gains rows, and ignores [`p`](Trickle::p). A row that leaves the result is a conflict, and so is a key
/// that is stored with other values. Its key is found as that of a [`Merge`] is, but it can do without one.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// Catchment::in_memory().transaction("bank", |pond| async move {
///     let payments = pond.sql("FROM (VALUES (1, 'ann', 50), (2, 'ann', -20)) AS t(id, account, amount)").await?;
///     pond.append_table("payment", payments).pk("id").await?;
///     pond.trickle("payment").along("id").accumulate("account", [acc::sum("amount").alias("balance")]).append("ledger").await?;
///     assert_eq!(pond.sql("SELECT id FROM ledger WHERE balance = 30").await?.count().await?, 1);
///     Ok(())
/// }).await
/// # }
/// ```
///
/// # Errors
///
/// As for a [`Merge`]. Also `data` for a conflict, and for a row that [`accumulate`](Trickle::accumulate) would have to
/// put before rows that are written.
#[derive(Debug)]
#[must_use = "a terminal does nothing until it is awaited"]
pub struct Append {
    pond: Option<Pond>,
    terminal: Terminal,
    fail_on_conflict: bool,
    log_drops: bool,
}

impl Merge {
    pub(super) fn new(Trickle { pond, definition, shares, .. }: Trickle, table: String) -> Self {
        let choices = Choices::default();
        let terminal = Terminal {
            definition,
            shares,
            table,
            append: None,
            choices,
            revision: None,
            ivm: true,
            key_filter: true,
            strict: false,
            must_prove: false,
            proved: vec![],
        };
        Self { pond, terminal }
    }

    /// An append with the same options.
    pub(super) fn appending(self) -> Append {
        Append {
            pond: self.pond,
            terminal: Terminal { append: Some(OnConflict::Fail), ..self.terminal },
            fail_on_conflict: true,
            log_drops: true,
        }
    }
}

async fn explain(pond: &Pond, terminal: &Terminal) -> Result<String> {
    let tree = Trickle::of(Some(pond.clone()), terminal.definition.clone()).explain().await?;
    let verdicts = pond.noting(pond.run.verdicts(terminal, &pond.sources(&terminal.definition).await?).await)?;
    Ok(verdicts.into_iter().fold(tree, |text, (condition, is_proved)| text + &verdict("ensures", &condition, is_proved)))
}

/// A line of an explanation.
pub(crate) fn verdict(role: &str, condition: &str, is_proved: bool) -> String {
    format!("{role} {condition}: {}\n", if is_proved { "proved" } else { "checked on each change" })
}

macro_rules! terminal_options {
    () => {
        table_options!(terminal.choices);

        /// `false` recomputes the query this time, and still writes only the difference.
        pub fn ivm(mut self, is_on: bool) -> Self {
            self.terminal.ivm = is_on;
            self
        }

        /// `false` still works from the changes, but reads each joined input whole instead of by key.
        pub fn key_filter(mut self, is_on: bool) -> Self {
            self.terminal.key_filter = is_on;
            self
        }

        /// Refuses a plan that cannot be maintained incrementally, with a `plan` error that names the construct.
        pub fn strict(mut self) -> Self {
            self.terminal.strict = true;
            self
        }

        /// Refuses a condition that cannot be proved from the steps and from the inputs' keys and conditions, with a `plan` error.
        pub fn must_prove(mut self) -> Self {
            self.terminal.must_prove = true;
            self
        }

        /// As [`Trickle::explain`], and then whether each condition is proved or will be checked.
        pub async fn explain(&self) -> Result<String> {
            explain(&in_run(&self.pond)?.planning(), &self.terminal).await
        }

        /// Is part of the definition. Change it when a closure or a UDF changes, which nothing else would notice.
        pub fn revision(mut self, revision: impl Into<String>) -> Self {
            self.terminal.revision = Some(revision.into());
            self
        }
    };
}

impl Merge {
    terminal_options!();
}

impl Append {
    terminal_options!();

    /// `false` drops each conflict, so that the table keeps the first image of each key.
    pub fn fail_on_conflict(self, fails: bool) -> Self {
        Self { fail_on_conflict: fails, ..self }
    }

    /// `false` forgets the conflicts that are dropped, instead of adding them to the table `name__droplog`.
    ///
    /// Changes to a joined table's values, which could only bring conflicts, are then not followed at all.
    pub fn log_drops(self, logs: bool) -> Self {
        Self { log_drops: logs, ..self }
    }
}

impl IntoFuture for Merge {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { pond, terminal } = self;
        async move {
            let pond = in_run(&pond)?;
            let sources = pond.planning().sources(&terminal.definition).await;
            let sources =
                pond.noting(sources.map_err(|error| error.within(format_args!("{}.{}", pond.name(), terminal.table))))?;
            let report = match pond.recording() {
                Some(recording) => Box::pin(recording.record(terminal, sources)).await,
                None => pond.run.maintain(terminal, sources).await,
            };
            Ok(Written::new(pond, pond.noting(report)?))
        }
        .boxed()
    }
}

impl IntoFuture for Append {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        let on_conflict = match (self.fail_on_conflict, self.log_drops) {
            (true, _) => OnConflict::Fail,
            (false, true) => OnConflict::Log,
            (false, false) => OnConflict::Forget,
        };
        Merge { pond: self.pond, terminal: Terminal { append: Some(on_conflict), ..self.terminal } }.into_future()
    }
}
