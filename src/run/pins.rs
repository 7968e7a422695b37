//! Holds each pond that is read at one run, so that a reader never sees two.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use semver::Version;
use tokio::sync::Mutex;

use super::Engine;
use super::writing::with_stamp;
use crate::definition::{CHANGELOG, DROPLOG, spelling};
use crate::error::{Result, error, fail};
use crate::storage::{Kind, Line, Snapshot, State, Storage, Table};
use crate::zset::ZSet;

/// Which ponds may be read.
#[derive(Clone)]
pub(crate) enum Sources {
    /// Any, at its served major.
    Any,
    /// These, each on the major line of its least version.
    Declared(BTreeMap<String, Version>),
}

#[derive(Clone)]
pub(crate) struct Pinned {
    pub(crate) line: Arc<Line>,
    pub(crate) state: Arc<State>,
}

impl Pinned {
    pub(crate) fn table(&self, name: &str) -> Result<Arc<Table>> {
        find_table(&self.line.pond, &self.state, name)
    }

    pub(crate) fn metadata(&self, name: &str) -> BTreeMap<String, String> {
        self.table(name).map(|table| table.layout.options.metadata.clone()).unwrap_or_default()
    }

    /// The name that SQL means by `written`, whatever its letter case.
    pub(crate) fn spelling(&self, written: &str) -> String {
        let with_endings = |name| ["", CHANGELOG, DROPLOG].map(|ending| format!("{name}{ending}"));
        spelling(written, &self.state.tables.keys().flat_map(with_endings).collect::<Vec<_>>()).to_owned()
    }

    /// The rows of a table, a changelog or a droplog.
    pub(crate) async fn rows(&self, storage: &Arc<Storage>, name: &str) -> Result<Arc<dyn TableProvider>> {
        let of_kind = |owner: &str, kind: Kind| match self.table(owner)? {
            table if table.layout.kind == kind => Ok(table),
            table => {
                fail!(Plan, "there is no {name}, since the kind of {owner} is {}, not {}", table.layout.kind.name(), kind.name())
            }
        };
        if let Some(owner) = name.strip_suffix(CHANGELOG) {
            return self.line.changelog(owner, &*of_kind(owner, Kind::Merge)?).await;
        }
        Ok(match (name.strip_suffix(DROPLOG), self.table(name)) {
            (None, table) => Snapshot::provider(storage, &table?),
            (Some(_), Ok(droplog)) => Snapshot::with_stamps(storage, &droplog),
            (Some(owner), Err(_)) => {
                let weighted = ZSet::empty(&of_kind(owner, Kind::Append)?.layout.visible()).to_batch()?;
                Arc::new(EmptyTable::new(with_stamp(&weighted.schema())))
            }
        })
    }
}

pub(super) fn find_table(pond: &str, state: &State, name: &str) -> Result<Arc<Table>> {
    if let Some(owner) = name.strip_suffix(CHANGELOG) {
        fail!(Plan, "{name} can only be read as rows; for the changes of {owner}, follow that table itself");
    }
    let table = state.tables.get(name).filter(|table| table.layout.kind != Kind::State);
    table.cloned().ok_or_else(|| error!(Missing, "the table {pond}.{name} does not exist yet"))
}

pub(crate) struct Pins {
    engine: Arc<Engine>,
    sources: Sources,
    pinned: Mutex<HashMap<String, Pinned>>,
}

impl Pins {
    /// Declared sources are pinned now, and any other pond when it is first read.
    pub(crate) async fn new(engine: &Arc<Engine>, sources: Sources) -> Result<Self> {
        let pins = Self { engine: engine.clone(), sources, pinned: Mutex::default() };
        if let Sources::Declared(declared) = &pins.sources {
            for pond in declared.keys() {
                pins.pond(pond).await?;
            }
        }
        Ok(pins)
    }

    pub(crate) async fn pond(&self, pond: &str) -> Result<Pinned> {
        let mut pinned = self.pinned.lock().await;
        if let Some(pinned) = pinned.get(pond) {
            return Ok(pinned.clone());
        }
        let line = self.engine.catalog.line(pond, self.major(pond).await?);
        let state = Box::pin(line.latest()).await?;
        Ok(pinned.entry(pond.to_owned()).or_insert(Pinned { line, state }).clone())
    }

    async fn major(&self, pond: &str) -> Result<u64> {
        let deployments = self.engine.catalog.deployments(pond).await?;
        let Sources::Declared(declared) = &self.sources else { return Ok(deployments.served) };
        let least = declared
            .get(pond)
            .ok_or_else(|| error!(Plan, "{pond} is not a declared source; add it to [sources] in pond.toml"))?;
        match deployments.majors.get(&least.major) {
            Some(deployed) if deployed.version >= *least => Ok(least.major),
            // A pond that only transactions write has no version to fall short with.
            _ if deployments.majors.is_empty() => Ok(deployments.served),
            _ => fail!(Missing, "the source {pond} is not deployed at {least}, or a later version of that major"),
        }
    }

    /// Each line that was read, and up to which record.
    pub(super) async fn read(&self) -> Vec<(Arc<Line>, u64)> {
        self.pinned.lock().await.values().map(|pinned| (pinned.line.clone(), pinned.state.sequence)).collect()
    }
}
