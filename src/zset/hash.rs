//! Hashes and compares rows by their bits, a column at a time. NULL equals NULL.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use ahash::RandomState;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::{cast, is_null};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::row::{RowConverter, SortField};

use crate::error::Result;

/// Drawn for each process, so a hash must never be stored.
static SEEDS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Columns as plain bits, whatever types they came as.
pub(crate) struct Flat(Vec<Column>);

struct Column {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Narrow(ScalarBuffer<u32>),
    Wide(ScalarBuffer<u64>),
    Double(ScalarBuffer<i128>),
    Bytes(BinaryArray),
}

/// A hash of some rows. It holds only within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Digest(u64);

impl Digest {
    /// It is the same whatever their order.
    pub(crate) fn with(self, rows: &RecordBatch) -> Result<Self> {
        Ok(Self(Flat::new(rows.columns())?.hashes(rows.num_rows()).into_iter().fold(self.0, u64::wrapping_add)))
    }

    /// As [`with`](Self::with), for rows whose order counts.
    pub(crate) fn then(self, rows: &RecordBatch) -> Result<Self> {
        Ok(Self(Flat::new(rows.columns())?.hashes(rows.num_rows()).into_iter().fold(self.0, |so_far, row| mix(so_far) ^ row)))
    }
}

impl Flat {
    pub(crate) fn new(columns: &[ArrayRef]) -> Result<Self> {
        let mut flat = Vec::new();
        for column in columns {
            let Some(fields) = column.as_struct_opt() else {
                flat.push(Column::new(column)?);
                continue;
            };
            flat.push(Column::new(&(Arc::new(is_null(column)?) as ArrayRef))?);
            for Column { values, nulls } in Self::new(fields.columns())?.0 {
                flat.push(Column { values, nulls: NullBuffer::union(nulls.as_ref(), fields.nulls()) });
            }
        }
        Ok(Self(flat))
    }

    pub(crate) fn hashes(&self, len: usize) -> Vec<u64> {
        self.seeded_hashes(0, 0..len)
    }

    /// Rows that collide under one seed are unlikely to under another.
    pub(super) fn seeded_hashes(&self, seed: u32, rows: Range<usize>) -> Vec<u64> {
        let (mut hashes, state) = (vec![SEEDS.hash_one(seed); rows.len()], &*SEEDS);
        for Column { values, nulls } in &self.0 {
            let (hashes, rows) = (&mut hashes[..], rows.clone());
            let nulls = nulls.as_ref().map(|nulls| nulls.inner().slice(rows.start, rows.len()));
            match values {
                Values::Narrow(values) => fold(hashes, nulls, values[rows].iter(), |hash, &value| mix(hash ^ u64::from(value))),
                Values::Wide(values) => fold(hashes, nulls, values[rows].iter(), |hash, &value| mix(hash ^ value)),
                Values::Double(values) => {
                    fold(hashes, nulls, values[rows].iter(), |hash, &value| mix(mix(hash ^ value as u64) ^ (value >> 64) as u64))
                }
                Values::Bytes(values) => fold(hashes, nulls, rows, |hash, row| state.hash_one((hash, values.value(row)))),
            }
        }
        hashes
    }

    /// Each row in turn as some words, and how many that is. The first ones say which columns are NULL.
    pub(super) fn words(&self, len: usize, mut word_of: impl FnMut(&[u8]) -> u64) -> (Vec<u64>, usize) {
        let width_of = |column: &Column| if matches!(column.values, Values::Double(_)) { 2 } else { 1 };
        let mut at = self.0.len() / 64 + 1;
        let width = at + self.0.iter().map(width_of).sum::<usize>();
        let mut words = vec![0; len * width];
        for (number, column) in self.0.iter().enumerate() {
            let (rows, own) = (words.chunks_mut(width), at..at + width_of(column));
            match &column.values {
                Values::Narrow(values) => rows.zip(values).for_each(|(row, &value)| row[at] = value.into()),
                Values::Wide(values) => rows.zip(values).for_each(|(row, &value)| row[at] = value),
                Values::Double(values) => {
                    rows.zip(values).for_each(|(row, &value)| [row[at], row[at + 1]] = [value as u64, (value >> 64) as u64])
                }
                Values::Bytes(values) => rows.zip(values).for_each(|(row, value)| row[at] = value.map_or(0, &mut word_of)),
            }
            for (row, _) in words.chunks_mut(width).zip(column.nulls.iter().flatten()).filter(|(_, is_valid)| !is_valid) {
                row[own.clone()].fill(0);
                row[number / 64] |= 1 << (number % 64);
            }
            at = own.end;
        }
        (words, width)
    }

    /// For each of some rows of `others`, from `start` on: clears its flag unless it equals the row of these that it is paired with.
    pub(super) fn confirm(&self, own: &[u32], others: &Self, start: usize, flags: &mut [bool]) {
        fn compare<T: PartialEq>(own: &[T], rows: &[u32], others: &[T], flags: &mut [bool]) {
            flags.iter_mut().zip(rows).zip(others).for_each(|((flag, &row), other)| *flag &= own[row as usize] == *other);
        }
        for (ours, theirs) in self.0.iter().zip(&others.0) {
            match (&ours.values, &theirs.values, ours.nulls.is_some() || theirs.nulls.is_some()) {
                (Values::Narrow(ours), Values::Narrow(theirs), false) => compare(ours, own, &theirs[start..], flags),
                (Values::Wide(ours), Values::Wide(theirs), false) => compare(ours, own, &theirs[start..], flags),
                (Values::Double(ours), Values::Double(theirs), false) => compare(ours, own, &theirs[start..], flags),
                _ => {
                    for ((flag, &row), other) in flags.iter_mut().zip(own).zip(start..) {
                        *flag = *flag && ours.is_equal(row as usize, theirs, other);
                    }
                }
            }
        }
    }

    /// Whether one of these rows equals one of `others`, which have the same types.
    #[inline]
    pub(crate) fn is_equal(&self, row: usize, others: &Self, other: usize) -> bool {
        self.0.iter().zip(&others.0).all(|(own, theirs)| own.is_equal(row, theirs, other))
    }
}

impl Column {
    fn new(column: &ArrayRef) -> Result<Self> {
        use DataType::*;
        fn bits<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
            let data = column.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        let values = match (column.data_type(), column.data_type().primitive_width()) {
            (Dictionary(_, values), _) => return Self::new(&cast(column, values)?),
            (LargeUtf8 | Utf8View, _) => return Self::new(&cast(column, &Utf8)?),
            (Utf8, _) => Values::Bytes(column.as_string::<i32>().clone().into()),
            (Binary | LargeBinary | BinaryView, _) => Values::Bytes(cast(column, &Binary)?.as_binary().clone()),
            (Boolean, _) => Values::Narrow(column.as_boolean().values().iter().map(u32::from).collect()),
            (_, Some(1)) => Values::Narrow(bits::<u8>(column).iter().map(|&value| value.into()).collect()),
            (_, Some(2)) => Values::Narrow(bits::<u16>(column).iter().map(|&value| value.into()).collect()),
            (_, Some(4)) => Values::Narrow(bits(column)),
            // An interval is not aligned as an integer of its width is.
            (own, Some(8)) if !matches!(own, Interval(_)) => Values::Wide(bits(column)),
            (Decimal128(..), _) => Values::Double(bits(column)),
            (other, _) => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                Values::Bytes(converter.convert_columns(std::slice::from_ref(column))?.try_into_binary()?)
            }
        };
        Ok(Self { values, nulls: column.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    #[inline]
    fn is_equal(&self, row: usize, theirs: &Self, other: usize) -> bool {
        match (&self.values, &theirs.values) {
            _ if self.is_null(row) || theirs.is_null(other) => self.is_null(row) == theirs.is_null(other),
            (Values::Narrow(own), Values::Narrow(theirs)) => own[row] == theirs[other],
            (Values::Wide(own), Values::Wide(theirs)) => own[row] == theirs[other],
            (Values::Double(own), Values::Double(theirs)) => own[row] == theirs[other],
            (Values::Bytes(own), Values::Bytes(theirs)) => own.value(row) == theirs.value(other),
            _ => false,
        }
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

/// How many rows to [`prefetch`] for at a time.
pub(crate) const PREFETCHED: usize = 1024;

/// Reads scattered values in a loop with no branch, so that the processor fetches many at once for the code that follows.
pub(crate) fn prefetch(values: impl Iterator<Item = u64>) {
    std::hint::black_box(values.fold(0, u64::wrapping_add));
}

pub(super) fn hash_of(words: &[u64]) -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(|| SEEDS.hash_one(0));
    words.iter().fold(*SEED, |hash, word| mix(hash ^ word))
}

/// SplitMix64's last step, under which no two numbers have the same result.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn fold<T>(hashes: &mut [u64], valid: Option<BooleanBuffer>, values: impl Iterator<Item = T>, add: impl Fn(u64, T) -> u64) {
    let rows = hashes.iter_mut().zip(values);
    match valid {
        None => rows.for_each(|(hash, value)| *hash = add(*hash, value)),
        // A NULL must not count as any one value would under every seed.
        Some(valid) => rows.zip(&valid).for_each(|((hash, value), is_valid)| {
            *hash = if is_valid { add(*hash, value) } else { mix(hash.wrapping_add(mix(!*hash))) };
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
        assert!(plain.is_equal(1, &viewed, 1) && !plain.is_equal(0, &viewed, 1));
    }
}
