//! A condition bound to a schema's columns. A table stores its conditions as text.

use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use millpond_sql::unique_columns;

use crate::definition::{Compiled, Definition, Start, Step};
use crate::error::{Result, error, fail};
use crate::plan::unrepeatable_call;
use crate::storage::{Layout, position_of};
use crate::task::with_ample_stack;

pub(crate) struct BoundCondition {
    pub(crate) text: String,
    pub(super) test: Test,
    /// Whether it is one of SQL's constraints, under which rows with a NULL are not the same.
    pub(crate) is_declared: bool,
    /// For a `NOT NULL`: its column.
    pub(super) filled: Option<usize>,
}

pub(super) enum Test {
    /// A plan whose one column is the predicate.
    Row(Box<Compiled>),
    Unique(Vec<usize>),
}

impl BoundCondition {
    pub(crate) fn new(session: &SessionState, text: &str, schema: &SchemaRef) -> Result<Self> {
        let test = Test::new(session, text, schema).map_err(|error| error.within(format_args!("the condition {text}")))?;
        Ok(Self { text: text.to_owned(), test, is_declared: false, filled: None })
    }

    pub(crate) fn unique(&self) -> Option<&[usize]> {
        if let Test::Unique(columns) = &self.test { Some(columns) } else { None }
    }

    /// Whether the condition is implied by `key` being unique.
    pub(crate) fn follows_from(&self, key: &[usize]) -> bool {
        self.unique().is_some_and(|columns| key.iter().all(|column| columns.contains(column)))
    }

    /// How a message names it.
    pub(super) fn label(&self) -> String {
        format!("the {} {}", if self.is_declared { "constraint" } else { "condition" }, self.text)
    }
}

impl Test {
    pub(super) fn new(session: &SessionState, text: &str, schema: &SchemaRef) -> Result<Self> {
        if let Some(names) = unique_columns(text) {
            let position = |name: &String| position_of(schema, name).ok_or_else(|| error!(Plan, "there is no column {name}"));
            let mut columns = names.iter().map(position).collect::<Result<Vec<_>>>()?;
            columns.sort_unstable();
            columns.dedup();
            return Ok(Self::Unique(columns));
        }
        let layout = Layout::unstored(schema);
        let rows = Definition { start: Start::Table("rows".to_owned()), steps: vec![Step::Select(vec![text.into()])] };
        // A condition is stored as text, which has to mean the same in every process, whatever its time zone.
        let mut session = session.clone();
        session.config_mut().options_mut().execution.time_zone = None;
        let compiled = with_ample_stack(|| rows.compile(&session, false, &[("rows".to_owned(), layout)], Default::default()));
        let compiled = compiled.map_err(|error| error.without_place("step 1 (select)"))?;
        if !compiled.is_predicate() {
            fail!(Plan, "it has to be one expression that is true or false");
        }
        let call = unrepeatable_call(&compiled.written)?.map(|function| format!("the function {function}()"));
        if let Some(construct) = call.as_ref().or(compiled.tree.as_ref().err()) {
            fail!(Plan, "it has to be deterministic, so it cannot contain {construct}");
        }
        Ok(Self::Row(compiled.into()))
    }
}
