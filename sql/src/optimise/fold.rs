//! Works out what does not depend on the row.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Volatility, binary_expr, lit};
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::create_physical_expr;

use super::Effort;
use crate::functions::is_builtin;
use crate::readings::{merged, reading_of};
use crate::rewrite::rewrite_each;
use crate::types::is_lossless;

/// Those of DataFusion's functions that cannot be called, and only stand for another expression.
const SHORTHANDS: [&str; 10] = [
    "arrow_cast",
    "arrow_try_cast",
    "cast_to_type",
    "coalesce",
    "current_date",
    "current_time",
    "now",
    "nvl",
    "nvl2",
    "try_cast_to_type",
];

pub(super) fn fold(plan: LogicalPlan, config: &dyn OptimizerConfig, effort: Effort) -> Result<LogicalPlan> {
    let (mut props, now) = (ExecutionProps::new(), config.query_execution_start_time().unwrap_or_else(chrono::Utc::now));
    props.config_options = Some(config.options());
    plan.transform_up(|node| {
        let schema = Arc::new(merge_schema(&node.inputs()));
        let context = SimplifyContext::builder().with_schema(schema.clone()).with_config_options(config.options());
        let context = context.with_query_execution_start_time(Some(now)).build();
        let rule = |expr| {
            let expr = spelt_out(expr, &context)?;
            Ok(Transformed::yes(if effort == Effort::Full { shortened(evaluated(expr, &props), &schema) } else { expr }))
        };
        rewrite_each(node, |expr| expr.transform_up(rule))
    })
    .data()
}

/// An expression with each part worked out that is the same for every row and in every run, unless that part fails.
pub fn constant(expr: Expr) -> Expr {
    let props = ExecutionProps::new();
    expr.clone().transform_up(|part| Ok(Transformed::yes(evaluated(part, &props)))).map_or(expr, |folded| folded.data)
}

fn spelt_out(expr: Expr, context: &SimplifyContext) -> Result<Expr> {
    match expr {
        Expr::ScalarFunction(mut call) if !is_builtin(&call.func) || SHORTHANDS.contains(&call.name()) => {
            Ok(match call.func.simplify(std::mem::take(&mut call.args), context)? {
                ExprSimplifyResult::Simplified(other) => other,
                ExprSimplifyResult::Original(args) => call.func.call(args),
            })
        }
        other => Ok(other),
    }
}

/// A node whose operands are all literals, as a literal. One that fails is left to do so if a row ever reaches it.
/// If some are readings of the clock, it becomes one too.
fn evaluated(expr: Expr, props: &ExecutionProps) -> Expr {
    let is_pure = match &expr {
        Expr::ScalarFunction(call) => call.func.signature().volatility == Volatility::Immutable,
        Expr::BinaryExpr(binary) => {
            !matches!(binary.op, Operator::Plus | Operator::Minus | Operator::Multiply) || !overflows(binary)
        }
        Expr::Not(_) | Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Case(_) | Expr::Cast(_) | Expr::TryCast(_) => true,
        Expr::IsTrue(_) | Expr::IsFalse(_) | Expr::IsNotTrue(_) | Expr::IsNotFalse(_) | Expr::InList(_) | Expr::Like(_) => true,
        _ => false,
    };
    let mut has_reading = false;
    let is_fixed = |operand: &Expr| {
        has_reading |= reading_of(operand).is_some();
        let is_fixed = operand.as_literal().is_some() || reading_of(operand).is_some();
        Ok(if is_fixed { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    if !is_pure || !expr.apply_children(is_fixed).is_ok_and(|end| end == TreeNodeRecursion::Continue) {
        return expr;
    } else if has_reading {
        return merged(&expr).unwrap_or(expr);
    }
    let value = || {
        let row = RecordBatch::try_new_with_options(
            Schema::empty().into(),
            vec![],
            &RecordBatchOptions::new().with_row_count(Some(1)),
        )?;
        let values = create_physical_expr(&expr, &DFSchema::empty(), props, &Default::default())?.evaluate(&row)?;
        ScalarValue::try_from_array(&values.into_array(1)?, 0)
    };
    value().ok().filter(|value| expr.get_type(&DFSchema::empty()).is_ok_and(|own| own == value.data_type())).map_or(expr, lit)
}

/// DataFusion would wrap the result around.
fn overflows(BinaryExpr { left, op, right }: &BinaryExpr) -> bool {
    left.as_literal().zip(right.as_literal()).is_some_and(|(left, right)| match op {
        Operator::Plus => left.add_checked(right).is_err(),
        Operator::Minus => left.sub_checked(right).is_err(),
        _ => left.mul_checked(right).is_err(),
    })
}

/// Drops a constant from an `AND` or an `OR`, and a cast from a value that is compared with constants which its own type holds.
fn shortened(expr: Expr, schema: &DFSchema) -> Expr {
    let uncast = |value: &Expr, constants: &[&Expr]| {
        let Expr::Cast(cast) = value else { return None };
        let (own, wide) = (cast.expr.get_type(schema).ok()?, cast.field.data_type());
        let narrowed = |constant: &&Expr| {
            let constant = constant.as_literal().filter(|_| is_lossless(&own, wide))?;
            constant.cast_to(&own).ok().filter(|narrow| narrow.cast_to(wide).is_ok_and(|back| back == *constant)).map(lit)
        };
        Some(((*cast.expr).clone(), constants.iter().map(narrowed).collect::<Option<Vec<_>>>()?))
    };
    let shorter = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            [(left, right), (right, left)].into_iter().find_map(|(constant, other)| match constant.as_literal()? {
                ScalarValue::Boolean(Some(truth)) => {
                    Some(if *truth == (*op == Operator::And) { other } else { constant }.as_ref().clone())
                }
                _ => None,
            })
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if let Some(swapped) = op.swap().filter(|_| op.supports_propagation()) =>
        {
            let compare =
                |value, op, constant| uncast(value, &[constant]).map(|(value, mut own)| binary_expr(value, op, own.remove(0)));
            compare(left, *op, right).or_else(|| compare(right, swapped, left))
        }
        Expr::InList(InList { expr, list, negated }) => {
            uncast(expr, &Vec::from_iter(list)).map(|(value, list)| value.in_list(list, *negated))
        }
        _ => None,
    };
    shorter.unwrap_or(expr)
}
