//! The upkeep that a pond's writers do automatically: before a run, one bounded step of deletion, compaction and expiry, if due.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{BoxFuture, try_join};

use super::compaction::UpkeepPlan;
use super::{JournalNote, Retry};
use crate::error::{ErrorKind, Result, or_damage};
use crate::run::Engine;
use crate::storage::{Kind, Line, Retention, STEP, Snapshot};
use parking_lot::Mutex;

/// A process that has found nothing to do looks again after this many runs, or after this long.
const RUNS_BETWEEN_LOOKS: u64 = STEP / 10;
const TIME_BETWEEN_LOOKS: TimeDelta = TimeDelta::hours(1);
/// The most that one step rewrites to be rid of deleted rows, unless a single file is larger.
const REWRITTEN_BYTES: u64 = 64 << 20;
/// The attempts that a step gets to commit, before it is left for a later run.
const COMMITS: usize = 5;

pub(super) fn before(time: DateTime<Utc>, span: Duration) -> DateTime<Utc> {
    TimeDelta::from_std(span).ok().and_then(|span| time.checked_sub_signed(span)).unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// The run from which a line's history has to be kept, and the reader that needs it.
pub(super) struct Unread {
    pub(super) since: u64,
    pub(super) reader: String,
}

/// Compacts, expires and deletes: in bounded steps as runs go, or all at once in a checkpoint.
pub(crate) struct Upkeep {
    pub(super) engine: Arc<Engine>,
    pub(super) retry: Retry,
    /// The retention that an in-memory catchment was opened with. Any other catchment has it in storage.
    pub(super) retention: Mutex<Retention>,
}

impl Upkeep {
    /// The spans that hold once any that are given have been stored.
    pub(crate) async fn retention(&self, given: Retention) -> Result<Retention> {
        let own = *self.retention.lock();
        if own != Retention::default() {
            self.engine.storage.retention(own).await?;
            *self.retention.lock() = Retention::default();
        }
        self.engine.storage.retention(given).await
    }

    /// Does any upkeep that is due, and returns the snapshot. The caller holds the line's queue. Failed upkeep is only logged.
    pub(super) fn tended<'a>(&'a self, line: &'a Arc<Line>) -> BoxFuture<'a, Result<Arc<Snapshot>>> {
        Box::pin(async move {
            let state = line.latest().await?;
            let now = state.now((self.engine.clock)());
            let has_looked = line
                .tended
                .lock()
                .is_some_and(|(run, time)| state.sequence < run + RUNS_BETWEEN_LOOKS && (now - time).abs() < TIME_BETWEEN_LOOKS);
            if has_looked || state.sequence == 0 || self.engine.storage.read_only {
                return Ok(state);
            }
            match self.step(line, &state, now).await {
                Ok(true) => return line.latest().await,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, pond = line.pond, "the upkeep is left for a later run"),
            }
            *line.tended.lock() = Some((state.sequence, now));
            Ok(line.known_state())
        })
    }

    /// Returns whether there was anything to do.
    async fn step(&self, line: &Arc<Line>, state: &Arc<Snapshot>, now: DateTime<Utc>) -> Result<bool> {
        let (retention, ages_from) = (self.retention(Retention::default()).await?, state.ages_from(now));
        let ripe = retention.grace().map(|grace| state.ripe(before(ages_from, grace)));
        let history = retention.history();
        let due = async {
            let Some(history) = history else { return Ok(state.earliest) };
            line.due_expiry(state, before(ages_from, history), now).await
        };
        let (is_released, earliest) = try_join(line.is_released(ripe.unwrap_or(0)), due).await?;
        // Deletion comes first, since it needs no disk space.
        if let Some(ripe) = ripe.filter(|_| !is_released) {
            self.release(line, ripe, retention, ages_from).await?;
        }
        let Some(history) = history else { return Ok(!is_released) };

        let (mut plan, mut budget) = (UpkeepPlan::new(&self.engine, state), REWRITTEN_BYTES);
        (plan.ripe, plan.is_step, plan.is_forced) = (ripe.unwrap_or(state.earliest), true, state.lacks_expiry(now));
        let overdue = state
            .tables
            .iter()
            .map(|(name, table)| (name.clone(), table.overdue(ages_from.timestamp_micros(), history, &mut budget)));
        let mut overdue = Vec::from_iter(overdue.filter(|(_, files)| !files.is_empty()));
        if earliest == state.earliest && overdue.is_empty() && !plan.is_forced {
            return Ok(!is_released);
        }
        let unread = self.unread(line, state).await?.map_or(u64::MAX, |unread| unread.since);
        (plan.earliest, plan.keeps_none) = (earliest.min(unread), earliest >= state.written && unread == u64::MAX);
        // A compaction must not commit while a run holds the line's turn, or that run would lose again.
        if !overdue.is_empty() && line.give_way(&None, Duration::ZERO).await.is_err() {
            overdue.clear();
        }
        if let Err(error) = plan.compact(&self.engine, overdue).await {
            tracing::warn!(%error, pond = line.pond, "files with deleted rows are left for a later run");
        }
        let mut tended = self.engine.storage.with_reserve(|| plan.commit(&self.engine, line)).await;
        for _ in 1..COMMITS {
            if tended.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict) {
                tended = plan.commit(&self.engine, line).await;
            }
        }
        plan.drafts.discard().await;
        Ok(tended?.is_committed || !is_released)
    }

    async fn release(&self, line: &Line, ripe: u64, retention: Retention, now: DateTime<Utc>) -> Result<()> {
        let Some([reached, start]) = line.release(ripe).await? else { return Ok(()) };
        JournalNote::forget_expired(line, retention, now).await?;
        // Only a listing finds the files of crashed runs. It is costly, so it is done once for each day's runs.
        let day = |state: &Snapshot| state.f.map(|f| f.date_naive());
        if reached.sequence == ripe && day(&reached) != day(&start) {
            line.collect(ripe, None).await?;
        }
        self.engine.storage.fill_reserve().await;
        Ok(())
    }

    /// The earliest change of a line that an append output has yet to read. A recompute could not recover those rows.
    pub(super) async fn unread(&self, line: &Line, state: &Snapshot) -> Result<Option<Unread>> {
        let (catalog, mut unread) = (&self.engine.catalog, Vec::new());
        for pond in catalog.ponds().await? {
            let of_pond = async {
                for reader in catalog.lines(&pond).await?.0 {
                    let own = reader.latest().await?;
                    let appends = |output: &String| own.tables.get(output).is_some_and(|table| table.layout.kind == Kind::Append);
                    for (output, input, since) in
                        own.inputs().filter(|(output, input, _)| appends(output) && line.is_home_of(input))
                    {
                        let now = state.tables.get(&input.table).map(|table| table.position());
                        if now.is_some_and(|now| now.generation == since.generation && now.run > since.run) {
                            unread.push(Unread { since: since.run, reader: format!("{pond}.{output}") });
                        }
                    }
                }
                Result::<_>::Ok(())
            };
            if or_damage(of_pond.await)?.is_err() {
                unread.push(Unread { since: 0, reader: format!("the damaged pond {pond}") });
            }
        }
        Ok(unread.into_iter().min_by_key(|unread| unread.since))
    }
}
