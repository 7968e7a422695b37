//! Ends a run by committing what it staged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;

use super::{Report, Run, Status};
use crate::error::{Result, fail};
use crate::storage::{Kind, Outcome, Position, Record, State, Table};

/// What a run that changed no table counts as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Idle {
    Passes,
    PassesIfSkipped,
}

impl Run {
    /// A `conflict` error if another writer published first.
    ///
    /// It is boxed, or else each program that awaits a transaction would compile all the code that it calls once more, and
    /// its futures would nest past the compiler's limit.
    pub(crate) fn publish(self: &Arc<Self>, idle: Idle, started: Instant) -> BoxFuture<'_, Result<Report>> {
        Box::pin(self.commit(idle, started))
    }

    async fn commit(self: &Arc<Self>, idle: Idle, started: Instant) -> Result<Report> {
        let (staged, run) = (self.end()?, self.clone());
        let finished = async move {
            let state = run.settle(staged.state).await?;
            Ok((run.tidy(&state).await?, state))
        };
        let (tidied, state) = self.engine.workers.run(finished).await?;
        let positions = |state: &State| {
            let tables = state.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State);
            tables.map(|(_, table)| table.position()).collect::<Vec<_>>()
        };
        let is_changed = positions(&state) != positions(&self.base);
        let is_published = is_changed || (idle == Idle::PassesIfSkipped && !staged.skipped);

        let record = Record::between(&self.base, &state, &tidied, self.id, self.f, is_published)?;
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
                    *table = Arc::new(base.laid_out_as(table));
                }
                (None, None) => {}
            }
        }
        Ok(state)
    }

    /// The tables that go on to a further version, compacted or with new metadata.
    async fn tidy(&self, state: &State) -> Result<BTreeMap<String, Arc<Table>>> {
        let (io, mut tidied) = (self.io(), BTreeMap::new());
        for (name, table) in &state.tables {
            let next = io.tidy(self.base.tables.get(name).map(Arc::as_ref), table).await;
            tidied
                .extend(next.map_err(|error| error.within(format_args!("compacting {name}")))?.map(|next| (name.clone(), next)));
        }
        Ok(tidied)
    }
}
