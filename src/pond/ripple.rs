//! One step of a pond.

use std::any::TypeId;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::Pond;
use crate::arguments::Names;
use crate::error::{Awaited, Error, ErrorKind, Result};
use crate::run::{Attempt, RipplePosition, Run};
use crate::task::panicked;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One task in a pond's pipeline: an async function that reads and writes tables. [`#[ripple]`](macro@crate::ripple) makes these, and
/// [`PondCode::with_ripple`](crate::PondCode::with_ripple) takes one made by hand.
///
/// ```
/// # use millpond::{PondCode, Ripple, prelude::*};
/// # #[tokio::main] async fn main() -> Result<()> {
/// let days = Ripple::new("days", |pond: Pond| async move {
///     pond.write_table("day", pond.sql("SELECT value AS day FROM range(7)").await?).await.map(drop)
/// });
/// let total = Ripple::new("total", |pond: Pond| async move {
///     pond.trickle_sql("SELECT count(*) AS n FROM day").merge("total").await.map(drop)
/// });
///
/// let catchment = Catchment::in_memory();
/// catchment.deploy(PondCode::new("calendar", "1.0.0").with_ripple(days).with_ripple(total.parents("days"))).await?;
/// assert_eq!(catchment.run("calendar").await?.writes.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Ripple({name:?}, {parents:?})")]
#[must_use]
pub struct Ripple {
    pub(crate) name: String,
    pub(crate) function: TypeId,
    pub(crate) always_runs: bool,
    pub(super) parents: Vec<Parent>,
    body: Arc<dyn Fn(Pond) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>,
}

#[derive(Clone, Debug)]
pub(super) struct Parent {
    pub(crate) name: String,
    /// `#[ripple]` identifies a parent by its function, since `name = ".."` may have renamed it.
    function: Option<TypeId>,
}

impl Parent {
    pub(crate) fn is(&self, ripple: &Ripple) -> bool {
        self.function.map_or(self.name == ripple.name, |function| function == ripple.function)
    }
}

impl Ripple {
    /// A ripple that calls `body`, whose error can be of any type that converts into a boxed one.
    pub fn new<F, Fut, E>(name: impl Into<String>, body: F) -> Self
    where
        F: Fn(Pond) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self {
            name: name.into(),
            function: TypeId::of::<F>(),
            always_runs: false,
            parents: vec![],
            body: Arc::new(move |pond| body(pond).map_err(Into::into).boxed()),
        }
    }

    /// Makes it run after the ripples with these names.
    pub fn parents(mut self, names: impl Into<Names>) -> Self {
        self.parents.extend(names.into().0.into_iter().map(|name| Parent { name, function: None }));
        self
    }

    /// Makes its whole pond execute on every run, even if no source has changed.
    pub fn always_run(self) -> Self {
        Self { always_runs: true, ..self }
    }

    #[doc(hidden)]
    pub fn __parent<F: Fn(Pond) -> Fut + 'static, Fut>(mut self, name: &str, _: F) -> Self {
        self.parents.push(Parent { name: name.to_owned(), function: Some(TypeId::of::<F>()) });
        self
    }

    pub(crate) async fn attempt(&self, run: &Arc<Run>, place: &Arc<RipplePosition>) -> Result<()> {
        let attempt = Attempt::begin(run, Some(place))?;
        let pond = Pond::new(&attempt.run);
        let outcome = guarded(&pond, async { (self.body)(pond.clone()).await }).await;
        let outcome = outcome.and_then(|()| attempt.keep());
        attempt.run.close().await;
        let noun = if self.name.to_lowercase().ends_with(".sql") { "model" } else { "ripple" };
        outcome.map_err(|error| error.within(format_args!("{noun} {}", self.name)))
    }
}

/// Runs user code. A panic becomes an error, and the user's error takes the kind of the Millpond error that caused it.
pub(crate) async fn guarded<T>(pond: &Pond, body: impl Future<Output = Result<T, BoxError>>) -> Result<T> {
    AssertUnwindSafe(body).catch_unwind().await.map_err(panicked)?.map_err(|error| {
        // A wrapper can hide the type of the error that the pond returned, but keeps it alive. If that error was dropped, the
        // ripple may have handled it, as it can a missing optional source or a missing table of its own.
        let is_the_cause = |(last, is_held): &(Error, bool)| {
            let is_the_ripples = matches!(last.kind(), ErrorKind::Plan | ErrorKind::Data | ErrorKind::Missing);
            *is_held || !is_the_ripples || last.awaits == Some(Awaited::Required)
        };
        let ours = Error::inside(&*error).or(pond.last_error().filter(is_the_cause).map(|(last, _)| last));
        let (kind, awaits) = ours.map_or((ErrorKind::Data, None), |ours| (ours.kind(), ours.awaits));
        Error::caused(kind, error).awaiting(awaits)
    })
}
