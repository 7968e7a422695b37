//! A run in progress, and what it has written so far.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use semver::Version;
use tokio::sync::OwnedMutexGuard;

use super::clock::ClockWatch;
use super::companions::Companion;
use super::dialect::Retyped;
use super::objects::Copies;
use super::order::{Order, Place, Use};
use super::rebase::Footprint;
use super::{Engine, Open, Pins, WriteReport};
use crate::definition::{DROPLOG, Reference};
use crate::error::{Result, error, fail};
use crate::storage::{Deployment, Drafts, Io, Layout, Line, Origin, RESERVED, Shape, State, Table};

/// What `with_state` was given, by type.
pub(crate) type Values = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// What a run is given before it begins.
pub(crate) struct Terms {
    pub(crate) pins: Pins,
    /// `None` for a pond that was never deployed.
    pub(crate) deployment: Option<Deployment>,
    pub(crate) sources_changed: bool,
    pub(crate) values: Values,
    /// For how long its commit may wait for other runs.
    pub(crate) patience: Duration,
}

impl Terms {
    pub(crate) fn version(&self) -> Option<&Version> {
        self.deployment.as_ref().map(|deployment| &deployment.version)
    }
}

/// A run, or one attempt at one of its ripples.
pub(crate) struct Run {
    pub(crate) engine: Arc<Engine>,
    pub(crate) line: Arc<Line>,
    /// The pond as the run found it.
    pub(crate) base: Arc<State>,
    pub(crate) f: DateTime<Utc>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) ripple: Option<Arc<Place>>,
    pub(crate) drafts: Arc<Drafts>,
    /// `None` once it has ended.
    pub(super) staged: Mutex<Option<Staged>>,
    /// Only in the [stand-in](Self::stand_in) of a capture: whether anything was asked of it.
    pub(super) was_used: Option<AtomicBool>,
}

/// What a run has in common with all attempts at its ripples.
pub(crate) struct Shared {
    pub(crate) terms: Terms,
    pub(crate) clock: Arc<ClockWatch>,
    pub(crate) footprint: Footprint,
    pub(super) copies: Copies,
    /// The last value of each `next_id`. An attempt that fails gives none back.
    pub(super) ids: Mutex<BTreeMap<String, i64>>,
    is_warm: bool,
    order: Order,
    /// By table: the folder of one that is being created.
    folders: Mutex<HashMap<String, String>>,
}

#[derive(Default)]
pub(crate) struct Staged {
    /// The pond as the run would leave it.
    pub(crate) state: State,
    pub(crate) skipped: bool,
    /// The tables that were read other than by a trickle. A write that is given its rows may have made them from any.
    pub(crate) consulted: BTreeSet<Origin>,
    pub(super) writes: Vec<WriteReport>,
    /// Tables that were dropped other than to be rebuilt.
    pub(super) dropped: BTreeSet<String>,
    /// The columns whose types a new dialect of SQL has changed, and those that have been given their first.
    pub(super) retyped: Vec<(String, Retyped)>,
    /// Tables whose change has been read, and so is final.
    pub(super) followed: HashSet<String>,
    /// Writes to one table take turns.
    turns: HashMap<String, Arc<tokio::sync::Mutex<()>>>,
}

impl Run {
    /// `base` has to be read before the sources are pinned, so that its cursors cannot be ahead of them.
    pub(crate) fn begin(engine: &Arc<Engine>, line: &Arc<Line>, base: Arc<State>, f: DateTime<Utc>, terms: Terms) -> Open {
        let (order, folders, copies) = Default::default();
        let shared = Arc::new(Shared {
            terms,
            clock: Arc::default(),
            footprint: Footprint::default(),
            copies,
            ids: base.ids.clone().into(),
            is_warm: line.warm_up(),
            order,
            folders,
        });
        let staged = Mutex::new(Some(Staged { state: (*base).clone(), ..Staged::default() }));
        let drafts = Drafts::new(&engine.storage);
        Open(Arc::new(Self {
            engine: engine.clone(),
            line: line.clone(),
            base,
            f,
            shared,
            ripple: None,
            drafts,
            staged,
            was_used: None,
        }))
    }

    pub(crate) fn staged(&self) -> Result<MappedMutexGuard<'_, Staged>> {
        MutexGuard::try_map(self.staged.lock(), Option::as_mut).map_err(|_| self.ended())
    }

    /// Takes what was staged. Every later use of the run is an error.
    pub(super) fn end(&self) -> Result<Staged> {
        self.staged.lock().take().ok_or_else(|| self.ended())
    }

    fn ended(&self) -> crate::Error {
        self.note_use();
        let ended = || error!(Plan, "its ripple or its run of {} has ended, so its Pond can no longer be used", self.line.pond);
        self.check_unused().err().unwrap_or_else(ended)
    }

    pub(crate) fn io(&self) -> Io {
        let (storage, context) = (self.engine.storage.clone(), self.engine.context.clone());
        let mut io = Io::new(storage, context, self.drafts.clone(), self.base.sequence + 1, self.f.timestamp_micros());
        (io.is_warm, io.ages_from) = (self.shared.is_warm, self.base.ages_from(self.f).timestamp_micros());
        io
    }

    /// Checks a use of one of the pond's own tables or objects against the order of its ripples.
    pub(super) fn note(&self, used: Use, kind: &str, name: &str) -> Result<()> {
        self.shared.footprint.add(name);
        self.ripple.as_ref().map_or(Ok(()), |ripple| self.shared.order.note(ripple, used, format!("the {kind} {name}")))
    }

    pub(crate) fn next_id(&self, name: &str) -> Result<i64> {
        let (_staged, mut ids) = (self.staged()?, self.shared.ids.lock());
        self.shared.footprint.add(name);
        let last = ids.entry(name.to_owned()).or_default();
        *last += 1;
        Ok(*last)
    }

    /// The name of one of this pond's tables, to be written.
    pub(crate) fn output_name(&self, text: &str) -> Result<String> {
        let reference = Reference::parse(text)?;
        if self.source_of(&reference).is_some() {
            fail!(
                Plan,
                "{} writes only its own tables, not {text}; if the dot is part of the name, put it in backticks",
                self.line.pond
            );
        }
        if reference.owner() != reference.table {
            fail!(Plan, "the table name {} is reserved", reference.table);
        }
        Ok(reference.table)
    }

    pub(super) async fn turn_to_write(&self, name: &str) -> Result<OwnedMutexGuard<()>> {
        self.note(Use::Write, "table", name)?;
        let turn = self.staged()?.turns.entry(name.to_owned()).or_default().clone();
        let turn = turn.lock_owned().await;
        self.staged()?.check_unread(name).map(|()| turn)
    }

    /// An empty table to write `name` afresh into. It keeps its folder if it can.
    pub(super) fn fresh_table(&self, name: &str, shape: Shape, io: &Io) -> Result<Arc<Table>> {
        let (staged, mut folders) = (self.staged()?, self.shared.folders.lock());
        if let Some(emptied) = staged.state.tables.get(name).and_then(|old| old.emptied(shape.clone(), io)) {
            return Ok(Arc::new(emptied));
        }
        let reserved: Vec<_> = folders.iter().filter(|(other, _)| *other != name).map(|(_, folder)| folder).collect();
        let folder = self.line.free_folder(&staged.state, name, &reserved);
        folders.insert(name.to_owned(), folder.clone());
        Ok(Arc::new(Table::create(Layout::new(folder, shape), io)))
    }
}

impl Staged {
    fn check_unread(&self, name: &str) -> Result<()> {
        if self.followed.contains(name) {
            fail!(Plan, "a trickle or read_delta has already read it in this run; write it first");
        }
        Ok(())
    }

    pub(super) fn put(&mut self, table: Arc<Table>, report: WriteReport) -> Result<WriteReport> {
        self.check_unread(&report.table)?;
        self.set_table(&report.table, Some(table));
        self.writes.push(report.clone());
        Ok(report)
    }

    pub(super) fn set_table(&mut self, name: &str, table: Option<Arc<Table>>) {
        let is_gone = |old: &Arc<Table>| table.as_ref().is_none_or(|table| table.layout.id != old.layout.id);
        self.state.retired.extend(self.state.tables.remove(name).filter(is_gone).map(|old| old.layout.folder.clone()));
        if table.is_none() {
            self.state.lineage.remove(name);
        }
        for companion in Companion::ALL.into_iter().filter(|own| table.as_ref().is_none_or(|table| !own.serves(table))) {
            self.state.tables.remove(&companion.of(name));
        }
        self.state.tables.extend(table.map(|table| (name.to_owned(), table)));
    }

    /// Records what a table was made from, other than itself. Rows from outside leave that as it was.
    pub(super) fn trace(&mut self, table: Origin, mut origins: BTreeSet<Origin>) {
        origins.remove(&table);
        if !origins.is_empty() {
            self.state.lineage.insert(table.table, Arc::new(origins));
        }
    }

    /// Drops an output's cursor and its hidden tables.
    pub(super) fn forget_cursor(&mut self, output: &str) {
        self.state.recipes.remove(output);
        for own in self.state.cursors.remove(output).iter().flat_map(|cursor| &cursor.states) {
            self.state.tables.remove(&state_table(output, own));
        }
    }
}

pub(super) fn state_table(output: &str, state: &str) -> String {
    format!("{RESERVED}state/{output}/{state}")
}

/// The table that a hidden table or a droplog belongs to. Any other name is its own.
pub(super) fn owner_of(name: &str) -> &str {
    let hidden = name.strip_prefix(RESERVED).and_then(|rest| rest.strip_prefix("state/")?.rsplit_once('/'));
    hidden.map_or(name.strip_suffix(DROPLOG).unwrap_or(name), |(output, _)| output)
}
