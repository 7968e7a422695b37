//! Commits a finished run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use uuid::Uuid;

use super::rebase::Proposal;
use super::{Finished, Report, Status};
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::{
    Author, CommitOutcome, Io, Merging, Record, RecordHeader, Snapshot, Table, WritingOut, compact_small, net_feed, write_out,
};

/// Even with a shorter retry timeout, a commit that loses races may keep rebasing for this long.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// The tables that get an extra Delta version in a commit: for a compaction, or a change of metadata or protocol.
type Tidied = BTreeMap<String, Arc<Table>>;

impl Finished {
    /// Commits the run and completes its report. Fails as `conflict` if a concurrent commit changed something that it used.
    pub(crate) async fn publish(self: Box<Self>) -> Result<Report> {
        Ok(self.publish_as(WritingOut::Merged).await?.0)
    }

    /// With its files as they are, it also gives the snapshot after its record, if it has one.
    ///
    /// The future is boxed, or else each program that awaits a transaction would compile the whole commit path again, and its
    /// futures would nest past the compiler's limit.
    pub(crate) fn publish_as(self: Box<Self>, how: WritingOut) -> BoxFuture<'static, Result<(Report, Option<Arc<Snapshot>>)>> {
        let span = tracing::info_span!("commit", pond = self.line.pond);
        let publish = async move {
            let (drafts, engine, mut own) = (self.drafts.clone(), self.engine.clone(), self);
            let is_idle = own.base.tables.ptr_eq(&own.state.tables);
            let prepare = async move {
                own.settle(how).await?;
                Ok((own.tidy(how).await?, own))
            };
            let prepared = if is_idle { prepare.await } else { engine.workers.run(prepare).await };
            let outcome = async { prepared.map(|(tidied, own)| own.commit(tidied, how))?.await }.await;
            drafts.discard().await;
            outcome
        };
        Box::pin(tracing::Instrument::instrument(publish, span))
    }

    async fn commit(mut self: Box<Self>, tidied: Tidied, how: WritingOut) -> Result<(Report, Option<Arc<Snapshot>>)> {
        self.take_stock();
        let (check, published) = (self.contract(), self.report.status == Status::Published);
        for (table, change) in check.iter().flat_map(|check| check.retyped(&self.base, &self.state)).collect::<Vec<_>>() {
            self.report.writes.iter_mut().filter(|write| write.table == table).for_each(|write| write.warn(change.warning()));
            self.retyped.push((table, change));
        }
        let (mut proposal, began) = (Proposal { base: self.base.clone(), state: self.state.clone(), tidied }, Instant::now());
        let stored = loop {
            let Proposal { base, state, tidied } = &mut proposal;
            if let Some(check) = &check {
                check.uphold(&self.line.pond, base, state, &self.retyped)?;
            }
            let (f, ended, author) = (self.report.f, (self.engine.clock)(), self.author.clone());
            let mut record =
                Record::between(base, state, tidied, RecordHeader { id: Uuid::new_v4(), f, ended, published, author })?;
            if published {
                (self.report.run, self.report.elapsed) = (Some(base.sequence + 1), self.started.elapsed());
                let report = serde_json::to_value(&self.report);
                record.report = Some(report.map_err(|error| Error::caused(ErrorKind::Internal, error))?);
            }
            if record.is_idle(base) {
                break None;
            }
            let stored = (how == WritingOut::AsTheyAre).then(|| record.apply(base).map(Arc::new)).transpose()?;
            let writes = proposal.writes();
            let turn = self.line.give_way(&writes, self.patience);
            if self.line.commit_drafts(record, &self.drafts, self.sources.clone(), turn).await? == CommitOutcome::Committed {
                break stored;
            }
            let next = self.after_rivals(&proposal).await?.filter(|_| began.elapsed() <= self.patience.max(LEAST_PATIENCE));
            proposal = next.ok_or_else(|| error!(Conflict, "another run of {} was published first", self.line.pond))?;
        };
        self.report.elapsed = self.started.elapsed();
        Ok((self.report.clone(), stored))
    }

    /// Rebases the proposal onto the commits that won the race. `None` if the run has to execute again.
    async fn after_rivals(&self, proposal: &Proposal) -> Result<Option<Proposal>> {
        let (line, latest) = (&self.line, self.line.latest().await?);
        line.install().await?;
        let is_under_same_terms = match (&self.author, &self.deployment) {
            (Author::Puddle, _) => false,
            (Author::Ripples(_), _) if latest.executed != self.base.executed => false,
            (_, Some(own)) => self.engine.catalog.deployments(&line.pond).await?.live(line.major) == Some(own),
            (_, None) => latest.contracts == self.base.contracts,
        };
        Ok(is_under_same_terms.then(|| proposal.after(latest, &self.footprint, self.meant)).flatten())
    }

    /// What it writes goes to the store.
    fn io(&self) -> Io {
        let (engine, f) = (&self.engine, self.report.f.timestamp_micros());
        let io = Io::new(engine.storage.clone(), engine.context.clone(), self.drafts.clone(), self.base.sequence + 1, f);
        Io { home: Some(self.line.folder.as_str().into()), ..io }
    }

    /// Reduces each written table to its net change and writes that out, or restores the base table where the writes cancel out.
    async fn settle(&mut self, how: WritingOut) -> Result<()> {
        let (io, state) = (self.io(), &mut self.state);
        let holding = Io { holds_back: true, ..io.clone() };
        for (name, table) in state.tables.clone().iter().filter(|(_, table)| table.position().run == io.sequence) {
            let settled = match (net_feed(&holding, table).await?, self.base.tables.get(name)) {
                (Some(net), _) => write_out(&io, &net, how).await?,
                (None, Some(base)) => {
                    state.move_positions(&[(table.position(), base.position())].into());
                    Arc::new(base.laid_out_as(table))
                }
                (None, None) => write_out(&io, table, how).await?,
            };
            state.tables.insert(name.clone(), settled);
        }
        Ok(())
    }

    async fn tidy(&self, how: WritingOut) -> Result<Tidied> {
        let (io, mut tidied) = (self.io(), BTreeMap::new());
        let merging = match (how, self.line.merging.try_lock().is_ok()) {
            (WritingOut::AsTheyAre, _) => Merging::None,
            (WritingOut::Merged, true) => Merging::Neglected,
            (WritingOut::Merged, false) => Merging::Light,
        };
        let writes_any = self.state.tables.values().any(|table| table.position().run == io.sequence);
        for (name, table) in &self.state.tables {
            let next = compact_small(&io, self.base.tables.get(name).map(Arc::as_ref), table, merging).await;
            let next = next.map_err(|error| error.within(format_args!("compacting {name}")))?;
            let guarded = || (writes_any && table.is_unguarded()).then(|| table.compacted(&[]));
            tidied.extend(next.or_else(guarded).map(|next| (name.clone(), next)));
        }
        Ok(tidied)
    }
}
