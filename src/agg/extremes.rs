//! The least and the greatest value.
//!
//! The state is the extreme value and how many rows hold it. Retracting the last of them makes the group stale.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use arrow::row::{RowConverter, SortField};

use super::fold::weight;
use super::metric::{Function, Metric};
use super::{Fold, Groups};
use crate::error::{Result, fail};
use crate::zset::normalise;

const MIN: Function = Function { name: "min", arity: 1, bind: |types| Extreme::bind(&types[0], Ordering::Less) };
const MAX: Function = Function { name: "max", arity: 1, bind: |types| Extreme::bind(&types[0], Ordering::Greater) };
pub(super) const FUNCTIONS: &[&Function] = &[&MIN, &MAX];

/// The least value, in the column's type.
pub fn min(column: impl Into<String>) -> Metric {
    MIN.of([column.into()])
}

/// The greatest value, in the column's type. NaN is above every number.
pub fn max(column: impl Into<String>) -> Metric {
    MAX.of([column.into()])
}

#[derive(Clone, Debug)]
struct Extreme {
    data_type: DataType,
    /// How a value compares with one that it displaces.
    better: Ordering,
}

impl Extreme {
    fn bind(data_type: &DataType, better: Ordering) -> Result<Arc<dyn Fold>> {
        if !RowConverter::supports_fields(&[SortField::new(data_type.clone())]) {
            fail!(Plan, "values of {data_type} have no order");
        }
        Ok(Arc::new(Self { data_type: data_type.clone(), better }))
    }

    fn fields(&self) -> Fields {
        Fields::from(vec![Field::new("value", self.data_type.clone(), true), Field::new("rows", DataType::Int64, true)])
    }
}

impl Fold for Extreme {
    fn output_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn state_type(&self) -> DataType {
        DataType::Struct(self.fields())
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        let converter = RowConverter::new(vec![SortField::new(self.data_type.clone())])?;
        Ok(Box::new(Extremes { fold: self.clone(), converter, groups: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        Ok(states.as_struct().column(0).clone())
    }
}

#[derive(Clone, Debug, Default)]
struct Best {
    /// In Arrow's row encoding, which sorts as bytes do. Empty before the first value.
    value: Vec<u8>,
    rows: i64,
}

#[derive(Debug)]
struct Extremes {
    fold: Extreme,
    converter: RowConverter,
    groups: Vec<Best>,
}

impl Groups for Extremes {
    fn grow(&mut self, len: usize) {
        self.groups.resize(len.max(self.groups.len()), Best::default());
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let (values, nulls) = (self.converter.convert_columns(&[normalise(&inputs[0])?])?, inputs[0].logical_nulls());
        for (row, &group) in groups.iter().enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            let (best, value, weight) = (&mut self.groups[group], values.row(row).data(), weight(weights, row));
            let order = if best.rows == 0 { self.fold.better } else { value.cmp(&best.value) };
            if order == Ordering::Equal {
                best.rows = best.rows.saturating_add(weight);
            } else if order == self.fold.better && weight > 0 {
                value.clone_into(&mut best.value);
                best.rows = weight;
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        let states = states.as_struct();
        self.update(&states.columns()[..1], groups, Some(states.column(1).as_primitive::<Int64Type>().values()))
    }

    fn is_stale(&self, group: usize) -> bool {
        self.groups[group].rows == 0 && !self.groups[group].value.is_empty()
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let groups: Vec<_> = self.groups.drain(..len).collect();
        let (parser, null) =
            (self.converter.parser(), self.converter.convert_columns(&[new_null_array(&self.fold.data_type, 1)])?);
        let values = groups.iter().map(|best| if best.rows > 0 { parser.parse(&best.value) } else { null.row(0) });
        let values = cast(&self.converter.convert_rows(values)?[0], &self.fold.data_type)?;
        let rows = Arc::new(Int64Array::from_iter_values(groups.iter().map(|best| best.rows)));
        Ok(Arc::new(StructArray::try_new(self.fold.fields(), vec![values, rows], None)?))
    }

    fn size(&self) -> usize {
        self.groups.len() * (size_of::<Best>() + self.fold.data_type.primitive_width().unwrap_or(32))
    }
}
