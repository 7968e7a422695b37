//! Numbers the distinct rows of some columns, in order of first appearance.
//!
//! The table tells rows apart by their hashes alone, and the rows are compared afterwards. If two that differ were taken for
//! one, it is built again under another seed. With no comparison in the way, many of its slots can be fetched at once.

use arrow::array::ArrayRef;
use rayon::iter::{IndexedParallelIterator, ParallelIterator};
use rayon::slice::ParallelSliceMut;

use super::{Flat, PREFETCHED, prefetch};
use crate::error::{Result, fail};
use crate::task::on_all_cores;

/// The low half of a slot is one more than a number, or 0 if the slot is empty. The high half is from the row's hash.
const NUMBER: u64 = u32::MAX as u64;

pub(super) struct Numbering {
    rows: Flat,
    seed: u32,
    /// The first row of each number.
    pub(super) firsts: Vec<u32>,
    /// Open addressing, and never over two thirds full.
    slots: Vec<u64>,
}

impl Numbering {
    /// Also returns each row's number.
    pub(super) fn new(columns: &[ArrayRef], len: usize) -> Result<(Self, Vec<u32>)> {
        if len >= u32::MAX as usize / 2 {
            fail!(Limit, "{len} rows are too many for one step of a change");
        }
        let slots = vec![0; len + len / 2 + 1];
        let mut own = Self { rows: Flat::new(columns)?, seed: 0, firsts: Vec::with_capacity(len), slots };
        loop {
            let numbers = own.fill(len);
            let is_right = |(chunk, numbers): (usize, &[u32])| {
                let mut flags = vec![true; numbers.len()];
                own.confirm(numbers, &own.rows, chunk * PREFETCHED, &mut flags);
                !flags.contains(&false)
            };
            if own.firsts.len() == len || numbers.chunks(PREFETCHED).enumerate().all(is_right) {
                return Ok((own, numbers));
            }
            own.seed += 1;
            own.firsts.clear();
            own.slots.fill(0);
        }
    }

    /// Clears the flag of each row, from `start` on, that is not the one that its number stands for.
    fn confirm(&self, numbers: &[u32], rows: &Flat, start: usize, flags: &mut [bool]) {
        self.rows.confirm(&Vec::from_iter(numbers.iter().map(|&number| self.firsts[number as usize])), rows, start, flags);
    }

    fn home(&self, hash: u64) -> usize {
        (((hash & NUMBER) * self.slots.len() as u64) >> 32) as usize
    }

    /// The slot that has this hash, or else the empty one where it would go.
    fn place(&self, hash: u64) -> usize {
        let mut at = self.home(hash);
        while self.slots[at] != 0 && (self.slots[at] ^ hash) > NUMBER {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }

    fn fill(&mut self, len: usize) -> Vec<u32> {
        let mut numbers = Vec::with_capacity(len);
        for start in (0..len).step_by(PREFETCHED) {
            let hashes = self.rows.seeded_hashes(self.seed, start..len.min(start + PREFETCHED));
            prefetch(hashes.iter().map(|&hash| self.slots[self.home(hash)]));
            for hash in hashes {
                let at = self.place(hash);
                if self.slots[at] == 0 {
                    self.firsts.push(numbers.len() as u32);
                    self.slots[at] = hash & !NUMBER | self.firsts.len() as u64;
                }
                numbers.push(self.slots[at] as u32 - 1);
            }
        }
        numbers
    }

    /// The number of each of some other rows, if it has one.
    pub(super) fn find(&self, rows: &Flat, len: usize) -> Vec<Option<u32>> {
        const WORTH_THREADS: usize = 1 << 15;
        let find = |(chunk, numbers): (usize, &mut [Option<u32>])| {
            let start = chunk * PREFETCHED;
            let hashes = rows.seeded_hashes(self.seed, start..start + numbers.len());
            prefetch(hashes.iter().map(|&hash| self.slots[self.home(hash)]));
            let slots = Vec::from_iter(hashes.into_iter().map(|hash| self.slots[self.place(hash)] as u32));
            let (mut flags, found): (Vec<_>, Vec<_>) = slots.into_iter().map(|slot| (slot > 0, slot.saturating_sub(1))).unzip();
            self.confirm(&found, rows, start, &mut flags);
            numbers
                .iter_mut()
                .zip(flags.into_iter().zip(found))
                .for_each(|(number, (flag, found))| *number = flag.then_some(found));
        };
        let mut numbers = vec![None; len];
        match len < WORTH_THREADS {
            _ if self.firsts.is_empty() => {}
            true => numbers.chunks_mut(PREFETCHED).enumerate().for_each(find),
            false => on_all_cores(|| numbers.par_chunks_mut(PREFETCHED).enumerate().for_each(find)),
        }
        numbers
    }
}
