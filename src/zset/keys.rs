//! Matching rows by the values of some columns.
//!
//! NULL equals NULL here; a join drops its NULL keys first. With no columns, every row has the same key.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, partition, take, take_arrays};
use arrow::row::{RowConverter, Rows, SortField};

use super::numbering::Numbering;
use super::sorting::in_order;
use super::{Flat, bisect, normalise};
use crate::error::Result;

/// Rows in Arrow's row format: byte strings that sort as the rows do, and are equal only if the rows' bits are.
pub(crate) struct Encoded(Option<Rows>);

impl Encoded {
    pub(crate) fn new(columns: &[ArrayRef]) -> Result<Self> {
        Self::ordered(columns.iter().map(|column| (column.clone(), SortOptions::default())))
    }

    pub(super) fn ordered(columns: impl Iterator<Item = (ArrayRef, SortOptions)>) -> Result<Self> {
        let field = |(column, options): (ArrayRef, _)| (SortField::new_with_options(column.data_type().clone(), options), column);
        let (fields, columns): (Vec<_>, Vec<_>) = columns.map(field).unzip();
        Ok(Self(if columns.is_empty() { None } else { Some(RowConverter::new(fields)?.convert_columns(&columns)?) }))
    }

    pub(crate) fn row(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

/// Distinct keys, numbered from 0. NaN equals NaN and -0.0 equals 0.0.
#[derive(Clone)]
pub(crate) struct KeySet {
    columns: Vec<ArrayRef>,
    len: usize,
    /// Built when it is first needed, since most lookups go by the keys' order.
    numbering: Arc<OnceLock<Result<Numbering>>>,
    /// The sorted values of each key column, computed when first needed.
    sorted: Arc<[OnceLock<SortedKeys>]>,
}

/// One column of some keys in ascending order, with NULL first.
pub(crate) struct SortedKeys {
    pub(crate) values: ArrayRef,
    /// The number of each value's key.
    pub(crate) numbers: UInt32Array,
}

impl KeySet {
    /// The distinct keys among `len` rows, and the number of each row's key.
    pub(crate) fn group(columns: &[ArrayRef], len: usize) -> Result<(Self, Vec<u32>)> {
        let mut columns = columns.iter().map(normalise).collect::<Result<Vec<_>, _>>()?;
        let (numbering, numbers) = Numbering::new(&columns, len)?;
        if numbering.firsts.len() < len {
            columns = take_arrays(&columns, &UInt32Array::from(numbering.firsts.clone()), None)?;
        }
        let keys = Self::distinct(columns, numbering.firsts.len());
        Ok((Self { numbering: Arc::new(Ok(numbering).into()), ..keys }, numbers))
    }

    fn distinct(columns: Vec<ArrayRef>, len: usize) -> Self {
        Self { sorted: columns.iter().map(|_| OnceLock::new()).collect(), columns, len, numbering: Arc::default() }
    }

    pub(crate) fn new(columns: &[ArrayRef], len: usize) -> Result<Self> {
        Ok(Self::group(columns, len)?.0)
    }

    /// The key of no columns, which every row has.
    pub(crate) fn everything() -> Result<Self> {
        Self::new(&[], 1)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keys' values, in the order of their numbers.
    pub(crate) fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// The number of each row's key, if it is in the set. The columns must have the keys' types.
    pub(crate) fn find(&self, columns: &[ArrayRef], len: usize) -> Result<Vec<Option<u32>>> {
        if len == 0 || self.is_empty() {
            return Ok(vec![None; len]);
        }
        let rows = Flat::new(&columns.iter().map(normalise).collect::<Result<Vec<_>, _>>()?)?;
        let numbering = self.numbering.get_or_init(|| Ok(Numbering::new(&self.columns, self.len)?.0));
        Ok(numbering.as_ref().map_err(Clone::clone)?.find(&rows, len))
    }

    /// The keys whose numbers `keep` accepts.
    pub(crate) fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Self> {
        let kept = UInt32Array::from_iter_values((0..self.len() as u32).filter(|&key| keep(key as usize)));
        if kept.len() == self.len() {
            return Ok(self.clone());
        }
        Ok(Self::distinct(take_arrays(&self.columns, &kept, None)?, kept.len()))
    }

    /// The distinct values of some of the keys' columns.
    pub(crate) fn project(&self, parts: &[usize]) -> Result<Self> {
        if parts.iter().copied().eq(0..self.columns.len()) {
            return Ok(self.clone());
        }
        Self::new(&parts.iter().map(|&part| self.columns[part].clone()).collect::<Vec<_>>(), self.len())
    }

    /// A test of whether a key is NULL in a column, given the key's number and the column's position.
    pub(crate) fn nulls(&self) -> impl Fn(usize, usize) -> bool + use<> {
        let nulls: Vec<_> = self.columns.iter().map(|column| column.logical_nulls()).collect();
        move |key, part| nulls[part].as_ref().is_some_and(|nulls| nulls.is_null(key))
    }

    pub(crate) fn sorted(&self, part: usize) -> Result<&SortedKeys> {
        if let Some(sorted) = self.sorted[part].get() {
            return Ok(sorted);
        }
        let numbers = UInt32Array::from(in_order(&[(self.columns[part].clone(), SortOptions::default())], self.len)?);
        let values = take(&self.columns[part], &numbers, None)?;
        Ok(self.sorted[part].get_or_init(|| SortedKeys { values, numbers }))
    }

    /// How many values the keys have in their column `part`.
    pub(crate) fn distinct_values(&self, part: usize) -> Result<usize> {
        Ok(partition(std::slice::from_ref(&self.sorted(part)?.values))?.len())
    }

    /// For each range `mins[i]..=maxes[i]`, whether column `part` of some key may lie in it. A NULL bound is unknown.
    pub(crate) fn overlaps(&self, part: usize, mins: &ArrayRef, maxes: &ArrayRef) -> Result<Vec<bool>> {
        let values = &self.columns[part];
        if values.logical_null_count() > 0 || values.data_type() != mins.data_type() {
            return Ok(vec![true; mins.len()]);
        }
        let sorted = &self.sorted(part)?.values;
        let [to_low, to_high] = [mins, maxes].map(|bounds| make_comparator(sorted, bounds, SortOptions::default()));
        let (to_low, to_high) = (to_low?, to_high?);
        let overlaps = |range| {
            let first = bisect(0..sorted.len(), |value| to_low(value, range).is_lt());
            mins.is_null(range) || maxes.is_null(range) || (first < sorted.len() && to_high(first, range).is_le())
        };
        Ok((0..mins.len()).map(overlaps).collect())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int32Array};

    use super::*;

    #[test]
    fn nulls_nans_and_zeros_each_make_one_key() {
        let values = [None, Some(f64::NAN), Some(0.0), Some(-f64::NAN), None, Some(-0.0)];
        let (_, numbers) = KeySet::group(&[Arc::new(Float64Array::from(values.to_vec()))], 6).unwrap();
        assert_eq!(numbers, [0, 1, 2, 1, 0, 2]);
    }

    #[test]
    fn a_range_overlaps_when_a_key_is_inside_or_a_bound_is_unknown() {
        let array = |values: &[Option<i32>]| Arc::new(Int32Array::from(values.to_vec())) as ArrayRef;
        let keys = KeySet::new(&[array(&[Some(20), Some(-5)])], 2).unwrap();
        let mins = array(&[Some(-9), Some(-4), Some(20), Some(21), None]);
        let maxes = array(&[Some(-5), Some(19), Some(20), Some(99), Some(0)]);
        assert_eq!(keys.overlaps(0, &mins, &maxes).unwrap(), [true, false, true, false, true]);
    }
}
