//! Ends a run by committing what it staged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use uuid::Uuid;

use super::contract::{ContractCheck, accept};
use super::rebase::Proposal;
use super::{Report, Run, Status};
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::{Author, CommitOutcome, Record, RecordHeader, Snapshot, Table, compact_small, net_feed};

/// Even with a shorter retry timeout, a commit that loses races may keep rebasing for this long.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

impl Run {
    /// Commits the run and completes `report`. Fails as `conflict` if a concurrent commit changed something that the run used.
    ///
    /// The future is boxed, or else each program that awaits a transaction would compile the whole commit path again, and its
    /// futures would nest past the compiler's limit.
    pub(crate) fn publish(self: &Arc<Self>, author: Author, report: Report, started: Instant) -> BoxFuture<'_, Result<Report>> {
        Box::pin(self.commit(author, report, started))
    }

    async fn commit(self: &Arc<Self>, mut author: Author, mut report: Report, started: Instant) -> Result<Report> {
        let (mut staged, run, context) = (self.end()?, self.clone(), self.context());
        let state = std::mem::take(&mut staged.state);
        let finished = async move {
            let state = run.settle(state).await?;
            Ok((run.tidy(&state).await?, state))
        };
        let (tidied, mut state) = self.engine.workers.run(finished).await?;
        state.ids = self.shared.ids.lock().clone();
        let positions = |state: &Snapshot| Vec::from_iter(state.shown().map(|(_, table)| table.position()));
        let names: BTreeSet<_> = self.base.objects.keys().chain(state.objects.keys()).collect();
        report.objects =
            names.into_iter().filter(|name| self.base.objects.get(*name) != state.objects.get(*name)).cloned().collect();
        let mut published = positions(&state) != positions(&self.base) || !report.objects.is_empty();
        if let Author::Ripples(basis) = &mut author {
            let basis = Arc::make_mut(basis);
            (basis.outside, basis.reads_clock) = (context.pins.outside.reads(), self.shared.clock.was_read());
            basis.clock = *self.shared.clock.validity.lock();
            published |= !staged.skipped || context.pins.has_puddle();
        }
        let check = context.deployment.as_ref().map(|deployment| ContractCheck {
            deployment,
            written: staged.writes.iter().map(|write| write.table.clone()).collect(),
            dropped: std::mem::take(&mut staged.dropped),
            is_whole: published && matches!(author, Author::Ripples(_)),
        });
        for (table, change) in check.iter().flat_map(|check| check.retyped(&self.base, &state)) {
            staged.writes.iter_mut().filter(|write| write.table == table).for_each(|write| write.warn(change.warning()));
            staged.retyped.push((table, change));
        }
        (report.status, report.writes) = (if published { Status::Published } else { Status::Passed }, staged.writes);

        let (mut proposal, began) = (Proposal { base: self.base.clone(), state, tidied }, Instant::now());
        loop {
            let Proposal { base, state, tidied } = &mut proposal;
            if let Some(check) = &check {
                staged.retyped.iter().for_each(|(table, change)| accept(state, table, change));
                check.uphold(&self.line.pond, base, state)?;
            }
            let heading =
                RecordHeader { id: Uuid::new_v4(), f: self.f, ended: (self.engine.clock)(), published, author: author.clone() };
            let mut record = Record::between(base, state, tidied, heading)?;
            if published {
                (report.run, report.elapsed) = (Some(base.sequence + 1), started.elapsed());
                record.report = Some(serde_json::to_value(&report).map_err(|error| Error::caused(ErrorKind::Internal, error))?);
            }
            if record.is_idle(base) {
                break;
            }
            let writes = proposal.writes();
            let turn = self.line.give_way(&writes, context.patience);
            if self.line.commit_drafts(record, &self.drafts, context.pins.read(), turn).await? == CommitOutcome::Committed {
                break;
            }
            let next =
                self.after_rivals(&proposal, &author).await?.filter(|_| began.elapsed() <= context.patience.max(LEAST_PATIENCE));
            proposal = next.ok_or_else(|| error!(Conflict, "another run of {} was published first", self.line.pond))?;
        }
        Ok(Report { elapsed: started.elapsed(), ..report })
    }

    /// Rebases the proposal onto the commits that won the race. `None` if the run has to execute again.
    async fn after_rivals(&self, proposal: &Proposal, author: &Author) -> Result<Option<Proposal>> {
        let (line, latest) = (&self.line, self.line.latest().await?);
        line.install().await?;
        let is_under_same_terms = match (author, &self.context().deployment) {
            (Author::Puddle, _) => false,
            (Author::Ripples(_), _) if latest.executed != self.base.executed => false,
            (_, Some(own)) => self.engine.catalog.deployments(&line.pond).await?.live(line.major) == Some(own),
            (_, None) => latest.contracts == self.base.contracts,
        };
        Ok(is_under_same_terms.then(|| proposal.after(latest, self.footprint(), self.base.sequence + 1)).flatten())
    }

    /// Reduces each written table to its net change, and restores the base table where the writes cancel out.
    async fn settle(&self, mut state: Snapshot) -> Result<Snapshot> {
        let io = self.io();
        for (name, table) in state.tables.clone().iter().filter(|(_, table)| table.position().run == io.sequence) {
            let settled = match (net_feed(&io, table).await?, self.base.tables.get(name)) {
                (Some(settled), _) => settled,
                (None, Some(base)) => {
                    state.move_positions(&[(table.position(), base.position())].into());
                    Arc::new(base.laid_out_as(table))
                }
                (None, None) => continue,
            };
            state.tables.insert(name.clone(), settled);
        }
        Ok(state)
    }

    /// The tables that get an extra Delta version in this commit: for a compaction, or a change of metadata or protocol.
    async fn tidy(&self, state: &Snapshot) -> Result<BTreeMap<String, Arc<Table>>> {
        let (io, mut tidied) = (self.io(), BTreeMap::new());
        let is_merging = self.line.merging.try_lock().is_err();
        let writes_any = state.tables.values().any(|table| table.position().run == io.sequence);
        for (name, table) in &state.tables {
            let next = compact_small(&io, self.base.tables.get(name).map(Arc::as_ref), table, is_merging).await;
            let next = next.map_err(|error| error.within(format_args!("compacting {name}")))?;
            let guarded = || (writes_any && table.is_unguarded()).then(|| table.compacted(&[]));
            tidied.extend(next.or_else(guarded).map(|next| (name.clone(), next)));
        }
        Ok(tidied)
    }
}
