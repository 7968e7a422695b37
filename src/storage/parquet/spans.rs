//! The stretches of a file that have been fetched.

use std::ops::Range;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// In order, each with where it starts.
pub(super) struct Spans(pub(super) Vec<(u64, Bytes)>);

impl Spans {
    /// The bytes from an offset to the end of its span.
    fn from(&self, offset: u64) -> Option<Bytes> {
        let (start, part) = &self.0[self.0.partition_point(|(start, _)| *start <= offset).checked_sub(1)?];
        (offset - start <= part.len() as u64).then(|| part.slice((offset - start) as usize..))
    }

    /// `None` unless the range is empty, or lies within one span.
    pub(super) fn slice(&self, range: &Range<u64>) -> Option<Bytes> {
        let len = range.end.saturating_sub(range.start) as usize;
        if len == 0 {
            Some(Bytes::new())
        } else {
            self.from(range.start).filter(|rest| len <= rest.len()).map(|rest| rest.slice(..len))
        }
    }
}

fn misplaced() -> ParquetError {
    ParquetError::General("a page is not where the file says".into())
}

impl Length for Spans {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(start, part)| start + part.len() as u64)
    }
}

impl ChunkReader for Spans {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.from(start).map(Buf::reader).ok_or_else(misplaced)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.slice(&(start..start.saturating_add(length as u64))).ok_or_else(misplaced)
    }
}

/// Sorts ranges, and merges those that overlap or touch.
pub(super) fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
    ranges
}
