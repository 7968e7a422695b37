//! AND and OR, of truth values and of bits. The state counts the values that have each bit set.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};

use super::metric::Function;
use super::tally::{Counting, Tally};
use super::{Fold, Metric};
use crate::error::{Result, fail};

const BOOL_AND: Function = Function::new("bool_and", 1, |types| Bits::of_truth(&types[0], Quantifier::All));
const BOOL_OR: Function = Function::new("bool_or", 1, |types| Bits::of_truth(&types[0], Quantifier::Any));
const BIT_AND: Function = Function::new("bit_and", 1, |types| Bits::of_integer(&types[0], Quantifier::All));
const BIT_OR: Function = Function::new("bit_or", 1, |types| Bits::of_integer(&types[0], Quantifier::Any));

pub(super) const FUNCTIONS: &[&Function] = &[&BOOL_AND, &BOOL_OR, &BIT_AND, &BIT_OR];

/// Whether every value is true.
pub fn bool_and(column: impl Into<String>) -> Metric {
    BOOL_AND.of([column.into()])
}

/// Whether any value is true.
pub fn bool_or(column: impl Into<String>) -> Metric {
    BOOL_OR.of([column.into()])
}

/// The bits that every value of an integer column has, in the column's type.
pub fn bit_and(column: impl Into<String>) -> Metric {
    BIT_AND.of([column.into()])
}

/// The bits that any value of an integer column has, in the column's type.
pub fn bit_or(column: impl Into<String>) -> Metric {
    BIT_OR.of([column.into()])
}

/// Which of a group's values must have a bit for the result to have it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Quantifier {
    All,
    Any,
}

/// A type that holds every integer, signed or not.
const WIDE: DataType = DataType::Decimal128(38, 0);

#[derive(Clone, Debug)]
struct Bits {
    data_type: DataType,
    need: Quantifier,
}

impl Bits {
    fn of_truth(data_type: &DataType, need: Quantifier) -> Result<Arc<dyn Fold>> {
        if data_type != &DataType::Boolean {
            fail!(Plan, "it takes a boolean, not {data_type}");
        }
        Tally::bind(Self { data_type: data_type.clone(), need })
    }

    fn of_integer(data_type: &DataType, need: Quantifier) -> Result<Arc<dyn Fold>> {
        if !data_type.is_integer() {
            fail!(Plan, "it takes an integer, not {data_type}");
        }
        Tally::bind(Self { data_type: data_type.clone(), need })
    }

    /// The type through which values are cast to and from [`WIDE`].
    fn integer_type(&self) -> &DataType {
        if self.data_type.is_integer() { &self.data_type } else { &DataType::UInt8 }
    }
}

impl Counting for Bits {
    fn width(&self) -> usize {
        self.data_type.primitive_width().map_or(1, |bytes| 8 * bytes)
    }

    fn output_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn count(&self, input: &ArrayRef, mut add: impl FnMut(usize, usize, i64)) -> Result<()> {
        let wide = cast(&cast(input, self.integer_type())?, &WIDE)?;
        for (row, &value) in wide.as_primitive::<Decimal128Type>().values().iter().enumerate() {
            let mut bits = value as u64 & (u64::MAX >> (64 - self.width()));
            while bits != 0 {
                add(row, bits.trailing_zeros() as usize, 1);
                bits &= bits - 1;
            }
        }
        Ok(())
    }

    fn finish<'a>(&self, groups: impl Iterator<Item = Option<(i64, &'a [i64])>>) -> Result<ArrayRef> {
        let sign_bit = self.data_type.is_signed_integer().then(|| self.width() - 1);
        let result = |(values, counts): (i64, &[i64])| {
            let least = if self.need == Quantifier::All { values } else { 1 };
            let set = (0..counts.len()).filter(|&bit| counts[bit] >= least);
            set.map(|bit| if Some(bit) == sign_bit { -1i128 << bit } else { 1 << bit }).sum::<i128>()
        };
        let wide = groups.map(|group| group.map(result)).collect::<Decimal128Array>().with_data_type(WIDE);
        Ok(cast(&cast(&wide, self.integer_type())?, &self.data_type)?)
    }
}
