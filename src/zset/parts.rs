//! Divides some changes into ranges of a key, so that each core can take one.
//!
//! The rows of one key are all in one part. Ranges, unlike hashes, lie in separate pages of a table that is sorted by the key.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};

use super::{Encoded, ZSet, columns_at, normalise};
use crate::error::Result;
use crate::task::cores;

/// Fewer rows than this are not worth a thread.
const ROWS_IN_A_PART: usize = 1 << 13;
/// Each part reads for itself the pages that it shares with the others.
const MOST_PARTS: usize = 8;
const SAMPLE: usize = 512;

pub(crate) struct Parts {
    pub(crate) count: usize,
    /// For each change, the part of each row. It is empty if there is one part.
    numbers: Vec<Vec<u8>>,
}

impl Parts {
    /// Each change comes with the columns of its key. Those have the same types in all.
    pub(crate) fn new(changes: &[(&ZSet, &[usize])]) -> Result<Self> {
        let len = changes.iter().map(|(change, _)| change.len()).sum::<usize>();
        let (count, whole) = ((len / ROWS_IN_A_PART).min(cores()).min(MOST_PARTS), Self { count: 1, numbers: vec![] });
        if count < 2 || changes.iter().any(|(_, key)| key.is_empty()) {
            return Ok(whole);
        }
        let keys = Vec::from_iter(changes.iter().map(|(change, key)| columns_at(change.rows(), key)));
        let lengths = Vec::from_iter(changes.iter().map(|(change, _)| change.len()));
        // Most keys are told apart well enough by a leading integer.
        if keys.iter().all(|key| key[0].data_type().is_signed_integer() || *key[0].data_type() == DataType::Date32) {
            let leading = keys.iter().map(|key| cast(&key[0], &DataType::Int64)).collect::<Result<Vec<_>, _>>()?;
            let leading = Vec::from_iter(leading.iter().map(|values| values.as_primitive::<Int64Type>()));
            let value = |change: usize, row: usize| leading[change].is_valid(row).then(|| leading[change].value(row));
            if let Some(parts) = Self::by_ranges(count, &lengths, value) {
                return Ok(parts);
            }
        }
        let encode = |key: &Vec<ArrayRef>| Encoded::new(&key.iter().map(normalise).collect::<Result<Vec<_>, _>>()?);
        let encoded = keys.iter().map(encode).collect::<Result<Vec<_>>>()?;
        Ok(Self::by_ranges(count, &lengths, |change, row| encoded[change].row(row)).unwrap_or(whole))
    }

    /// `None` if one value has so many of the rows that the parts would be far from even.
    fn by_ranges<V: Ord + Copy>(count: usize, lengths: &[usize], value: impl Fn(usize, usize) -> V) -> Option<Self> {
        let (step, value) = (lengths.iter().sum::<usize>() / SAMPLE, &value);
        let of_change = |(change, &len): (usize, &usize)| (0..len).step_by(step).map(move |row| value(change, row));
        let mut sample = Vec::from_iter(lengths.iter().enumerate().flat_map(of_change));
        sample.sort_unstable();
        if sample.chunk_by(|a, b| a == b).any(|equal| equal.len() > sample.len() / count / 2) {
            return None;
        }
        let starts = Vec::from_iter((1..count).map(|part| sample[part * sample.len() / count]));
        let number = |value: V| starts.iter().filter(|start| **start <= value).count() as u8;
        let numbers = lengths.iter().enumerate().map(|(change, &len)| (0..len).map(|row| number(value(change, row))).collect());
        Some(Self { count, numbers: numbers.collect() })
    }

    /// One part of the change that was given at this position. The parts are in ascending order of the key, with NULL first.
    pub(crate) fn of(&self, position: usize, change: &ZSet, part: usize) -> Result<ZSet> {
        match self.numbers.get(position) {
            Some(numbers) => change.filter(|row, _| usize::from(numbers[row]) == part),
            None => Ok(change.clone()),
        }
    }
}
