//! Merges projections into each other, and into joins and scans.

use std::sync::Arc;

use datafusion::common::tree_node::{TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::LambdaExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::remove_unnecessary_projections;

/// Half of DataFusion's `ProjectionPushdown`. The other half takes parts of a join's condition out of the `CASE` that guards them.
#[derive(Debug)]
pub(super) struct MergeProjections;

impl PhysicalOptimizerRule for MergeProjections {
    fn name(&self) -> &str {
        "merge_projections"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        // A lambda finds its parameter by its place after the input's columns, which a merge would move.
        let mut has_lambda = false;
        plan.apply(|node| {
            node.apply_expressions(&mut |expr| {
                has_lambda |= expr.exists(|part| Ok(part.is::<LambdaExpr>()))?;
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        if has_lambda { Ok(plan) } else { plan.transform_down(remove_unnecessary_projections).data() }
    }

    fn schema_check(&self) -> bool {
        true
    }
}
