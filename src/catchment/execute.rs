//! One run of one deployed pond: whether its ripples execute at all, and noting how it ended.

use std::sync::Arc;
use std::time::Instant;

use super::Catchment;
use super::deploy::Deployed;
use super::retry::Race;
use super::standing::{Standing, Trouble};
use crate::error::{Error, Result};
use crate::run::{Mounts, Pins, Report, Run, Sightings, Status, Terms};
use crate::storage::{Author, Basis, Deployment, Line, State};

/// A pond's turn in one call of `run`.
pub(super) struct Turn<'a> {
    catchment: &'a Catchment,
    pond: Arc<Deployed>,
    line: Arc<Line>,
    /// Its last record before the call pinned anything.
    found: u64,
}

/// What one attempt at the run starts from.
struct Outset {
    base: Arc<State>,
    deployment: Deployment,
    basis: Basis,
    mounts: Arc<Mounts>,
    /// That of the last run, if this same code made it.
    trouble: Option<Trouble>,
    is_on_puddles: bool,
}

impl<'a> Turn<'a> {
    pub(super) async fn new(catchment: &'a Catchment, pond: Arc<Deployed>) -> Result<Self> {
        let line = catchment.engine.catalog.line(&pond.manifest.name, pond.manifest.version.major);
        Ok(Self { found: line.latest().await?.sequence, catchment, pond, line })
    }

    /// An error means that the run could not be begun or noted. Any other failure is in the report.
    #[tracing::instrument(name = "run", skip_all, fields(pond = self.line.pond))]
    pub(super) async fn take(self, seen: &mut Sightings) -> Result<Report> {
        let _queued = self.line.enqueue().await?;
        let (started, mut race, mut is_first) = (Instant::now(), Race::new(&self.line, self.catchment.settings.retry), true);
        loop {
            let (outset, pins, mut report) = self.prepare(seen, is_first).await?;
            if let Some(cause) = self.catchment.blocker(&outset.deployment).await? {
                return self.conclude(&outset, report.stopped(Status::Blocked, cause), started).await;
            }
            if let Some(report) = self.verdict(&outset, &pins, report.clone()) {
                return self.conclude(&outset, report, started).await;
            }
            if let Some(cause) = self.hold(&outset) {
                return Ok(report.stopped(Status::Failed, cause));
            }
            let error = match self.execute(&outset, pins, &mut race, &mut report, started).await {
                Ok(report) => return self.conclude(&outset, report, started).await,
                Err(error) => error,
            };
            if let Err(cause) = race.outwait(error).await {
                let status = if cause.awaits.is_some() { Status::Parked } else { Status::Failed };
                return self.conclude(&outset, report.stopped(status, cause), started).await;
            }
            is_first = false;
        }
    }

    async fn prepare(&self, seen: &mut Sightings, is_first: bool) -> Result<(Outset, Pins, Report)> {
        let (Self { line, pond, .. }, engine) = (self, &self.catchment.engine);
        // The state comes first: neither the deployment nor the sources can then be older than what it was made from.
        let base = self.catchment.tended(line).await?;
        line.install().await?;
        let deployment = pond.runnable(engine.catalog.deployments(&line.pond).await?.live(line.major))?.clone();
        // Another writer's run may have read later sources than this call has pinned.
        if base.written > self.found || !is_first {
            seen.clear();
        }
        let pins = self.catchment.pins(&deployment, seen).await?;
        let Standing { begun, trouble, .. } = Standing::of(line, &base, &deployment).await?;
        let now = engine.next_f(&base);
        let f = begun.filter(|f| is_first && !State::is_far_ahead(*f, now)).unwrap_or(now);
        let report =
            Report { stale: deployment.unmodelled(&base).cloned().collect(), ..Report::new(line, Some(&deployment.version), f) };
        let trouble = trouble.filter(|trouble| trouble.basis.code == pond.code);
        let earlier = base.basis.as_deref().into_iter().chain(trouble.as_ref().map(|trouble| &trouble.basis));
        for earlier in Vec::from_iter(earlier.filter(|earlier| earlier.code == pond.code)) {
            pins.mounts.pin_again(&engine.storage, &earlier.outside).await;
        }
        let basis = Basis { code: pond.code.clone(), sources: pins.editions(), outside: pins.mounts.reads(), reads_clock: false };
        let (mounts, is_on_puddles) = (pins.mounts.clone(), pins.has_puddle());
        Ok((Outset { base, deployment, basis, mounts, trouble, is_on_puddles }, pins, report))
    }

    /// How the run ends, if that is known without executing it.
    fn verdict(&self, outset: &Outset, pins: &Pins, report: Report) -> Option<Report> {
        if let Err(cause) = pins.check_ready() {
            return Some(report.stopped(Status::Parked, cause));
        }
        if !outset.follows_sources() || self.pond.graph.0.iter().any(|(ripple, _)| ripple.always_runs) {
            return None;
        }
        if outset.base.basis.as_deref() == Some(&outset.basis) {
            return Some(report);
        }
        let parked = outset.standing_trouble().filter(|trouble| !trouble.is_failure && trouble.basis == outset.basis)?;
        Some(report.stopped(Status::Parked, parked.cause.clone()))
    }

    /// The last failure, if the pond's budget of retries allows no run now.
    fn hold(&self, outset: &Outset) -> Option<Error> {
        let budget = self.pond.manifest.source_retries.filter(|_| outset.follows_sources())?;
        let failure = outset.standing_trouble().filter(|trouble| trouble.is_failure)?;
        let until = match failure.failures > budget {
            true => "it is woken or deployed anew, since its source_retries are spent",
            false if failure.basis == outset.basis => "a source publishes, or it is woken",
            false => return None,
        };
        Some(failure.cause.clone().within(format_args!("{} has failed, and does not run until {until}", self.line.pond)))
    }

    async fn execute(
        &self,
        outset: &Outset,
        pins: Pins,
        race: &mut Race<'_>,
        report: &mut Report,
        started: Instant,
    ) -> Result<Report> {
        let (Self { line, pond, .. }, Outset { base, deployment, basis, .. }, f) = (self, outset, report.f);
        let begin = |standing: &mut Standing| {
            (standing.begun, standing.passed) = (Some(f), standing.passed.filter(|passed| !State::is_far_ahead(*passed, f)))
        };
        Standing::amend(line, base, deployment, begin).await?;
        let is_as_before = |last: &Arc<Basis>| last.sources == basis.sources && last.outside == basis.outside;
        let sources_changed = !outset.follows_sources() || !base.basis.as_ref().is_some_and(is_as_before);
        let (deployment, patience) = (Some(deployment.clone()), self.catchment.settings.retry.timeout);
        let terms = Terms { pins, deployment, sources_changed, values: pond.values.clone(), patience };
        let run = Run::begin(&self.catchment.engine, line, base.clone(), f, terms);
        let attempt = async {
            pond.graph.execute(&run, pond.manifest.immediate_retries, &mut report.ripples).await?;
            run.publish(Author::Ripples(Arc::new(basis.clone())), report.clone(), started).await
        };
        race.attempt(&run, attempt).await
    }

    async fn conclude(&self, outset: &Outset, report: Report, started: Instant) -> Result<Report> {
        let report = Report { elapsed: started.elapsed(), ..report };
        let note = |standing: &mut Standing| {
            standing.report = Some(report.clone());
            // A run that did not execute leaves the `f` of a crashed one for the next that does.
            standing.begun =
                standing.begun.filter(|f| *f != report.f || report.ripples.is_empty() && report.status != Status::Passed);
            match (report.status, report.cause.clone()) {
                (Status::Blocked, _) => {}
                (_, None) => (standing.passed, standing.trouble) = (Some(report.f), None),
                (status, Some(cause)) => standing.trouble = Some(outset.next_trouble(status == Status::Failed, cause)),
            }
        };
        if report.status != Status::Published
            && let Err(error) = Standing::amend(&self.line, &outset.base, &outset.deployment, note).await
        {
            return Err(report.cause.unwrap_or(error));
        }
        self.catchment.subscribers.tell(&report);
        Ok(report)
    }
}

impl Outset {
    /// Whether its sources tell when there is work to do.
    fn follows_sources(&self) -> bool {
        self.deployment.sources.len() + self.deployment.outside.len() > 0 && !self.is_on_puddles
    }

    /// The last run's trouble, unless a transaction may have mended it since.
    fn standing_trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref().filter(|trouble| trouble.sequence >= self.base.written)
    }

    fn next_trouble(&self, is_failure: bool, cause: Error) -> Trouble {
        let failures = self.trouble.as_ref().map_or(0, |last| last.failures).saturating_add(is_failure.into());
        Trouble {
            is_failure,
            cause,
            failures,
            basis: Basis { outside: self.mounts.reads(), ..self.basis.clone() },
            sequence: self.base.sequence,
            epoch: self.deployment.epoch,
        }
    }
}
