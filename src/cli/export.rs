//! `query --output`: rows to a file, or to standard output.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::writer::LineDelimited;
use clap::{Args, ValueEnum};
use datafusion::dataframe::DataFrame;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use tempfile::TempPath;

use super::csv::CsvWriter;
use super::json::Faithful;
use super::reply::Reply;
use crate::error::{Error, Result, error, fail};
use crate::storage::{Batches, Progress, TYPE_OF_TEXT, file_rows, file_schema};
use crate::zset::{cast_strictly, map_leaves, nullable};

#[derive(Args, Clone)]
pub(super) struct Export {
    /// Write the rows to a .csv, .tsv, .jsonl or .parquet file, or with - to standard output.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the rows in this format, by default to standard output. [default: the file's extension, or csv]
    #[arg(long)]
    format: Option<Format>,
    /// In CSV or TSV, write text exactly. Without it, a ' goes before any that a spreadsheet would run as a formula.
    #[arg(long)]
    raw: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
    Parquet,
}

impl Export {
    pub(super) fn is_asked(&self) -> bool {
        self.output.is_some() || self.format.is_some()
    }

    pub(super) async fn write(self, rows: DataFrame, progress: &Arc<Progress>) -> Result<Reply> {
        let path = self.output.clone().filter(|path| path.as_os_str() != "-" && path.as_os_str() != "/dev/stdout");
        let extension = |path: &PathBuf| Format::from_str(&path.extension().unwrap_or_default().to_string_lossy(), true);
        let format = self.format.map_or_else(|| path.as_ref().map_or(Ok(Format::Csv), extension), Ok);
        let format =
            format.map_err(|_| error!(Plan, "the output must end in .csv, .tsv, .jsonl or .parquet, or have a --format"))?;
        let (rows, progress) = (rows.execute_stream().await?, progress.clone());
        let schema = rows.schema();
        let rows = rows.err_into().inspect_ok(move |rows| progress.rows_written.add(rows.num_rows() as u64)).boxed();
        let Some(path) = path else {
            let mut out = Stdout { is_closed: false };
            return match self.encode(format, schema, rows, &mut out).await {
                Err(error) if !out.is_closed => Err(error),
                written => Ok(Reply::Piped(written.unwrap_or_default().1)),
            };
        };
        let write = async {
            let mut draft = Draft::of(&path)?;
            let written = self.encode(format, schema, rows, &mut draft.file).await?;
            draft.finish().map(|()| written)
        };
        let (rows, warnings) = write.await.map_err(|error| error.within(path.display()))?;
        Ok(Reply::Exported { path, rows, warnings })
    }

    /// Returns how many rows there were, and any warning.
    async fn encode(
        &self,
        format: Format,
        schema: SchemaRef,
        rows: Batches,
        out: &mut (impl Write + Send),
    ) -> Result<(usize, Vec<String>)> {
        let (mut out, mut warnings) = (BufWriter::new(out), Vec::new());
        let written = match format {
            Format::Csv | Format::Tsv => {
                let separator = if matches!(format, Format::Csv) { b',' } else { b'\t' };
                let mut writer = CsvWriter { separator, guarded: (!self.raw).then_some(0) };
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
        Ok(out.flush().map(|()| (written, warnings))?)
    }
}

async fn copy(mut rows: Batches, mut write: impl FnMut(RecordBatch) -> Result<()>) -> Result<usize> {
    let mut written = 0;
    while let Some(batch) = rows.try_next().await? {
        written += batch.num_rows();
        write(batch)?;
        // The next batch is mostly ready, and only a task that yields can be interrupted in time to remove its draft.
        tokio::task::yield_now().await;
    }
    Ok(written)
}

/// As `\x` and hexadecimal digits, which no reader takes for a number or for Base64.
fn with_bytes_spelt(rows: &RecordBatch) -> Result<RecordBatch> {
    let spelt = |leaf: &ArrayRef| match leaf.data_type().is_binary() {
        true => Ok(millpond_sql::convert(&cast_strictly(leaf, &DataType::Binary)?, &DataType::Utf8)?),
        false => Ok(leaf.clone()),
    };
    let columns = rows.columns().iter().map(|values| map_leaves(values, &spelt)).collect::<Result<Vec<_>>>()?;
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_new(nullable(names.zip(columns.iter().map(|values| values.data_type()))), columns)?)
}

/// `None` if it has none. Parquet's own have only milliseconds, and no sign.
fn with_intervals_as_text(schema: &Schema) -> Option<SchemaRef> {
    let noted = |(own, in_file): (&Arc<Field>, &Arc<Field>)| {
        let note = (own.data_type() != in_file.data_type()).then(|| (TYPE_OF_TEXT.to_owned(), own.data_type().to_string()));
        (**in_file).clone().with_metadata(note.into_iter().collect())
    };
    let has_intervals = schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Interval(_)));
    has_intervals.then(|| Schema::new(Vec::from_iter(schema.fields().iter().zip(file_schema(schema).fields()).map(noted))).into())
}

/// A reader that closes the pipe, as `head` does, is no failure.
struct Stdout {
    is_closed: bool,
}

impl Stdout {
    fn noting<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.noting(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.noting(io::stdout().flush())
    }
}

/// A file that takes another's place once it is whole, with that one's permissions.
struct Draft {
    file: File,
    /// Where it is, and where it goes. A pipe or a device is written directly.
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
        // A link stays one. Only its owner can open a temporary file.
        let path = path.canonicalize()?;
        let (file, draft) = tempfile::NamedTempFile::with_suffix_in(".tmp", path.with_file_name("."))?.into_parts();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root can give a file away, but any member of a group can keep that.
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
