//! Runs a closure as one run of a pond, again if another writer gets there first, and the calls that are one such run.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Catchment;
use super::manifest::check_source;
use super::retry::Race;
use crate::builder::Plan;
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::pond::Pond;
use crate::run::{Open, Pins, Report, Run, Sightings, Status, Terms, Values};
use crate::storage::{Author, Line, State, outside_url, with_major};
use crate::task::panicked;

impl Catchment {
    /// Runs a closure as one run of a pond, which need not exist yet, and returns its value.
    ///
    /// All that it wrote is published if it returns `Ok`, and nothing otherwise. Transactions on a pond are
    /// serialisable. Within a process they queue. One that loses a race with another process is committed after it, or run again
    /// from the top if that changed something which it has used. Dropping the future stops its work, and deletes its files.
    ///
    /// On a deployed pond it obeys the contract and runs no ripples. It writes the served major, or the one that a name such
    /// as `sales_v2` gives.
    ///
    /// # Errors
    ///
    /// The closure's own; `plan` if it panics, or is inside another run of the same pond; `contract` if it breaks one; `conflict`
    /// once it has lost races for [too long](crate::CatchmentBuilder::retry_timeout); `storage` if the commit fails;
    /// `unknown_outcome` if it may have been published all the same.
    pub async fn transaction<T, F, Fut>(&self, pond: &str, body: F) -> Result<T>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        Ok(self.reported(pond, body).await?.0)
    }

    /// Executes a JSON plan as one run of its pond. It fails as its terminals and [`transaction`](Self::transaction) do.
    pub async fn run_plan(&self, plan: &Plan) -> Result<Report> {
        Ok(self.reported(plan.pond(), |pond| self.execute_plan(plan, pond)).await?.1)
    }

    pub(super) async fn execute_plan(&self, plan: &Plan, pond: Pond) -> Result<()> {
        let Terms { pins, deployment, .. } = &pond.run.shared.terms;
        for (source, address) in plan.sources() {
            check_source(pond.name(), source)?;
            if deployment.is_some() && !pins.mounts.names().contains(source) {
                fail!(Plan, "{} is deployed, so it reads only the sources that it declares, and not {source}", pond.name());
            }
            self.mount(&pins.mounts, source, &outside_url(Path::new(address), Path::new("."))?)?;
        }
        plan.execute(&pond).await
    }

    /// Discards the output `pond.table` in a run of its own, as [`Pond::rebuild`] does. It is missing until its pond next runs.
    ///
    /// While a pond serves a major other than its highest, the name has to say which is meant, as `sales_v1.daily` does.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such table; `plan` if no trickle writes it.
    pub async fn rebuild(&self, reference: &str) -> Result<Report> {
        let line = self.only_meaning(&Reference::qualified(reference)?.0).await?;
        Ok(self.reported(&line, |pond| async move { pond.rebuild(reference).await }).await?.1)
    }

    /// Publishes a pond's tables and objects again as one of its [runs](Report::run) left them. That is a run like any other:
    /// readers see the difference, and the runs between stay in the history.
    ///
    /// It reads the whole of each table that has changed since. While a pond serves a major other than its highest, the name has
    /// to say which is meant, as `sales_v1` does.
    ///
    /// # Errors
    ///
    /// `missing` if there is no such run, or it has expired; otherwise as a [`transaction`](Self::transaction).
    pub async fn restore(&self, pond: &str, run: u64) -> Result<Report> {
        let line = self.only_meaning(pond).await?;
        Ok(self.reported(&line, |pond| async move { Box::pin(pond.run.restore(run)).await }).await?.1)
    }

    /// The line's own name. A bare name is the highest major to a run but the served one to a query, so those have to agree.
    async fn only_meaning(&self, pond: &str) -> Result<String> {
        let (line, deployments) = self.engine.catalog.highest(pond).await?;
        if pond == line.pond && line.major != deployments.served && deployments.is_open(deployments.served) {
            fail!(Plan, "{pond} could be either of two majors; say {} or {}", with_major(pond, deployments.served), line.name());
        }
        Ok(line.name())
    }

    /// A transaction, with its report.
    pub(crate) async fn reported<T, F, Fut>(&self, pond: &str, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        self.transact(pond, Author::Transaction, &Values::new(), body).await
    }

    /// On a line that is no pond's of the catalog.
    pub(crate) async fn reported_on<T, F, Fut>(&self, line: &Arc<Line>, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        self.transact_on(line, false, Author::Transaction, &Values::new(), body).await
    }

    pub(super) async fn transact<T, F, Fut>(&self, pond: &str, author: Author, values: &Values, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let (line, deployments) = self.engine.catalog.served(pond).await?;
        self.transact_on(&line, deployments.majors.contains_key(&line.major), author, values, body).await
    }

    #[tracing::instrument(name = "run", skip_all, fields(pond = line.pond))]
    async fn transact_on<T, F, Fut>(
        &self,
        line: &Arc<Line>,
        is_deployed: bool,
        author: Author,
        values: &Values,
        body: F,
    ) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let _queued = line.enqueue().await?;
        let (started, mut race) = (Instant::now(), Race::new(line, self.settings.retry));
        loop {
            let run = self.begin(line, self.tended(line).await?, is_deployed, values).await?;
            let (body, author, pond) = (body.clone(), author.clone(), Pond::new(&run));
            let attempt = async move {
                let run = pond.run.clone();
                let value = AssertUnwindSafe(async move { body(pond).await }).catch_unwind().await.map_err(panicked)??;
                let report = Report::new(&run.line, run.shared.terms.version(), run.f);
                Result::<_>::Ok((value, run.publish(author, report, started).await?))
            };
            // Boxed, so that the closure's futures do not nest in the caller's, past the compiler's limit.
            let error = match race.attempt(&run, Box::pin(attempt)).await {
                Ok((value, report)) => {
                    if report.status == Status::Published {
                        self.subscribers.tell(&report);
                    }
                    return Ok((value, report));
                }
                Err(error) => error,
            };
            Box::pin(race.outwait(error)).await?;
        }
    }

    /// Boxed for the reason that [`Run::publish`] is.
    pub(super) fn begin<'a>(
        &'a self,
        line: &'a Arc<Line>,
        base: Arc<State>,
        is_deployed: bool,
        values: &'a Values,
    ) -> BoxFuture<'a, Result<Open>> {
        Box::pin(async move {
            line.install().await?;
            let (mut pins, mut deployment) = (Pins::any(&self.engine), None);
            // Read again after the state, so that it is no older than the deployment under which that was written.
            if is_deployed {
                let deployments = self.engine.catalog.deployments(&line.pond).await?;
                let Some(live) = deployments.live(line.major) else { fail!(Missing, "{} has been removed", line.name()) };
                (pins, deployment) = (self.pins(live, &mut Sightings::new()).await?, Some(live.clone()));
            }
            let terms =
                Terms { pins, deployment, sources_changed: true, values: values.clone(), patience: self.settings.retry.timeout };
            let f = self.engine.next_f(&base);
            Ok(Run::begin(&self.engine, line, base, f, terms))
        })
    }
}
