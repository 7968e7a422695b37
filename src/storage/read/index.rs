//! The two ways to narrow a file down to the rows that may hold some keys.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_null_array};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use crate::error::Result;
use crate::storage::{LegacyCalendar, Reader};
use crate::zset::KeySet;

/// A file's rows by the hash of some columns, at about nine bytes a row.
pub(in crate::storage) struct KeyIndex {
    /// Where each bucket starts in `entries`.
    starts: Vec<u32>,
    /// The low half of a row's hash, and its position.
    entries: Vec<(u32, u32)>,
}

impl KeyIndex {
    pub(in crate::storage) const BYTES_PER_ROW: usize = 9;

    pub(in crate::storage) fn new(hashes: &[u64]) -> Self {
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

    pub(in crate::storage) fn size(&self) -> usize {
        size_of_val(self.starts.as_slice()) + size_of_val(self.entries.as_slice())
    }
}

fn bucket(hash: u64, buckets: usize) -> usize {
    (((hash >> 32) * buckets as u64) >> 32) as usize
}

/// The rows and the bounds of each page of one column.
pub(in crate::storage) struct Pages {
    rows: Vec<Range<usize>>,
    mins: ArrayRef,
    maxes: ArrayRef,
}

impl Pages {
    pub(in crate::storage) async fn new(reader: &Reader, column: usize) -> Result<Self> {
        let (footer, data_type) = (reader.footer().await?, reader.layout.schema.field(column).data_type());
        let in_file = reader.find(column, footer.schema().fields()).map(|at| footer.schema().field(at));
        let bounds = match in_file {
            // Parquet's bounds leave out NaN.
            Some(field) if field.data_type() == data_type && !data_type.is_floating() => match Self::of(&footer, field.name())? {
                Some(pages) => return Ok(pages),
                None => new_null_array(data_type, 1),
            },
            Some(_) => new_null_array(data_type, 1),
            None => reader.absent(column, 1)?,
        };
        Ok(Self { rows: std::iter::once(0..reader.file.rows as usize).collect(), mins: bounds.clone(), maxes: bounds })
    }

    /// `None` if the column has no usable bounds. In a file without a page index, each row group counts as one page.
    fn of(footer: &ArrowReaderMetadata, name: &str) -> Result<Option<Self>> {
        let (metadata, converter) =
            (footer.metadata(), StatisticsConverter::try_new(name, footer.schema(), footer.parquet_schema())?);
        let (groups, Some(leaf)) = (metadata.row_groups(), converter.parquet_column_index()) else { return Ok(None) };
        // Old writers ordered bytes as signed, and INT96 has no order.
        let is_unordered = |group: &RowGroupMetaData| match group.column(leaf).column_type() {
            Type::INT32 | Type::INT64 | Type::BOOLEAN => false,
            other => other == Type::INT96 || group.column(leaf).statistics().is_some_and(Statistics::is_min_max_deprecated),
        };
        let is_moved = converter.arrow_field().data_type().is_temporal() && LegacyCalendar::of(metadata).is_some();
        if is_moved || groups.iter().any(is_unordered) {
            return Ok(None);
        }
        let is_indexed = groups.iter().all(|group| group.column(leaf).column_index_offset().is_some());
        let index = metadata.column_index().zip(metadata.offset_index()).filter(|_| is_indexed);
        let (mut rows, mut group_start) = (Vec::new(), 0);
        for (at, group) in groups.iter().enumerate() {
            let pages = index.iter().flat_map(|(_, offsets)| offsets[at][leaf].page_locations().iter().skip(1));
            let cuts = pages.map(|page| group_start + page.first_row_index as usize);
            let group_end = group_start + group.num_rows() as usize;
            rows.extend(
                [group_start].into_iter().chain(cuts.clone()).zip(cuts.chain([group_end])).map(|(start, end)| start..end),
            );
            group_start = group_end;
        }
        let (mins, maxes) = match (index, Vec::from_iter(0..groups.len())) {
            (Some((bounds, offsets)), all) => {
                (converter.data_page_mins(bounds, offsets, &all)?, converter.data_page_maxes(bounds, offsets, &all)?)
            }
            (None, _) => (converter.row_group_mins(groups)?, converter.row_group_maxes(groups)?),
        };
        Ok((mins.len() == rows.len() && maxes.len() == rows.len()).then_some(Self { rows, mins, maxes }))
    }

    /// The parts of `ranges` whose pages' bounds admit column `part` of some key.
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

    pub(in crate::storage) fn size(&self) -> usize {
        size_of_val(self.rows.as_slice()) + self.mins.get_array_memory_size() + self.maxes.get_array_memory_size()
    }
}
