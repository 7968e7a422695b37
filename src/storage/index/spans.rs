//! The bytes of a range index. Its entries are sorted by the hash of their key and then by the start of their span, and cut into
//! blocks. All numbers are little-endian.
//!
//! ```text
//! | for each page: its summary (24) | for each block: its bytes (2) | CRC-32 | block | CRC-32 | … | page | CRC-32 | …
//! ```
//!
//! A page has the summaries of 32 blocks. A summary is the first hash (4), the last hash (4), the least start (8) and the
//! greatest end (8) of some entries.
//!
//! A block has four columns: the hashes, the starts, the ends less the starts, and the rows. Each is its least value (8), a
//! shift (1) and a width (1), and then `(value - least) >> shift` for each entry in that many bytes.
//!
//! With the summaries, a search reads only the blocks at the edges of a range, and those that hold a match.

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use uuid::Uuid;

use super::Index;
use super::codes::{Coding, hashes};
use super::format::{BLOCK_ENTRIES, CRC_BYTES, checksum, entries_in, verified};
use crate::error::Result;
use crate::zset::{Measure, Ranges, Span};

const SUMMARY_BYTES: usize = 24;
pub(super) const PAGE_BLOCKS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(super) struct Entry {
    pub(super) hash: u32,
    pub(super) span: Span,
    pub(super) row: u32,
}

/// What is known of a block, or of a page's blocks, without reading them.
pub(super) struct Summary {
    hashes: [u32; 2],
    pub(super) span: Span,
}

impl Summary {
    fn write(entries: &[Entry], bytes: &mut Vec<u8>) {
        let widen = |[start, end]: Span, entry: &Entry| [start.min(entry.span[0]), end.max(entry.span[1])];
        bytes.extend([entries[0].hash, entries[entries.len() - 1].hash].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(entries.iter().fold([i64::MAX, i64::MIN], widen).into_iter().flat_map(i64::to_le_bytes));
    }

    pub(super) fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<SUMMARY_BYTES>().0.iter().map(|summary| {
            let short = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| summary[at + byte]));
            let long = |at: usize| i64::from_le_bytes(std::array::from_fn(|byte| summary[at + byte]));
            Self { hashes: [0, 4].map(short), span: [8, 16].map(long) }
        })
    }
}

fn short_hashes(keys: &[ArrayRef], len: usize) -> Result<impl Iterator<Item = u32> + use<>> {
    Ok(hashes(keys, len)?.into_iter().map(|hash| (hash >> 32) as u32))
}

/// The entries of some rows, the first of which is at `first` in its file.
pub(super) fn entries_of(measure: &Measure, rows: &RecordBatch, first: u32) -> Result<Vec<Entry>> {
    let entries = short_hashes(&measure.keys_of(rows)?, rows.num_rows())?.zip(measure.spans(rows)?).zip(first..);
    Ok(entries.map(|((hash, span), row)| Entry { hash, span, row }).collect())
}

/// A lookup's ranges, by hash and start. Within a hash, their ends ascend too.
pub(in crate::storage) struct Sought(Vec<(u32, Span)>);

impl Sought {
    pub(in crate::storage) fn new(Ranges { keys, spans }: &Ranges) -> Result<Self> {
        Ok(Self::of(short_hashes(keys, spans.len())?.zip(spans.iter().copied()).collect()))
    }

    fn of(mut ranges: Vec<(u32, Span)>) -> Self {
        ranges.sort_unstable();
        // A range that ends no later than one that starts before it finds nothing more.
        ranges.dedup_by(|later, earlier| later.0 == earlier.0 && later.1[1] <= earlier.1[1]);
        Self(ranges)
    }

    fn with_hashes(&self, [first, last]: [u32; 2]) -> &[(u32, Span)] {
        let later = &self.0[self.0.partition_point(|(hash, _)| *hash < first)..];
        &later[..later.partition_point(|(hash, _)| *hash <= last)]
    }

    /// Tells whether an entry overlaps some range. It is quickest where the next entry has the same hash.
    pub(super) fn test(&self) -> impl FnMut(&Entry) -> bool {
        let mut last = (0, self.with_hashes([0; 2]));
        move |entry| {
            if last.0 != entry.hash {
                last = (entry.hash, self.with_hashes([entry.hash; 2]));
            }
            any_overlaps(last.1, entry.span)
        }
    }

    fn may_be_in(&self, &Summary { hashes, span }: &Summary) -> bool {
        match self.with_hashes(hashes) {
            ranges if hashes[0] == hashes[1] => any_overlaps(ranges, span),
            ranges => ranges.iter().any(|(_, own)| any_overlaps(&[(0, *own)], span)),
        }
    }

    /// The pages that may lead to a match.
    pub(super) fn pages(&self, index: &Index) -> Vec<usize> {
        (0..index.summaries.len()).filter(|&page| self.may_be_in(&index.summaries[page])).map(|page| index.page(page)).collect()
    }

    /// The blocks of a page that may hold a match.
    pub(super) fn blocks(&self, index: &Index, page: usize, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let blocks = Summary::all_in(bytes).zip((page - index.page(0)) * PAGE_BLOCKS..);
        blocks.filter(|(summary, _)| self.may_be_in(summary)).map(|(_, block)| block)
    }
}

/// The ranges are of one hash.
fn any_overlaps(ranges: &[(u32, Span)], [start, end]: Span) -> bool {
    ranges[..ranges.partition_point(|(_, span)| span[0] <= end)].last().is_some_and(|(_, span)| span[1] >= start)
}

fn pack(values: impl Iterator<Item = i64> + Clone, bytes: &mut Vec<u8>) {
    let least = values.clone().min().unwrap_or(0);
    let bits = values.clone().fold(0, |bits, value| bits | value.abs_diff(least));
    let shift = bits.trailing_zeros() % u64::BITS;
    let width = (u64::BITS - (bits >> shift).leading_zeros()).div_ceil(8) as usize;
    bytes.extend(least.to_le_bytes().into_iter().chain([shift as u8, width as u8]));
    for value in values {
        bytes.extend_from_slice(&(value.abs_diff(least) >> shift).to_le_bytes());
        bytes.truncate(bytes.len() - (8 - width));
    }
}

fn unpack(bytes: &mut &[u8], len: usize) -> Option<Vec<i64>> {
    let [least @ .., shift, width] = *bytes.split_off(..10)?.first_chunk::<10>()?;
    let (least, width) = (i64::from_le_bytes(least), usize::from(width));
    let (values, mask) = (bytes.split_off(..len * width)?, u64::MAX.unbounded_shr(64u32.checked_sub(8 * width as u32)?));
    let packed = |at: usize| match values[at * width..].first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight) & mask,
        None => values[at * width..][..width].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
    };
    Some((0..len).map(|at| least.wrapping_add_unsigned(packed(at).unbounded_shl(shift.into()))).collect())
}

pub(super) fn encode(id: Uuid, mut entries: Vec<Entry>) -> Bytes {
    entries.sort_unstable();
    let (mut start, mut file) = (Vec::new(), vec![0; Index::start_of_spans(entries.len() as u32) as usize]);
    entries.chunks(PAGE_BLOCKS * BLOCK_ENTRIES).for_each(|page| Summary::write(page, &mut start));
    for (number, block) in entries.chunks(BLOCK_ENTRIES).enumerate() {
        let from = file.len();
        pack(block.iter().map(|entry| entry.hash.into()), &mut file);
        pack(block.iter().map(|entry| entry.span[0]), &mut file);
        pack(block.iter().map(|entry| entry.span[1].wrapping_sub(entry.span[0])), &mut file);
        pack(block.iter().map(|entry| entry.row.into()), &mut file);
        file.extend(checksum(id, number + 1, &file[from..]));
        start.extend(((file.len() - from) as u16).to_le_bytes());
    }
    for (page, number) in entries.chunks(PAGE_BLOCKS * BLOCK_ENTRIES).zip(entries.len().div_ceil(BLOCK_ENTRIES)..) {
        let from = file.len();
        page.chunks(BLOCK_ENTRIES).for_each(|block| Summary::write(block, &mut file));
        file.extend(checksum(id, number + 1, &file[from..]));
    }
    start.extend(checksum(id, 0, &start));
    file[..start.len()].copy_from_slice(&start);
    file.into()
}

impl Index {
    /// The size of the start of the range index of a file with this many rows.
    pub(super) fn start_of_spans(rows: u32) -> u64 {
        let blocks = (rows as usize).div_ceil(BLOCK_ENTRIES);
        (SUMMARY_BYTES * blocks.div_ceil(PAGE_BLOCKS) + 2 * blocks + CRC_BYTES) as u64
    }

    /// `None` if the bytes are damaged, or are those of another index.
    pub(super) fn of_spans(id: Uuid, rows: u32, bytes: &[u8]) -> Option<Self> {
        let (mut offsets, blocks) = (vec![Self::start_of_spans(rows)], (rows as usize).div_ceil(BLOCK_ENTRIES));
        let start = verified(id, 0, bytes.get(..offsets[0] as usize)?)?;
        let (summaries, lengths) = start.split_at(SUMMARY_BYTES * blocks.div_ceil(PAGE_BLOCKS));
        let lengths = lengths.as_chunks().0;
        let pages = lengths.chunks(PAGE_BLOCKS).map(|blocks| SUMMARY_BYTES * blocks.len() + CRC_BYTES);
        for length in lengths.iter().map(|length| u16::from_le_bytes(*length).into()).chain(pages) {
            offsets.push(offsets[offsets.len() - 1] + length as u64);
        }
        let summaries = Summary::all_in(summaries).collect();
        Some(Self { id, rows, coding: Coding::Hashed, first_codes: vec![], summaries, offsets, bytes: None })
    }

    /// Pages are numbered after the blocks, and read as they are.
    pub(super) fn page(&self, page: usize) -> usize {
        (self.rows as usize).div_ceil(BLOCK_ENTRIES) + page
    }

    /// The entries of a block of a range index, in order.
    pub(super) fn entries(&self, block: usize, mut bytes: &[u8]) -> Option<impl Iterator<Item = Entry> + use<>> {
        let (len, rows) = (entries_in(self.rows, block), self.rows);
        let mut column = || unpack(&mut bytes, len);
        let (hashes, starts, lengths, places) = (column()?, column()?, column()?, column()?);
        let entry = move |at: usize| Entry {
            hash: hashes[at] as u32,
            span: [starts[at], starts[at].wrapping_add(lengths[at])],
            row: places[at] as u32,
        };
        Some((0..len).map(entry).filter(move |entry| entry.row < rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zset::overlap;

    /// A change to these bytes needs a new `VERSION`.
    #[test]
    fn the_bytes_of_a_column_are_as_the_format_says() {
        let mut bytes = Vec::new();
        pack([7, -1, 1031].into_iter(), &mut bytes);
        assert_eq!(bytes, [[255; 8].as_slice(), &[3, 1], &[1, 0, 129]].concat());
    }

    #[test]
    fn the_blocks_that_may_hold_a_match_hold_them_all() {
        let (mut rng, id) = (fastrand::Rng::with_seed(5), Uuid::from_u128(7));
        for (rows, keys) in [(1, 1), (1025, 1), (40_000, 2), (40_000, 500)] {
            let mut entry = |row| {
                let start = rng.i64(-9000..9000);
                let span = match rng.u16(..3000) {
                    0 => [start, i64::MAX],
                    1 => [i64::MIN, start],
                    2 => [i64::MAX, i64::MIN],
                    _ => [start, start + rng.i64(-2..40)],
                };
                Entry { hash: rng.u32(..keys), span, row }
            };
            let mut all = Vec::from_iter((0..rows).map(&mut entry));
            let bytes = encode(id, all.clone());
            let index = Index::of_spans(id, rows, &bytes).unwrap();
            all.sort_unstable();
            for count in [1, 1, 3, 50] {
                let ranges = Vec::from_iter((0..count).map(&mut entry).map(|entry| (entry.hash, entry.span)));
                let sought = Sought::of(ranges.clone());
                let part = |number| &bytes[index.place_of(number).start as usize..index.place_of(number).end as usize];
                let blocks = sought.pages(&index).into_iter().flat_map(|page| sought.blocks(&index, page, part(page)));
                let found = blocks.flat_map(|block| index.entries(block, part(block)).unwrap());
                assert!((0..index.page(index.summaries.len())).all(|number| index.is_block(number, part(number))));
                let is_match =
                    |entry: &&Entry| ranges.iter().any(|&(hash, span)| hash == entry.hash && overlap(span, entry.span));
                assert!(found.filter(sought.test()).eq(all.iter().filter(is_match).copied()));
            }
            assert!(Index::of_spans(Uuid::from_u128(8), rows, &bytes).is_none());
        }
    }
}
