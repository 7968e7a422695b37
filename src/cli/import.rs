//! `import`: files into a table.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatchReader;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::arguments::{self, Import};
use super::csv;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::{KeyChoice, Mode};
use crate::storage::Batches;
use crate::task::blocking;
use crate::{Catchment, Pond, Report, Rows};

pub(super) const BATCH_ROWS: usize = 1 << 16;

pub(super) async fn import(catchment: &Catchment, arguments: Import) -> Result<Report> {
    let (pond, _) = Reference::qualified(&arguments.table)?;
    Ok(catchment.reported(&pond, move |pond| write(pond, arguments)).await?.1)
}

async fn write(pond: Pond, arguments: Import) -> Result<()> {
    let Import { table, files, mode, fail_on_conflict, separator, options } = arguments;
    let choices = options.choices(KeyChoice::Unstated);
    let stored = match pond.run.read(&Reference::parse(&table)?).await {
        Ok(input) => Some(input.table.layout.visible()),
        Err(error) if error.kind() == ErrorKind::Missing => None,
        Err(error) => return Err(error),
    };
    let mode = match mode {
        Some(arguments::Mode::Overwrite) => Mode::Overwrite,
        Some(arguments::Mode::Append) => Mode::Append,
        Some(arguments::Mode::Merge) => Mode::Merge,
        Some(arguments::Mode::Upsert) => Mode::Upsert,
        Some(arguments::Mode::Zset) => Mode::ZSet,
        None if stored.is_some() => fail!(Plan, "{table} exists, so say what to do with --mode: a guess could delete rows"),
        None if !matches!(choices.key, KeyChoice::Unstated) => Mode::Merge,
        None => Mode::Overwrite,
    };
    let known = stored.filter(|_| mode != Mode::Overwrite).unwrap_or_else(|| Schema::empty().into());
    let rows = blocking(move || read(files, &known, separator)).await?;
    let mut write = pond.write(mode, table, rows).fail_on_conflict(fail_on_conflict);
    write.request.choices = choices;
    write.await.map(drop)
}

/// The files as one stream, which a write polls on a thread that may block.
fn read(files: Vec<PathBuf>, known: &Schema, separator: Option<char>) -> Result<Rows> {
    let is_csv = |path: &PathBuf| match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("csv" | "tsv" | "txt") => Ok(true),
        Some("parquet" | "pq") => Ok(false),
        _ => fail!(Plan, "{}: a file to import ends in .parquet, .csv, .tsv or .txt", path.display()),
    };
    let kinds = files.iter().map(is_csv).collect::<Result<Vec<_>>>()?;
    let (schema, batches) = match kinds[..] {
        [true, ..] if !kinds.contains(&false) => csv::read(files, known, separator)?,
        [false, ..] if !kinds.contains(&true) => {
            let schema = read_parquet(&files[0])?.0;
            (schema, stream::iter(files).map(|path| Ok::<_, Error>(read_parquet(&path)?.1)).try_flatten().boxed())
        }
        _ => fail!(Plan, "the files of one import are all Parquet, or all CSV"),
    };
    Ok(Rows::from_batches(schema, batches))
}

fn read_parquet(path: &Path) -> Result<(SchemaRef, Batches)> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(open(path)?).map_err(bad_file(path))?;
    let (reader, path) = (builder.with_batch_size(BATCH_ROWS).build().map_err(bad_file(path))?, path.to_owned());
    Ok((reader.schema(), stream::iter(reader).map(move |batch| batch.map_err(bad_file(&path))).boxed()))
}

pub(super) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(bad_file(path))
}

/// Whatever is wrong with a file that the user named is for the user to mend.
pub(super) fn bad_file<E: std::error::Error + Send + Sync + 'static>(path: &Path) -> impl Fn(E) -> Error + '_ {
    move |error| Error::caused(ErrorKind::Data, error).within(path.display())
}
