//! Moves long work off the async runtime, and turns its panics into errors.

use std::any::Any;

use tokio::runtime::Handle;
use tokio::task::JoinError;

use crate::error::{Error, Result, error};

/// Runs blocking I/O or a long computation on a thread of its own. It starts at once.
pub(crate) fn blocking<T, W>(work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> Result<T> + Send + 'static,
{
    let span = tracing::Span::current();
    let task = tokio::task::spawn_blocking(move || span.in_scope(work));
    async { task.await.map_err(unfinished)? }
}

/// Drives a future that computes for long between its awaits.
pub(crate) async fn off_runtime<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let runtime = Handle::current();
    blocking(move || runtime.block_on(work)).await
}

/// Runs a future to its end, even if the caller stops waiting.
pub(crate) async fn uninterrupted<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(unfinished)?
}

/// How many pieces of CPU-bound work are worth running at once.
pub(crate) fn cores() -> usize {
    datafusion::common::utils::get_available_parallelism()
}

pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    error!(Plan, "panicked: {}", text.unwrap_or("no message"))
}

fn unfinished(error: JoinError) -> Error {
    error.try_into_panic().map_or_else(|_| error!(Storage, "the runtime shut down"), panicked)
}
