//! Exponential moving averages. Each starts at the first value, and a NULL repeats the last result.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use serde::{Deserialize, Serialize};

use super::metric::Function;
use super::running::{float_by_float, floats};
use super::{Metric, Parameters, Running};
use crate::error::{Result, fail};
use crate::exact::Numeric;

const EMA: Function = Function::new("ema", Ema::bind).taking("alpha");
const TEMA: Function = Function { reads_along: true, ..Function::new("tema", Tema::bind).taking("lam") };

pub(super) const FUNCTIONS: &[&Function] = &[&EMA, &TEMA];

/// A moving average, as Float64, in which the latest value has the weight `alpha`. `alpha` is above 0, and at most 1.
pub fn ema(column: impl Into<String>, alpha: f64) -> Metric {
    EMA.of([column.into()], Parameters { alpha: Some(alpha), ..Parameters::default() })
}

/// As [`ema`], with a weight of `1 - exp(-lam × gap)`. `lam` is above 0.
///
/// The gap is from the row before, in the first column of `along`: a number, or a date or timestamp in seconds. Where
/// that column is NULL, the gap is 0.
pub fn tema(column: impl Into<String>, lam: f64) -> Metric {
    TEMA.of([column.into()], Parameters { lam: Some(lam), ..Parameters::default() })
}

/// The two shares add up to 1. A term with no share is left out, since it may be infinite.
fn blend(average: Option<f64>, value: Option<f64>, [old_share, new_share]: [f64; 2]) -> Option<f64> {
    match (average, value) {
        (Some(average), Some(_)) if new_share == 0.0 => Some(average),
        (Some(average), Some(value)) if old_share != 0.0 && average != value => Some(new_share * value + old_share * average),
        _ => value.or(average),
    }
}

#[derive(Debug)]
struct Ema {
    alpha: f64,
}

impl Ema {
    fn bind(types: &[DataType], given: &Parameters) -> Result<Arc<dyn Running>> {
        Numeric::of(&types[0])?;
        match given.alpha {
            Some(alpha) if alpha > 0.0 && alpha <= 1.0 => Ok(Arc::new(Self { alpha })),
            _ => fail!(Plan, "it needs an alpha above 0, and at most 1"),
        }
    }
}

impl Running for Ema {
    fn output_type(&self) -> DataType {
        DataType::Float64
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let values = floats(&inputs[0])?;
        float_by_float(groups, carried, |average, row| {
            *average = blend(*average, values[row], [1.0 - self.alpha, self.alpha]);
            *average
        })
    }
}

/// A value of the `along` column. Ticks are subtracted as integers, since a timestamp has more digits than a float.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Time {
    Ticks(i64),
    Real(f64),
}

#[derive(Debug)]
struct Tema {
    lam: f64,
    /// The length of a tick, in seconds for a date or a timestamp. `None` if the column is read as floats.
    tick: Option<f64>,
}

impl Tema {
    fn bind(types: &[DataType], given: &Parameters) -> Result<Arc<dyn Running>> {
        Numeric::of(&types[0])?;
        let tick = match &types[1] {
            DataType::Date32 => Some(86_400.0),
            DataType::Timestamp(TimeUnit::Second, _) => Some(1.0),
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => Some(1e-3),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1e-6),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1e-9),
            number if number.is_numeric() => number.is_signed_integer().then_some(1.0),
            other => fail!(Plan, "the first column of along must be a number, a date or a timestamp, not {other}"),
        };
        match given.lam {
            Some(lam) if lam > 0.0 && lam.is_finite() => Ok(Arc::new(Self { lam, tick })),
            _ => fail!(Plan, "it needs a finite lam above 0"),
        }
    }

    fn times(&self, axis: &ArrayRef) -> Result<Vec<Option<Time>>> {
        Ok(match self.tick {
            Some(_) => cast(axis, &DataType::Int64)?.as_primitive::<Int64Type>().iter().map(|t| t.map(Time::Ticks)).collect(),
            None => floats(axis)?.into_iter().map(|time| time.map(Time::Real)).collect(),
        })
    }
}

impl Running for Tema {
    fn output_type(&self) -> DataType {
        DataType::Float64
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (values, times) = (floats(&inputs[0])?, self.times(&inputs[1])?);
        float_by_float(groups, carried, |(average, last): &mut (Option<f64>, Option<Time>), row| {
            let gap = match (std::mem::replace(last, times[row]), times[row]) {
                (Some(Time::Ticks(last)), Some(Time::Ticks(now))) => now.abs_diff(last) as f64 * self.tick.unwrap_or(1.0),
                (Some(Time::Real(last)), Some(Time::Real(now))) if last != now => now - last,
                _ => 0.0,
            };
            // The standard library's exp differs between machines, and a refold has to repeat what was written.
            *average = blend(*average, values[row], [libm::exp(-self.lam * gap), -libm::expm1(-self.lam * gap)]);
            *average
        })
    }
}
