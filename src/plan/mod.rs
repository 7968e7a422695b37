//! Runs a DataFusion `LogicalPlan` in two ways that agree: whole, or from the changes to its inputs.
//!
//! For the second, the plan is lowered to a [`Tree`] of operators. Each answers two questions: how did my output
//! change in this run, and which of my current rows hold these keys? The tables are the operators' state, so only
//! aggregates, running values and `top` keep hidden tables of their own.

mod accumulate;
mod aggregate;
mod arithmetic;
mod barrier;
mod columns;
mod distinct;
mod explain;
mod extension;
mod hidden;
mod input;
mod join;
mod lower;
mod map;
mod normalise;
mod origin;
mod pass;
mod recompute;
mod session;
mod spine;
mod top;
mod tree;

pub(crate) use extension::Role;
pub(crate) use hidden::Hidden;
pub(crate) use input::scan_input;
pub(crate) use normalise::normalised;
pub(crate) use origin::is_lossless;
pub(crate) use pass::{Pass, States};
pub(crate) use recompute::Recompute;
pub(crate) use session::{clock_at, new_session, optimise, unrepeatable_call};
pub(crate) use tree::Tree;
