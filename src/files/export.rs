//! Rows to a file, or to any writer.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::writer::LineDelimited;
use datafusion::dataframe::DataFrame;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use tempfile::TempPath;

use super::csv_out::CsvWriter;
use super::json_out::Faithful;
use crate::error::{Error, Result, fail};
use crate::storage::{Batches, Counters, TYPE_OF_TEXT, file_rows, file_schema};
use crate::zset::{cast_strictly, map_leaves, nullable};

/// What an [`Export`] writes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Format {
    Csv,
    Tsv,
    #[cfg_attr(feature = "cli", value(alias = "ndjson"))]
    Jsonl,
    Parquet,
}

/// A pending export of rows, from [`Catchment::export`](crate::Catchment::export).
#[derive(Debug)]
#[must_use = "nothing is exported until it is given a file or a writer"]
pub struct Export {
    rows: DataFrame,
    format: Format,
    is_raw: bool,
    progress: Arc<Counters>,
}

/// A finished [`Export`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// How many rows were written.
    pub rows: usize,
    /// Notes on any values that were not written exactly.
    pub warnings: Vec<String>,
}

impl Export {
    pub(crate) fn new(rows: DataFrame, format: Format, progress: &Arc<Counters>) -> Self {
        Self { rows, format, is_raw: false, progress: progress.clone() }
    }

    /// `true` writes text unchanged in CSV or TSV. By default a `'` goes before text that a spreadsheet would run as a formula.
    pub fn raw(self, is_raw: bool) -> Self {
        Self { is_raw, ..self }
    }

    /// Writes the rows to a file, which appears whole or not at all, with the permissions of any file that it replaces.
    pub async fn to_file(self, path: impl AsRef<Path>) -> Result<Exported> {
        let write = async {
            let mut draft = Draft::of(path.as_ref())?;
            let exported = self.to_writer(&mut draft.file).await?;
            draft.finish().map(|()| exported)
        };
        write.await.map_err(|error| error.within(path.as_ref().display()))
    }

    /// Writes the rows as they come.
    pub async fn to_writer(self, out: &mut (dyn Write + Send)) -> Result<Exported> {
        let (Self { rows, format, is_raw, progress }, mut warnings) = (self, Vec::new());
        let rows = rows.execute_stream().await?;
        let (schema, mut out) = (rows.schema(), BufWriter::new(out));
        let rows = rows.err_into().inspect_ok(move |rows| progress.rows_written.add(rows.num_rows() as u64)).boxed();
        let written = match format {
            Format::Csv | Format::Tsv => {
                let separator = if matches!(format, Format::Csv) { b',' } else { b'\t' };
                let mut writer = CsvWriter { separator, guarded: (!is_raw).then_some(0) };
                writer.names(&schema, &mut out)?;
                let written = copy(rows, |rows| writer.rows(&with_bytes_spelt(&rows)?, &mut out)).await?;
                warnings.extend(writer.guarded.filter(|guarded| *guarded > 0).map(|guarded| {
                    format!("a spreadsheet would run {guarded} of the cells as a formula, so each has a ' before it; --raw leaves that out")
                }));
                written
            }
            Format::Jsonl => {
                if let Some(field) = schema
                    .fields()
                    .iter()
                    .find(|field| schema.fields().iter().filter(|own| own.name() == field.name()).count() > 1)
                {
                    fail!(Plan, "two columns are called {}, and an object has each key once; rename one", field.name());
                }
                let writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Faithful));
                let mut writer = writer.build::<_, LineDelimited>(&mut out);
                copy(rows, |rows| Ok(writer.write(&with_bytes_spelt(&rows)?)?)).await?
            }
            Format::Parquet => {
                let in_file = with_intervals_as_text(&schema);
                let mut writer = ArrowWriter::try_new(&mut out, in_file.clone().unwrap_or(schema), None)?;
                let spelt =
                    |rows: RecordBatch| in_file.as_ref().map_or_else(|| Ok(rows.clone()), |schema| file_rows(schema, &rows));
                let written = copy(rows, |rows| Ok(writer.write(&spelt(rows)?)?)).await?;
                writer.close().map(|_| written)?
            }
        };
        Ok(out.flush().map(|()| Exported { rows: written, warnings })?)
    }
}

async fn copy(mut rows: Batches, mut write: impl FnMut(RecordBatch) -> Result<()>) -> Result<usize> {
    let mut written = 0;
    while let Some(batch) = rows.try_next().await? {
        written += batch.num_rows();
        write(batch)?;
        // The next batch is usually ready, so yield: otherwise the task could not be cancelled in time to remove its draft.
        tokio::task::yield_now().await;
    }
    Ok(written)
}

/// Spells binary values as `\x` and hexadecimal digits, which no reader takes for a number or for Base64.
fn with_bytes_spelt(rows: &RecordBatch) -> Result<RecordBatch> {
    let spelt = |leaf: &ArrayRef| match leaf.data_type().is_binary() {
        true => Ok(millpond_sql::convert(&cast_strictly(leaf, &DataType::Binary)?, &DataType::Utf8)?),
        false => Ok(leaf.clone()),
    };
    let columns = rows.columns().iter().map(|values| map_leaves(values, &spelt)).collect::<Result<Vec<_>>>()?;
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_new(nullable(names.zip(columns.iter().map(|values| values.data_type()))), columns)?)
}

/// The file's schema with intervals as text, or `None` if it has none. Parquet's intervals have only milliseconds, and no sign.
fn with_intervals_as_text(schema: &Schema) -> Option<SchemaRef> {
    let noted = |(own, in_file): (&Arc<Field>, &Arc<Field>)| {
        let note = (own.data_type() != in_file.data_type()).then(|| (TYPE_OF_TEXT.to_owned(), own.data_type().to_string()));
        (**in_file).clone().with_metadata(note.into_iter().collect())
    };
    let has_intervals = schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Interval(_)));
    has_intervals.then(|| Schema::new(Vec::from_iter(schema.fields().iter().zip(file_schema(schema).fields()).map(noted))).into())
}

/// A temporary file that replaces its target once it is complete, with the target's permissions.
struct Draft {
    file: File,
    /// The temporary path and the target. `None` for a pipe or a device, which is written directly.
    paths: Option<(TempPath, PathBuf)>,
}

impl Draft {
    fn of(path: &Path) -> Result<Self> {
        let Ok(old) = path.metadata() else {
            let draft = TempPath::try_from_path(path.with_added_extension(format!("{}.tmp", uuid::Uuid::new_v4())))?;
            return Ok(Self { file: File::create_new(&draft)?, paths: Some((draft, path.to_owned())) });
        };
        if !old.is_file() {
            return Ok(Self { file: File::create(path)?, paths: None });
        }
        // Resolve the path so that a symlink is kept. The temporary file is private until it gets the old file's permissions.
        let path = path.canonicalize()?;
        let (file, draft) = tempfile::NamedTempFile::with_suffix_in(".tmp", path.with_file_name("."))?.into_parts();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root can set the owner, but any member of the old file's group can set the group.
            fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid()))).ok();
        }
        file.set_permissions(old.permissions())?;
        Ok(Self { file, paths: Some((draft, path)) })
    }

    fn finish(self) -> Result<()> {
        drop(self.file);
        self.paths.map_or(Ok(()), |(draft, path)| draft.persist(path).map_err(|failure| Error::from(failure.error)))
    }
}
