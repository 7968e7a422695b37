//! SQL's window functions whose frame runs from the start of the partition to the current row, as running values.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};

use super::Running;
use super::extremes::{Best, Pick};
use super::totals::{Count, Sum};
use crate::agg::Fold;
use crate::error::Result;
use crate::exact::Numeric;

pub(crate) fn count() -> Arc<dyn Running> {
    Arc::new(Count)
}

/// How many values so far are not NULL.
pub(crate) fn count_of() -> Arc<dyn Running> {
    Arc::new(CountOf)
}

pub(crate) fn sum(data_type: &DataType) -> Result<Arc<dyn Running>> {
    Ok(Arc::new(Sum { numbers: Numeric::of(data_type)?, starts_null: true }))
}

pub(crate) fn min(data_type: &DataType) -> Arc<dyn Running> {
    Arc::new(Best(data_type.clone(), Pick::Extreme(Ordering::Less)))
}

pub(crate) fn max(data_type: &DataType) -> Arc<dyn Running> {
    Arc::new(Best(data_type.clone(), Pick::Extreme(Ordering::Greater)))
}

pub(crate) fn first(data_type: &DataType, skips_nulls: bool) -> Arc<dyn Running> {
    match skips_nulls {
        true => Arc::new(Best(data_type.clone(), Pick::First)),
        false => Arc::new(FirstRow(vec![Field::new("value", data_type.clone(), true)].into())),
    }
}

/// The latest value that is not NULL.
pub(crate) fn last_present(data_type: &DataType) -> Arc<dyn Running> {
    Arc::new(Best(data_type.clone(), Pick::Last))
}

/// Any metric, over the rows so far.
pub(crate) fn prefixes(fold: Arc<dyn Fold>) -> Arc<dyn Running> {
    Arc::new(Prefixes(fold))
}

#[derive(Debug)]
struct CountOf;

impl Running for CountOf {
    fn output_type(&self) -> DataType {
        DataType::Int64
    }

    fn state_type(&self) -> DataType {
        DataType::Int64
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (nulls, mut results, mut states) = (inputs[0].logical_nulls(), Vec::with_capacity(inputs[0].len()), Vec::new());
        for (rows, before) in groups.iter().zip(carried.as_primitive::<Int64Type>()) {
            let mut count = before.unwrap_or(0);
            for row in rows.clone() {
                count += i64::from(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
                results.push(count);
            }
            states.push(count);
        }
        Ok((Arc::new(Int64Array::from(results)), Arc::new(Int64Array::from(states))))
    }
}

/// The first row's value, NULL or not. It is held in a struct, so that a NULL value differs from no row.
#[derive(Debug)]
struct FirstRow(Fields);

impl Running for FirstRow {
    fn output_type(&self) -> DataType {
        self.0[0].data_type().clone()
    }

    fn state_type(&self) -> DataType {
        DataType::Struct(self.0.clone())
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let rows = Arc::new(StructArray::try_new(self.0.clone(), inputs.to_vec(), None)?);
        let (results, states) = Best(self.state_type(), Pick::First).run(&[rows], groups, carried)?;
        Ok((results.as_struct().column(0).clone(), states))
    }
}

/// Each row starts with a state of its own value. Then each takes in the state of the row 1 before it, then 2, then 4, and so on.
#[derive(Debug)]
struct Prefixes(Arc<dyn Fold>);

impl Running for Prefixes {
    fn output_type(&self) -> DataType {
        self.0.output_type()
    }

    fn state_type(&self) -> DataType {
        self.0.state_type()
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let (len, mut own) = (inputs[0].len(), self.0.groups()?);
        let (all, at) =
            (Vec::from_iter(0..len), |rows: Vec<usize>| UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32)));
        let resumed = groups.iter().enumerate().filter(|(group, rows)| carried.is_valid(*group) && !rows.is_empty());
        let (resumed, firsts): (Vec<_>, Vec<_>) = resumed.map(|(group, rows)| (group, rows.start)).unzip();
        own.grow(len);
        own.update(inputs, &all, None)?;
        own.merge(&take(carried, &at(resumed), None)?, &firsts)?;
        let (mut states, longest) = (own.emit(len)?, groups.iter().map(Range::len).max().unwrap_or(0));
        for step in (0..usize::BITS).map(|power| 1 << power).take_while(|step| *step < longest) {
            let later = Vec::from_iter(groups.iter().flat_map(|rows| rows.start + step..rows.end));
            own.grow(len);
            own.merge(&states, &all)?;
            own.merge(&take(&states, &at(later.iter().map(|row| row - step).collect()), None)?, &later)?;
            states = own.emit(len)?;
        }
        let lasts = groups.iter().enumerate().map(|(group, rows)| if rows.is_empty() { len + group } else { rows.end - 1 });
        Ok((self.0.finish(&states)?, take(&concat(&[&states, carried])?, &at(lasts.collect()), None)?))
    }
}
