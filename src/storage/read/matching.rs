//! Finds the rows of some decoded blocks that have one of a set of keys.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{Int32Type, Int64Type};

use crate::error::Result;
use crate::storage::{Block, Blocks};
use crate::zset::{KeySet, SortedKeys, bisect};

/// Searching a block for a key costs about as much as hashing this many of its rows.
const ROWS_LIKE_A_SEARCH: usize = 8;

/// Each matching row's position in its file and the number of its key, in order. The blocks are of the keys' columns, and the
/// file is thought to be sorted by the one at `leading`.
pub(super) fn matches(blocks: &Blocks, keys: &KeySet, leading: Option<usize>) -> Result<Vec<(u32, u32)>> {
    let (sorted, mut found, mut doubtful) = (leading.map(|part| keys.sorted(part)).transpose()?, Vec::new(), Vec::new());
    for (start, block) in blocks.starts().zip(&blocks.columns[leading.unwrap_or(0)]) {
        match sorted.map(|sorted| search(block, sorted)).transpose()?.flatten() {
            Some(rows) if blocks.columns.len() == 1 => found.extend(rows.into_iter().map(|(row, key)| (start + row, key))),
            Some(rows) => doubtful.extend(rows.into_iter().map(|(row, _)| start + row)),
            None => doubtful.extend(start..start + block.values.len() as u32),
        }
    }
    if !doubtful.is_empty() {
        let numbers = keys.find(&blocks.pick(&doubtful)?, doubtful.len())?;
        found.extend(doubtful.into_iter().zip(numbers).filter_map(|(row, key)| Some((row, key?))));
        found.sort_unstable();
    }
    Ok(found)
}

/// The rows of a block that hold one of the values, each with a key that has it. `None` unless a search is possible and pays.
fn search(block: &Block, keys: &SortedKeys) -> Result<Option<Vec<(u32, u32)>>> {
    let len = block.values.len();
    if keys.values.data_type() != block.values.data_type() || len == 0 || !block.is_sorted() {
        return Ok(None);
    }
    if let Some(rows) = scan::<Int64Type>(block, keys).or_else(|| scan::<Int32Type>(block, keys)) {
        return Ok(Some(rows));
    }
    let compare = make_comparator(&keys.values, &block.values, SortOptions::default())?;
    let first = bisect(0..keys.values.len(), |key| compare(key, 0).is_lt());
    let inside = first..bisect(first..keys.values.len(), |key| compare(key, len - 1).is_le());
    if inside.len() * ROWS_LIKE_A_SEARCH > len {
        return Ok(None);
    }
    let (mut rows, mut row) = (Vec::new(), 0);
    for key in inside {
        row = bisect(row..len, |row| compare(key, row).is_gt());
        while row < len && compare(key, row).is_eq() {
            rows.push((row as u32, keys.numbers.value(key)));
            row += 1;
        }
    }
    Ok(Some(rows))
}

/// As [`search`], for integers, which are so quick to compare that it pays for any number of keys.
fn scan<T: ArrowPrimitiveType<Native: Ord>>(block: &Block, sorted: &SortedKeys) -> Option<Vec<(u32, u32)>> {
    const STRIDE: usize = 8;
    let (values, keys) = (block.values.as_primitive_opt::<T>()?, sorted.values.as_primitive_opt::<T>()?);
    if values.null_count() > 0 {
        return None;
    }
    let (nulls, values, keys) = (keys.null_count(), &values.values()[..], &keys.values()[..]);
    let first = nulls + keys[nulls..].partition_point(|key| *key < values[0]);
    let (mut rows, mut row) = (Vec::new(), 0);
    for (key, &number) in keys.iter().zip(sorted.numbers.values()).skip(first).take_while(|(key, _)| Some(*key) <= values.last())
    {
        while values.get(row + STRIDE).is_some_and(|value| value < key) {
            row += STRIDE;
        }
        row += values[row..].iter().take(STRIDE).filter(|value| *value < key).count();
        while values.get(row) == Some(key) {
            rows.push((row as u32, number));
            row += 1;
        }
    }
    Some(rows)
}
