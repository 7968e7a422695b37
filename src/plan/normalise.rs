//! Makes DataFusion's joins and groups match floats as keys do: NaN equals NaN, and -0.0 equals 0.0.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::zset::{holds_floats, normalise};

/// The expression as a key.
pub(crate) fn normalised(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if !holds_floats(&expr.get_type(schema)?) {
        return Ok(expr);
    }
    Ok(ScalarUDF::from(Normalise(Signature::any(1, Volatility::Immutable))).call(vec![expr]))
}

/// The argument, if the expression only normalises it.
pub(super) fn unwrap_normalised(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<Normalise>() => call.args.first(),
        _ => None,
    }
}

/// Runs after the optimiser, which can turn a filter into another key.
pub(super) fn join_keys(plan: LogicalPlan) -> crate::Result<LogicalPlan> {
    let plan = plan.transform_up(|node| {
        let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
        for (left, right) in &mut join.on {
            (*left, *right) = (normalised(left.clone(), join.left.schema())?, normalised(right.clone(), join.right.schema())?);
        }
        Ok(Transformed::yes(LogicalPlan::Join(join)))
    });
    Ok(plan.data()?)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Normalise(Signature);

impl ScalarUDFImpl for Normalise {
    fn name(&self) -> &str {
        "normalise_floats"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(normalise(&call.args[0].to_array(call.number_rows)?)?))
    }
}
