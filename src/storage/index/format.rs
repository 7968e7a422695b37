//! The bytes of an index. Its entries are sorted by code and then by row, and cut into blocks. All numbers are little-endian.
//!
//! ```text
//! | is exact (1) | least value (8) | for each block: its first code (4), its width (1) | CRC-32 | block | CRC-32 | block | …
//! ```
//!
//! An entry is `(code - first code) << row bits | row` in its block's width of bytes, so a block is searched without decoding it.
//! Each CRC-32 starts from the index's id and the part's number, so that a part of another index does not pass for one of this.

use std::ops::Range;

use bytes::Bytes;
use uuid::Uuid;

use super::codes::Coding;
use super::spans::Summary;
use crate::zset::bisect;

pub(super) const BLOCK_ENTRIES: usize = 1024;
const HEADER_BYTES: usize = 9;
pub(super) const CRC_BYTES: usize = 4;

/// The start of an index, which says where each code is.
pub(in crate::storage) struct Index {
    pub(super) id: Uuid,
    pub(super) rows: u32,
    pub(super) coding: Coding,
    pub(super) first_codes: Vec<u32>,
    /// In place of the codes, for each page of a [range index](super::spans).
    pub(super) summaries: Vec<Summary>,
    /// Where each block starts in the file, and where the last one ends.
    pub(super) offsets: Vec<u64>,
    /// The whole file, for as long as it is not to be read from the store.
    pub(super) bytes: Option<Bytes>,
}

pub(super) fn checksum(id: Uuid, part: usize, bytes: &[u8]) -> [u8; CRC_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    [id.as_bytes().as_slice(), &(part as u64).to_le_bytes(), bytes].into_iter().for_each(|bytes| hasher.update(bytes));
    hasher.finalize().to_le_bytes()
}

pub(super) fn verified(id: Uuid, part: usize, bytes: &[u8]) -> Option<&[u8]> {
    bytes.split_last_chunk().filter(|(body, crc32)| checksum(id, part, body) == **crc32).map(|(body, _)| body)
}

fn row_bits(rows: u32) -> u32 {
    u32::BITS - rows.saturating_sub(1).leading_zeros()
}

/// `entries` are `code << 32 | row` for each row of the file, in any order.
pub(super) fn encode(id: Uuid, coding: Coding, mut entries: Vec<u64>) -> Bytes {
    entries.sort_unstable();
    let (rows, least) = (entries.len() as u32, if let Coding::Exact(least) = coding { Some(least) } else { None });
    let mut start = [&[u8::from(least.is_some())][..], &least.unwrap_or(0).to_le_bytes()].concat();
    let mut file = vec![0; Index::start_bytes(rows) as usize];
    for (number, block) in entries.chunks(BLOCK_ENTRIES).enumerate() {
        let (first, from) = (block[0] >> 32, file.len());
        let pack = |entry: u64| ((entry >> 32) - first) << row_bits(rows) | u64::from(entry as u32);
        let most = pack(block[block.len() - 1]) | u64::from(rows - 1);
        let width = (u64::BITS - most.leading_zeros()).div_ceil(8).max(1) as usize;
        for &entry in block {
            file.extend_from_slice(&pack(entry).to_le_bytes());
            file.truncate(file.len() - (8 - width));
        }
        file.extend(checksum(id, number + 1, &file[from..]));
        start.extend((first as u32).to_le_bytes().into_iter().chain([width as u8]));
    }
    start.extend(checksum(id, 0, &start));
    file[..start.len()].copy_from_slice(&start);
    file.into()
}

impl Index {
    /// The size of the start of the index of a file with this many rows.
    pub(super) fn start_bytes(rows: u32) -> u64 {
        (HEADER_BYTES + 5 * (rows as usize).div_ceil(BLOCK_ENTRIES) + CRC_BYTES) as u64
    }

    /// `None` if the bytes are damaged, or are those of another index.
    pub(super) fn decode(id: Uuid, rows: u32, bytes: &[u8]) -> Option<Self> {
        let mut end = Self::start_bytes(rows);
        let ([is_exact, least @ ..], blocks) =
            verified(id, 0, bytes.get(..end as usize)?)?.split_first_chunk::<HEADER_BYTES>()?;
        let (mut first_codes, mut offsets) = (Vec::new(), vec![end]);
        for (number, [first @ .., width]) in blocks.as_chunks::<5>().0.iter().enumerate() {
            (1..=8).contains(width).then_some(())?;
            end += (entries_in(rows, number) * usize::from(*width) + CRC_BYTES) as u64;
            first_codes.push(u32::from_le_bytes(*first));
            offsets.push(end);
        }
        let coding = if *is_exact == 1 { Coding::Exact(i64::from_le_bytes(*least)) } else { Coding::Hashed };
        Some(Self { id, rows, coding, first_codes, summaries: vec![], offsets, bytes: None })
    }

    /// The numbers of the blocks that may hold a code.
    pub(super) fn blocks_with(&self, code: u32) -> Range<usize> {
        let later = self.first_codes.partition_point(|&first| first < code);
        later.saturating_sub(1)..later + self.first_codes[later..].iter().take_while(|&&first| first == code).count()
    }

    pub(super) fn place_of(&self, block: usize) -> Range<u64> {
        self.offsets[block]..self.offsets[block + 1]
    }

    /// Whether these are the bytes that belong at a block's place.
    pub(super) fn is_block(&self, block: usize, bytes: &[u8]) -> bool {
        verified(self.id, block + 1, bytes).is_some()
    }

    /// The rows with this code in one block, in order. `from` is 0, or where the search for a lower code in the block left it.
    pub(super) fn rows_with<'a>(
        &self,
        code: u32,
        block: usize,
        bytes: &'a [u8],
        from: &mut usize,
    ) -> impl Iterator<Item = u32> + use<'a> {
        let (len, bits) = (entries_in(self.rows, block), row_bits(self.rows));
        let width = (bytes.len() - CRC_BYTES) / len;
        let entry = move |at: usize| match bytes[at * width..].first_chunk() {
            Some(eight) => u64::from_le_bytes(*eight) & u64::MAX >> (64 - 8 * width),
            None => bytes[at * width..][..width].iter().rfold(0, |entry, &byte| entry << 8 | u64::from(byte)),
        };
        let (sought, rows) = (u64::from(code.saturating_sub(self.first_codes[block])), self.rows);
        // Where many codes are sought, each lies just after the last.
        let (is_before, mut step) = (|at: usize| entry(at) >> bits < sought, 16);
        while *from + step < len && is_before(*from + step) {
            (*from, step) = (*from + step, 2 * step);
        }
        *from = bisect(*from..len.min(*from + step), is_before);
        (*from..len)
            .map(entry)
            .take_while(move |entry| entry >> bits == sought)
            .map(move |entry| (entry ^ sought << bits) as u32)
            .filter(move |row| *row < rows)
    }

    pub(in crate::storage) fn size(&self) -> usize {
        size_of_val(self.first_codes.as_slice())
            + size_of_val(self.summaries.as_slice())
            + size_of_val(self.offsets.as_slice())
            + self.bytes.as_ref().map_or(0, Bytes::len)
    }
}

pub(super) fn entries_in(rows: u32, block: usize) -> usize {
    (rows as usize - block * BLOCK_ENTRIES).min(BLOCK_ENTRIES)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change to these bytes needs a new `VERSION`.
    #[test]
    fn the_bytes_of_an_index_are_as_the_format_says() {
        let id = Uuid::from_u128(7);
        let (start, block) = ([1, 254, 255, 255, 255, 255, 255, 255, 255, 5, 0, 0, 0, 1], [1, 4 << 2, 4 << 2 | 2]);
        let crc32 = |part: u8, bytes: &[u8]| crc32fast::hash(&[id.as_bytes(), &[part, 0, 0, 0, 0, 0, 0, 0][..], bytes].concat());
        let expected = [&start[..], &crc32(0, &start).to_le_bytes(), &block, &crc32(1, &block).to_le_bytes()].concat();
        assert_eq!(encode(id, Coding::Exact(-2), vec![9 << 32, 5 << 32 | 1, 9 << 32 | 2]), expected);
    }

    #[test]
    fn an_index_gives_the_rows_of_each_code_and_notices_any_damage() {
        let (mut rng, id) = (fastrand::Rng::with_seed(3), Uuid::from_u128(7));
        for (rows, codes) in [(1, 1), (1024, 3), (1025, u32::MAX), (5000, 1), (5000, 700), (70_000, u32::MAX)] {
            let all = Vec::from_iter((0..rows).map(|_| u32::MAX - rng.u32(..codes)));
            let bytes =
                encode(id, Coding::Exact(-4), all.iter().zip(0..).map(|(&code, row)| u64::from(code) << 32 | row).collect());
            let read = |id, bytes: &[u8]| {
                let index = Index::decode(id, rows, bytes)?;
                let block = |block| bytes.get(index.place_of(block).start as usize..index.place_of(block).end as usize);
                let blocks =
                    (0..index.first_codes.len()).map(|at| block(at).filter(|bytes| index.is_block(at, bytes)).map(Vec::from));
                blocks.collect::<Option<Vec<_>>>().map(|blocks| (index, blocks))
            };
            let (index, blocks) = read(id, &bytes).unwrap();
            assert_eq!(index.coding, Coding::Exact(-4));
            for code in all.iter().take(40).flat_map(|&code| [code, code.wrapping_sub(1), code.wrapping_add(1)]) {
                let found = Vec::from_iter(index.blocks_with(code).flat_map(|at| index.rows_with(code, at, &blocks[at], &mut 0)));
                assert_eq!(found, Vec::from_iter((0..rows).filter(|&row| all[row as usize] == code)));
            }
            let (mut starts, mut sorted) = (vec![0; blocks.len()], Vec::from_iter(all.iter().copied().zip(0..)));
            sorted.sort_unstable();
            for equal in sorted.chunk_by(|a, b| a.0 == b.0).filter(|_| rng.u8(..) < 100) {
                let code = equal[0].0;
                let found = index.blocks_with(code).flat_map(|at| index.rows_with(code, at, &blocks[at], &mut starts[at]));
                assert!(found.eq(equal.iter().map(|(_, row)| *row)));
            }
            assert!(read(Uuid::from_u128(8), &bytes).is_none() && read(id, &bytes[..bytes.len() - 1]).is_none());
            for _ in 0..20 {
                let mut damaged = bytes.to_vec();
                damaged[rng.usize(..bytes.len())] ^= rng.u8(1..);
                assert!(read(id, &damaged).is_none());
            }
        }
    }
}
