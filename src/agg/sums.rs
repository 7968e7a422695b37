//! Sums and means. The state is an exact total and a count, so a retraction never needs the group's rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Float64Type, Int64Type};
use num_bigint::BigUint;

use super::exact::Exact;
use super::fold::weight;
use super::metric::{Function, Metric};
use super::{Fold, Groups};
use crate::error::{Result, error, fail};

const SUM: Function = Function { name: "sum", arity: 1, bind: |types| Sum::bind(&types[0], false) };
const MEAN: Function = Function { name: "mean", arity: 1, bind: |types| Sum::bind(&types[0], true) };
pub(super) const FUNCTIONS: &[&Function] = &[&SUM, &MEAN];

/// The total: Int64 for integers, Decimal(38, s) for decimals and Float64 for floats. Overflow is a `data` error.
pub fn sum(column: impl Into<String>) -> Metric {
    SUM.of([column.into()])
}

/// The arithmetic mean, as Float64.
pub fn mean(column: impl Into<String>) -> Metric {
    MEAN.of([column.into()])
}

#[derive(Clone, Copy, Debug)]
enum Number {
    Integer,
    Decimal { scale: u8 },
    Float,
}

#[derive(Debug)]
struct Sum {
    number: Number,
    is_mean: bool,
}

impl Sum {
    fn bind(data_type: &DataType, is_mean: bool) -> Result<Arc<dyn Fold>> {
        use DataType::{Decimal32, Decimal64, Decimal128};
        let number = match data_type {
            integer if integer.is_integer() => Number::Integer,
            float if float.is_floating() => Number::Float,
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) if *scale >= 0 => {
                Number::Decimal { scale: *scale as u8 }
            }
            other => fail!(Plan, "it takes an integer, a float or a decimal of up to 38 digits, not {other}"),
        };
        Ok(Arc::new(Self { number, is_mean }))
    }
}

impl Fold for Sum {
    fn output_type(&self) -> DataType {
        match self.number {
            Number::Integer if !self.is_mean => DataType::Int64,
            Number::Decimal { scale } if !self.is_mean => DataType::Decimal128(38, scale as i8),
            _ => DataType::Float64,
        }
    }

    fn state_type(&self) -> DataType {
        DataType::Binary
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Totals { number: self.number, groups: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let mut totals = Totals { number: self.number, groups: vec![Total::default(); states.len()] };
        totals.merge(states, &(0..states.len()).collect::<Vec<_>>())?;
        let totals = totals.groups.iter().map(|total| (total.values > 0).then_some(total));
        let output_type = self.output_type();
        let overflow = || error!(Data, "overflow: a sum does not fit {output_type}");
        Ok(match output_type {
            DataType::Int64 => {
                let integer =
                    |total: &Total| total.finite.to_integer().and_then(|sum| i64::try_from(sum).ok()).ok_or_else(overflow);
                Arc::new(totals.map(|total| total.map(integer).transpose()).collect::<Result<Int64Array>>()?)
            }
            DataType::Decimal128(digits, _) => {
                let fits = |sum: &i128| Decimal128Type::is_valid_decimal_precision(*sum, digits);
                let decimal = |total: &Total| total.finite.to_integer().filter(fits).ok_or_else(overflow);
                let decimals = totals.map(|total| total.map(decimal).transpose()).collect::<Result<Decimal128Array>>()?;
                Arc::new(decimals.with_data_type(self.output_type()))
            }
            _ => {
                let unit = BigUint::from(10u8).pow(if let Number::Decimal { scale } = self.number { scale.into() } else { 0 });
                let float = |total: &Total| total.divide(&(&unit * if self.is_mean { total.values.unsigned_abs() } else { 1 }));
                Arc::new(totals.map(|total| total.map(float)).collect::<Float64Array>())
            }
        })
    }
}

#[derive(Clone, Debug, Default)]
struct Total {
    values: i64,
    /// How many of the values are NaN, +∞ and -∞.
    specials: [i64; 3],
    finite: Exact,
}

impl Total {
    fn add_integer(&mut self, value: i128, weight: i64) {
        self.values = self.values.wrapping_add(weight);
        self.finite.add(value, 0, weight);
    }

    fn add_float(&mut self, value: f64, weight: i64) {
        self.values = self.values.wrapping_add(weight);
        let special = match value {
            finite if finite.is_finite() => return self.finite.add_float(finite, weight),
            f64::INFINITY => 1,
            f64::NEG_INFINITY => 2,
            _ => 0,
        };
        self.specials[special] = self.specials[special].wrapping_add(weight);
    }

    fn divide(&self, divisor: &BigUint) -> f64 {
        match self.specials.map(|count| count > 0) {
            [false, false, false] => self.finite.divide(divisor),
            [false, true, false] => f64::INFINITY,
            [false, false, true] => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }

    /// The count of values; a byte that says whether the three counts of specials follow; then the finite total.
    fn write(&self, bytes: &mut Vec<u8>) {
        let has_specials = self.specials != [0; 3];
        bytes.extend(self.values.to_le_bytes());
        bytes.push(has_specials.into());
        bytes.extend(self.specials.iter().filter(|_| has_specials).flat_map(|count| count.to_le_bytes()));
        self.finite.write(bytes);
    }

    fn add_written(&mut self, mut bytes: &[u8]) -> Option<()> {
        let add_count = |count: &mut i64, bytes: &mut &[u8]| {
            *count = count.checked_add(i64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))?;
            Some(())
        };
        add_count(&mut self.values, &mut bytes)?;
        if *bytes.split_off_first()? != 0 {
            self.specials.iter_mut().try_for_each(|count| add_count(count, &mut bytes))?;
        }
        self.finite.add_written(bytes)
    }
}

#[derive(Debug)]
struct Totals {
    number: Number,
    groups: Vec<Total>,
}

impl Totals {
    fn fold<T>(
        &mut self,
        values: impl Iterator<Item = Option<T>>,
        groups: &[usize],
        weights: Option<&[i64]>,
        add: impl Fn(&mut Total, T, i64),
    ) {
        for (row, (value, &group)) in values.zip(groups).enumerate() {
            if let Some(value) = value {
                add(&mut self.groups[group], value, weight(weights, row));
            }
        }
    }
}

impl Groups for Totals {
    fn grow(&mut self, len: usize) {
        self.groups.resize(len.max(self.groups.len()), Total::default());
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let input = &inputs[0];
        let wide_type = match self.number {
            Number::Integer if input.data_type() == &DataType::UInt64 => DataType::Decimal128(38, 0),
            Number::Integer => DataType::Int64,
            Number::Decimal { .. } if matches!(input.data_type(), DataType::Decimal128(..)) => input.data_type().clone(),
            Number::Decimal { scale } => DataType::Decimal128(38, scale as i8),
            Number::Float => DataType::Float64,
        };
        let wide = cast(input, &wide_type)?;
        match wide_type {
            DataType::Int64 => {
                self.fold(wide.as_primitive::<Int64Type>().iter().map(|x| x.map(i128::from)), groups, weights, Total::add_integer)
            }
            DataType::Float64 => self.fold(wide.as_primitive::<Float64Type>().iter(), groups, weights, Total::add_float),
            _ => self.fold(wide.as_primitive::<Decimal128Type>().iter(), groups, weights, Total::add_integer),
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        let merged =
            states.as_binary::<i32>().iter().zip(groups).try_for_each(|(state, &group)| self.groups[group].add_written(state?));
        merged.ok_or_else(|| error!(Corrupt, "the stored state of a sum is damaged"))
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let (mut states, mut bytes) = (BinaryBuilder::with_capacity(len, 24 * len), Vec::new());
        for total in self.groups.drain(..len) {
            bytes.clear();
            total.write(&mut bytes);
            if i32::try_from(states.values_slice().len() + bytes.len()).is_err() {
                fail!(Limit, "the sums of {len} groups exceed 2 GiB");
            }
            states.append_value(&bytes);
        }
        Ok(Arc::new(states.finish()))
    }

    fn size(&self) -> usize {
        size_of_val(self.groups.as_slice())
    }
}
