//! A job as a DataFusion plan that a scheduler can spread without knowing what its stages do.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::job::Job;
use crate::error::error;
use crate::task::with_stack;
use crate::zset::{batch, nullable};

/// One stage of a recompute, in the plan that an [`Offload`](crate::offload::Offload) is given.
///
/// Each of its partitions reads the partition of the same number in each child, so a scheduler can run any of them by giving it
/// only those. The first child says which part of the work that is.
#[derive(derive_more::Debug)]
#[debug("{} {number}", self.name())]
pub struct Stage {
    job: Arc<Job>,
    number: usize,
    children: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl Stage {
    /// The plan of a job's stage, and of all those before it.
    pub(super) fn plan(job: &Arc<Job>, number: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, parts) = (nullable([("part", &DataType::UInt64)]), job.parts(number));
        let ticket = |part| Ok(vec![batch(&schema, vec![Arc::new(UInt64Array::from_value(part as u64, 1))], 1)?]);
        let tickets = (0..parts).map(ticket).collect::<Result<Vec<_>>>()?;
        let mut children: Vec<Arc<dyn ExecutionPlan>> = vec![MemorySourceConfig::try_new_exec(&tickets, schema, None)?];
        for &feed in &job.stages[number].feeds {
            let rows = with_stack(|| Self::plan(job, feed))?;
            let last = rows.schema().fields().len() - 1;
            let hash = Arc::new(Column::new(rows.schema().field(last).name(), last));
            children.push(match job.stages[number].is_split {
                true => Arc::new(RepartitionExec::try_new(rows, Partitioning::Hash(vec![hash], parts))?),
                false => Arc::new(CoalescePartitionsExec::new(rows)),
            });
        }
        Self::over(job.clone(), number, children)
    }

    fn over(job: Arc<Job>, number: usize, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut counts = children.iter().map(|child| child.output_partitioning().partition_count());
        let (parts, needed) = (counts.next().unwrap_or(0), job.stages.get(number).map(|stage| stage.feeds.len() + 1));
        if needed != Some(children.len()) || counts.any(|count| count != parts) {
            return internal_err!("the inputs of stage {number} are not those that it was planned with");
        }
        let (columns, partitions) = (EquivalenceProperties::new(job.schema(number)), Partitioning::UnknownPartitioning(parts));
        let properties = Arc::new(PlanProperties::new(columns, partitions, EmissionType::Both, Boundedness::Bounded));
        Ok(Arc::new(Self { job, number, children, properties }))
    }

    /// Encodes the stage without its children, for a [`Decoder`] in the same version of Millpond.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&(self.number as u64).to_le_bytes(), &self.job.bytes[..]].concat()
    }
}

/// Makes [`Stage`]s from their bytes. It remembers the last few jobs, so as to compile each only once.
#[derive(derive_more::Debug)]
#[debug("Decoder")]
pub struct Decoder(quick_cache::sync::Cache<Bytes, Arc<Job>>);

impl Default for Decoder {
    fn default() -> Self {
        const JOBS: usize = 32;
        Self(quick_cache::sync::Cache::new(JOBS))
    }
}

impl Decoder {
    /// Decodes a stage over these children. It reads whichever files the bytes name, so they must come from a trusted caller.
    ///
    /// # Errors
    ///
    /// `plan` if the bytes do not encode a stage, or this build of Millpond compiles a different plan from their sender.
    pub fn decode(&self, bytes: &[u8], children: Vec<Arc<dyn ExecutionPlan>>) -> crate::Result<Arc<dyn ExecutionPlan>> {
        let (number, order) = bytes.split_first_chunk().ok_or_else(|| error!(Plan, "the bytes are not those of a stage"))?;
        let order = Bytes::copy_from_slice(order);
        let job = self.0.get_or_insert_with(&order, || Job::open(order.clone()))?;
        Ok(Stage::over(job, usize::try_from(u64::from_le_bytes(*number)).unwrap_or(usize::MAX), children)?)
    }
}

impl DisplayAs for Stage {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl ExecutionPlan for Stage {
    fn name(&self) -> &str {
        "MillpondStage"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.children.iter().collect()
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        let is_split = self.job.stages[self.number].is_split;
        vec![if is_split { Distribution::UnspecifiedDistribution } else { Distribution::SinglePartition }; self.children.len()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Self::over(self.job.clone(), self.number, children)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let open = |child: &Arc<dyn ExecutionPlan>| with_stack(|| child.execute(partition, context.clone()));
        let mut feeds = self.children.iter().map(open).collect::<Result<Vec<_>>>()?;
        let (tickets, job, number) = (feeds.remove(0), self.job.clone(), self.number);
        // A child's error is passed up unchanged, since a scheduler uses it to tell which earlier stage to run again.
        let lost = Arc::<Mutex<Option<DataFusionError>>>::default();
        let watch = |rows: SendableRecordBatchStream| {
            let lost = lost.clone();
            rows.map_err(move |error| error!(Storage, "{}", lost.lock().get_or_insert(error))).boxed()
        };
        let feeds = feeds.into_iter().map(watch).collect();
        let rows = async move {
            let part = part_in(&tickets.try_collect::<Vec<_>>().await?)?;
            job.run(number, part, feeds, context.runtime_env()).await
        };
        let rows = stream::once(rows).try_flatten().map_err(move |error| lost.lock().take().unwrap_or_else(|| error.into()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

fn part_in(tickets: &[RecordBatch]) -> Result<usize> {
    let numbers = tickets.iter().filter_map(|rows| rows.columns().first()?.as_primitive_opt::<UInt64Type>());
    match Vec::from_iter(numbers.flat_map(|numbers| numbers.values()))[..] {
        [&part] => Ok(part as usize),
        _ => Err(exec_datafusion_err!("a stage's partition was not given exactly one part")),
    }
}
