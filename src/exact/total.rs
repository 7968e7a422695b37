//! The exact total of a numeric column, or of the products of two.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Float64Type, Int64Type};

use super::Ratio;
use super::sum::Exact;
use crate::error::{Result, error, fail};

/// How a column's values are added up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Numeric {
    Integer,
    Decimal { scale: u8 },
    Float,
}

impl Numeric {
    pub(crate) fn of(data_type: &DataType) -> Result<Self> {
        use DataType::{Decimal32, Decimal64, Decimal128};
        Ok(match data_type {
            integer if integer.is_integer() => Self::Integer,
            float if float.is_floating() => Self::Float,
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) if *scale >= 0 => {
                Self::Decimal { scale: *scale as u8 }
            }
            other => fail!(Plan, "it takes an integer, a float or a decimal of up to 38 digits, not {other}"),
        })
    }

    /// The power of ten to divide a total by, since decimals are added up unscaled.
    pub(crate) fn scale(self) -> u32 {
        if let Self::Decimal { scale } = self { scale.into() } else { 0 }
    }

    pub(crate) fn sum_type(self) -> DataType {
        match self {
            Self::Integer => DataType::Int64,
            Self::Decimal { scale } => DataType::Decimal128(38, scale as i8),
            Self::Float => DataType::Float64,
        }
    }

    pub(crate) fn read(self, input: &ArrayRef) -> Result<Numbers> {
        Ok(match (self, input.data_type()) {
            (_, DataType::Decimal128(..)) => Numbers::Wide(input.as_primitive().clone()),
            (_, DataType::UInt64) => Numbers::Wide(cast(input, &DataType::Decimal128(38, 0))?.as_primitive().clone()),
            (Self::Decimal { .. }, _) => Numbers::Wide(cast(input, &self.sum_type())?.as_primitive().clone()),
            (Self::Integer, _) => Numbers::Integers(cast(input, &DataType::Int64)?.as_primitive::<Int64Type>().clone()),
            (Self::Float, _) => Numbers::Floats(cast(input, &DataType::Float64)?.as_primitive::<Float64Type>().clone()),
        })
    }
}

pub(crate) enum Numbers {
    Integers(Int64Array),
    Wide(Decimal128Array),
    Floats(Float64Array),
}

#[derive(Clone, Copy)]
pub(crate) enum Number {
    /// `mantissa × 2^exponent`.
    Finite(i128, i32),
    /// NaN or an infinity.
    Special(f64),
}

impl Numbers {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Number> {
        match self {
            Self::Integers(values) => values.is_valid(row).then(|| Number::Finite(values.value(row).into(), 0)),
            Self::Wide(values) => values.is_valid(row).then(|| Number::Finite(values.value(row), 0)),
            Self::Floats(values) => values.is_valid(row).then(|| Number::float(values.value(row))),
        }
    }
}

impl Number {
    fn float(value: f64) -> Self {
        if !value.is_finite() {
            return Self::Special(value);
        }
        let (mantissa, exponent, sign) = num_traits::Float::integer_decode(value);
        let zeros = mantissa.trailing_zeros().min(63);
        Self::Finite(i128::from(mantissa >> zeros) * i128::from(sign), i32::from(exponent) + zeros as i32)
    }

    /// The sign of a finite number, or a special value itself. Nothing else matters in a product with a special value.
    fn sign(self) -> f64 {
        match self {
            Self::Finite(mantissa, _) => mantissa.signum() as f64,
            Self::Special(value) => value,
        }
    }
}

/// It fills one line of the processor's cache.
#[derive(Clone, Debug, Default)]
#[repr(align(64))]
pub(crate) struct Total {
    pub(crate) values: i64,
    /// How many of the values are NaN, +∞ and -∞.
    specials: [i64; 3],
    finite: Exact,
}

impl Total {
    #[inline]
    pub(crate) fn add(&mut self, number: Number, weight: i64) {
        self.values = self.values.wrapping_add(weight);
        let special = match number {
            Number::Finite(mantissa, exponent) => return self.finite.add(mantissa, exponent, weight),
            Number::Special(f64::INFINITY) => 1,
            Number::Special(f64::NEG_INFINITY) => 2,
            Number::Special(_) => 0,
        };
        self.specials[special] = self.specials[special].wrapping_add(weight);
    }

    pub(crate) fn add_product(&mut self, a: Number, b: Number, weight: i64) {
        let (Number::Finite(a, a_exponent), Number::Finite(b, b_exponent)) = (a, b) else {
            return self.add(Number::Special(a.sign() * b.sign()), weight);
        };
        self.values = self.values.wrapping_add(weight);
        self.finite.add_product(a, b, a_exponent + b_exponent, weight);
    }

    /// The total, if it is NaN or infinite.
    fn special(&self) -> Option<f64> {
        match self.specials.map(|count| count > 0) {
            [false, false, false] => None,
            [false, true, false] => Some(f64::INFINITY),
            [false, false, true] => Some(f64::NEG_INFINITY),
            _ => Some(f64::NAN),
        }
    }

    /// The exact total, divided by `10^scale`. `Err` holds a total that is NaN or infinite.
    pub(crate) fn exactly(&self, scale: u32) -> Result<Ratio, f64> {
        self.special().map_or_else(|| Ok(self.finite.to_ratio().over_power_of_ten(scale)), Err)
    }

    /// The mean of integer values, times `10^power`, truncated towards zero.
    pub(crate) fn mean_in_units(&self, power: u32) -> Option<i128> {
        (self.finite.to_big_integer()? * num_bigint::BigInt::from(10).pow(power) / self.values).try_into().ok()
    }

    /// Appends the count of values, a byte that says whether the three counts of specials follow, and then the finite total.
    pub(crate) fn write(&self, bytes: &mut Vec<u8>) {
        let has_specials = self.specials != [0; 3];
        bytes.extend(self.values.to_le_bytes());
        bytes.push(has_specials.into());
        bytes.extend(self.specials.iter().filter(|_| has_specials).flat_map(|count| count.to_le_bytes()));
        self.finite.write(bytes);
    }

    /// `None` if the bytes are not what `write` writes.
    pub(crate) fn add_written(&mut self, mut bytes: &[u8]) -> Option<()> {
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

/// Collects totals into a column of a [`Numeric::sum_type`].
pub(crate) enum Sums {
    Integers(Vec<Option<i64>>),
    Decimals(Vec<Option<i128>>, DataType),
    Floats(Vec<Option<f64>>),
}

impl Sums {
    pub(crate) fn new(numeric: Numeric) -> Self {
        match numeric {
            Numeric::Integer => Self::Integers(vec![]),
            Numeric::Decimal { .. } => Self::Decimals(vec![], numeric.sum_type()),
            Numeric::Float => Self::Floats(vec![]),
        }
    }

    pub(crate) fn push(&mut self, total: Option<&Total>) -> Result<()> {
        let overflow = |data_type: &DataType| error!(Data, "overflow: a sum does not fit {data_type}");
        match self {
            Self::Integers(sums) => {
                let integer = |total: &Total| total.finite.to_integer().and_then(|sum| i64::try_from(sum).ok());
                sums.push(total.map(|total| integer(total).ok_or_else(|| overflow(&DataType::Int64))).transpose()?);
            }
            Self::Decimals(sums, data_type) => {
                let decimal =
                    |total: &Total| total.finite.to_integer().filter(|sum| Decimal128Type::is_valid_decimal_precision(*sum, 38));
                sums.push(total.map(|total| decimal(total).ok_or_else(|| overflow(data_type))).transpose()?);
            }
            Self::Floats(sums) => sums.push(total.map(|total| total.special().unwrap_or_else(|| total.finite.to_float()))),
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> ArrayRef {
        match self {
            Self::Integers(sums) => Arc::new(Int64Array::from(sums)),
            Self::Decimals(sums, data_type) => Arc::new(Decimal128Array::from(sums).with_data_type(data_type)),
            Self::Floats(sums) => Arc::new(Float64Array::from(sums)),
        }
    }
}
