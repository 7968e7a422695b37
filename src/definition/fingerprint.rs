//! The fingerprint of a definition, by which a change to it is detected.
//!
//! It covers what the author wrote, not DataFusion's plan, so a change of optimiser leaves it as it is. SQL is hashed as parsed:
//! its spacing, comments and the case of its keywords do not matter. Changing this encoding recomputes every table.

use datafusion::execution::SessionState;
use millpond_sql::{parse_list, parse_order};
use serde_json::{Value, json};

use super::expression::outline;
use super::{Definition, Start, Step};
use crate::arguments::{Expression, ExpressionSource, Sort};
use crate::error::Result;
use crate::{acc, agg};

impl Definition {
    pub(crate) fn fingerprint(&self, session: &SessionState, appends: bool) -> Result<String> {
        // These two settings change what some SQL means without changing its types.
        let (zone, nulls) =
            (&session.config_options().execution.time_zone, &session.config_options().sql_parser.default_null_ordering);
        Ok(blake3::hash(json!([self.canonical(session)?, appends, zone, nulls]).to_string().as_bytes()).to_hex()[..32].to_owned())
    }

    /// A stored view's definition, without the columns that its inputs had when it was created.
    pub(crate) fn over_any_columns(mut self) -> Self {
        if let Start::Sql(text) = &mut self.start {
            text.forget_columns();
        }
        self
    }

    /// The JSON uses only arrays, since the order of an object's keys depends on how `serde_json` was built.
    fn canonical(&self, session: &SessionState) -> Result<Value> {
        let mut steps = vec![match &self.start {
            Start::Table(name) => json!(name),
            Start::Sql(sql) => json!([sql.canonical(session)?]),
        }];
        for step in &self.steps {
            let arguments = match step {
                Step::Alias(name) | Step::Pipe(name) => json!(name),
                Step::Join { how, other, on } => json!([how, other.canonical(session)?, on]),
                Step::Filter(predicate) => json!(text(predicate)?),
                Step::Mutate(columns) => {
                    columns.iter().map(|(name, value)| Ok(json!([name, text(value)?]))).collect::<Result<_>>()?
                }
                Step::Select(list) => json!(list.iter().map(text).collect::<Result<Vec<_>>>()?.concat()),
                Step::Aggregate { along, by, metrics } => json!([along, by, metrics.iter().map(metric).collect::<Value>()]),
                Step::Accumulate { along, by, metrics } => {
                    json!([along, by, metrics.iter().map(acc::Metric::canonical).collect::<Value>()])
                }
                Step::Sql(sql) => sql.canonical(session)?,
                Step::Distinct => Value::Null,
                Step::UnionAll(other) => other.canonical(session)?,
                Step::Top { n, order } => json!([n, order.iter().map(sort).collect::<Result<Vec<_>>>()?.concat()]),
            };
            steps.push(json!([step.name(), arguments]));
        }
        Ok(steps.into())
    }
}

fn metric(metric: &agg::Metric) -> Value {
    let running = metric.running.as_ref().map(acc::Metric::canonical);
    json!([metric.name(), metric.kind(), metric.columns, metric.is_population, running])
}

fn sort(sort: &Sort) -> Result<Vec<Value>> {
    Ok(match sort {
        Sort::Sql(sql) => parse_order(sql)?.iter().map(|item| item.to_string().into()).collect(),
        Sort::Expr(sort) => vec![json!([outline(&sort.expr)?, sort.asc, sort.nulls_first])],
    })
}

/// One item for each member of a select list, so that it does not matter how the list was split into strings.
fn text(expression: &Expression) -> Result<Vec<Value>> {
    Ok(match &expression.0 {
        ExpressionSource::Sql(sql) => parse_list(sql)?.iter().map(|item| item.to_string().into()).collect(),
        // `Display` leaves out some parentheses, so that two different expressions can read the same.
        ExpressionSource::Expr(expr) => vec![outline(expr)?.into()],
    })
}
