//! Rewrites of DataFusion's plan, so that its answer is SQL's and is the same whichever way it is run.
//!
//! [`Corrections`] apply to every plan, a plain query's included. [`maintainable`] goes on from there for a trickle.

mod arithmetic;
mod barrier;
mod correlation;
mod distinct;
mod groups;
mod metrics;
mod normalise;
mod null_safe;
mod opaque;
mod order;
mod push_down;
mod stored;
mod subquery;
mod ties;
mod walk;

pub(crate) use arithmetic::checked_operators;
pub(super) use arithmetic::unchecked;
pub(super) use barrier::Sieve;
pub(super) use normalise::Planner;
pub(crate) use normalise::{normalised, unwrap_normalised};
pub(super) use null_safe::unwrap_null_safe;
pub(super) use opaque::{GuardStack, HideOrders};
pub(super) use order::Corrections;
pub(crate) use order::maintainable;
pub(super) use push_down::PushDown;
pub(super) use stored::reads_an_input;
pub(super) use ties::Untied;
use walk::{Names, outside_recursion, rewrite_each};
