//! What a command answers: a table for people, a line of JSON for programs, or a file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchWriter, StringArray};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use arrow::json::writer::{EncoderOptions, make_encoder};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::error::{Error, Result, fail};
use crate::{Report, TableInfo};

pub(super) enum Reply {
    Run(Report),
    Tables(Vec<TableInfo>),
    Rows(SchemaRef, Vec<RecordBatch>),
    Exported { path: PathBuf, rows: usize },
    Explained(String),
    Help(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Text,
    Json,
}

impl Style {
    /// Returns whether the command succeeded and its answer was delivered.
    pub(super) fn print(self, reply: Result<Reply>) -> bool {
        let answer = reply.and_then(|reply| if self == Self::Json { reply.json() } else { reply.text() });
        let printed = match (&answer, self) {
            (Ok(answer), _) => writeln!(std::io::stdout(), "{answer}"),
            (Err(error), Self::Json) => {
                writeln!(std::io::stdout(), "{}", json!({"error": {"kind": error.kind(), "message": error.to_string()}}))
            }
            (Err(error), Self::Text) => writeln!(std::io::stderr(), "{} error: {error}", error.kind()),
        };
        answer.is_ok() && printed.is_ok()
    }
}

impl Reply {
    fn text(&self) -> Result<String> {
        let grid = |batches: &[RecordBatch]| {
            Ok(pretty_format_batches_with_options(batches, &FormatOptions::new().with_null("NULL"))?.to_string())
        };
        match self {
            Self::Run(report) => Ok(report.to_string()),
            Self::Rows(schema, batches) => grid(&[&[RecordBatch::new_empty(schema.clone())][..], batches].concat()),
            Self::Exported { path, rows } => Ok(format!("wrote {rows} rows to {}", path.display())),
            Self::Help(text) | Self::Explained(text) => Ok(text.trim_end().to_owned()),
            Self::Tables(tables) => {
                let column =
                    |cell: fn(&TableInfo) -> String| Arc::new(StringArray::from_iter_values(tables.iter().map(cell))) as ArrayRef;
                grid(&[RecordBatch::try_from_iter([
                    ("table", column(|info| format!("{}.{}", info.pond, info.table))),
                    ("kind", column(|info| info.kind.to_owned())),
                    ("pk", column(|info| info.pk.as_deref().unwrap_or_default().join(", "))),
                    ("rows", column(|info| info.rows.to_string())),
                    ("version", column(|info| info.version.to_string())),
                    ("location", column(|info| info.location.clone())),
                ])?])
            }
        }
    }

    fn json(&self) -> Result<String> {
        Ok(match self {
            Self::Run(report) => json!(report).to_string(),
            Self::Tables(tables) => json!({"tables": tables}).to_string(),
            Self::Exported { path, rows } => json!({"output": path.display().to_string(), "rows": rows}).to_string(),
            Self::Explained(text) => json!({"explain": text}).to_string(),
            Self::Help(text) => json!({"help": text}).to_string(),
            Self::Rows(schema, batches) => {
                let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
                let rows = batches.iter().map(json_rows).collect::<Result<Vec<_>>>()?.concat();
                format!(r#"{{"columns":{},"rows":[{}]}}"#, json!(names), rows.join(","))
            }
        })
    }
}

/// Each row as a JSON array. Arrow's text is kept as it is, since a decimal would not survive being parsed.
fn json_rows(batch: &RecordBatch) -> Result<Vec<String>> {
    let (options, mut rows) = (EncoderOptions::default().with_explicit_nulls(true), vec![Vec::new(); batch.num_rows()]);
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let mut encoder = make_encoder(field, array, &options)?;
        let floats = array.data_type().is_floating().then(|| arrow::compute::cast(array, &DataType::Float64)).transpose()?;
        for (row, cells) in rows.iter_mut().enumerate() {
            let mut cell = Vec::new();
            match floats.as_ref().map(|floats| floats.as_primitive::<Float64Type>().value(row)) {
                _ if encoder.is_null(row) => cell.extend(b"null"),
                // JSON has no such numbers, and null would hide them.
                Some(float) if !float.is_finite() => cell.extend(json!(float.to_string()).to_string().bytes()),
                _ => encoder.encode(row, &mut cell),
            }
            cells.push(String::from_utf8_lossy(&cell).into_owned());
        }
    }
    Ok(rows.iter().map(|cells| format!("[{}]", cells.join(","))).collect())
}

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
