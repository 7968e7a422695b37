//! Building and reshaping record batches, including those with no columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{CastOptions, cast_with_options, concat_batches, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::error::Result;
use crate::task::{cores, side_by_side};

/// A schema in which every column may be NULL.
pub(crate) fn nullable<'a>(columns: impl IntoIterator<Item = (impl Into<String>, &'a DataType)>) -> SchemaRef {
    let fields: Vec<_> = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true)).collect();
    Arc::new(Schema::new(fields))
}

/// A batch of `len` rows. A column is cast if it spells its type differently from the schema.
pub(crate) fn batch(schema: &SchemaRef, mut columns: Vec<ArrayRef>, len: usize) -> Result<RecordBatch> {
    for (column, field) in columns.iter_mut().zip(schema.fields()) {
        if column.data_type() != field.data_type() {
            *column = cast_strictly(column, field.data_type())?;
        }
    }
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(len)))?)
}

/// The same columns, in order, under another schema.
pub(crate) fn under(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    batch(schema, rows.columns().to_vec(), rows.num_rows())
}

/// A value that does not fit is an error, where Arrow's default makes it NULL.
pub(crate) fn cast_strictly(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })
}

/// The memory that the rows take, without the rest of any buffer that they are a slice of.
pub(crate) fn bytes_of(rows: &RecordBatch) -> usize {
    let bytes = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size());
    rows.columns().iter().map(bytes).sum()
}

/// A guess at the bytes of one row.
pub(crate) fn width_of(schema: &Schema) -> usize {
    const OF_ANY_LENGTH: usize = 32;
    schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(OF_ANY_LENGTH)).sum()
}

pub(crate) fn columns_at(rows: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|&column| rows.column(column).clone()).collect()
}

pub(crate) fn take_rows(rows: &RecordBatch, positions: impl IntoIterator<Item = u32>) -> Result<RecordBatch> {
    let positions = UInt32Array::from_iter_values(positions);
    if positions.len() == rows.num_rows() && positions.values().iter().copied().eq(0..positions.len() as u32) {
        return Ok(rows.clone());
    }
    batch(rows.schema_ref(), take_columns(rows.columns(), &positions)?, positions.len())
}

/// Gathering many rows waits on memory, so the columns are shared among the cores.
pub(crate) fn take_columns(columns: &[ArrayRef], positions: &UInt32Array) -> Result<Vec<ArrayRef>> {
    const WORTH_THREADS: usize = 1 << 16;
    let threads = if positions.len() < WORTH_THREADS { 1 } else { cores() };
    side_by_side(columns, threads, |column| Ok(take(column, positions, None)?))
}

pub(crate) fn concat(schema: &SchemaRef, parts: impl IntoIterator<Item = RecordBatch>) -> Result<RecordBatch> {
    let parts: Vec<_> = parts.into_iter().filter(|part| part.num_rows() > 0).collect();
    match parts.as_slice() {
        [only] => under(schema, only),
        _ => Ok(concat_batches(schema, &parts)?),
    }
}

/// Spells some columns of a row for a message, as `(a, b) = (1, x)`.
pub(crate) fn show_row(rows: &RecordBatch, columns: &[usize], row: usize) -> String {
    const LONGEST_VALUE: usize = 200;
    let options = FormatOptions::new().with_null("NULL").with_display_error(true);
    let value = |&column: &usize| match ArrayFormatter::try_new(rows.column(column), &options) {
        Ok(formatter) => formatter.value(row).to_string().chars().take(LONGEST_VALUE).collect(),
        Err(_) => "?".to_owned(),
    };
    let names: Vec<_> = columns.iter().map(|&column| rows.schema_ref().field(column).name().as_str()).collect();
    let values: Vec<_> = columns.iter().map(value).collect();
    format!("({}) = ({})", names.join(", "), values.join(", "))
}
