//! Spread, and how two columns vary together.
//!
//! The textbook formulas subtract nearly equal sums, which is harmless here because the sums are exact. A NaN or an
//! infinity among the values makes the result NaN.

use super::Metric;
use super::metric::Function;
use super::terms::Term::{self, Product, Value};
use super::terms::Terms;
use crate::exact::Ratio;

const ONE_COLUMN: &[Term] = &[Value(0), Product(0, 0)];
const PAIRS: &[Term] = &[Value(0), Value(1), Product(0, 1)];
const FIT: &[Term] = &[Value(0), Value(1), Product(0, 1), Product(0, 0)];
const BOTH_WAYS: &[Term] = &[Value(0), Value(1), Product(0, 1), Product(0, 0), Product(1, 1)];

const VAR: Function = Function::new("var", 1, |types| Terms::bind(types, ONE_COLUMN, Some(variance::<1, false>)))
    .or_population(|types| Terms::bind(types, ONE_COLUMN, Some(variance::<0, false>)));
const STDDEV: Function = Function::new("stddev", 1, |types| Terms::bind(types, ONE_COLUMN, Some(variance::<1, true>)))
    .or_population(|types| Terms::bind(types, ONE_COLUMN, Some(variance::<0, true>)));
const COVARIANCE: Function = Function::new("covariance", 2, |types| Terms::bind(types, PAIRS, Some(joint_variance::<1>)))
    .or_population(|types| Terms::bind(types, PAIRS, Some(joint_variance::<0>)));
const CORRELATION: Function = Function::new("pearson_correlation", 2, |types| Terms::bind(types, BOTH_WAYS, Some(correlation)));
const SLOPE: Function = Function::new("ols_slope", 2, |types| Terms::bind(types, FIT, Some(slope)));
const INTERCEPT: Function = Function::new("ols_intercept", 2, |types| Terms::bind(types, FIT, Some(intercept)));

pub(super) const FUNCTIONS: &[&Function] = &[&VAR, &STDDEV, &COVARIANCE, &CORRELATION, &SLOPE, &INTERCEPT];

/// The sample variance, which is NULL below two values, or else the [population](Metric::population) one.
pub fn var(column: impl Into<String>) -> Metric {
    VAR.of([column.into()])
}

/// The square root of [`var`].
pub fn stddev(column: impl Into<String>) -> Metric {
    STDDEV.of([column.into()])
}

/// The sample covariance, which is NULL below two pairs, or else the [population](Metric::population) one.
pub fn covariance(x: impl Into<String>, y: impl Into<String>) -> Metric {
    COVARIANCE.of([x.into(), y.into()])
}

/// Pearson's correlation. It is NULL where either column is constant.
pub fn pearson_correlation(x: impl Into<String>, y: impl Into<String>) -> Metric {
    CORRELATION.of([x.into(), y.into()])
}

/// The slope of the least-squares line of `y` on `x`. It is NULL where `x` is constant.
pub fn ols_slope(x: impl Into<String>, y: impl Into<String>) -> Metric {
    SLOPE.of([x.into(), y.into()])
}

/// The value at `x` = 0 of the line of [`ols_slope`].
pub fn ols_intercept(x: impl Into<String>, y: impl Into<String>) -> Metric {
    INTERCEPT.of([x.into(), y.into()])
}

type ExactTerms<'a> = &'a [Result<Ratio, f64>];

/// The square of the number of rows, times the population covariance of two columns.
fn spread(rows: i64, a: &Ratio, b: &Ratio, products: &Ratio) -> Ratio {
    &Ratio::new(rows, 0) * products - a * b
}

/// The divisor that turns a [`spread`] into a covariance with `lost` fewer degrees of freedom. `None` if none are left.
fn divisor(rows: i64, lost: i64) -> Option<Ratio> {
    (rows > lost).then(|| Ratio::new(i128::from(rows) * i128::from(rows - lost), 0))
}

fn variance<const LOST: i64, const IS_ROOT: bool>(rows: i64, totals: ExactTerms) -> Option<f64> {
    let divisor = divisor(rows, LOST)?;
    let [Ok(x), Ok(xx)] = totals else { return Some(f64::NAN) };
    let variance = &spread(rows, x, x, xx) / &divisor;
    Some(if IS_ROOT { variance.root() } else { variance.to_float() })
}

fn joint_variance<const LOST: i64>(rows: i64, totals: ExactTerms) -> Option<f64> {
    let divisor = divisor(rows, LOST)?;
    let [Ok(x), Ok(y), Ok(xy)] = totals else { return Some(f64::NAN) };
    Some((&spread(rows, x, y, xy) / &divisor).to_float())
}

fn correlation(rows: i64, totals: ExactTerms) -> Option<f64> {
    let [Ok(x), Ok(y), Ok(xy), Ok(xx), Ok(yy)] = totals else { return Some(f64::NAN) };
    let (joint, own) = (spread(rows, x, y, xy), &spread(rows, x, x, xx) * &spread(rows, y, y, yy));
    let size = (!own.is_zero()).then(|| (&(&joint * &joint) / &own).root())?;
    Some(if joint.is_negative() { -size } else { size })
}

fn slope(rows: i64, totals: ExactTerms) -> Option<f64> {
    let [Ok(x), Ok(y), Ok(xy), Ok(xx)] = totals else { return Some(f64::NAN) };
    let own = spread(rows, x, x, xx);
    (!own.is_zero()).then(|| (&spread(rows, x, y, xy) / &own).to_float())
}

fn intercept(rows: i64, totals: ExactTerms) -> Option<f64> {
    let [Ok(x), Ok(y), Ok(xy), Ok(xx)] = totals else { return Some(f64::NAN) };
    let own = spread(rows, x, x, xx);
    (!own.is_zero()).then(|| (&(y * xx - x * xy) / &own).to_float())
}
