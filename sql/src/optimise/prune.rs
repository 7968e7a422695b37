//! Drops the columns that nothing uses, and merges select lists. This is the one rule that is DataFusion's.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, FunctionalDependencies};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

/// A merge in one round can leave a column unused for the next.
const MOST_ROUNDS: usize = 3;

pub(super) fn prune(mut plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    for _ in 0..MOST_ROUNDS {
        let pruned = OptimizeProjections::new().rewrite(plan.transform_up(without_dependencies).data()?, config)?;
        plan = pruned.data;
        if !pruned.transformed {
            break;
        }
    }
    Ok(plan)
}

/// The rule drops a group's column if others seem to settle it. DataFusion goes on believing that above an `unnest` or a join.
fn without_dependencies(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema: &mut DFSchemaRef = match &mut node {
        LogicalPlan::Projection(step) => &mut step.schema,
        LogicalPlan::Aggregate(step) => &mut step.schema,
        LogicalPlan::Window(step) => &mut step.schema,
        LogicalPlan::Join(step) => &mut step.schema,
        LogicalPlan::Unnest(step) => &mut step.schema,
        LogicalPlan::Union(step) => &mut step.schema,
        LogicalPlan::SubqueryAlias(step) => &mut step.schema,
        LogicalPlan::RecursiveQuery(step) => &mut step.schema,
        LogicalPlan::EmptyRelation(step) => &mut step.schema,
        _ => return Ok(Transformed::no(node)),
    };
    if !schema.functional_dependencies().is_empty() {
        *schema = Arc::new((**schema).clone().with_functional_dependencies(FunctionalDependencies::empty())?);
    }
    Ok(Transformed::yes(node))
}
