//! Ends a run by committing what it staged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use uuid::Uuid;

use super::contract::{Deeds, accept};
use super::rebase::Proposal;
use super::{Report, Run, Status};
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::{Author, Heading, Outcome, Position, Record, State, Table};

/// A run that is not to be run again still gets this long to be put after its rivals.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

impl Run {
    /// Completes `report`. A `conflict` error if another writer published first, and changed something that it has used.
    ///
    /// It is boxed, or else each program that awaits a transaction would compile all the code that it calls once more, and
    /// its futures would nest past the compiler's limit.
    pub(crate) fn publish(self: &Arc<Self>, author: Author, report: Report, started: Instant) -> BoxFuture<'_, Result<Report>> {
        Box::pin(self.commit(author, report, started))
    }

    async fn commit(self: &Arc<Self>, mut author: Author, mut report: Report, started: Instant) -> Result<Report> {
        let (mut staged, run, terms) = (self.end()?, self.clone(), &self.shared.terms);
        let state = std::mem::take(&mut staged.state);
        let finished = async move {
            let state = run.settle(state).await?;
            Ok((run.tidy(&state).await?, state))
        };
        let (tidied, mut state) = self.engine.workers.run(finished).await?;
        state.ids = self.shared.ids.lock().clone();
        let positions = |state: &State| Vec::from_iter(state.shown().map(|(_, table)| table.position()));
        let names: BTreeSet<_> = self.base.objects.keys().chain(state.objects.keys()).collect();
        report.objects =
            names.into_iter().filter(|name| self.base.objects.get(*name) != state.objects.get(*name)).cloned().collect();
        let mut published = positions(&state) != positions(&self.base) || !report.objects.is_empty();
        if let Author::Ripples(basis) = &mut author {
            let basis = Arc::make_mut(basis);
            (basis.outside, basis.reads_clock) = (terms.pins.mounts.reads(), self.shared.clock.was_read());
            published |= !staged.skipped || terms.pins.has_puddle();
        }
        let deeds = terms.deployment.as_ref().map(|deployment| Deeds {
            deployment,
            written: staged.writes.iter().map(|write| write.table.clone()).collect(),
            dropped: std::mem::take(&mut staged.dropped),
            is_whole: published && matches!(author, Author::Ripples(_)),
        });
        for (table, change) in deeds.iter().flat_map(|deeds| deeds.retyped(&self.base, &state)) {
            staged.writes.iter_mut().filter(|write| write.table == table).for_each(|write| write.warn(change.warning()));
            staged.retyped.push((table, change));
        }
        (report.status, report.writes) = (if published { Status::Published } else { Status::Passed }, staged.writes);

        let (mut proposal, began) = (Proposal { base: self.base.clone(), state, tidied }, Instant::now());
        loop {
            let Proposal { base, state, tidied } = &mut proposal;
            if let Some(deeds) = &deeds {
                staged.retyped.iter().for_each(|(table, change)| accept(state, table, change));
                deeds.uphold(&self.line.pond, base, state)?;
            }
            let heading =
                Heading { id: Uuid::new_v4(), f: self.f, ended: (self.engine.clock)(), published, author: author.clone() };
            let mut record = Record::between(base, state, tidied, heading)?;
            if published {
                (report.run, report.elapsed) = (Some(base.sequence + 1), started.elapsed());
                record.report = Some(serde_json::to_value(&report).map_err(|error| Error::caused(ErrorKind::Internal, error))?);
            }
            if record.is_idle(base) {
                break;
            }
            self.line.give_way(&proposal.writes(), terms.patience).await?;
            if self.line.commit_drafts(record, &self.drafts, terms.pins.read().await).await? == Outcome::Committed {
                break;
            }
            let next =
                self.after_rivals(&proposal, &author).await?.filter(|_| began.elapsed() <= terms.patience.max(LEAST_PATIENCE));
            proposal = next.ok_or_else(|| error!(Conflict, "another run of {} was published first", self.line.pond))?;
        }
        Ok(Report { elapsed: started.elapsed(), ..report })
    }

    /// `None` if it has to run again.
    async fn after_rivals(&self, proposal: &Proposal, author: &Author) -> Result<Option<Proposal>> {
        let (line, latest) = (&self.line, self.line.latest().await?);
        line.install().await?;
        let is_under_same_terms = match (author, &self.shared.terms.deployment) {
            (Author::Puddle, _) => false,
            (Author::Ripples(_), _) if latest.executed != self.base.executed => false,
            (_, Some(own)) => self.engine.catalog.deployments(&line.pond).await?.live(line.major) == Some(own),
            (_, None) => latest.contracts == self.base.contracts,
        };
        Ok(is_under_same_terms.then(|| proposal.after(latest, &self.shared.footprint, self.base.sequence + 1)).flatten())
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

    /// The tables that go on to a further version, compacted or with new metadata or a new protocol.
    async fn tidy(&self, state: &State) -> Result<BTreeMap<String, Arc<Table>>> {
        let (io, mut tidied) = (self.io(), BTreeMap::new());
        let writes_any = state.tables.values().any(|table| table.position().run == io.sequence);
        for (name, table) in &state.tables {
            let next = io.tidy(self.base.tables.get(name).map(Arc::as_ref), table).await;
            let next = next.map_err(|error| error.within(format_args!("compacting {name}")))?;
            let guarded = || (writes_any && table.is_unguarded()).then(|| table.compacted(&[]));
            tidied.extend(next.or_else(guarded).map(|next| (name.clone(), next)));
        }
        Ok(tidied)
    }
}
