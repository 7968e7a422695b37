//! Checksums of a Parquet file's blocks, so that a read of a few pages verifies just those.
//!
//! Parquet finds all its parts by their offsets, so other readers ignore whatever stands between the last of them and the footer.
//! A large file has its sums there, and its record has a [`Seal`] that vouches for them and for the footer:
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

use super::reader::FOOTER_GUESS;
use super::spans::{Spans, joined};
use super::{PAGE_ROWS, Reader, SMALL_ROWS};
use crate::error::{Error, Result};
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

/// The end of a file, verified, which one request brings: at least its footer, or all of a small file.
pub(in crate::storage) struct Tail {
    start: u64,
    bytes: Bytes,
    /// The CRC-32 of each block of the file. Empty if it has no checksums, or if all of it is here.
    sums: Vec<u32>,
}

fn sums_of(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.chunks(BLOCK as usize).map(crc32fast::hash)
}

/// Where the footer of a Parquet file starts.
pub(in crate::storage) fn footer_at(file: &[u8]) -> Option<usize> {
    let (rest, [length @ .., _, _, _, _]) = file.split_last_chunk::<8>()?;
    rest.len().checked_sub(u32::from_le_bytes(*length) as usize)
}

/// Whether a file needs a seal, since it is too large to read whole.
pub(in crate::storage) fn is_large(bytes: u64) -> bool {
    bytes > FOOTER_GUESS as u64
}

/// Puts the sums into a file that has just been encoded, if it is large, or has many pages and more than a few blocks.
pub(in crate::storage) fn seal(file: &mut Vec<u8>, rows: u32) -> Option<Seal> {
    let bytes = file.len() as u64;
    let at = footer_at(file).filter(|_| is_large(bytes) || (rows > SMALL_ROWS && bytes > 4 * BLOCK))?;
    let sums = Vec::from_iter(sums_of(&file[..at]).flat_map(u32::to_le_bytes));
    file.splice(at..at, sums);
    Some(Seal { at: at as u64, crc32: crc32fast::hash(&file[at..]) })
}

impl Tail {
    /// `bytes` are the file's from `start`, the offset of a block that is not past `seal.at`. `None` if they are damaged.
    fn sealed(start: u64, bytes: Bytes, seal: Seal) -> Option<Self> {
        let (blocks, sealed) = bytes.split_at_checked((seal.at - start) as usize)?;
        let stored = sealed.get(..4 * seal.at.div_ceil(BLOCK) as usize).filter(|_| crc32fast::hash(sealed) == seal.crc32)?;
        let mut sums = Vec::from_iter(stored.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        if !are_sound(&sums, start, blocks) {
            return None;
        }
        // The last of the stored sums is of a short block, which a read of whole blocks runs past.
        sums.truncate((seal.at / BLOCK) as usize);
        sums.extend(sums_of(&bytes[(seal.at / BLOCK * BLOCK - start) as usize..]));
        Some(Self { start, bytes, sums })
    }

    /// From all the bytes of a file that has no seal.
    fn unsealed(all: Bytes, crc32: u32) -> Option<Self> {
        let start = all.len().saturating_sub(FOOTER_GUESS);
        (crc32fast::hash(&all) == crc32).then(|| match start {
            0 => Self { start: 0, bytes: all, sums: vec![] },
            _ => Self { start: start as u64, bytes: Bytes::copy_from_slice(&all[start..]), sums: sums_of(&all).collect() },
        })
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(in crate::storage) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.sums.as_slice())
    }
}

/// Whether `bytes`, which start with the block at the offset `start`, match their sums.
fn are_sound(sums: &[u32], start: u64, bytes: &[u8]) -> bool {
    sums_of(bytes).zip((start / BLOCK) as usize..).all(|(sum, block)| sums.get(block) == Some(&sum))
}

impl Reader {
    /// What the first read of the file takes. From a remote store that includes the page index, as far as its size can be guessed.
    pub(in crate::storage) fn tail_range(&self) -> Range<u64> {
        const INDEX_BYTES_PER_PAGE: u64 = 48;
        let pages = u64::from(self.file.rows.div_ceil(PAGE_ROWS)) * self.layout.schema.fields().len() as u64;
        let page_index = if self.storage.is_remote() { pages * INDEX_BYTES_PER_PAGE } else { 0 };
        let start = match (self.file.crc32, self.file.seal) {
            (None, _) => self.file.bytes.saturating_sub(FOOTER_GUESS as u64),
            (Some(_), None) => 0,
            (Some(_), Some(_)) if self.storage.is_remote() && !is_large(self.file.bytes) => 0,
            (Some(_), Some(seal)) => seal.at.min(self.file.bytes).saturating_sub(page_index) / BLOCK * BLOCK,
        };
        start..self.file.bytes
    }

    pub(in crate::storage) async fn tail(&self) -> Result<Arc<Tail>> {
        let load = || async {
            let (range, crc32, seal) = (self.tail_range(), self.file.crc32, self.file.seal);
            let (start, bytes) = (range.start, self.fetch(&joined(vec![range])).await?.pop().unwrap_or_default());
            let tail = aside_if_long(bytes.len() / BYTES_LIKE_A_ROW, move || {
                Ok(match (crc32, seal) {
                    (None, _) => Some(Tail { start, bytes, sums: vec![] }),
                    (Some(crc32), None) => Tail::unsealed(bytes, crc32),
                    (Some(_), Some(seal)) => Tail::sealed(start, bytes, seal),
                })
            });
            tail.await?.map(Arc::new).ok_or_else(|| self.altered())
        };
        self.cache().or_load(CacheKey::Tail(self.file.id), load).await
    }

    /// Stretches of the file that cover these ranges, verified if the file has checksums.
    pub(super) async fn spans(&self, ranges: &[Range<u64>]) -> Result<Spans> {
        let (size, tail) = (self.file.bytes, self.tail().await?);
        if ranges.iter().any(|range| range.start > range.end || range.end > size) {
            return Err(self.altered());
        }
        let unit = if tail.sums.is_empty() { 1 } else { BLOCK };
        let before_tail = ranges.iter().filter(|range| range.start < tail.start);
        let wanted =
            joined(before_tail.map(|range| range.start / unit * unit..range.end.next_multiple_of(unit).min(size)).collect());
        let parts = self.fetch(&wanted).await?;
        let mut spans = Vec::from_iter(wanted.iter().map(|range| range.start).zip(parts));
        let work = spans.iter().map(|(_, part)| part.len()).sum::<usize>() / BYTES_LIKE_A_ROW;
        let check = move || {
            let is_sound = tail.sums.is_empty() || spans.iter().all(|(start, part)| are_sound(&tail.sums, *start, part));
            spans.push((tail.start, tail.bytes.clone()));
            Ok(is_sound.then_some(Spans(spans)))
        };
        aside_if_long(work, check).await?.ok_or_else(|| self.altered())
    }

    /// Some byte ranges of the file, verified likewise.
    pub(super) async fn parts(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let spans = self.spans(ranges).await?;
        ranges.iter().map(|range| spans.slice(range).ok_or_else(|| self.altered())).collect()
    }

    fn altered(&self) -> Error {
        damaged(&self.path(), "is not as it was written")
    }
}
