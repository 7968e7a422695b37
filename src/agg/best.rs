//! The few best rows of one group, for a least or a greatest value.

use std::borrow::Borrow;
use std::fmt::Debug;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, Int64Type};
use arrow::row::{RowConverter, Rows};

use crate::error::Result;

/// How many distinct rows a state holds, if they are of a fixed width. It holds only the best of any others, which may be long.
pub(super) const RANKS: usize = 4;

/// A row as it is kept: in Arrow's row encoding, under which a better row is less.
pub(super) trait Kept: Borrow<Self::Row> + Clone + Debug + Default + Send + Sync + 'static {
    type Row: Ord + ToOwned<Owned = Self> + ?Sized;
    type Rows;

    /// `is_descending` is as the converter has it for the first column.
    fn encode(converter: &RowConverter, columns: &[ArrayRef], is_descending: bool) -> Result<Self::Rows>;

    fn row(rows: &Self::Rows, row: usize) -> &Self::Row;

    /// Some part of it, so that reading this brings it into the processor's cache.
    fn first_word(&self) -> u64;

    /// Appends its encoding, which has this many bytes if all rows are equally long.
    fn write(&self, width: usize, bytes: &mut Vec<u8>);
}

impl Kept for Vec<u8> {
    type Row = [u8];
    type Rows = Rows;

    fn encode(converter: &RowConverter, columns: &[ArrayRef], _: bool) -> Result<Rows> {
        Ok(converter.convert_columns(columns)?)
    }

    fn row(rows: &Rows, row: usize) -> &[u8] {
        rows.row(row).data()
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
    type Row = Self;
    type Rows = Vec<Self>;

    fn encode(converter: &RowConverter, columns: &[ArrayRef], is_descending: bool) -> Result<Vec<Self>> {
        // The encoding of a signed number has its sign bit flipped, or if it descends all the others.
        Ok(if let Some(values) = columns[0].as_primitive_opt::<Decimal128Type>() {
            values.values().iter().map(|value| (value ^ if is_descending { i128::MAX } else { i128::MIN }) as Self).collect()
        } else if let Some(values) = columns[0].as_primitive_opt::<Int64Type>() {
            values
                .values()
                .iter()
                .map(|value| ((value ^ if is_descending { i64::MAX } else { i64::MIN }) as u64).into())
                .collect()
        } else {
            let number = |bytes: &[u8]| bytes[1..].iter().fold(0, |value, &byte| value << 8 | Self::from(byte));
            converter.convert_columns(columns)?.iter().map(|row| number(row.data())).collect()
        })
    }

    fn row(rows: &Vec<Self>, row: usize) -> &Self {
        &rows[row]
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
    fn rank_of(&self, value: &V::Row) -> usize {
        self.values[..self.len].iter().rposition(|own| own.borrow() < value).map_or(0, |rank| rank + 1)
    }

    fn holds(&self, rank: usize, value: &V::Row) -> bool {
        rank < self.len && self.values[rank].borrow() == value
    }

    fn truncate(&mut self, len: usize) {
        if len < self.len {
            (self.len, self.has_more) = (len, true);
        }
    }

    pub(super) fn add(&mut self, value: &V::Row, rows: i64, ranks: usize) {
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
            (self.values[rank], self.rows[rank], self.len) = (value.to_owned(), rows, self.len + 1);
        }
    }

    pub(super) fn retract(&mut self, value: &V::Row, rows: i64) {
        let rank = self.rank_of(value);
        if self.holds(rank, value) {
            self.rows[rank] = self.rows[rank].saturating_sub(rows);
            if self.rows[rank] <= 0 {
                self.len -= 1;
                (rank..self.len).for_each(|at| self.swap_with_next(at));
            }
        }
    }

    /// Reads the fields that most rows are compared with, for [`prefetch`](crate::zset::prefetch). The result means nothing.
    pub(super) fn footprint(&self) -> u64 {
        self.len as u64 ^ self.values[RANKS - 1].first_word()
    }

    fn swap_with_next(&mut self, rank: usize) {
        self.values.swap(rank, rank + 1);
        self.rows.swap(rank, rank + 1);
    }

    /// Forgets the rows that are worse than `value`, which has been added, since others like them are unknown.
    pub(super) fn cut_after(&mut self, value: &V::Row) {
        self.truncate(self.rank_of(value) + 1);
        self.has_more = true;
    }
}
