//! Corrections to DataFusion's physical plans, each by a node that passes its rows on as they are.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::StreamExt;
use futures::stream::poll_fn;

use crate::error::over_limit;
use crate::stack::with_stack;

/// Makes sure of each sort. It runs before DataFusion's own rules.
///
/// DataFusion drops a sort when it believes that the rows are in order already, or that a column is constant. It
/// believes that wrongly above some outer joins and unions. So it is told nothing of the rows beneath whatever needs an order.
/// Nor is it told of a sort-merge join, whose condition it leaves with the wrong columns if it moves a projection beneath.
#[derive(Debug)]
pub(super) struct HideOrders;

impl PhysicalOptimizerRule for HideOrders {
    fn name(&self) -> &str {
        "hide_orders"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let needs_order = |node: &Arc<dyn ExecutionPlan>| {
            node.is::<SortExec>()
                || node.is::<WindowAggExec>()
                || node.is::<BoundedWindowAggExec>()
                || node.is::<SortMergeJoinExec>()
        };
        plan.transform_up(|node| match needs_order(&node) {
            true => {
                let node = node.map_children(|input| Ok(Transformed::yes(Opaque::over(input, Duty::HideOrder))))?.data;
                Ok(Transformed::yes(if node.is::<SortMergeJoinExec>() { Opaque::over(node, Duty::HideOrder) } else { node }))
            }
            false => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Keeps a deep plan within the stack of whichever thread runs it. It runs after DataFusion's own rules.
#[derive(Debug)]
pub(super) struct GuardStack;

impl PhysicalOptimizerRule for GuardStack {
    fn name(&self) -> &str {
        "guard_stack"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        const LEVELS_APART: usize = 12;
        fn guard(plan: Arc<dyn ExecutionPlan>, depth: usize) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
            let below = with_stack(|| plan.map_children(|child| guard(child, depth + 1)))?;
            Ok(if depth.is_multiple_of(LEVELS_APART) {
                Transformed::yes(Opaque::over(below.data, Duty::GuardStack))
            } else {
                below
            })
        }
        guard(plan, 1).data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Stops a recursive query that does not end.
#[derive(Debug)]
pub(super) struct CountRounds;

/// The most rounds of a recursive query.
pub const MOST_ROUNDS: usize = 100_000;

/// The error of one that takes more.
pub fn too_many_rounds() -> datafusion::error::DataFusionError {
    over_limit(format!("a recursive query may take at most {MOST_ROUNDS} rounds"))
}

impl PhysicalOptimizerRule for CountRounds {
    fn name(&self) -> &str {
        "count_rounds"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| match node.is::<RecursiveQueryExec>() {
            true => node.map_children(|term| Ok(Transformed::yes(Opaque::over(term, Duty::CountRounds(Arc::default()))))),
            false => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Where a scan of long values has asked for short batches, keeps the operators above it from making them long again.
#[derive(Debug)]
pub(super) struct ShortenBatches;

impl PhysicalOptimizerRule for ShortenBatches {
    fn name(&self) -> &str {
        "shorten_batches"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let mut sizes = Vec::new();
        plan.apply(|node| {
            let files =
                node.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref::<FileScanConfig>());
            sizes.extend(files.and_then(|files| files.batch_size));
            if let Some(Opaque { duty: Duty::ShortenBatches(rows), .. }) = node.downcast_ref() {
                sizes.push(*rows);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let Some(rows) = sizes.into_iter().min() else { return Ok(plan) };
        let plan = plan.transform_up(|node| match node.downcast_ref::<FilterExec>() {
            Some(filter) => Ok(Transformed::yes(Arc::new(filter.with_batch_size(rows)?) as _)),
            None => Ok(Transformed::no(node)),
        });
        Ok(Opaque::over(plan?.data, Duty::ShortenBatches(rows)))
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Asks for batches of this many rows above a scan that has no `FileScanConfig` to say so.
pub fn with_short_batches(scan: Arc<dyn ExecutionPlan>, rows: usize) -> Arc<dyn ExecutionPlan> {
    Opaque::over(scan, Duty::ShortenBatches(rows))
}

#[derive(Clone, Debug)]
enum Duty {
    HideOrder,
    GuardStack,
    CountRounds(Arc<AtomicUsize>),
    ShortenBatches(usize),
}

#[derive(Debug)]
struct Opaque {
    duty: Duty,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    fn over(input: Arc<dyn ExecutionPlan>, duty: Duty) -> Arc<dyn ExecutionPlan> {
        let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            partitions,
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self {
            properties: if matches!(duty, Duty::HideOrder) { Arc::new(properties) } else { input.properties().clone() },
            duty,
            input,
        })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        children
            .pop()
            .map(|input| Self::over(input, self.duty.clone()))
            .ok_or_else(|| internal_datafusion_err!("a node lost its input"))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let context = match &self.duty {
            Duty::CountRounds(rounds) if rounds.fetch_add(1, Ordering::Relaxed) > MOST_ROUNDS => {
                return Err(too_many_rounds());
            }
            Duty::ShortenBatches(rows) => Arc::new(TaskContext::new(
                context.task_id(),
                context.session_id(),
                context.session_config().clone().with_batch_size(*rows),
                context.scalar_functions().clone(),
                context.higher_order_functions().clone(),
                context.aggregate_functions().clone(),
                context.window_functions().clone(),
                context.runtime_env(),
            )),
            _ => context,
        };
        let mut rows = with_stack(|| self.input.execute(partition, context))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            rows.schema(),
            poll_fn(move |waker| with_stack(|| rows.poll_next_unpin(waker))),
        )))
    }
}
