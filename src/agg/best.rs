//! The few best rows of one group, for a least or a greatest value.

use std::cmp::Ordering;
use std::fmt::Debug;

/// How many distinct rows a state holds, if they are of a fixed width. It holds only the best of any others, which may be long.
pub(super) const RANKS: usize = 4;

/// A row as it is kept. It comes in Arrow's row encoding, where a better row has lesser bytes.
pub(super) trait Kept: Clone + Debug + Default + Send + Sync + 'static {
    fn of(row: &[u8]) -> Self;

    fn compare(&self, row: &[u8]) -> Ordering;

    fn first_word(&self) -> u64;

    /// Appends its encoding, which has this many bytes if all rows are equally long.
    fn write(&self, width: usize, bytes: &mut Vec<u8>);
}

impl Kept for Vec<u8> {
    fn of(row: &[u8]) -> Self {
        row.to_vec()
    }

    fn compare(&self, row: &[u8]) -> Ordering {
        self[..].cmp(row)
    }

    fn first_word(&self) -> u64 {
        self.len() as u64
    }

    fn write(&self, _: usize, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self);
    }
}

/// One value of up to 16 bytes, without the byte before it, which says that it is not NULL.
impl Kept for u128 {
    #[inline]
    fn of(row: &[u8]) -> Self {
        match (row[1..].try_into(), row[1..].try_into()) {
            (Ok(wide), _) => Self::from_be_bytes(wide),
            (_, Ok(usual)) => u64::from_be_bytes(usual).into(),
            _ => row[1..].iter().fold(0, |value, &byte| value << 8 | Self::from(byte)),
        }
    }

    #[inline]
    fn compare(&self, row: &[u8]) -> Ordering {
        self.cmp(&Self::of(row))
    }

    fn first_word(&self) -> u64 {
        *self as u64
    }

    fn write(&self, width: usize, bytes: &mut Vec<u8>) {
        bytes.push(1);
        bytes.extend_from_slice(&self.to_be_bytes()[size_of::<Self>() + 1 - width..]);
    }
}

/// From the best down. No row that is left out is as good as any of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Best<V> {
    pub(super) values: [V; RANKS],
    pub(super) rows: [i64; RANKS],
    pub(super) len: usize,
    /// Whether any row may have been left out.
    pub(super) has_more: bool,
}

impl<V: Kept> Best<V> {
    /// How many of the rows are better than this one. Most rows are worse than the last, so that is tried first.
    fn rank_of(&self, value: &[u8]) -> usize {
        self.values[..self.len].iter().rposition(|own| own.compare(value).is_lt()).map_or(0, |rank| rank + 1)
    }

    fn holds(&self, rank: usize, value: &[u8]) -> bool {
        rank < self.len && self.values[rank].compare(value).is_eq()
    }

    fn truncate(&mut self, len: usize) {
        if len < self.len {
            (self.len, self.has_more) = (len, true);
        }
    }

    pub(super) fn add(&mut self, value: &[u8], rows: i64, ranks: usize) {
        // A stale group is given all of its rows again.
        self.has_more &= self.len > 0;
        let rank = self.rank_of(value);
        if self.holds(rank, value) {
            self.rows[rank] = self.rows[rank].saturating_add(rows);
        } else if rank == ranks || (rank == self.len && self.has_more) {
            self.has_more = true;
        } else {
            self.truncate(ranks - 1);
            (rank..self.len).rev().for_each(|at| self.swap_with_next(at));
            (self.values[rank], self.rows[rank], self.len) = (V::of(value), rows, self.len + 1);
        }
    }

    pub(super) fn retract(&mut self, value: &[u8], rows: i64) {
        let rank = self.rank_of(value);
        if self.holds(rank, value) {
            self.rows[rank] = self.rows[rank].saturating_sub(rows);
            if self.rows[rank] <= 0 {
                self.len -= 1;
                (rank..self.len).for_each(|at| self.swap_with_next(at));
            }
        }
    }

    /// A number that takes the fields which are read most to work out.
    pub(super) fn footprint(&self) -> u64 {
        self.len as u64 ^ self.values[RANKS - 1].first_word()
    }

    fn swap_with_next(&mut self, rank: usize) {
        self.values.swap(rank, rank + 1);
        self.rows.swap(rank, rank + 1);
    }

    /// Forgets the rows that are worse than `value`, which has been added, since others like them are unknown.
    pub(super) fn cut_after(&mut self, value: &[u8]) {
        self.truncate(self.rank_of(value) + 1);
        self.has_more = true;
    }
}
