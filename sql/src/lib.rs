//! Millpond's SQL: from text to a DataFusion plan that gives PostgreSQL's answers. It knows no storage.
//!
//! | Stage | Does |
//! |---|---|
//! | `syntax` | Parses a statement, within limits, with its parameters. |
//! | `bind` | Finds what each name means, and builds a plan in which every column has a name of its own. |
//! | `types`, `functions`, `calendar` | Give each operator and call its type, and what computes it. |
//! | [`rewrite`] | Turns subqueries into joins, and whatever else has to be done before a plan can run. |
//! | `optimise` | Folds constants, moves filters down, and drops unused columns. All of that can be left out. |
//! | `physical` | Hands the plan to DataFusion's operators. |
//!
//! [`comparison`] and [`readings`] tell a maintained plan which rows a range or the clock can affect.
//!
//! This crate is a part of `millpond`, and its API may change in any release.

mod bind;
mod calendar;
pub mod comparison;
mod error;
mod functions;
mod identity;
mod kernel;
pub mod nodes;
mod optimise;
mod physical;
pub mod readings;
pub mod rewrite;
mod room;
mod session;
mod stack;
mod syntax;
mod types;

pub use bind::{Resolver, Table, bind_expression, type_expression};
pub use calendar::iso_moment;
pub use error::{OverLimit, line_of, sqlstate_of};
pub use functions::is_own;
pub use kernel::{is_cast, operator_of};
pub use optimise::{Effort, constant, only_overflows, optimise};
pub use physical::{MOST_ROUNDS, too_many_rounds, with_short_batches};
pub use session::{new_session, plain_session};
pub use stack::{with_ample_stack, with_stack};
pub use syntax::{
    Action, Alteration, CATALOG, ColumnDefinition, Constraint, Definition, EXCLUDED, Existing, GIVEN, OnConflict, Parameter,
    Part, Query, Reading, Relation, RowChange, Rule, Statement, Steps, TableChange, TableName, TargetColumn, parse_list,
    parse_order, parse_type, quoted, spelling, split, unique_columns, with_column_renamed,
};
pub use types::decimal::check_digits;
pub use types::{Inference, assign, common_type, convert, holds_floats, is_lossless, normalise, type_name};
