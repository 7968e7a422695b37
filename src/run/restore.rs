//! Stages an earlier state of the pond as ordinary writes, so that its readers see only the difference.

use std::sync::Arc;

use super::Run;
use super::companions::Companion;
use super::remove::Dropping;
use super::writing::{Outcome, Writing};
use crate::error::Result;
use crate::storage::{Cursor, Edited, Kind, Layout, Table, Unmatched};

impl Run {
    /// A trickle's table that this changes is then `output_modified`, so no cursor or hidden table has to go back.
    pub(crate) async fn restore(self: &Arc<Self>, run: u64) -> Result<()> {
        let then = self.line.as_of(run).await?;
        self.shared.footprint.add_all();
        let is_shown = |(_, table): &(&String, &Arc<Table>)| table.layout.kind != Kind::State;
        for (name, _) in
            self.base.tables.iter().filter(is_shown).filter(|(name, _)| !then.tables.contains_key(*name)).collect::<Vec<_>>()
        {
            self.unstage(name, Dropping::ForGood)?;
        }
        for (name, table) in then.tables.iter().filter(is_shown).collect::<Vec<_>>() {
            let differs = |name: &String| {
                let describe = |table: &Arc<Table>| (table.position(), table.layout.clone());
                self.base.tables.get(name).map(describe) != then.tables.get(name).map(describe)
            };
            if differs(name) || Companion::ALL.iter().any(|companion| differs(&companion.of(name))) {
                let (table, hidden) = (table.clone(), Companion::ALL.map(|own| (own, then.tables.get(&own.of(name)).cloned())));
                let restore = |writing: Writing| async move {
                    let mut outcome = Outcome::from(writing.restore(&table).await?);
                    for (companion, then) in hidden {
                        outcome.companions.push((companion, writing.restore_hidden(then).await?));
                    }
                    Ok(outcome)
                };
                self.edit_own(name, restore).await?;
            }
        }
        // A ripple's own work is back where it was, and has to take in the changes since then again.
        let state = &mut self.staged()?.state;
        (state.objects, state.reads, state.lineage) = (then.objects.clone(), then.reads.clone(), then.lineage.clone());
        // A trickle's table that comes back after it was dropped is still that trickle's.
        for (name, cursor) in then.cursors.iter().filter(|(name, _)| !self.base.cursors.contains_key(*name)) {
            state.cursors.insert(name.clone(), Arc::new(Cursor { states: vec![], ..(**cursor).clone() }));
            state.recipes.extend(then.recipes.get(name).map(|recipe| (name.clone(), recipe.clone())));
        }
        Ok(())
    }
}

impl Writing {
    async fn restore_hidden(&self, then: Option<Arc<Table>>) -> Result<Option<Arc<Table>>> {
        let Some(then) = then else { return Ok(None) };
        self.copy_of(&then, Layout::hidden(&self.run.line.folder, then.layout.key.clone(), then.schema().clone())).await.map(Some)
    }

    async fn restore(&self, then: &Table) -> Result<Edited> {
        let (shape, rows) = (then.layout.shape(), self.io.stream(then));
        let edited = match &self.old {
            _ if shape.kind == Kind::Merge => self.merge(shape, rows).await?,
            // Such a table may hold a key twice, so whole rows are matched.
            Some(now) if now.layout.kind == shape.kind && *now.schema() == shape.schema => {
                let Edited { table, tally } = self.io.reconcile(&now.with_key(None), None, rows, Unmatched::Removed).await?;
                Edited { table: Arc::new(table.with_key(shape.key)), tally }
            }
            _ => self.in_place_of_old(self.io.append(&self.fresh(shape)?, rows).await?).await?,
        };
        self.finish(edited, &then.layout.options).await
    }
}
