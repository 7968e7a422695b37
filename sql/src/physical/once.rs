//! Rows that a plan uses in several places, and that might not come out the same twice.
//!
//! A common table expression can be read twice, and a correlated subquery reads the outer rows again to find their distinct
//! values. A `LIMIT` among ties, the order of an `array_agg` or `random()` would then make the copies disagree. So such rows
//! are worked out once, and kept in memory or on disk.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SpillManager, execute_stream};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

/// The aggregate functions whose results can depend on the order of their rows. A program's own are taken to be among them.
fn shows_order(call: &Expr) -> bool {
    let Expr::AggregateFunction(call) = call else { return false };
    let name = call.func.name();
    !name.starts_with("millpond_") && !["count", "sum", "min", "max", "bool_and", "bool_or"].contains(&name)
}

fn can_differ(node: &LogicalPlan) -> bool {
    let differs = |expr: &Expr| expr.is_volatile() || expr.exists(|part| Ok(shows_order(part))).unwrap_or(true);
    matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_)) || node.expressions().iter().any(differs)
}

/// Marks such rows. It runs before the optimiser, while the copies are still equal.
pub fn evaluated_once(plan: LogicalPlan) -> Result<LogicalPlan> {
    // A recursive query's own steps are run again for each round.
    let is_recursive = |node: &LogicalPlan| matches!(node, LogicalPlan::RecursiveQuery(_));
    let mut uses = Vec::<(LogicalPlan, usize)>::new();
    plan.apply(|node| {
        if let Some((_, count)) = can_differ(node).then(|| uses.iter_mut().find(|(seen, _)| seen == node)).flatten() {
            *count += 1;
            return Ok(TreeNodeRecursion::Jump);
        }
        uses.extend(can_differ(node).then(|| (node.clone(), 1)));
        Ok(if is_recursive(node) { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    uses.retain(|(_, count)| *count > 1);
    fn mark(node: LogicalPlan, shared: &[(LogicalPlan, usize)]) -> Result<Transformed<LogicalPlan>> {
        if shared.is_empty() || matches!(node, LogicalPlan::RecursiveQuery(_)) {
            return Ok(Transformed::no(node));
        }
        let number = shared.iter().position(|(own, _)| *own == node);
        let input = crate::stack::with_stack(|| node.map_children(|child| mark(child, shared)))?;
        Ok(match number {
            Some(number) => {
                Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Once { number, input: input.data }) }))
            }
            None => input,
        })
    }
    mark(plan, &uses).data()
}

/// The optimiser moves nothing through it, so every copy keeps the same rows and columns.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Once {
    number: usize,
    input: LogicalPlan,
}

impl UserDefinedLogicalNodeCore for Once {
    fn name(&self) -> &str {
        "Once"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Once {}", self.number)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { number: self.number, input: inputs.pop().ok_or_else(|| internal_datafusion_err!("a node lost its input"))? })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}

/// The rows, once the first copy to be run has read them all.
type Kept = Arc<OnceLock<Shared<BoxFuture<'static, Result<Arc<Rows>, Arc<DataFusionError>>>>>>;

/// Gives the copies in one plan the same [`Kept`].
#[derive(Default)]
pub(super) struct Sharer(Mutex<HashMap<usize, Kept>>);

#[async_trait]
impl ExtensionPlanner for Sharer {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let kept = |once: &Once| self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(once.number).or_default().clone();
        Ok(node.as_any().downcast_ref().map(|once| OnceExec::over(inputs[0].clone(), kept(once))))
    }
}

struct Rows {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
    /// Those that follow, if memory ran out.
    spilled: Option<(SpillManager, Arc<dyn SpillFile>)>,
}

impl Rows {
    async fn read(input: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<Arc<Self>> {
        let memory = MemoryConsumer::new("rows that are used twice").with_can_spill(true).register(context.memory_pool());
        let disk =
            SpillManager::new(context.runtime_env(), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0), input.schema());
        let (mut rows, mut batches, mut file) = (execute_stream(input, context)?, Vec::new(), None);
        while let Some(batch) = rows.try_next().await? {
            match &mut file {
                None if memory.try_grow(batch.get_array_memory_size()).is_ok() => batches.push(batch),
                None => drop(file.insert(disk.create_in_progress_file("rows that are used twice")?).append_batch(&batch)?),
                Some(file) => drop(file.append_batch(&batch)?),
            }
        }
        let spilled = file.map(|mut file| file.finish()).transpose()?.flatten().map(|file| (disk, file));
        Ok(Arc::new(Self { batches, _memory: memory, spilled }))
    }
}

struct OnceExec {
    input: Arc<dyn ExecutionPlan>,
    kept: Kept,
    properties: Arc<PlanProperties>,
}

impl OnceExec {
    fn over(input: Arc<dyn ExecutionPlan>, kept: Kept) -> Arc<dyn ExecutionPlan> {
        let (nothing_known, one) = (EquivalenceProperties::new(input.schema()), Partitioning::UnknownPartitioning(1));
        Arc::new(Self {
            properties: PlanProperties::new(nothing_known, one, EmissionType::Final, Boundedness::Bounded).into(),
            input,
            kept,
        })
    }
}

impl fmt::Debug for OnceExec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl DisplayAs for OnceExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for OnceExec {
    fn name(&self) -> &str {
        "Once"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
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
            .map(|input| Self::over(input, self.kept.clone()))
            .ok_or_else(|| internal_datafusion_err!("a node lost its input"))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let read = || Rows::read(self.input.clone(), context).map(|rows| rows.map_err(Arc::new)).boxed().shared();
        let rows = self.kept.get_or_init(read).clone().map(|rows| {
            let rows = rows.map_err(DataFusionError::Shared)?;
            let spilled = rows.spilled.as_ref().map(|(disk, file)| disk.read_spill_as_stream(file.clone(), None)).transpose()?;
            Ok::<_, DataFusionError>(stream::iter(rows.batches.clone()).map(Ok).chain(stream::iter(spilled).flatten()))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.input.schema(), stream::once(rows).try_flatten())))
    }
}
