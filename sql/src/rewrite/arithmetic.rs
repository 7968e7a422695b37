//! Makes overflow an error, where DataFusion would wrap an integer around, and let a decimal outgrow its digits.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr, lit,
};
use datafusion::physical_expr_common::datum::apply;

use crate::kernel::{Args, Kernel};
use crate::types::decimal;

const FITTED: &str = "fitted";

/// Runs after type coercion, so both operands have the result's type.
pub(super) fn checked(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&node.inputs());
    super::rewrite_each(node, |expr| expr.transform_up(|expr| check(expr, &schema)))
}

fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let integer_type = |operand: &Expr| operand.get_type(schema).ok().filter(DataType::is_integer);
    let (left, operator, right) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply), right })
            if integer_type(&right).is_some_and(|own| Some(own) == integer_type(&left)) =>
        {
            (*left, op, *right)
        }
        // Short of the most digits, a result's type has room for any value.
        Expr::BinaryExpr(BinaryExpr { op: Operator::Plus | Operator::Minus | Operator::Multiply, .. })
            if let Ok(result @ DataType::Decimal128(decimal::DIGITS, _)) = expr.get_type(schema) =>
        {
            return Ok(Transformed::yes(Kernel::new(FITTED, result, fitted).call(vec![expr])));
        }
        Expr::Negative(operand) if let Some(own) = integer_type(&operand) => {
            (lit(ScalarValue::new_zero(&own)?), Operator::Minus, *operand)
        }
        other => return Ok(Transformed::no(other)),
    };
    // A chain is one call, since DataFusion takes cubic time over nested ones.
    let earlier = if let Expr::ScalarFunction(call) = &left { call.func.inner().downcast_ref::<Checked>() } else { None };
    let (mut operators, mut operands) = match (earlier.map(|earlier| earlier.operators.clone()), left) {
        (Some(operators), Expr::ScalarFunction(call)) => (operators, call.args),
        (_, other) => (vec![], vec![other]),
    };
    operators.push(operator);
    operands.push(right);
    let name = format!("checked[{}]", operators.iter().map(ToString::to_string).collect::<String>());
    let function = Checked { name, operators, signature: Signature::variadic_any(Volatility::Immutable) };
    Ok(Transformed::yes(ScalarUDF::from(function).call(operands)))
}

fn fitted(args: &Args) -> Result<ArrayRef> {
    let decimals = args.arrays[0].as_primitive::<Decimal128Type>();
    decimal::check_digits(decimals, decimal::DIGITS).map_err(|_| decimal::overflow(args.result))?;
    Ok(args.arrays[0].clone())
}

/// The decimal, if the expression only makes sure that it fits its type.
pub fn unwrap_fitted(expr: &Expr) -> Option<&Expr> {
    if let Expr::ScalarFunction(call) = expr
        && call.name() == FITTED
    {
        Kernel::of(expr).and(call.args.first())
    } else {
        None
    }
}

/// Those between a call's arguments, if it is a checked one.
pub fn checked_operators(call: &ScalarFunction) -> Option<&[Operator]> {
    Some(&call.func.inner().downcast_ref::<Checked>()?.operators)
}

/// The plain arithmetic that a call stands for, if it is a checked one.
pub fn unchecked(call: &ScalarFunction) -> Option<Expr> {
    let (operators, (first, others)) = (checked_operators(call)?, call.args.split_first()?);
    Some(operators.iter().zip(others).fold(first.clone(), |left, (&operator, right)| binary_expr(left, operator, right.clone())))
}

/// Applies its operators from left to right.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Checked {
    name: String,
    operators: Vec<Operator>,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.operators.iter().zip(&call.args[1..]).try_fold(call.args[0].clone(), |left, (operator, right)| {
            let kernel = match operator {
                Operator::Plus => numeric::add,
                Operator::Minus => numeric::sub,
                _ => numeric::mul,
            };
            apply(&left, right, kernel)
        })
    }
}
