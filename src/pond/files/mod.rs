//! Parquet and CSV files as rows.

mod csv;

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatchReader;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::Rows;
use crate::storage::Batches;

const BATCH_ROWS: usize = 1 << 16;

/// The files as one stream, which a write polls on a thread that may block.
pub(crate) fn read_files(files: Vec<PathBuf>, known: &Schema, separator: Option<char>) -> Result<Rows> {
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

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(bad_file(path))
}

/// Whatever is wrong with a file that the user named is for the user to mend.
fn bad_file<E: std::error::Error + Send + Sync + 'static>(path: &Path) -> impl Fn(E) -> Error + '_ {
    move |error| Error::caused(ErrorKind::Data, error).within(path.display())
}
