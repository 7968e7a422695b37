//! Running values that look a fixed number of rows back. The state is those rows' values.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef};

use super::metric::Function;
use super::running::{float_by_float, floats};
use super::{Metric, Parameters, Running};
use crate::error::{Result, fail};
use crate::exact::Numeric;

/// Limits the size of a group's buffer, which each run that touches the group rewrites.
const FURTHEST_BACK: usize = 100_000;

const PREV: Function = Function::new("prev", |types, _| Lag::bind(&types[0], Some(1)));
const LAG: Function = Function::new("lag", |types, given| Lag::bind(&types[0], given.n)).taking("n");
const CONVOLUTION: Function = Function::new("convolution", Convolution::bind).taking("kernel");

pub(super) const FUNCTIONS: &[&Function] = &[&PREV, &LAG, &CONVOLUTION];

/// The value in the row before, NULL or not.
pub fn prev(column: impl Into<String>) -> Metric {
    PREV.of([column.into()], Parameters::default())
}

/// The value `n` rows back, NULL or not. `n` is from 1 to 100,000.
pub fn lag(column: impl Into<String>, n: usize) -> Metric {
    LAG.of([column.into()], Parameters { n: Some(n), ..Parameters::default() })
}

/// The sum of the last few values, each times its weight in `kernel`, as Float64. The first weight is the oldest value's.
///
/// It is NULL until there is a row for each weight, and a NULL value counts as 0.
pub fn convolution(column: impl Into<String>, kernel: impl Into<Vec<f64>>) -> Metric {
    CONVOLUTION.of([column.into()], Parameters { kernel: Some(kernel.into()), ..Parameters::default() })
}

#[derive(Debug)]
struct Lag {
    value: FieldRef,
    n: usize,
}

impl Lag {
    fn bind(data_type: &DataType, n: Option<usize>) -> Result<Arc<dyn Running>> {
        let Some(n @ 1..=FURTHEST_BACK) = n else { fail!(Plan, "it needs an n from 1 to {FURTHEST_BACK}") };
        Ok(Arc::new(Self { value: Arc::new(Field::new("element", data_type.clone(), true)), n }))
    }
}

impl Running for Lag {
    fn output_type(&self) -> DataType {
        self.value.data_type().clone()
    }

    fn state_type(&self) -> DataType {
        DataType::LargeList(self.value.clone())
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (len, carried) = (inputs[0].len(), carried.as_list::<i64>());
        let values = concat(&[&inputs[0], carried.values()])?;
        let (mut results, mut kept, mut lengths) = (UInt64Array::builder(len), Vec::new(), Vec::new());
        for (group, (rows, ends)) in groups.iter().zip(carried.offsets().windows(2)).enumerate() {
            let before = if carried.is_valid(group) { len + ends[0] as usize..len + ends[1] as usize } else { 0..0 };
            // The position in `values` of the group's row `at`, counting from the oldest carried row.
            let place = |at: usize| (if at < before.len() { before.start + at } else { rows.start + at - before.len() }) as u64;
            let end = before.len() + rows.len();
            results.extend((before.len()..end).map(|at| at.checked_sub(self.n).map(place)));
            kept.extend((end.saturating_sub(self.n)..end).map(place));
            lengths.push(end.min(self.n));
        }
        let kept = take(&values, &UInt64Array::from(kept), None)?;
        let states = LargeListArray::try_new(self.value.clone(), OffsetBuffer::from_lengths(lengths), kept, None)?;
        Ok((take(&values, &results.finish(), None)?, Arc::new(states)))
    }
}

#[derive(Debug)]
struct Convolution(Vec<f64>);

impl Convolution {
    fn bind(types: &[DataType], given: &Parameters) -> Result<Arc<dyn Running>> {
        Numeric::of(&types[0])?;
        match &given.kernel {
            Some(kernel) if (1..=FURTHEST_BACK).contains(&kernel.len()) && kernel.iter().all(|weight| weight.is_finite()) => {
                Ok(Arc::new(Self(kernel.clone())))
            }
            _ => fail!(Plan, "it needs a kernel of 1 to {FURTHEST_BACK} finite weights"),
        }
    }

    /// A compensated sum: rounding errors are added back at the end, since a kernel often takes differences of close values.
    fn weigh(&self, window: &VecDeque<f64>) -> f64 {
        let (mut sum, mut lost) = (0.0, 0.0);
        for (weight, value) in self.0.iter().zip(window) {
            let product = weight * value;
            let next = sum + product;
            let added = next - sum;
            lost += weight.mul_add(*value, -product) + ((sum - (next - added)) + (product - added));
            sum = next;
        }
        if lost.is_finite() { sum + lost } else { sum }
    }
}

impl Running for Convolution {
    fn output_type(&self) -> DataType {
        DataType::Float64
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let values = floats(&inputs[0])?;
        float_by_float(groups, carried, |window: &mut VecDeque<f64>, row| {
            if window.len() == self.0.len() {
                window.pop_front();
            }
            window.push_back(values[row].unwrap_or(0.0));
            (window.len() == self.0.len()).then(|| self.weigh(window))
        })
    }
}
