//! Turns a ripple into a plan, by running it against a pond that only records.

use std::sync::Arc;

use futures::TryFutureExt;

use super::Runner;
use crate::builder::{Plan, Recorded, Recording};
use crate::error::{ErrorKind, Result, fail};
use crate::pond::{BoxError, Pond, guarded};
use crate::run::UserState;
use crate::storage::Line;

/// A ripple that calls `was_changed` on eight tables has this many paths.
const MOST_PATHS: usize = 256;

pub(super) struct Capture<'a> {
    pub(super) runner: &'a Runner,
    pub(super) line: Arc<Line>,
    pub(super) is_deployed: bool,
    pub(super) values: UserState,
}

impl Capture<'_> {
    pub(super) async fn plan<F, Fut, E>(&self, pond: &str, ripple: F) -> Result<Plan>
    where
        F: FnOnce(Pond) -> Fut + Clone,
        Fut: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let (recorded, mut next) = self.record(ripple.clone(), vec![]).await?;
        let mut paths = 1;
        while let Some(answers) = next {
            paths += 1;
            if paths > MOST_PATHS {
                fail!(NonCapturable, "the ripple has over {MOST_PATHS} branches on was_changed, which are too many to try");
            }
            let other;
            (other, next) = self.record(ripple.clone(), answers).await?;
            if other != recorded {
                fail!(NonCapturable, "the ripple's trickles depend on was_changed, but a plan runs the same ones each time");
            }
        }
        let plan = Plan::from_json(&Plan::of(pond, recorded.clone()).to_json())?;
        let replay = |pond| self.runner.execute_plan(&plan, pond);
        match self.record(replay, vec![]).await {
            Ok((replayed, _)) if replayed == recorded => Ok(plan),
            Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Conflict) => Err(error),
            Err(error) => Err(error.with_kind(ErrorKind::NonCapturable).within("the ripple's plan does not run")),
            Ok(_) => fail!(NonCapturable, "the ripple's plan means something else when it is read back"),
        }
    }

    async fn record<F, Fut, E>(&self, ripple: F, answers: Vec<bool>) -> Result<(Recorded, Option<Vec<bool>>)>
    where
        F: FnOnce(Pond) -> Fut,
        Fut: Future<Output = Result<(), E>>,
        E: Into<BoxError>,
    {
        let run = self.runner.begin(&self.line, self.line.latest().await?, (self.is_deployed, false), &self.values).await?;
        let recording = Recording::new(&run, answers);
        let pond = Pond::recording_to(&recording);
        let outcome = guarded(&pond, async { ripple(pond.clone()).map_err(Into::into).await }).await;
        pond.run.check_unused()?;
        outcome?;
        // A ripple that carried on after an error may take another path when the call succeeds.
        if let Some((error, _)) = pond.last_error() {
            return Err(error.with_kind(ErrorKind::NonCapturable).within("the ripple went on after an error"));
        }
        Ok(recording.finish())
    }
}
