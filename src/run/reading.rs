//! Resolves a reference within a run: to one of the pond's own tables as staged, or to a source's table as pinned.

use std::sync::Arc;

use millpond_sql::with_ample_stack;

use super::engine::Engine;
use super::{Home, Input, Pinned, Run, Use, find_table};
use crate::definition::{Compiled, Definition, Reference};
use crate::error::{Result, fail};
use crate::storage::{Snapshot, split_major};

impl Run {
    /// The source pond that a reference names. `None` for the run's own pond.
    pub(crate) fn source_of<'a>(&self, reference: &'a Reference) -> Option<&'a str> {
        let is_own =
            |(pond, major): (&str, Option<u64>)| pond == self.line.pond && major.is_none_or(|major| major == self.line.major);
        reference.pond.as_deref().filter(|name| !is_own(split_major(name)))
    }

    /// The snapshot of the pond that a reference names, with this run's writes. It may hold only the table that is named.
    pub(crate) async fn pinned(&self, reference: &Reference) -> Result<Pinned> {
        let Some(pond) = self.source_of(reference) else {
            let Snapshot { tables, objects, views, .. } = &self.staged()?.state;
            let tables = match tables.get_key_value(&reference.table).filter(|_| reference.owner() == reference.table) {
                Some((name, table)) => imbl::OrdMap::unit(name.clone(), table.clone()),
                None => tables.clone(),
            };
            let mut state = Snapshot::holding(tables, objects.clone());
            state.views = views.clone();
            return Ok(Pinned { home: Home::Line(self.line.clone()), state: state.into(), role: None });
        };
        drop(self.staged()?);
        let pins = &self.context().pins;
        match Box::pin(pins.outside.pin(&self.engine.storage, pond, reference.owner())).await? {
            Some(outside) => Ok(outside),
            None => pins.pond(pond).await,
        }
    }

    /// As `pinned`, after checking that the run may read the table.
    pub(crate) async fn pond_of(&self, reference: &Reference) -> Result<Pinned> {
        let pinned = self.pinned(reference).await?;
        self.check_visible(&pinned, reference)?;
        pinned.home.vouch_for(reference.owner()).await.map(|()| pinned)
    }

    pub(crate) fn check_visible(&self, pinned: &Pinned, reference: &Reference) -> Result<()> {
        let name = reference.owner();
        match self.source_of(reference) {
            None => self.note(Use::Read, "table", name),
            Some(pond) if pinned.state.tables.get(name).is_some_and(|table| table.layout.options.private) => {
                fail!(Plan, "{pond}.{name} is private to its pond")
            }
            Some(_) => Ok(()),
        }
    }

    pub(crate) async fn read(&self, reference: &Reference) -> Result<Input> {
        let pinned = self.pond_of(reference).await?;
        Ok(Input { table: pinned.table(&reference.table)?, home: pinned.home, name: reference.table.clone() })
    }

    /// Reads a table whose position will be recorded. The run may not write that table afterwards.
    pub(crate) async fn follow(&self, reference: &Reference) -> Result<Input> {
        let input = self.follow_unvouched(reference).await?;
        input.clone().vouch().await.map(|()| input)
    }

    pub(crate) async fn follow_unvouched(&self, reference: &Reference) -> Result<Input> {
        if self.source_of(reference).is_none() {
            self.note(Use::Read, "table", reference.owner())?;
            let mut staged = self.staged()?;
            find_table(&self.line.pond, &staged.state, &reference.table)?;
            staged.followed.insert(reference.owner().to_owned());
        }
        let pinned = self.pinned(reference).await?;
        self.check_visible(&pinned, reference)?;
        Ok(Input { table: pinned.table(&reference.table)?, home: pinned.home, name: reference.table.clone() })
    }

    pub(crate) fn plan(&self, definition: Definition, appends: bool, inputs: &[Input]) -> Result<Arc<Compiled>> {
        let Engine { plans, session, .. } = &*self.engine;
        let inputs: Vec<_> = inputs.iter().map(|input| (input.name.clone(), input.table.layout.clone())).collect();
        let seen = inputs.iter().map(|(_, layout)| (layout.visible(), layout.kind, layout.key.clone()));
        let key = (definition, appends, seen.collect());
        if let Some(compiled) = plans.get(&key) {
            return Ok(compiled);
        }
        let compiled = Arc::new(with_ample_stack(|| key.0.compile(session, appends, &inputs, self.f))?);
        // A view that follows the clock says instead when it is next due.
        if compiled.reads_clock && compiled.tree.is_err() {
            self.note_clock_read();
        }
        // A plan without operators may have this run's clock folded into it.
        if compiled.tree.is_ok() && !key.0.captures() {
            plans.insert(key, compiled.clone());
        }
        Ok(compiled)
    }

    /// Compiles a definition against its inputs as they stand, without recording their positions.
    pub(crate) async fn compile(&self, definition: &Definition, sources: &[(Reference, usize)]) -> Result<Arc<Compiled>> {
        self.plan(definition.clone(), false, &self.read_all(sources).await?)
    }

    pub(crate) async fn read_all(&self, sources: &[(Reference, usize)]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for (reference, _) in sources {
            inputs.push(self.read(reference).await?);
        }
        Ok(inputs)
    }
}
