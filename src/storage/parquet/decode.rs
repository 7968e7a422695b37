//! Decodes a file's pages as its table's columns. A column that was added after the file was written is NULL in it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::async_reader::ParquetRecordBatchStream;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use roaring::RoaringBitmap;

use super::reader::runs;
use super::{LegacyCalendar, PAGE_ROWS, Reader};
use crate::error::Result;
use crate::storage::Batches;
use crate::storage::read::change_type_field;
use crate::task::aside_if_long;
use crate::zset::{batch, concat};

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
    pub(in crate::storage) async fn ranges(&self, columns: &[usize], ranges: Vec<Range<usize>>) -> Result<Vec<ArrayRef>> {
        if columns.is_empty() {
            return Ok(vec![]);
        }
        let ((mut stream, wanted), reader, mut groups) =
            (self.open(columns, ranges, usize::MAX).await?, self.clone(), Vec::new());
        while let Some(group) = stream.next_row_group().await.map_err(|error| self.blame(error))? {
            groups.push(group);
        }
        let decoded = aside_if_long(self.file.rows as usize, move || {
            let batches = groups.into_iter().flatten().map(|rows| reader.assemble(&wanted, &rows?));
            concat(&wanted.schema, batches.collect::<Result<Vec<_>>>()?)
        });
        Ok(decoded.await.map_err(|error| error.within(self.path()))?.columns().to_vec())
    }

    /// Some columns of some rows, a page at a time.
    pub(in crate::storage) fn batches(&self, columns: Vec<usize>, rows: RoaringBitmap) -> Batches {
        let reader = self.clone();
        let open = async move {
            let (batches, wanted) = reader.open(&columns, runs(rows), PAGE_ROWS as usize).await?;
            Result::<_>::Ok(batches.map(move |rows| {
                let rows = rows.map_err(|error| reader.blame(error))?;
                reader.assemble(&wanted, &rows).map_err(|error| error.within(reader.path()))
            }))
        };
        stream::once(open).try_flatten().boxed()
    }

    async fn open(
        &self,
        columns: &[usize],
        ranges: Vec<Range<usize>>,
        most: usize,
    ) -> Result<(ParquetRecordBatchStream<Self>, Projection)> {
        let (footer, rows) = (self.footer().await?, self.file.rows as usize);
        let sources = Vec::from_iter(columns.iter().map(|&column| self.find(column, footer.schema().fields())));
        let mut decoded = Vec::from_iter(sources.iter().flatten().copied());
        decoded.sort_unstable();
        decoded.dedup();
        let places = sources.iter().map(|source| source.and_then(|source| decoded.binary_search(&source).ok()));
        let wanted = Projection {
            schema: Arc::new(Schema::new(Fields::from_iter(columns.iter().map(|&column| self.field(column))))),
            columns: columns.iter().copied().zip(places).collect(),
            calendar: LegacyCalendar::of(footer.metadata()),
        };
        let (mask, len) = (ProjectionMask::roots(footer.parquet_schema(), decoded), ranges.iter().map(Range::len).sum::<usize>());
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self.clone(), footer).with_projection(mask);
        if len < rows {
            builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(ranges.into_iter(), rows));
        }
        Ok((builder.with_batch_size(len.clamp(1, most)).build().map_err(|error| self.blame(error))?, wanted))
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
