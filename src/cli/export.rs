//! `query --output`: rows to a file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow::array::{RecordBatch, RecordBatchWriter};
use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;

use super::reply::Reply;
use crate::error::{Error, Result, fail};

/// Writes rows to a file, in the format that its extension names. A failure leaves any earlier file as it was.
pub(super) async fn export(rows: DataFrame, path: PathBuf) -> Result<Reply> {
    let draft = path.with_added_extension(format!("{}.tmp", uuid::Uuid::new_v4()));
    let written = write_file(rows, &path, &draft).await.and_then(|rows| Ok(std::fs::rename(&draft, &path).map(|()| rows)?));
    let rows = written.map_err(|error| {
        std::fs::remove_file(&draft).ok();
        error.within(path.display())
    })?;
    Ok(Reply::Exported { path, rows })
}

async fn write_file(rows: DataFrame, path: &Path, draft: &Path) -> Result<usize> {
    let file = File::create(draft)?;
    let mut buffered = BufWriter::new(&file);
    let schema = rows.schema().inner().clone();
    let written = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("csv") => copy(rows, arrow::csv::Writer::new(&mut buffered)).await?,
        Some("jsonl" | "ndjson") => copy(rows, arrow::json::LineDelimitedWriter::new(&mut buffered)).await?,
        Some("parquet") => copy(rows, ArrowWriter::try_new(&mut buffered, schema, None)?).await?,
        _ => fail!(Plan, "the output must end in .csv, .jsonl or .parquet"),
    };
    buffered.flush().map(|()| written).map_err(Error::from)
}

async fn copy(rows: DataFrame, mut writer: impl RecordBatchWriter) -> Result<usize> {
    let (mut batches, mut written) = (rows.execute_stream().await?, 0);
    // So that a CSV file of no rows still has its header.
    writer.write(&RecordBatch::new_empty(batches.schema()))?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
        written += batch.num_rows();
    }
    writer.close()?;
    Ok(written)
}
