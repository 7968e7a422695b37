//! The two ways to narrow a file down to the rows that may hold some keys.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_null_array};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use crate::error::Result;
use crate::zset::KeySet;

/// A file's rows by the hash of some columns, at about nine bytes a row.
pub(super) struct KeyIndex {
    /// Where each bucket starts in `entries`.
    starts: Vec<u32>,
    /// The low half of a row's hash, and its position.
    entries: Vec<(u32, u32)>,
}

impl KeyIndex {
    pub(super) const BYTES_PER_ROW: usize = 9;

    pub(super) fn new(hashes: &[u64]) -> Self {
        let buckets = hashes.len() / 4 + 1;
        let mut starts = vec![0u32; buckets + 1];
        for &hash in hashes {
            starts[bucket(hash, buckets)] += 1;
        }
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        let mut entries = vec![(0, 0); hashes.len()];
        for (row, &hash) in hashes.iter().enumerate() {
            let start = &mut starts[bucket(hash, buckets)];
            *start -= 1;
            entries[*start as usize] = (hash as u32, row as u32);
        }
        Self { starts, entries }
    }

    /// The rows that may have this hash.
    pub(super) fn probe(&self, hash: u64) -> impl Iterator<Item = u32> {
        let bucket = bucket(hash, self.starts.len() - 1);
        let entries = &self.entries[self.starts[bucket] as usize..self.starts[bucket + 1] as usize];
        entries.iter().filter(move |(low, _)| *low == hash as u32).map(|&(_, row)| row)
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(self.starts.as_slice()) + size_of_val(self.entries.as_slice())
    }
}

fn bucket(hash: u64, buckets: usize) -> usize {
    (((hash >> 32) * buckets as u64) >> 32) as usize
}

/// The rows and the bounds of each page of one column.
pub(super) struct Pages {
    rows: Vec<Range<usize>>,
    mins: ArrayRef,
    maxes: ArrayRef,
}

impl Pages {
    pub(super) fn new(footer: &ArrowReaderMetadata, name: &str) -> Result<Self> {
        let metadata = footer.metadata();
        let converter = StatisticsConverter::try_new(name, footer.schema(), footer.parquet_schema())?;
        let data_type = converter.arrow_field().data_type();
        if let (Some(bounds), Some(offsets), Some(leaf)) =
            (metadata.column_index(), metadata.offset_index(), converter.parquet_column_index())
        {
            let (mut rows, mut group_start) = (Vec::new(), 0);
            for (group, columns) in metadata.row_groups().iter().zip(offsets) {
                let starts = columns[leaf].page_locations().iter().map(|page| group_start + page.first_row_index as usize);
                let group_end = group_start + group.num_rows() as usize;
                rows.extend(starts.clone().zip(starts.skip(1).chain([group_end])).map(|(start, end)| start..end));
                group_start = group_end;
            }
            let groups: Vec<_> = (0..metadata.num_row_groups()).collect();
            let (mins, maxes) =
                (converter.data_page_mins(bounds, offsets, &groups)?, converter.data_page_maxes(bounds, offsets, &groups)?);
            // Parquet's bounds leave out NaN.
            if mins.len() == rows.len() && maxes.len() == rows.len() && !data_type.is_floating() {
                return Ok(Self { rows, mins, maxes });
            }
        }
        let unknown = new_null_array(data_type, 1);
        let whole_file = std::iter::once(0..metadata.file_metadata().num_rows() as usize);
        Ok(Self { rows: whole_file.collect(), mins: unknown.clone(), maxes: unknown })
    }

    /// The parts of `ranges` whose pages may hold this part of a key.
    pub(super) fn narrow(&self, ranges: &[Range<usize>], keys: &KeySet, part: usize) -> Result<Vec<Range<usize>>> {
        let pages = self.rows.iter().zip(keys.overlaps(part, &self.mins, &self.maxes)?).filter(|(_, overlaps)| *overlaps);
        let within = |page: Range<usize>| {
            let later = &ranges[ranges.partition_point(|range| range.end <= page.start)..];
            later
                .iter()
                .take_while(move |range| range.start < page.end)
                .map(move |range| range.start.max(page.start)..range.end.min(page.end))
        };
        Ok(pages.flat_map(|(page, _)| within(page.clone())).collect())
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(self.rows.as_slice()) + self.mins.get_array_memory_size() + self.maxes.get_array_memory_size()
    }
}
