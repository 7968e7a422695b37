//! Prepares a DataFusion `LogicalPlan` to be maintained: its inputs, its keys, and the rewrites that make it deterministic.
//!
//! Nothing here reads a row. `operators` runs the result.

mod calls;
mod columns;
mod extension;
mod input;
mod keys;
mod recursion;
mod rewrite;
mod session;

pub(crate) use calls::{Call, SqlCall, calls_of, folding, merging, row_count, running_calls, sql_calls};
pub(crate) use columns::origins;
pub(crate) use columns::{arrow_schema, order_of, position};
pub(crate) use extension::{OwnNode, Role};
pub(crate) use input::{input_of, scan_input, slot_of};
pub(crate) use keys::joined_keys;
pub(crate) use keys::tie_breakers;
pub(crate) use keys::{keys, keys_given};
pub(crate) use millpond_sql::rewrite::{checked_operators, normalised, unwrap_fitted, unwrap_normalised};
pub(crate) use recursion::{is_linear, reads_work_table};
pub(crate) use rewrite::{Untied, as_of, can_change, has_readings, maintainable};
pub(crate) use session::{bare_context, clock_at, new_session, sorting_joins, unrepeatable_beside_the_clock, unrepeatable_call};
