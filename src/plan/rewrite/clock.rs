//! Takes the clock out of joins' conditions, so that only filters, select lists and aggregates' arguments read it.

use chrono::DateTime;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use millpond_sql::nodes::{columns_of, filter, project};
use millpond_sql::only_overflows;
use millpond_sql::readings::{at_time, has_reading};
use millpond_sql::rewrite::Names;

/// Whether a node's own expressions read the clock.
pub(crate) fn has_readings(node: &LogicalPlan) -> bool {
    let found =
        node.apply_expressions(|expr| Ok(if has_reading(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }));
    !matches!(found, Ok(TreeNodeRecursion::Continue))
}

/// The plan with the clock at a time, in microseconds.
pub(crate) fn as_of(plan: &LogicalPlan, time: i64) -> Result<LogicalPlan> {
    match plan.exists(|node| Ok(has_readings(node)))? {
        true => at_time(plan.clone(), DateTime::from_timestamp_micros(time).unwrap_or_default()),
        false => Ok(plan.clone()),
    }
}

pub(super) fn out_of_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = Names::marked('^');
    let rewrite = |node: LogicalPlan| match node {
        LogicalPlan::Join(join) if join.filter.as_ref().is_some_and(has_reading) => out_of(join, &names).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up(rewrite).data()
}

/// An inner join gets a filter above it. In any other, what a condition makes of the clock and one side becomes a column there.
fn out_of(mut join: Join, names: &Names) -> Result<LogicalPlan> {
    if join.join_type == JoinType::Inner {
        let (timed, others): (Vec<_>, Vec<_>) =
            join.filter.take().into_iter().flat_map(split_conjunction_owned).partition(has_reading);
        return filter(LogicalPlan::Join(Join { filter: conjunction(others), ..join }), timed);
    }
    let (sides, outputs) = ([&join.left, &join.right], join.schema.columns().into_iter().map(Expr::Column).collect());
    let mut lists = sides.map(|side| columns_of(side));
    let hoist = |part: Expr| {
        let is_of = |side: &LogicalPlan| {
            part.column_refs().iter().all(|column| side.schema().has_column(column)) && only_overflows(&part, side.schema())
        };
        Ok(match sides.iter().position(|side| is_of(side)) {
            _ if !has_reading(&part) => Transformed::new(part, false, TreeNodeRecursion::Jump),
            Some(side) => Transformed::new(names.add(&mut lists[side], "clock", part), true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    let condition = join.filter.clone().map(|condition| condition.transform_down(hoist).data()).transpose()?;
    let [left, right] = [0, 1].map(|side| project((**sides[side]).clone(), lists[side].clone()).map(Into::into));
    let Join { on, join_type, join_constraint, null_equality, null_aware, .. } = join;
    let join = Join::try_new(left?, right?, on, condition, join_type, join_constraint, null_equality, null_aware)?;
    project(LogicalPlan::Join(join), outputs)
}
