//! Runs a whole plan on DataFusion, and rebuilds its hidden tables on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::nodes::{renamed, with_inputs};
use parking_lot::Mutex;

use super::{Operator, OperatorNode, StateTable, StateTables, Tree, recompute_any, state_name};
use crate::error::{Result, error};
use crate::plan::{arrow_schema, as_of};
use crate::storage::{Batches, Io, Lanes, Scanner, Table, count_decoded, sorted};
use crate::task::recursive;
use crate::zset::{Order, under};

pub(crate) struct Recompute<'a> {
    pub(crate) session: &'a SessionState,
    pub(crate) io: &'a Io,
    /// The input tables, by slot.
    pub(crate) inputs: &'a BTreeMap<usize, Arc<dyn TableProvider>>,
    /// The plan's operators, whose hidden tables are to be written. `None` writes no hidden table.
    pub(crate) tree: Option<&'a Tree>,
    /// The pond's folder, under which hidden tables go.
    pub(crate) folder: &'a str,
    /// The hidden tables written so far. All are there once the plan's last row has been read.
    pub(crate) states: Arc<Mutex<StateTables>>,
}

impl<'a> Recompute<'a> {
    /// A recompute that writes no hidden table.
    pub(crate) fn stateless(session: &'a SessionState, io: &'a Io, inputs: &'a BTreeMap<usize, Arc<dyn TableProvider>>) -> Self {
        Self { session, io, inputs, tree: None, folder: "", states: Arc::default() }
    }

    pub(crate) async fn run(&self, plan: &LogicalPlan) -> Result<Batches> {
        Ok(self.run_apart(plan).await?.merged())
    }

    /// The rows of each of the plan's partitions.
    pub(crate) async fn run_apart(&self, plan: &LogicalPlan) -> Result<Lanes> {
        self.execute(&self.bind(plan).await?).await
    }

    /// Replaces each input slot with its table, and each node that Millpond runs itself with a scan of that node's rows.
    pub(super) fn bind<'s>(&'s self, plan: &'s LogicalPlan) -> BoxFuture<'s, Result<LogicalPlan>> {
        recursive(async move {
            if let Some(bound) = recompute_any(self, plan).await? {
                return Ok(bound);
            }
            let mut children = Vec::new();
            for child in plan.inputs() {
                children.push(self.bind(child).await?);
            }
            Ok(with_inputs(plan, children)?)
        })
    }

    /// The operator that keeps a plan node's state. `None` if this recompute writes no state.
    pub(super) fn operator_of<O: Operator>(&self, plan: &LogicalPlan) -> Result<Option<&'a O>> {
        let keeper = |tree: &'a Tree| tree.keeper_of(&state_name(plan)).and_then(OperatorNode::is);
        self.tree.map(|tree| keeper(tree).ok_or_else(|| error!(Internal, "{} has no operator", plan.display()))).transpose()
    }

    /// A scan of a node's hidden table. The table is first written from `rows`, unless an equal node has already written it.
    pub(super) async fn stored(
        &self,
        plan: &LogicalPlan,
        state: &StateTable,
        rows: impl Future<Output = Result<Batches>>,
    ) -> Result<LogicalPlan> {
        in_place_of(plan, Scanner::provider(&self.io.storage, &self.store(state, rows).await?))
    }

    pub(super) async fn store(&self, state: &StateTable, rows: impl Future<Output = Result<Batches>>) -> Result<Arc<Table>> {
        if let Some(written) = self.states.lock().get(&state.name) {
            return Ok(written.clone());
        }
        let table = state.store(self.io, self.folder, rows.await?).await?;
        self.states.lock().insert(state.name.clone(), table.clone());
        Ok(table)
    }

    /// The rows of the hidden table `name`, from the last stage of the job that builds it.
    pub(crate) async fn state_rows(&self, stage: &LogicalPlan, tree: &Tree, name: &str) -> Result<Batches> {
        let keeper = tree.keeper_of(name).ok_or_else(|| error!(Plan, "the plan has no state {name}"))?;
        keeper.operator.state_from_stage(self, stage, name).await
    }

    /// The rows of a node's only input, with this schema.
    pub(super) async fn input(&self, plan: &LogicalPlan, schema: &SchemaRef) -> Result<Batches> {
        let (rows, schema) = (self.run(plan.inputs()[0]).await?, schema.clone());
        Ok(rows.map(move |rows| rows.and_then(|rows| under(&schema, &rows))).boxed())
    }

    pub(super) async fn sorted(&self, plan: &LogicalPlan, order: &Order, fetch: Option<usize>) -> Result<Batches> {
        let schema = arrow_schema(plan.inputs()[0].schema());
        Ok(sorted(self.io, &schema, self.input(plan, &schema).await?, order, fetch))
    }

    /// Runs a bound plan without optimising it again.
    pub(super) async fn execute(&self, plan: &LogicalPlan) -> Result<Lanes> {
        self.start(self.physical(plan, self.session).await?)
    }

    /// DataFusion's operators for a bound plan, with the clock at the run's time.
    pub(super) async fn physical(&self, plan: &LogicalPlan, session: &SessionState) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(session.query_planner().create_physical_plan(&as_of(plan, self.io.f)?, session).await?)
    }

    pub(super) fn start(&self, physical: Arc<dyn ExecutionPlan>) -> Result<Lanes> {
        // Each partition of a scan then keeps to its own range of the files, and so of their key.
        let config = self.session.config().clone().set_bool("datafusion.execution.enable_file_stream_work_stealing", false);
        let context = TaskContext::from(self.session).with_session_config(config);
        let (lanes, io) = (execute_stream_partitioned(physical.clone(), context.into())?, self.io.clone());
        let shared = Arc::new((physical, io));
        let counting = |rows: SendableRecordBatchStream| {
            let shared = shared.clone();
            // The last lane to end does the counting.
            let count = async move { Arc::into_inner(shared).map(|(physical, io)| io.count_read(rows_scanned(&physical))) };
            rows.err_into().chain(stream::once(count).filter_map(|_| async { None })).boxed()
        };
        Ok(Lanes(lanes.into_iter().map(counting).collect()))
    }
}

fn rows_scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.children() {
        children if children.is_empty() => {
            let rows = plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0);
            count_decoded(plan.as_ref(), rows);
            rows
        }
        children => children.into_iter().map(rows_scanned).sum(),
    }
}

/// A scan of `rows` to replace the node `plan`, whose columns are the leading ones of `rows`.
pub(super) fn in_place_of(plan: &LogicalPlan, rows: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    let width = plan.schema().fields().len();
    let columns = (rows.schema().fields().len() > width).then(|| (0..width).collect());
    Ok(renamed(LogicalPlanBuilder::scan("rows", provider_as_source(rows), columns)?.build()?, plan.schema())?)
}
