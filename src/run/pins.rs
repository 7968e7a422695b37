//! Pins each pond that is read to one snapshot, so that a reader never mixes two of its runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use futures::future::try_join_all;
use millpond_sql::spelling;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{Engine, Home, OutsidePins};
use crate::definition::{CHANGELOG, DROPLOG, checked_key};
use crate::error::{Awaited, Result, error, fail};
use crate::storage::{Kind, Line, Object, Pin, Snapshot, Stamps, StoredView, Table, split_major, with_stamp};
use crate::zset::with_weight;

#[derive(Clone)]
pub(crate) struct Pinned {
    pub(crate) home: Home,
    pub(crate) state: Arc<Snapshot>,
    /// `None` for the reader's own pond.
    pub(crate) role: Option<Awaited>,
}

impl Pinned {
    /// A table's key, if every write enforces it.
    pub(crate) fn key(&self, table: &str) -> Option<Vec<usize>> {
        checked_key(&self.state.tables.get(table)?.layout)
    }

    /// A missing table or object is waited for only until its source first publishes. After that, it is a mistake.
    fn awaited(&self) -> Option<Awaited> {
        self.role.filter(|_| self.state.edition.is_none())
    }

    pub(crate) fn table(&self, name: &str) -> Result<Arc<Table>> {
        find_table(self.home.name(), &self.state, name).map_err(|error| error.awaiting(self.awaited()))
    }

    pub(crate) fn object(&self, name: &str) -> Result<Arc<Object>> {
        let (line, object) = (self.home.line()?, self.state.objects.get(name).cloned());
        object.ok_or_else(|| error!(Missing, "the pond {} has no object {name} yet", line.pond).awaiting(self.awaited()))
    }

    pub(crate) fn metadata(&self, name: &str) -> BTreeMap<String, String> {
        self.table(name).map(|table| table.layout.options.metadata.clone()).unwrap_or_default()
    }

    /// The stored name that a name in SQL refers to, ignoring letter case.
    pub(crate) fn spelling(&self, written: &str) -> String {
        if self.has(written) {
            return written.to_owned();
        }
        let with_endings = |name| ["", CHANGELOG, DROPLOG].map(|ending| format!("{name}{ending}"));
        let names = self.state.tables.keys().flat_map(with_endings).chain(self.state.views.keys().cloned());
        spelling(written, &Vec::from_iter(names)).to_owned()
    }

    /// Whether there is a table or a view of just this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.state.tables.contains_key(name) || self.state.views.contains_key(name)
    }

    /// The view of this name, if it is one that stores no rows.
    pub(crate) fn plain_view(&self, name: &str) -> Option<&Arc<StoredView>> {
        self.state.views.get(name).filter(|view| !view.is_materialized)
    }

    /// The rows of a table, a changelog or a droplog.
    pub(crate) async fn rows(&self, engine: &Engine, name: &str, stamps: Stamps) -> Result<Arc<dyn TableProvider>> {
        self.home.vouch_for(name.strip_suffix(CHANGELOG).unwrap_or(name)).await?;
        let of_kind = |owner: &str, kind: Kind| match self.table(owner)? {
            table if table.layout.kind == kind => Ok(table),
            table => {
                fail!(Plan, "there is no {name}, since the kind of {owner} is {}, not {}", table.layout.kind.name(), kind.name())
            }
        };
        if let Some(owner) = name.strip_suffix(CHANGELOG) {
            return self.home.line()?.changelog(owner, &*of_kind(owner, Kind::Merge)?).await;
        }
        Ok(match (name.strip_suffix(DROPLOG), self.table(name)) {
            (None, table) => engine.provider(&self.home, &table?, stamps),
            (Some(_), Ok(droplog)) => engine.provider(&self.home, &droplog, Stamps::Shown),
            (Some(owner), Err(_)) => {
                Arc::new(EmptyTable::new(with_stamp(&with_weight(&of_kind(owner, Kind::Append)?.layout.visible()))))
            }
        })
    }
}

pub(crate) fn find_table(pond: &str, state: &Snapshot, name: &str) -> Result<Arc<Table>> {
    if let Some(owner) = name.strip_suffix(CHANGELOG) {
        fail!(Plan, "{name} can only be read as rows; for the changes to {owner}, read that table itself");
    }
    if state.views.get(name).is_some_and(|view| !view.is_materialized) {
        fail!(Plan, "{pond}.{name} is a view that stores no rows; query it, or make it a materialized view");
    }
    state.shown_table(name).cloned().ok_or_else(|| error!(Missing, "the table {pond}.{name} does not exist yet"))
}

/// By line folder: the snapshot at which a pond was first read, which later readers share.
pub(crate) type PinnedSnapshots = HashMap<String, Arc<Snapshot>>;

/// Values by name, each of which is worked out once. Those of different names can be worked out at the same time.
type Once<T> = Mutex<BTreeMap<String, Arc<OnceCell<T>>>>;

async fn once<T: Clone>(values: &Once<T>, name: &str, value: impl Future<Output = Result<T>>) -> Result<T> {
    let cell = values.lock().entry(name.to_owned()).or_default().clone();
    cell.get_or_try_init(|| value).await.cloned()
}

pub(crate) struct Pins {
    engine: Arc<Engine>,
    /// If set, the only ponds that may be read. A source whose pin is not met holds the error that reading it gives.
    declared: Option<BTreeMap<String, Result<Pinned>>>,
    /// Any other pond that was read, by the name that it was asked for.
    others: Once<Pinned>,
    /// Their snapshots by line folder, since a line has two names.
    states: Once<Arc<Snapshot>>,
    /// Whether a line that has no snapshot among those is taken to be empty.
    is_closed: bool,
    pub(crate) outside: Arc<OutsidePins>,
}

impl Pins {
    /// Pins each pond when it is first read.
    pub(crate) fn any(engine: &Arc<Engine>) -> Self {
        let (others, states, outside) = Default::default();
        Self { engine: engine.clone(), declared: None, others, states, is_closed: false, outside }
    }

    /// As `any`, with these snapshots for their lines.
    pub(crate) fn at<'a>(engine: &Arc<Engine>, lines: impl IntoIterator<Item = (&'a Line, Arc<Snapshot>)>) -> Self {
        let states = lines.into_iter().map(|(line, state)| (line.folder.clone(), Arc::new(OnceCell::from(state))));
        Self { states: Mutex::new(states.collect()), ..Self::any(engine) }
    }

    /// Any line that is not pinned yet did not exist at the moment that these are of.
    pub(crate) fn closed(self) -> Self {
        Self { is_closed: true, ..self }
    }

    /// The snapshots that are pinned so far.
    pub(crate) fn snapshots(&self) -> PinnedSnapshots {
        self.states.lock().iter().filter_map(|(folder, state)| Some((folder.clone(), state.get()?.clone()))).collect()
    }

    /// Pins these ponds now, and allows no other.
    pub(crate) async fn declared(
        engine: &Arc<Engine>,
        sources: &BTreeMap<String, Pin>,
        seen: &mut PinnedSnapshots,
    ) -> Result<Self> {
        let (known, mut pins) = (&*seen, Vec::new());
        for (pond, pin) in sources {
            pins.push(async move {
                let role = Some(if pin.optional { Awaited::Optional } else { Awaited::Required });
                let Some(major) = engine.catalog.deployments(pond).await?.meeting(pin) else {
                    let unmet = error!(
                        Missing,
                        "the source {pond} is not deployed at {}, or a later version with the same major number", pin.least
                    );
                    return Ok((pond.clone(), Err(unmet.awaiting(role))));
                };
                let line = engine.catalog.line(pond, major);
                let state = match known.get(&line.folder) {
                    Some(state) => state.clone(),
                    None => Box::pin(line.latest()).await?,
                };
                Result::<_>::Ok((pond.clone(), Ok(Pinned { state, home: Home::Line(line), role })))
            });
        }
        let declared = BTreeMap::from_iter(try_join_all(pins).await?);
        for pinned in declared.values().flatten() {
            seen.insert(pinned.home.line()?.folder.clone(), pinned.state.clone());
        }
        Ok(Self { declared: Some(declared), ..Self::any(engine) })
    }

    pub(crate) async fn pond(&self, name: &str) -> Result<Pinned> {
        if let Some(declared) = &self.declared {
            let (pond, major) = split_major(name);
            let remedy = "add it to [sources] in pond.toml, or if the dot is part of a name, put that in backticks";
            let pinned = declared.get(pond).ok_or_else(|| error!(Plan, "{pond} is not a declared source; {remedy}"))?.clone()?;
            let pinned_major = pinned.home.line()?.major;
            if major.is_some_and(|major| major != pinned_major) {
                fail!(Plan, "{name} is not a declared source: pond.toml pins major version {pinned_major} of {pond}");
            }
            return Ok(pinned);
        }
        let pin = async {
            let (line, _) = self.engine.catalog.served(name).await?;
            // It is read even so, since a damaged line has to give its error.
            let state = async { line.latest().await.map(|state| if self.is_closed { Arc::default() } else { state }) };
            let state = once(&self.states, &line.folder, state).await?;
            Ok(Pinned { state, home: Home::Line(line), role: Some(Awaited::Required) })
        };
        once(&self.others, name, Box::pin(pin)).await
    }

    fn sources(&self) -> impl Iterator<Item = &Pinned> {
        self.declared.iter().flat_map(BTreeMap::values).flatten()
    }

    pub(crate) fn editions(&self) -> BTreeMap<String, Uuid> {
        self.sources().filter_map(|source| Some((source.home.name().to_owned(), source.state.edition?))).collect()
    }

    pub(crate) fn has_puddle(&self) -> bool {
        self.sources().any(|source| source.state.is_puddle)
    }

    /// A `missing` error unless each required source has published.
    pub(crate) fn check_ready(&self) -> Result<()> {
        for (pond, pinned) in self.declared.iter().flatten() {
            match pinned {
                Err(error) if error.awaits == Some(Awaited::Required) => return Err(error.clone()),
                Ok(source) if source.role == Some(Awaited::Required) && source.state.edition.is_none() => {
                    return Err(error!(Missing, "the source {pond} has not published yet").awaiting(source.role));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Each line that was read, with the sequence number of its pinned snapshot.
    pub(crate) fn read(&self) -> Vec<(Arc<Line>, u64)> {
        let others = self.others.lock();
        let read = |pinned: &Pinned| Some((pinned.home.line().ok()?.clone(), pinned.state.sequence));
        self.sources().chain(others.values().filter_map(|cell| cell.get())).filter_map(read).collect()
    }
}
