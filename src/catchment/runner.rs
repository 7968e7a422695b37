//! Runs a closure as one run of a pond, and again if another writer gets there first.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, join};
use parking_lot::Mutex;

use super::group::Lobby;
use super::history::Subscribers;
use super::{Race, Retry, Upkeep, is_puddle};
use crate::builder::Plan;
use crate::error::{Result, fail};
use crate::pond::{Pond, check_source};
use crate::run::{Engine, PinnedSnapshots, Pins, Report, Run, RunContext, RunGuard, Status, UserState};
use crate::storage::{Author, DeltaSourceFields, Deployment, Line, OutsideAddress, Pin, Retention, Snapshot, outside_url};
use crate::task::panicked;
use crate::telemetry;

pub(crate) struct Runner {
    pub(crate) engine: Arc<Engine>,
    pub(super) retry: Retry,
    pub(crate) upkeep: Upkeep,
    pub(super) subscribers: Subscribers,
    /// By the address of the line, which its lobby keeps alive.
    lobbies: Mutex<HashMap<usize, Arc<Lobby>>>,
}

impl Runner {
    pub(super) fn new(engine: &Arc<Engine>, retry: Retry, retention: Retention) -> Self {
        let upkeep = Upkeep { engine: engine.clone(), retry, retention: retention.into() };
        Self { engine: engine.clone(), retry, upkeep, subscribers: Subscribers::default(), lobbies: Mutex::default() }
    }

    /// Pins the sources of a deployed pond. A puddle stands in for an outside one as it does for a pond.
    pub(super) async fn pins(&self, deployment: &Deployment, seen: &mut PinnedSnapshots) -> Result<Pins> {
        let (mut ponds, mut folders) = (deployment.sources.clone(), BTreeMap::new());
        for (source, url) in &deployment.outside {
            match is_puddle(&self.engine.catalog, source).await? {
                true => drop(ponds.insert(source.clone(), Pin { least: semver::Version::new(0, 0, 0), optional: false })),
                false => drop(folders.insert(source, url)),
            }
        }
        let pins = Pins::declared(&self.engine, &ponds, seen).await?;
        folders.into_iter().try_for_each(|(source, url)| self.engine.mount(&pins.outside, source, url)).map(|()| pins)
    }

    pub(super) async fn execute_plan(&self, plan: &Plan, pond: Pond) -> Result<()> {
        let RunContext { pins, deployment, .. } = pond.run.context();
        for (source, DeltaSourceFields { delta, pk }) in plan.sources() {
            check_source(pond.name(), source)?;
            if deployment.is_some() && !pins.outside.names().contains(source) {
                fail!(Plan, "{} is deployed, so it reads only the sources that it declares, and not {source}", pond.name());
            }
            let url = outside_url(Path::new(delta), Path::new("."))?;
            self.engine.mount(&pins.outside, source, &OutsideAddress { url, keys: pk.clone() })?;
        }
        plan.execute(&pond).await
    }

    pub(super) async fn transact<T, F, Fut>(&self, pond: &str, author: Author, values: &UserState, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let (line, deployments) = self.engine.catalog.served(pond).await?;
        self.transact_on(&line, deployments.majors.contains_key(&line.major), author, values, body).await
    }

    #[tracing::instrument(name = "run", skip_all, fields(pond = line.pond))]
    pub(crate) async fn transact_on<T, F, Fut>(
        &self,
        line: &Arc<Line>,
        is_deployed: bool,
        author: Author,
        values: &UserState,
        body: F,
    ) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let (lobby, began) = (self.lobby(line), Instant::now());
        // While this is held, the transaction shares its commit with no other.
        let (mut queued, mut race) = (None, Race::new(line, self.retry));
        let mut is_alone = author != Author::Transaction || self.upkeep.can_wait(line);
        let outcome = loop {
            if is_alone && queued.is_none() {
                queued = Some(Arc::new(line.enqueue().await?));
            }
            let seat = match &queued {
                Some(queued) => lobby.seat_alone(queued),
                None => lobby.seat().await?,
            };
            let (started, puts_off) = (Instant::now(), queued.is_some() && self.upkeep.can_wait(line));
            let (follows_group, base) = match seat.base() {
                Some(staged) => (true, staged),
                None if puts_off => (false, Box::pin(line.latest()).await?),
                None => (false, self.upkeep.tended(line).await?),
            };
            let run = self.begin(line, base, (is_deployed, follows_group), values).await?;
            let (body, author, pond) = (body.clone(), author.clone(), Pond::new(&run));
            let attempt = async move {
                let run = pond.run.clone();
                let (installed, value) =
                    join(run.line.install().boxed(), AssertUnwindSafe(async move { body(pond).await }).catch_unwind()).await;
                let report = Report::new(&run.line, run.context().version(), run.f);
                let (value, finished) = match value.map_err(panicked).and_then(|value| installed.and(value)) {
                    Ok(value) => (Some(value), run.finish(author, report, started)),
                    Err(error) => (None, Err(error)),
                };
                let report = seat.conclude(finished).await?;
                Result::<_>::Ok(value.zip(report.map(|report| Report { elapsed: started.elapsed(), ..report })))
            };
            let look = OptionFuture::from(puts_off.then(|| self.upkeep.is_due(line)));
            // Boxed, so that the closure's futures do not nest in the caller's, past the compiler's limit.
            let (is_due, outcome) = join(look, race.attempt(&run, Box::pin(attempt))).await;
            if is_due == Some(true) {
                self.upkeep.tended(line).await.ok();
            }
            match outcome.transpose() {
                None => is_alone = true,
                Some(Ok(done)) => break Ok(done),
                Some(Err(error)) => match Box::pin(race.outwait_in_queue(error, &mut queued)).await {
                    Ok(()) => {}
                    Err(error) => break Err(error),
                },
            }
        };
        self.announce(line, outcome.as_ref().ok().map(|(_, report)| report), began);
        outcome
    }

    fn lobby(&self, line: &Arc<Line>) -> Arc<Lobby> {
        let mut lobbies = self.lobbies.lock();
        lobbies.entry(Arc::as_ptr(line).addr()).or_insert_with(|| Lobby::new(&self.engine, line)).clone()
    }

    /// A transaction without a report has failed.
    pub(super) fn announce(&self, line: &Line, report: Option<&Report>, began: Instant) {
        let Some(report) = report else { return telemetry::ran(&line.pond, Status::Failed, began.elapsed()) };
        report.count();
        if report.status == Status::Published {
            self.subscribers.tell(report);
        }
    }

    /// A run that is never committed, and so needs no place in its pond's queue.
    pub(super) async fn look(&self, pond: &str) -> Result<RunGuard> {
        let (line, deployments) = self.engine.catalog.served(pond).await?;
        self.begin(&line, line.latest().await?, (deployments.majors.contains_key(&line.major), false), &UserState::new()).await
    }

    /// Boxed for the same reason as [`Finished::publish_as`](crate::run::Finished::publish_as).
    pub(crate) fn begin<'a>(
        &'a self,
        line: &'a Arc<Line>,
        base: Arc<Snapshot>,
        (is_deployed, follows_group): (bool, bool),
        values: &'a UserState,
    ) -> BoxFuture<'a, Result<RunGuard>> {
        Box::pin(async move {
            let context = self.context(line, is_deployed, Pins::any(&self.engine), values).await?;
            let f = self.engine.next_f(&base);
            Ok(Run::begin(&self.engine, line, base, f, RunContext { follows_group, ..context }))
        })
    }

    /// A deployed pond reads only its sources, at any snapshots that `pins` has of them.
    pub(super) async fn context(&self, line: &Line, is_deployed: bool, mut pins: Pins, values: &UserState) -> Result<RunContext> {
        let mut deployment = None;
        // Reread after the snapshot, so that the deployment is no older than the one the snapshot was written under.
        if is_deployed {
            let deployments = self.engine.catalog.deployments(&line.pond).await?;
            let Some(live) = deployments.live(line.major) else { fail!(Missing, "{} has been removed", line.name()) };
            (pins, deployment) = (self.pins(live, &mut pins.snapshots()).await?, Some(live.clone()));
        }
        let (values, patience) = (values.clone(), self.retry.timeout);
        Ok(RunContext { pins, deployment, sources_changed: true, values, patience, follows_group: false })
    }
}
