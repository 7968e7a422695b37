//! Checksums of a Parquet file's blocks, so that a read of a few pages verifies just those.
//!
//! Parquet finds all its parts by their offsets, so other readers ignore whatever stands between the last of them and the footer.
//! A large file has its [`BlockSums`] there, and its record has a [`Seal`] that vouches for them and for the footer:
//!
//! ```text
//! | block | block | … | short block | the CRC-32 of each block | footer |
//!                                   ^ Seal::at; Seal::crc32 is of all from here on
//! ```
//!
//! A file without a seal is read whole, once in a process, and the sums of its blocks are worked out then.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Reader;
use super::reader::FOOTER_GUESS;
use crate::error::Result;
use crate::storage::CacheKey;
use crate::storage::log::damaged;
use crate::task::aside_if_long;

const BLOCK: u64 = 4096;
/// Hashing this many bytes takes about as long as the work on one row.
const BYTES_LIKE_A_ROW: usize = 256;

/// Where a file's block sums start, and the CRC-32 of all from there on. Stored in run records, so part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub(in crate::storage) at: u64,
    pub(in crate::storage) crc32: u32,
}

/// The CRC-32 of each block of a file.
pub(in crate::storage) struct BlockSums(pub(in crate::storage) Vec<u32>);

fn sums_of(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.chunks(BLOCK as usize).map(crc32fast::hash)
}

/// Where the footer of a Parquet file starts.
pub(in crate::storage) fn footer_at(file: &[u8]) -> Option<usize> {
    let (rest, [length @ .., _, _, _, _]) = file.split_last_chunk::<8>()?;
    rest.len().checked_sub(u32::from_le_bytes(*length) as usize)
}

/// Whether a file is worth a seal. The first read of a smaller one takes all of it anyway.
pub(in crate::storage) fn is_large(bytes: u64) -> bool {
    bytes > FOOTER_GUESS as u64
}

/// Puts the sums into a file that has just been encoded, if it is large.
pub(in crate::storage) fn seal(file: &mut Vec<u8>) -> Option<Seal> {
    let at = footer_at(file).filter(|_| is_large(file.len() as u64))?;
    let sums = Vec::from_iter(sums_of(&file[..at]).flat_map(u32::to_le_bytes));
    file.splice(at..at, sums);
    Some(Seal { at: at as u64, crc32: crc32fast::hash(&file[at..]) })
}

impl BlockSums {
    /// Reads the sums from `end`, the file's bytes from the block in which `seal.at` lies. `None` if those are damaged.
    fn sealed(end: &[u8], seal: Seal) -> Option<Self> {
        let (short, tail) = end.split_at_checked((seal.at % BLOCK) as usize)?;
        let stored = tail.get(..4 * seal.at.div_ceil(BLOCK) as usize).filter(|_| crc32fast::hash(tail) == seal.crc32)?;
        let mut sums = Vec::from_iter(stored.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        if !short.is_empty() && sums.pop() != Some(crc32fast::hash(short)) {
            return None;
        }
        sums.extend(sums_of(end));
        Some(Self(sums))
    }

    /// Whether `bytes`, whole blocks from the offset `start`, match their sums.
    fn match_from(&self, start: u64, bytes: &[u8]) -> bool {
        sums_of(bytes).zip((start / BLOCK) as usize..).all(|(sum, block)| self.0.get(block) == Some(&sum))
    }
}

impl Reader {
    /// Some byte ranges of the file, verified against its checksums.
    pub(super) async fn verified(&self, ranges: &[Range<u64>], crc32: u32) -> Result<Vec<Bytes>> {
        let (size, seal, key) = (self.file.bytes, self.file.seal, CacheKey::Sums(self.file.id));
        let altered = || damaged(&self.path(), "is not as it was written");
        if ranges.iter().any(|range| range.start > range.end || range.end > size) || seal.is_some_and(|seal| seal.at > size) {
            return Err(altered());
        }
        let known = self.storage.cache.get::<Arc<BlockSums>>(&key);
        let end = known.is_none().then(|| seal.map_or(0, |seal| seal.at / BLOCK * BLOCK)..size);
        let blocks = ranges.iter().map(|range| range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(size));
        let spans = joined(blocks.chain(end.clone()).collect());
        let parts = Spans(spans.iter().map(|span| span.start).zip(self.fetch(&spans).await?).collect());
        let work = parts.0.iter().map(|(_, part)| part.len()).sum::<usize>() / BYTES_LIKE_A_ROW;
        let check = move || {
            let sums = match (end.map(|end| parts.slice(&end)), seal) {
                (None, _) => known,
                (Some(end), Some(seal)) => BlockSums::sealed(&end, seal).map(Arc::new),
                (Some(all), None) => {
                    return Ok((crc32fast::hash(&all) == crc32).then(|| (Arc::new(BlockSums(sums_of(&all).collect())), parts)));
                }
            };
            Ok(sums.filter(|sums| parts.0.iter().all(|(start, part)| sums.match_from(*start, part))).map(|sums| (sums, parts)))
        };
        let (sums, parts) = aside_if_long(work, check).await?.ok_or_else(altered)?;
        self.storage.cache.put(key, sums);
        Ok(ranges.iter().map(|range| parts.slice(range)).collect())
    }
}

/// Some stretches of a file, in order, each with where it starts.
struct Spans(Vec<(u64, Bytes)>);

impl Spans {
    /// The bytes of a range, which has to lie within one span or be empty.
    fn slice(&self, range: &Range<u64>) -> Bytes {
        match self.0.partition_point(|(start, _)| *start <= range.start).checked_sub(1).map(|at| &self.0[at]) {
            Some((start, part)) if !range.is_empty() => part.slice((range.start - start) as usize..(range.end - start) as usize),
            _ => Bytes::new(),
        }
    }
}

/// Sorts ranges, and merges those that overlap or touch.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
    ranges
}
