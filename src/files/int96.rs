//! Keeps the nanoseconds of INT96 timestamps that order change events.
//!
//! No Arrow type has both their range and their precision. So such a column is read a second time, as nanoseconds that wrap
//! around, and the two readings are combined as text.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use chrono::DateTime;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::{InputFile, bad_file};
use crate::error::{Result, error};
use crate::storage::position_of;
use crate::write::Destination;

pub(super) struct Nanoseconds(ParquetRecordBatchReader);

impl Nanoseconds {
    /// `None` if the file has no INT96 column that orders events.
    pub(super) fn open(input: &InputFile, destination: &Destination, batch_rows: usize) -> Result<Option<Self>> {
        if destination.dated_by.is_empty() {
            return Ok(None);
        }
        let (file, options) =
            (File::open(&input.path).map_err(bad_file)?, ArrowReaderOptions::new().with_skip_arrow_metadata(true));
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).map_err(bad_file)?;
        let columns = builder.parquet_schema().columns().iter().enumerate().filter(|(_, column)| {
            column.physical_type() == Type::INT96
                && column.path().parts().len() == 1
                && destination.dates_events_by(column.name())
        });
        let columns = Vec::from_iter(columns.map(|(at, _)| at));
        let (is_needed, mask) = (!columns.is_empty(), ProjectionMask::leaves(builder.parquet_schema(), columns));
        is_needed
            .then(|| builder.with_projection(mask).with_batch_size(batch_rows).build().map(Self).map_err(bad_file))
            .transpose()
    }

    /// Replaces those columns of the next batch, `typed`, with text that has nanoseconds. `own` is the batch as the file has it.
    pub(super) fn added_to(&mut self, typed: RecordBatch, own: &RecordBatch) -> Result<RecordBatch> {
        let wrapped = self.0.next().ok_or_else(|| error!(Data, "it changed while it was being read"))?.map_err(bad_file)?;
        let columns = typed.schema_ref().fields().iter().zip(typed.columns()).map(|(field, values)| {
            let column = |rows: &RecordBatch| position_of(rows.schema_ref(), field.name()).map(|at| rows.column(at).clone());
            let text = column(own).zip(column(&wrapped)).and_then(|(own, wrapped)| as_text(values, &own, &wrapped));
            (field.name(), text.unwrap_or_else(|| values.clone()))
        });
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

fn as_text(typed: &ArrayRef, own: &ArrayRef, wrapped: &ArrayRef) -> Option<ArrayRef> {
    let DataType::Timestamp(TimeUnit::Microsecond, _) = typed.data_type() else { return None };
    let (own, wrapped) =
        (own.as_primitive_opt::<TimestampMicrosecondType>()?, wrapped.as_primitive_opt::<TimestampNanosecondType>()?);
    let nanos = own.values().iter().zip(wrapped.values()).map(|(micros, nanos)| nanos.wrapping_sub(micros.wrapping_mul(1000)));
    let text = |(micros, nanos): (Option<i64>, i64)| match micros {
        Some(micros) => Some(Some(format!("{}{nanos:03}", DateTime::from_timestamp_micros(micros)?.format("%FT%T%.6f")))),
        None => Some(None),
    };
    Some(Arc::new(typed.as_primitive::<TimestampMicrosecondType>().iter().zip(nanos).map(text).collect::<Option<StringArray>>()?))
}
