//! Running counts, sums and products.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryBuilder};
use arrow::datatypes::{DataType, Int64Type};

use super::metric::Function;
use super::running::{float_by_float, floats};
use super::{Metric, Parameters, Running};
use crate::error::{Result, error};
use crate::exact::{Numeric, Sums, Total, times_power_of_two};

const COUNT: Function = Function { arity: 0, ..Function::new("count", |_, _| Ok(Arc::new(Count))) };
const SUM: Function = Function::new("sum", |types, _| Ok(Arc::new(Sum { numbers: Numeric::of(&types[0])?, starts_null: false })));
const PRODUCT: Function = Function::new("product", |types, _| Numeric::of(&types[0]).map(|_| Arc::new(Product) as _));

pub(super) const FUNCTIONS: &[&Function] = &[&COUNT, &SUM, &PRODUCT];

/// The row's number in its group, from 1, as Int64.
pub fn count() -> Metric {
    COUNT.of([], Parameters::default())
}

/// The total so far, which is 0 before the first value. It is typed, and exact, as [`agg::sum`](crate::agg::sum) is.
pub fn sum(column: impl Into<String>) -> Metric {
    SUM.of([column.into()], Parameters::default())
}

/// The product so far, as Float64. It is NULL before the first value.
pub fn product(column: impl Into<String>) -> Metric {
    PRODUCT.of([column.into()], Parameters::default())
}

#[derive(Debug)]
pub(super) struct Count;

impl Running for Count {
    fn output_type(&self) -> DataType {
        DataType::Int64
    }

    fn state_type(&self) -> DataType {
        DataType::Int64
    }

    fn run(&self, _: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let counts = groups.iter().zip(carried.as_primitive::<Int64Type>());
        let numbers = |(rows, before): (&Range<usize>, Option<i64>)| {
            let before = before.unwrap_or(0);
            Some(before.checked_add(1)?..=before.checked_add(rows.len() as i64)?)
        };
        let numbers: Vec<_> =
            counts.map(numbers).collect::<Option<_>>().ok_or_else(|| error!(Data, "overflow: a count does not fit Int64"))?;
        let states = Int64Array::from_iter_values(numbers.iter().map(|numbers| *numbers.end()));
        Ok((Arc::new(Int64Array::from_iter_values(numbers.into_iter().flatten())), Arc::new(states)))
    }
}

#[derive(Debug)]
pub(super) struct Sum {
    pub(super) numbers: Numeric,
    /// Whether it is NULL before the first value, and not 0.
    pub(super) starts_null: bool,
}

impl Running for Sum {
    fn output_type(&self) -> DataType {
        self.numbers.sum_type()
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (numbers, mut sums) = (self.numbers.read(&inputs[0])?, Sums::new(self.numbers));
        let (mut states, mut bytes) = (LargeBinaryBuilder::new(), Vec::new());
        for (rows, stored) in groups.iter().zip(carried.as_binary::<i64>()) {
            let mut total = Total::default();
            if let Some(stored) = stored {
                total.add_written(stored).ok_or_else(|| error!(Corrupt, "the stored state of a sum is damaged"))?;
            }
            for row in rows.clone() {
                numbers.get(row).into_iter().for_each(|number| total.add(number, 1));
                sums.push(Some(&total).filter(|total| total.values > 0 || !self.starts_null))?;
            }
            bytes.clear();
            total.write(&mut bytes);
            states.append_value(&bytes);
        }
        Ok((sums.finish(), Arc::new(states.finish())))
    }
}

/// The state keeps its exponent separately, so that a product can leave the range of floats and come back.
#[derive(Debug)]
struct Product;

/// Splits a value into a mantissa whose magnitude is in [1, 2), and a power of two.
fn split(value: f64) -> (f64, i64) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (half, power) = libm::frexp(value);
    (2.0 * half, i64::from(power) - 1)
}

impl Running for Product {
    fn output_type(&self) -> DataType {
        DataType::Float64
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let values = floats(&inputs[0])?;
        float_by_float(groups, carried, |state: &mut Option<(f64, i64)>, row| {
            if let Some((factor, power)) = values[row].map(split) {
                let (before, before_power) = state.unwrap_or((1.0, 0));
                let (product, carry) = split(before * factor);
                *state = Some((product, before_power.saturating_add(power + carry)));
            }
            state.map(|(product, power)| times_power_of_two(product, power))
        })
    }
}
