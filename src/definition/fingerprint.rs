//! Notices a changed definition.
//!
//! It covers what the author wrote, not DataFusion's plan, so an upgrade recomputes nothing. SQL counts as parsed:
//! its spacing, comments and the case of its keywords do not matter. Changing this encoding recomputes every table.

use serde_json::{Value, json};

use super::arguments::Written;
use super::expression::parse_list;
use super::{Definition, Expression, Step};
use crate::error::Result;

impl Definition {
    pub(super) fn fingerprint(&self) -> Result<String> {
        Ok(blake3::hash(self.canonical()?.to_string().as_bytes()).to_hex()[..32].to_owned())
    }

    /// Arrays only, since the order of an object's keys depends on how `serde_json` was built.
    fn canonical(&self) -> Result<Value> {
        let mut steps = vec![json!(self.source)];
        for step in &self.steps {
            let arguments = match step {
                Step::Alias(name) => json!(name),
                Step::Join { how, other, on } => json!([how, other.canonical()?, on]),
                Step::Filter(predicate) => text(predicate)?,
                Step::Mutate(columns) => {
                    columns.iter().map(|(name, value)| Ok(json!([name, text(value)?]))).collect::<Result<_>>()?
                }
                Step::Select(list) => list.iter().map(text).collect::<Result<_>>()?,
                Step::Aggregate { by, metrics } => {
                    json!([
                        by,
                        metrics.iter().map(|metric| json!([metric.name(), metric.kind(), metric.columns])).collect::<Value>()
                    ])
                }
            };
            steps.push(json!([step.name(), arguments]));
        }
        Ok(steps.into())
    }
}

fn text(expression: &Expression) -> Result<Value> {
    Ok(match &expression.0 {
        Written::Sql(sql) => parse_list(sql)?.iter().map(ToString::to_string).collect(),
        // `Display` leaves out some parentheses, so that two different expressions can read the same.
        Written::Expr(expr) => super::expression::outline(expr)?.into(),
    })
}
