//! The upkeep that a pond's writers do automatically: before a run, one bounded step of deletion, compaction and expiry, if due.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{BoxFuture, try_join};
use parking_lot::Mutex;

use super::compaction::UpkeepPlan;
use super::{JournalNote, Retry};
use crate::error::{ErrorKind, Result, or_damage};
use crate::run::Engine;
use crate::storage::{Collected, DataFiles, Kind, Line, Retention, STEP, Snapshot};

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

/// What a step of the upkeep would do.
struct Due {
    retention: Retention,
    /// The snapshots before this one can be deleted, if they have not been.
    ripe: Option<u64>,
    is_released: bool,
    /// The snapshots before this one can expire.
    earliest: u64,
    /// By table: the files that have held deleted rows for too long.
    overdue: Vec<(String, Vec<DataFiles>)>,
    is_forced: bool,
}

impl Due {
    fn needs_record(&self, state: &Snapshot) -> bool {
        self.earliest != state.earliest || !self.overdue.is_empty() || self.is_forced
    }

    fn any(&self, state: &Snapshot) -> bool {
        !self.is_released || self.needs_record(state)
    }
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

    pub(super) fn wants_a_look(&self, line: &Line, state: &Snapshot) -> bool {
        let now = state.now((self.engine.clock)());
        let is_recent = |(run, time): (u64, DateTime<Utc>)| {
            state.sequence < run + RUNS_BETWEEN_LOOKS && (now - time).abs() < TIME_BETWEEN_LOOKS
        };
        !line.tended.lock().is_some_and(is_recent) && state.sequence > 0 && !self.engine.storage.read_only
    }

    /// Does any upkeep that is due, and returns the snapshot. The caller holds the line's queue. Failed upkeep is only logged.
    pub(super) fn tended<'a>(&'a self, line: &'a Arc<Line>) -> BoxFuture<'a, Result<Arc<Snapshot>>> {
        Box::pin(async move {
            let state = line.latest().await?;
            let now = state.now((self.engine.clock)());
            if !self.wants_a_look(line, &state) {
                return Ok(state);
            }
            match self.step(line, &state, now).await {
                Ok(true) => return line.latest().await,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, pond = line.pond, "maintenance is left for a later run"),
            }
            *line.tended.lock() = Some((state.sequence, now));
            Ok(line.known_state())
        })
    }

    /// Whether to look for upkeep during a run, and do it afterwards. That spares a new process a remote store's round trips. A
    /// disk may be full, and then needs the upkeep first.
    pub(super) fn can_wait(&self, line: &Line) -> bool {
        self.engine.storage.is_remote() && !self.engine.storage.read_only && line.tended.lock().is_none()
    }

    /// Whether [`tended`](Self::tended) has anything to do.
    pub(super) fn is_due<'a>(&'a self, line: &'a Line) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let state = line.known_state();
            let now = state.now((self.engine.clock)());
            let is_due = state.sequence > 0 && self.look(line, &state, now).await.is_ok_and(|due| due.any(&state));
            if !is_due {
                *line.tended.lock() = Some((state.sequence, now)).filter(|_| state.sequence > 0);
            }
            is_due
        })
    }

    async fn look(&self, line: &Line, state: &Snapshot, now: DateTime<Utc>) -> Result<Due> {
        let (retention, ages_from) = (self.retention(Retention::default()).await?, state.ages_from(now));
        let ripe = retention.grace().map(|grace| state.ripe(before(ages_from, grace)));
        let earliest = async {
            let Some(history) = retention.history() else { return Ok(state.earliest) };
            line.due_expiry(state, before(ages_from, history), now).await
        };
        let (is_released, earliest) = try_join(line.is_released(ripe.unwrap_or(0)), earliest).await?;
        let (mut overdue, mut budget) = (Vec::new(), REWRITTEN_BYTES);
        for (history, (name, table)) in retention.history().into_iter().cycle().zip(&state.tables) {
            let files = table.overdue(ages_from.timestamp_micros(), history, &mut budget);
            overdue.extend((!files.is_empty()).then(|| (name.clone(), files)));
        }
        let is_forced = retention.history().is_some() && state.lacks_expiry(now);
        Ok(Due { retention, ripe, is_released, earliest, overdue, is_forced })
    }

    /// Returns whether there was anything to do.
    #[tracing::instrument(name = "upkeep", skip_all, fields(pond = line.pond))]
    async fn step(&self, line: &Arc<Line>, state: &Arc<Snapshot>, now: DateTime<Utc>) -> Result<bool> {
        let due = self.look(line, state, now).await?;
        // Deletion comes first, since it needs no disk space.
        if let Some(ripe) = due.ripe.filter(|_| !due.is_released) {
            self.release(line, ripe, due.retention, state.ages_from(now)).await?;
        }
        if !due.needs_record(state) {
            return Ok(!due.is_released);
        }
        let (Due { ripe, is_released, earliest, mut overdue, is_forced, .. }, mut plan) =
            (due, UpkeepPlan::new(&self.engine, state));
        (plan.ripe, plan.is_step, plan.is_forced) = (ripe.unwrap_or(state.earliest), true, is_forced);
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
            self.collect_indexes(line).await?;
        }
        self.engine.storage.fill_reserve().await;
        Ok(())
    }

    /// An index is only a copy, so it goes as soon as its file is out of the table, or no view has a use for it.
    pub(super) async fn collect_indexes(&self, line: &Line) -> Result<Collected> {
        let (state, mut inputs) = (line.latest().await?, Vec::new());
        let is_indexed = |output: &String| state.cursors.get(output).is_some_and(|cursor| !cursor.indexes.is_empty());
        for origin in BTreeSet::from_iter(state.inputs().filter(|(output, ..)| is_indexed(output)).map(|(_, origin, _)| origin)) {
            let Some(major) = origin.major else { continue };
            if let Ok(source) = or_damage(self.engine.catalog.line(&origin.pond, major).latest().await)? {
                inputs.extend(source.tables.get(&origin.table).cloned());
            }
        }
        line.collect_indexes(&state, &inputs).await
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
