//! A run in progress, and what it has written so far.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use futures::future::BoxFuture;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::pins::find_table;
use super::{Engine, Pinned, Pins, Sources, WriteReport};
use crate::definition::Reference;
use crate::error::{Result, error, fail};
use crate::storage::{Io, Layout, Line, RESERVED, Shape, State, Table};

pub(crate) struct Run {
    pub(crate) engine: Arc<Engine>,
    pub(crate) line: Arc<Line>,
    /// The pond as the run found it.
    pub(crate) base: Arc<State>,
    pub(crate) f: DateTime<Utc>,
    pub(crate) pins: Pins,
    pub(super) id: Uuid,
    is_warm: bool,
    /// `None` once the run has ended.
    staged: Mutex<Option<Staged>>,
}

#[derive(Default)]
pub(crate) struct Staged {
    /// The pond as the run would leave it.
    pub(crate) state: State,
    pub(crate) skipped: bool,
    pub(super) writes: Vec<WriteReport>,
    /// Tables whose change has been read, and so is final.
    followed: HashSet<String>,
    /// Writes to one table take turns.
    turns: HashMap<String, Arc<tokio::sync::Mutex<()>>>,
    /// By table: the folder of one that is being created.
    folders: HashMap<String, String>,
}

/// A table as a run reads it.
pub(crate) struct Input {
    pub(crate) line: Arc<Line>,
    pub(crate) name: String,
    pub(crate) table: Arc<Table>,
}

impl Run {
    /// Boxed for the reason that [`publish`](Self::publish) is.
    pub(crate) fn begin(engine: &Arc<Engine>, line: Arc<Line>, sources: Sources) -> BoxFuture<'_, Result<Arc<Self>>> {
        Box::pin(Self::pinned(engine, line, sources))
    }

    async fn pinned(engine: &Arc<Engine>, line: Arc<Line>, sources: Sources) -> Result<Arc<Self>> {
        // Own state first: its cursors then cannot be ahead of the sources.
        let base = line.latest().await?;
        line.install().await?;
        let pins = Pins::new(engine, sources).await?;
        let now = (engine.clock)().trunc_subsecs(6);
        let f = base.f.map_or(now, |last| now.max(last + TimeDelta::microseconds(1)));
        let staged = Mutex::new(Some(Staged { state: (*base).clone(), ..Staged::default() }));
        Ok(Arc::new(Self { engine: engine.clone(), is_warm: line.warm_up(), line, base, f, pins, id: Uuid::new_v4(), staged }))
    }

    pub(crate) fn staged(&self) -> Result<MappedMutexGuard<'_, Staged>> {
        MutexGuard::try_map(self.staged.lock(), Option::as_mut).map_err(|_| self.ended())
    }

    /// Takes what was staged. Every later use of the run is an error.
    pub(crate) fn end(&self) -> Result<Staged> {
        self.staged.lock().take().ok_or_else(|| self.ended())
    }

    fn ended(&self) -> crate::Error {
        error!(Plan, "the run of {} has ended, so its Pond can no longer be used", self.line.pond)
    }

    pub(crate) fn io(&self) -> Io {
        Io::new(
            self.engine.storage.clone(),
            self.engine.context.clone(),
            self.is_warm,
            self.base.sequence + 1,
            self.f.timestamp_micros(),
        )
    }

    /// The other pond that a reference names.
    pub(crate) fn source_of<'a>(&self, reference: &'a Reference) -> Option<&'a str> {
        reference.pond.as_deref().filter(|pond| *pond != self.line.pond)
    }

    /// The pond that a reference is to, as it stands, this run's writes included.
    pub(crate) async fn pond_of(&self, reference: &Reference) -> Result<Pinned> {
        let Some(pond) = self.source_of(reference) else {
            return Ok(Pinned {
                line: self.line.clone(),
                state: Arc::new(State { tables: self.staged()?.state.tables.clone(), ..State::default() }),
            });
        };
        drop(self.staged()?);
        let pinned = self.pins.pond(pond).await?;
        if pinned.state.tables.get(reference.owner()).is_some_and(|table| table.layout.options.private) {
            fail!(Plan, "{pond}.{} is private to its pond", reference.owner());
        }
        Ok(pinned)
    }

    pub(crate) async fn read(&self, reference: &Reference) -> Result<Input> {
        let pinned = self.pond_of(reference).await?;
        Ok(Input { table: pinned.table(&reference.table)?, line: pinned.line, name: reference.table.clone() })
    }

    /// Reads a table whose position will be recorded, so that this run may not write it again.
    pub(crate) async fn follow(&self, reference: &Reference) -> Result<Input> {
        if self.source_of(reference).is_none() {
            let mut staged = self.staged()?;
            find_table(&self.line.pond, &staged.state, &reference.table)?;
            staged.followed.insert(reference.owner().to_owned());
        }
        self.read(reference).await
    }

    /// The name of one of this pond's tables, to be written.
    pub(super) fn output_name(&self, text: &str) -> Result<String> {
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
        let turn = self.staged()?.turns.entry(name.to_owned()).or_default().clone();
        let turn = turn.lock_owned().await;
        self.staged()?.check_unread(name).map(|()| turn)
    }

    /// An empty table to write `name` afresh into. It keeps its folder if it can.
    pub(super) fn fresh_table(&self, name: &str, shape: Shape, io: &Io) -> Result<Arc<Table>> {
        let mut staged = self.staged()?;
        if let Some(emptied) = staged.state.tables.get(name).and_then(|old| old.emptied(shape.clone(), io)) {
            return Ok(Arc::new(emptied));
        }
        let reserved: Vec<_> = staged.folders.iter().filter(|(other, _)| *other != name).map(|(_, folder)| folder).collect();
        let folder = staged.state.free_folder(&self.line.folder, name, &reserved);
        staged.folders.insert(name.to_owned(), folder.clone());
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
        self.state.tables.extend(table.map(|table| (name.to_owned(), table)));
    }

    /// Drops an output's cursor and its hidden tables.
    pub(super) fn forget_cursor(&mut self, output: &str) {
        for own in self.state.cursors.remove(output).iter().flat_map(|cursor| &cursor.states) {
            self.state.tables.remove(&state_table(output, own));
        }
    }
}

pub(super) fn state_table(output: &str, state: &str) -> String {
    format!("{RESERVED}state/{output}/{state}")
}
