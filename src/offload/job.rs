//! One query to a cluster: the rows of a trickle, or of one of its hidden tables.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::cut::{Cutting, StagePlan};
use crate::definition::{Compiled, Definition, Op};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::operators::Recompute;
use crate::plan::new_session;
use crate::storage::{Access, Batches, Io, Pool, Portable, Scanner, Storage, Stores, Streamed, Table, data_at};
use crate::task::with_ample_stack;
use crate::zset::{Encoded, batch, nullable};

/// A part reads each of its files once, so it caches little more than their footers.
const CACHE_BYTES: usize = 16 << 20;

/// All that a worker is told.
#[derive(Serialize, Deserialize)]
pub(super) struct PartRequest {
    pub(super) root: String,
    pub(super) ops: Vec<Op<()>>,
    pub(super) appends: bool,
    pub(super) f: DateTime<Utc>,
    pub(super) settings: Vec<(String, String)>,
    /// The names of the caller's own functions. A worker must not use a built-in of the same name in their place.
    pub(super) withheld: Vec<String>,
    /// The names of the inputs, which are the first entries of `tables`.
    pub(super) inputs: Vec<String>,
    pub(super) tables: Vec<Portable>,
    /// The position in `tables` of each hidden table, by name.
    pub(super) stored: BTreeMap<String, usize>,
    /// The hidden table to compute. `None` asks for the output.
    pub(super) state: Option<String>,
    pub(super) parts: usize,
    pub(super) digest: String,
}

/// A hash by which two processes check that they have compiled the same plan.
pub(super) fn digest(compiled: &Compiled) -> String {
    let (ours, theirs, plan) = (env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION, compiled.plan.display_indent_schema());
    let text = with_ample_stack(|| format!("{ours} {theirs} {} {plan}", compiled.fingerprint));
    blake3::hash(text.as_bytes()).to_string()
}

pub(super) struct Job {
    /// The encoded `PartRequest`.
    pub(super) bytes: Bytes,
    order: PartRequest,
    /// Each table, with whether the parts of a split stage divide its files among them.
    tables: Vec<(Arc<Table>, bool)>,
    compiled: Compiled,
    pub(super) stages: Vec<StagePlan>,
}

impl PartRequest {
    fn session(&self, runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
        let mut config = SessionConfig::new();
        self.settings.iter().try_for_each(|(key, value)| config.options_mut().set(key, value))?;
        // Parallelism comes from the parts, so one partition is enough, except that a sort-merge join needs two.
        let partitions = if config.options().optimizer.prefer_hash_join { 1 } else { 2 };
        let mut session = new_session(config.with_target_partitions(partitions), runtime);
        for name in &self.withheld {
            drop((session.deregister_udf(name)?, session.deregister_udaf(name)?, session.deregister_udwf(name)?));
        }
        Ok(session)
    }
}

impl Job {
    pub(super) fn open(bytes: Bytes) -> Result<Arc<Self>> {
        let mut order: PartRequest = serde_json::from_slice(&bytes).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
        let tables = order.tables.drain(..).map(Portable::into_table).collect::<Result<Vec<_>>>()?;
        let (definition, session) = (Definition::from_ops(&order.ops)?, order.session(Arc::default())?);
        let inputs = Vec::from_iter(order.inputs.iter().zip(&tables).map(|(name, table)| (name.clone(), table.layout.clone())));
        let is_whole = definition.sources(&session)?.len() == inputs.len() && order.stored.values().all(|&at| at < tables.len());
        if !is_whole || order.parts == 0 {
            fail!(Plan, "the job lacks some of its tables");
        }
        let compiled = with_ample_stack(|| definition.compile(&session, order.appends, &inputs, order.f))?;
        if digest(&compiled) != order.digest {
            fail!(
                Plan,
                "a worker would run another plan; it needs the same build of Millpond, and has none of the caller's functions"
            );
        }
        let cutting = Cutting {
            tables: &tables,
            stored: &order.stored,
            parts: order.parts,
            is_repeatable: compiled.tree.is_ok(),
            stages: vec![],
        };
        let marked = tables.iter().map(|table| (table.clone(), cutting.is_shared_out(table))).collect();
        let stages = with_ample_stack(|| cutting.cut(&compiled.plan, order.state.as_deref()))?;
        Ok(Arc::new(Self { bytes, order, tables: marked, compiled, stages }))
    }

    pub(super) fn parts(&self, stage: usize) -> usize {
        if self.stages[stage].is_split { self.order.parts } else { 1 }
    }

    /// The hidden table whose rows this stage produces, if any. Only the last stage can have one.
    fn state(&self, stage: usize) -> Option<&str> {
        self.order.state.as_deref().filter(|_| stage + 1 == self.stages.len())
    }

    /// A stage's columns, and then the hash of each row's keys.
    pub(super) fn schema(&self, stage: usize) -> SchemaRef {
        let mut states = self.compiled.tree.iter().flat_map(|tree| tree.states());
        let state = states.find(|state| Some(&*state.name) == self.state(stage));
        let rows = state.map_or_else(|| self.stages[stage].schema(), |state| state.schema.clone());
        let types = rows.fields().iter().map(|field| field.data_type()).chain([&DataType::UInt32]);
        nullable(types.enumerate().map(|(at, data_type)| (format!("c{at}"), data_type)))
    }

    /// Runs one part of a stage. `feeds` are that part's rows from each stage that it reads.
    pub(super) async fn run(&self, number: usize, part: usize, feeds: Vec<Batches>, runtime: Arc<RuntimeEnv>) -> Result<Batches> {
        let (stage, session) = (&self.stages[number], self.order.session(runtime)?);
        tracing::info!(stage = number, part, "running a part");
        let limit = match session.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes.saturating_mul(2),
            _ => usize::MAX,
        };
        let homes = Stores { data: data_at(Path::new(&self.order.root), Access::Read).await?, catalog: None, read_only: true };
        let io = Io::reading(Storage::new(homes, Pool::caching(limit, CACHE_BYTES)), session.task_ctx());
        let io = Io { f: self.order.f.timestamp_micros(), ..io };

        let mut inputs = BTreeMap::new();
        for (slot, (table, is_shared_out)) in self.tables.iter().enumerate() {
            let table =
                if stage.is_split && *is_shared_out { Arc::new(table.share(part, self.order.parts)) } else { table.clone() };
            inputs.insert(slot, Scanner::provider(&io.storage, &table));
        }
        for (&feed, rows) in stage.feeds.iter().zip(feeds) {
            let schema = self.stages[feed].schema();
            inputs.insert(self.tables.len() + feed, Streamed::once(schema.clone(), without_hash(rows, schema)).provider()?);
        }
        let recompute = Recompute::stateless(&session, &io, &inputs);
        let rows = match (self.state(number), &self.compiled.tree) {
            (None, _) => recompute.run(&stage.plan).await?,
            (Some(state), Ok(tree)) => recompute.state_rows(&stage.plan, tree, state).await?,
            (Some(state), Err(_)) => return Err(error!(Plan, "the plan has no state {state}")),
        };
        let schema = self.schema(number);
        Ok(rows.map(move |rows| with_hash(&rows?, &schema)).boxed())
    }
}

/// Replaces the shuffle keys with their hash, which is the same on every machine.
fn with_hash(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (columns, keys) = rows.columns().split_at(schema.fields().len() - 1);
    let keys = Encoded::new(keys)?;
    let hashes = UInt32Array::from_iter_values((0..rows.num_rows()).map(|row| crc32fast::hash(keys.row(row))));
    batch(schema, [columns, &[Arc::new(hashes)]].concat(), rows.num_rows())
}

pub(super) fn without_hash(rows: Batches, schema: SchemaRef) -> Batches {
    let trim = move |rows: RecordBatch| {
        batch(&schema, rows.columns().iter().take(schema.fields().len()).cloned().collect(), rows.num_rows())
    };
    rows.map(move |rows| trim(rows?)).boxed()
}
