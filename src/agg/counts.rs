//! Counting rows and values. The state is the result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};

use super::metric::Function;
use super::{Fold, Groups, Metric};
use crate::error::{Result, error};

const COUNT: Function = Function::new("count", 0, |types| Ok(Arc::new(Count { columns: types.len() })));
const COUNT_OF: Function = Function { name: "count_of", arity: 1, ..COUNT };
const COUNT_DISTINCT: Function = Function { name: "count_distinct", is_distinct: true, ..COUNT_OF };

pub(super) const FUNCTIONS: &[&Function] = &[&COUNT, &COUNT_OF, &COUNT_DISTINCT];

/// The number of rows, as Int64.
pub fn count() -> Metric {
    COUNT.of([])
}

/// The number of values that are not NULL, as Int64.
pub fn count_of(column: impl Into<String>) -> Metric {
    COUNT_OF.of([column.into()])
}

/// The number of different values that are not NULL, as Int64.
pub fn count_distinct(column: impl Into<String>) -> Metric {
    COUNT_DISTINCT.of([column.into()])
}

#[derive(Debug)]
struct Count {
    columns: usize,
}

impl Fold for Count {
    fn output_type(&self) -> DataType {
        DataType::Int64
    }

    fn state_type(&self) -> DataType {
        DataType::Int64
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Counts { columns: self.columns, groups: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        Ok(states.clone())
    }
}

#[derive(Debug)]
struct Counts {
    columns: usize,
    groups: Vec<i64>,
}

impl Groups for Counts {
    fn grow(&mut self, len: usize) {
        self.groups.resize(len.max(self.groups.len()), 0);
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let nulls: Vec<_> = inputs.iter().take(self.columns).filter_map(Array::logical_nulls).collect();
        if nulls.is_empty() && weights.is_none() {
            groups.iter().for_each(|&group| self.groups[group] += 1);
            return Ok(());
        }
        for (row, &group) in groups.iter().enumerate().filter(|(row, _)| nulls.iter().all(|nulls| nulls.is_valid(*row))) {
            let count = self.groups[group].checked_add(super::fold::weight(weights, row));
            self.groups[group] = count.ok_or_else(|| error!(Data, "overflow: a count does not fit Int64"))?;
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        self.update(&[], groups, Some(states.as_primitive::<Int64Type>().values()))
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(self.groups.drain(..len))))
    }

    fn size(&self) -> usize {
        size_of_val(self.groups.as_slice())
    }
}
