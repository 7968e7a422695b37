//! Counting rows. The state is the result.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};

use super::metric::{Function, Metric};
use super::{Fold, Groups};
use crate::error::{Result, error};

const COUNT: Function = Function { name: "count", arity: 0, bind: |_| Ok(Arc::new(Count)) };
pub(super) const FUNCTIONS: &[&Function] = &[&COUNT];

/// The number of rows, as Int64.
pub fn count() -> Metric {
    COUNT.of([])
}

#[derive(Debug)]
struct Count;

impl Fold for Count {
    fn output_type(&self) -> DataType {
        DataType::Int64
    }

    fn state_type(&self) -> DataType {
        DataType::Int64
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Counts(vec![])))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        Ok(states.clone())
    }
}

#[derive(Debug)]
struct Counts(Vec<i64>);

impl Groups for Counts {
    fn grow(&mut self, len: usize) {
        self.0.resize(len.max(self.0.len()), 0);
    }

    fn update(&mut self, _: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        for (row, &group) in groups.iter().enumerate() {
            let count = self.0[group].checked_add(super::fold::weight(weights, row));
            self.0[group] = count.ok_or_else(|| error!(Data, "overflow: a count does not fit Int64"))?;
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        self.update(&[], groups, Some(states.as_primitive::<Int64Type>().values()))
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(self.0.drain(..len))))
    }

    fn size(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}
