//! SQL text as a DataFusion plan, for a trickle and for a plain query alike.

mod clauses;
mod limits;
mod parse;
mod query;
mod spelling;
mod step;
mod using;
mod walk;
mod write;

pub(super) use limits::{DEEPEST, check_chains};
pub(crate) use parse::Parameter;
pub(super) use parse::syntax_error;
pub(crate) use query::Query;
pub(crate) use spelling::spelling;
pub(super) use walk::walk;
pub(crate) use write::{Action, Alteration, SqlWrite};
