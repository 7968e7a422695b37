//! Runs a whole plan on DataFusion, and rebuilds its hidden tables on the way.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::aggregate::{Aggregate, calls_of, row_count, state_name};
use super::input::input_of;
use super::tree::Tree;
use crate::error::Result;
use crate::storage::{Batches, Io, Kind, Layout, Snapshot, Table, Unmatched};

pub(crate) struct Recompute<'a> {
    pub(crate) session: &'a SessionState,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [Arc<Table>],
    /// The plan's operators, if it has any and so needs state.
    pub(crate) tree: Option<&'a Tree>,
    /// The pond's folder, under which hidden tables go.
    pub(crate) folder: &'a str,
    /// By name, as they are written.
    pub(crate) states: HashMap<String, Arc<Table>>,
}

impl Recompute<'_> {
    /// The plan's rows. Its states are complete when this returns.
    pub(crate) async fn run(&mut self, plan: &LogicalPlan) -> Result<Batches> {
        let plan = self.bind(plan).await?;
        self.execute(&plan).await
    }

    /// Puts tables in the plan's slots. Each aggregate is run into its hidden table, and then read from there.
    fn bind<'s>(&'s mut self, plan: &'s LogicalPlan) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            let mut children = Vec::new();
            for child in plan.inputs() {
                children.push(self.bind(child).await?);
            }
            let mut children = children.into_iter();
            let bound = plan.clone().map_children(|child| Ok(Transformed::yes(children.next().unwrap_or(child))))?.data;
            match bound {
                LogicalPlan::TableScan(mut scan) if let Some(input) = input_of(&scan) => {
                    scan.source = provider_as_source(Snapshot::provider(&self.io.storage, &self.inputs[input]));
                    Ok(LogicalPlan::TableScan(scan))
                }
                LogicalPlan::Aggregate(aggregate) if let Some(tree) = self.tree => {
                    let name = state_name(plan);
                    let operator = tree.aggregates().find(|operator| operator.name == name);
                    self.store(&aggregate, operator.ok_or_else(|| internal_datafusion_err!("an aggregate has no operator"))?)
                        .await
                }
                other => Ok(other),
            }
        }
        .boxed()
    }

    async fn store(&mut self, aggregate: &logical::Aggregate, operator: &Aggregate) -> Result<LogicalPlan> {
        let (count, calls) = (row_count()?, calls_of(aggregate).unwrap_or_default());
        let calls = std::iter::once((&count, &[][..])).chain(calls).enumerate();
        let states =
            calls.map(|(at, (udaf, arguments))| udaf.giving_state().call(arguments.to_vec()).alias(format!("state {at}")));
        let folding = logical::Aggregate::try_new(aggregate.input.clone(), aggregate.group_expr.clone(), states.collect())?;
        let (groups, operator_copy) = (operator.groups, operator.clone());
        let rows = self.execute(&LogicalPlan::Aggregate(folding)).await?.map(move |rows| {
            let rows = rows?;
            operator_copy.state_rows(&rows.columns()[..groups], &rows.columns()[groups..], rows.num_rows())
        });

        let (folder, key) = (format!("{}/_state/{}", self.folder, Uuid::new_v4()), Some((0..groups).collect::<Vec<_>>()));
        let empty = Table::create(Layout::new(folder, Kind::State, key.clone(), operator.state_schema.clone()), self.io.sequence);
        let table = self.io.reconcile(&empty, key, rows.boxed(), Unmatched::Removed).await?.table;
        let source = provider_as_source(Snapshot::provider(&self.io.storage, &table));
        self.states.insert(operator.name.clone(), table);

        let scan = LogicalPlanBuilder::scan("state", source, Some((0..aggregate.schema.fields().len()).collect()))?;
        let renamed = scan.schema().columns().into_iter().zip(aggregate.schema.columns());
        let renamed: Vec<_> =
            renamed.map(|(from, Column { relation, name, .. })| Expr::Column(from).alias_qualified(relation, name)).collect();
        Ok(scan.project(renamed)?.build()?)
    }

    /// The plan is optimised already, and another round would undo its barriers.
    async fn execute(&self, plan: &LogicalPlan) -> Result<Batches> {
        let physical = DefaultPhysicalPlanner::default().create_physical_plan(plan, self.session).await?;
        let (rows, io) = (execute_stream(physical.clone(), self.io.context.clone())?, self.io.clone());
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
