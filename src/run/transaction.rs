//! A run in progress, and what it has written so far.

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use datafusion::execution::SessionState;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use semver::Version;
use tokio::sync::OwnedMutexGuard;

use super::clock::ClockWatch;
use super::objects::Copies;
use super::rebase::Footprint;
use super::{AccessLog, Engine, OutsidePins, Pins, Retyped, RipplePosition, RunGuard, SideTable, Use, WriteReport};
use crate::definition::{DROPLOG, Reference};
use crate::error::{Result, error, fail};
use crate::plan::clock_at;
use crate::storage::{Deployment, Drafts, Io, Layout, Line, Origin, RESERVED, Shape, Snapshot, Table, Validity};

/// What `with_state` was given, by type.
pub(crate) type UserState = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// What a run is given before it begins.
pub(crate) struct RunContext {
    pub(crate) pins: Pins,
    /// `None` for a pond that was never deployed.
    pub(crate) deployment: Option<Deployment>,
    pub(crate) sources_changed: bool,
    pub(crate) values: UserState,
    /// How long the commit may wait for other runs.
    pub(crate) patience: Duration,
    /// Whether the snapshot that it starts from is that of a group which has yet to be committed.
    pub(crate) follows_group: bool,
}

impl RunContext {
    pub(crate) fn version(&self) -> Option<&Version> {
        self.deployment.as_ref().map(|deployment| &deployment.version)
    }
}

/// A run, or one attempt at one of its ripples.
pub(crate) struct Run {
    pub(crate) engine: Arc<Engine>,
    pub(crate) line: Arc<Line>,
    /// The snapshot that the run started from.
    pub(crate) base: Arc<Snapshot>,
    pub(crate) f: DateTime<Utc>,
    pub(super) shared: Arc<Shared>,
    pub(crate) ripple: Option<Arc<RipplePosition>>,
    pub(crate) drafts: Arc<Drafts>,
    /// `None` once the run has ended.
    pub(crate) staged: Mutex<Option<Staged>>,
    /// Set only in a capture's stand-in run: whether the ripple made any call that a plan cannot hold.
    pub(super) was_used: Option<AtomicBool>,
    /// Whether the run is only there to be measured.
    pub(crate) is_rehearsal: bool,
}

/// What a run has in common with all attempts at its ripples.
pub(super) struct Shared {
    context: RunContext,
    pub(super) clock: Arc<ClockWatch>,
    footprint: Footprint,
    /// What `now()` gives in statements and queries, if not the run's own time.
    sql_time: OnceLock<DateTime<Utc>>,
    pub(super) copies: Copies,
    /// The last value of each `next_id` counter. A failed attempt does not return its values.
    pub(super) ids: Mutex<imbl::OrdMap<String, i64>>,

    order: AccessLog,
    /// By name: the folders reserved for tables that are being created.
    folders: Mutex<HashMap<String, String>>,
}

#[derive(Default)]
pub(crate) struct Staged {
    /// The snapshot that the run would commit.
    pub(crate) state: Snapshot,
    pub(crate) skipped: bool,
    /// The tables read other than by a trickle. A direct write's rows may come from any of them, so they become its lineage.
    pub(crate) consulted: BTreeSet<Origin>,
    pub(crate) writes: Vec<WriteReport>,
    /// Tables that were dropped other than to be rebuilt.
    pub(crate) dropped: BTreeSet<String>,
    /// The columns that the contract has to accept: those retyped by a later SQL dialect, and those given their first type.
    pub(crate) retyped: Vec<(String, Retyped)>,
    /// The tables whose change a trickle or `read_delta` has read, and which therefore may not be written again.
    pub(crate) followed: HashSet<String>,
    /// Writes to one table take turns.
    turns: HashMap<String, Arc<tokio::sync::Mutex<()>>>,
}

impl Run {
    /// `base` has to be read before the sources are pinned, so that its cursors cannot be ahead of them.
    pub(crate) fn begin(
        engine: &Arc<Engine>,
        line: &Arc<Line>,
        base: Arc<Snapshot>,
        f: DateTime<Utc>,
        context: RunContext,
    ) -> RunGuard {
        let (clock, footprint, sql_time, copies, order, folders) = Default::default();
        let ids = base.ids.clone().into();
        let shared = Arc::new(Shared { context, clock, footprint, sql_time, copies, ids, order, folders });
        let staged = Mutex::new(Some(Staged { state: (*base).clone(), ..Staged::default() }));
        let (drafts, engine, line) = (Drafts::new(&engine.storage), engine.clone(), line.clone());
        RunGuard(Arc::new(Self {
            engine,
            line,
            base,
            f,
            shared,
            ripple: None,
            drafts,
            staged,
            was_used: None,
            is_rehearsal: false,
        }))
    }

    pub(crate) fn context(&self) -> &RunContext {
        &self.shared.context
    }

    pub(crate) fn outside(&self) -> &Arc<OutsidePins> {
        &self.context().pins.outside
    }

    pub(crate) fn footprint(&self) -> &Footprint {
        &self.shared.footprint
    }

    pub(crate) fn note_clock_read(&self) {
        self.shared.clock.note_read();
    }

    pub(crate) fn note_validity(&self, validity: Validity) {
        self.shared.clock.note_validity(validity);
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

    /// Views go by the run's own time all the same, since that never goes back.
    pub(crate) fn set_sql_time(&self, time: DateTime<Utc>) {
        self.shared.sql_time.get_or_init(|| time);
    }

    /// The session of the `DataFrame`s that a ripple gets.
    pub(crate) fn session(&self) -> SessionState {
        let mut session = clock_at(&self.engine.session, *self.shared.sql_time.get().unwrap_or(&self.f));
        session.add_analyzer_rule(Arc::<ClockWatch>::clone(&self.shared.clock));
        session
    }

    pub(crate) fn io(&self) -> Io {
        let (storage, context) = (self.engine.storage.clone(), self.engine.context.clone());
        let mut io = Io::new(storage, context, self.drafts.clone(), self.base.sequence + 1, self.f.timestamp_micros());
        (io.home, io.ages_from) = (Some(self.line.folder.as_str().into()), self.base.ages_from(self.f).timestamp_micros());
        (io.meant, io.holds_back) = (self.meant(), true);
        io
    }

    /// The least number that the run may turn out to have.
    pub(super) fn meant(&self) -> u64 {
        self.base.sequence + u64::from(!self.context().follows_group)
    }

    /// Adds one of the pond's own tables or objects to the footprint, and checks its use against the order of the ripples.
    pub(super) fn note(&self, used: Use, kind: &str, name: &str) -> Result<()> {
        self.footprint().add(name);
        self.ripple.as_ref().map_or(Ok(()), |ripple| self.shared.order.note(ripple, used, format!("the {kind} {name}")))
    }

    pub(crate) fn next_id(&self, name: &str) -> Result<i64> {
        let (_staged, mut ids) = (self.staged()?, self.shared.ids.lock());
        self.footprint().add(name);
        let last = ids.entry(name.to_owned()).or_default();
        *last += 1;
        Ok(*last)
    }

    /// Parses the name of a table to be written, which has to be this pond's and not reserved.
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

    pub(crate) async fn turn_to_write(&self, name: &str) -> Result<OwnedMutexGuard<()>> {
        self.note(Use::Write, "table", name)?;
        let turn = self.staged()?.turns.entry(name.to_owned()).or_default().clone();
        let turn = turn.lock_owned().await;
        self.staged()?.check_unread(name).map(|()| turn)
    }

    /// An empty table in which to rewrite `name`. It reuses the old table's folder if it can.
    pub(crate) fn fresh_table(&self, name: &str, shape: Shape, io: &Io) -> Result<Arc<Table>> {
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
    /// Only its refresh writes a view that SQL has created, and only replication writes a replica.
    pub(crate) fn check_writable(&self, name: &str) -> Result<()> {
        match self.state.views.get(name) {
            Some(view) if view.is_materialized => fail!(Plan, "it is a materialized view, so only its refresh writes it"),
            Some(_) => fail!(Plan, "it is a view, so it cannot be written"),
            None if self.state.replicas.contains_key(name) => fail!(Plan, "it is a replica, so only replication writes it"),
            None => Ok(()),
        }
    }

    pub(crate) fn check_unread(&self, name: &str) -> Result<()> {
        if self.followed.contains(name) {
            fail!(Plan, "a view or read_delta has already read it in this run; write it first");
        }
        Ok(())
    }

    pub(crate) fn put(&mut self, table: Arc<Table>, report: WriteReport) -> Result<WriteReport> {
        self.check_unread(&report.table)?;
        self.set_table(&report.table, Some(table));
        self.writes.push(report.clone());
        Ok(report)
    }

    pub(crate) fn set_table(&mut self, name: &str, table: Option<Arc<Table>>) {
        let is_gone = |old: &Arc<Table>| table.as_ref().is_none_or(|table| table.layout.id != old.layout.id);
        self.state.retired.extend(self.state.tables.remove(name).filter(is_gone).map(|old| old.layout.folder.clone()));
        if table.is_none() {
            self.state.lineage.remove(name);
            self.state.replicas.remove(name);
        }
        for side_table in SideTable::ALL.into_iter().filter(|own| table.as_ref().is_none_or(|table| !own.serves(table))) {
            self.state.tables.remove(&side_table.of(name));
        }
        self.state.tables.extend(table.map(|table| (name.to_owned(), table)));
    }

    /// Records a table's lineage, less the table itself. A write that read no other table leaves the lineage as it was.
    pub(crate) fn trace(&mut self, table: Origin, mut origins: BTreeSet<Origin>) {
        origins.remove(&table);
        if !origins.is_empty() {
            self.state.lineage.insert(table.table, Arc::new(origins));
        }
    }

    /// Drops an output's cursor and its hidden tables.
    pub(crate) fn forget_cursor(&mut self, output: &str) {
        self.state.recipes.remove(output);
        for own in self.state.cursors.remove(output).iter().flat_map(|cursor| &cursor.states) {
            self.state.tables.remove(&state_table(output, own));
        }
    }
}

pub(crate) fn state_table(output: &str, state: &str) -> String {
    format!("{RESERVED}state/{output}/{state}")
}

/// The table that a hidden table or a droplog belongs to. Any other name is returned unchanged.
pub(super) fn owner_of(name: &str) -> &str {
    let hidden = name.strip_prefix(RESERVED).and_then(|rest| rest.strip_prefix("state/")?.rsplit_once('/'));
    hidden.map_or(name.strip_suffix(DROPLOG).unwrap_or(name), |(output, _)| output)
}
