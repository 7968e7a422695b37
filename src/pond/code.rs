//! A pond's manifest and ripples, as a program holds them.

use std::any::TypeId;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::models::Models;
use super::{BoxError, Manifest, Puddle, Ripple, Seed};
use crate::error::{Result, error};
use crate::run::UserState;

/// What `#[ripple]` and `#[puddle]` leave for `pond!` to find.
#[doc(hidden)]
pub struct Registration {
    pub module: &'static str,
    pub add: fn(PondCode) -> PondCode,
}

inventory::collect!(Registration);

/// The pond of the calling module, as a [`PondCode`]: a manifest, and every [`#[ripple]`](macro@crate::ripple) and
/// [`#[puddle]`](macro@crate::puddle) in and below the module.
///
/// The manifest is the `pond.toml` beside `Cargo.toml`, or a path from there: `pond!("sales/pond.toml")`. It is
/// compiled into the program.
#[macro_export]
macro_rules! pond {
    () => {
        $crate::pond!("pond.toml")
    };
    ($manifest:literal) => {
        $crate::PondCode::__of_module(
            ::core::module_path!(),
            $manifest,
            ::core::include_str!(::core::concat!(::core::env!("CARGO_MANIFEST_DIR"), "/", $manifest)),
        )
    };
}

/// A pond's manifest and ripples, for [`Catchment::deploy`](crate::Catchment::deploy). [`pond!`](crate::pond!) makes one.
///
/// No step fails: a mistake surfaces when it is deployed.
///
/// ```
/// use millpond::{Pond, PondCode, Ripple};
///
/// let code = PondCode::new("calendar", "1.0.0")
///     .with_ripple(Ripple::new("days", |pond: Pond| async move {
///         pond.write_table("day", pond.sql("SELECT value AS day FROM range(7)").await?).await.map(drop)
///     }));
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("PondCode({manifest:?}, {ripples:?})")]
#[must_use = "a pond does nothing until it is deployed and run"]
pub struct PondCode {
    pub(crate) manifest: Result<Manifest>,
    pub(crate) ripples: Vec<Ripple>,
    pub(crate) models: Models,
    pub(crate) puddles: Vec<PuddleCode>,
    pub(crate) values: UserState,
    pub(crate) may_roll_back: bool,
}

impl PondCode {
    /// A pond with no sources and no ripples yet, at a version such as `1.0.0`.
    pub fn new(name: &str, version: &str) -> Self {
        Self::with(Manifest::new(name, version))
    }

    /// A pond with no ripples yet, from the text of its `pond.toml`.
    pub fn from_toml(text: &str) -> Self {
        Self::parsed("pond.toml", text)
    }

    fn parsed(path: &str, text: &str) -> Self {
        Self::with(Manifest::parse(text, Path::new(".")).map_err(|error| error.within(path)))
    }

    pub(super) fn with(manifest: Result<Manifest>) -> Self {
        Self { manifest, ripples: vec![], models: Models::new(), puddles: vec![], values: UserState::new(), may_roll_back: false }
    }

    #[doc(hidden)]
    pub fn __of_module(module: &str, path: &str, text: &str) -> Self {
        let is_below = |other: &str| other.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        let found = inventory::iter::<Registration>().filter(|found| is_below(found.module));
        found.fold(Self::parsed(path, text), |code, found| (found.add)(code))
    }

    /// Declares a source. `1.2.0` pins its major version 1, at that version or later, and `1.2.0?` makes it optional too.
    pub fn with_source(self, name: &str, pin: &str) -> Self {
        Self { manifest: self.manifest.and_then(|manifest| manifest.with_source(name, pin)), ..self }
    }

    /// Declares a folder, or a URL, of Delta tables that something else writes. Its subfolder `clicks` is the table
    /// `name.clicks`, which is read from its changes and never written to. If it is one table itself, that is `name.name`.
    pub fn with_delta_source(self, name: &str, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        Self {
            manifest: self.manifest.and_then(|manifest| manifest.with_delta_source(name, folder, Path::new("."), None)),
            ..self
        }
    }

    /// Declares the key of a [Delta source](Self::with_delta_source)'s table, which views then inherit. `table` is
    /// `source.table`, or just the source if that is one table.
    pub fn with_source_pk(self, table: &str, columns: impl Into<crate::Names>) -> Self {
        Self { manifest: self.manifest.and_then(|manifest| manifest.with_source_pk(table, columns.into().0)), ..self }
    }

    /// How many further attempts a failed ripple gets within its run, up to 255. The default is none.
    pub fn immediate_retries(self, attempts: u32) -> Self {
        let attempts = u8::try_from(attempts).map_err(|_| error!(Plan, "immediate_retries may be 255 at most, not {attempts}"));
        Self { manifest: self.manifest.and_then(|manifest| Ok(Manifest { immediate_retries: attempts?, ..manifest })), ..self }
    }

    /// How many further runs a failed pond gets, each once a source has published again. Without this, every run executes.
    pub fn source_retries(self, runs: u32) -> Self {
        Self { manifest: self.manifest.map(|manifest| Manifest { source_retries: Some(runs), ..manifest }), ..self }
    }

    /// Adds a ripple.
    pub fn with_ripple(mut self, ripple: Ripple) -> Self {
        self.ripples.push(ripple);
        self
    }

    /// Adds a puddle for `source.table`, or for a whole `source`. Only [`hydrate`](crate::Catchment::hydrate) calls it.
    pub fn with_puddle<F, Fut, T, E>(mut self, target: impl Into<String>, body: F) -> Self
    where
        F: Fn(Puddle) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Into<Seed> + 'static,
        E: Into<BoxError> + 'static,
    {
        let body = Arc::new(move |puddle| body(puddle).map_ok(Into::into).map_err(Into::into).boxed());
        self.puddles.push(PuddleCode { target: target.into(), body });
        self
    }

    /// Supplies a client or a setting, which ripples and puddles find by its type with [`state`](crate::Pond::state).
    ///
    /// Changing the value is not a change of code, so it does not keep a pond from passing.
    pub fn with_state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.values.insert(TypeId::of::<T>(), Arc::new(value));
        self
    }

    /// Lets this code be deployed in place of a later version of its major version.
    pub fn rollback(self) -> Self {
        Self { may_roll_back: true, ..self }
    }
}

/// A puddle's function, and the source or table that it stands in for.
#[derive(Clone)]
pub(crate) struct PuddleCode {
    pub(crate) target: String,
    pub(crate) body: Arc<dyn Fn(Puddle) -> BoxFuture<'static, Result<Seed, BoxError>> + Send + Sync>,
}
