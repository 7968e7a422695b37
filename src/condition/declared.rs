//! The constraints that SQL declares. A table stores them, so their fields are part of the format.

use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use millpond_sql::quoted;
use serde::{Deserialize, Serialize};

use super::BoundCondition;
use super::stated::Test;
use crate::error::Result;
use crate::storage::position_of;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Constraint {
    pub(crate) name: String,
    pub(crate) rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    NotNull(String),
    /// Rows that have a NULL among these columns may repeat.
    Unique(Vec<String>),
    /// As SQL text. It is met if it is true or NULL.
    Check(String),
}

impl Rule {
    /// Those that it lists. A `CHECK` has its columns in its text.
    pub(crate) fn columns(&self) -> &[String] {
        match self {
            Self::NotNull(column) => std::slice::from_ref(column),
            Self::Unique(columns) => columns,
            Self::Check(_) => &[],
        }
    }
}

impl BoundCondition {
    pub(crate) fn declared(session: &SessionState, Constraint { name, rule }: &Constraint, schema: &SchemaRef) -> Result<Self> {
        let columns = Vec::from_iter(rule.columns().iter().map(|name| quoted(name))).join(", ");
        let (shown, test, filled) = match rule {
            Rule::NotNull(column) => {
                (format!("{column} NOT NULL"), format!("{columns} IS NOT NULL"), position_of(schema, column))
            }
            Rule::Unique(names) => (format!("UNIQUE ({})", names.join(", ")), format!("unique({columns})"), None),
            Rule::Check(check) => (format!("CHECK ({check})"), format!("({check}) IS NOT FALSE"), None),
        };
        let text = format!("{name}, {shown},");
        let test = Test::new(session, &test, schema).map_err(|error| error.within(shown))?;
        Ok(Self { text, test, is_declared: true, filled })
    }
}
