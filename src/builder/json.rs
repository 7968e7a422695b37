//! The builder's calls as a JSON document.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Recorded, Trickle};
use crate::definition::{Op, Start};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::options::Options;
use crate::pond::Pond;
use crate::storage::DeltaSourceFields;

const FORMAT: u64 = 1;
const LARGEST: usize = 16 << 20;

/// One pond's trickles, read from JSON or [captured](crate::Catchment::capture), for
/// [`Catchment::run_plan`](crate::Catchment::run_plan).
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
pub struct Plan(Arc<PlanDocument>);

pub(super) type Chain = Vec<Op<Box<Options>>>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanDocument {
    format: u64,
    pond: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    sources: BTreeMap<String, DeltaSourceFields>,
    /// The source tables' columns at the time of capture. They only document the plan: a run does not use them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    schemas: BTreeMap<String, Vec<CapturedColumn>>,
    trickles: Vec<Chain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CapturedColumn {
    name: String,
    /// As Arrow spells it.
    r#type: String,
}

impl CapturedColumn {
    pub(super) fn all(schema: &Schema) -> Vec<Self> {
        schema.fields().iter().map(|field| Self { name: field.name().clone(), r#type: field.data_type().to_string() }).collect()
    }
}

/// A folder of Delta tables that something else writes.
// A plan never changes, and holds only text.
impl std::panic::RefUnwindSafe for PlanDocument {}

impl Plan {
    /// Reads a plan.
    ///
    /// # Errors
    ///
    /// `plan`, naming the place, if it is not JSON, or has an unknown field or a newer `format`; `limit` past 16 MiB.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        if json.len() > LARGEST {
            fail!(Limit, "a plan may take {} MiB; split it, or put its long lists of values in a table", LARGEST >> 20);
        }
        let invalid = |error| Error::caused(ErrorKind::Plan, error).within("the plan is not valid");
        match serde_json::from_str(json).map_err(invalid)? {
            Header { format: FORMAT } => Ok(Self(serde_json::from_str(json).map_err(invalid)?)),
            Header { format } => fail!(Plan, "the plan has format {format}, but this Millpond reads format {FORMAT}"),
        }
    }

    /// The plan as the JSON that [`from_json`](Self::from_json) and `millpond run` read.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.0).expect("a plan's maps have text for keys")
    }

    pub(crate) fn of(pond: &str, Recorded { chains, schemas, folders, .. }: Recorded) -> Self {
        let sources = folders.into_iter().map(|(source, address)| (source, address.into())).collect();
        Self(Arc::new(PlanDocument { format: FORMAT, pond: pond.to_owned(), sources, schemas, trickles: chains }))
    }

    pub(crate) fn pond(&self) -> &str {
        &self.0.pond
    }

    /// The outside sources, by name.
    pub(crate) fn sources(&self) -> &BTreeMap<String, DeltaSourceFields> {
        &self.0.sources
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

/// Replays a chain as builder calls, running each terminal as it comes.
fn chain<'a>(pond: &'a Pond, ops: &'a [Op<Box<Options>>]) -> BoxFuture<'a, Result<Trickle>> {
    async move {
        let with_p = |rows: Trickle, p: Option<f64>| p.into_iter().fold(rows, |rows, p| rows.p(p));
        let (mut rows, ops) = match Op::start(ops)? {
            (Start::Table(table), p, ops) => (with_p(pond.trickle(table), p), ops),
            (Start::Sql(query), p, ops) => (with_p(pond.trickle_sql(query.sql), p), ops),
        };
        for op in ops {
            rows = match op {
                Op::Sql { query, p, .. } => with_p(rows.sql(query), *p),
                Op::Join { with, .. } | Op::UnionAll { with } => {
                    let other = chain(pond, with).await?;
                    rows.then_with(op.step(|_| Ok(other.definition.clone()))?, other)
                }
                Op::Merge(options) | Op::Append(options) => {
                    let Some(table) = &options.table else { fail!(Plan, "a merge or an append needs the field table") };
                    rows.store(table, matches!(op, Op::Append(_)), (**options).clone()).await?.into()
                }
                _ => rows.then(op.step(|_| Err(error!(Plan, "the step has no operand")))?),
            };
        }
        Ok(rows)
    }
    .boxed()
}
