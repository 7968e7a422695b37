//! The terminals, which store a trickle in a table.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::analysis::analyse;
use super::trickle::in_run;
use super::{Trickle, Written};
use crate::error::Result;
use crate::options::{Options, table_setters};
use crate::pond::Pond;
use crate::view::View;

/// Stores a trickle as a materialized view, or refreshes it. It comes from [`Trickle::merge`], and runs when it is awaited.
///
/// Unless a key is given, or saved from an earlier run, the table's key is the group columns of an aggregate, or another that the
/// steps keep unique.
///
/// ```
/// # use millpond::{Strategy, prelude::*};
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, day INT)").await?;
/// let refresh = |pond: Pond| pond.trickle("shop.sale").aggregate("day", [agg::count()]).merge("daily").strict().into_future();
/// catchment.transaction("marts", refresh).await?; // The first run builds the view.
///
/// catchment.execute("INSERT INTO shop.sale VALUES (1, 31)").await?;
/// assert_eq!(catchment.transaction("marts", refresh).await?.report().strategy, Some(Strategy::Incremental));
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// `plan` for a mistake in a step or an option, or for lack of a key. `missing` if an input does not exist. `data` for a
/// duplicate key, an overflow or an expression that fails. The table is then unchanged, so the next
/// run catches up.
#[derive(Debug)]
#[must_use = "a view is not written until this is awaited"]
pub struct Merge {
    /// `None` in a transform.
    pond: Option<Pond>,
    pub(crate) view: View,
}

/// Stores a trickle's new rows in an insert-only table. It comes from [`Trickle::append`], and runs when it is awaited.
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
#[must_use = "a view is not written until this is awaited"]
pub struct Append {
    pond: Option<Pond>,
    view: View,
}

impl Merge {
    pub(crate) fn new(Trickle { pond, definition, shares, .. }: Trickle, table: String) -> Self {
        Self {
            pond,
            view: View {
                definition,
                shares,
                table,
                appends: false,
                options: Options::default(),
                proved: vec![],
                is_stored: false,
            },
        }
    }

    /// An append with the same options.
    pub(super) fn appending(self) -> Append {
        Append { pond: self.pond, view: View { appends: true, ..self.view } }
    }
}

pub(super) async fn explain(pond: &Pond, view: &View) -> Result<String> {
    let mut tree = Trickle::of(Some(pond.clone()), view.definition.clone()).explain().await?;
    if view.keeps_history() {
        tree += "history: closes the current version of each changed key, and adds the new one\n";
    }
    if view.keeps_expired() {
        tree += "keep_expired: ignores the expiry of rows, and is never recomputed once any have expired\n";
    }
    let mut view = view.clone();
    let sources = pond.sources(&mut view.definition).await?;
    let verdicts = pond.noting(view.verdicts(&pond.run, &sources).await)?;
    Ok(verdicts.into_iter().fold(tree, |text, (condition, is_proved)| text + &verdict("ensures", &condition, is_proved)))
}

pub(crate) fn verdict(role: &str, condition: &str, is_proved: bool) -> String {
    format!("{role} {condition}: {}\n", if is_proved { "proved" } else { "checked on each change" })
}

macro_rules! terminal_options {
    () => {
        table_setters!(view.options);

        /// `false` recomputes the query this time, and still writes only the difference.
        pub fn ivm(mut self, is_on: bool) -> Self {
            self.view.options.ivm = (!is_on).then_some(false);
            self
        }

        /// `false` still works from the changes, but reads each joined input whole instead of by key.
        pub fn key_filter(mut self, is_on: bool) -> Self {
            self.view.options.key_filter = (!is_on).then_some(false);
            self
        }

        /// Refuses a plan that cannot be maintained incrementally, with a `plan` error that names the construct.
        pub fn strict(mut self) -> Self {
            self.view.options.strict = Some(true);
            self
        }

        /// Refuses a condition that cannot be proved from the steps and from the inputs' keys and conditions, with a `plan`
        /// error.
        pub fn must_prove(mut self) -> Self {
            self.view.options.must_prove = Some(true);
            self
        }

        /// As [`Trickle::explain`], and then whether each condition is proved or will be checked.
        pub async fn explain(&self) -> Result<String> {
            explain(&in_run(&self.pond)?.planning(), &self.view).await
        }

        /// Does the refresh and throws it away. Gives [`explain`](Self::explain), and then what each operator read.
        pub async fn explain_analyze(&self) -> Result<String> {
            analyse(&in_run(&self.pond)?.planning(), self.view.clone()).await
        }

        /// Adds a tag to the definition. Change it when a closure or a UDF changes, since Millpond cannot detect that.
        pub fn revision(mut self, revision: impl Into<String>) -> Self {
            self.view.options.revision = Some(revision.into());
            self
        }
    };
}

impl Merge {
    terminal_options!();

    /// Keeps every version of each key: a type 2 slowly changing dimension.
    ///
    /// The table gains the columns `valid_from` and `valid_to`, which hold the times of the runs in which a version came and went.
    /// `valid_to` is NULL in the current one. State it on every call.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let catchment = Catchment::in_memory();
    /// for plan in ["basic", "gold", "basic"] {
    ///     catchment.transaction("crm", |pond| async move {
    ///         pond.upsert("customer", pond.sql(&format!("SELECT 1 AS id, '{plan}' AS plan")).await?).pk("id").await?;
    ///         pond.trickle("customer").merge("plans").history().await
    ///     }).await?;
    /// }
    /// assert_eq!(catchment.query("FROM crm.plans WHERE valid_to IS NOT NULL").await?.count().await?, 2);
    /// # Ok(()) }
    /// ```
    pub fn history(mut self) -> Self {
        self.view.options.history = Some(true);
        self
    }

    /// Keeps what rows have contributed after their append table's [retention](crate::Write::retain_t) has removed them, so that
    /// totals outlive their events. A row that is deleted is still retracted. State it on every call.
    ///
    /// The steps may filter, compute and aggregate such a table, and do anything with the aggregate. Once a row has expired, the
    /// view refuses to be recomputed, with a `plan` error that gives the reason, until it is [rebuilt](Pond::rebuild).
    pub fn keep_expired(mut self) -> Self {
        self.view.options.keep_expired = Some(true);
        self
    }
}

impl Append {
    terminal_options!();

    /// `false` drops each conflict, so that the table keeps the first image of each key.
    pub fn fail_on_conflict(mut self, fails: bool) -> Self {
        self.view.options.fail_on_conflict = (!fails).then_some(false);
        self
    }

    /// `false` forgets the conflicts that are dropped, instead of adding them to the table `name__droplog`.
    ///
    /// Changes to a joined table's values, which could only bring conflicts, are then ignored.
    pub fn log_drops(mut self, logs: bool) -> Self {
        self.view.options.log_drops = (!logs).then_some(false);
        self
    }
}

impl IntoFuture for Merge {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { pond, mut view } = self;
        async move {
            let pond = in_run(&pond)?;
            pond.noting(view.check_options())?;
            let sources = pond.planning().sources(&mut view.definition).await;
            let sources = pond.noting(sources.map_err(|error| error.within(format_args!("{}.{}", pond.name(), view.table))))?;
            let report = match pond.recording() {
                Some(recording) => Box::pin(recording.record(view, sources)).await,
                None => view.maintain(&pond.run, sources).await,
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
        Merge { pond: self.pond, view: self.view }.into_future()
    }
}
