//! SQL text as a syntax tree.

mod change;
mod define;
mod grammar;
mod limits;
mod parse;
mod pivot;
mod query;
mod statement;
mod stored;
mod tokens;
mod walk;

pub use change::{Alteration, EXCLUDED, GIVEN, OnConflict, Part, RowChange, Steps, TargetColumn};
pub use define::{ColumnDefinition, Constraint, Definition, Existing, Relation, Rule, TableChange};
pub(crate) use limits::{DEEPEST, too_deep};
pub(crate) use parse::UNKNOWN;
pub use parse::{Parameter, parse_list, parse_order, parse_type, unique_columns};
pub(crate) use pivot::GROUP_BY;
pub use query::{CATALOG, Query, TableName, spelling};
pub(crate) use query::{closest, is_named, parts};
pub use statement::{Action, Reading, Statement};
pub use stored::{quoted, split, with_column_renamed};
pub(crate) use tokens::TAKES_A_LAMBDA;
pub(crate) use walk::walk;
