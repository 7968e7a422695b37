//! The functions that read the clock. It stands still for a whole query, and for a whole run.

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit};

use super::Call;
use crate::types::{TIME, TIMESTAMP};

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let zoned = call.typer.zoned();
    let result = match (call.name, call.args.len()) {
        ("now" | "current_timestamp" | "transaction_timestamp" | "statement_timestamp" | "get_current_timestamp", 0) => {
            zoned.clone()
        }
        ("localtimestamp" | "current_localtimestamp", 0) => TIMESTAMP,
        ("current_date" | "today", 0) => DataType::Date32,
        ("current_time" | "localtime", 0) => TIME,
        _ => return Ok(None),
    };
    let clock = Clock { name: call.name.to_owned(), zoned, signature: Signature::nullary(Volatility::Stable) };
    call.typer.cast(ScalarUDF::from(clock).call(vec![]), &result).map(Some)
}

/// The type of an expression that is the clock itself.
pub(crate) fn clock_type(expr: &Expr) -> Option<&DataType> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<Clock>().map(|clock| &clock.zoned)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Clock {
    name: String,
    zoned: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Clock {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.zoned.clone())
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let (Some(now), DataType::Timestamp(_, zone)) = (context.query_execution_start_time(), &self.zoned) else {
            return Ok(ExprSimplifyResult::Original(args));
        };
        Ok(ExprSimplifyResult::Simplified(lit(ScalarValue::TimestampMicrosecond(Some(now.timestamp_micros()), zone.clone()))))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not given the time", self.name)
    }
}
