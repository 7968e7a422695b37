//! The builder's calls as a JSON document.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;

use super::Trickle;
use super::stored::{Kind, Terminal};
use crate::acc::{self, Parameters};
use crate::agg;
use crate::definition::How;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::pond::Pond;
use crate::run::KeyChoice;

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
    #[serde(default)]
    sources: BTreeMap<String, Outside>,
    trickles: Vec<Vec<Op>>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
enum Op {
    Source { table: String, p: Option<f64> },
    Sql { query: String, p: Option<f64> },
    Alias { name: String },
    Join { with: Vec<Op>, on: Vec<(String, String)>, how: Option<How> },
    Filter { predicate: String },
    Mutate { columns: Vec<(String, String)> },
    Select { list: String },
    Aggregate { by: Vec<String>, metrics: Vec<JsonMetric> },
    Accumulate { along: Vec<String>, by: Vec<String>, metrics: Vec<JsonMetric> },
    Distinct {},
    UnionAll { with: Vec<Op> },
    Top { n: usize, order: String },
    Merge(Box<Terminal>),
    Append(Box<Terminal>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonMetric {
    name: String,
    kind: String,
    #[serde(default)]
    columns: Vec<String>,
    #[serde(default)]
    population: bool,
    n: Option<usize>,
    kernel: Option<Vec<f64>>,
    alpha: Option<f64>,
    lam: Option<f64>,
}

/// A folder of Delta tables that something else writes.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Outside {
    delta: String,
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

    /// The name and the address of each folder of outside tables.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.sources.iter().map(|(source, outside)| (source, &outside.delta))
    }

    pub(crate) async fn execute(&self, pond: &Pond) -> Result<()> {
        for (number, ops) in self.0.trickles.iter().enumerate() {
            if !matches!(ops.last(), Some(Op::Merge(_) | Op::Append(_))) {
                fail!(Plan, "trickle {} does not end with a merge or an append, so it would store nothing", number + 1);
            }
            let _stored = chain(pond, ops).await?;
        }
        Ok(())
    }
}

/// Makes a chain's calls, running each terminal as it comes.
fn chain<'a>(pond: &'a Pond, ops: &'a [Op]) -> BoxFuture<'a, Result<Trickle>> {
    async move {
        let with_p = |rows: Trickle, p: &Option<f64>| p.map_or(rows.clone(), |p| rows.p(p));
        let (mut rows, ops) = match ops.split_first() {
            Some((Op::Source { table, p }, ops)) => (with_p(pond.trickle(table), p), ops),
            Some((Op::Sql { query, p }, ops)) => (with_p(pond.trickle_sql(query), p), ops),
            _ => fail!(Plan, "a chain starts with a source or with sql"),
        };
        for op in ops {
            rows = match op {
                Op::Source { table, .. } => fail!(Plan, "the source {table} is not first in its chain; join it"),
                Op::Sql { query, p } => with_p(rows.sql(query), p),
                Op::Alias { name } => rows.alias(name),
                Op::Join { with, on, how } => rows.join_as(how.unwrap_or_default(), chain(pond, with).await?, on.clone()),
                Op::Filter { predicate } => rows.filter(predicate.as_str()),
                Op::Mutate { columns } => rows.mutate(columns.iter().cloned()),
                Op::Select { list } => rows.select(list.as_str()),
                Op::Aggregate { by, metrics } => {
                    rows.aggregate(by.clone(), metrics.iter().map(JsonMetric::total).collect::<Result<Vec<_>>>()?)
                }
                Op::Accumulate { along, by, metrics } => rows
                    .along(along.clone())
                    .accumulate(by.clone(), metrics.iter().map(JsonMetric::running).collect::<Result<Vec<_>>>()?),
                Op::Distinct {} => rows.distinct(),
                Op::UnionAll { with } => rows.union_all(chain(pond, with).await?),
                Op::Top { n, order } => rows.top(*n, order.as_str()),
                Op::Merge(terminal) => store(&rows, Kind::Merge, terminal).await?,
                Op::Append(terminal) => store(&rows, Kind::Append, terminal).await?,
            };
        }
        Ok(rows)
    }
    .boxed()
}

impl JsonMetric {
    fn parameters(&self) -> Parameters {
        Parameters { n: self.n, kernel: self.kernel.clone(), alpha: self.alpha, lam: self.lam }
    }

    fn total(&self) -> Result<agg::Metric> {
        let metric = agg::Metric::named(&self.kind, self.columns.clone())?.alias(&self.name);
        if let Some((name, _)) = self.parameters().given().first() {
            fail!(Plan, "the metric {} takes no {name}", self.kind);
        }
        Ok(if self.population { metric.population() } else { metric })
    }

    fn running(&self) -> Result<acc::Metric> {
        if self.population {
            fail!(Plan, "the running metric {} takes no population", self.kind);
        }
        Ok(acc::Metric::named(&self.kind, self.columns.clone(), self.parameters())?.alias(&self.name))
    }
}

async fn store(rows: &Trickle, kind: Kind, terminal: &Terminal) -> Result<Trickle> {
    let Some(table) = &terminal.table else { fail!(Plan, "a merge or an append needs the field table") };
    Ok(terminal.store(rows, kind, table, KeyChoice::Unstated).await?.into())
}
