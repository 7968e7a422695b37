//! A plan that holds at any time: each value that depends on the clock alone, such as `current_date - 30`, is a *reading*.
//!
//! The optimiser treats a reading as it would the constant that it stands for, and [`at_time`] puts that constant in.

use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

use crate::calendar::Unit;
use crate::comparison::{arithmetic, kernel_call, unwrap_cast};
use crate::functions::clock_type;
use crate::optimise::constant;
use crate::rewrite::{rewrite_each, unchecked, unwrap_fitted, unwrap_normalised};
use crate::types::quoted;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Reading {
    name: String,
    value: Expr,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Reading {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not given the time", self.name)
    }
}

fn reading(value: Expr) -> Result<Expr> {
    let (name, result) = (value.to_string(), value.get_type(&DFSchema::empty())?);
    Ok(ScalarUDF::from(Reading { name, value, result, signature: Signature::nullary(Volatility::Stable) }).call(vec![]))
}

/// The expression of the clock that a reading stands for.
pub fn reading_of(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<Reading>().map(|reading| &reading.value)
}

/// Whether an expression has a reading in it.
pub fn has_reading(expr: &Expr) -> bool {
    expr.exists(|part| Ok(reading_of(part).is_some())).unwrap_or(true)
}

/// Whether an expression is the clock itself.
pub fn is_clock(expr: &Expr) -> bool {
    clock_type(expr).is_some()
}

/// Makes each call of the clock a reading. The optimiser then extends those.
pub fn with_readings(plan: LogicalPlan) -> Result<LogicalPlan> {
    let wrap = |part: Expr| if is_clock(&part) { reading(part).map(Transformed::yes) } else { Ok(Transformed::no(part)) };
    plan.transform_up(|node| rewrite_each(node, |expr| expr.transform_up(wrap))).data()
}

/// A pure function of readings and literals, as one reading.
pub(crate) fn merged(expr: &Expr) -> Result<Expr> {
    let unwrap = |operand: Expr| Ok(reading_of(&operand).cloned().map_or(Transformed::no(operand), Transformed::yes));
    reading(expr.clone().map_children(unwrap)?.data)
}

/// An expression of the clock, with whatever `clock` makes of the clock's type in its place.
pub fn with_clock(value: Expr, clock: impl Fn(&DataType) -> Expr) -> Result<Expr> {
    value.transform_up(|part| Ok(clock_type(&part).map(&clock).map_or(Transformed::no(part), Transformed::yes))).data()
}

/// The plan with each reading as it is at some time.
pub fn at_time(plan: LogicalPlan, time: DateTime<Utc>) -> Result<LogicalPlan> {
    let now = |zoned: &DataType| {
        let zone = if let DataType::Timestamp(_, zone) = zoned { zone.clone() } else { None };
        lit(ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), zone))
    };
    let read = |part: Expr| match reading_of(&part) {
        Some(value) => Ok(Transformed::yes(constant(with_clock(value.clone(), now)?))),
        None => Ok(Transformed::no(part)),
    };
    plan.transform_up(|node| rewrite_each(node, |expr| expr.transform_up(read))).data()
}

/// Whether an expression of the clock rises with it. It may still step back where local time does, or where a day of the month
/// is cut short by a shorter month.
pub fn rises(value: &Expr) -> bool {
    let is_positive = |value: &Expr| value.as_literal().and_then(|own| own.cast_to(&DataType::Float64).ok()) > Some(0f64.into());
    let is_constant = |value: &Expr| value.as_literal().is_some();
    let type_of = |value: &Expr| value.get_type(&DFSchema::empty()).unwrap_or(DataType::Null);
    let is_moment = |value: &Expr| matches!(type_of(value), DataType::Date32 | DataType::Timestamp(..));
    match value {
        _ if is_clock(value) => true,
        Expr::ScalarFunction(call) if let Some(plain) = unchecked(call) => rises(&plain),
        _ if let Some(inner) = unwrap_normalised(value).or(unwrap_fitted(value)) => rises(inner),
        _ if let Some(inner) = unwrap_cast(value) => {
            (is_moment(value) && is_moment(inner) || type_of(value).is_numeric() && type_of(inner).is_numeric()) && rises(inner)
        }
        _ if let Some((left, operator, right)) = arithmetic(value).filter(|_| type_of(value).is_numeric()) => match operator {
            Operator::Plus | Operator::Minus => is_constant(right) && rises(left),
            Operator::Multiply | Operator::Divide => is_positive(right) && rises(left),
            _ => false,
        },
        Expr::ScalarFunction(call) if matches!(call.name(), "trunc" | "floor") && crate::functions::is_own(&call.func) => {
            matches!(&call.args[..], [inner] if rises(inner))
        }
        _ => match kernel_call(value) {
            Some(("add_interval" | "add_days" | "days_between", [moment, other])) => is_constant(other) && rises(moment),
            Some(("last_day", [moment])) => rises(moment),
            Some(("extract", [unit, moment])) => {
                matches!(quoted(unit).map(Unit::named), Some(Ok(Unit::Epoch | Unit::Year))) && rises(moment)
            }
            Some(("date_trunc" | "date_bin" | "time_bucket" | "to_local" | "from_local", [first, moment, rest @ ..])) => {
                is_constant(first) && rest.iter().all(is_constant) && rises(moment)
            }
            _ => false,
        },
    }
}
