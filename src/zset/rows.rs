//! Building and reshaping record batches, including those with no columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::error::{Error, ErrorKind, Result};
use crate::task::on_all_cores;

/// A schema in which every column may be NULL.
pub(crate) fn nullable<'a>(columns: impl IntoIterator<Item = (impl Into<String>, &'a DataType)>) -> SchemaRef {
    let fields: Vec<_> = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true)).collect();
    Arc::new(Schema::new(fields))
}

/// A batch of `len` rows. A column whose type differs from the schema's is cast.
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

/// A cast in which a value that does not fit is an error, where Arrow's default makes it NULL.
pub(crate) fn cast_strictly(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })
}

/// The memory that the rows take, without the rest of any buffer that they are a slice of.
pub(crate) fn bytes_of(rows: &RecordBatch) -> usize {
    let nulls = |column: &ArrayRef| column.nulls().map_or(0, |nulls| nulls.len().div_ceil(8));
    let bytes = |column: &ArrayRef| match column.data_type().primitive_width() {
        Some(width) => column.len() * width + nulls(column),
        None if let Some(text) = column.as_string_opt::<i32>() => {
            let offsets = text.value_offsets();
            4 * text.len() + (offsets[text.len()] - offsets[0]) as usize + nulls(column)
        }
        None => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size()),
    };
    rows.columns().iter().map(bytes).sum()
}

/// How many rows of this batch's average size fit in `bytes`, but at least one.
pub(crate) fn rows_within(rows: &RecordBatch, bytes: usize) -> usize {
    (bytes / (bytes_of(rows) / rows.num_rows().max(1)).max(1)).max(1)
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
    each_column(positions.len(), columns.iter().collect(), |column| Ok(take(column, positions, None)?))
}

/// Works on columns of this many rows, side by side if that is worth it.
fn each_column<T: Send>(
    rows: usize,
    columns: Vec<T>,
    work: impl Fn(T) -> Result<ArrayRef> + Send + Sync,
) -> Result<Vec<ArrayRef>> {
    const WORTH_THREADS: usize = 1 << 15;
    match rows < WORTH_THREADS || columns.len() < 2 {
        true => columns.into_iter().map(work).collect(),
        false => on_all_cores(|| columns.into_par_iter().map(work).collect()),
    }
}

/// Each column's parts are let go as soon as they are copied.
pub(crate) fn concat(schema: &SchemaRef, parts: impl IntoIterator<Item = RecordBatch>) -> Result<RecordBatch> {
    let parts: Vec<_> = parts.into_iter().filter(|part| part.num_rows() > 0).collect();
    match &parts[..] {
        [] => return Ok(RecordBatch::new_empty(schema.clone())),
        [only] => return under(schema, only),
        _ => {}
    }
    let len = parts.iter().map(RecordBatch::num_rows).sum();
    let columns = (0..schema.fields().len()).map(|at| Vec::from_iter(parts.iter().map(|part| part.column(at).clone()))).collect();
    drop(parts);
    let join = |parts: Vec<ArrayRef>| Ok(arrow::compute::concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?);
    batch(schema, each_column(len, columns, join)?, len)
}

/// Bisects for the first row on which `work` fails, and gives its error. `None` if no single row fails.
pub(crate) fn first_failure<T>(rows: &RecordBatch, work: impl Fn(&RecordBatch) -> Result<T>) -> Option<(usize, Error)> {
    // A slice of a list still holds the items of all its rows, so these are copies.
    let (mut suspects, failure) = (0..rows.num_rows() as u32, |some| work(&take_rows(rows, some).ok()?).err());
    while suspects.len() > 1 {
        let half = suspects.start..suspects.start.midpoint(suspects.end);
        suspects = if failure(half.clone()).is_some() { half } else { half.end..suspects.end };
    }
    Some((suspects.clone().next()? as usize, failure(suspects)?))
}

/// Runs `work` on the rows. A `data` error then names the first row that fails, by its `key` columns.
pub(crate) fn naming_row<T>(rows: &RecordBatch, key: &[usize], work: impl Fn(&RecordBatch) -> Result<T>) -> Result<T> {
    work(rows).map_err(|error| {
        let is_named =
            error.kind() == ErrorKind::Data && !key.is_empty() && key.iter().all(|&column| column < rows.num_columns());
        let failure = is_named.then(|| first_failure(rows, &work)).flatten();
        failure.map_or(error, |(row, error)| error.in_row(show_row(rows, key, row)))
    })
}

/// Formats some columns of a row for a message, as `(a, b) = (1, x)`.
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
