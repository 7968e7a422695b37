//! The handles through which tables are read and written.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, watch};
use uuid::Uuid;

use super::cache::Cache;
use super::drafts::Unwritten;
use super::read::{Reuse, in_slices, lookup, scan_rows};
use super::store::DocumentStore;
use super::table::new_id;
use super::write::apply_change;
use super::{
    Batches, Counters, Drafts, Edited, Found, Meter, Pool, Quota, Reservation, Retractions, Slices, Store, Stores, Table,
    TableChanges,
};
use crate::error::{Result, fail};
use crate::task::{Background, cores};
use crate::zset::{KeySet, ZSet, bytes_of, concat};

/// About what it takes to build the index of a full file.
const INDEX_BYTES: usize = 16 << 20;

/// One catchment's files.
#[derive(Clone, derive_more::Debug)]
#[debug("{store:?}")]
pub(crate) struct Storage {
    pub(super) store: Arc<dyn Store>,
    /// Holds the run logs. It is the same as `store`, unless the catalog is kept apart from the data.
    pub(super) catalog: Arc<dyn DocumentStore>,
    pub(super) is_apart: bool,
    pub(crate) read_only: bool,
    pub(super) cache: Arc<Cache>,
    /// The cache of what soon falls out of use: tiny files, changes, and the versions of tables.
    pub(super) passing: Arc<Cache>,
    pub(super) unwritten: Arc<Unwritten>,
    /// Bounds the indexes that are being built, each of which is held whole.
    pub(super) index_builds: Arc<Semaphore>,
    /// Counts what is read through this handle. Each write has a handle of its own.
    pub(crate) meter: Arc<Meter>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) progress: Arc<Counters>,
    /// Background tasks that outlive their callers, such as finishing a commit or deleting abandoned files.
    pub(crate) chores: Background,
    /// Changes whenever this process learns of a record, or deploys a pond.
    pub(crate) news: watch::Sender<()>,
}

impl Storage {
    pub(crate) fn new(stores: Stores, pool: Arc<Pool>) -> Arc<Self> {
        let (is_apart, read_only, (store, catalog)) = (stores.catalog.is_some(), stores.read_only, stores.into_stores());
        Arc::new(Self {
            store,
            catalog,
            is_apart,
            read_only,
            cache: pool.cache.clone(),
            passing: pool.passing.clone(),
            unwritten: Arc::default(),
            index_builds: Arc::new(Semaphore::new(cores().min(pool.step_bytes() / INDEX_BYTES) + 1)),
            meter: Arc::default(),
            pool,
            progress: Arc::default(),
            chores: Background::default(),
            news: watch::Sender::default(),
        })
    }

    /// The same stores with a small, empty cache, so that files are read again.
    pub(crate) fn afresh(&self) -> Arc<Self> {
        const CACHE_BYTES: u64 = 16 << 20;
        let cache = Arc::new(Cache::new(CACHE_BYTES));
        Arc::new(Self {
            passing: cache.clone(),
            cache,
            chores: Background::default(),
            news: watch::Sender::default(),
            ..self.clone()
        })
    }

    /// The same storage, with a meter of its own.
    pub(crate) fn metered(&self) -> Arc<Self> {
        Arc::new(Self { meter: Arc::default(), ..self.clone() })
    }

    /// Whether a request takes so long that it pays to make several at once, some of which may be needless.
    pub(crate) fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    pub(crate) fn root(&self) -> String {
        self.store.location("")
    }

    /// The path or URL at which a Delta reader opens the table.
    pub(crate) fn location(&self, table: &Table) -> String {
        self.store.location(&table.layout.folder)
    }
}

/// Storage as one write of one run uses it. Operators need only [`changes`](Self::changes), [`lookup`](Self::lookup),
/// [`scan`](Self::scan) and [`apply`](Self::apply).
#[derive(Clone)]
pub(crate) struct Io {
    pub(crate) storage: Arc<Storage>,
    pub(crate) context: Arc<TaskContext>,
    /// The folder of the line that keeps the indexes which lookups make. Without one, they stay in the cache.
    pub(crate) home: Option<Arc<str>>,
    /// The number that the run will claim in its pond's log.
    pub(crate) sequence: u64,
    /// The least number that it may turn out to have, which its files are named for. A run may join the one before it.
    pub(crate) meant: u64,
    /// Whether small files are [held](super::Held) in memory, for the run's commit to write.
    pub(crate) holds_back: bool,
    /// The run's time, in microseconds.
    pub(crate) f: i64,
    /// The time from which the run counts the age of rows. It is earlier than `f` just after a long jump of the clock.
    pub(crate) ages_from: i64,
    pub(crate) drafts: Arc<Drafts>,
    /// For the largest step so far.
    pub(crate) steps: Arc<Reservation>,
    /// How many parts of a step are under way side by side, of which this is for one.
    pub(crate) parts: usize,
}

impl Io {
    pub(crate) fn new(storage: Arc<Storage>, context: Arc<TaskContext>, drafts: Arc<Drafts>, sequence: u64, f: i64) -> Self {
        let steps = storage.pool.reservation().into();
        Self {
            storage: storage.metered(),
            context,
            home: None,
            sequence,
            meant: sequence,
            holds_back: false,
            f,
            ages_from: f,
            drafts,
            steps,
            parts: 1,
        }
    }

    /// For work that belongs to no run.
    pub(crate) fn reading(storage: Arc<Storage>, context: Arc<TaskContext>) -> Self {
        Self::new(storage.clone(), context, Drafts::new(&storage), 0, 0)
    }

    /// The consolidated change of some of a table's columns since a cursor.
    pub(crate) async fn changes(&self, changes: &TableChanges, columns: &[usize]) -> Result<ZSet> {
        changes.read(self, columns).await
    }

    /// The `wanted` columns of the rows whose columns `by` hold one of the keys. A quota caps each key's rows from each file.
    pub(crate) async fn lookup(
        &self,
        table: &Table,
        by: &[usize],
        keys: &KeySet,
        wanted: &[usize],
        quota: Option<&Quota>,
    ) -> Result<Found> {
        lookup(self, table, by, keys, wanted, Reuse::Likely, quota).await
    }

    /// All of a table's rows.
    pub(crate) fn scan(&self, table: &Table) -> Batches {
        scan_rows(self, table)
    }

    /// The table after a change. Only the difference is written.
    pub(crate) async fn apply(&self, table: &Arc<Table>, change: &ZSet, retractions: Retractions) -> Result<Edited> {
        apply_change(self, table, stream::iter([Ok(change.clone())]).boxed(), retractions).await
    }

    /// As [`apply`](Self::apply), for the sum of any number of terms.
    pub(crate) async fn apply_all(&self, table: &Arc<Table>, terms: Slices, retractions: Retractions) -> Result<Edited> {
        apply_change(self, table, in_slices(self, &table.layout, table.schema(), terms), retractions).await
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.storage.meter
    }

    pub(crate) fn count_read(&self, rows: usize) {
        self.meter().rows_read.add(rows as u64);
    }

    /// Reserves room for a step whose rows take this many bytes, or gives a `limit` error.
    ///
    /// A step of half the greatest size is never refused, so that every write can go on in slices however many others are under way.
    pub(crate) fn admit(&self, bytes: usize) -> Result<()> {
        const COPIES: usize = 3;
        let bytes = bytes.saturating_mul(self.parts);
        let (pool, needed) = (&self.storage.pool, bytes.saturating_mul(COPIES));
        let is_crowded = || bytes > pool.step_bytes() / 2 && !pool.has_room_for(needed.saturating_sub(self.steps.bytes()));
        if bytes > pool.step_bytes() || (needed > self.steps.bytes() && is_crowded()) {
            fail!(Limit, "the rows of one step take over {} KiB, which the memory limit has no room for; raise it", bytes >> 10);
        }
        self.steps.grow_to(needed);
        Ok(())
    }

    /// Concatenates a stream, or gives a `limit` error if it is too large for one step.
    pub(crate) async fn collect(&self, schema: &SchemaRef, mut rows: Batches) -> Result<RecordBatch> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            bytes += bytes_of(&batch);
            self.admit(bytes)?;
            batches.push(batch);
        }
        concat(schema, batches)
    }

    pub(super) fn file_id(&self) -> Uuid {
        new_id(self.meant)
    }
}
