//! Keeps an expression that can fail on the rows that it was written for.
//!
//! The optimiser would push `1000 / v > 1` below the join or the filter that removes the rows where `v` is 0. So while
//! it runs, each such step stands on a node that no predicate passes.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};

use super::extension::{Own, Role};
use super::normalise::unwrap_normalised;
use super::origin::unwrap_lossless;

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
            Expr::Cast(_) => unwrap_lossless(expr, schema).is_none(),
            Expr::ScalarFunction(call) => call.name() != "coalesce" && unwrap_normalised(expr).is_none(),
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
