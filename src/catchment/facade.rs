//! The public API of a catchment. Each method delegates to another module of this folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::catalog::CatalogProvider;
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use serde::de::DeserializeOwned;

use super::backup::backup;
use super::capture::Capture;
use super::history::history;
use super::hydrate::hydrate;
use super::provider::Ponds;
use super::refresh::refresh;
use super::schedule::Scheduler;
use super::waiting::wait_for;
use super::watch::Watcher;
use super::{
    BackupReport, CatchmentBuilder, Check, CheckpointReport, Derivation, Events, KeepFresh, Listing, ObjectInfo, PondStatus,
    Runner, TableInfo, Transaction, Watch, reading, status, versions,
};
use crate::arguments::Names;
use crate::builder::Plan;
use crate::definition::Reference;
use crate::error::Result;
use crate::files::{Export, Format};
use crate::pond::{BoxError, Change, Key, KeyedRows, Pond, PondCode, Statement, rows_by_key};
use crate::run::{Engine, Pins, Report, Status, UserState, find_table};
use crate::statements::Description;
use crate::storage::{Author, Lifecycle, Position, Progress, Retention, holds_anything, split_major};
use crate::write::restore;

/// A folder or a bucket's prefix that holds ponds: the database. It is cheap to clone, and clones share their caches.
///
/// Any number of threads and processes may use one catchment at once. Readers see whole runs and never wait, and a run
/// that has returned is on disk.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let catchment = Catchment::open(folder.path().join("lake")).await?;
/// catchment.transaction("shop", |pond| async move {
///     pond.write_table("product", pond.sql("SELECT 1 AS id, 'tea' AS name").await?).await?;
///     Ok(())
/// }).await?;
/// assert_eq!(catchment.query("SELECT name FROM shop.product").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Catchment({:?})", engine.storage.root())]
pub struct Catchment {
    pub(crate) engine: Arc<Engine>,
    pub(crate) runner: Arc<Runner>,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) poll_interval: Duration,
}

impl Catchment {
    /// Opens a local folder, which it creates if need be, or a URL: `s3://`, `az://`, `abfss://` or `gs://`.
    ///
    /// A store's keys and endpoint come from the usual `AWS_`, `AZURE_` or `GOOGLE_` environment variables.
    ///
    /// # Errors
    ///
    /// `storage` if it cannot be reached; `plan` for any other kind of URL, for a store without conditional puts, or if its
    /// [catalog](CatchmentBuilder::catalog) is elsewhere.
    pub async fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(root).await
    }

    /// An empty catchment that lasts as long as it and its clones do.
    pub fn in_memory() -> Self {
        Self::builder().in_memory()
    }

    /// Opens a catchment with other settings, such as a memory limit, a retention, or a store or a catalog of your own.
    pub fn builder() -> CatchmentBuilder {
        CatchmentBuilder::default()
    }

    /// Whether there is anything at a root. Unlike [`open`](Self::open), it creates nothing.
    pub async fn exists(root: impl AsRef<Path>) -> Result<bool> {
        holds_anything(root.as_ref()).await
    }

    /// Runs a closure as one run of a pond, which need not exist yet, and returns its value.
    ///
    /// All that it wrote is published if it returns `Ok`, and nothing otherwise. Transactions on a pond are serialisable, and
    /// within a process they queue, and those that wait together share a commit. One that loses a race with another process is committed after the winner, or is run again if
    /// the winner changed something that it used. Dropping the future stops its work, and deletes its files.
    ///
    /// On a deployed pond it obeys the contract and runs no ripples. It writes the served major version, or the one that a name such
    /// as `sales_v2` gives.
    ///
    /// # Errors
    ///
    /// The closure's own; `plan` if it panics, or is inside another run of the same pond; `contract` if it breaks the pond's;
    /// `conflict` once it has lost races for [too long](crate::CatchmentBuilder::retry_timeout); `storage` if the commit fails;
    /// `unknown_outcome` if it may have been published all the same.
    pub async fn transaction<T, F, Fut>(&self, pond: &str, body: F) -> Result<T>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        Ok(self.transaction_with_report(pond, body).await?.0)
    }

    /// As [`transaction`](Self::transaction), with its report, which has the [number](Report::run) of its run.
    pub async fn transaction_with_report<T, F, Fut>(&self, pond: &str, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        self.runner.transact(pond, Author::Transaction, &UserState::new(), body).await
    }

    /// Plans a query in Millpond's SQL, over tables named as `pond.table`. It sees each pond as of one run.
    ///
    /// A pond's name means its served major version, and `sales_v2` means major 2 of `sales`. A query cannot write, or read anything
    /// but the catchment's tables, its views and `information_schema`. It may be a `DESCRIBE`, a `SHOW` or an `EXPLAIN`.
    ///
    /// # Errors
    ///
    /// `plan` if it is not a valid query; `missing` if a table does not exist. Reading its rows is a `conflict` if a
    /// [`checkpoint`](Self::checkpoint) deletes their files first.
    pub fn query(&self, sql: &str) -> Statement<DataFrame> {
        let catchment = self.clone();
        Statement::new(sql, |sql| async move { super::sql::query(&catchment, sql).await })
    }

    /// Carries out a statement on `pond.table` as [`Pond::execute`](crate::Pond::execute) does, in a
    /// [`transaction`](Self::transaction) of its own. Any rows that it gives are [returned](Report::returned).
    ///
    /// Here `CASCADE` drops the views of other ponds too, and `REFRESH` starts with the materialized views that the view reads.
    pub fn execute(&self, sql: &str) -> Statement<Report> {
        let catchment = self.clone();
        Statement::new(sql, |sql| async move { super::sql::execute(&catchment, sql).await })
    }

    /// The columns that a statement would give, and the type of each parameter that is bound to `ScalarValue::Null`. It runs nothing.
    ///
    /// ```
    /// # use millpond::{arrow::datatypes::DataType, datafusion::common::ScalarValue};
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.stock (id BIGINT PRIMARY KEY, units INT)").await?;
    /// let description = catchment.describe("UPDATE shop.stock SET units = $1").bind(ScalarValue::Null).await?;
    /// assert_eq!((description.parameters, description.columns), (vec![Some(DataType::Int32)], None));
    /// # Ok(()) }
    /// ```
    pub fn describe(&self, sql: &str) -> Statement<Description> {
        let catchment = self.clone();
        Statement::new(sql, |sql| async move { super::sql::describe(&catchment, sql).await })
    }

    /// Begins a transaction of SQL statements that may stay open for long, such as one that a person types.
    ///
    /// It reads every pond as of now, and writes one. Unlike a [`transaction`](Self::transaction) it holds up no other writer, so its
    /// commit is a `conflict` if rows that it has read or changed in that pond have been changed meanwhile.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY)").await?;
    /// let transaction = catchment.begin().await?;
    /// transaction.execute("INSERT INTO shop.sale VALUES (1)").await?;
    /// catchment.execute("INSERT INTO shop.sale VALUES (2)").await?;
    /// transaction.commit().await?;
    /// assert_eq!(catchment.query("FROM shop.sale").await?.count().await?, 2);
    /// # Ok(()) }
    /// ```
    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self).await
    }

    /// The row of `pond.table` that has a [key](Key), as a struct. It sees every run that has been committed, by any process.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Account { balance: i64 }
    ///
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE bank.account (id BIGINT PRIMARY KEY, balance BIGINT DEFAULT 0)").await?;
    /// catchment.execute("INSERT INTO bank.account (id) VALUES (7)").await?;
    /// let account: Option<Account> = catchment.get("bank.account", 7).await?;
    /// assert_eq!(account.map(|account| account.balance), Some(0));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist; `plan` if it has no key, or one of other columns; `data` if a value of the key does
    /// not fit its column, or the row does not fit the type.
    pub async fn get<T: DeserializeOwned, How>(&self, reference: &str, key: impl Key<How>) -> Result<Option<T>> {
        Ok(self.get_many(reference, [key]).await?.pop().flatten())
    }

    /// As [`get`](Self::get), with an item for each key. All are as of one run.
    pub async fn get_many<T: DeserializeOwned, How>(
        &self,
        reference: &str,
        keys: impl IntoIterator<Item = impl Key<How>>,
    ) -> Result<Vec<Option<T>>> {
        let found = self.rows_by_key(reference, Vec::from_iter(keys.into_iter().map(Key::into_scalars))).await?;
        found.into_structs().map_err(|error| error.within(reference))
    }

    /// As [`get_many`](Self::get_many), for a program that has no struct for the rows. A key that the table lacks gives no row.
    pub async fn get_batch(&self, reference: &str, keys: Vec<Vec<ScalarValue>>) -> Result<RecordBatch> {
        self.rows_by_key(reference, keys).await?.into_batch()
    }

    async fn rows_by_key(&self, reference: &str, keys: Vec<Vec<ScalarValue>>) -> Result<KeyedRows> {
        let (pond, name) = Reference::qualified(reference)?;
        let (line, _) = self.engine.catalog.served(&pond).await?;
        let table = find_table(&pond, &*line.latest().await?, &name)?;
        line.vouch_for(&name).await?;
        rows_by_key(&self.engine, &line.folder, &table, keys).await.map_err(|error| error.within(reference))
    }

    /// Brings every materialized view up to date, each after those that it reads. It returns the report of each run: the views of
    /// a pond share one where their order allows it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
    /// catchment.execute("CREATE MATERIALIZED VIEW marts.total AS SELECT sum(amount) AS amount FROM shop.sale").await?;
    /// catchment.execute("INSERT INTO shop.sale VALUES (1, 50)").await?;
    /// assert_eq!(catchment.refresh().await?[0].writes[0].strategy, Some(millpond::Strategy::Incremental));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// That of the first view that fails, or of a damaged pond. Every view that does not read that one is refreshed all the same.
    pub async fn refresh(&self) -> Result<Vec<Report>> {
        refresh(self, None).await
    }

    /// As [`refresh`](Self::refresh), for these views and those that they read. A pond's name stands for all its views.
    pub async fn refresh_views(&self, views: impl Into<Names>) -> Result<Vec<Report>> {
        refresh(self, Some(views.into().0)).await
    }

    /// Keeps every materialized view, and every pond that this program has deployed, within `lag` of what it reads.
    ///
    /// It works in the background until the result is dropped. It wakes on each commit and when the clock makes a view due, and
    /// starts a round of refreshes at most once in half the lag. What fails is tried again, and holds up only what reads it.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// # let catchment = millpond::Catchment::in_memory();
    /// # catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
    /// # catchment.execute("CREATE MATERIALIZED VIEW marts.total AS SELECT sum(amount) AS amount FROM shop.sale").await?;
    /// let _fresh = catchment.keep_fresh(std::time::Duration::from_millis(100));
    /// let sale = catchment.execute("INSERT INTO shop.sale VALUES (1, 50)").await?;
    /// catchment.wait_for("marts.total", &sale).await?;
    /// assert_eq!(catchment.query("FROM marts.total WHERE amount = 50").await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn keep_fresh(&self, lag: Duration) -> KeepFresh {
        KeepFresh::start(self.clone(), lag)
    }

    /// Waits until the view `pond.name` includes what a run wrote, through any other views. It refreshes nothing itself, so give it
    /// a timeout if nothing may be [keeping the view fresh](Self::keep_fresh), or if the view may fail.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such table or view.
    pub async fn wait_for(&self, view: &str, write: &Report) -> Result<()> {
        wait_for(self, view, write).await
    }

    /// The catchment as a catalog for a DataFusion session of your own, with a schema for each pond.
    ///
    /// Each query sees the latest run of each table, and has your session's dialect and functions. Two tables of one query can be
    /// of different runs.
    ///
    /// ```
    /// # use millpond::datafusion::prelude::SessionContext;
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let (catchment, session) = (millpond::Catchment::in_memory(), SessionContext::new());
    /// session.register_catalog("lake", catchment.catalog_provider().await?);
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// assert_eq!(session.table("lake.shop.sale").await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn catalog_provider(&self) -> Result<Arc<dyn CatalogProvider>> {
        Ok(Arc::new(Ponds::new(&self.engine).await?))
    }

    /// Executes a JSON plan as one run of its pond. It fails as its views and [`transaction`](Self::transaction) do.
    pub async fn run_plan(&self, plan: &Plan) -> Result<Report> {
        Ok(self.transaction_with_report(plan.pond(), |pond| self.runner.execute_plan(plan, pond)).await?.1)
    }

    /// Discards the output `pond.table` in a run of its own, as [`Pond::rebuild`] does. It is missing until its pond next runs.
    ///
    /// While a pond serves a major version other than its highest, the name has to say which is meant, as `sales_v1.daily` does.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such table; `plan` if no trickle writes it.
    pub async fn rebuild(&self, reference: &str) -> Result<Report> {
        let line = versions::only_meaning(&self.engine.catalog, &Reference::qualified(reference)?.0).await?;
        Ok(self.transaction_with_report(&line, |pond| async move { pond.rebuild(reference).await }).await?.1)
    }

    /// Publishes a pond's tables and objects again as one of its [runs](Report::run) left them. That is a run like any other:
    /// downstream views see the difference, and the runs between stay in the history.
    ///
    /// It reads the whole of each table that has changed since. While a pond serves a major version other than its highest, the name has
    /// to say which is meant, as `sales_v1` does.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such run, or it has expired; otherwise as a [`transaction`](Self::transaction).
    pub async fn restore(&self, pond: &str, run: u64) -> Result<Report> {
        let line = versions::only_meaning(&self.engine.catalog, pond).await?;
        Ok(self.transaction_with_report(&line, |pond| async move { Box::pin(restore(&pond.run, run)).await }).await?.1)
    }

    /// Records a pond's version and sources, and hands its ripples to this catchment for [`run`](Self::run).
    ///
    /// A program deploys as it starts, so deploying the current version again is harmless. Any other version replaces that of
    /// its major version, and clears a failure. Each major version has tables of its own, and the first that is deployed is served.
    ///
    /// # Errors
    ///
    /// `plan` for a bad manifest, no ripples, a repeated name, an unknown parent or a cycle. `contract` if a source is deployed
    /// below its pin, or for a version older than the deployed one, unless it is a [`rollback`](PondCode::rollback) that no
    /// other pond's pin forbids.
    pub async fn deploy(&self, code: PondCode) -> Result<()> {
        self.scheduler.deploy(code).await
    }

    /// Runs a pond that this program has deployed, and publishes all that its ripples wrote as one run.
    ///
    /// Its sources that this program has deployed run first, each once. Ripples that do not depend on each other run
    /// concurrently. The name means the highest major version that the program holds, unless it is one such as `sales_v1`.
    ///
    /// The run is [published](Status::Published), [passed](Status::Passed) or [parked](Status::Parked).
    ///
    /// # Errors
    ///
    /// Its cause, if the run [failed](Status::Failed) or was [blocked](Status::Blocked): a ripple's own error under its name, or
    /// any of a [`transaction`](Self::transaction). Nothing of that pond is published, and its next run catches up.
    /// `plan` if the pond is asleep or removed, or another version of it has been deployed since.
    pub async fn run(&self, pond: &str) -> Result<Report> {
        let report = self.scheduler.run(pond).await?;
        report.cause.clone().filter(|_| report.status != Status::Parked).map_or(Ok(report), Err)
    }

    /// Writes a pond's puddles to this catchment under its sources' names, as one run of each source.
    ///
    /// Puddles satisfy any version pin. A pond that reads one executes on every run.
    ///
    /// # Errors
    ///
    /// A puddle's own, under its target. `plan` if a puddle is repeated or is not for a declared source, or if the catchment
    /// holds the real source, which is never overwritten.
    pub async fn hydrate(&self, code: &PondCode) -> Result<Vec<Report>> {
        hydrate(&self.runner, code).await
    }

    /// Records a ripple that uses only trickles as a [`Plan`], which gives the same tables under the same fingerprints.
    ///
    /// Nothing is computed or stored, but the tables that it reads have to exist, for their columns. A ripple that asks
    /// [`was_changed`](crate::Written::was_changed) is called once for each set of answers, and has to make the same trickles
    /// each time.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// async fn sizes(pond: Pond) -> Result<()> {
    ///     pond.trickle("shop.product").aggregate("category", [agg::count()]).merge("sizes").await?;
    ///     Ok(())
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let catchment = Catchment::in_memory();
    /// # catchment.execute("CREATE TABLE shop.product AS SELECT 'tea' AS category").await?;
    /// let json = catchment.capture("marts", sizes).await?.to_json();
    /// let report = catchment.run_plan(&millpond::Plan::from_json(&json)?).await?;
    /// assert_eq!(report.writes[0].added, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`NonCapturable`](crate::ErrorKind::NonCapturable) if the plan would not be exact: for a direct read or write, the run's
    /// time, a write's report, a closure metric, or an `Expr` that SQL cannot spell. Otherwise the ripple's own, and its
    /// views'.
    pub async fn capture<F, Fut, E>(&self, pond: &str, ripple: F) -> Result<Plan>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let (line, deployments) = self.engine.catalog.served(pond).await?;
        let (values, is_deployed) = (self.scheduler.values(&line), deployments.majors.contains_key(&line.major));
        Capture { runner: &self.runner, line, is_deployed, values }.plan(pond, ripple).await
    }

    /// Makes a major version the one that its pond's bare name means in queries and transactions.
    ///
    /// This, `sleep`, `wake`, `reset_contract`, `remove` and `wipe` take a pond's name for its highest major version, or a name such as
    /// `sales_v1` for that major version. Each fails as `missing` if there is no such major version.
    ///
    /// # Errors
    ///
    /// `contract` unless it publishes every public table of the major version that is served now.
    pub async fn promote(&self, pond: &str) -> Result<()> {
        versions::promote(&self.engine.catalog, pond).await
    }

    /// Pauses a pond's major version, so that its ripples do not run. Its tables can still be read, and written by transactions.
    pub async fn sleep(&self, pond: &str) -> Result<()> {
        versions::set_life(&self.engine.catalog, pond, Lifecycle::Asleep).await
    }

    /// Resumes a pond's major version, clears its failure, and resets its retries.
    pub async fn wake(&self, pond: &str) -> Result<()> {
        versions::set_life(&self.engine.catalog, pond, Lifecycle::Awake).await
    }

    /// Clears a major version's schema contract, so that its next run records a new one.
    pub async fn reset_contract(&self, pond: &str) -> Result<()> {
        let (line, _) = self.engine.catalog.highest(pond).await?;
        let forget = |pond: Pond| async move {
            pond.run.footprint().add_all();
            pond.run.staged().map(|mut staged| staged.state.contracts.clear())
        };
        self.transaction(&line.name(), forget).await
    }

    /// Retires a major version, so that it neither runs nor can be read. Its data and history stay, and deploying it again restores it.
    ///
    /// If it was served, the highest major version that is left is served.
    ///
    /// # Errors
    ///
    /// `contract` while a deployed pond requires it.
    pub async fn remove(&self, pond: &str) -> Result<()> {
        versions::remove(&self.engine.catalog, pond).await
    }

    /// As [`remove`](Self::remove), and deletes the major version's tables, objects, contract and history permanently.
    pub async fn wipe(&self, pond: &str) -> Result<()> {
        versions::wipe(&self.engine.catalog, pond, &self.engine.clock).await
    }

    /// Each major version of each pond, in order.
    ///
    /// # Errors
    ///
    /// `storage` if a pond's log cannot be read. A pond whose log is damaged is listed as [corrupt](crate::PondState::Corrupt).
    pub async fn status(&self) -> Result<Vec<PondStatus>> {
        status::of_all(&self.engine.catalog).await
    }

    /// As [`status`](Self::status), for each major version of one pond, or for the one that a name such as `sales_v1` gives.
    /// It is empty if there is no such pond.
    pub async fn status_of(&self, pond: &str) -> Result<Vec<PondStatus>> {
        status::of_pond(&self.engine.catalog, split_major(pond).0).await.map(|mut statuses| {
            statuses.retain(|status| split_major(pond).1.is_none_or(|major| major == status.major));
            statuses
        })
    }

    /// Up to `limit` runs of a pond by any process, the latest first: every run of its ripples, and each published transaction.
    /// Of consecutive runs that all passed, were all parked or were all blocked, the earlier ones may be dropped. The name means
    /// the pond's highest major version, unless it is one such as `sales_v1`.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such pond.
    pub async fn history(&self, pond: &str, limit: usize) -> Result<Vec<Report>> {
        history(&self.engine.catalog, pond, limit).await
    }

    /// Subscribes to the runs that this catchment and its clones add to the [`history`](Self::history) from now on.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let catchment = Catchment::in_memory();
    /// let mut events = catchment.events();
    /// catchment.transaction("site", |pond| async move { pond.write_object("motto", b"Onward").await }).await?;
    /// assert_eq!(events.recv().await.unwrap().objects, ["motto"]);
    /// # Ok(()) }
    /// ```
    pub fn events(&self) -> Events {
        self.runner.subscribers.add()
    }

    /// Follows `pond.table`: one [`Change`] for each run that alters it, by any process, each with the
    /// [position](Change::position) to give as `after` to resume.
    ///
    /// A change [is the whole table](Change::is_full) if there is no `after`, if the table was overwritten or dropped, or if the
    /// next change has expired or is over a quarter of the memory limit. A slow watcher never delays a writer.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.stock (PRIMARY KEY (id)) AS SELECT 1 AS id, 5 AS units").await?;
    /// let mut watch = catchment.watch("shop.stock", None).await?;
    /// assert!(watch.recv().await?.is_full());
    /// catchment.execute("UPDATE shop.stock SET units = 4").await?;
    /// assert_eq!(watch.recv().await?.zset()?.count().await?, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist, unless `after` is a position that it had and that has not expired.
    pub async fn watch(&self, reference: &str, after: Option<Position>) -> Result<Watch> {
        Ok(Watcher::new(&self.engine, reference, after).await?.into_watch(self.poll_interval))
    }

    /// The changes that a [`watch`](Self::watch) would give before it had to wait.
    pub async fn changes(&self, reference: &str, after: Option<Position>) -> Result<Vec<Change>> {
        let (mut watcher, mut changes) = (Watcher::new(&self.engine, reference, after).await?, Vec::new());
        while let Some(change) = watcher.pending().await? {
            changes.push(change);
        }
        Ok(changes)
    }

    /// What a write has given `pond.table` as its [`metadata`](crate::Write::metadata). It is empty if there is no such table.
    pub async fn table_metadata(&self, reference: &str) -> Result<BTreeMap<String, String>> {
        let (pond, table) = Reference::qualified(reference)?;
        Ok(Pins::any(&self.engine).pond(&pond).await?.metadata(&table))
    }

    /// The SQL and the operators by which `pond.table` is kept up to date.
    pub async fn derivation(&self, reference: &str) -> Result<Derivation> {
        super::derivation::derivation(self, reference).await
    }

    /// Every table, in order of their ponds, major versions and names.
    ///
    /// # Errors
    ///
    /// `storage` or `corrupt` if a pond's log cannot be read.
    pub async fn tables(&self) -> Result<Vec<TableInfo>> {
        self.listing().await?.whole().map(|listing| listing.tables)
    }

    /// Every object, in order of their ponds, major versions and names. It fails as [`tables`](Self::tables) does.
    pub async fn objects(&self) -> Result<Vec<ObjectInfo>> {
        self.listing().await?.whole().map(|listing| listing.objects)
    }

    /// The tables and objects of the undamaged ponds, and the error of each damaged pond.
    pub async fn listing(&self) -> Result<Listing> {
        Listing::of(&self.engine).await
    }

    /// The bytes of the object `pond.name`. It fails as [`Pond::read_object`](crate::Pond::read_object) does.
    pub async fn read_object(&self, reference: &str) -> Result<Vec<u8>> {
        let object = reading::object(&self.engine, reference).await?;
        self.engine.storage.object_bytes(&object).await.map_err(|error| error.within(format_args!("the object {reference}")))
    }

    /// Copies the object `pond.name` to a path, where it appears whole. A file replaces any that is there.
    ///
    /// # Errors
    ///
    /// `missing` if the object does not exist; `storage` if the path cannot be written, or is a folder with anything in it.
    pub async fn save_object(&self, reference: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        self.engine.storage.save_object(&*reading::object(&self.engine, reference).await?, path).await
    }

    /// Writes a query's rows as CSV, JSON Lines or Parquet.
    pub fn export(&self, rows: DataFrame, format: Format) -> Export {
        Export::new(rows, format, &self.engine.storage.progress)
    }

    /// Compacts every table fully, expires the snapshots that [`expire_older_than`](crate::CatchmentBuilder::expire_older_than)
    /// lets go, and deletes the files that [`delete_older_than`](crate::CatchmentBuilder::delete_older_than) does. The
    /// last two happen [by themselves](crate::CatchmentBuilder::expire_older_than) too, as runs go. It works on a full disk.
    ///
    /// It changes no row, and is safe beside any reader, writer or other checkpoint. This process's runs of a pond wait while the
    /// pond is compacted. Files in which another process deletes a row meanwhile are left for the next checkpoint.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::builder().expire_older_than(Duration::ZERO).delete_older_than(Duration::ZERO).in_memory();
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// catchment.execute("INSERT INTO shop.sale VALUES (2)").await?;
    /// assert_eq!(catchment.checkpoint().await?.files_compacted, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `plan` if the catchment is read-only; otherwise as a [`transaction`](Self::transaction). What it had done by then
    /// stands, and a damaged pond fails it only after the others are done.
    pub async fn checkpoint(&self) -> Result<CheckpointReport> {
        self.checkpoint_with(None, None).await
    }

    /// A [`checkpoint`](Self::checkpoint) that first sets each retention period that is given. The catchment remembers them.
    pub async fn checkpoint_with(
        &self,
        expire_older_than: Option<Duration>,
        delete_older_than: Option<Duration>,
    ) -> Result<CheckpointReport> {
        self.runner.upkeep.checkpoint(Retention::given(expire_older_than, delete_older_than)).await
    }

    /// Reads every record and file that the catchment needs, past any cache, and compares each with its checksum. It writes again
    /// what a Delta log lacks, sets aside the entries that no record has, and changes nothing else. It is safe beside writers.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// assert_eq!(catchment.check().recompute().await?.tables, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `corrupt`, with a line for each fault and its remedy; `missing` if there is no such [pond](Check::pond).
    pub fn check(&self) -> Check {
        Check::new(self.clone())
    }

    /// Copies the catchment to a folder or a bucket's URL, with its history, and verifies each file on the way. It is safe beside
    /// writers, and no view in the copy is ahead of its sources.
    ///
    /// The copy is a catchment, with its catalog in the same place. Another backup to it copies only what is new, and deletes
    /// what has expired.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// catchment.backup(folder.path()).await?;
    /// assert_eq!(millpond::Catchment::open(folder.path()).await?.tables().await?.len(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `plan` if the destination is inside the catchment, or has runs that the catchment lacks; `corrupt` if a file is damaged.
    pub async fn backup(&self, destination: impl AsRef<Path>) -> Result<BackupReport> {
        backup(&self.runner, destination.as_ref()).await
    }

    /// Counters that rise during long work, for a progress display.
    pub fn progress(&self) -> Progress {
        self.engine.storage.progress.now()
    }

    /// The views that this process is refreshing now, as `pond.table`, in the order that they began.
    pub fn refreshing(&self) -> Vec<String> {
        self.engine.storage.progress.refreshing.lock().clone()
    }

    /// Waits for the work that runs have left to the background, and until any work that was dropped has deleted its files.
    ///
    /// Call it before the program exits. Nothing is lost without it, but a later run then has that work to do itself. Inside a
    /// run it returns at once.
    pub async fn settled(&self) {
        self.engine.storage.settled().await
    }
}
