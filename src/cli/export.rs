//! `query --output`: rows to a file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchWriter, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::json::writer::LineDelimited;
use datafusion::dataframe::DataFrame;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use tempfile::TempPath;

use super::json::AllFloats;
use super::reply::Reply;
use crate::error::{Error, Result, fail};
use crate::storage::{Batches, Progress, file_rows, file_schema, one_batch};

/// Writes rows to a file, in the format that its extension names. A failure leaves any earlier file as it was.
pub(super) async fn export(rows: DataFrame, path: PathBuf, guards_formulas: bool, progress: &Arc<Progress>) -> Result<Reply> {
    let write = async {
        let (rows, progress) = (rows.execute_stream().await?, progress.clone());
        let schema = rows.schema();
        // An empty batch first, so that a CSV file of no rows still has its header.
        let rows = one_batch(RecordBatch::new_empty(schema.clone())).chain(rows.err_into());
        let rows = rows.inspect_ok(move |rows| progress.rows_written.add(rows.num_rows() as u64));
        let draft = TempPath::try_from_path(path.with_added_extension(format!("{}.tmp", uuid::Uuid::new_v4())))?;
        let written = write_file(schema, rows.boxed(), &path, &draft, guards_formulas).await?;
        draft.persist(&path).map(|()| written).map_err(|failure| Error::from(failure.error))
    };
    let rows = write.await.map_err(|error| error.within(path.display()))?;
    Ok(Reply::Exported { path, rows })
}

async fn write_file(schema: SchemaRef, rows: Batches, path: &Path, draft: &Path, guards_formulas: bool) -> Result<usize> {
    let mut file = BufWriter::new(File::create(draft)?);
    let written = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some(format @ ("csv" | "tsv")) => {
            let writer = arrow::csv::WriterBuilder::new().with_delimiter(if format == "csv" { b',' } else { b'\t' });
            copy(if guards_formulas { rows.map(|rows| guarded(&rows?)).boxed() } else { rows }, writer.build(&mut file)).await?
        }
        _ if guards_formulas => fail!(Plan, "--guard-formulas is for .csv and .tsv"),
        Some("jsonl" | "ndjson") => {
            let writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(AllFloats));
            copy(rows, writer.build::<_, LineDelimited>(&mut file)).await?
        }
        Some("parquet") => {
            // Parquet's own intervals have only milliseconds, and no sign.
            let has_intervals = schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Interval(_)));
            let schema = if has_intervals { file_schema(&schema) } else { schema };
            let writer = ArrowWriter::try_new(&mut file, schema.clone(), None)?;
            copy(rows.map(move |rows| if has_intervals { file_rows(&schema, &rows?) } else { rows }).boxed(), writer).await?
        }
        _ => fail!(Plan, "the output must end in .csv, .tsv, .jsonl or .parquet"),
    };
    file.flush().map(|()| written).map_err(Error::from)
}

async fn copy(mut rows: Batches, mut writer: impl RecordBatchWriter) -> Result<usize> {
    let mut written = 0;
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch)?;
        written += batch.num_rows();
        // The next batch is mostly ready, and only a task that yields can be interrupted in time to remove its draft.
        tokio::task::yield_now().await;
    }
    writer.close()?;
    Ok(written)
}

/// With a `'` before each name and each text that a spreadsheet would run. A number keeps its sign.
fn guarded(rows: &RecordBatch) -> Result<RecordBatch> {
    fn guard(text: &str) -> Cow<'_, str> {
        let is_run = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        if is_run { format!("'{text}").into() } else { text.into() }
    }
    let mut columns = Vec::new();
    for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let is_text =
            matches!(field.data_type(), DataType::Dictionary(_, values) if values.is_string()) || field.data_type().is_string();
        let text = is_text.then(|| cast(values, &DataType::Utf8)).transpose()?;
        let text = text
            .map(|text| Arc::new(StringArray::from_iter(text.as_string::<i32>().iter().map(|text| text.map(guard)))) as ArrayRef);
        columns.push((guard(field.name()), text.unwrap_or_else(|| values.clone())));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}
