//! Rows that come from Python.

use std::sync::{Arc, Mutex};

use arrow_pyarrow::PyArrowType;
use futures::{StreamExt, TryStreamExt, stream};
use millpond::arrow::array::{Array, RecordBatch, RecordBatchOptions, RecordBatchReader, make_array};
use millpond::arrow::error::ArrowError;
use millpond::arrow::ffi_stream::ArrowArrayStreamReader;
use millpond::datafusion::common::scalar::copy_array_data;
use millpond::datafusion::dataframe::DataFrame;
use millpond::datafusion::execution::SendableRecordBatchStream;
use millpond::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use millpond::{Error, ErrorKind, Files, Pond, Result, Rows};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::frame::Frame;

const BATCH_ROWS: usize = 65_536;
/// A stream that ends within this is kept, so that a write which loses a race can run again.
const MOST_BYTES_KEPT: usize = 256 << 20;

#[derive(FromPyObject)]
pub(crate) enum Given {
    Frame(Py<Frame>),
    /// [`FileOptions`] as JSON.
    Files(String),
    Stream(PyArrowType<ArrowArrayStreamReader>),
}

#[derive(Clone)]
pub(crate) enum Source {
    Frame(Arc<DataFrame>),
    Files(Arc<FileOptions>),
    Kept(Vec<RecordBatch>),
    Once(Arc<Mutex<Option<SendableRecordBatchStream>>>),
}

/// An array may lie in the memory of a NumPy array that its owner goes on changing, while Millpond keeps it in a cache.
fn copied(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().map(|column| make_array(copy_array_data(&column.to_data()))).collect();
    RecordBatch::try_new_with_options(batch.schema(), columns, &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())))
}

/// A copy of another library's stream. It begins with an empty batch, so that it has columns even with no rows.
pub(crate) fn batches(reader: ArrowArrayStreamReader) -> SendableRecordBatchStream {
    let schema = reader.schema();
    let read = stream::try_unfold(reader, |mut reader| async {
        let next = tokio::task::spawn_blocking(move || reader.next().map(|batch| batch.map(|batch| (batch, reader)))).await;
        let failed = |error| Error::caused(ErrorKind::Data, error).within("reading the rows");
        next.map_err(|panic| Error::caused(ErrorKind::Internal, panic))?.transpose().map_err(failed)
    });
    let slices = read.map_ok(|batch| {
        let (rows, starts) = (batch.num_rows(), (0..batch.num_rows()).step_by(BATCH_ROWS));
        stream::iter(starts.map(move |start| Result::<_>::Ok(copied(&batch.slice(start, BATCH_ROWS.min(rows - start)))?)))
    });
    let all = stream::iter([Ok(RecordBatch::new_empty(schema.clone()))]).chain(slices.try_flatten());
    Box::pin(RecordBatchStreamAdapter::new(
        schema,
        all.map_err(|error| millpond::datafusion::error::DataFusionError::External(error.into())),
    ))
}

impl Given {
    pub(crate) fn open(self) -> impl Future<Output = Result<Source>> + Send + 'static {
        let stream = match self {
            Self::Frame(frame) => Err(Ok(Source::Frame(frame.get().rows.clone().into()))),
            Self::Files(json) => Err(crate::write::parsed(&json).map(|options: FileOptions| Source::Files(options.into()))),
            Self::Stream(reader) => Ok(batches(reader.0)),
        };
        async move {
            let (mut stream, mut kept, mut bytes) = match stream {
                Ok(stream) => (stream, Vec::new(), 0),
                Err(source) => return source,
            };
            while bytes <= MOST_BYTES_KEPT {
                let Some(batch) = stream.try_next().await? else { return Ok(Source::Kept(kept)) };
                bytes += batch.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum::<usize>();
                kept.push(batch);
            }
            let whole = RecordBatchStreamAdapter::new(stream.schema(), stream::iter(kept).map(Ok).chain(stream));
            Ok(Source::Once(Arc::new(Mutex::new(Some(Box::pin(whole))))))
        }
    }
}

impl Source {
    /// `None` if they could be read only once, and have been.
    pub(crate) fn rows(self, pond: &Pond) -> Result<Option<Rows>> {
        Ok(match self {
            Self::Frame(frame) => Some(Arc::unwrap_or_clone(frame).into()),
            Self::Files(options) => Some(Arc::unwrap_or_clone(options).files(pond)?.into()),
            Self::Kept(batches) => Some(batches.into()),
            Self::Once(stream) => stream.lock().ok().and_then(|mut stream| stream.take()).map(Rows::from_stream),
        })
    }
}

/// Each is the method of [`Files`] that has its name.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FileOptions {
    paths: Vec<String>,
    separator: Option<char>,
    escape: Option<char>,
    quotes: Option<bool>,
    header: Option<bool>,
    columns: Option<Vec<String>>,
    encoding: Option<String>,
    null_text: Vec<String>,
    date_format: Vec<String>,
    thousands: Option<char>,
    decimal_comma: bool,
    skip_rows: u64,
    skip_footer: Option<usize>,
    types: std::collections::BTreeMap<String, String>,
    new_files_only: bool,
    allow_empty: bool,
}

type Switch = fn(Files) -> Files;

impl FileOptions {
    fn files(self, pond: &Pond) -> Result<Files> {
        let Some((first, others)) = self.paths.split_first() else { return Err(Error::new(ErrorKind::Plan, "name a file")) };
        let mut files = others.iter().fold(pond.read_files(first), Files::and).skip_rows(self.skip_rows);
        files = self.separator.into_iter().fold(files, Files::separator);
        files = self.escape.into_iter().fold(files, Files::escape);
        files = self.encoding.into_iter().fold(files, Files::encoding);
        files = self.null_text.into_iter().fold(files, Files::null_text);
        files = self.date_format.into_iter().fold(files, Files::date_format);
        files = self.thousands.into_iter().fold(files, Files::thousands);
        files = self.skip_footer.into_iter().fold(files, Files::skip_footer);
        let switches: [(bool, Switch); 6] = [
            (self.quotes == Some(false), Files::no_quotes),
            (self.header == Some(true), Files::header),
            (self.header == Some(false), Files::no_header),
            (self.decimal_comma, Files::decimal_comma),
            (self.new_files_only, Files::new_files_only),
            (self.allow_empty, Files::allow_empty),
        ];
        files = switches.into_iter().filter(|(is_on, _)| *is_on).fold(files, |files, (_, switch)| switch(files));
        files = self.columns.into_iter().fold(files, Files::columns);
        self.types.iter().try_fold(files, |files, (name, sql)| files.sql_type(name, sql).map_err(|error| error.within(name)))
    }
}
