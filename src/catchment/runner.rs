//! Runs a closure as one run of a pond, and again if another writer gets there first.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, join};
use parking_lot::Mutex;

use super::history::Subscribers;
use super::merging::merge_later;
use super::{Race, Retry, Upkeep, is_puddle};
use crate::builder::Plan;
use crate::error::{Result, fail};
use crate::pond::{Pond, check_source};
use crate::run::{Engine, OutsidePins, PinnedSnapshots, Pins, Report, Run, RunContext, RunGuard, Status, UserState};
use crate::storage::{Author, Deployment, Line, Outside, Pin, Retention, Snapshot, outside_at, outside_url};
use crate::task::panicked;

pub(crate) struct Runner {
    pub(crate) engine: Arc<Engine>,
    pub(super) retry: Retry,
    pub(crate) upkeep: Upkeep,
    pub(super) subscribers: Subscribers,
    /// The folders of outside tables, by URL. Each stays open, so that the next run has only the new commits to read.
    folders: Mutex<HashMap<String, Arc<Outside>>>,
}

impl Runner {
    pub(super) fn new(engine: &Arc<Engine>, retry: Retry, retention: Retention) -> Self {
        let upkeep = Upkeep { engine: engine.clone(), retry, retention: retention.into() };
        Self { engine: engine.clone(), retry, upkeep, subscribers: Subscribers::default(), folders: Mutex::default() }
    }

    fn mount(&self, outside: &OutsidePins, source: &str, url: &str) -> Result<()> {
        let mut folders = self.folders.lock();
        if !folders.contains_key(url) {
            folders.insert(
                url.to_owned(),
                Arc::new(outside_at(url).map_err(|error| error.within(format_args!("source {source}")))?),
            );
        }
        outside.add(source, folders[url].clone())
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
        folders.into_iter().try_for_each(|(source, url)| self.mount(&pins.outside, source, url)).map(|()| pins)
    }

    pub(super) async fn execute_plan(&self, plan: &Plan, pond: Pond) -> Result<()> {
        let RunContext { pins, deployment, .. } = pond.run.context();
        for (source, address) in plan.sources() {
            check_source(pond.name(), source)?;
            if deployment.is_some() && !pins.outside.names().contains(source) {
                fail!(Plan, "{} is deployed, so it reads only the sources that it declares, and not {source}", pond.name());
            }
            self.mount(&pins.outside, source, &outside_url(Path::new(address), Path::new("."))?)?;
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
        let _queued = line.enqueue().await?;
        let (started, mut race) = (Instant::now(), Race::new(line, self.retry));
        loop {
            let puts_off = self.upkeep.can_wait(line);
            let base = if puts_off { Box::pin(line.latest()).await? } else { self.upkeep.tended(line).await? };
            let run = self.begin(line, base, is_deployed, values).await?;
            let (body, author, pond) = (body.clone(), author.clone(), Pond::new(&run));
            let attempt = async move {
                let run = pond.run.clone();
                let (installed, value) =
                    join(run.line.install().boxed(), AssertUnwindSafe(async move { body(pond).await }).catch_unwind()).await;
                let value = installed.and(value.map_err(panicked)?)?;
                let report = Report::new(&run.line, run.context().version(), run.f);
                Result::<_>::Ok((value, run.publish(author, report, started).await?))
            };
            let look = OptionFuture::from(puts_off.then(|| self.upkeep.is_due(line)));
            // Boxed, so that the closure's futures do not nest in the caller's, past the compiler's limit.
            let (is_due, outcome) = join(look, race.attempt(&run, Box::pin(attempt))).await;
            if is_due == Some(true) {
                self.upkeep.tended(line).await.ok();
            }
            let error = match outcome {
                Ok((value, report)) => {
                    if report.status == Status::Published {
                        merge_later(&self.engine, line);
                        self.subscribers.tell(&report);
                    }
                    return Ok((value, report));
                }
                Err(error) => error,
            };
            Box::pin(race.outwait(error)).await?;
        }
    }

    /// Boxed for the same reason as [`Run::publish`].
    pub(crate) fn begin<'a>(
        &'a self,
        line: &'a Arc<Line>,
        base: Arc<Snapshot>,
        is_deployed: bool,
        values: &'a UserState,
    ) -> BoxFuture<'a, Result<RunGuard>> {
        Box::pin(async move {
            let (mut pins, mut deployment) = (Pins::any(&self.engine), None);
            // Reread after the snapshot, so that the deployment is no older than the one the snapshot was written under.
            if is_deployed {
                let deployments = self.engine.catalog.deployments(&line.pond).await?;
                let Some(live) = deployments.live(line.major) else { fail!(Missing, "{} has been removed", line.name()) };
                (pins, deployment) = (self.pins(live, &mut PinnedSnapshots::new()).await?, Some(live.clone()));
            }
            let context =
                RunContext { pins, deployment, sources_changed: true, values: values.clone(), patience: self.retry.timeout };
            let f = self.engine.next_f(&base);
            Ok(Run::begin(&self.engine, line, base, f, context))
        })
    }
}
