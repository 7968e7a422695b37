//! Fetches only the pages that hold some rows. The page index says where they are, and is itself read a column chunk at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{RowGroups, RowSelection, RowSelectionPolicy};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetColumnIndex, ParquetMetaData, ParquetMetaDataPushDecoder,
    ParquetOffsetIndex, RowGroupMetaData,
};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::Reader;
use super::spans::Spans;
use crate::error::Result;
use crate::storage::CacheKey;

/// Where the pages of one column chunk are, as the offset index of a file that has only that chunk.
pub(in crate::storage) struct Locations(pub(in crate::storage) ParquetOffsetIndex);

impl Locations {
    fn pages(&self) -> &[PageLocation] {
        self.0.iter().flatten().next().map_or(&[], |chunk| chunk.page_locations())
    }

    /// The rows of each page, counted from the start of a row group of `len` rows.
    pub(in crate::storage) fn rows(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let starts = self.pages().iter().map(|page| page.first_row_index as usize);
        starts.clone().zip(starts.skip(1).chain([len])).map(|(start, end)| start..end)
    }

    pub(in crate::storage) fn size(&self) -> usize {
        size_of_val(self.pages()) + size_of::<i64>() * self.pages().len()
    }
}

/// The schema of a file that has only this chunk.
pub(in crate::storage) fn alone(chunk: &ColumnChunkMetaData) -> parquet::errors::Result<SchemaDescPtr> {
    let root = Type::group_type_builder("schema").with_fields(vec![chunk.column_descr().self_type_ptr()]).build()?;
    Ok(Arc::new(SchemaDescriptor::new(Arc::new(root))))
}

fn range_at(offset: i64, length: i64) -> Option<Range<u64>> {
    let start = u64::try_from(offset).ok()?;
    Some(start..start + u64::try_from(length).ok()?)
}

fn offsets_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    range_at(chunk.offset_index_offset()?, chunk.offset_index_length()?.into())
}

/// The pages of some leaves in some row groups, of which only those of the selected rows are at hand.
pub(super) struct Fetched {
    metadata: Arc<ParquetMetaData>,
    groups: Vec<usize>,
    leaves: Vec<usize>,
    /// For each group, those of each leaf. `None` if the whole chunk was fetched.
    locations: Vec<Option<Arc<Locations>>>,
    spans: Arc<Spans>,
    /// The rows of the fetched pages, in the leaf that has the most.
    pub(super) rows: usize,
}

impl Reader {
    /// The rows of each row group.
    pub(in crate::storage) fn group_rows(metadata: &ParquetMetaData) -> Vec<Range<usize>> {
        let next = |end: &mut usize, group: &RowGroupMetaData| {
            let start = std::mem::replace(end, end.saturating_add(group.num_rows() as usize));
            Some(start..*end)
        };
        metadata.row_groups().iter().scan(0, next).collect()
    }

    /// Fetches, in one request, the leaves' pages that hold these rows. Also gives the rows' places in the groups that it took.
    pub(super) async fn pages(
        &self,
        metadata: &Arc<ParquetMetaData>,
        leaves: Vec<usize>,
        ranges: &[Range<usize>],
    ) -> Result<(Fetched, RowSelection)> {
        let (mut groups, mut selected, mut len) = (Vec::new(), Vec::new(), 0);
        for (group, rows) in Self::group_rows(metadata).into_iter().enumerate() {
            let before = selected.len();
            selected.extend(within(ranges, rows.clone()).map(|own| own.start - rows.start + len..own.end - rows.start + len));
            if selected.len() > before {
                groups.push((group, len..len + rows.len()));
                len += rows.len();
            }
        }
        // Parquet's reader decodes a dense selection as a whole and then filters it, so it needs the pages in between too.
        let whole = [Range { start: 0, end: selected.last().map_or(0, |last| last.end) }];
        let shortest = if let RowSelectionPolicy::Auto { threshold } = RowSelectionPolicy::default() { threshold } else { 0 };
        let needed = if whole[0].end <= shortest * (2 * selected.len() + 1) { &whole } else { &selected[..] };

        let is_partly = |rows: &Range<usize>| within(needed, rows.clone()).map(|own| own.len()).sum::<usize>() < rows.len();
        let chunks = Vec::from_iter(groups.iter().flat_map(|(group, rows)| leaves.iter().map(move |&leaf| (*group, leaf, rows))));
        let partial = Vec::from_iter(chunks.iter().map(|&(group, leaf, rows)| is_partly(rows).then_some((group, leaf))));
        let (locations, mut bytes) = (self.locations(metadata, &partial).await?, Vec::new());
        let mut counts = vec![0; leaves.len()];
        for (at, ((group, leaf, rows), locations)) in chunks.into_iter().zip(&locations).enumerate() {
            let chunk = metadata.row_group(group).column(leaf);
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let Some(locations) = locations else {
                bytes.push(range_at(start, chunk.compressed_size()));
                counts[at % leaves.len()] += rows.len();
                continue;
            };
            let dictionary = locations.pages().first().map(|first| range_at(start, first.offset.saturating_sub(start)));
            let is_needed = |page: &Range<usize>| {
                within(needed, rows.start.saturating_add(page.start)..rows.start.saturating_add(page.end)).next().is_some()
            };
            let pages = locations.pages().iter().zip(locations.rows(rows.len())).filter(|(_, rows)| is_needed(rows));
            let pages = pages.inspect(|(_, rows)| counts[at % leaves.len()] += rows.len());
            bytes.extend(
                dictionary.into_iter().chain(pages.map(|(page, _)| range_at(page.offset, page.compressed_page_size.into()))),
            );
        }
        let bytes = bytes.into_iter().collect::<Option<Vec<_>>>();
        let bytes = bytes.ok_or_else(|| self.blame(ParquetError::General("a page has a negative offset or size".into())))?;
        let (spans, groups) = (Arc::new(self.spans(&bytes).await?), groups.iter().map(|(group, _)| *group).collect());
        let fetched =
            Fetched { metadata: metadata.clone(), groups, leaves, locations, spans, rows: counts.into_iter().max().unwrap_or(0) };
        Ok((fetched, RowSelection::from_consecutive_ranges(selected.into_iter(), len)))
    }

    /// The locations of the pages of some chunks, given by row group and leaf. `None` for one that has no page index.
    pub(in crate::storage) async fn locations(
        &self,
        metadata: &ParquetMetaData,
        chunks: &[Option<(usize, usize)>],
    ) -> Result<Vec<Option<Arc<Locations>>>> {
        let (cache, key) = (self.cache(), |(group, leaf)| CacheKey::Locations(self.file.id, group, leaf));
        let mut found: Vec<Option<Arc<Locations>>> = chunks.iter().map(|chunk| cache.get(&key((*chunk)?))).collect();
        let stored = |at: usize| {
            let (group, leaf) = chunks[at].filter(|_| found[at].is_none())?;
            Some(((at, group, leaf), offsets_range(metadata.row_group(group).column(leaf))?))
        };
        let (missing, ranges): (Vec<_>, Vec<_>) = (0..chunks.len()).filter_map(stored).unzip();
        if !missing.is_empty() {
            for (((at, group, leaf), bytes), range) in missing.into_iter().zip(self.parts(&ranges).await?).zip(ranges) {
                let policies = [PageIndexPolicy::Skip, PageIndexPolicy::Optional];
                let index = self.page_index(metadata.row_group(group).column(leaf), policies, range, bytes)?;
                let locations = Locations(index.into_builder().take_offset_index().unwrap_or_default());
                found[at] = Some(cache.put(key((group, leaf)), Arc::new(locations)));
            }
        }
        Ok(found.into_iter().map(|found| found.filter(|found| !found.pages().is_empty())).collect())
    }

    /// The bounds of a chunk's pages, as the column index of a file that has only that chunk.
    pub(in crate::storage) async fn page_bounds(&self, chunk: &ColumnChunkMetaData) -> Result<Option<ParquetColumnIndex>> {
        let stored = chunk.column_index_offset().zip(chunk.column_index_length());
        let Some(range) = stored.and_then(|(offset, length)| range_at(offset, length.into())) else { return Ok(None) };
        let bytes = self.parts(std::slice::from_ref(&range)).await?.pop().unwrap_or_default();
        let index = self.page_index(chunk, [PageIndexPolicy::Optional, PageIndexPolicy::Skip], range, bytes)?;
        Ok(index.into_builder().take_column_index())
    }

    /// Parquet decodes a page index only for a whole file, so the chunk is passed off as one.
    fn page_index(
        &self,
        chunk: &ColumnChunkMetaData,
        [bounds, offsets]: [PageIndexPolicy; 2],
        range: Range<u64>,
        bytes: Bytes,
    ) -> Result<ParquetMetaData> {
        let decode = || {
            let schema = alone(chunk)?;
            let group = RowGroupMetaData::builder(schema.clone()).set_column_metadata(vec![chunk.clone()]).build()?;
            let file = ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), vec![group]);
            let decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(self.file.bytes, file)?;
            let mut decoder = decoder.with_column_index_policy(bounds).with_offset_index_policy(offsets);
            decoder.push_range(range, bytes)?;
            match decoder.try_decode()? {
                DecodeResult::Data(file) => Ok(file),
                _ => Err(ParquetError::General("its page index is incomplete".into())),
            }
        };
        decode().map_err(|error| self.blame(error))
    }
}

/// The parts of `ranges`, which are in order, that lie in `rows`.
pub(in crate::storage) fn within(ranges: &[Range<usize>], rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let later = ranges[ranges.partition_point(|range| range.end <= rows.start)..].iter();
    let parts = later.take_while(move |range| range.start < rows.end);
    parts.map(move |range| range.start.max(rows.start)..range.end.min(rows.end)).filter(|part| !part.is_empty())
}

struct Chunks(std::vec::IntoIter<parquet::errors::Result<Box<dyn PageReader>>>);

impl Iterator for Chunks {
    type Item = parquet::errors::Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageIterator for Chunks {}

impl RowGroups for Fetched {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> parquet::errors::Result<Box<dyn PageIterator>> {
        let at = self.leaves.binary_search(&leaf).map_err(|_| ParquetError::General("a column was not fetched".into()))?;
        let locations = self.locations.iter().skip(at).step_by(self.leaves.len());
        let open = |(group, locations): (&RowGroupMetaData, &Option<Arc<Locations>>)| {
            let pages = locations.as_ref().map(|locations| locations.pages().to_vec());
            let pages = SerializedPageReader::new(self.spans.clone(), group.column(leaf), group.num_rows() as usize, pages)?;
            Ok(Box::new(pages) as Box<dyn PageReader>)
        };
        Ok(Box::new(Chunks(Vec::from_iter(self.row_groups().zip(locations).map(open)).into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.groups.iter().map(|&group| self.metadata.row_group(group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}
