//! Ends a run by committing what it staged.

use std::sync::Arc;
use std::time::Instant;

use super::{Report, Run, Status};
use crate::error::{Result, fail};
use crate::storage::{Outcome, Position, Record, State};

/// What a run that changed no table counts as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Idle {
    Passes,
    PassesIfSkipped,
}

impl Run {
    /// A `conflict` error if another writer published first.
    pub(crate) async fn publish(self: &Arc<Self>, idle: Idle, started: Instant) -> Result<Report> {
        let (staged, run) = (self.end()?, self.clone());
        let state = self.engine.workers.run(async move { run.settle(staged.state).await }).await?;
        let is_changed = staged.writes.iter().any(|write| {
            let position = |state: &State| state.tables.get(&write.table).map(|table| table.position());
            position(&state) != position(&self.base)
        });
        let is_published = is_changed || (idle == Idle::PassesIfSkipped && !staged.skipped);

        let record = Record::between(&self.base, &state, self.id, self.f, is_published)?;
        if (is_published || !record.is_empty()) && self.line.commit(record, self.pins.read().await).await? == Outcome::Lost {
            fail!(Conflict, "another run of {} was published first", self.line.pond);
        }
        let status = if is_published { Status::Published } else { Status::Passed };
        Ok(Report { pond: self.line.pond.clone(), status, writes: staged.writes, elapsed: started.elapsed() })
    }

    /// Leaves each table with its net change, or as it was if its writes cancel out.
    async fn settle(&self, mut state: State) -> Result<State> {
        let io = self.io();
        for (name, table) in state.tables.iter_mut().filter(|(_, table)| table.position().run == io.sequence) {
            match (io.settle(table).await?, self.base.tables.get(name)) {
                (Some(settled), _) => *table = settled,
                (None, Some(base)) => {
                    let (from, to) = (table.position(), base.position());
                    let move_back = |position: &mut Position| *position = if *position == from { to } else { *position };
                    state.reads.values_mut().for_each(move_back);
                    for cursor in state.cursors.values_mut().map(Arc::make_mut) {
                        cursor.inputs.iter_mut().chain([&mut cursor.output]).for_each(move_back);
                    }
                    *table = Arc::new(base.with_key(table.layout.key.clone()));
                }
                (None, None) => {}
            }
        }
        Ok(state)
    }
}
