//! Stages an earlier snapshot of the pond as ordinary writes, so that its readers see only the difference.

use std::sync::Arc;

use super::remove::{Dropping, unstage};
use super::{TableWrite, WriteOutcome, edit_own};
use crate::error::Result;
use crate::run::{Run, SideTable, WriteReport, find_table};
use crate::storage::{Cursor, Edited, Kind, Layout, Snapshot, Table, Unmatched, append_rows, reconcile};

/// A view that this changes is next recomputed as `output_modified`, so its cursor and state tables need no restoring.
pub(crate) async fn restore(run: &Arc<Run>, number: u64) -> Result<()> {
    let then = run.line.as_of(number).await?;
    run.footprint().add_all();
    run.staged()?.state.views.clear();
    run.staged()?.state.replicas.clear();
    let is_shown = |(_, table): &(&String, &Arc<Table>)| table.layout.kind != Kind::State;
    for (name, _) in
        run.base.tables.iter().filter(is_shown).filter(|(name, _)| !then.tables.contains_key(*name)).collect::<Vec<_>>()
    {
        unstage(run, name, Dropping::ForGood)?;
    }
    for name in then.tables.iter().filter(is_shown).map(|(name, _)| name).collect::<Vec<_>>() {
        let differs = |name: &String| {
            let describe = |table: &Arc<Table>| (table.position(), table.layout.clone());
            run.base.tables.get(name).map(describe) != then.tables.get(name).map(describe)
        };
        if differs(name) || SideTable::ALL.iter().any(|side_table| differs(&side_table.of(name))) {
            copy_table(run, (&then, name), name).await?;
        }
    }
    // The ripples' own tables are back where they were, so `read_delta` has to give the changes since then again.
    let state = &mut run.staged()?.state;
    (state.objects, state.reads, state.lineage) = (then.objects.clone(), then.reads.clone(), then.lineage.clone());
    (state.views, state.replicas) = (then.views.clone(), then.replicas.clone());
    // A slot that was created since is still the pond's, and has to start from a new snapshot.
    if state.slots.keys().all(|name| then.slots.contains_key(name)) {
        state.slots = then.slots.clone();
    } else {
        state.slots.iter_mut().for_each(|(_, slot)| slot.position = None);
    }
    // A view that had been dropped gets its cursor back, so that its trickle still owns the table.
    for (name, cursor) in then.cursors.iter().filter(|(name, _)| !run.base.cursors.contains_key(*name)) {
        state.cursors.insert(name.clone(), Arc::new(Cursor { states: vec![], ..(**cursor).clone() }));
        state.recipes.extend(then.recipes.get(name).map(|recipe| (name.clone(), recipe.clone())));
    }
    Ok(())
}

/// Makes the table `name` equal to one in a snapshot, with its side tables.
pub(crate) async fn copy_table(run: &Arc<Run>, (then, source): (&Snapshot, &str), name: &str) -> Result<WriteReport> {
    let table = find_table(&run.line.pond, then, source)?;
    let hidden = SideTable::ALL.map(|own| (own, then.tables.get(&own.of(source)).cloned()));
    let restore = |write: TableWrite| async move {
        let mut outcome = WriteOutcome::from(write.restore(&table).await?);
        for (side_table, then) in hidden {
            outcome.side_tables.push((side_table, write.restore_hidden(then).await?));
        }
        Ok(outcome)
    };
    edit_own(run, name, restore).await
}

impl TableWrite {
    async fn restore_hidden(&self, then: Option<Arc<Table>>) -> Result<Option<Arc<Table>>> {
        let Some(then) = then else { return Ok(None) };
        self.copy_of(&then, Layout::hidden(&self.run.line.folder, then.layout.key.clone(), then.schema().clone())).await.map(Some)
    }

    async fn restore(&self, then: &Table) -> Result<Edited> {
        let (shape, rows) = (then.layout.shape(), self.io.scan(then));
        let edited = match &self.old {
            _ if shape.kind == Kind::Merge => self.merge(shape, rows.into()).await?,
            // An append or overwrite table may hold a key twice, so whole rows are matched.
            Some(now) if now.layout.kind == shape.kind && *now.schema() == shape.schema => {
                let Edited { table, tally } = reconcile(&self.io, &now.with_key(None), None, rows, Unmatched::Removed).await?;
                Edited { table: Arc::new(table.with_key(shape.key)), tally }
            }
            _ => self.in_place_of_old(append_rows(&self.io, &self.fresh(shape)?, rows).await?).await?,
        };
        self.finish(edited, &then.layout.options).await
    }
}
