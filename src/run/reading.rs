//! What a reference means to a run: one of its own tables as it has staged them, or a source's as that was pinned.

use std::sync::Arc;

use super::order::Use;
use super::pins::find_table;
use super::{Home, Input, Pinned, Run};
use crate::definition::{Compiled, Definition, Reference};
use crate::error::{Result, fail};
use crate::storage::{State, split_major};

impl Run {
    /// The other pond that a reference names.
    pub(crate) fn source_of<'a>(&self, reference: &'a Reference) -> Option<&'a str> {
        let is_own =
            |(pond, major): (&str, Option<u64>)| pond == self.line.pond && major.is_none_or(|major| major == self.line.major);
        reference.pond.as_deref().filter(|name| !is_own(split_major(name)))
    }

    /// The pond that a reference is to, as it stands, this run's writes included. It may hold only the table that is named.
    pub(super) async fn pinned(&self, reference: &Reference) -> Result<Pinned> {
        let Some(pond) = self.source_of(reference) else {
            let State { tables, objects, .. } = &self.staged()?.state;
            let tables = match tables.get_key_value(&reference.table).filter(|_| reference.owner() == reference.table) {
                Some((name, table)) => [(name.clone(), table.clone())].into(),
                None => tables.clone(),
            };
            let state = Arc::new(State::holding(tables, objects.clone()));
            return Ok(Pinned { home: Home::Line(self.line.clone()), state, role: None });
        };
        drop(self.staged()?);
        let pins = &self.shared.terms.pins;
        match Box::pin(pins.mounts.pin(&self.engine.storage, pond, reference.owner())).await? {
            Some(outside) => Ok(outside),
            None => pins.pond(pond).await,
        }
    }

    /// The pond of a table that this run may read.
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

    /// Reads a table whose position will be recorded, so that this run may not write it again.
    pub(crate) async fn follow(&self, reference: &Reference) -> Result<Input> {
        if self.source_of(reference).is_none() {
            self.note(Use::Read, "table", reference.owner())?;
            let mut staged = self.staged()?;
            find_table(&self.line.pond, &staged.state, &reference.table)?;
            staged.followed.insert(reference.owner().to_owned());
        }
        self.read(reference).await
    }

    /// A definition over its inputs as they stand. Nothing is recorded of having read them.
    pub(crate) async fn compile(&self, definition: &Definition, sources: &[(Reference, usize)]) -> Result<Arc<Compiled>> {
        self.plan(definition.clone(), false, &self.read_all(sources).await?)
    }

    pub(super) async fn read_all(&self, sources: &[(Reference, usize)]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for (reference, _) in sources {
            inputs.push(self.read(reference).await?);
        }
        Ok(inputs)
    }
}
