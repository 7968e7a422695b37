//! Parquet files, which bring their own types.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{FieldRef, SchemaRef};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::input::{Blocking, Input, Reading, bad_file};
use crate::error::{Result, error, fail};
use crate::run::Destination;
use crate::storage::{conform, position_of};
use crate::zset::{nullable, under};

const BATCH_ROWS: usize = 1 << 16;

/// Also returns how many rows it has.
fn reader(input: &Input) -> Result<(ParquetRecordBatchReader, i64)> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&input.path).map_err(bad_file)?).map_err(bad_file)?;
    let rows = builder.metadata().file_metadata().num_rows();
    Ok((builder.with_batch_size(BATCH_ROWS).build().map_err(bad_file)?, rows))
}

/// The first file says what the columns are.
pub(super) fn open(first: &Input, destination: &Destination) -> Result<(SchemaRef, Reading)> {
    let own = reader(first).map_err(|error| first.blame(error))?.0.schema();
    let schema = nullable(own.fields().iter().map(|field| (field.name(), field.data_type())));
    let (wanted, may_lack) = (schema.clone(), destination.adds_columns);
    let read = move |input: &Input| {
        let ((reader, rows), input, wanted) = (reader(input).map_err(|error| input.blame(error))?, input.clone(), wanted.clone());
        let batches = reader.map(move |batch| {
            let batch =
                batch.map_err(bad_file).and_then(|batch| like(batch, &wanted, may_lack)).map_err(|error| input.blame(error))?;
            input.progress.bytes_read.add((input.bytes as f64 * batch.num_rows() as f64 / rows as f64) as u64);
            Ok(batch)
        });
        Ok(Box::new(batches) as Blocking)
    };
    Ok((schema, Arc::new(read)))
}

fn like(rows: RecordBatch, first: &SchemaRef, may_lack: bool) -> Result<RecordBatch> {
    let is_same = |(own, other): (&FieldRef, &FieldRef)| (own.name(), own.data_type()) == (other.name(), other.data_type());
    if rows.num_columns() == first.fields().len() && rows.schema_ref().fields().iter().zip(first.fields()).all(is_same) {
        return under(first, &rows);
    }
    if let Some(field) = rows.schema_ref().fields().iter().find(|field| position_of(first, field.name()).is_none()) {
        fail!(Data, "it has the column {}, which the first file lacks; name this one first", field.name());
    }
    let source = |name: &String| position_of(rows.schema_ref(), name).or(may_lack.then_some(usize::MAX));
    let sources = first
        .fields()
        .iter()
        .map(|field| source(field.name()).ok_or_else(|| error!(Data, "it lacks the column {}", field.name())));
    conform(&rows, &sources.collect::<Result<Vec<_>>>()?, first)
}
