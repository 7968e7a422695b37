//! Moves long work off the async runtime, and turns its panics into errors.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::{BoxFuture, Either, select, try_join_all};
pub(crate) use millpond_sql::{with_ample_stack, with_stack};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinError;
use uuid::Uuid;

use crate::error::{Error, Result, error};

#[cfg(test)]
thread_local! {
    /// Set only while a simulation runs on this thread.
    pub(crate) static TIMING: std::cell::RefCell<Option<fastrand::Rng>> = const { std::cell::RefCell::new(None) };
}

/// A simulation runs all work on one thread, and picks how many turns of the runtime each task waits. Occasionally that is long
/// enough for a dozen runs to overtake the task.
pub(crate) fn simulated_delay() -> Option<u32> {
    #[cfg(test)]
    return TIMING
        .with_borrow_mut(|rng| rng.as_mut().map(|rng| if rng.u32(..500) == 0 { rng.u32(..5000) } else { rng.u32(..4) }));
    #[cfg(not(test))]
    None
}

/// A simulation skips whatever depends on the system clock, since that would keep a seed from being reproducible.
pub(crate) fn is_simulated() -> bool {
    #[cfg(test)]
    return TIMING.with_borrow(Option::is_some);
    #[cfg(not(test))]
    false
}

/// A random id. In a simulation ids rise instead, since the order of files' names decides the order of some calls.
pub(crate) fn unique_id() -> Uuid {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    if is_simulated() { Uuid::from_u64_pair(0, COUNT.fetch_add(1, Ordering::Relaxed)) } else { Uuid::new_v4() }
}

pub(crate) async fn yield_for(turns: u32) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

pub(crate) async fn pause(span: Duration) {
    match simulated_delay() {
        None => tokio::time::sleep(span).await,
        Some(turns) => yield_for(10 * (turns + 1)).await,
    }
}

/// Runs blocking I/O or a long computation on a thread of its own. It starts at once.
pub(crate) fn blocking<T, W>(work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> Result<T> + Send + 'static,
{
    let span = tracing::Span::current();
    let work = move || span.in_scope(work);
    let task = match simulated_delay() {
        None => tokio::task::spawn_blocking(work),
        Some(turns) => tokio::spawn(yield_for(turns).map(|()| work())),
    };
    async { task.await.map_err(unfinished)? }
}

/// A thread for each core, for computations.
///
/// It is not rayon's global pool, whose threads the program might fill with work that waits for Millpond.
static CORES: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(cores()).thread_name(|_| "millpond".to_owned()).build().ok());

/// Runs work that has parallel iterators in it, and waits for it.
pub(crate) fn on_all_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match &*CORES {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// As [`blocking`], for a computation that waits for nothing.
pub(crate) fn computing<T, W>(work: W) -> BoxFuture<'static, Result<T>>
where
    T: Send + 'static,
    W: FnOnce() -> Result<T> + Send + 'static,
{
    let Some(pool) = CORES.as_ref().filter(|_| !is_simulated()) else { return blocking(work).boxed() };
    let ((sender, outcome), span) = (oneshot::channel(), tracing::Span::current());
    pool.spawn_fifo(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| span.in_scope(work))))));
    outcome.map(|outcome| outcome.map_err(|_| error!(Internal, "some work was lost"))?.map_err(broke)?).boxed()
}

/// Runs work inline if it has few rows, and otherwise on another thread.
pub(crate) async fn aside_if_long<T: Send + 'static>(
    rows: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    const WORTH_A_THREAD: usize = 4096;
    if rows < WORTH_A_THREAD { work() } else { computing(work).await }
}

tokio::task_local! {
    static ON_A_WORKER: ();
}

/// Runs futures that compute for long, each on a thread of its own if the caller is one of the [`Workers`], and so may block.
pub(crate) async fn side_by_side<T: Send>(works: Vec<impl Future<Output = Result<T>> + Send>) -> Result<Vec<T>> {
    if works.len() < 2 || ON_A_WORKER.try_get().is_err() {
        return try_join_all(works).await;
    }
    let (runtime, span) = (&Handle::current(), &tracing::Span::current());
    std::thread::scope(|scope| {
        let start = |work| std::thread::Builder::new().spawn_scoped(scope, move || span.in_scope(|| runtime.block_on(work)));
        let threads = works.into_iter().map(|work| start(Box::pin(work))).collect::<Result<Vec<_>, _>>()?;
        let outcomes = Vec::from_iter(threads.into_iter().map(|thread| thread.join().map_err(broke)));
        outcomes.into_iter().map(|outcome| outcome?).collect()
    })
}

/// Threads for futures that compute for long between their awaits.
///
/// A worker waits for other blocking tasks, so workers must never fill tokio's pool, and one must not start another.
pub(crate) struct Workers(Arc<Semaphore>);

impl Workers {
    pub(crate) fn new() -> Self {
        const AT_ONCE: usize = 32;
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }

    /// If the returned future is dropped, the work stops at its next await.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let ((_waiting, gone), work) = (oneshot::channel::<()>(), Box::pin(work));
        let work = async move {
            match select(pin!(gone), work).await {
                Either::Left(_) => Err(error!(Internal, "nobody waits for the work")),
                Either::Right((outcome, _)) => outcome,
            }
        };
        if is_simulated() {
            return spawned(work).await;
        }
        let (permit, runtime) = (self.0.clone().acquire_owned().await, Handle::current());
        blocking(move || {
            let _permit = permit;
            ON_A_WORKER.sync_scope((), || runtime.block_on(work))
        })
        .await
    }
}

/// Starts a future at once, and runs it to its end even if the caller stops waiting.
pub(crate) fn spawned<T, W>(work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: Future<Output = Result<T>> + Send + 'static,
{
    let task = tokio::spawn(work);
    async { task.await.map_err(unfinished)? }
}

/// Starts a future at once, so that it goes on while the caller does something else. It stops if the result is dropped.
pub(crate) fn alongside<T, W>(work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: Future<Output = Result<T>> + Send + 'static,
{
    let task = SpawnedTask::spawn(work);
    async { task.join().await.map_err(unfinished)? }
}

/// Detached tasks whose completion can still be waited for.
#[derive(Clone, Default)]
pub(crate) struct Background(watch::Sender<()>);

impl Background {
    /// Makes `ended` wait for `work`, from this call until the work finishes or is dropped.
    pub(crate) fn counting<W: Future>(&self, work: W) -> impl Future<Output = W::Output> + use<W> {
        let alive = self.0.subscribe();
        work.inspect(move |_| drop(alive))
    }

    /// Outside a runtime, the work is left undone.
    pub(crate) fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(self.counting(work));
        }
    }

    pub(crate) async fn ended(&self) {
        self.0.closed().await
    }
}

/// As [`with_stack`], for a future, whose polls nest as its calls do.
pub(crate) fn recursive<'a, T>(level: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    let mut level = Box::pin(level);
    Box::pin(std::future::poll_fn(move |context| with_stack(|| level.as_mut().poll(context))))
}

/// How many pieces of CPU-bound work are worth running at once.
pub(crate) fn cores() -> usize {
    datafusion::common::utils::get_available_parallelism()
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}

/// The error for a panic in the caller's code.
pub(crate) fn panicked(panic: Box<dyn Any + Send>) -> Error {
    error!(Plan, "panicked: {}", text_of(&*panic))
}

/// The error for a panic on one of Millpond's own threads.
pub(crate) fn broke(panic: Box<dyn Any + Send>) -> Error {
    error!(Internal, "Millpond, or a function that it was given, panicked: {}", text_of(&*panic))
}

pub(crate) fn unfinished(error: JoinError) -> Error {
    error.try_into_panic().map_or_else(|_| error!(Storage, "the runtime shut down"), broke)
}
