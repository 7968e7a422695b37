//! The possible values of a sum, a product, a cast or an aggregate, from those of its operands.
//!
//! Each is evaluated at the ends of its operands' ranges, by the kernels that would run it. DataFusion's own interval products
//! lose a bound on overflow, and mistake a decimal's scale. Integer and decimal overflow is an error, so it adds no value.

use arrow::datatypes::{DataType, Decimal128Type, DecimalType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;

use super::{Range, Values, float_of};
use crate::storage::is_lossless;

pub(super) type TypedValues<'a> = (&'a Values, &'a DataType);

fn is_ranged(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Float32 | DataType::Float64 | DataType::Decimal128(..))
}

/// The two ends of the range, with the type's own extreme for an end that has no bound.
fn extremes((values, data_type): TypedValues) -> Option<[ScalarValue; 2]> {
    let [low, high] = values.range.ends(data_type).filter(|_| is_ranged(data_type))?;
    let furthest = match data_type {
        // A decimal can outgrow its declared precision.
        DataType::Decimal128(digits, scale) => {
            [-i128::MAX, i128::MAX].map(|units| ScalarValue::Decimal128(Some(units), *digits, *scale))
        }
        DataType::Float64 => [f64::NEG_INFINITY, f64::INFINITY].map(ScalarValue::from),
        DataType::Float32 => [f32::NEG_INFINITY, f32::INFINITY].map(ScalarValue::from),
        _ => [ScalarValue::min(data_type)?, ScalarValue::max(data_type)?],
    };
    let [least, greatest] = furthest;
    Some([if low.is_null() { least } else { low }, if high.is_null() { greatest } else { high }])
}

fn sign(value: &ScalarValue) -> Option<f64> {
    float_of(&value.cast_to(&DataType::Float64).ok()?).map(|float| if float == 0.0 { 0.0 } else { float.signum() })
}

/// The range between two computed ends. An end whose computation failed is unbounded.
fn spanning(ends: [Option<ScalarValue>; 2], result: &DataType) -> Option<Range> {
    let none = ScalarValue::try_from(result).ok()?;
    let [low, high] = ends.map(|end| end.filter(|end| end.data_type() == *result).unwrap_or(none.clone()));
    Some(Range::between(&low, &high))
}

/// A product or a quotient of two values, or `None` if it fails.
type Kernel<'a> = &'a dyn Fn(&ScalarValue, &ScalarValue) -> Option<ScalarValue>;

pub(super) fn binary(left: TypedValues, operator: Operator, right: TypedValues, result: &DataType) -> Values {
    binary_by(
        &|a, b| if operator == Operator::Multiply { a.mul_checked(b) } else { a.div(b) }.ok(),
        left,
        operator,
        right,
        result,
    )
}

pub(super) fn binary_by(kernel: Kernel, left: TypedValues, operator: Operator, right: TypedValues, result: &DataType) -> Values {
    let null = left.0.null || right.0.null;
    if !left.0.has_value() || !right.0.has_value() {
        return Values { null, ..Values::NONE };
    }
    let Some((a, b)) = extremes(left).zip(extremes(right)) else { return Values::any(result) };
    let is_infinite = |ends: &[ScalarValue; 2]| ends.iter().any(|end| float_of(end).is_some_and(f64::is_infinite));
    let has_zero = |[low, high]: &[ScalarValue; 2]| sign(low) <= Some(0.0) && sign(high).is_none_or(|sign| sign >= 0.0);
    let (range, is_undefined) = match operator {
        Operator::Plus => {
            (spanning([0, 1].map(|end| a[end].add_checked(&b[end]).ok()), result), is_infinite(&a) && is_infinite(&b))
        }
        Operator::Minus => {
            (spanning([0, 1].map(|end| a[end].sub_checked(&b[1 - end]).ok()), result), is_infinite(&a) && is_infinite(&b))
        }
        Operator::Multiply => {
            (corners(kernel, &a, operator, &b, result), is_infinite(&a) && has_zero(&b) || has_zero(&a) && is_infinite(&b))
        }
        Operator::Divide if !has_zero(&b) => (corners(kernel, &a, operator, &b, result), is_infinite(&a) && is_infinite(&b)),
        _ => (None, true),
    };
    let has_nan = result.is_floating() && (is_undefined || left.0.has_nan() || right.0.has_nan());
    Values { range: range.unwrap_or(Range::Any), null, nans: [has_nan; 2] }
}

/// A product or a quotient is least and greatest where both operands are at an end.
fn corners(kernel: Kernel, a: &[ScalarValue; 2], operator: Operator, b: &[ScalarValue; 2], result: &DataType) -> Option<Range> {
    let (mut reached, mut is_open, zero) = (Vec::new(), [false; 2], ScalarValue::new_zero(result).ok()?);
    for (a, b) in a.iter().flat_map(|a| b.iter().map(move |b| (a, b))) {
        match kernel(a, b) {
            // Infinity times zero is NaN. Count it as zero: the other corners bound the results on either side.
            Some(value) if float_of(&value).is_some_and(f64::is_nan) && operator == Operator::Multiply => {
                reached.push(zero.clone())
            }
            Some(value) if float_of(&value).is_some_and(f64::is_nan) => return None,
            Some(value) => reached.push(value),
            None => {
                is_open[usize::from(sign(a)? * sign(b)? > 0.0)] = true;
                // A decimal division can overflow internally even if its result is small, so zero stays in range.
                reached.extend((operator == Operator::Divide).then(|| zero.clone()));
            }
        }
    }
    let order = |a: &&ScalarValue, b: &&ScalarValue| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal);
    let ends = [reached.iter().min_by(order), reached.iter().max_by(order)];
    spanning([0, 1].map(|end| ends[end].filter(|_| !is_open[end]).cloned()), result)
}

/// `None` if the cast fails, or for a decimal that exceeds its precision, which Arrow's cast may wrap around.
fn cast_end(end: ScalarValue, to: &DataType) -> Option<ScalarValue> {
    match end {
        ScalarValue::Decimal128(Some(units), digits, _) if !Decimal128Type::is_valid_decimal_precision(units, digits) => None,
        end => end.cast_to(to).ok(),
    }
}

/// The possible values of Arrow's cast.
pub(super) fn cast(operand: TypedValues, to: &DataType) -> Values {
    cast_by(&|end| cast_end(end, to), operand, to)
}

/// The possible values of a cast that `kernel` computes. The cast must fail with an error, not with NULL.
pub(super) fn cast_by(kernel: &dyn Fn(ScalarValue) -> Option<ScalarValue>, (values, from): TypedValues, to: &DataType) -> Values {
    let ends = match (is_ranged(from) && is_ranged(to), is_lossless(from, to)) {
        _ if !values.has_value() => return values.clone(),
        (true, _) => extremes((values, from)),
        (_, true) => values.range.ends(from),
        _ => return Values { null: true, ..Values::any(to) },
    };
    let range = ends.and_then(|ends| spanning(ends.map(kernel), to));
    Values { range: range.unwrap_or(Range::Any), null: values.null, nans: [to.is_floating() && values.has_nan(); 2] }
}

pub(super) fn negated(operand: TypedValues) -> Values {
    let range =
        extremes(operand).and_then(|[low, high]| spanning([high, low].map(|end| end.arithmetic_negate().ok()), operand.1));
    let range = if matches!(operand.0.range, Range::Empty) { Range::Empty } else { range.unwrap_or(Range::Any) };
    Values { range, null: operand.0.null, nans: [operand.0.has_nan(); 2] }
}

pub(super) fn absolute(operand: TypedValues) -> Values {
    let Ok(zero) = ScalarValue::new_zero(operand.1).map(|zero| Values::only(&zero)) else { return Values::any(operand.1) };
    operand.0.or(&negated(operand)).and(&Values { null: true, nans: [true; 2], ..zero.admitted_by(Operator::GtEq) })
}

/// The possible values of the metric `kind` over a group, which has at least one row unless `may_be_empty`.
pub(super) fn total(kind: &str, operand: TypedValues, result: &DataType, may_be_empty: bool) -> Values {
    let (null, has_nan) = (operand.0.null || may_be_empty, result.is_floating() && operand.0.has_nan());
    let (ends, zero) = (extremes(operand), ScalarValue::new_zero(result).ok());
    let sides =
        ends.as_ref().map_or([false; 2], |[low, high]| [sign(low) >= Some(0.0), sign(high).is_some_and(|sign| sign <= 0.0)]);
    let bounds = match (kind, ends) {
        ("count" | "count_of" | "count_distinct", _) => {
            return Values::only(&i64::from(!null).into())
                .admitted_by(Operator::GtEq)
                .and(&Values { null: false, ..Values::any(result) });
        }
        ("min" | "max" | "bool_and" | "bool_or", _) if operand.1 == result => {
            return Values { null, ..operand.0.or(&operand.0.normalised()) };
        }
        ("sum", Some(ends)) if operand.1.is_floating() == result.is_floating() => ends.map(|end| cast_end(end, result)),
        ("mean", Some(_)) => [zero.clone(), zero],
        _ => return Values::any(result),
    };
    let [low, high] = bounds;
    let range = spanning([low.filter(|_| sides[0]), high.filter(|_| sides[1])], result).unwrap_or(Range::Any);
    Values { range, null, nans: [has_nan || (operand.1.is_floating() && sides == [false; 2]); 2] }
}
