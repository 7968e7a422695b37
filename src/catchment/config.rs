//! What a caller can set before opening a catchment.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::execution::FunctionRegistry;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::prelude::SessionConfig;
use object_store::ObjectStore;
use url::Url;

use super::Catchment;
use crate::error::{Result, error};
use crate::plan::new_session;
use crate::run::{Clock, Engine};
use crate::storage::{Local, Objects, Storage, Store};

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
#[derive(Clone, Default)]
#[must_use = "settings do nothing until a catchment is opened with them"]
pub struct CatchmentBuilder {
    config: SessionConfig,
    memory_limit: Option<usize>,
    udfs: Vec<Arc<ScalarUDF>>,
    udafs: Vec<Arc<AggregateUDF>>,
    udwfs: Vec<Arc<WindowUDF>>,
    clock: Option<Clock>,
}

impl CatchmentBuilder {
    /// DataFusion's configuration. Millpond still decides how names are matched, and the Arrow type of SQL's text.
    pub fn config(self, config: SessionConfig) -> Self {
        Self { config, ..self }
    }

    /// How many bytes the cache and the work in progress may take between them. The default is 4 GiB.
    ///
    /// The cache gets three eighths. A recompute spills to the temporary folder when it outgrows the rest. What cannot spill is
    /// a `limit` error, as is a change whose rows take a quarter of the limit at any one step.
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

    /// As [`Catchment::open`].
    pub async fn open(self, root: impl AsRef<Path>) -> Result<Catchment> {
        let root = match root.as_ref().to_str().filter(|text| text.contains("://")) {
            Some(text) => {
                let path = Url::parse(text).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
                path.ok_or_else(|| error!(Plan, "{text} is not a local folder; open it as an ObjectStore"))?
            }
            None => root.as_ref().to_owned(),
        };
        Ok(self.on(Local::open(root).await?))
    }

    /// A catchment at the root of a store, which other programs know by `url`.
    ///
    /// The store has to support puts that fail if the object exists, and each put has to be durable once it returns.
    pub fn object_store(self, store: Arc<dyn ObjectStore>, url: &str) -> Catchment {
        self.on(Objects::new(store, url))
    }

    /// As [`Catchment::in_memory`].
    pub fn in_memory(self) -> Catchment {
        self.on(Objects::in_memory())
    }

    fn on(self, store: impl Store + 'static) -> Catchment {
        let limit = self.memory_limit.unwrap_or(MEMORY_LIMIT.try_into().unwrap_or(usize::MAX));
        let cache = limit / 8 * 3;
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(limit - cache)));
        let mut session =
            new_session(self.config, runtime.build_arc().expect("a runtime with no folders of its own always builds"));
        let registered = "a session takes any function";
        self.udfs.into_iter().for_each(|function| drop(session.register_udf(function).expect(registered)));
        self.udafs.into_iter().for_each(|function| drop(session.register_udaf(function).expect(registered)));
        self.udwfs.into_iter().for_each(|function| drop(session.register_udwf(function).expect(registered)));
        // An operator holds two or three copies of its rows.
        let storage = Storage::new(store, cache, limit / 4);
        Catchment {
            engine: Engine::new(storage, session, self.clock.unwrap_or_else(|| Arc::new(Utc::now))),
            deployed: Arc::default(),
            subscribers: Arc::default(),
        }
    }
}

impl fmt::Debug for CatchmentBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CatchmentBuilder").field("memory_limit", &self.memory_limit).finish_non_exhaustive()
    }
}
