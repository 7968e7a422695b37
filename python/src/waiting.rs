//! Runs async work for a Python thread, which waits without the GIL, notices Ctrl-C and reports progress.

use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use millpond::{Catchment, Error, ErrorKind, Result};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};

use crate::error::{cancelled, mistake, raised};

const TICK: Duration = Duration::from_millis(50);
const PROGRESS_AFTER: Duration = Duration::from_millis(500);
/// As much as a main thread has, since SQL is parsed on these.
const STACK_BYTES: usize = 8 << 20;

pub(crate) fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();
    let start = || Builder::new_multi_thread().enable_all().thread_name("millpond").thread_stack_size(STACK_BYTES).build();
    match RUNTIME.get_or_init(|| (std::process::id(), start())) {
        (owner, _) if *owner != std::process::id() => {
            Err(mistake("Millpond's threads do not survive a fork; start processes with multiprocessing's \"spawn\" method"))
        }
        (_, Ok(runtime)) => Ok(runtime),
        (_, Err(error)) => Err(raised(Error::new(ErrorKind::Limit, format!("no thread could be started: {error}")))),
    }
}

/// Completes when the caller wants the work to end.
pub(crate) type Stop = Shared<BoxFuture<'static, ()>>;

/// For work that can be dropped at any point.
pub(crate) async fn until<T>(stop: Stop, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = stop => Err(cancelled()),
    }
}

/// What the calls on one catchment share.
#[derive(Default)]
pub(crate) struct Waiter {
    interrupts: watch::Sender<()>,
    /// The catchment whose progress is shown, and what makes a bar: an object with `show` and `close`.
    progress: Option<(Catchment, Py<PyAny>)>,
}

impl Waiter {
    pub(crate) fn showing(catchment: &Catchment, bars: Option<Py<PyAny>>) -> Self {
        Self { progress: bars.map(|bars| (catchment.clone(), bars)), ..Self::default() }
    }

    /// Stops every call that is under way.
    pub(crate) fn interrupt(&self) {
        self.interrupts.send_replace(());
    }

    /// Waits for work that can be dropped at any point.
    pub(crate) fn wait<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        self.wait_stoppable(py, |stop| until(stop, work).boxed())
    }

    /// As `wait`, with no progress bar.
    pub(crate) fn wait_idly<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        Self { interrupts: self.interrupts.clone(), progress: None }.wait(py, work)
    }

    /// After Ctrl-C this still waits for the work to end, so that nothing of it is published later.
    pub(crate) fn wait_stoppable<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Stop) -> BoxFuture<'static, Result<T>>,
    ) -> PyResult<T> {
        let ((wanted, unwanted), mut interrupts) = (oneshot::channel::<()>(), self.interrupts.subscribe());
        let stop = async move {
            tokio::select! {
                _ = unwanted => {}
                Ok(()) = interrupts.changed() => {}
            }
        };
        let (started, before) = (Instant::now(), self.progress.as_ref().map(|(catchment, _)| catchment.progress()));
        let ((done, mut ended), work) = (mpsc::channel(), work(stop.boxed().shared()));
        runtime()?.spawn(async move { done.send(work.await).ok() });
        let mut bar = None;
        let mut tick = || {
            py.check_signals()?;
            let Some(((catchment, bars), before)) = self.progress.as_ref().zip(before.as_ref()) else { return Ok(()) };
            if started.elapsed() >= PROGRESS_AFTER {
                let (now, shown) = (catchment.progress(), bar.take().map_or_else(|| bars.call0(py), Ok)?);
                let counts = (
                    now.rows_written.saturating_sub(before.rows_written),
                    now.bytes_read.saturating_sub(before.bytes_read),
                    now.bytes_to_read.saturating_sub(before.bytes_to_read),
                );
                bar.insert(shown).call_method1(py, "show", counts)?;
            }
            PyResult::Ok(())
        };
        let outcome = loop {
            let waiting = &mut ended;
            match py.detach(move || waiting.recv_timeout(TICK)) {
                Ok(result) => break result.map_err(raised),
                Err(RecvTimeoutError::Disconnected) => break Err(raised(Error::new(ErrorKind::Internal, "the call panicked"))),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(exception) = tick() {
                drop(wanted);
                py.detach(move || ended.recv().ok());
                break Err(exception);
            }
        };
        bar.map(|bar| bar.call_method0(py, "close")).transpose().and(outcome)
    }
}
