//! A run whose code has returned, and which waits for its commit. Several transactions can be joined into one such run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::contract::ContractCheck;
use super::{Engine, Report, Retyped, Run, Status};
use crate::error::Result;
use crate::storage::{Author, Claim, Deployment, Drafts, Line, Snapshot, Table};

/// Dropping it deletes its files, unless they are committed.
pub(crate) struct Finished {
    pub(super) engine: Arc<Engine>,
    pub(super) line: Arc<Line>,
    pub(super) base: Arc<Snapshot>,
    pub(super) state: Snapshot,
    /// The least number that its files are named for.
    pub(super) meant: u64,
    pub(super) author: Author,
    pub(super) deployment: Option<Deployment>,
    pub(super) patience: Duration,
    pub(super) footprint: Claim,
    /// Each other line that was read, with the number of the record that it was read at.
    pub(super) sources: Vec<(Arc<Line>, u64)>,
    pub(super) drafts: Arc<Drafts>,
    /// Whether it is published even if it changes nothing.
    pub(super) insists: bool,
    pub(super) dropped: BTreeSet<String>,
    pub(super) retyped: Vec<(String, Retyped)>,
    /// Its status is what it will be unless its writes cancel out.
    pub(crate) report: Report,
    pub(super) started: Instant,
    /// Whether it has followed a table that it has not written.
    pub(crate) is_reader: bool,
}

impl Drop for Finished {
    fn drop(&mut self) {
        self.drafts.abandon();
    }
}

impl Run {
    /// Ends the run, and takes over what it has staged.
    pub(crate) fn finish(&self, mut author: Author, report: Report, started: Instant) -> Result<Box<Finished>> {
        let (mut staged, context) = (self.end()?, self.context());
        staged.state.ids = self.shared.ids.lock().clone();
        let mut insists = false;
        if let Author::Ripples(basis) = &mut author {
            let basis = Arc::make_mut(basis);
            (basis.outside, basis.reads_clock) = (context.pins.outside.reads(), self.shared.clock.was_read());
            basis.clock = *self.shared.clock.validity.lock();
            insists = !staged.skipped || context.pins.has_puddle();
        }
        let sources = context.pins.read();
        let is_written = |name: &String| staged.writes.iter().any(|write| write.table == *name && write.changed);
        let mut finished = Box::new(Finished {
            is_reader: !staged.followed.iter().all(is_written),
            report: Report {
                sources: sources.iter().filter(|(_, run)| *run > 0).map(|(line, run)| (line.short_name(), *run)).collect(),
                writes: staged.writes,
                ..report
            },
            engine: self.engine.clone(),
            line: self.line.clone(),
            base: self.base.clone(),
            state: staged.state,
            meant: self.meant(),
            author,
            deployment: context.deployment.clone(),
            patience: context.patience,
            footprint: self.footprint().claim(),
            sources,
            drafts: self.drafts.handed_over(),
            insists,
            dropped: staged.dropped,
            retyped: staged.retyped,
            started,
        });
        finished.take_stock();
        // A breach must not fail the transactions that this one would share its commit with.
        if let Some(check) = finished.contract().filter(|_| finished.author == Author::Transaction) {
            check.uphold(&self.line.pond, &self.base, &mut finished.state.clone(), &finished.retyped)?;
        }
        Ok(finished)
    }
}

impl Finished {
    /// Sets the report's objects and status by what has changed.
    pub(super) fn take_stock(&mut self) {
        let (base, state) = (&self.base, &self.state);
        let position = |state: &Snapshot, name: &String| state.shown_table(name).map(|table| table.position());
        let has_moved = base.tables_changed_in(state).keys().any(|name| position(base, name) != position(state, name));
        let objects = base.objects.diff(&state.objects).map(|item| match item {
            imbl::ordmap::DiffItem::Add(name, _) | imbl::ordmap::DiffItem::Remove(name, _) => name.clone(),
            imbl::ordmap::DiffItem::Update { new: (name, _), .. } => name.clone(),
        });
        self.report.objects = objects.collect();
        let is_published = self.insists || has_moved || !self.report.objects.is_empty() || base.views != state.views;
        self.report.status = if is_published { Status::Published } else { Status::Passed };
    }

    pub(super) fn contract(&self) -> Option<ContractCheck> {
        Some(ContractCheck {
            deployment: self.deployment.clone()?,
            written: self.report.writes.iter().map(|write| write.table.clone()).collect(),
            dropped: self.dropped.clone(),
            is_whole: self.report.status == Status::Published && matches!(self.author, Author::Ripples(_)),
        })
    }

    /// What a transaction that is to share this commit starts from.
    pub(crate) fn as_committed(&self) -> Arc<Snapshot> {
        Arc::new(self.state.as_committed(self.report.f, self.report.status == Status::Published))
    }

    /// Takes in a transaction that began [`as_committed`](Self::as_committed). Gives it back if it has to be a run of its own.
    pub(crate) fn join(&mut self, mut later: Box<Self>) -> Result<(), Box<Self>> {
        let Some(state) = self.renumbered(&later).filter(|_| self.deployment == later.deployment) else { return Err(later) };
        self.state.absorb(&later.base, &state);
        self.footprint = self.footprint.take().zip(later.footprint.take()).map(|(mut names, more)| {
            names.extend(more);
            names
        });
        self.sources.append(&mut later.sources);
        self.drafts.add(later.drafts.take());
        self.dropped.append(&mut later.dropped);
        self.retyped.append(&mut later.retyped);
        self.report.f = later.report.f;
        self.report.sources.append(&mut later.report.sources);
        self.report.writes.append(&mut later.report.writes);
        if later.report.status == Status::Published {
            self.report.status = Status::Published;
        }
        Ok(())
    }

    /// The later transaction's snapshot, with its writes as part of this run. Each table has one version in a run, so it is
    /// `None` if a cursor would be left at a version that is no more.
    fn renumbered(&self, later: &Self) -> Option<Snapshot> {
        let (run, mut state, mut moved, mut gone) = (self.base.sequence + 1, later.state.clone(), HashMap::new(), Vec::new());
        for (name, table) in later.base.tables_changed_in(&later.state) {
            let earlier = later.base.tables.get(&name).filter(|earlier| earlier.position().run == run);
            let (table, joined) = match (table, earlier) {
                (None, Some(_)) => return None,
                (Some(table), earlier) if table.position().run > run => {
                    gone.extend(earlier.map(|earlier| earlier.position()));
                    let joined = earlier.map_or_else(|| Some(table.in_run(run)), |earlier| table.joined_to(earlier))?;
                    (table, joined)
                }
                _ => continue,
            };
            moved.insert(table.position(), joined.position());
            state.tables.insert(name, Arc::new(joined));
        }
        state.move_positions(&moved);
        (!state.points_at(&gone)).then_some(state)
    }

    /// Makes this transaction follow on the group that it began from, which has been committed without it, as `stored`.
    /// `None` if that commit has left the tables otherwise than it found them.
    pub(crate) fn after_group(mut self: Box<Self>, stored: Arc<Snapshot>) -> Option<Box<Self>> {
        let (staged, mut state) = (self.base.clone(), (*stored).clone());
        let same = |state: &Snapshot, table: &Table| state.tables.values().find(|own| own.layout.id == table.layout.id).cloned();
        let is_kept = |(name, table): (&String, &Arc<Table>)| stored.tables.get(name).is_some_and(|own| own.is_as(table));
        if stored.sequence != staged.sequence || !staged.tables.iter().all(is_kept) {
            return None;
        }
        state.absorb(&staged, &self.state);
        for (name, table) in staged.tables_changed_in(&self.state) {
            let Some((table, staged)) = table.and_then(|table| same(&staged, &table).map(|staged| (table, staged))) else {
                continue;
            };
            let stored = same(&stored, &table).filter(|stored| stored.version.number == staged.version.number)?;
            state.tables.insert(name, Arc::new(table.rebuilt_on(&staged, &stored)));
        }
        (self.base, self.state) = (stored, state);
        Some(self)
    }
}
