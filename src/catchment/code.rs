//! A pond's manifest and ripples, as a program holds them.

use super::Ripple;
use crate::error::{Result, fail};

/// What `#[ripple]` leaves for `pond!` to find.
#[doc(hidden)]
pub struct Registration {
    pub module: &'static str,
    pub ripple: fn() -> Ripple,
}

inventory::collect!(Registration);

/// The pond of the calling module, as a [`PondCode`]: a manifest, and every [`#[ripple]`](macro@crate::ripple) in and
/// below the module.
///
/// The manifest is the `pond.toml` beside `Cargo.toml`, or a path from there: `pond!("sales/pond.toml")`. It is
/// compiled into the program.
#[macro_export]
macro_rules! pond {
    () => {
        $crate::pond!("pond.toml")
    };
    ($manifest:literal) => {
        $crate::PondCode::new(::core::include_str!(::core::concat!(::core::env!("CARGO_MANIFEST_DIR"), "/", $manifest)))
            .__with_module(::core::module_path!())
    };
}

/// A pond's manifest and ripples, for [`Catchment::deploy`](crate::Catchment::deploy). [`pond!`](crate::pond!) makes one.
///
/// ```
/// use millpond::{Pond, PondCode, Ripple};
///
/// let code = PondCode::new("[pond]\nname = 'calendar'\nversion = '1.0.0'")
///     .with_ripple(Ripple::new("days", |pond: Pond| async move {
///         pond.write_table("day", pond.sql("SELECT value AS day FROM range(7)").await?).await.map(drop)
///     }));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a pond does nothing until it is deployed and run"]
pub struct PondCode {
    pub(super) manifest: String,
    ripples: Vec<Ripple>,
}

impl PondCode {
    /// A pond with no ripples yet, from the text of its `pond.toml`.
    pub fn new(manifest: impl Into<String>) -> Self {
        Self { manifest: manifest.into(), ripples: vec![] }
    }

    /// Adds a ripple.
    pub fn with_ripple(mut self, ripple: Ripple) -> Self {
        self.ripples.push(ripple);
        self
    }

    #[doc(hidden)]
    pub fn __with_module(mut self, module: &str) -> Self {
        let is_below = |other: &str| other.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        self.ripples
            .extend(inventory::iter::<Registration>().filter(|found| is_below(found.module)).map(|found| (found.ripple)()));
        self
    }

    /// The ripples, each after its parents and otherwise by name.
    pub(super) fn in_order(self) -> Result<Vec<Ripple>> {
        let (mut waiting, mut ordered) = (self.ripples, Vec::<Ripple>::new());
        waiting.sort_by(|a, b| a.name.cmp(&b.name));
        if waiting.is_empty() {
            fail!(Plan, "it has no ripples; pond! finds those in and below the module that calls it");
        }
        if let Some(pair) = waiting.windows(2).find(|pair| pair[0].name == pair[1].name) {
            fail!(Plan, "two ripples are called {}", pair[0].name);
        }
        for ripple in &waiting {
            if let Some(parent) = ripple.parents.iter().find(|parent| !waiting.iter().any(|other| parent.is(other))) {
                fail!(Plan, "{}, a parent of {}, is not one of its ripples", parent.name, ripple.name);
            }
        }
        while !waiting.is_empty() {
            let is_ready = |ripple: &Ripple| ripple.parents.iter().all(|parent| ordered.iter().any(|done| parent.is(done)));
            let Some(next) = waiting.iter().position(is_ready) else {
                let names: Vec<_> = waiting.iter().map(|ripple| ripple.name.as_str()).collect();
                fail!(Plan, "a cycle of parents holds up the ripples {}", names.join(", "));
            };
            ordered.push(waiting.remove(next));
        }
        Ok(ordered)
    }
}
