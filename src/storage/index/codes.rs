//! An index holds a code of 32 bits for each row's key. Codes are stored, so how they are worked out is part of the format.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use twox_hash::XxHash64;

use crate::error::Result;
use crate::zset::{KeySet, normalise};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    /// For one column of integers or dates: 0 for NULL, and else one more than the value's distance from this least one.
    Exact(i64),
    /// Rows of other keys may share a code.
    Hashed,
}

impl Coding {
    /// For a file whose one column has these bounds, if it has any.
    pub(super) fn of(bounds: Option<(i64, i64)>) -> Self {
        bounds.filter(|(low, high)| high.abs_diff(*low) < u32::MAX.into()).map_or(Self::Hashed, |(low, _)| Self::Exact(low))
    }

    /// The code of each row. `None` for a value that an exact coding has no room for.
    pub(super) fn codes(self, columns: &[ArrayRef], len: usize) -> Result<Vec<Option<u32>>> {
        Ok(match self {
            Self::Exact(least) => numbers(&columns[0])?.iter().map(|value| exact(least, value)).collect(),
            Self::Hashed => hashes(columns, len)?.into_iter().map(|hash| Some((hash >> 32) as u32)).collect(),
        })
    }
}

fn exact(least: i64, value: Option<i64>) -> Option<u32> {
    value.map_or(Some(0), |value| u32::try_from(value.checked_sub(least)?).ok()?.checked_add(1))
}

fn numbers(column: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(column, &DataType::Int64)?.as_primitive().clone())
}

/// Whether values of this type have a code. A key's other columns are left out of its index.
pub(crate) fn has_code(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Boolean | DataType::Utf8 | DataType::Binary)
        || (data_type.is_primitive() && !matches!(data_type, DataType::Interval(_)))
}

/// XXH64 of each value's bytes, seeded with the hash of the columns before it. A NULL adds one to that hash.
pub(super) fn hashes(columns: &[ArrayRef], len: usize) -> Result<Vec<u64>> {
    fn mix<'a>(hashes: &mut [u64], values: impl Iterator<Item = Option<&'a [u8]>>) {
        for (hash, value) in hashes.iter_mut().zip(values) {
            *hash = value.map_or(hash.wrapping_add(1), |bytes| XxHash64::oneshot(*hash, bytes));
        }
    }
    let mut hashes = vec![0; len];
    for column in columns {
        let column = normalise(column)?;
        let column = if column.data_type() == &DataType::Boolean { cast(&column, &DataType::UInt8)? } else { column };
        match column.data_type().primitive_width() {
            Some(width) => {
                let data = column.to_data();
                let values = data.buffers()[0][data.offset() * width..].chunks(width).take(len);
                mix(&mut hashes, values.enumerate().map(|(row, bytes)| data.is_valid(row).then_some(bytes)));
            }
            None => mix(&mut hashes, cast(&column, &DataType::Binary)?.as_binary::<i32>().iter()),
        }
    }
    Ok(hashes)
}

/// A lookup's keys, as they are sought in the indexes of all of a table's files.
pub(in crate::storage) struct Probes {
    keys: KeySet,
    /// The keys' columns that the index has, in its order.
    parts: Vec<usize>,
    hashed: OnceLock<Vec<(u32, u32)>>,
}

impl Probes {
    pub(super) fn new(keys: &KeySet, parts: Vec<usize>) -> Self {
        Self { keys: keys.clone(), parts, hashed: OnceLock::new() }
    }

    /// Whether a row that has a key's code is certain to have that key.
    pub(super) fn are_exact(&self, coding: Coding) -> bool {
        coding != Coding::Hashed && self.keys.columns().len() == 1
    }

    /// The distinct codes in order, each with the number of a key that has it.
    pub(super) fn codes(&self, coding: Coding) -> Result<Vec<(u32, u32)>> {
        let mut codes = match (coding, self.hashed.get()) {
            (Coding::Exact(least), _) => {
                let sorted = self.keys.sorted(self.parts[0])?;
                let values = numbers(&sorted.values)?;
                let keys = values.iter().zip(sorted.numbers.values());
                keys.filter_map(|(value, &key)| Some((exact(least, value)?, key))).collect()
            }
            (Coding::Hashed, Some(codes)) => codes.clone(),
            (Coding::Hashed, None) => {
                let columns = Vec::from_iter(self.parts.iter().map(|&part| self.keys.columns()[part].clone()));
                let mut codes = Vec::from_iter(coding.codes(&columns, self.keys.len())?.into_iter().flatten().zip(0..));
                codes.sort_unstable();
                self.hashed.get_or_init(|| codes).clone()
            }
        };
        codes.dedup_by_key(|(code, _)| *code);
        Ok(codes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BooleanArray, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn a_hash_is_xxh64_of_the_bytes_whatever_the_array_looks_like() {
        // The published value for "abc" with the seed 0.
        const ABC: u64 = 0x44bc_2cf5_ad77_0999;
        let texts = [None, Some("abc")];
        for text in [Arc::new(StringArray::from(texts.to_vec())) as ArrayRef, Arc::new(StringViewArray::from(texts.to_vec()))] {
            assert_eq!(hashes(std::slice::from_ref(&text), 2).unwrap(), [1, ABC]);
            let (number, flag) = (Int64Array::from(vec![9, 258]).slice(1, 1), BooleanArray::from(vec![false, true]).slice(1, 1));
            let expected = XxHash64::oneshot(XxHash64::oneshot(ABC, &[2, 1, 0, 0, 0, 0, 0, 0]), &[1]);
            assert_eq!(hashes(&[text.slice(1, 1), Arc::new(number), Arc::new(flag)], 1).unwrap(), [expected]);
        }
    }

    #[test]
    fn an_exact_code_is_only_for_a_value_that_fits() {
        assert_eq!(Coding::of(Some((i64::MIN, i64::MAX))), Coding::Hashed);
        let values = [None, Some(-5), Some(-6), Some(i64::MAX), Some(i64::from(u32::MAX) - 6), Some(i64::from(u32::MAX) - 5)];
        assert_eq!(values.map(|value| exact(-5, value)), [Some(0), Some(1), None, None, Some(u32::MAX), None]);
    }
}
