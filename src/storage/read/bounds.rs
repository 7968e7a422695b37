//! Narrows a file down to the row groups, and then the pages, whose least and greatest values admit some key.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use crate::error::Result;
use crate::storage::parquet::{alone, within};
use crate::storage::{CacheKey, LegacyCalendar, Reader};
use crate::zset::{KeySet, bisect};

/// The rows and the bounds of each row group of one column, or of each page of one group. A NULL bound is unknown.
pub(in crate::storage) struct Bounds {
    rows: Vec<Range<usize>>,
    mins: ArrayRef,
    maxes: ArrayRef,
    /// Whether most stretches start no lower than the one before them ends, so that a value has few of them to be in.
    is_ordered: bool,
    /// Whether they all do, and every bound is known.
    is_sorted: bool,
    /// Where the column is among the file's fields and among its leaves, if its pages can be narrowed down further.
    place: Option<(usize, usize)>,
}

impl Bounds {
    fn new(rows: Vec<Range<usize>>, mins: ArrayRef, maxes: ArrayRef, place: Option<(usize, usize)>) -> Result<Arc<Self>> {
        let compare = make_comparator(&mins, &maxes, SortOptions::default())?;
        let in_order = (1..rows.len()).filter(|&at| mins.is_valid(at) && compare(at, at - 1).is_ge()).count();
        let is_ordered = mins.null_count() < rows.len() && 2 * (in_order + 1) > rows.len();
        let is_sorted = mins.null_count() + maxes.null_count() == 0 && in_order + 1 == rows.len();
        Ok(Arc::new(Self { rows, mins, maxes, is_ordered, is_sorted, place }))
    }

    async fn of_groups(reader: &Reader, column: usize) -> Result<Arc<Self>> {
        let (footer, data_type) = (reader.footer().await?, reader.layout.schema.field(column).data_type());
        let bounds = match reader.find(column, footer.schema().fields()) {
            // Parquet's bounds leave out NaN.
            Some(at) if footer.schema().field(at).data_type() == data_type && !data_type.is_floating() => {
                match Self::stored(&footer, at)? {
                    Some(bounds) => return Ok(bounds),
                    None => new_null_array(data_type, 1),
                }
            }
            Some(_) => new_null_array(data_type, 1),
            None => reader.absent(column, 1)?,
        };
        Self::new(vec![Range { start: 0, end: reader.file.rows as usize }], bounds.clone(), bounds, None)
    }

    /// `None` if the file's field at this position has no usable bounds.
    fn stored(footer: &ArrowReaderMetadata, at: usize) -> Result<Option<Arc<Self>>> {
        let converter = StatisticsConverter::try_new(footer.schema().field(at).name(), footer.schema(), footer.parquet_schema())?;
        let (metadata, Some(leaf)) = (footer.metadata(), converter.parquet_column_index()) else { return Ok(None) };
        // Old writers ordered bytes as signed, and INT96 has no order.
        let is_unordered = |group: &RowGroupMetaData| match group.column(leaf).column_type() {
            Type::INT32 | Type::INT64 | Type::BOOLEAN => false,
            other => other == Type::INT96 || group.column(leaf).statistics().is_some_and(Statistics::is_min_max_deprecated),
        };
        let is_moved = converter.arrow_field().data_type().is_temporal() && LegacyCalendar::of(metadata).is_some();
        let groups = metadata.row_groups();
        if is_moved || groups.iter().any(is_unordered) {
            return Ok(None);
        }
        let (mins, maxes) = (converter.row_group_mins(groups)?, converter.row_group_maxes(groups)?);
        Self::new(Reader::group_rows(metadata), mins, maxes, Some((at, leaf))).map(Some)
    }

    /// In a file without a page index, the row group counts as one page.
    async fn of_pages(&self, reader: &Reader, group: usize) -> Result<Arc<Self>> {
        let (footer, rows) = (reader.footer().await?, self.rows[group].clone());
        if let Some((at, leaf)) = self.place
            && let chunk = footer.metadata().row_group(group).column(leaf)
            && let Some(bounds) = reader.page_bounds(chunk).await?
            && let Some(Some(pages)) = reader.locations(footer.metadata(), &[Some((group, leaf))]).await?.pop()
        {
            let (schema, stored) = (Schema::new(vec![footer.schema().fields()[at].clone()]), alone(chunk)?);
            let converter = StatisticsConverter::try_new(schema.field(0).name(), &schema, &stored)?;
            let (mins, maxes) =
                (converter.data_page_mins(&bounds, &pages.0, &[0])?, converter.data_page_maxes(&bounds, &pages.0, &[0])?);
            let in_file = |page: Range<usize>| rows.start.saturating_add(page.start)..rows.start.saturating_add(page.end);
            let pages = Vec::from_iter(pages.rows(rows.len()).map(in_file));
            if mins.len() == pages.len() && maxes.len() == pages.len() {
                return Self::new(pages, mins, maxes, None);
            }
        }
        Self::new(vec![rows], self.mins.slice(group, 1), self.maxes.slice(group, 1), None)
    }

    /// The positions of the stretches that overlap `ranges`, and admit column `part` of some key.
    fn admitting(&self, ranges: &[Range<usize>], keys: &KeySet, part: usize) -> Result<Vec<usize>> {
        let admits = keys.overlaps(part, &self.mins, &self.maxes)?;
        Ok((0..self.rows.len()).filter(|&at| admits[at] && within(ranges, self.rows[at].clone()).next().is_some()).collect())
    }

    /// The positions of the stretches that admit one of some values, and their rows. `None` unless they are sorted.
    pub(super) fn around(&self, values: &ArrayRef, at: usize) -> Option<(Range<usize>, Range<usize>)> {
        let [to_low, to_high] = [&self.mins, &self.maxes].map(|bounds| make_comparator(values, bounds, SortOptions::default()));
        let (to_low, to_high) = to_low.ok().zip(to_high.ok()).filter(|_| self.is_sorted)?;
        let first = bisect(0..self.rows.len(), |stretch| to_high(at, stretch).is_gt());
        let end = bisect(first..self.rows.len(), |stretch| to_low(at, stretch).is_ge());
        Some((first..end, if first < end { self.rows[first].start..self.rows[end - 1].end } else { 0..0 }))
    }

    pub(in crate::storage) fn size(&self) -> usize {
        size_of_val(self.rows.as_slice()) + self.mins.get_array_memory_size() + self.maxes.get_array_memory_size()
    }
}

impl Reader {
    /// The parts of `ranges` whose pages of `column` admit column `part` of some key. Also tells whether those were in order.
    pub(super) async fn narrow(
        &self,
        ranges: &[Range<usize>],
        column: usize,
        keys: &KeySet,
        part: usize,
    ) -> Result<(Vec<Range<usize>>, bool)> {
        let (cache, key) = (&self.storage.cache, |group| CacheKey::Bounds(self.id(), column, group));
        let groups = &cache.or_load(key(None), || Bounds::of_groups(self, column)).await?;
        let admitted = groups.admitting(ranges, keys, part)?;
        let pages = admitted.into_iter().map(|group| cache.or_load(key(Some(group)), move || groups.of_pages(self, group)));
        let (mut narrowed, mut is_ordered) = (Vec::new(), groups.is_ordered);
        for pages in try_join_all(pages).await? {
            let admitted = pages.admitting(ranges, keys, part)?;
            narrowed.extend(admitted.into_iter().flat_map(|page| within(ranges, pages.rows[page].clone())));
            is_ordered &= pages.is_ordered;
        }
        Ok((narrowed, is_ordered))
    }
}
