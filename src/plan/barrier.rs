//! Keeps an expression that can fail on the rows that it was written for.
//!
//! The optimiser would push `1000 / v > 1` below the join or the filter that removes the rows where `v` is 0. So while
//! it runs, each such step stands on a node that no predicate passes.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, Operator, UserDefinedLogicalNodeCore};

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
        node.map_children(|input| Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Barrier(input)) }))))
    })
    .data()
}

pub(super) fn remove(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| match &node {
        LogicalPlan::Extension(extension) if let Some(Barrier(input)) = extension.node.as_any().downcast_ref() => {
            Ok(Transformed::yes(input.clone()))
        }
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

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Barrier(LogicalPlan);

impl UserDefinedLogicalNodeCore for Barrier {
    fn name(&self) -> &str {
        "Barrier"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Barrier")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        inputs.pop().map(Self).ok_or_else(|| internal_datafusion_err!("a barrier lost its input"))
    }

    /// Unused columns are still pruned through it.
    fn necessary_children_exprs(&self, columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![columns.to_vec()])
    }
}
