//! Lets a scan skip the row groups and pages that lie outside the keys which a hash join has found on its other side.
//!
//! DataFusion's own rule does so for any key. A file's bounds mislead for floats and through casts, so this one follows only an
//! integer or a date, and only while it is copied.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use crate::stack::with_stack;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct PruneByJoins;

impl PhysicalOptimizerRule for PruneByJoins {
    fn name(&self) -> &str {
        "prune_by_joins"
    }

    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        // Each round of a recursive query has other keys.
        if !options.optimizer.enable_join_dynamic_filter_pushdown || plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))? {
            return Ok(plan);
        }
        plan.transform_up(|node| Ok(pruning(&node)?.map_or(Transformed::no(node), Transformed::yes))).data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn pruning(node: &Plan) -> Result<Option<Plan>> {
    let Some(join) = node.downcast_ref::<HashJoinExec>() else { return Ok(None) };
    let drops_unmatched = matches!(join.join_type(), JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::RightSemi);
    let is_plain = join.mode == PartitionMode::CollectLeft && join.null_equality() == NullEquality::NullEqualsNothing;
    let (true, [(_, key)]) = (drops_unmatched && is_plain && !join.null_aware, join.on()) else { return Ok(None) };
    let (own, Some(column)) = (key.data_type(&join.right().schema())?, position(key)) else { return Ok(None) };
    if !own.is_signed_integer() && own != DataType::Date32 {
        return Ok(None);
    }
    let filter = Arc::new(DynamicFilterPhysicalExpr::new(vec![key.clone()], lit(true)));
    let Some(probed) = told(join.right(), column, &filter)? else { return Ok(None) };
    let join = join.builder().with_new_children(vec![join.left().clone(), probed])?.build()?;
    Ok(Some(Arc::new(join.with_dynamic_filter_expr(filter)?)))
}

fn position(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The plan, with the filter given to the scan that this column of it comes from.
fn told(plan: &Plan, column: usize, filter: &Arc<DynamicFilterPhysicalExpr>) -> Result<Option<Plan>> {
    let through = |projection: Option<&[usize]>| projection.map_or(column, |columns| columns[column]);
    let beneath = if plan.fetch().is_some() {
        None
    } else if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
        let Some((files, source)) = scan.downcast_to_file_source::<ParquetSource>() else { return Ok(None) };
        let stored = source.projection().map(|list| &list.as_ref()[column].expr).filter(|value| position(value).is_some());
        let Some(stored) = stored else { return Ok(None) };
        let predicate = conjunction(source.filter().into_iter().chain([filter.clone().with_new_children(vec![stored.clone()])?]));
        let files = FileScanConfigBuilder::from(files.clone()).with_source(Arc::new(source.with_predicate(predicate)));
        return Ok(Some(DataSourceExec::from_data_source(files.build())));
    } else if let Some(step) = plan.downcast_ref::<ProjectionExec>() {
        position(&step.expr()[column].expr).map(|column| (0, column))
    } else if let Some(step) = plan.downcast_ref::<FilterExec>() {
        Some((0, through(step.projection().as_deref())))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| *join.join_type() == JoinType::Inner) {
        through(join.projection.as_deref()).checked_sub(join.left().schema().fields().len()).map(|column| (1, column))
    } else {
        plan.is::<RepartitionExec>().then_some((0, column))
    };
    let (Some((child, column)), mut children) = (beneath, Vec::from_iter(plan.children().into_iter().cloned())) else {
        return Ok(None);
    };
    let Some(input) = with_stack(|| told(&children[child], column, filter))? else { return Ok(None) };
    children[child] = input;
    replace_children_if_necessary(plan.clone(), children).map(Some)
}
