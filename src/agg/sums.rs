//! Sums and means, plain and weighted.

use super::Metric;
use super::metric::Function;
use super::terms::Term::{Product, Value};
use super::terms::Terms;
use crate::exact::Ratio;

const SUM: Function = Function::new("sum", 1, |types| Terms::bind(types, &[Value(0)], None));
const MEAN: Function = Function::new("mean", 1, |types| {
    Terms::bind(types, &[Value(0)], Some(|rows, totals| quotient(&totals[0], &Ok(Ratio::new(rows, 0)))))
});
const WEIGHT_TOTAL: Function =
    Function::new("weight_total", 1, |types| Terms::bind(types, &[Value(0)], Some(|_, totals| Some(float(&totals[0])))));
const WEIGHTED_SUM: Function =
    Function::new("weighted_sum", 2, |types| Terms::bind(types, &[Product(0, 1)], Some(|_, totals| Some(float(&totals[0])))));
const WEIGHTED_AVERAGE: Function = Function::new("weighted_average", 2, |types| {
    Terms::bind(types, &[Product(0, 1), Value(1)], Some(|_, totals| quotient(&totals[0], &totals[1])))
});

pub(super) const FUNCTIONS: &[&Function] = &[&SUM, &MEAN, &WEIGHT_TOTAL, &WEIGHTED_SUM, &WEIGHTED_AVERAGE];

/// The total: Int64 for integers, Decimal(38, s) for decimals and Float64 for floats. Overflow is a `data` error.
pub fn sum(column: impl Into<String>) -> Metric {
    SUM.of([column.into()])
}

/// The arithmetic mean, as Float64.
pub fn mean(column: impl Into<String>) -> Metric {
    MEAN.of([column.into()])
}

/// The total of the weights, as Float64.
pub fn weight_total(weight: impl Into<String>) -> Metric {
    WEIGHT_TOTAL.of([weight.into()])
}

/// The total of each value times its weight, as Float64.
pub fn weighted_sum(value: impl Into<String>, weight: impl Into<String>) -> Metric {
    WEIGHTED_SUM.of([value.into(), weight.into()])
}

/// The [`weighted_sum`] over the total of the same rows' weights, as Float64. It is NULL where that total is 0.
pub fn weighted_average(value: impl Into<String>, weight: impl Into<String>) -> Metric {
    WEIGHTED_AVERAGE.of([value.into(), weight.into()])
}

fn float(total: &Result<Ratio, f64>) -> f64 {
    total.as_ref().map_or_else(|special| *special, Ratio::to_float)
}

fn quotient(above: &Result<Ratio, f64>, below: &Result<Ratio, f64>) -> Option<f64> {
    match (above, below) {
        (_, Ok(below)) if below.is_zero() => None,
        (Ok(above), Ok(below)) => Some((above / below).to_float()),
        (Err(special), Ok(below)) => Some(if below.is_negative() { -special } else { *special }),
        (_, Err(special)) => Some(float(above) / special),
    }
}
