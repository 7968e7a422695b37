//! Hashes and compares rows by their bits, a column at a time. NULL equals NULL.

use std::hash::Hash;
use std::sync::Arc;

use ahash::RandomState;
use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, i256};
use arrow::row::{RowConverter, SortField};

use crate::error::Result;

/// Columns of primitives, booleans, `Utf8` or `Binary`, whatever types they came as.
pub(crate) struct Flat(Vec<ArrayRef>);

impl Flat {
    pub(crate) fn new(columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self(columns.iter().map(flatten).collect::<Result<_>>()?))
    }

    /// A hash of each row. The seed is random for each process, so a hash must never be stored.
    pub(crate) fn hashes(&self, len: usize) -> Vec<u64> {
        let mut hashes = vec![0; len];
        for column in &self.0 {
            let (data, hashes, nulls) = (column.to_data(), &mut hashes, column.nulls());
            match (column.data_type(), column.data_type().primitive_width()) {
                (DataType::Boolean, _) => mix(hashes, nulls, column.as_boolean().values().iter()),
                (DataType::Utf8, _) => mix(hashes, nulls, column.as_string::<i32>().iter()),
                (DataType::Binary, _) => mix(hashes, nulls, column.as_binary::<i32>().iter()),
                (_, Some(1)) => mix(hashes, nulls, data.buffer::<u8>(0).iter()),
                (_, Some(2)) => mix(hashes, nulls, data.buffer::<u16>(0).iter()),
                (_, Some(4)) => mix(hashes, nulls, data.buffer::<u32>(0).iter()),
                (_, Some(8)) => mix(hashes, nulls, data.buffer::<u64>(0).iter()),
                (_, Some(16)) => mix(hashes, nulls, data.buffer::<i128>(0).iter()),
                _ => mix(hashes, nulls, data.buffer::<i256>(0).iter()),
            }
        }
        hashes
    }

    /// A test of whether a row of `self` equals a row of `others`, given their positions.
    pub(crate) fn equality(&self, others: &Self) -> Result<impl Fn(usize, usize) -> bool + use<>> {
        let comparators = self.0.iter().zip(&others.0).map(|(own, other)| make_comparator(own, other, SortOptions::default()));
        let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        Ok(move |own, other| comparators.iter().all(|compare| compare(own, other).is_eq()))
    }
}

fn flatten(column: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match column.data_type() {
        Boolean | Utf8 | Binary => column.clone(),
        LargeUtf8 | Utf8View => cast(column, &Utf8)?,
        LargeBinary | BinaryView => cast(column, &Binary)?,
        Dictionary(_, values) => flatten(&cast(column, values)?)?,
        // An interval is not aligned as an integer of its width is.
        primitive if primitive.is_primitive() && !matches!(primitive, Interval(_)) => column.clone(),
        other => {
            let rows = RowConverter::new(vec![SortField::new(other.clone())])?.convert_columns(std::slice::from_ref(column))?;
            Arc::new(rows.try_into_binary()?)
        }
    })
}

fn mix(hashes: &mut [u64], nulls: Option<&NullBuffer>, values: impl Iterator<Item = impl Hash>) {
    // ahash mixes this seed with one that it draws for the process.
    let (state, rows) = (RandomState::with_seed(0), hashes.iter_mut().zip(values));
    match nulls {
        None => rows.for_each(|(hash, value)| *hash = state.hash_one((*hash, value))),
        Some(nulls) => rows.zip(nulls).for_each(|((hash, value), is_valid)| {
            *hash = if is_valid { state.hash_one((*hash, value)) } else { state.hash_one(*hash) };
        }),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn a_null_counts_by_its_place_and_not_by_what_it_hides() {
        let nulls = |valid: [bool; 4]| Some(NullBuffer::from(valid.to_vec()));
        let first = Int64Array::new(vec![9, 1, 5, 6].into(), nulls([true, true, false, false]));
        let second = Int64Array::new(vec![9, 1, 1, 1].into(), nulls([true, false, true, true]));
        let hashes = Flat::new(&[Arc::new(first.slice(1, 3)), Arc::new(second.slice(1, 3))]).unwrap().hashes(3);
        assert!(hashes[0] != hashes[1] && hashes[1] == hashes[2]);
    }

    #[test]
    fn text_is_the_same_in_any_type_and_the_two_zeros_differ() {
        let rows = |text: ArrayRef| Flat::new(&[text, Arc::new(Float64Array::from(vec![0.0, -0.0]))]).unwrap();
        let (plain, viewed) =
            (rows(Arc::new(StringArray::from(vec!["a"; 2]))), rows(Arc::new(StringViewArray::from(vec!["a"; 2]))));
        assert_eq!(plain.hashes(2), viewed.hashes(2));
        let is_equal = plain.equality(&viewed).unwrap();
        assert!(is_equal(1, 1) && !is_equal(0, 1));
    }
}
