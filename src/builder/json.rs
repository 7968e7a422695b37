//! The builder's calls as a JSON document.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;

use super::Trickle;
use crate::agg::Metric;
use crate::definition::How;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::pond::Pond;

const FORMAT: u64 = 1;

/// One pond's trickles, read from JSON, for [`Catchment::run_plan`](crate::Catchment::run_plan).
///
/// ```
/// let plan = millpond::Plan::from_json(r#"{"format": 1, "pond": "marts", "trickles": [[
///     {"op": "source", "table": "shop.line"},
///     {"op": "aggregate", "by": ["day"], "metrics": [{"name": "lines", "kind": "count"}]},
///     {"op": "merge", "table": "daily"}
/// ]]}"#)?;
/// # Ok::<(), millpond::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan(Arc<Document>);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: u64,
    pond: String,
    trickles: Vec<Vec<Op>>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
enum Op {
    Source { table: String, p: Option<f64> },
    Alias { name: String },
    Join { with: Vec<Op>, on: Vec<(String, String)>, how: Option<How> },
    Filter { predicate: String },
    Mutate { columns: Vec<(String, String)> },
    Select { list: String },
    Aggregate { by: Vec<String>, metrics: Vec<JsonMetric> },
    Merge(Merge),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonMetric {
    name: String,
    kind: String,
    #[serde(default)]
    columns: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Merge {
    table: String,
    pk: Option<Vec<String>>,
    keyless: Option<bool>,
    strict: Option<bool>,
    ivm: Option<bool>,
    key_filter: Option<bool>,
}

impl Plan {
    /// Reads a plan.
    ///
    /// # Errors
    ///
    /// `plan`, naming the place, if it is not JSON, or has an unknown field or a newer `format`.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let invalid = |error| Error::caused(ErrorKind::Plan, error).within("the plan is not valid");
        match serde_json::from_str(json).map_err(invalid)? {
            Header { format: FORMAT } => Ok(Self(serde_json::from_str(json).map_err(invalid)?)),
            Header { format } => fail!(Plan, "the plan has format {format}, but this Millpond reads format {FORMAT}"),
        }
    }

    pub(crate) fn pond(&self) -> &str {
        &self.0.pond
    }

    pub(crate) async fn execute(&self, pond: &Pond) -> Result<()> {
        for (number, ops) in self.0.trickles.iter().enumerate() {
            if !matches!(ops.last(), Some(Op::Merge(_))) {
                fail!(Plan, "trickle {} does not end with a merge, so it would store nothing", number + 1);
            }
            let _stored = chain(pond, ops).await?;
        }
        Ok(())
    }
}

/// Makes a chain's calls, running each terminal as it comes.
fn chain<'a>(pond: &'a Pond, ops: &'a [Op]) -> BoxFuture<'a, Result<Trickle>> {
    async move {
        let Some((Op::Source { table, p }, ops)) = ops.split_first() else { fail!(Plan, "a chain starts with a source") };
        let mut rows = p.map_or_else(|| pond.trickle(table), |p| pond.trickle(table).p(p));
        for op in ops {
            rows = match op {
                Op::Source { table, .. } => fail!(Plan, "the source {table} is not first in its chain; join it"),
                Op::Alias { name } => rows.alias(name),
                Op::Join { with, on, how } => rows.join_as(how.unwrap_or_default(), chain(pond, with).await?, on.clone()),
                Op::Filter { predicate } => rows.filter(predicate.as_str()),
                Op::Mutate { columns } => rows.mutate(columns.iter().cloned()),
                Op::Select { list } => rows.select(list.as_str()),
                Op::Aggregate { by, metrics } => {
                    let metric = |json: &JsonMetric| Ok(Metric::named(&json.kind, json.columns.clone())?.alias(&json.name));
                    rows.aggregate(by.clone(), metrics.iter().map(metric).collect::<Result<Vec<_>>>()?)
                }
                Op::Merge(merge) => merge.terminal(&rows)?.await?.into(),
            };
        }
        Ok(rows)
    }
    .boxed()
}

impl Merge {
    fn terminal(&self, rows: &Trickle) -> Result<super::Merge> {
        let terminal = rows.merge(&self.table).ivm(self.ivm != Some(false)).key_filter(self.key_filter != Some(false));
        let terminal = if self.strict == Some(true) { terminal.strict() } else { terminal };
        Ok(match (&self.pk, self.keyless == Some(true)) {
            (Some(_), true) => fail!(Plan, "{} cannot both have a pk and be keyless", self.table),
            (Some(pk), false) => terminal.pk(pk.clone()),
            (None, true) => terminal.keyless(),
            (None, false) => terminal,
        })
    }
}
