//! Which expressions can fail, and keeping those from rows that an earlier operand has decided.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{merge_schema, split_binary, split_binary_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit, when};

use crate::comparison::kernel_call;
use crate::functions::is_builtin;
use crate::kernel::Kernel;
use crate::readings::reading_of;
use crate::rewrite::{checked_operators, rewrite_each, unwrap_fitted, unwrap_normalised};
use crate::types::{again, any_of, is_lossless};

/// Those of DataFusion's functions that have a result for any arguments.
const TOTAL: [&str; 17] = [
    "btrim",
    "character_length",
    "coalesce",
    "concat",
    "concat_ws",
    "contains",
    "ends_with",
    "greatest",
    "least",
    "left",
    "ltrim",
    "md5",
    "octet_length",
    "right",
    "rtrim",
    "starts_with",
    "strpos",
];

/// Whether a node can fail, given that its operands do not. A volatile one counts, since it must not move either.
fn fails_itself(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Divide, Modulo};
    Ok(match expr {
        _ if let Some(kernel) = Kernel::of(expr) => kernel.can_fail,
        _ if reading_of(expr).is_some() => false,
        // Whatever can overflow is within a call that checks it.
        Expr::BinaryExpr(BinaryExpr { op: Divide | Modulo, right, .. }) => {
            let divisor = right.as_literal().and_then(|value| value.cast_to(&arrow::datatypes::DataType::Float64).ok());
            divisor.is_none_or(|divisor| divisor == 0f64.into() || divisor == (-1f64).into())
        }
        Expr::BinaryExpr(binary) => binary.op.is_numerical_operators() && !expr.get_type(schema)?.is_numeric(),
        Expr::Cast(cast) => {
            let (from, to) = (cast.expr.get_type(schema)?, cast.field.data_type());
            let is_total = to.is_string() && !from.is_binary() || to.is_floating() && from.is_numeric();
            !(is_total || is_lossless(&from, to) || from.is_temporal() && to.is_temporal() && !to.to_string().contains("ns"))
        }
        Expr::ScalarFunction(call) => {
            unwrap_normalised(expr).is_none() && !(is_builtin(&call.func) && TOTAL.contains(&call.name()))
        }
        Expr::HigherOrderFunction(_) | Expr::SimilarTo(_) => true,
        _ => false,
    })
}

pub(super) fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    expr.exists(|part| fails_itself(part, schema)).unwrap_or(true)
}

fn is_overflow(part: &Expr) -> bool {
    matches!(part, Expr::ScalarFunction(call) if checked_operators(call).is_some()) || unwrap_fitted(part).is_some()
}

/// Whether an expression can fail only where a number or a date outgrows its type.
pub fn only_overflows(expr: &Expr, schema: &DFSchema) -> bool {
    let is_sum = |part: &Expr| is_overflow(part) || matches!(kernel_call(part), Some(("add_interval" | "add_days", _)));
    !expr.exists(|part| Ok(!is_sum(part) && fails_itself(part, schema)?)).unwrap_or(true)
}

/// The terms of an `AND` or an `OR` that [`guard`] has rewritten.
pub(crate) fn unguarded(expr: &Expr, operator: Operator) -> Option<Vec<&Expr>> {
    let (Expr::Case(case), decisive) = (expr, operator == Operator::Or) else { return None };
    let ((last, otherwise), branches) = case.when_then_expr.split_last()?;
    let (Expr::Not(is_unknown), None, None) = (&**last, &case.expr, &case.else_expr) else { return None };
    let terms = split_binary(is_unknown, Operator::Or).into_iter().map(|test| match test {
        Expr::IsNull(term) => Some(&**term),
        _ => None,
    });
    let terms =
        terms.collect::<Option<Vec<_>>>().filter(|terms| terms.len() == branches.len() && **otherwise == lit(!decisive))?;
    let decides = |(term, (when, then)): (&&Expr, &(Box<Expr>, Box<Expr>))| {
        **then == lit(decisive) && if decisive { **when == **term } else { matches!(&**when, Expr::Not(own) if **own == **term) }
    };
    terms.iter().zip(branches).all(decides).then_some(terms)
}

/// Makes `n = 0 OR 10 / n > 1` divide only where `n` is not 0. DataFusion works out both sides for every row.
pub(super) fn guard(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| {
        let schema = merge_schema(&node.inputs());
        rewrite_each(node, |expr| guarded(expr, &schema))
    })
    .data()
}

fn guarded(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    // Nobody writes a guard against overflow, and plain arithmetic is too common to be slowed for it.
    let needs_guard = |term: &Expr| term.exists(|part| Ok(!is_overflow(part) && fails_itself(part, schema)?)).unwrap_or(true);
    expr.transform_down(|expr| {
        let Expr::BinaryExpr(BinaryExpr { op: operator @ (Operator::And | Operator::Or), .. }) = expr else {
            return Ok(Transformed::no(expr));
        };
        let (mut terms, decisive) = (Vec::new(), operator == Operator::Or);
        let written = split_binary_owned(expr, operator);
        let is_guarded = written[1..].iter().any(needs_guard);
        for term in written {
            terms.push(guarded(term, schema)?.data);
        }
        if !is_guarded {
            let chain = if decisive { any_of(terms) } else { crate::types::all_of(terms) };
            return Ok(Transformed::new(chain, true, TreeNodeRecursion::Jump));
        }
        let decides = |term: &Expr| again(term).map(|term| if decisive { term } else { Expr::Not(term.into()) });
        let mut case = when(decides(&terms[0])?, lit(decisive));
        for term in &terms[1..] {
            case = case.when(decides(term)?, lit(decisive));
        }
        let is_unknown = any_of(terms.into_iter().map(Expr::is_null).collect());
        Ok(Transformed::new(case.when(Expr::Not(is_unknown.into()), lit(!decisive)).end()?, true, TreeNodeRecursion::Jump))
    })
}
