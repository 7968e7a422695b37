//! One step of a pond.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use crate::definition::Names;
use crate::error::{Error, ErrorKind, Result};
use crate::pond::Pond;
use crate::run::Run;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One step of a pond. [`#[ripple]`](macro@crate::ripple) makes these, and [`PondCode::with_ripple`](crate::PondCode::with_ripple)
/// takes one made by hand.
#[derive(Clone)]
#[must_use]
pub struct Ripple {
    pub(super) name: String,
    function: TypeId,
    pub(super) parents: Vec<Parent>,
    body: Arc<dyn Fn(Pond) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>,
}

#[derive(Clone, Debug)]
pub(super) struct Parent {
    pub(super) name: String,
    /// The macro knows a parent by its function, since `name = ".."` can call it something else.
    function: Option<TypeId>,
}

impl Parent {
    pub(super) fn is(&self, ripple: &Ripple) -> bool {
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
            parents: vec![],
            body: Arc::new(move |pond| body(pond).map_err(Into::into).boxed()),
        }
    }

    /// Makes it run after the ripples with these names.
    pub fn parents(mut self, names: impl Into<Names>) -> Self {
        self.parents.extend(names.into().0.into_iter().map(|name| Parent { name, function: None }));
        self
    }

    #[doc(hidden)]
    pub fn __parent<F: Fn(Pond) -> Fut + 'static, Fut>(mut self, name: &str, _: F) -> Self {
        self.parents.push(Parent { name: name.to_owned(), function: Some(TypeId::of::<F>()) });
        self
    }

    #[tracing::instrument(name = "ripple", skip_all, fields(name = self.name))]
    pub(super) async fn execute(&self, run: &Arc<Run>) -> Result<()> {
        let pond = Pond::new(run, &self.name);
        let Err(error) = (self.body)(pond.clone()).await else { return Ok(()) };
        let causes = || std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
        // Wrapping can hide the error that the pond returned, but seldom its message.
        let is_the_cause = |last: &Error| {
            matches!(last.kind(), ErrorKind::Missing | ErrorKind::Conflict)
                || causes().any(|cause| cause.to_string().contains(&last.to_string()))
        };
        let kind = Error::inside(&*error).or(pond.last_error().filter(is_the_cause)).map_or(ErrorKind::Data, |ours| ours.kind());
        Err(Error::caused(kind, error).within(format_args!("ripple {}", self.name)))
    }
}

impl fmt::Debug for Ripple {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Ripple").field("name", &self.name).field("parents", &self.parents).finish_non_exhaustive()
    }
}
