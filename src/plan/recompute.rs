//! Runs a whole plan on DataFusion, and rebuilds its hidden tables on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::nodes::{renamed, with_inputs};
use parking_lot::Mutex;

use super::accumulate::Accumulate;
use super::aggregate::{Aggregate, folding};
use super::columns::arrow_schema;
use super::extension::Own;
use super::hidden::{Hidden, state_name};
use super::input::input_of;
use super::pass::States;
use super::rewrite::reads_an_input;
use super::top::{Leaders, Top};
use super::tree::{Operator, Tree};
use super::window::Window;
use crate::error::Result;
use crate::storage::{Batches, Edit, Io, Snapshot, Streamed, Table, one_batch};
use crate::task::recursive;
use crate::zset::{Order, under};

pub(crate) struct Recompute<'a> {
    pub(crate) session: &'a SessionState,
    pub(crate) io: &'a Io,
    /// By slot.
    pub(crate) inputs: &'a BTreeMap<usize, Arc<dyn TableProvider>>,
    /// The plan's operators, if it has any and so needs state.
    pub(crate) tree: Option<&'a Tree>,
    /// The pond's folder, under which hidden tables go.
    pub(crate) folder: &'a str,
    /// As they are written. They are complete once the plan's last row has been read.
    pub(crate) states: Arc<Mutex<States>>,
}

impl<'a> Recompute<'a> {
    /// One that writes no hidden table.
    pub(crate) fn stateless(session: &'a SessionState, io: &'a Io, inputs: &'a BTreeMap<usize, Arc<dyn TableProvider>>) -> Self {
        Self { session, io, inputs, tree: None, folder: "", states: Arc::default() }
    }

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
                (LogicalPlan::TableScan(scan), _) if let Some(input) = input_of(scan).and_then(|slot| self.inputs.get(&slot)) => {
                    let source = provider_as_source(input.clone());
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
        Ok(with_inputs(plan, children)?)
    }

    /// A node whose rows are the first columns of its hidden table, which is written unless an equal node has done so.
    async fn stored(&self, plan: &LogicalPlan, tree: &Tree) -> Result<Arc<dyn TableProvider>> {
        let name = state_name(plan);
        let written = self.states.lock().get(&name).cloned();
        let table = match (written, plan, tree.keeper_of(&name)) {
            (Some(table), ..) => table,
            (_, LogicalPlan::Aggregate(aggregate), Some(Operator::Aggregate(operator))) => {
                let states = folding(aggregate, self.bind(&aggregate.input).await?)?;
                self.store(&operator.state, finished(self.execute(&states).await?, operator)).await?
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

    async fn store(&self, state: &Hidden, rows: Batches) -> Result<Arc<Table>> {
        let table = state.store(self.io, self.folder, rows).await?;
        self.states.lock().insert(state.name.clone(), table.clone());
        Ok(table)
    }

    /// Rows of one of a tree's hidden tables, from the last stage that was cut for it.
    pub(crate) async fn state_rows(&self, plan: &LogicalPlan, tree: &Tree, name: &str) -> Result<Batches> {
        match tree.keeper_of(name) {
            Some(Operator::Aggregate(operator)) => Ok(finished(self.run(plan).await?, operator)),
            Some(Operator::Accumulate(_, operator)) => {
                let rows = self.sorted(plan, &operator.whole_order(), None).await?;
                Ok(operator.clone().stream(rows).map_ok(|(_, ended)| ended).boxed())
            }
            Some(Operator::Top(_, top)) => Ok(one_batch(top.state_rows(&self.leaders(plan, top).await?)?)),
            _ => self.run(plan).await,
        }
    }

    /// Folds the rows as they stream past, and writes each group's state as the group ends.
    async fn accumulate(&self, plan: &LogicalPlan, operator: Accumulate) -> Result<Arc<dyn TableProvider>> {
        let (schema, rows) = (operator.schema.clone(), self.sorted(plan, &operator.whole_order(), None).await?);
        let edit = self.tree.map(|_| Edit::new(self.io, &operator.state.empty(self.io, self.folder)));
        let start = (operator.state.name.clone(), operator.stream(rows), edit, self.states.clone());
        let folded = stream::try_unfold(start, |(name, mut rows, mut edit, states)| async move {
            let Some((results, ended)) = rows.try_next().await? else {
                if let Some(edit) = edit {
                    let table = edit.finish().await?.table;
                    states.lock().insert(name, table);
                }
                return Ok(None);
            };
            if let Some(edit) = &mut edit {
                edit.add(ended, |_| false).await?;
            }
            Ok(Some((results, (name, rows, edit, states))))
        });
        Streamed::once(schema, folded.boxed()).provider()
    }

    async fn top(&self, plan: &LogicalPlan, top: &Top) -> Result<Arc<dyn TableProvider>> {
        let leaders = self.leaders(plan, top).await?;
        if self.tree.is_some() {
            self.store(&top.state, one_batch(top.state_rows(&leaders)?)).await?;
        }
        Ok(Arc::new(MemTable::try_new(top.schema.clone(), vec![vec![top.output(&leaders)]])?))
    }

    async fn leaders(&self, plan: &LogicalPlan, top: &Top) -> Result<Leaders> {
        // DataFusion sets aside room for a limited sort at once.
        const MOST_FETCHED: usize = 1 << 20;
        let fetch = (top.capacity() < MOST_FETCHED).then(|| top.capacity() + 1);
        top.leaders(&self.io.collect(&top.schema, self.sorted(plan, &top.order, fetch).await?).await?, false)
    }

    /// The rows of a node's only input, with this schema.
    async fn input(&self, plan: &LogicalPlan, schema: &SchemaRef) -> Result<Batches> {
        let (rows, schema) = (self.run(plan.inputs()[0]).await?, schema.clone());
        Ok(rows.map(move |rows| rows.and_then(|rows| under(&schema, &rows))).boxed())
    }

    async fn sorted(&self, plan: &LogicalPlan, order: &Order, fetch: Option<usize>) -> Result<Batches> {
        let schema = arrow_schema(plan.inputs()[0].schema());
        Ok(self.io.sorted(&schema, self.input(plan, &schema).await?, order, fetch))
    }

    /// The plan is optimised already.
    async fn execute(&self, plan: &LogicalPlan) -> Result<Batches> {
        let physical = self.session.query_planner().create_physical_plan(plan, self.session).await?;
        let (rows, io) = (execute_stream(physical.clone(), self.session.task_ctx())?, self.io.clone());
        let count_rows_read = stream::once(async move { io.count_read(rows_scanned(&physical)) }).filter_map(|()| async { None });
        Ok(rows.err_into().chain(count_rows_read).boxed())
    }
}

/// The rows of an aggregate's hidden table, from its groups and their states.
fn finished(states: Batches, operator: &Aggregate) -> Batches {
    let (groups, operator) = (operator.groups, operator.clone());
    let state_rows =
        move |rows: RecordBatch| operator.state_rows(&rows.columns()[..groups], &rows.columns()[groups..], rows.num_rows());
    states.map(move |rows| state_rows(rows?)).boxed()
}

fn rows_scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.children() {
        children if children.is_empty() => plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0),
        children => children.into_iter().map(rows_scanned).sum(),
    }
}
