//! One run of one deployed pond: whether its ripples execute at all, and noting how it ended.

use std::sync::Arc;
use std::time::Instant;

use futures::future::try_join;

use super::deploy::{LoadedPond, model_mistakes};
use super::merging::merge_later;
use super::{JournalNote, LastError, Race, Runner, blocker};
use crate::error::{Error, ErrorKind, Result};
use crate::run::{OutsidePins, PinnedSnapshots, Pins, Report, Run, RunContext, Status};
use crate::storage::{Author, Deployment, Line, RunInputs, Snapshot};

/// A pond's turn in one call of `run`.
pub(super) struct ScheduledRun<'a> {
    runner: &'a Runner,
    pond: Arc<LoadedPond>,
    line: Arc<Line>,
    /// The number of the line's last record before the call pinned anything.
    found: u64,
}

/// What one attempt at the run starts from.
struct RunStart {
    base: Arc<Snapshot>,
    deployment: Deployment,
    basis: RunInputs,
    outside: Arc<OutsidePins>,
    /// The last run's error, if that run had the same code.
    trouble: Option<LastError>,
    is_on_puddles: bool,
}

impl<'a> ScheduledRun<'a> {
    pub(crate) async fn new(runner: &'a Runner, pond: Arc<LoadedPond>) -> Result<Self> {
        let line = runner.engine.catalog.line(&pond.manifest.name, pond.manifest.version.major);
        Ok(Self { found: line.latest().await?.sequence, runner, pond, line })
    }

    /// An error means that the run could not be started, or its outcome not be journalled. Any other failure is in the report.
    #[tracing::instrument(name = "run", skip_all, fields(pond = self.line.pond))]
    pub(crate) async fn take(self, seen: &mut PinnedSnapshots) -> Result<Report> {
        let _queued = self.line.enqueue().await?;
        let (started, mut race, mut is_first) = (Instant::now(), Race::new(&self.line, self.runner.retry), true);
        loop {
            let (start, pins, mut report) = self.prepare(seen, is_first).await?;
            if let Some(cause) = blocker(&self.runner.engine.catalog, &start.deployment).await? {
                return self.conclude(&start, report.stopped(Status::Blocked, cause), started).await;
            }
            if let Some(report) = self.verdict(&start, &pins, report.clone()) {
                return self.conclude(&start, report, started).await;
            }
            if let Some(cause) = self.hold(&start) {
                return Ok(report.stopped(Status::Failed, cause));
            }
            let error = match self.execute(&start, pins, &mut race, &mut report, started).await {
                Ok(report) => {
                    merge_later(&self.runner.engine, &self.line);
                    return self.conclude(&start, report, started).await;
                }
                Err(error) => error,
            };
            if let Err(cause) = race.outwait(error).await {
                let status = if cause.awaits.is_some() { Status::Parked } else { Status::Failed };
                return self.conclude(&start, report.stopped(status, cause), started).await;
            }
            is_first = false;
        }
    }

    async fn prepare(&self, seen: &mut PinnedSnapshots, is_first: bool) -> Result<(RunStart, Pins, Report)> {
        let (Self { line, pond, .. }, engine) = (self, &self.runner.engine);
        // The snapshot is read first, so that neither the deployment nor the sources can be older than those it was made from.
        let base = self.runner.upkeep.tended(line).await?;
        let ((), deployments) = try_join(line.install(), engine.catalog.deployments(&line.pond)).await?;
        let deployment = pond.runnable(deployments.live(line.major))?.clone();
        // Another writer's run may have read later sources than this call has pinned.
        if base.written > self.found || !is_first {
            seen.clear();
        }
        let (pins, JournalNote { begun, trouble, .. }) =
            try_join(self.runner.pins(&deployment, seen), JournalNote::of(line, &base, &deployment)).await?;
        let now = engine.next_f(&base);
        let f = begun.filter(|f| is_first && !Snapshot::is_far_ahead(*f, now)).unwrap_or(now);
        let report =
            Report { stale: deployment.unmodelled(&base).cloned().collect(), ..Report::new(line, Some(&deployment.version), f) };
        let trouble = trouble.filter(|trouble| trouble.basis.code == pond.code);
        let earlier = base.basis.as_deref().into_iter().chain(trouble.as_ref().map(|trouble| &trouble.basis));
        for earlier in Vec::from_iter(earlier.filter(|earlier| earlier.code == pond.code)) {
            pins.outside.pin_again(&engine.storage, &earlier.outside).await;
        }
        let basis = RunInputs {
            code: pond.code.clone(),
            sources: pins.editions(),
            outside: pins.outside.reads(),
            reads_clock: false,
            clock: None,
        };
        let (outside, is_on_puddles) = (pins.outside.clone(), pins.has_puddle());
        Ok((RunStart { base, deployment, basis, outside, trouble, is_on_puddles }, pins, report))
    }

    /// How the run ends, if that is known without executing it.
    fn verdict(&self, start: &RunStart, pins: &Pins, report: Report) -> Option<Report> {
        if let Err(cause) = pins.check_ready() {
            return Some(report.stopped(Status::Parked, cause));
        }
        if !start.follows_sources() || self.pond.graph.0.iter().any(|(ripple, _)| ripple.always_runs) {
            return None;
        }
        let is_same = |last: &RunInputs| {
            last.clock.is_none_or(|clock| clock.holds_at(report.f.timestamp_micros()))
                && RunInputs { clock: None, ..last.clone() } == start.basis
        };
        if start.base.basis.as_deref().is_some_and(is_same) {
            return Some(report);
        }
        let parked = start.standing_trouble().filter(|trouble| !trouble.is_failure && trouble.basis == start.basis)?;
        Some(report.stopped(Status::Parked, parked.cause.clone()))
    }

    /// The last failure, if the pond's budget of retries allows no run now.
    fn hold(&self, start: &RunStart) -> Option<Error> {
        let budget = self.pond.manifest.source_retries.filter(|_| start.follows_sources())?;
        let failure = start.standing_trouble().filter(|trouble| trouble.is_failure)?;
        let until = match failure.failures > budget {
            true => "you wake it or deploy it again, because its source_retries are used up",
            false if failure.basis == start.basis => "a source changes, or you wake it",
            false => return None,
        };
        Some(failure.cause.clone().within(format_args!("{} has failed, and does not run until {until}", self.line.pond)))
    }

    async fn execute(
        &self,
        start: &RunStart,
        pins: Pins,
        race: &mut Race<'_>,
        report: &mut Report,
        started: Instant,
    ) -> Result<Report> {
        let (Self { line, pond, .. }, RunStart { base, deployment, basis, .. }, f) = (self, start, report.f);
        let begin = |journal: &mut JournalNote| {
            (journal.begun, journal.passed) = (Some(f), journal.passed.filter(|passed| !Snapshot::is_far_ahead(*passed, f)))
        };
        JournalNote::amend(line, base, deployment, begin).await?;
        let is_as_before = |last: &Arc<RunInputs>| last.sources == basis.sources && last.outside == basis.outside;
        let sources_changed = !start.follows_sources() || !base.basis.as_ref().is_some_and(is_as_before);
        let (deployment, patience) = (Some(deployment.clone()), self.runner.retry.timeout);
        let context =
            RunContext { pins, deployment, sources_changed, values: pond.values.clone(), patience, follows_group: false };
        let run = Run::begin(&self.runner.engine, line, base.clone(), f, context);
        let attempt = async {
            match pond.graph.execute(&run, pond.manifest.immediate_retries, &mut report.ripples).await {
                Err(error) if error.awaits.is_none() && error.kind() != ErrorKind::Conflict => {
                    return Err(Box::pin(model_mistakes(self.runner, &pond.manifest, &pond.models)).await.unwrap_or(error));
                }
                outcome => outcome?,
            }
            run.finish(Author::Ripples(Arc::new(basis.clone())), report.clone(), started)?.publish().await
        };
        race.attempt(&run, attempt).await
    }

    async fn conclude(&self, start: &RunStart, report: Report, started: Instant) -> Result<Report> {
        let report = Report { elapsed: started.elapsed(), ..report };
        let note = |journal: &mut JournalNote| {
            journal.report = Some(report.clone());
            // A run that did not execute keeps a crashed run's `f`, for the next run that does execute.
            journal.begun =
                journal.begun.filter(|f| *f != report.f || report.ripples.is_empty() && report.status != Status::Passed);
            match (report.status, report.cause.clone()) {
                (Status::Blocked, _) => {}
                (_, None) => (journal.passed, journal.trouble) = (Some(report.f), None),
                (status, Some(cause)) => journal.trouble = Some(start.next_trouble(status == Status::Failed, cause)),
            }
        };
        if report.status != Status::Published
            && let Err(error) = JournalNote::amend(&self.line, &start.base, &start.deployment, note).await
        {
            return Err(report.cause.unwrap_or(error));
        }
        report.count();
        self.runner.subscribers.tell(&report);
        Ok(report)
    }
}

impl RunStart {
    /// Whether the pond needs to execute only when a source has changed.
    fn follows_sources(&self) -> bool {
        self.deployment.sources.len() + self.deployment.outside.len() > 0 && !self.is_on_puddles
    }

    /// The last run's error, unless a transaction may have fixed its cause since.
    fn standing_trouble(&self) -> Option<&LastError> {
        self.trouble.as_ref().filter(|trouble| trouble.sequence >= self.base.written)
    }

    fn next_trouble(&self, is_failure: bool, cause: Error) -> LastError {
        let failures = self.trouble.as_ref().map_or(0, |last| last.failures).saturating_add(is_failure.into());
        LastError {
            is_failure,
            cause,
            failures,
            basis: RunInputs { outside: self.outside.reads(), ..self.basis.clone() },
            sequence: self.base.sequence,
            epoch: self.deployment.epoch,
        }
    }
}
