//! Products, as sums of logarithms. Zeros, signs, infinities and NaNs are counted apart.
//!
//! The logarithms are worked out in integers, so a value is retracted exactly as it was added on any machine. They
//! have about ten more bits than a float, so a short product of small integers comes out whole.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

use super::Metric;
use super::metric::Function;
use super::tally::{Counting, Tally};
use crate::error::Result;
use crate::exact::{Numeric, times_power_of_two};

const PRODUCT: Function = Function::new("product", 1, |types| Numeric::of(&types[0]).and_then(|_| Tally::bind(Product)));

pub(super) const FUNCTIONS: &[&Function] = &[&PRODUCT];

/// The product, as Float64.
pub fn product(column: impl Into<String>) -> Metric {
    PRODUCT.of([column.into()])
}

const NANS: usize = 0;
const INFINITIES: usize = 1;
const ZEROS: usize = 2;
const NEGATIVES: usize = 3;
const EXPONENT: usize = 4;
/// The first of four counters for the logarithm's 64 fractional bits, lowest first. Each takes 16, to leave room for sums.
const FRACTION: usize = 5;

#[derive(Clone, Debug)]
struct Product;

impl Counting for Product {
    fn width(&self) -> usize {
        FRACTION + 4
    }

    fn output_type(&self) -> DataType {
        DataType::Float64
    }

    fn count(&self, input: &ArrayRef, mut add: impl FnMut(usize, usize, i64)) -> Result<()> {
        for (row, &value) in cast(input, &DataType::Float64)?.as_primitive::<Float64Type>().values().iter().enumerate() {
            add(row, NEGATIVES, (value < 0.0).into());
            match value.abs() {
                0.0 => add(row, ZEROS, 1),
                f64::INFINITY => add(row, INFINITIES, 1),
                nan if nan.is_nan() => add(row, NANS, 1),
                size => {
                    let (mantissa, exponent, _) = num_traits::Float::integer_decode(size);
                    add(row, EXPONENT, i64::from(exponent) + i64::from(mantissa.ilog2()));
                    let fraction = log2(mantissa << mantissa.leading_zeros());
                    (0..4).for_each(|part| add(row, FRACTION + part, ((fraction >> (16 * part)) as u16).into()));
                }
            }
        }
        Ok(())
    }

    fn finish<'a>(&self, groups: impl Iterator<Item = Option<(i64, &'a [i64])>>) -> Result<ArrayRef> {
        let result = |(_, counts): (i64, &[i64])| {
            let size = match [NANS, INFINITIES, ZEROS].map(|kind| counts[kind] > 0) {
                [true, ..] | [_, true, true] => return f64::NAN,
                [_, true, _] => f64::INFINITY,
                [.., true] => 0.0,
                _ => {
                    let fraction: i128 = (0..4).map(|part| i128::from(counts[FRACTION + part]) << (16 * part)).sum();
                    times_power_of_two(exp2(fraction as u64), counts[EXPONENT].saturating_add((fraction >> 64) as i64))
                }
            };
            (if counts[NEGATIVES] % 2 == 0 { size } else { -size }) + 0.0
        };
        Ok(Arc::new(groups.map(|group| group.map(result)).collect::<Float64Array>()))
    }
}

/// The logarithm of a number from 1 up to 2. The number has 63 bits after its point, and the result 64.
fn log2(mut number: u64) -> u64 {
    // Squaring doubles the logarithm, which moves its next bit before the point.
    (0..64).fold(0, |log, _| {
        let square = u128::from(number) * u128::from(number);
        let bit = (square >> 127) as u64;
        number = (square >> (63 + bit)) as u64;
        (log << 1) | bit
    })
}

/// The float from 1 to 2 whose [`log2`] is nearest. The machine's own `exp2` only says where to start looking.
fn exp2(fraction: u64) -> f64 {
    let distance = |float: f64| match float {
        2.0.. => (1u128 << 64) - u128::from(fraction),
        _ => log2((1 << 63) | (float.to_bits() << 11)).abs_diff(fraction).into(),
    };
    let mut best = (fraction as f64 / 2f64.powi(64)).exp2().clamp(1.0, 2.0);
    while best < 2.0 && distance(best.next_up()) <= distance(best) {
        best = best.next_up();
    }
    while best > 1.0 && distance(best.next_down()) < distance(best) {
        best = best.next_down();
    }
    best
}
