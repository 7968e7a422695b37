//! The handles through which tables are read and written.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use uuid::Uuid;

use super::cache::Cache;
use super::drafts::Drafts;
use super::file_id::new_id;
use super::homes::Homes;
use super::progress::{Count, Progress};
use super::store::{Documents, Store};
use super::streams::Batches;
use super::table::Table;
use crate::error::{Result, fail};
use crate::task::Background;
use crate::zset::{bytes_of, concat};

/// One catchment's files.
pub(crate) struct Storage {
    pub(super) store: Arc<dyn Store>,
    /// Where the logs are. It is the store, unless they are apart.
    pub(super) catalog: Arc<dyn Documents>,
    pub(super) is_apart: bool,
    pub(crate) read_only: bool,
    pub(super) cache: Cache,
    /// The most that the rows of one step of a change may take.
    pub(super) step_bytes: usize,
    pub(crate) progress: Arc<Progress>,
    /// The cleaning up after work that was dropped.
    pub(crate) chores: Background,
}

impl Storage {
    pub(crate) fn new(homes: Homes, cache_bytes: usize, step_bytes: usize) -> Arc<Self> {
        let (is_apart, read_only, (store, catalog)) = (homes.catalog.is_some(), homes.read_only, homes.into_stores());
        Arc::new(Self {
            store,
            catalog,
            is_apart,
            read_only,
            cache: Cache::new(cache_bytes as u64),
            step_bytes,
            progress: Arc::default(),
            chores: Background::default(),
        })
    }

    /// The same files, of which next to nothing is remembered.
    pub(crate) fn afresh(&self) -> Arc<Self> {
        const CACHE_BYTES: u64 = 16 << 20;
        let (store, catalog, progress) = (self.store.clone(), self.catalog.clone(), self.progress.clone());
        Arc::new(Self { store, catalog, progress, cache: Cache::new(CACHE_BYTES), chores: Background::default(), ..*self })
    }

    pub(crate) fn root(&self) -> String {
        self.store.location("")
    }

    /// What a Delta reader opens.
    pub(crate) fn location(&self, table: &Table) -> String {
        self.store.location(&table.layout.folder)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(formatter)
    }
}

/// Storage as one write of one run uses it.
#[derive(Clone)]
pub(crate) struct Io {
    pub(crate) storage: Arc<Storage>,
    pub(crate) context: Arc<TaskContext>,
    /// Whether this process is likely to run the pond again, so that an index pays.
    pub(crate) is_warm: bool,
    /// The number that the run will claim in its pond's log.
    pub(crate) sequence: u64,
    /// The run's time, in microseconds.
    pub(crate) f: i64,
    /// The time from which it counts the age of rows. That is earlier than `f` while the clock is in doubt.
    pub(crate) ages_from: i64,
    pub(crate) drafts: Arc<Drafts>,
    rows_read: Arc<Count>,
}

impl Io {
    pub(crate) fn new(storage: Arc<Storage>, context: Arc<TaskContext>, drafts: Arc<Drafts>, sequence: u64, f: i64) -> Self {
        Self { storage, context, is_warm: false, sequence, f, ages_from: f, drafts, rows_read: Arc::default() }
    }

    /// For work that belongs to no run.
    pub(crate) fn reading(storage: Arc<Storage>, context: Arc<TaskContext>) -> Self {
        Self::new(storage.clone(), context, Drafts::new(&storage), 0, 0)
    }

    pub(crate) fn rows_read(&self) -> u64 {
        self.rows_read.get()
    }

    pub(crate) fn count_read(&self, rows: usize) {
        self.rows_read.add(rows as u64);
    }

    /// Refuses to hold this many bytes of rows at once, if they are too many.
    pub(crate) fn admit(&self, bytes: usize) -> Result<()> {
        if bytes > self.storage.step_bytes {
            fail!(
                Limit,
                "the rows of one step take over {} KiB, which is all that the memory limit allows it; raise that, or \
                 send less at once",
                self.storage.step_bytes >> 10
            );
        }
        Ok(())
    }

    /// All the batches, if there is room for them.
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
        new_id(self.sequence)
    }
}
