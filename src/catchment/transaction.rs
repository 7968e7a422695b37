//! Runs a closure as one run of a pond, again if another writer gets there first.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;

use super::Catchment;
use crate::builder::Plan;
use crate::definition::Reference;
use crate::error::{ErrorKind, Result};
use crate::pond::Pond;
use crate::run::{Idle, Report, Run, Sources};
use crate::storage::Line;
use crate::task::panicked;

/// How long a contended run waits before its next attempt, and for how long in all.
const FIRST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const TOTAL_WAIT: Duration = Duration::from_secs(60);

impl Catchment {
    /// Runs a closure as one run of a pond, which need not exist yet, and returns its value.
    ///
    /// All that it wrote is published if it returns `Ok`, and nothing otherwise. Transactions on a pond are
    /// serialisable: within a process they queue, so one must not await another on the same pond, and one that loses a
    /// race with another process is run again from the top.
    ///
    /// # Errors
    ///
    /// The closure's own; `plan` if it panics; `conflict` after a minute of losing races; `storage` if the commit fails,
    /// with a message that says whether the run may have been published all the same.
    pub async fn transaction<T, F, Fut>(&self, pond: &str, body: F) -> Result<T>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        Ok(self.reported(pond, body).await?.0)
    }

    /// Executes a JSON plan as one run of its pond. It fails as its terminals and [`transaction`](Self::transaction) do.
    pub async fn run_plan(&self, plan: &Plan) -> Result<Report> {
        Ok(self.reported(plan.pond(), move |pond| async move { plan.execute(&pond).await }).await?.1)
    }

    /// Discards the output `pond.table` in a run of its own, as [`Pond::rebuild`] does. It is missing until its pond next runs.
    pub async fn rebuild(&self, reference: &str) -> Result<Report> {
        Ok(self.reported(&Reference::qualified(reference)?.0, |pond| async move { pond.rebuild(reference).await }).await?.1)
    }

    /// A transaction, with its report.
    pub(crate) async fn reported<T, F, Fut>(&self, pond: &str, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let deployments = self.engine.catalog.deployments(pond).await?;
        let sources = deployments
            .majors
            .get(&deployments.served)
            .map_or(Sources::Any, |deployed| Sources::Declared(deployed.sources.clone()));
        let line = self.engine.catalog.line(pond, deployments.served);
        self.attempts(line, sources, Idle::Passes, move |run| body(Pond::new(&run, ""))).await
    }

    #[tracing::instrument(name = "run", skip_all, fields(pond = line.pond))]
    pub(super) async fn attempts<T, F, Fut>(&self, line: Arc<Line>, sources: Sources, idle: Idle, body: F) -> Result<(T, Report)>
    where
        F: FnOnce(Arc<Run>) -> Fut + Clone,
        Fut: Future<Output = Result<T>>,
    {
        let _turn = line.queue.lock().await;
        let started = Instant::now();
        let waits =
            ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(LONGEST_WAIT).with_total_delay(Some(TOTAL_WAIT));
        let mut waits = waits.without_max_times().with_jitter().build();
        loop {
            let (run, body) = (EndsOnDrop(Run::begin(&self.engine, line.clone(), sources.clone()).await?), body.clone());
            let (given, published) = (run.0.clone(), &run.0);
            let attempt = async move {
                let value = AssertUnwindSafe(async move { body(given).await }).catch_unwind().await.map_err(panicked)??;
                Result::<_>::Ok((value, published.publish(idle, started).await?))
            };
            // Boxed, so that the closure's futures do not nest in the caller's, past the compiler's limit.
            let wait = match Box::pin(attempt).await {
                Err(error) if error.kind() == ErrorKind::Conflict => waits.next().ok_or(error)?,
                outcome => return outcome,
            };
            drop(run);
            tokio::time::sleep(wait).await;
        }
    }
}

/// A `Pond` that outlives its run must fail, also when the run failed or its future was dropped.
struct EndsOnDrop(Arc<Run>);

impl Drop for EndsOnDrop {
    fn drop(&mut self) {
        self.0.end().ok();
    }
}
