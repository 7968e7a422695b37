//! Sorts rows in memory.
//!
//! Comparing rows is slow, so each becomes one number: the first bits of its sort key, and then its position. Integers and dates
//! take only the bits that their range needs, so most keys fit whole. Only rows that tie in that number are compared.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use rayon::iter::ParallelIterator;
use rayon::slice::ParallelSliceMut;

use super::Encoded;
use crate::error::Result;
use crate::task::{cores, on_all_cores};

/// The positions of `len` rows in the order of these columns. The sort is stable.
pub(crate) fn in_order(columns: &[(ArrayRef, SortOptions)], len: usize) -> Result<Vec<u32>> {
    if len < 2 {
        return Ok((0..len as u32).collect());
    }
    let row_bits = usize::BITS - len.leading_zeros();
    let (mut keys, mut room, mut packed) = (vec![0u64; len], u64::BITS - row_bits, 0);
    for (column, options) in columns {
        let Some(ranks) = Ranks::of(column, *options)? else { break };
        let (kept, cut) = (ranks.bits.min(room), ranks.bits.saturating_sub(room));
        if kept > 0 {
            ranks.for_each(&mut keys, |key, rank| *key = *key << kept | rank >> cut);
        }
        room -= kept;
        if cut > 0 {
            break;
        }
        packed += 1;
    }
    if room == u64::BITS - row_bits && packed < columns.len() {
        return Ok(by_bytes(&Encoded::ordered(columns[packed..].iter().cloned())?, len));
    }
    keys.iter_mut().zip(0..).for_each(|(key, row)| *key = *key << row_bits | row);
    sort(&mut keys, Ord::cmp);
    let mut rows = Vec::from_iter(keys.iter().map(|key| (key & ((1 << row_bits) - 1)) as u32));
    let are_tied = |a: &u64, b: &u64| a >> row_bits == b >> row_bits;
    if packed < columns.len() && keys.windows(2).any(|pair| are_tied(&pair[0], &pair[1])) {
        let (rest, mut start) = (Encoded::ordered(columns[packed..].iter().cloned())?, 0);
        for tied in keys.chunk_by(are_tied) {
            sort(&mut rows[start..start + tied.len()], |a, b| rest.row(*a as usize).cmp(rest.row(*b as usize)));
            start += tied.len();
        }
    }
    Ok(rows)
}

fn by_bytes(encoded: &Encoded, len: usize) -> Vec<u32> {
    // The first bytes decide most comparisons, and as a number they save a call and a cache miss in each.
    let prefix = |row: usize| {
        let (mut first, bytes) = ([0; 16], encoded.row(row));
        first[..bytes.len().min(16)].copy_from_slice(&bytes[..bytes.len().min(16)]);
        let first = u128::from_be_bytes(first);
        ((first >> 64) as u64, first as u64)
    };
    let mut keyed = Vec::from_iter((0..len).map(|row| (prefix(row), row as u32)));
    sort(&mut keyed, |a, b| a.0.cmp(&b.0).then_with(|| encoded.row(a.1 as usize).cmp(encoded.row(b.1 as usize))));
    keyed.into_iter().map(|(_, row)| row).collect()
}

/// The standard library's stable sort merges whatever stretches are in order already, so each core first sorts a share.
fn sort<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> std::cmp::Ordering + Sync) {
    const WORTH_THREADS: usize = 1 << 15;
    if items.len() >= WORTH_THREADS {
        let share = items.len().div_ceil(cores());
        on_all_cores(|| items.par_chunks_mut(share).for_each(|share| share.sort_by(&compare)));
    }
    items.sort_by(compare);
}

/// A column of integers as numbers from 0 that ascend in its order.
struct Ranks {
    values: Int64Array,
    options: SortOptions,
    /// The value that comes first.
    start: i64,
    /// The rank of the value that comes last, if NULL is left out.
    span: u64,
    bits: u32,
}

impl Ranks {
    fn of(column: &ArrayRef, options: SortOptions) -> Result<Option<Self>> {
        use DataType::*;
        if !matches!(column.data_type(), Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | Date32 | Timestamp(..)) {
            return Ok(None);
        }
        let values: Int64Array = cast(column, &Int64)?.as_primitive().clone();
        let [low, high] = [arrow::compute::min(&values), arrow::compute::max(&values)].map(Option::unwrap_or_default);
        let (start, span) = (if options.descending { high } else { low }, high.abs_diff(low));
        let bits = span.checked_add((values.null_count() > 0).into()).map(|most| u64::BITS - most.leading_zeros());
        Ok(bits.map(|bits| Self { values, options, start, span, bits }))
    }

    fn for_each(&self, keys: &mut [u64], add: impl Fn(&mut u64, u64)) {
        if self.values.null_count() == 0 {
            return keys.iter_mut().zip(self.values.values()).for_each(|(key, value)| add(key, value.abs_diff(self.start)));
        }
        let (null, first) = if self.options.nulls_first { (0, 1) } else { (self.span + 1, 0) };
        for (key, value) in keys.iter_mut().zip(&self.values) {
            add(key, value.map_or(null, |value| value.abs_diff(self.start) + first));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn any_columns_sort_as_their_row_encodings_do() {
        let mut rng = fastrand::Rng::with_seed(11);
        for round in 0..600 {
            let len = if round % 200 == 0 { 40_000 } else { rng.usize(..60) };
            let count = rng.usize(..4);
            let column = |_| {
                let (spread, has_nulls) = (rng.u8(..5), rng.bool());
                let value = |_| {
                    let values = [7, rng.i64(-2..3), rng.i64(0..3) << 40 | rng.i64(0..3), rng.i64(..), i64::MIN ^ -rng.i64(0..2)];
                    Some(values[spread as usize]).filter(|_| !has_nulls || rng.u8(..4) > 0)
                };
                let values: ArrayRef = Arc::new(Int64Array::from_iter((0..len).map(value)));
                let kind = [DataType::Int64, DataType::Int64, DataType::Int32, DataType::Utf8, DataType::Float64];
                (cast(&values, &kind[rng.usize(..5)]).unwrap(), SortOptions::new(rng.bool(), rng.bool()))
            };
            let columns = Vec::from_iter((0..count).map(column));
            let (encoded, mut expected) = (Encoded::ordered(columns.iter().cloned()).unwrap(), Vec::from_iter(0..len as u32));
            expected.sort_by_key(|&row| encoded.row(row as usize));
            assert_eq!(in_order(&columns, len).unwrap(), expected, "{columns:?}");
        }
    }
}
