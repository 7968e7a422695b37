//! Keeps stored views and deployed ponds within a target lag.
//!
//! Each round surveys the catchment, and runs what has not yet seen what it reads as that is now, or is due by the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use datafusion::common::runtime::SpawnedTask;
use futures::future::select;
use parking_lot::Mutex;
use uuid::Uuid;

use super::Catchment;
use super::deploy::LoadedPond;
use super::execute::ScheduledRun;
use super::refresh::Round;
use crate::error::{Error, Result};
use crate::run::{PinnedSnapshots, Status, Survey, ViewName};
use crate::storage::{Position, StoredView};
use crate::task::pause;
use crate::telemetry;

/// What fails is tried again once what it reads has changed, or else after a wait that doubles between these two.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(60);

/// From [`Catchment::keep_fresh`]. Dropping it stops the work, and loses nothing.
#[derive(derive_more::Debug)]
#[debug("KeepFresh")]
#[must_use = "views are kept fresh only for as long as this is held"]
pub struct KeepFresh {
    failures: Failures,
    _task: SpawnedTask<()>,
}

type Failures = Arc<Mutex<BTreeMap<String, Error>>>;

impl KeepFresh {
    pub(super) fn start(catchment: Catchment, lag: Duration) -> Self {
        let failures = Failures::default();
        let keeper = Keeper { catchment, lag, tried: BTreeMap::new(), failures: failures.clone() };
        Self { failures, _task: SpawnedTask::spawn(keeper.run()) }
    }

    /// The last error of each view or deployed pond that is failing now, by its name. An error that kept the catchment itself from
    /// being read has an empty name.
    pub fn failures(&self) -> BTreeMap<String, Error> {
        self.failures.lock().clone()
    }
}

/// What a view or a pond was made from.
#[derive(PartialEq)]
enum Basis {
    /// Each input's definition if it is a view, and its position if it has rows. The view itself is the last.
    View(Vec<(Option<Arc<StoredView>>, Option<Position>)>),
    /// The address of its code, its own last transaction, and the editions of its sources.
    Pond(usize, Option<u64>, Vec<Option<Uuid>>),
}

/// The last attempt at a view or a pond.
struct Tried {
    basis: Basis,
    /// When the clock alone calls for the next.
    due: Option<DateTime<Utc>>,
    failure: Option<(Error, u32)>,
}

struct Keeper {
    catchment: Catchment,
    lag: Duration,
    tried: BTreeMap<String, Tried>,
    failures: Failures,
}

impl Keeper {
    async fn run(mut self) {
        let (mut news, pace) = (self.catchment.engine.storage.news.subscribe(), self.lag / 2);
        loop {
            let (began, then) = (Instant::now(), self.now());
            news.mark_unchanged();
            let trouble = self.round().await.err().inspect(|error| tracing::warn!(%error, "the catchment could not be surveyed"));
            let failing = self.tried.iter().filter_map(|(name, tried)| Some((name.clone(), tried.failure.as_ref()?.0.clone())));
            let failing = BTreeMap::from_iter(failing.chain(trouble.map(|error| (String::new(), error))));
            telemetry::failing(failing.len());
            *self.failures.lock() = failing;
            // Only this process's commits wake it. Those of others are found by the next survey.
            let (now, poll) = (self.now(), self.catchment.poll_interval.max(pace).saturating_sub(began.elapsed()));
            // What was due before this round, and still is, waits for a view that fails.
            let due = self.tried.values().filter_map(|tried| tried.due).filter(|due| *due > then).min();
            let due = due.map(|due| (due - now).to_std().unwrap_or_default());
            select(pin!(news.changed()), pin!(pause(due.map_or(poll, |due| due.min(poll))))).await;
            if let Some(left) = pace.checked_sub(began.elapsed()) {
                pause(left).await;
            }
            tokio::task::yield_now().await;
        }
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
        let tried = match outcome {
            Ok(due) => Tried { basis, due, failure: None },
            Err(error) => {
                tracing::warn!(%error, name, "it could not be brought up to date");
                let wait = FIRST_RETRY.saturating_mul(1 << failures.min(16)).min(LAST_RETRY);
                Tried { basis, due: self.after(wait), failure: Some((error, failures.saturating_add(1))) }
            }
        };
        self.tried.insert(name, tried);
    }

    /// A pond may read views and be read by them, so those come both before and after.
    #[tracing::instrument(name = "keep_fresh", skip_all)]
    async fn round(&mut self) -> Result<()> {
        let mut survey = Survey::of(&self.catchment.engine).await?;
        self.refresh_views(&mut survey).await;
        let (ponds, mut has_run) = (self.catchment.scheduler.runnable().await?, false);
        let mut names = BTreeSet::from_iter(survey.views().map(|(name, _)| name.to_string()));
        for pond in ponds {
            let line = self.catchment.engine.catalog.line(&pond.manifest.name, pond.manifest.version.major);
            has_run |= self.run_pond(&survey, line.short_name(), pond).await;
            names.insert(line.short_name());
        }
        if has_run {
            catch_up(&mut survey);
            self.refresh_views(&mut survey).await;
        }
        self.tried.retain(|name, _| names.contains(name));
        survey.damaged.into_iter().next().map_or(Ok(()), Err)
    }

    async fn refresh_views(&mut self, survey: &mut Survey) {
        let views = Vec::from_iter(survey.views().filter(|(_, view)| view.is_materialized).map(|(name, _)| name));
        let (stale, others): (BTreeSet<_>, BTreeSet<_>) =
            views.into_iter().partition(|name| self.is_stale(&name.to_string(), &basis_of(survey, name)));
        if stale.is_empty() {
            return;
        }
        let failed = BTreeSet::from_iter(others.iter().filter(|name| self.tried[&name.to_string()].failure.is_some()).cloned());
        let reads = |name: &ViewName, any: &BTreeSet<_>| !survey.upstream(name, |_| true).is_disjoint(any);
        let wanted = stale.iter().chain(others.iter().filter(|name| reads(name, &stale))).filter(|name| !reads(name, &failed));
        let (round, before) = (Round::of(&self.catchment, survey, wanted.cloned().collect()).await, survey.clone());
        catch_up(survey);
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

    /// Returns whether it has published.
    async fn run_pond(&mut self, survey: &Survey, name: String, pond: Arc<LoadedPond>) -> bool {
        let (catalog, manifest) = (&self.catchment.engine.catalog, &pond.manifest);
        let line = catalog.line(&manifest.name, manifest.version.major);
        let sources = survey.lines.iter().filter(|own| manifest.sources.contains_key(&own.line.pond));
        let editions = Vec::from_iter(sources.map(|own| own.line.known_state().edition));
        let basis = || {
            let state = line.known_state();
            Basis::Pond(Arc::as_ptr(&pond).addr(), state.basis.is_none().then_some(state.written), editions.clone())
        };
        if !self.is_stale(&name, &basis()) {
            return false;
        }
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
        self.note(name, basis(), outcome);
        has_published
    }
}

/// Takes in what this process has committed since.
fn catch_up(survey: &mut Survey) {
    survey.lines.iter_mut().for_each(|own| own.state = own.line.known_state());
}

fn basis_of(survey: &Survey, name: &ViewName) -> Basis {
    let position = |input: &ViewName| Some(survey.line(&input.pond)?.state.tables.get(&input.table)?.position());
    let inputs = survey.inputs(name).into_iter().map(|input| (survey.view(&input).cloned(), position(&input)));
    // A view whose table has been discarded has to be built again.
    let is_missing = position(name).is_none().then_some((None, None));
    Basis::View(inputs.chain([(survey.view(name).cloned(), None)]).chain(is_missing).collect())
}
