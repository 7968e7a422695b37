//! Metrics whose state is a row of counters, to which each value adds.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};

use super::fold::weight;
use super::{Fold, Groups};
use crate::error::{Result, fail};

pub(super) trait Counting: Clone + Debug + Send + Sync + 'static {
    /// How many counters a group has, beside its count of values.
    fn width(&self) -> usize;

    fn output_type(&self) -> DataType;

    /// Calls `add` with a row, a counter and an amount. Calls for a NULL row are allowed, and are ignored.
    fn count(&self, input: &ArrayRef, add: impl FnMut(usize, usize, i64)) -> Result<()>;

    /// Each group's result, from its count of values and its counters. A group with no values is `None`.
    fn finish<'a>(&self, groups: impl Iterator<Item = Option<(i64, &'a [i64])>>) -> Result<ArrayRef>;
}

#[derive(Debug)]
pub(super) struct Tally<C> {
    counting: C,
    /// For each group, its count of values and then its counters.
    counters: Vec<i64>,
}

fn counter() -> FieldRef {
    Arc::new(Field::new("element", DataType::Int64, true))
}

impl<C: Counting> Tally<C> {
    pub(super) fn bind(counting: C) -> Result<Arc<dyn Fold>> {
        Ok(Arc::new(Self { counting, counters: vec![] }))
    }

    fn stride(&self) -> usize {
        self.counting.width() + 1
    }

    fn read<'a>(&self, states: &'a ArrayRef) -> Result<impl Iterator<Item = &'a [i64]> + use<'a, C>> {
        let lists = states.as_list::<i64>();
        if lists.offsets().lengths().any(|len| len != self.stride()) {
            fail!(Corrupt, "the stored counters of a metric are damaged");
        }
        let values = lists.values().as_primitive::<Int64Type>().values();
        Ok(lists.offsets().windows(2).map(|ends| &values[ends[0] as usize..ends[1] as usize]))
    }
}

impl<C: Counting> Fold for Tally<C> {
    fn output_type(&self) -> DataType {
        self.counting.output_type()
    }

    fn state_type(&self) -> DataType {
        DataType::LargeList(counter())
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Self { counting: self.counting.clone(), counters: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        self.counting.finish(self.read(states)?.map(|state| (state[0] > 0).then(|| (state[0], &state[1..]))))
    }
}

impl<C: Counting> Groups for Tally<C> {
    fn grow(&mut self, len: usize) {
        self.counters.resize((len * self.stride()).max(self.counters.len()), 0);
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let (stride, nulls) = (self.stride(), inputs[0].logical_nulls());
        let mut add = |row: usize, at: usize, amount: i64| {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let counter = &mut self.counters[groups[row] * stride + at];
                *counter = counter.wrapping_add(amount.wrapping_mul(weight(weights, row)));
            }
        };
        (0..groups.len()).for_each(|row| add(row, 0, 1));
        self.counting.count(&inputs[0], |row, counter, amount| add(row, counter + 1, amount))
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        for (state, &group) in self.read(states)?.zip(groups) {
            let counters = self.counters[group * state.len()..].iter_mut();
            counters.zip(state).for_each(|(counter, amount)| *counter = counter.wrapping_add(*amount));
        }
        Ok(())
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let stride = self.stride();
        let values = Arc::new(Int64Array::from_iter_values(self.counters.drain(..len * stride)));
        Ok(Arc::new(LargeListArray::try_new(counter(), OffsetBuffer::from_repeated_length(stride, len), values, None)?))
    }

    fn size(&self) -> usize {
        size_of_val(self.counters.as_slice())
    }
}
