//! Makes DataFusion's joins and groups match floats as keys do: NaN equals NaN, and -0.0 equals 0.0.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::types::{holds_floats, normalise};

/// The expression as a key.
pub fn normalised(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(if holds_floats(&expr.get_type(schema)?) { as_normalised(expr) } else { expr })
}

/// The same, for one that is known to hold floats.
pub(crate) fn as_normalised(expr: Expr) -> Expr {
    match unwrap_normalised(&expr) {
        Some(_) => expr,
        None => ScalarUDF::from(Normalise(Signature::any(1, Volatility::Immutable))).call(vec![expr]),
    }
}

/// The argument, if the expression only normalises it.
pub fn unwrap_normalised(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<Normalise>() => call.args.first(),
        _ => None,
    }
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
