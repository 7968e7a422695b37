//! SQL text as a syntax tree.

mod grammar;
mod limits;
mod parse;
mod pivot;
mod query;
mod tokens;
mod walk;
mod write;

pub(crate) use limits::{DEEPEST, too_deep};
pub use parse::{Parameter, parse_list, parse_order, parse_type, unique_columns};
pub(crate) use pivot::GROUP_BY;
pub use query::{Query, TableName, spelling};
pub(crate) use query::{closest, is_named, parts};
pub(crate) use tokens::TAKES_A_LAMBDA;
pub(crate) use walk::walk;
pub use write::{Action, Alteration, SqlWrite};
