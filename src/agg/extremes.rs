//! The least and the greatest value, and another column of the row that has it.
//!
//! The state is the best row and how many copies of it there are. Retracting the last of them makes the group stale.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use arrow::row::{RowConverter, SortField};

use super::fold::weight;
use super::metric::Function;
use super::{Fold, Groups, Metric};
use crate::error::{Result, fail};
use crate::zset::normalise;

const MIN: Function = Function::new("min", 1, |types| Extreme::bind(types, Ordering::Less, 1));
const MAX: Function = Function::new("max", 1, |types| Extreme::bind(types, Ordering::Greater, 1));
const ARGMIN: Function = Function::new("argmin", 2, |types| Extreme::bind(types, Ordering::Less, 2));
const ARGMAX: Function = Function::new("argmax", 2, |types| Extreme::bind(types, Ordering::Greater, 2));
/// As `argmax`, but the value may be NULL.
pub(super) const LAST: Function = Function::new("last", 2, |types| Extreme::bind(types, Ordering::Greater, 1));

pub(super) const FUNCTIONS: &[&Function] = &[&MIN, &MAX, &ARGMIN, &ARGMAX];

/// The least value, in the column's type.
pub fn min(column: impl Into<String>) -> Metric {
    MIN.of([column.into()])
}

/// The greatest value, in the column's type. NaN is above every number.
pub fn max(column: impl Into<String>) -> Metric {
    MAX.of([column.into()])
}

/// The `arg` of the row with the least `by`. Among ties, the least `arg`.
pub fn argmin(arg: impl Into<String>, by: impl Into<String>) -> Metric {
    ARGMIN.of([arg.into(), by.into()])
}

/// The `arg` of the row with the greatest `by`. Among ties, the least `arg`.
pub fn argmax(arg: impl Into<String>, by: impl Into<String>) -> Metric {
    ARGMAX.of([arg.into(), by.into()])
}

/// Rows are ranked by the last column, and then by the first. The result is the best row's first column.
#[derive(Clone, Debug)]
struct Extreme {
    types: Vec<DataType>,
    /// How the last column of a better row compares with that of a worse one.
    better: Ordering,
    /// How many trailing columns must be non-NULL for a row to count.
    required: usize,
}

impl Extreme {
    fn bind(types: &[DataType], better: Ordering, required: usize) -> Result<Arc<dyn Fold>> {
        if let Some(unordered) = types.iter().find(|own| !RowConverter::supports_fields(&[SortField::new((*own).clone())])) {
            fail!(Plan, "values of {unordered} have no order");
        }
        Ok(Arc::new(Self { types: types.to_vec(), better, required }))
    }

    fn fields(&self) -> Fields {
        let values = ["value", "by"].into_iter().zip(self.types.iter().cloned());
        values.chain([("rows", DataType::Int64)]).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
    }
}

impl Fold for Extreme {
    fn output_type(&self) -> DataType {
        self.types[0].clone()
    }

    fn state_type(&self) -> DataType {
        DataType::Struct(self.fields())
    }

    fn goes_stale(&self) -> bool {
        true
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        let field = |(rank, data_type): (usize, &DataType)| {
            let descending = rank == 0 && self.better == Ordering::Greater;
            SortField::new_with_options(data_type.clone(), SortOptions { descending, nulls_first: false })
        };
        let converter = RowConverter::new(self.types.iter().rev().enumerate().map(field).collect())?;
        Ok(Box::new(Extremes { fold: self.clone(), converter, groups: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        Ok(states.as_struct().column(0).clone())
    }
}

#[derive(Clone, Debug, Default)]
struct Best {
    /// The best row in Arrow's row encoding, where a better row has lesser bytes. Empty before the first row.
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
        let ranked = inputs[..self.fold.types.len()].iter().rev().map(normalise).collect::<Result<Vec<_>, _>>()?;
        let required = ranked[..self.fold.required].iter().map(Array::logical_nulls);
        let nulls = required.reduce(|a, b| NullBuffer::union(a.as_ref(), b.as_ref())).flatten();
        let values = self.converter.convert_columns(&ranked)?;
        for (row, &group) in groups.iter().enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            let (best, value, weight) = (&mut self.groups[group], values.row(row).data(), weight(weights, row));
            match if best.rows == 0 { Ordering::Less } else { value.cmp(&best.value) } {
                Ordering::Equal => best.rows = best.rows.saturating_add(weight),
                Ordering::Less if weight > 0 => {
                    value.clone_into(&mut best.value);
                    best.rows = weight;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        let columns = states.as_struct().columns();
        self.update(columns, groups, Some(columns[self.fold.types.len()].as_primitive::<Int64Type>().values()))
    }

    fn is_stale(&self, group: usize) -> bool {
        self.groups[group].rows == 0 && !self.groups[group].value.is_empty()
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let groups: Vec<_> = self.groups.drain(..len).collect();
        let nulls: Vec<_> = self.fold.types.iter().rev().map(|data_type| new_null_array(data_type, 1)).collect();
        let (parser, null) = (self.converter.parser(), self.converter.convert_columns(&nulls)?);
        let values = groups.iter().map(|best| if best.rows > 0 { parser.parse(&best.value) } else { null.row(0) });
        let ranked = self.converter.convert_rows(values)?;
        let columns = ranked.iter().rev().zip(&self.fold.types).map(|(values, data_type)| cast(values, data_type));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        columns.push(Arc::new(Int64Array::from_iter_values(groups.iter().map(|best| best.rows))));
        Ok(Arc::new(StructArray::try_new(self.fold.fields(), columns, None)?))
    }

    fn size(&self) -> usize {
        let width: usize = self.fold.types.iter().map(|data_type| data_type.primitive_width().unwrap_or(32)).sum();
        self.groups.len() * (size_of::<Best>() + width)
    }
}
