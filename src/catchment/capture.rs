//! Turns a ripple into a plan, by running it against a pond that only records.

use futures::TryFutureExt;

use super::Catchment;
use super::ripple::{BoxError, guarded};
use crate::builder::{Plan, Recorded, Recording};
use crate::error::{ErrorKind, Result, fail};
use crate::pond::Pond;

/// A ripple that asks `was_changed` of eight tables has this many ways to go.
const MOST_PATHS: usize = 256;

impl Catchment {
    /// Writes down a ripple that uses only trickles as a [`Plan`], which gives the same tables under the same fingerprints.
    ///
    /// Nothing is computed or stored, but the tables that it reads have to exist, for their columns. A ripple that asks
    /// [`was_changed`](crate::Written::was_changed) is called once for each set of answers, and has to make the same trickles each time.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// async fn sizes(pond: Pond) -> Result<()> {
    ///     pond.trickle("shop.product").aggregate("category", [agg::count()]).merge("sizes").await?;
    ///     Ok(())
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let catchment = Catchment::in_memory();
    /// # catchment.execute("CREATE TABLE shop.product AS SELECT 'tea' AS category").await?;
    /// let json = catchment.capture("marts", sizes).await?.to_json();
    /// let report = catchment.run_plan(&millpond::Plan::from_json(&json)?).await?;
    /// assert_eq!(report.writes[0].added, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`NonCapturable`](ErrorKind::NonCapturable) if the plan would not be exact: for a direct read or write, the run's time, a
    /// write's report, a closure metric, or an `Expr` that SQL cannot spell. Otherwise the ripple's own, and its terminals'.
    pub async fn capture<F, Fut, E>(&self, pond: &str, ripple: F) -> Result<Plan>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let (recorded, mut next) = self.record(pond, ripple.clone(), vec![]).await?;
        let mut paths = 1;
        while let Some(answers) = next {
            paths += 1;
            if paths > MOST_PATHS {
                fail!(NonCapturable, "the ripple has over {MOST_PATHS} ways to go by was_changed, which are too many to try");
            }
            let other;
            (other, next) = self.record(pond, ripple.clone(), answers).await?;
            if other != recorded {
                fail!(NonCapturable, "the ripple's trickles depend on was_changed, but a plan runs the same ones each time");
            }
        }
        let plan = Plan::from_json(&Plan::of(pond, recorded.clone()).to_json())?;
        let replay = |pond| self.execute_plan(&plan, pond);
        match self.record(pond, replay, vec![]).await {
            Ok((replayed, _)) if replayed == recorded => Ok(plan),
            Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Conflict) => Err(error),
            Err(error) => Err(error.with_kind(ErrorKind::NonCapturable).within("the ripple's plan does not run")),
            Ok(_) => fail!(NonCapturable, "the ripple's plan means something else when it is read back"),
        }
    }

    async fn record<F, Fut, E>(&self, pond: &str, ripple: F, answers: Vec<bool>) -> Result<(Recorded, Option<Vec<bool>>)>
    where
        F: FnOnce(Pond) -> Fut,
        Fut: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let (line, deployments) = self.engine.catalog.served(pond).await?;
        let held = self.deployed.lock().get(&(line.pond.clone(), line.major)).map(|held| held.values.clone());
        let run = self
            .begin(&line, line.latest().await?, deployments.majors.contains_key(&line.major), &held.unwrap_or_default())
            .await?;
        let recording = Recording::new(&run, answers);
        let pond = Pond::recording_to(&recording);
        let outcome = guarded(&pond, async { ripple(pond.clone()).map_err(Into::into).await }).await;
        pond.run.check_unused()?;
        outcome?;
        // What it did next may not be what it does when the call succeeds.
        if let Some((error, _)) = pond.last_error() {
            return Err(error.with_kind(ErrorKind::NonCapturable).within("the ripple went on after an error"));
        }
        Ok(recording.finish())
    }
}
