//! Runs a DataFusion `LogicalPlan` in two ways that agree: whole, or from the changes to its inputs.
//!
//! For the second, the plan is lowered to a [`Tree`] of operators. Each answers two questions: how did my output
//! change in this run, and which of my current rows hold these keys? The tables are the operators' state, so only
//! aggregates, running values, `top` and rows that have to be looked up keep hidden tables of their own.

mod accumulate;
mod aggregate;
mod arrival;
mod columns;
mod culprit;
mod descent;
mod explain;
mod extension;
mod hidden;
mod input;
mod join;
mod join_lookup;
mod keys;
mod lower;
mod map;
mod origin;
mod pairs;
mod pass;
mod recompute;
mod rewrite;
mod rowwise;
mod scans;
mod session;
mod spine;
mod stages;
mod top;
mod tree;
mod unnest;
mod window;

pub(crate) use extension::{Own, Role};
pub(crate) use hidden::Hidden;
pub(crate) use input::{input_of, scan_input};
pub(crate) use keys::{keys, keys_given};
pub(crate) use millpond_sql::rewrite::{checked_operators, normalised, unwrap_fitted, unwrap_normalised};
pub(crate) use pass::{Pass, States};
pub(crate) use recompute::Recompute;
pub(crate) use rewrite::maintainable;
pub(crate) use session::{clock_at, new_session, sorting_joins, unrepeatable_call};
pub(crate) use stages::{Cutting, Stage};
pub(crate) use tree::Tree;
