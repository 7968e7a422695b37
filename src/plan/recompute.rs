//! Runs a whole plan on DataFusion, and rebuilds its hidden tables on the way.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::accumulate::Accumulate;
use super::aggregate::{Aggregate, calls_of, row_count};
use super::columns::{arrow_schema, renamed};
use super::extension::Own;
use super::hidden::{Hidden, state_name};
use super::input::input_of;
use super::pass::States;
use super::rewrite::reads_an_input;
use super::top::Top;
use super::tree::{Operator, Tree};
use super::window::Window;
use crate::error::Result;
use crate::storage::{Batches, Edit, Io, Layout, Snapshot, Streamed, Table, Unmatched, one_batch};
use crate::task::recursive;
use crate::zset::{Order, batch};

pub(crate) struct Recompute<'a> {
    pub(crate) session: &'a SessionState,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [Arc<Table>],
    /// The plan's operators, if it has any and so needs state.
    pub(crate) tree: Option<&'a Tree>,
    /// The pond's folder, under which hidden tables go.
    pub(crate) folder: &'a str,
    /// As they are written. They are complete once the plan's last row has been read.
    pub(crate) states: Arc<Mutex<States>>,
}

impl Recompute<'_> {
    pub(crate) async fn run(&self, plan: &LogicalPlan) -> Result<Batches> {
        self.execute(&self.bind(plan).await?).await
    }

    /// Puts tables in the plan's slots, and in place of each node that Millpond runs itself.
    fn bind<'s>(&'s self, plan: &'s LogicalPlan) -> BoxFuture<'s, Result<LogicalPlan>> {
        recursive(async move {
            let (rows, is_stored) = match (plan, self.tree) {
                _ if let Some(accumulate) = Accumulate::new(plan)? => (self.accumulate(plan, accumulate).await?, false),
                _ if let Some(window) = Window::new(plan, self.session)? => {
                    let (schema, rows) = (window.schema.clone(), self.sorted(plan, &window.order, None).await?);
                    (Streamed::once(schema, window.stream(self.io.clone(), rows)).provider()?, false)
                }
                _ if let Some(top) = Top::new(plan)? => (self.top(plan, &top).await?, false),
                (LogicalPlan::Aggregate(_) | LogicalPlan::Extension(_), Some(tree)) => (self.stored(plan, tree).await?, true),
                (LogicalPlan::TableScan(scan), _) if let Some(input) = input_of(scan) => {
                    let source = provider_as_source(Snapshot::provider(&self.io.storage, &self.inputs[input]));
                    return Ok(LogicalPlan::TableScan(logical::TableScan { source, ..scan.clone() }));
                }
                _ if let Some(Own { input, .. }) = Own::of(plan) => return self.bind(input).await,
                _ => return self.bind_children(plan).await,
            };
            let columns = is_stored.then(|| (0..plan.schema().fields().len()).collect());
            Ok(renamed(LogicalPlanBuilder::scan("rows", provider_as_source(rows), columns)?.build()?, plan.schema())?)
        })
    }

    async fn bind_children(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let mut children = Vec::new();
        for child in plan.inputs() {
            children.push(self.bind(child).await?);
        }
        let mut children = children.into_iter();
        Ok(plan.clone().map_children(|child| Ok(Transformed::yes(children.next().unwrap_or(child))))?.data)
    }

    /// A node whose rows are the first columns of its hidden table, which is written unless an equal node has done so.
    async fn stored(&self, plan: &LogicalPlan, tree: &Tree) -> Result<Arc<dyn TableProvider>> {
        let name = state_name(plan);
        let written = self.states.lock().get(&name).cloned();
        let mut operators = tree.nodes.iter().map(|node| &node.operator);
        let table = match (written, plan, operators.find(|operator| operator.state().is_some_and(|state| state.name == name))) {
            (Some(table), ..) => table,
            (_, LogicalPlan::Aggregate(aggregate), Some(Operator::Aggregate(operator))) => {
                self.store(&operator.state, self.aggregate(aggregate, operator).await?).await?
            }
            (_, _, Some(Operator::Stored(_, state))) => {
                // Beneath rows that never change there are no operators, and so no states.
                let beneath =
                    Recompute { tree: self.tree.filter(|_| reads_an_input(plan)), states: self.states.clone(), ..*self };
                self.store(state, beneath.input(plan, &state.schema).await?).await?
            }
            _ => return Err(internal_datafusion_err!("{} has no operator", plan.display()).into()),
        };
        Ok(Snapshot::provider(&self.io.storage, &table))
    }

    fn empty(&self, state: &Hidden) -> Arc<Table> {
        let key = state.key.map(|len| (0..len).collect());
        Arc::new(Table::create(Layout::hidden(self.folder, key, state.schema.clone()), self.io))
    }

    async fn store(&self, state: &Hidden, rows: Batches) -> Result<Arc<Table>> {
        let empty = self.empty(state);
        let table = self.io.reconcile(&empty, empty.layout.key.clone(), rows, Unmatched::Removed).await?.table;
        self.states.lock().insert(state.name.clone(), table.clone());
        Ok(table)
    }

    /// The rows of an aggregate's hidden table.
    async fn aggregate(&self, aggregate: &logical::Aggregate, operator: &Aggregate) -> Result<Batches> {
        let (count, calls) = (row_count()?, calls_of(aggregate).unwrap_or_default());
        let calls = std::iter::once((&count, &[][..])).chain(calls.iter().map(|call| (call.udaf, call.arguments))).enumerate();
        let states =
            calls.map(|(at, (udaf, arguments))| udaf.giving_state().call(arguments.to_vec()).alias(format!("state {at}")));
        let (states, input) = (states.collect(), self.bind(&aggregate.input).await?);
        let folding = LogicalPlan::Aggregate(logical::Aggregate::try_new(input.into(), aggregate.group_expr.clone(), states)?);
        let (groups, operator) = (operator.groups, operator.clone());
        let state_rows =
            move |rows: RecordBatch| operator.state_rows(&rows.columns()[..groups], &rows.columns()[groups..], rows.num_rows());
        Ok(self.execute(&folding).await?.map(move |rows| state_rows(rows?)).boxed())
    }

    /// Folds the rows as they stream past, and writes each group's state as the group ends.
    async fn accumulate(&self, plan: &LogicalPlan, operator: Accumulate) -> Result<Arc<dyn TableProvider>> {
        let (schema, rows) = (operator.schema.clone(), self.sorted(plan, &operator.whole_order(), None).await?);
        let edit = self.tree.map(|_| Edit::new(self.io, &self.empty(&operator.state)));
        let start = (rows, RecordBatch::new_empty(operator.state.schema.clone()), edit, operator, self.states.clone());
        let folded = stream::try_unfold(start, |(mut rows, mut open, mut edit, operator, states)| async move {
            let Some(piece) = rows.try_next().await? else {
                if let Some(mut edit) = edit {
                    edit.add(open, |_| false).await?;
                    let table = edit.finish().await?.table;
                    states.lock().insert(operator.state.name, table);
                }
                return Ok(None);
            };
            let (results, ended) = operator.advance_piece(&piece, &mut open)?;
            if let Some(edit) = &mut edit {
                edit.add(ended, |_| false).await?;
            }
            Ok(Some((results, (rows, open, edit, operator, states))))
        });
        Streamed::once(schema, folded.boxed()).provider()
    }

    async fn top(&self, plan: &LogicalPlan, top: &Top) -> Result<Arc<dyn TableProvider>> {
        // DataFusion sets aside room for a limited sort at once.
        const MOST_FETCHED: usize = 1 << 20;
        let fetch = (top.capacity() < MOST_FETCHED).then(|| top.capacity() + 1);
        let leaders = top.leaders(&self.io.collect(&top.schema, self.sorted(plan, &top.order, fetch).await?).await?, false)?;
        if self.tree.is_some() {
            self.store(&top.state, one_batch(top.state_rows(&leaders)?)).await?;
        }
        Ok(Arc::new(MemTable::try_new(top.schema.clone(), vec![vec![top.output(&leaders)]])?))
    }

    /// The rows of a node's only input, with this schema.
    async fn input(&self, plan: &LogicalPlan, schema: &SchemaRef) -> Result<Batches> {
        let (rows, schema) = (self.run(plan.inputs()[0]).await?, schema.clone());
        Ok(rows.map(move |rows| rows.and_then(|rows| batch(&schema, rows.columns().to_vec(), rows.num_rows()))).boxed())
    }

    async fn sorted(&self, plan: &LogicalPlan, order: &Order, fetch: Option<usize>) -> Result<Batches> {
        let schema = arrow_schema(plan.inputs()[0].schema());
        Ok(self.io.sorted(&schema, self.input(plan, &schema).await?, order, fetch))
    }

    /// The plan is optimised already, and another round would undo its barriers.
    async fn execute(&self, plan: &LogicalPlan) -> Result<Batches> {
        let physical = self.session.query_planner().create_physical_plan(plan, self.session).await?;
        let (rows, io) = (execute_stream(physical.clone(), self.session.task_ctx())?, self.io.clone());
        let count_rows_read = stream::once(async move { io.count_read(rows_scanned(&physical)) }).filter_map(|()| async { None });
        Ok(rows.err_into().chain(count_rows_read).boxed())
    }
}

fn rows_scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.children() {
        children if children.is_empty() => plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0),
        children => children.into_iter().map(rows_scanned).sum(),
    }
}
