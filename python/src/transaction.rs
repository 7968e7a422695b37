//! Runs of a pond that Python can stop, or keeps open.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use millpond::datafusion::common::runtime::SpawnedTask;
use millpond::{Catchment, Error, ErrorKind, Pond, Report, Result};
use tokio::sync::oneshot;

use crate::error::cancelled;
use crate::waiting::Stop;

/// One run, which `stop` ends unless it is being committed. A body that gives `None` could not be run once more.
pub(crate) async fn run<T>(
    catchment: Catchment,
    pond: String,
    stop: Stop,
    body: impl FnOnce(Pond) -> BoxFuture<'static, Result<Option<T>>> + Clone,
) -> Result<(T, Report)> {
    let is_committing = &AtomicBool::new(false);
    let attempt = |pond| async move {
        is_committing.store(false, Ordering::Relaxed);
        body(pond).await.inspect(|_| is_committing.store(true, Ordering::Relaxed))
    };
    let mut work = Box::pin(catchment.transaction_with_report(&pond, attempt));
    let (value, report) = tokio::select! {
        biased;
        outcome = &mut work => outcome?,
        () = stop => if is_committing.load(Ordering::Relaxed) { work.await? } else { return Err(cancelled()) },
    };
    let lost =
        || Error::new(ErrorKind::Conflict, format!("another writer changed {pond} first, so nothing was written; try again"));
    Ok((value.ok_or_else(lost)?, report))
}

/// A run whose body waits while Python uses its pond. Dropping it rolls the run back.
pub(crate) struct Open {
    commit: oneshot::Sender<()>,
    run: SpawnedTask<Result<Report>>,
}

impl Open {
    pub(crate) async fn begin(catchment: Catchment, pond: String) -> Result<(Pond, Self)> {
        let ((began, handle), (commit, verdict)) = (oneshot::channel(), oneshot::channel());
        let first = Arc::new(Mutex::new(Some((began, verdict))));
        let body = move |pond| -> BoxFuture<'static, _> {
            let first = first.lock().ok().and_then(|mut first| first.take());
            Box::pin(async move {
                let Some((began, verdict)) = first else { return Ok(None) };
                began.send(pond).ok();
                verdict.await.map(Some).map_err(|_| cancelled())
            })
        };
        let never = futures::FutureExt::shared(Box::pin(std::future::pending()) as BoxFuture<'static, ()>);
        let run = SpawnedTask::spawn(async move { Ok(run(catchment, pond, never, body).await?.1) });
        match handle.await {
            Ok(pond) => Ok((pond, Self { commit, run })),
            Err(_) => Err(outcome(run).await.err().unwrap_or_else(cancelled)),
        }
    }

    pub(crate) async fn commit(self) -> Result<Report> {
        self.commit.send(()).ok();
        outcome(self.run).await
    }

    pub(crate) async fn roll_back(self) {
        drop(self.commit);
        outcome(self.run).await.ok();
    }
}

async fn outcome(run: SpawnedTask<Result<Report>>) -> Result<Report> {
    run.await.map_err(|panic| Error::caused(ErrorKind::Internal, panic))?
}
