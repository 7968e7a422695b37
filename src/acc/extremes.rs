//! The least, the greatest and the first value so far. The state is that value.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;

use super::metric::Function;
use super::{Metric, Parameters, Running};
use crate::error::Result;
use crate::zset::Encoded;

const MIN: Function = Function::new("min", |types, _| Ok(Arc::new(Best(types[0].clone(), Pick::Extreme(Ordering::Less)))));
const MAX: Function = Function::new("max", |types, _| Ok(Arc::new(Best(types[0].clone(), Pick::Extreme(Ordering::Greater)))));
const FIRST: Function = Function::new("first", |types, _| Ok(Arc::new(Best(types[0].clone(), Pick::First))));

pub(super) const FUNCTIONS: &[&Function] = &[&MIN, &MAX, &FIRST];

/// The least value so far. It is NULL before the first value.
pub fn min(column: impl Into<String>) -> Metric {
    MIN.of([column.into()], Parameters::default())
}

/// The greatest value so far. It is NULL before the first value, and NaN is above every number.
pub fn max(column: impl Into<String>) -> Metric {
    MAX.of([column.into()], Parameters::default())
}

/// The group's first value that is not NULL, from its row on.
pub fn first(column: impl Into<String>) -> Metric {
    FIRST.of([column.into()], Parameters::default())
}

/// Which of the values so far is kept. NULL never is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Pick {
    /// How a better value compares with the current one.
    Extreme(Ordering),
    First,
    Last,
}

#[derive(Debug)]
pub(super) struct Best(pub(super) DataType, pub(super) Pick);

impl Running for Best {
    fn output_type(&self) -> DataType {
        self.0.clone()
    }

    fn state_type(&self) -> DataType {
        self.0.clone()
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (len, values) = (inputs[0].len(), concat(&[&inputs[0], carried])?);
        let compared = if let Pick::Extreme(_) = self.1 { std::slice::from_ref(&values) } else { &[] };
        let (encoded, nulls) = (Encoded::new(compared)?, values.logical_nulls());
        let is_better = |row: usize, best: usize| match self.1 {
            Pick::Extreme(better) => encoded.row(row).cmp(encoded.row(best)) == better,
            Pick::First => false,
            Pick::Last => true,
        };
        let is_null = |at: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(at));
        let (mut results, mut states) = (Vec::with_capacity(len), Vec::new());
        for (group, rows) in groups.iter().enumerate() {
            let mut best = len + group;
            for row in rows.clone() {
                if !is_null(row) && (is_null(best) || is_better(row, best)) {
                    best = row;
                }
                results.push(best as u64);
            }
            states.push(best as u64);
        }
        Ok((take(&values, &UInt64Array::from(results), None)?, take(&values, &UInt64Array::from(states), None)?))
    }
}
