//! A condition as it is written, and as it applies to some columns. A table remembers one as text.

use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use millpond_sql::unique_columns;

use crate::definition::{Compiled, Definition, Expression, Names, Start, Step};
use crate::error::{Result, error, fail};
use crate::storage::{Layout, position_of};
use crate::task::with_ample_stack;

/// What has to hold of a table: a predicate that is true, and so not NULL, of every row; or [`unique`] columns.
///
/// SQL text and an [`Expr`] convert into one. As text, `unique(a, b)` is the second kind.
#[derive(Clone, Debug)]
pub struct Condition(Expression);

/// The condition that no two rows agree in all of these columns. NULL equals NULL here, as it does in a key.
pub fn unique(columns: impl Into<Names>) -> Condition {
    let is_plain =
        |name: &str| name.starts_with(char::is_lowercase) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let spell = |name: String| if is_plain(&name) { name } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    format!("unique({})", Vec::from_iter(columns.into().0.into_iter().map(spell)).join(", ")).into()
}

impl From<&str> for Condition {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<String> for Condition {
    fn from(sql: String) -> Self {
        Self(sql.trim().into())
    }
}

impl From<Expr> for Condition {
    fn from(predicate: Expr) -> Self {
        Self(predicate.into())
    }
}

impl Condition {
    pub(crate) fn texts(conditions: &[Self]) -> Result<Vec<String>> {
        conditions.iter().map(|condition| condition.0.to_sql()).collect()
    }
}

/// A condition on the columns of one schema.
pub(crate) struct Bound {
    pub(crate) text: String,
    pub(super) test: Test,
}

pub(super) enum Test {
    /// A plan whose one column is the predicate.
    Row(Box<Compiled>),
    Unique(Vec<usize>),
}

impl Bound {
    pub(crate) fn new(session: &SessionState, text: &str, schema: &SchemaRef) -> Result<Self> {
        let test = Test::new(session, text, schema).map_err(|error| error.within(format_args!("the condition {text}")))?;
        Ok(Self { text: text.to_owned(), test })
    }

    pub(crate) fn unique(&self) -> Option<&[usize]> {
        if let Test::Unique(columns) = &self.test { Some(columns) } else { None }
    }

    /// Whether it follows from some columns being unique.
    pub(crate) fn follows_from(&self, key: &[usize]) -> bool {
        self.unique().is_some_and(|columns| key.iter().all(|column| columns.contains(column)))
    }
}

impl Test {
    fn new(session: &SessionState, text: &str, schema: &SchemaRef) -> Result<Self> {
        if let Some(names) = unique_columns(text) {
            let position = |name: &String| position_of(schema, name).ok_or_else(|| error!(Plan, "there is no column {name}"));
            let mut columns = names.iter().map(position).collect::<Result<Vec<_>>>()?;
            columns.sort_unstable();
            columns.dedup();
            return Ok(Self::Unique(columns));
        }
        let layout = Layout::unstored(schema);
        let rows = Definition { start: Start::Table("rows".to_owned()), steps: vec![Step::Select(vec![text.into()])] };
        // A condition is remembered as text, which has to mean the same to every process.
        let mut session = session.clone();
        session.config_mut().options_mut().execution.time_zone = None;
        let compiled = with_ample_stack(|| rows.compile(&session, false, &[("rows".to_owned(), layout)], Default::default()));
        let compiled = compiled.map_err(|error| error.without_place("step 1 (select)"))?;
        if !compiled.is_predicate() {
            fail!(Plan, "it has to be one expression that is true or false");
        }
        if let Err(construct) = &compiled.tree {
            fail!(Plan, "it has to say the same of a row on every run, so it cannot hold {construct}");
        }
        Ok(Self::Row(compiled.into()))
    }
}
