//! What a caller can set before opening a catchment.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use datafusion::execution::FunctionRegistry;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::prelude::SessionConfig;
use futures::future::join;
use object_store::ObjectStore;

use super::schedule::Scheduler;
use super::{Catchment, Retry, Runner};
use crate::error::Result;
use crate::offload::{Cluster, Offload};
use crate::plan::{bare_context, new_session};
use crate::run::{Clock, Engine};
use crate::storage::{Access, Objects, Pool, Retention, Storage, Store, Stores, catalog_at, check_public, untried_at};

const MEMORY_LIMIT: u64 = 4 << 30;

/// The settings of a catchment that is about to be opened, from [`Catchment::builder`].
///
/// ```
/// # use std::sync::Arc;
/// use millpond::arrow::datatypes::DataType;
/// use millpond::datafusion::logical_expr::{Volatility, create_udf};
///
/// # #[tokio::main] async fn main() -> millpond::Result<()> {
/// let same = create_udf("same", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(|x| Ok(x[0].clone())));
/// let catchment = millpond::Catchment::builder().udf(same).memory_limit(1 << 30).in_memory();
/// assert_eq!(catchment.query("SELECT same(7)").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[debug("CatchmentBuilder(memory_limit: {memory_limit:?})")]
#[must_use = "settings do nothing until a catchment is opened with them"]
pub struct CatchmentBuilder {
    config: SessionConfig,
    memory_limit: Option<usize>,
    udfs: Vec<Arc<ScalarUDF>>,
    udafs: Vec<Arc<AggregateUDF>>,
    udwfs: Vec<Arc<WindowUDF>>,
    clock: Option<Clock>,
    offload: Option<(Arc<dyn Offload>, u64)>,
    catalog: Option<PathBuf>,
    has_moved: bool,
    read_only: bool,
    retry: Retry,
    retention: Retention,
    poll_interval: Option<Duration>,
}

impl CatchmentBuilder {
    /// DataFusion's configuration. Millpond still decides how names are matched, and the Arrow type of SQL's text.
    pub fn config(self, config: SessionConfig) -> Self {
        Self { config, ..self }
    }

    /// How many bytes the cache and the work in progress may take between them. The default is 4 GiB.
    ///
    /// The cache gives way to work. Larger work spills to the temporary folder, and a larger change is taken in slices. What can
    /// do neither is a `limit` error.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Offers a function to all SQL text. A trickle that calls it is incremental only if it is immutable, and needs a new
    /// [`revision`](crate::Merge::revision) when its results change.
    pub fn udf(mut self, function: ScalarUDF) -> Self {
        self.udfs.push(function.into());
        self
    }

    /// Offers an aggregate function to SQL text.
    pub fn udaf(mut self, function: AggregateUDF) -> Self {
        self.udafs.push(function.into());
        self
    }

    /// Offers a window function to SQL text.
    pub fn udwf(mut self, function: WindowUDF) -> Self {
        self.udwfs.push(function.into());
        self
    }

    /// Where each run's [`f`](crate::Pond::f), and `now()`, come from. A run is later than the last, whatever this says.
    pub fn clock(self, now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(now)), ..self }
    }

    /// Sends a recompute to a cluster when the data files of its inputs come to more than `threshold` bytes.
    ///
    /// The rows stream back, and are published as any others are. If the cluster fails, or a trickle holds a closure or one of
    /// your own functions, the work runs locally, and its report has a [warning](crate::WriteReport::warning).
    pub fn offload(self, cluster: impl Offload, threshold: u64) -> Self {
        Self { offload: Some((Arc::new(cluster), threshold)), ..self }
    }

    /// Keeps the log of runs apart from the data: in another folder, under a bucket's URL, or in PostgreSQL, given as
    /// `postgres://user@host/database`. The data's store then needs no conditional put.
    ///
    /// The two are paired when they are first opened, and neither opens without the other after that.
    pub fn catalog(self, address: impl AsRef<Path>) -> Self {
        Self { catalog: Some(address.as_ref().to_owned()), ..self }
    }

    /// Tells a separate [catalog](Self::catalog) that this data has replaced its original data for good, as after a move to
    /// another disk or a restore. Without it, a copy of the data opens only as [read-only](Self::read_only).
    pub fn data_moved(self) -> Self {
        Self { has_moved: true, ..self }
    }

    /// Opens an existing catchment without writing anything to it. Any call that would write is a `plan` error.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// For how long a run that has lost a race is run again. The default is a minute.
    pub fn retry_timeout(mut self, timeout: Duration) -> Self {
        self.retry.timeout = timeout;
        self
    }

    /// The wait before a run's second attempt. It doubles each time, up to 64 times this, and up to as much again is added at
    /// random. The default is 2 ms.
    pub fn retry_wait(mut self, wait: Duration) -> Self {
        self.retry.wait = wait;
        self
    }

    /// How many attempts a run gets at most, the first included. By default only the timeout limits them.
    pub fn retry_max(mut self, attempts: u32) -> Self {
        self.retry.attempts = attempts;
        self
    }

    /// How long a snapshot is kept once replaced. It can then no longer be read or restored, and a trickle or a watch that has
    /// not passed it starts again. The default is seven days, but a catchment that format 1 created keeps every snapshot.
    ///
    /// A pond's writers expire its snapshots as they go, sparing the changes that an append output has yet to read. A
    /// [`checkpoint`](Catchment::checkpoint) spares those changes only if this period has never been set.
    ///
    /// The catchment remembers it for every process. [`Duration::MAX`] keeps everything.
    pub fn expire_older_than(mut self, span: Duration) -> Self {
        self.retention.expire_older_than = Some(span);
        self
    }

    /// For how long the files of expired snapshots stay, for readers that are under way. Make it longer than your longest query
    /// or run. The default is a day, and it is remembered in the same way.
    pub fn delete_older_than(mut self, span: Duration) -> Self {
        self.retention.delete_older_than = Some(span);
        self
    }

    /// How often a [`watch`](Catchment::watch) looks for other processes' runs. The default is 100 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = Some(interval);
        self
    }

    /// As [`Catchment::open`].
    pub async fn open(self, root: impl AsRef<Path>) -> Result<Catchment> {
        let data = untried_at(root.as_ref(), self.access()).await?;
        self.with_catalog(data).await
    }

    /// A catchment at the root of a store, which other programs know by `url`. Each put has to be durable once it returns.
    ///
    /// It fails as [`Catchment::open`] does.
    pub async fn open_store(self, store: Arc<dyn ObjectStore>, url: &str) -> Result<Catchment> {
        check_public(url)?;
        self.with_catalog(Arc::new(Objects::new(store, url))).await
    }

    /// As [`Catchment::in_memory`]. Its catalog is in memory too.
    pub fn in_memory(self) -> Catchment {
        let stores = Stores { data: Arc::new(Objects::in_memory()), catalog: None, read_only: self.read_only };
        self.on(stores)
    }

    fn access(&self) -> Access {
        match (self.read_only, &self.catalog) {
            (true, _) => Access::Read,
            (false, Some(_)) => Access::WriteData,
            (false, None) => Access::WriteDataAndLog,
        }
    }

    async fn with_catalog(mut self, data: Arc<dyn Store>) -> Result<Catchment> {
        let mut stores = Stores { data, catalog: None, read_only: self.read_only };
        match &self.catalog {
            Some(address) => {
                stores.data.fit_for(self.access()).await?;
                stores.catalog = Some(catalog_at(address, self.read_only).await?);
                stores.check(self.has_moved).await?;
            }
            // With no catalog apart, the check only reads.
            None => {
                let (fits, checked) = join(stores.data.fit_for(self.access()), stores.check(self.has_moved)).await;
                fits.and(checked)?;
            }
        }
        // The retention is stored and not kept in this process, so that a later change by another process applies here too.
        let (retention, catchment) = (std::mem::take(&mut self.retention), self.on(stores));
        catchment.engine.warm_up();
        if retention != Retention::default() && !catchment.engine.storage.read_only {
            catchment.engine.storage.retention(retention).await?;
        }
        Ok(catchment)
    }

    pub(crate) fn new_pool(&self) -> Arc<Pool> {
        Pool::new(self.memory_limit.unwrap_or(MEMORY_LIMIT.try_into().unwrap_or(usize::MAX)))
    }

    pub(crate) fn on(self, stores: Stores) -> Catchment {
        let pool = self.new_pool();
        self.within(pool, stores)
    }

    pub(crate) fn within(self, pool: Arc<Pool>, stores: Stores) -> Catchment {
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone());
        let runtime = runtime.build_arc().expect("a runtime with no folders of its own always builds");
        let scalars = self.udfs.iter().map(|function| (function.name(), function.aliases()));
        let aggregates = self.udafs.iter().map(|function| (function.name(), function.aliases()));
        let windows = self.udwfs.iter().map(|function| (function.name(), function.aliases()));
        let functions =
            scalars.chain(aggregates).chain(windows).flat_map(|(name, aliases)| [&[name.to_owned()], aliases].concat());
        let cluster = self.offload.map(|(offload, threshold)| Cluster { offload, threshold, functions: functions.collect() });
        let context = bare_context(self.config.clone(), runtime.clone());
        let session = move || {
            let (mut session, registered) = (new_session(self.config, runtime), "a session takes any function");
            self.udfs.into_iter().for_each(|function| drop(session.register_udf(function).expect(registered)));
            self.udafs.into_iter().for_each(|function| drop(session.register_udaf(function).expect(registered)));
            self.udwfs.into_iter().for_each(|function| drop(session.register_udwf(function).expect(registered)));
            session
        };
        let (storage, clock) = (Storage::new(stores, pool), self.clock.unwrap_or_else(|| Arc::new(Utc::now)));
        let engine = Engine::new(storage, LazyLock::new(Box::new(session)), context, clock, cluster);
        let poll_interval = self.poll_interval.unwrap_or(Duration::from_millis(100));
        let runner = Arc::new(Runner::new(&engine, self.retry, self.retention));
        Catchment { engine, scheduler: Arc::new(Scheduler::new(&runner)), runner, poll_interval }
    }
}
