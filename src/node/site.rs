//! Where a node's rows are: a pond of one table, which is the root of its store.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use object_store::memory::InMemory;

use crate::catchment::Catchment;
use crate::error::{Result, fail};
use crate::pond::Pond;
use crate::run::{Report, UserState};
use crate::storage::{Author, Line, Objects, Outside, Pool, Store, Stores, Table, outside_at, outside_url, store_at};

pub(super) struct NodeTable {
    pub(super) catchment: Catchment,
    pub(super) line: Arc<Line>,
    /// The table as the nodes downstream read it.
    outside: Outside,
}

impl NodeTable {
    fn new(name: &str, store: Arc<dyn Store>, outside: Outside) -> Self {
        // All the nodes of a process share one memory limit.
        static POOL: LazyLock<Arc<Pool>> = LazyLock::new(|| Catchment::builder().new_pool());
        let catchment = Catchment::builder().within(POOL.clone(), Stores { data: store, catalog: None, read_only: false });
        Self { line: catchment.engine.catalog.lone_line(name), catchment, outside }
    }

    pub(super) fn in_memory(name: &str) -> Self {
        const URL: &str = "memory:///";
        let (objects, url) = (Arc::new(InMemory::new()), URL.parse().expect("it is a URL"));
        Self::new(name, Arc::new(Objects::new(objects.clone(), URL)), Outside::new(objects, url))
    }

    pub(super) async fn at(name: &str, address: &Path) -> Result<Self> {
        let url = outside_url(address, Path::new("."))?;
        let store = store_at(address).await?;
        // The Delta log is listed before the run log is read, since a run's record is written before its Delta log entry.
        let (is_a_table, site) = (!store.names("_delta_log").await?.is_empty(), Self::new(name, store, outside_at(&url)?));
        if is_a_table && site.line.latest().await?.sequence == 0 {
            fail!(Plan, "{url} is a Delta table that no node wrote; read it as a DeltaSource, or write somewhere else");
        }
        Ok(site)
    }

    pub(super) async fn transact<T, Fut>(&self, body: impl FnOnce(Pond) -> Fut + Clone) -> Result<Report>
    where
        Fut: Future<Output = Result<T>>,
    {
        Ok(self.catchment.runner.transact_on(&self.line, false, Author::Transaction, &UserState::new(), body).await?.1)
    }

    pub(super) async fn table(&self) -> Result<Option<Arc<Table>>> {
        self.outside.table(&self.catchment.engine.storage, "").await
    }
}
