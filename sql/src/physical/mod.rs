//! From an optimised plan to DataFusion's operators.

mod once;
mod opaque;
mod projections;
mod pruning;
mod turns;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
pub use once::evaluated_once;
pub use opaque::{MOST_ROUNDS, too_many_rounds, with_short_batches};

use crate::optimise::{Effort, order_joins};
use crate::rewrite::normalised;

/// The rules for DataFusion's operators. Those that go by a file's statistics, or that move a filter or a limit, are left out.
pub(crate) fn rules(effort: Effort) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    // Each with whether a plan needs it to run.
    let rules: [(Arc<dyn PhysicalOptimizerRule + Send + Sync>, bool); 14] = [
        (Arc::new(opaque::HideOrders), true),
        (Arc::new(OutputRequirements::new_add_mode()), true),
        (Arc::new(JoinSelection::new()), true),
        (Arc::new(EnsureRequirements::new()), true),
        (Arc::new(CombinePartialFinalAggregate::new()), false),
        (Arc::new(OutputRequirements::new_remove_mode()), true),
        (Arc::new(projections::MergeProjections), false),
        (Arc::new(pruning::PruneByJoins), false),
        (Arc::new(EnsureCooperative::new()), true),
        (Arc::new(turns::TakeTurns), true),
        (Arc::new(SanityCheckPlan::new()), true),
        (Arc::new(opaque::CountRounds), true),
        (Arc::new(opaque::ShortenBatches), true),
        (Arc::new(opaque::GuardStack), true),
    ];
    rules.into_iter().filter(|(_, is_needed)| *is_needed || effort == Effort::Full).map(|(rule, _)| rule).collect()
}

/// Plans a query for execution, once its joins' keys are final.
#[derive(Debug)]
pub(crate) struct Planner(pub(crate) Effort);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = if self.0 == Effort::Full { order_joins(plan.clone())? } else { plan.clone() };
        let plan = plan.transform_up(|node| {
            let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
            for (at, (left, right)) in join.on.iter_mut().enumerate() {
                for (key, side, name) in [(left, &join.left, "left"), (right, &join.right, "right")] {
                    // DataFusion tells computed keys apart by their text, which leaves out casts.
                    *key = match normalised(key.clone(), side.schema())? {
                        Expr::Column(column) => Expr::Column(column),
                        computed => computed.alias(format!("{name} join key {at}")),
                    };
                }
            }
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        });
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(once::Sharer::default())]);
        planner.create_physical_plan(&plan.data()?, session).await
    }
}
