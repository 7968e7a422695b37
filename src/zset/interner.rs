//! Numbers the distinct keys of a stream of batches, in order of first appearance.
//!
//! Each key is kept as a few words side by side, so that finding it takes two reads of memory, and both can be fetched ahead.

use ahash::HashMap;
use arrow::array::ArrayRef;

use super::hash::{Flat, hash_of};
use super::{PREFETCHED, prefetch};
use crate::error::Result;

/// The low half of a slot is one more than a number, or 0 if the slot is empty. The high half is from the key's hash.
const NUMBER: u64 = u32::MAX as u64;

#[derive(Default)]
pub(crate) struct Interner {
    len: usize,
    /// The words of each key in turn.
    keys: Vec<u64>,
    /// Open addressing. Its length is a power of two, and it is never over half full.
    slots: Vec<u64>,
    /// The word that stands for each value that is too long for one.
    long: HashMap<Box<[u8]>, u64>,
    long_bytes: usize,
}

impl Interner {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> usize {
        (self.keys.capacity() + self.slots.len() + 4 * self.long.capacity()) * size_of::<u64>() + self.long_bytes
    }

    /// The number of each row's key, and the positions of the rows whose keys are new.
    pub(crate) fn intern(&mut self, columns: &[ArrayRef], len: usize) -> Result<(Vec<usize>, Vec<u32>)> {
        let (words, width) = Flat::new(columns)?.words(len, |value| self.word_of(value));
        let (mut numbers, mut firsts) = (Vec::with_capacity(len), Vec::new());
        for rows in words.chunks(PREFETCHED * width) {
            self.make_room(PREFETCHED.min(len), width);
            let (hashes, last) = (Vec::from_iter(rows.chunks(width).map(hash_of)), self.slots.len() - 1);
            let likely = Vec::from_iter(hashes.iter().map(|&hash| (self.slots[hash as usize & last] & NUMBER).saturating_sub(1)));
            prefetch(likely.into_iter().map(|number| self.keys.get(number as usize * width).copied().unwrap_or(0)));
            for (key, hash) in rows.chunks(width).zip(hashes) {
                let at = self.place(hash, |number| self.keys[number * width..].iter().zip(key).all(|(own, other)| own == other));
                if self.slots[at] == 0 {
                    self.len += 1;
                    self.slots[at] = hash & !NUMBER | self.len as u64;
                    self.keys.extend_from_slice(key);
                    firsts.push(numbers.len() as u32);
                }
                numbers.push((self.slots[at] & NUMBER) as usize - 1);
            }
        }
        Ok((numbers, firsts))
    }

    /// A value of up to seven bytes is its own word, with its length in the top byte.
    fn word_of(&mut self, value: &[u8]) -> u64 {
        if value.len() < size_of::<u64>() {
            return value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)) | (value.len() as u64) << 56;
        }
        self.long.get(value).copied().unwrap_or_else(|| {
            let word = u64::MAX - self.long.len() as u64;
            self.long_bytes += value.len();
            self.long.insert(value.into(), word);
            word
        })
    }

    /// The slot of the key, or else the empty one where it would go.
    fn place(&self, hash: u64, is_it: impl Fn(usize) -> bool) -> usize {
        let mut at = hash as usize & (self.slots.len() - 1);
        while self.slots[at] != 0 && !((self.slots[at] ^ hash) <= NUMBER && is_it((self.slots[at] & NUMBER) as usize - 1)) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    fn make_room(&mut self, more: usize, width: usize) {
        if 2 * (self.len + more) > self.slots.len() {
            self.slots = vec![0; (3 * (self.len + more)).next_power_of_two()];
            for number in 0..self.len {
                let hash = hash_of(&self.keys[number * width..][..width]);
                let at = self.place(hash, |_| false);
                self.slots[at] = hash & !NUMBER | (number as u64 + 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use arrow::compute::cast;
    use arrow::datatypes::DataType::{Boolean, Decimal128, Int32, Int64, Utf8};

    use super::*;
    use crate::zset::Encoded;

    #[test]
    fn keys_have_one_number_just_if_their_row_encodings_are_equal() {
        let mut rng = fastrand::Rng::with_seed(7);
        for count in [0, 1, 1, 2, 2, 3, 4, 70] {
            let types = Vec::from_iter(
                (0..count).map(|_| [Int64, Int32, Utf8, Utf8, Boolean, Decimal128(38, 18)][rng.usize(..6)].clone()),
            );
            let (mut interner, mut expected) = (Interner::default(), HashMap::<Vec<u8>, usize>::default());
            for len in [0, 3000, 1, 2000] {
                let mut value = |_| Some(rng.i64(-9..9) * 10i64.pow(rng.u32(..9))).filter(|_| len == 1 || rng.u8(..9) > 0);
                let column = |own| cast(&(Arc::new(Int64Array::from_iter((0..len).map(&mut value))) as ArrayRef), own).unwrap();
                let columns = Vec::from_iter(types.iter().map(column));
                let (encoded, (numbers, firsts), before) =
                    (Encoded::new(&columns).unwrap(), interner.intern(&columns, len).unwrap(), expected.len());
                for (row, &number) in numbers.iter().enumerate() {
                    let next = expected.len();
                    assert_eq!(number, *expected.entry(encoded.row(row).to_vec()).or_insert(next));
                }
                assert!(firsts.iter().map(|&row| numbers[row as usize]).eq(before..interner.len()));
            }
        }
    }
}
