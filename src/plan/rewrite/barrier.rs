//! Keeps an expression that can fail on the rows that it was written for.
//!
//! The optimiser would push `1000 / v > 1` below the join or the filter that removes the rows where `v` is 0. So while
//! it runs, each such step stands on a node that only harmless predicates pass.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{PushDown, unwrap_normalised, unwrap_null_safe};
use crate::plan::columns::filter;
use crate::plan::extension::{Own, Role};
use crate::plan::origin::unwrap_lossless;

/// Lets through a barrier the conditions that cannot fail, and those that are a comma join's keys.
#[derive(Debug)]
pub(crate) struct Sieve;

impl OptimizerRule for Sieve {
    fn name(&self) -> &str {
        "sieve"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(step) = &node else { return Ok(Transformed::no(node)) };
        let Some(Own { role: Role::Barrier, input }) = Own::of(&step.input) else { return Ok(Transformed::no(node)) };
        let passes =
            |condition: &Expr| !can_fail(condition, input.schema()).unwrap_or(true) || spans_a_comma_join(condition, input);
        let (passing, staying): (Vec<_>, _) = split_conjunction_owned(step.predicate.clone()).into_iter().partition(passes);
        if passing.is_empty() {
            return Ok(Transformed::no(node));
        }
        // They go on to the next barrier at once, since there may be more of those than the optimiser has rounds.
        let below = filter(input.clone(), passing)?;
        let below = match input {
            LogicalPlan::Join(_) => below,
            _ => below.transform_down(|node| PushDown.rewrite(node, config)).data()?,
        };
        Ok(Transformed::yes(filter(Role::Barrier.over(below), staying)?))
    }
}

/// Whether it equates the columns of some tables with those of others, over a join that has no keys yet.
fn spans_a_comma_join(condition: &Expr, input: &LogicalPlan) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
    let (left, right) = (left.column_refs(), right.column_refs());
    let are_apart = left.iter().all(|ours| right.iter().all(|theirs| ours.relation != theirs.relation));
    let has_comma_join =
        input.exists(|node| Ok(matches!(node, LogicalPlan::Join(join) if join.on.is_empty() && join.filter.is_none())));
    !left.is_empty() && !right.is_empty() && are_apart && has_comma_join.unwrap_or(false)
}

pub(super) fn raise(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| {
        let can_fail = match &node {
            LogicalPlan::Filter(filter) => can_fail(&filter.predicate, filter.input.schema())?,
            LogicalPlan::Projection(step) => step.expr.iter().any(|expr| can_fail(expr, step.input.schema()).unwrap_or(true)),
            _ => false,
        };
        if !can_fail {
            return Ok(Transformed::no(node));
        }
        node.map_children(|input| Ok(Transformed::yes(Role::Barrier.over(input))))
    })
    .data()
}

pub(super) fn remove(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| match Own::of(&node) {
        Some(Own { role: Role::Barrier, input }) => Ok(Transformed::yes(input.clone())),
        _ => Ok(Transformed::no(node)),
    })
    .data()
}

fn can_fail(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    expr.exists(|expr| {
        Ok(match expr {
            // Without a column, it fails for every row or for none.
            constant if !constant.any_column_refs() => false,
            Expr::BinaryExpr(binary) => {
                !matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom | And | Or)
            }
            Expr::Cast(cast) => {
                let is_approximate = cast.field.data_type().is_floating() && cast.expr.get_type(schema)?.is_numeric();
                !is_approximate && unwrap_lossless(expr, schema).is_none()
            }
            Expr::ScalarFunction(call) => {
                call.name() != "coalesce" && unwrap_normalised(expr).or(unwrap_null_safe(expr)).is_none()
            }
            Expr::Column(_)
            | Expr::Alias(_)
            | Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsFalse(_) => false,
            Expr::Between(_) | Expr::InList(_) | Expr::Like(_) | Expr::Case(_) | Expr::TryCast(_) => false,
            _ => true,
        })
    })
}
