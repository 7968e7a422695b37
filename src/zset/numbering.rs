//! Numbers the distinct rows of some columns, in order of first appearance.
//!
//! The table tells rows apart by their hashes alone, and the rows are compared afterwards. If two that differ have one hash, it
//! is built again under another seed.

use arrow::array::ArrayRef;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::Flat;
use crate::error::{Result, fail};

pub(super) struct Numbering {
    rows: Flat,
    seed: u32,
    /// The first row of each number.
    pub(super) firsts: Vec<u32>,
    /// The hash of each number.
    hashes: Vec<u64>,
    table: HashTable<u32>,
}

impl Numbering {
    /// Also returns each row's number.
    pub(super) fn new(columns: &[ArrayRef], len: usize) -> Result<(Self, Vec<u32>)> {
        if u32::try_from(len).is_err() {
            fail!(Limit, "{len} rows are too many for one step of a change");
        }
        let (rows, table) = (Flat::new(columns)?, HashTable::with_capacity(len));
        let mut own = Self { rows, seed: 0, firsts: Vec::with_capacity(len), hashes: vec![], table };
        loop {
            let (numbers, Self { rows, firsts, .. }) = (own.fill(len), &own);
            let is_alike = |(row, &number): (usize, &u32)| {
                let first = firsts[number as usize] as usize;
                first == row || rows.is_equal(first, rows, row)
            };
            if rows.is_hashed_exactly() || numbers.iter().enumerate().all(is_alike) {
                return Ok((own, numbers));
            }
            own.seed += 1;
            own.firsts.clear();
            own.table.clear();
        }
    }

    fn fill(&mut self, len: usize) -> Vec<u32> {
        // The rows' hashes are overwritten from the front with those of the numbers.
        let mut hashes = self.rows.seeded_hashes(self.seed, len);
        let number = |row: usize| {
            let hash = hashes[row];
            match self.table.entry(hash, |&number| hashes[number as usize] == hash, |&number| hashes[number as usize]) {
                Entry::Occupied(seen) => *seen.get(),
                Entry::Vacant(slot) => {
                    let number = *slot.insert(self.firsts.len() as u32).get();
                    hashes[number as usize] = hash;
                    self.firsts.push(row as u32);
                    number
                }
            }
        };
        let numbers = (0..len).map(number).collect();
        self.hashes = hashes;
        numbers
    }

    /// The number of each of some other rows, if it has one.
    pub(super) fn find(&self, rows: &Flat, len: usize) -> Vec<Option<u32>> {
        let find = |hash| self.table.find(hash, |&number| self.hashes[number as usize] == hash).copied();
        let mut numbers = Vec::from_iter(rows.seeded_hashes(self.seed, len).into_iter().map(find));
        if !(rows.is_hashed_exactly() && self.rows.is_hashed_exactly()) {
            for (row, number) in numbers.iter_mut().enumerate() {
                *number = number.filter(|&number| self.rows.is_equal(self.firsts[number as usize] as usize, rows, row));
            }
        }
        numbers
    }
}
