//! Decodes a file's pages as its table's columns. A column that was added after the file was written is NULL in it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use roaring::RoaringBitmap;

use super::reader::runs;
use super::{LegacyCalendar, PAGE_ROWS, Reader, SMALL_ROWS, within};
use crate::error::Result;
use crate::storage::Batches;
use crate::storage::outside::check_readable;
use crate::storage::read::change_type_field;
use crate::task::aside_if_long;
use crate::zset::{batch, concat};

/// Decoding this many values takes about as long as other work on one row.
pub(super) const VALUES_LIKE_A_ROW: usize = 16;

/// Some of a table's columns, each with its position among the decoded ones, or `None` if the file lacks it.
struct Projection {
    schema: SchemaRef,
    columns: Vec<(usize, Option<usize>)>,
    calendar: Option<LegacyCalendar>,
}

impl Reader {
    /// A column's field. The position just past the table's columns is a change file's `_change_type`.
    fn field(&self, column: usize) -> FieldRef {
        self.layout.schema.fields().get(column).cloned().unwrap_or_else(change_type_field)
    }

    /// Where one of the table's columns is among the file's.
    pub(in crate::storage) fn find(&self, column: usize, in_file: &Fields) -> Option<usize> {
        let field = self.field(column);
        match &self.layout.foreign {
            Some(foreign) if column < self.layout.schema.fields().len() => foreign.find(column, in_file),
            _ if in_file.get(column).is_some_and(|other| other.name() == field.name()) => Some(column),
            _ => in_file.find(field.name()).map(|(at, _)| at),
        }
    }

    /// The values of a column that the file does not hold.
    pub(in crate::storage) fn absent(&self, column: usize, len: usize) -> Result<ArrayRef> {
        let (field, foreign) =
            (self.field(column), self.layout.foreign.as_ref().filter(|_| column < self.layout.schema.fields().len()));
        let constant = foreign.map(|foreign| foreign.constant(column, &self.file, field.data_type(), len)).transpose()?;
        Ok(constant.flatten().unwrap_or_else(|| new_null_array(field.data_type(), len)))
    }

    /// Some columns of the rows in these ranges, which are in order.
    pub(in crate::storage) async fn ranges(&self, columns: &[usize], ranges: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        if columns.is_empty() {
            return Ok(vec![]);
        } else if let Some(held) = &self.file.held {
            return self.held_ranges(held, columns, ranges);
        }
        let (len, schema) = (ranges.iter().map(Range::len).sum::<usize>(), self.schema_of(columns));
        // Even a single row takes most of its page.
        let work = len.max(ranges.len() * PAGE_ROWS as usize).min(self.file.rows as usize) * columns.len();
        let batches = Box::pin(self.decode(columns, ranges, len)).await?;
        let decoded = aside_if_long(work / VALUES_LIKE_A_ROW, move || concat(&schema, batches.collect::<Result<Vec<_>>>()?));
        Ok(decoded.await?.columns().to_vec())
    }

    /// Some columns of some rows. One row group's pages are held at a time.
    pub(in crate::storage) fn batches(&self, columns: Vec<usize>, rows: RoaringBitmap) -> Batches {
        let reader = self.clone();
        let open = async move {
            let (groups, ranges) = (Self::group_rows(reader.footer().await?.metadata()), runs(rows));
            let at_once = reader.piece_rows(&columns).await?.min(SMALL_ROWS as usize);
            let of_group = move |group: Range<usize>| {
                let (reader, columns, ranges) = (reader.clone(), columns.clone(), Vec::from_iter(within(&ranges, group)));
                async move { reader.decode(&columns, &ranges, at_once).await.map(stream::iter) }
            };
            Result::<_>::Ok(stream::iter(groups).then(of_group).try_flatten())
        };
        stream::once(open).try_flatten().boxed()
    }

    fn schema_of(&self, columns: &[usize]) -> SchemaRef {
        Arc::new(Schema::new(Fields::from_iter(columns.iter().map(|&column| self.field(column)))))
    }

    /// Fetches the pages of the rows in these ranges, and gives an iterator that decodes them, `at_once` rows at a time.
    pub(super) async fn decode(
        &self,
        columns: &[usize],
        ranges: &[Range<usize>],
        at_once: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        check_readable(&self.layout.schema, columns)?;
        let (footer, reader) = (self.footer().await?, self.clone());
        let (in_file, stored) = (footer.schema().fields(), footer.parquet_schema());
        let sources = Vec::from_iter(columns.iter().map(|&column| self.find(column, in_file)));
        let mut decoded = Vec::from_iter(sources.iter().flatten().copied());
        decoded.sort_unstable();
        decoded.dedup();
        let places = sources.iter().map(|source| source.and_then(|source| decoded.binary_search(&source).ok()));
        let wanted = Projection {
            schema: self.schema_of(columns),
            columns: columns.iter().copied().zip(places).collect(),
            calendar: LegacyCalendar::of(footer.metadata()),
        };
        let mask = ProjectionMask::roots(stored, decoded);
        let leaves = Vec::from_iter((0..stored.num_columns()).filter(|&leaf| mask.leaf_included(leaf)));
        let (pages, selection) = self.pages(footer.metadata(), leaves, ranges).await?;
        self.storage.meter.rows_decoded.add(pages.rows as u64);
        let levels = parquet_to_arrow_field_levels(stored, mask, Some(in_file)).map_err(|error| self.blame(error))?;
        let (mut left, selection) = (selection.row_count(), (selection.skipped_row_count() > 0).then_some(selection));
        let batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, at_once.clamp(1, left.max(1)), selection);
        let mut batches = batches.map_err(|error| self.blame(error))?;
        Ok(std::iter::from_fn(move || {
            let rows =
                (left > 0).then(|| batches.next().unwrap_or_else(|| Err(ArrowError::ParquetError("it lacks rows".into()))))?;
            left = rows.as_ref().map_or(0, |rows| left.saturating_sub(rows.num_rows()));
            let rows = rows.map_err(|error| reader.blame(error.into()));
            Some(rows.and_then(|rows| reader.assemble(&wanted, &rows).map_err(|error| error.within(reader.path()))))
        }))
    }

    fn assemble(&self, wanted: &Projection, decoded: &RecordBatch) -> Result<RecordBatch> {
        let columns = wanted.columns.iter().map(|&(column, place)| {
            let Some(values) = place.map(|place| decoded.column(place)) else { return self.absent(column, decoded.num_rows()) };
            let values = wanted.calendar.map_or_else(|| Ok(values.clone()), |calendar| calendar.rebased(values))?;
            match (&self.layout.foreign, self.layout.schema.fields().get(column)) {
                (Some(foreign), Some(field)) => foreign.convert(column, &values, field.data_type()),
                _ => Ok(values),
            }
        });
        batch(&wanted.schema, columns.collect::<Result<_>>()?, decoded.num_rows())
    }
}
