//! Ends a run by committing what it staged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use uuid::Uuid;

use super::contract::{Deeds, accept};
use super::{Report, Run, Status};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::storage::{Author, Heading, Kind, Outcome, Position, Record, State, Table};

impl Run {
    /// Completes `report`. A `conflict` error if another writer published first.
    ///
    /// It is boxed, or else each program that awaits a transaction would compile all the code that it calls once more, and
    /// its futures would nest past the compiler's limit.
    pub(crate) fn publish(self: &Arc<Self>, author: Author, report: Report, started: Instant) -> BoxFuture<'_, Result<Report>> {
        Box::pin(self.commit(author, report, started))
    }

    async fn commit(self: &Arc<Self>, mut author: Author, mut report: Report, started: Instant) -> Result<Report> {
        let (mut staged, run, terms) = (self.end()?, self.clone(), &self.shared.terms);
        let finished = async move {
            let state = run.settle(staged.state).await?;
            Ok((run.tidy(&state).await?, state))
        };
        let (tidied, mut state) = self.engine.workers.run(finished).await?;
        state.ids = self.shared.ids.lock().clone();
        let positions = |state: &State| {
            let tables = state.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State);
            tables.map(|(_, table)| table.position()).collect::<Vec<_>>()
        };
        let names: BTreeSet<_> = self.base.objects.keys().chain(state.objects.keys()).collect();
        report.objects =
            names.into_iter().filter(|name| self.base.objects.get(*name) != state.objects.get(*name)).cloned().collect();
        let mut published = positions(&state) != positions(&self.base) || !report.objects.is_empty();
        if let Author::Ripples(basis) = &mut author {
            let basis = Arc::make_mut(basis);
            (basis.outside, basis.reads_clock) = (terms.pins.mounts.reads(), self.shared.clock.was_read());
            published |= !staged.skipped || terms.pins.has_puddle();
        }
        if let Some(version) = &terms.version {
            let written = staged.writes.iter().map(|write| write.table.clone()).collect();
            let is_whole = published && matches!(author, Author::Ripples(_));
            let deeds = Deeds { version, written, dropped: staged.dropped, is_whole };
            for (table, change) in deeds.retyped(&self.base, &state) {
                staged.writes.iter_mut().filter(|write| write.table == table).for_each(|write| write.warn(change.warning()));
                staged.retyped.push((table, change));
            }
            staged.retyped.iter().for_each(|(table, change)| accept(&mut state, table, change));
            deeds.uphold(&self.line.pond, &mut state)?;
        }

        let heading = Heading { id: Uuid::new_v4(), f: self.f, ended: (self.engine.clock)(), published, author };
        let mut record = Record::between(&self.base, &state, &tidied, heading)?;
        (report.status, report.writes, report.elapsed) = (Status::Passed, staged.writes, started.elapsed());
        if published {
            (report.status, report.run) = (Status::Published, Some(self.base.sequence + 1));
            record.report = Some(serde_json::to_value(&report).map_err(|error| Error::caused(ErrorKind::Plan, error))?);
        }
        if !record.is_idle(&self.base) && self.line.commit(record, terms.pins.read().await).await? == Outcome::Lost {
            fail!(Conflict, "another run of {} was published first", self.line.pond);
        }
        Ok(Report { elapsed: started.elapsed(), ..report })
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
