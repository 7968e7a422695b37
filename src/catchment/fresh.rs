//! Keeps stored views and deployed ponds within a target lag.
//!
//! Each round surveys the catchment, and runs what has not yet seen what it reads as that is now, or is due by the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use datafusion::common::runtime::SpawnedTask;
use futures::future::select;
use parking_lot::Mutex;
use uuid::Uuid;

use super::Catchment;
use super::deploy::LoadedPond;
use super::execute::ScheduledRun;
use super::refresh::Round;
use crate::error::{Error, Result};
use crate::pond::Pace;
use crate::run::{PinnedSnapshots, Status, Survey, ViewName};
use crate::storage::{Line, Position, RunInputs, StoredView};
use crate::task::pause;
use crate::telemetry;

/// What fails is tried again once what it reads has changed, or else after a wait that doubles between these two.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(60);

/// The background task that refreshes views, from [`Catchment::keep_fresh`]. Dropping it stops the work, and loses nothing.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
/// catchment.execute("CREATE MATERIALIZED VIEW marts.total AS SELECT sum(amount) AS amount FROM shop.sale").await?;
/// let fresh = catchment.keep_fresh(std::time::Duration::from_millis(100));
/// let sale = catchment.execute("INSERT INTO shop.sale VALUES (1, 50)").await?;
/// catchment.wait_for("marts.total", &sale).await?;
/// assert!(fresh.failures().is_empty());
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("KeepFresh")]
#[must_use = "views are kept fresh only for as long as this is held"]
pub struct KeepFresh {
    /// A copy of the keeper, as of its last step.
    shown: Arc<Mutex<Keeper>>,
    _task: SpawnedTask<()>,
}

/// How far a materialized view or a deployed pond is behind, from [`KeepFresh::freshness`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Freshness {
    /// Zero if it is up to date. Otherwise, how long ago it was last known to be.
    pub lag: Duration,
    /// Whether that is more than its target allows.
    pub is_late: bool,
    /// Why the last attempt at it failed.
    pub failure: Option<Error>,
}

impl KeepFresh {
    pub(super) fn start(catchment: Catchment, lag: Duration) -> Self {
        let surveyed = (catchment.engine.clock)();
        let keeper = Keeper {
            catchment,
            lag,
            shortest_lag: lag,
            surveyed,
            tried: BTreeMap::new(),
            fresh_at: BTreeMap::new(),
            trouble: None,
        };
        let shown = Arc::new(Mutex::new(keeper.clone()));
        Self { _task: SpawnedTask::spawn(keeper.run(shown.clone())), shown }
    }

    /// The last error of each view or deployed pond that is failing now, by its name. An error that kept the catchment itself from
    /// being read has an empty name.
    pub fn failures(&self) -> BTreeMap<String, Error> {
        self.shown.lock().failures()
    }

    /// Where each materialized view stands, by `pond.view`, and each pond that this program runs, by its name.
    pub async fn freshness(&self) -> Result<BTreeMap<String, Freshness>> {
        let keeper = self.shown.lock().clone();
        let (survey, now) = (Survey::of(&keeper.catchment.engine).await?, keeper.now());
        let of = |name: String, is_behind: bool, pace: Option<&Pace>| {
            let tried = keeper.tried.get(&name);
            let since = |time: DateTime<Utc>| (now - time).to_std().unwrap_or_default();
            let lag = if is_behind { since(*keeper.fresh_at.get(&name).unwrap_or(&keeper.surveyed)) } else { Duration::ZERO };
            let (waited, target) = match pace {
                Some(Pace::Schedule(_)) => (tried.and_then(|tried| tried.not_before).map_or(lag, since).min(lag), keeper.lag),
                Some(Pace::Lag(own)) => (lag, *own),
                None => (lag, keeper.lag),
            };
            let failure = tried.and_then(|tried| Some(tried.failure.as_ref()?.0.clone()));
            (name, Freshness { lag, is_late: waited > target.max(2 * keeper.catchment.poll_interval), failure })
        };
        let is_behind = |name: &str, basis: Basis| keeper.is_stale(name, &basis) || keeper.has_failed(name);
        let stale =
            BTreeSet::from_iter(materialized(&survey).filter(|name| is_behind(&name.to_string(), basis_of(&survey, name))));
        let views =
            materialized(&survey).map(|name| of(name.to_string(), stale.contains(&name) || reads(&survey, &name, &stale), None));
        let mut all = BTreeMap::from_iter(views);
        for pond in keeper.catchment.scheduler.runnable().await? {
            let line = keeper.line_of(&pond);
            let basis = basis_of_pond(&line, &pond, editions(&survey, &pond));
            all.extend([of(line.short_name(), is_behind(&line.short_name(), basis), pond.manifest.pace.as_ref())]);
        }
        Ok(all)
    }
}

/// What a view or a pond was made from.
#[derive(Clone, PartialEq)]
enum Basis {
    /// Each input's definition if it is a view, and its position if it has rows. The view itself is the last.
    View(Vec<(Option<Arc<StoredView>>, Option<Position>)>),
    /// The address of its code, its own last transaction, and the editions of its sources.
    Pond(usize, Option<u64>, Vec<Option<Uuid>>),
}

/// The last attempt at a view or a pond.
#[derive(Clone)]
struct Tried {
    basis: Basis,
    /// When the clock alone calls for the next.
    due: Option<DateTime<Utc>>,
    /// When a pond's own lag or schedule allows the next.
    not_before: Option<DateTime<Utc>>,
    failure: Option<(Error, u32)>,
}

#[derive(Clone)]
struct Keeper {
    catchment: Catchment,
    lag: Duration,
    /// That of a pond, if any has a shorter one.
    shortest_lag: Duration,
    /// When the last round began.
    surveyed: DateTime<Utc>,
    tried: BTreeMap<String, Tried>,
    /// For each view and pond: the start of the last round that found it up to date or made it so, or else of the first that saw it.
    fresh_at: BTreeMap<String, DateTime<Utc>>,
    /// What kept the last round from reading the catchment.
    trouble: Option<Error>,
}

impl Keeper {
    async fn run(mut self, shown: Arc<Mutex<Self>>) {
        let mut news = self.catchment.engine.storage.news.subscribe();
        loop {
            let began = Instant::now();
            self.surveyed = self.now();
            news.mark_unchanged();
            self.trouble =
                self.round(&shown).await.err().inspect(|error| tracing::warn!(%error, "the views could not be listed"));
            telemetry::failing(self.failures().len());
            *shown.lock() = self.clone();
            // Only this process's commits wake it. Those of others are found by the next survey.
            let pace = self.shortest_lag / 2;
            let poll = self.catchment.poll_interval.max(pace).saturating_sub(began.elapsed());
            let due = self.until(|tried| tried.due).min(self.until(|tried| tried.not_before));
            select(pin!(news.changed()), pin!(pause(due.min(poll)))).await;
            if let Some(left) = pace.checked_sub(began.elapsed()) {
                pause(left.min(self.until(|tried| tried.not_before))).await;
            }
            tokio::task::yield_now().await;
        }
    }

    /// How long it is to the first of some times. One that had come before this round waits for a view that fails.
    fn until(&self, time: impl Fn(&Tried) -> Option<DateTime<Utc>>) -> Duration {
        let first = self.tried.values().filter_map(time).filter(|time| *time > self.surveyed).min();
        first.map_or(Duration::MAX, |first| (first - self.now()).to_std().unwrap_or_default())
    }

    fn failures(&self) -> BTreeMap<String, Error> {
        let failing = self.tried.iter().filter_map(|(name, tried)| Some((name.clone(), tried.failure.as_ref()?.0.clone())));
        failing.chain(self.trouble.clone().map(|error| (String::new(), error))).collect()
    }

    fn has_failed(&self, name: &str) -> bool {
        self.tried.get(name).is_some_and(|tried| tried.failure.is_some())
    }

    fn line_of(&self, LoadedPond { manifest, .. }: &LoadedPond) -> Arc<Line> {
        self.catchment.engine.catalog.line(&manifest.name, manifest.version.major)
    }

    fn now(&self) -> DateTime<Utc> {
        (self.catchment.engine.clock)()
    }

    fn after(&self, span: Duration) -> Option<DateTime<Utc>> {
        self.now().checked_add_signed(chrono::Duration::from_std(span).ok()?)
    }

    /// For what may change with nothing to show for that: a view that calls `random()`, or a pond that reads files.
    fn soon(&self) -> Option<DateTime<Utc>> {
        self.after((self.lag / 2).max(self.catchment.poll_interval))
    }

    fn is_stale(&self, name: &str, basis: &Basis) -> bool {
        self.tried.get(name).is_none_or(|tried| tried.basis != *basis || tried.due.is_some_and(|due| due <= self.now()))
    }

    fn note(&mut self, name: String, basis: Basis, outcome: Result<Option<DateTime<Utc>>>) {
        let failures = self.tried.get(&name).and_then(|tried| tried.failure.as_ref()).map_or(0, |(_, failures)| *failures);
        let (due, failure) = match outcome {
            Ok(due) => (due, None),
            Err(error) => {
                tracing::warn!(%error, name, "it could not be brought up to date");
                let wait = FIRST_RETRY.saturating_mul(1 << failures.min(16)).min(LAST_RETRY);
                (self.after(wait), Some((error, failures.saturating_add(1))))
            }
        };
        self.tried.insert(name, Tried { basis, due, not_before: None, failure });
    }

    fn found(&mut self, name: String, is_fresh: bool) {
        if (is_fresh && !self.has_failed(&name)) || !self.fresh_at.contains_key(&name) {
            self.fresh_at.insert(name, self.surveyed);
        }
    }

    /// A pond may read views and be read by them, so those come both before and after.
    #[tracing::instrument(name = "keep_fresh", skip_all)]
    async fn round(&mut self, shown: &Mutex<Self>) -> Result<()> {
        let mut survey = Survey::of(&self.catchment.engine).await?;
        self.keep_views(&mut survey).await;
        let (ponds, mut has_run) = (self.catchment.scheduler.runnable().await?, false);
        let own_lag = |pond: &Arc<LoadedPond>| if let Some(Pace::Lag(own)) = pond.manifest.pace { Some(own) } else { None };
        self.shortest_lag = ponds.iter().filter_map(own_lag).fold(self.lag, Duration::min);
        let mut names = BTreeSet::from_iter(survey.views().map(|(name, _)| name.to_string()));
        for pond in ponds {
            *shown.lock() = self.clone();
            names.insert(self.line_of(&pond).short_name());
            has_run |= self.keep_pond(&survey, pond).await;
        }
        if has_run {
            survey.catch_up();
            self.keep_views(&mut survey).await;
        }
        self.tried.retain(|name, _| names.contains(name));
        self.fresh_at.retain(|name, _| names.contains(name));
        // A pond that nothing writes has no run to do its upkeep.
        let upkeep = &self.catchment.runner.upkeep;
        for own in survey.lines.iter().filter(|own| upkeep.wants_a_look(&own.line, &own.state)).collect::<Vec<_>>() {
            if let Some(_queued) = own.line.enqueue_if_idle() {
                upkeep.tended(&own.line).await?;
            }
        }
        survey.damaged.into_iter().next().map_or(Ok(()), Err)
    }

    async fn keep_views(&mut self, survey: &mut Survey) {
        let views = Vec::from_iter(materialized(survey));
        self.refresh_views(survey).await;
        let failed = BTreeSet::from_iter(views.iter().filter(|name| self.has_failed(&name.to_string())).cloned());
        views.iter().for_each(|name| self.found(name.to_string(), !reads(survey, name, &failed)));
    }

    async fn refresh_views(&mut self, survey: &mut Survey) {
        let (stale, others): (BTreeSet<_>, BTreeSet<_>) =
            materialized(survey).partition(|name| self.is_stale(&name.to_string(), &basis_of(survey, name)));
        if stale.is_empty() {
            return;
        }
        let failed = BTreeSet::from_iter(others.iter().filter(|name| self.has_failed(&name.to_string())).cloned());
        let wanted = stale.iter().chain(others.iter().filter(|name| reads(survey, name, &stale)));
        let wanted = wanted.filter(|name| !reads(survey, name, &failed));
        let (round, before) = (Round::of(&self.catchment, survey, wanted.cloned().collect()).await, survey.clone());
        survey.catch_up();
        for (name, outcome) in round.outcomes {
            let mut basis = basis_of(&before, &name);
            // The cursor says which positions the refresh has reached, and those may be later than the survey's.
            if outcome.is_ok()
                && let (Basis::View(then), Basis::View(now)) = (&mut basis, basis_of(survey, &name))
                && let Some(cursor) = survey.line(&name.pond).and_then(|own| own.state.cursors.get(&name.table))
            {
                let reached = now.into_iter().map(|(_, position)| position.filter(|position| cursor.inputs.contains(position)));
                then.iter_mut().zip(reached).for_each(|((_, position), reached)| *position = reached.or(*position));
            }
            let is_blind = |input: &ViewName| survey.line(&input.pond).is_none();
            let is_blind = survey.inputs(&name).iter().any(is_blind);
            let due = outcome.map(|write| if write.construct.is_some() || is_blind { self.soon() } else { write.due });
            self.note(name.to_string(), basis, due);
        }
    }

    /// Runs a pond if it is stale, and its own lag or schedule allows that. Returns whether it has published.
    async fn keep_pond(&mut self, survey: &Survey, pond: Arc<LoadedPond>) -> bool {
        let (line, editions) = (self.line_of(&pond), editions(survey, &pond));
        let (name, basis) = (line.short_name(), basis_of_pond(&line, &pond, editions.clone()));
        let (state, is_stale) = (line.known_state(), self.is_stale(&name, &basis));
        let not_before = match self.tried.get(&name) {
            Some(Tried { basis: Basis::Pond(code, ..), not_before, .. }) if *code == Arc::as_ptr(&pond).addr() => *not_before,
            // A program that starts again keeps to the schedule, unless it has missed a time or has other code.
            _ => {
                let last = state.published_f.filter(|_| state.basis.as_ref().is_some_and(|last| last.code == pond.code));
                last.and_then(|last| next_time(&pond, last))
            }
        };
        if let Some(time) = not_before.filter(|time| *time > self.surveyed) {
            // At a start, only the last run can tell whether it is behind.
            let has_read =
                |last: &Arc<RunInputs>| editions.iter().flatten().all(|own| last.sources.values().any(|read| read == own));
            let read = if state.basis.as_ref().is_some_and(has_read) { editions.clone() } else { vec![] };
            let waiting = Tried { basis: basis_of_pond(&line, &pond, read), due: Some(time), not_before, failure: None };
            self.tried.entry(name.clone()).or_insert(waiting);
            self.found(name, !is_stale);
            return false;
        }
        let has_published = is_stale && self.run_pond(&line, &pond, editions).await;
        self.found(name.clone(), true);
        let next = match pond.manifest.pace {
            Some(Pace::Lag(own)) if own > self.shortest_lag => {
                TimeDelta::from_std(own / 2).ok().and_then(|half| self.surveyed.checked_add_signed(half))
            }
            _ => next_time(&pond, self.now()),
        };
        self.tried.get_mut(&name).filter(|tried| tried.failure.is_none()).into_iter().for_each(|tried| tried.not_before = next);
        has_published
    }

    async fn run_pond(&mut self, line: &Line, pond: &Arc<LoadedPond>, editions: Vec<Option<Uuid>>) -> bool {
        let manifest = &pond.manifest;
        let report =
            async { ScheduledRun::new(&self.catchment.runner, pond.clone()).await?.take(&mut PinnedSnapshots::new()).await }
                .await;
        let has_published = report.as_ref().is_ok_and(|report| report.status == Status::Published);
        let always_runs = pond.graph.0.iter().any(|(ripple, _)| ripple.always_runs);
        let due = match line.known_state().basis.as_deref() {
            Some(last) if !(last.reads_clock || always_runs || manifest.sources.is_empty() || !manifest.outside.is_empty()) => {
                last.clock.and_then(|clock| DateTime::from_timestamp_micros(clock.until))
            }
            _ => self.soon(),
        };
        let outcome = report.and_then(|report| report.cause.filter(|_| report.status != Status::Parked).map_or(Ok(due), Err));
        self.note(line.short_name(), basis_of_pond(line, pond, editions), outcome);
        has_published
    }
}

/// The next time on a pond's schedule, if it has one.
fn next_time(pond: &LoadedPond, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let Some(Pace::Schedule(cron)) = &pond.manifest.pace else { return None };
    cron.find_next_occurrence(&after.trunc_subsecs(0), false).ok()
}

fn materialized(survey: &Survey) -> impl Iterator<Item = ViewName> {
    survey.views().filter(|(_, view)| view.is_materialized).map(|(name, _)| name)
}

fn reads(survey: &Survey, name: &ViewName, any: &BTreeSet<ViewName>) -> bool {
    !any.is_empty() && !survey.upstream(name, |_| true).is_disjoint(any)
}

fn editions(survey: &Survey, pond: &LoadedPond) -> Vec<Option<Uuid>> {
    let sources = survey.lines.iter().filter(|own| pond.manifest.sources.contains_key(&own.line.pond));
    sources.map(|own| own.line.known_state().edition).collect()
}

fn basis_of_pond(line: &Line, pond: &Arc<LoadedPond>, editions: Vec<Option<Uuid>>) -> Basis {
    let state = line.known_state();
    Basis::Pond(Arc::as_ptr(pond).addr(), state.basis.is_none().then_some(state.written), editions)
}

fn basis_of(survey: &Survey, name: &ViewName) -> Basis {
    let position = |input: &ViewName| Some(survey.line(&input.pond)?.state.tables.get(&input.table)?.position());
    let inputs = survey.inputs(name).into_iter().map(|input| (survey.view(&input).cloned(), position(&input)));
    // A view whose table has been discarded has to be built again.
    let is_missing = position(name).is_none().then_some((None, None));
    Basis::View(inputs.chain([(survey.view(name).cloned(), None)]).chain(is_missing).collect())
}
