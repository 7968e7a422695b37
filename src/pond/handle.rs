//! What a `Pond` knows of its run.

use std::any::{TypeId, type_name};
use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::builder::{Recording, Trickle};
use crate::definition::{Reference, Start};
use crate::error::{Error, Result, error};
use crate::run::Run;
use crate::statements::Bound;

/// One run of a pond, as a ripple or a transaction sees it. It is cheap to clone.
///
/// A table is referred to as `table`, in this pond, or as `source.table`; backticks protect a dot in a name. The run
/// reads its own writes, and every other pond as of one moment. Nobody else sees a write until the run is published,
/// after which every call that can fail returns a `plan` error. So does one after its ripple has returned.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.transaction("shop", |pond: Pond| async move {
///     pond.upsert("stock", pond.sql("SELECT 1 AS id, 5 AS units").await?).pk("id").await?;
///     pond.execute("UPDATE stock SET units = units - 1 WHERE id = $1").bind(1).await?;
///     assert_eq!(pond.sql("FROM stock WHERE units = 4").await?.count().await?, 1);
///     Ok(()) // Both writes are committed together.
/// }).await
/// # }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Pond({:?}, {:?})", self.name(), run.f)]
pub struct Pond {
    pub(crate) run: Arc<Run>,
    pub(super) ripple: Arc<RippleState>,
    /// What the statement that this handle is for was given.
    pub(crate) bound: Arc<Bound>,
}

#[derive(Default)]
pub(super) struct RippleState {
    /// The source tables that the ripple has read, which its SQL can name without their pond.
    pub(super) seen: Mutex<Vec<Reference>>,
    last_error: Mutex<Option<(Error, Weak<()>)>>,
    recording: Option<Arc<Recording>>,
}

impl Pond {
    pub(crate) fn new(run: &Arc<Run>) -> Self {
        Self { run: run.clone(), ripple: Arc::default(), bound: Arc::default() }
    }

    /// The same ripple's handle on another attempt.
    pub(crate) fn in_run(&self, run: &Arc<Run>) -> Self {
        Self { run: run.clone(), ..self.clone() }
    }

    pub(crate) fn with(&self, bound: &Arc<Bound>) -> Self {
        Self { bound: bound.clone(), ..self.clone() }
    }

    /// A handle for a capture: it records terminals instead of running them, and refuses direct reads and writes.
    pub(crate) fn recording_to(recording: &Arc<Recording>) -> Self {
        Self {
            run: recording.run.stand_in(),
            ripple: Arc::new(RippleState { recording: Some(recording.clone()), ..Default::default() }),
            bound: Arc::default(),
        }
    }

    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.ripple.recording.as_deref()
    }

    /// The handle that trickles are planned with. Under capture, it uses the recording's run in place of the stand-in.
    pub(crate) fn planning(&self) -> Self {
        self.in_run(self.recording().map_or(&self.run, |recording| &recording.run))
    }

    /// The pond's name.
    pub fn name(&self) -> &str {
        &self.run.line.pond
    }

    /// The pond's deployed version, such as `1.2.0`.
    pub fn version(&self) -> Option<String> {
        self.run.context().version().map(ToString::to_string)
    }

    /// The path or the URL of the catchment.
    pub fn root(&self) -> String {
        self.run.engine.storage.root()
    }

    /// The value of this type that [`with_state`](crate::PondCode::with_state) was given.
    ///
    /// # Errors
    ///
    /// `plan` if it was given none, and in a transaction.
    pub fn state<T: Send + Sync + 'static>(&self) -> Result<&T> {
        let value = self.run.context().values.get(&TypeId::of::<T>()).and_then(|value| value.downcast_ref());
        self.noting(value.ok_or_else(|| {
            error!(Plan, "{} has no state of the type {}; give it one with with_state", self.name(), type_name::<T>())
        }))
    }

    /// The run's time, in whole microseconds, which `now()` gives too. It is later than that of every earlier run, except one
    /// whose clock was over a day ahead.
    ///
    /// It stays the same across a ripple's retries, and when a deployed pond runs again after a crash. A pond that reads it
    /// executes on every run, whether or not its sources have changed.
    pub fn f(&self) -> DateTime<Utc> {
        self.run.note_use();
        self.run.note_clock_read();
        self.run.f
    }

    /// The [`f`](Self::f) of the last published run.
    pub fn previous_f(&self) -> Option<DateTime<Utc>> {
        self.run.note_use();
        self.run.footprint().add_all();
        self.run.base.published_before(self.run.f)
    }

    /// Whether a source has published since the pond's ripples last ran, for an [`always_run`](crate::Ripple::always_run)
    /// ripple to ask.
    ///
    /// It is true wherever that cannot be known: with no sources, on puddles, in a transaction and after one.
    pub fn sources_changed(&self) -> bool {
        self.run.note_use();
        let has_changed = self.run.context().sources_changed;
        // Any transaction committed ahead of this run would make the answer true, so the run conflicts with all of them.
        if !has_changed {
            self.run.footprint().add_all();
        }
        has_changed
    }

    /// Lets the run end as [passed](crate::Status::Passed), so that downstream ponds skip their runs too.
    ///
    /// It has no effect on a run that changes a table or an object, or that reads puddles.
    pub fn skip(&self) {
        if let Ok(mut staged) = self.planning().run.staged() {
            staged.skipped = true;
        }
    }

    /// The next of 1, 2, 3 and so on under some name. No two of a pond's published runs get the same value, in any process.
    ///
    /// An unpublished run's values are given out again, so expose none before the transaction has returned. Each major version has
    /// counters of its own. It fails only once the run has ended.
    pub fn next_id(&self, name: &str) -> Result<i64> {
        self.noting(self.run.next_id(name))
    }

    /// Starts a [`Trickle`] from a table.
    pub fn trickle(&self, reference: impl Into<String>) -> Trickle {
        let reference = reference.into();
        // A bad reference is reported by the terminal.
        self.see(&reference).ok();
        Trickle::new(self.clone(), Start::Table(reference))
    }

    /// Starts a [`Trickle`] from a SQL query, which finds its tables as [`sql`](Self::sql) does.
    ///
    /// All of it is maintained from the changes to those tables, and from the clock. A function such as `random()` has it recomputed.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// Catchment::in_memory().transaction("shop", |pond| async move {
    ///     let products = pond.sql("FROM (VALUES (1, 'tea'), (2, 'tea')) AS t(product_id, category)").await?;
    ///     pond.merge_table("product", products).pk("product_id").await?;
    ///     pond.trickle_sql("SELECT category, count(*) AS n FROM product GROUP BY 1").merge("sizes").await?;
    ///     Ok(())
    /// }).await
    /// # }
    /// ```
    pub fn trickle_sql(&self, query: impl Into<String>) -> Trickle {
        Trickle::new(self.clone(), Start::Sql(query.into().into()))
    }

    pub(crate) fn see(&self, reference: &str) -> Result<Reference> {
        let (reference, mut seen) = (Reference::parse(reference)?, self.ripple.seen.lock());
        if self.run.source_of(&reference).is_some() && !seen.contains(&reference) {
            seen.push(reference.clone());
        }
        Ok(reference)
    }

    /// Remembers an error that is returned to a ripple, since the ripple's own error type may lose its kind.
    pub(crate) fn noting<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|mut error| {
            let tether = error.tether.take().unwrap_or_default();
            *self.ripple.last_error.lock() = Some((error.clone(), Arc::downgrade(&tether)));
            error.tether = Some(tether);
            error
        })
    }

    /// The last error that was returned to the ripple, and whether anything still holds it.
    pub(crate) fn last_error(&self) -> Option<(Error, bool)> {
        self.ripple.last_error.lock().as_ref().map(|(error, tether)| (error.clone(), tether.strong_count() > 0))
    }
}
