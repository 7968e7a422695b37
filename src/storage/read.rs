//! Reads columns of one Parquet file: whole and cached, or only the pages that hold some rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::TimestampMicrosecondType;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::ObjectStore;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use uuid::Uuid;

use super::cache::Key;
use super::file::File;
use super::io::Storage;
use super::layout::Layout;
use super::log::{damaged, read_ranges};
use super::outside::Foreign;
use crate::error::{Error, Result, error};
use crate::task::aside_if_long;

/// A file of at most this many rows is one page, so it is always read and cached whole.
pub(super) const PAGE_ROWS: u32 = 8192;
pub(super) const ROW_GROUP_ROWS: usize = 1 << 17;
pub(super) const FOOTER_GUESS: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) storage: Arc<Storage>,
    pub(super) layout: Arc<Layout>,
    pub(super) file: File,
}

/// Row positions, in order, as the runs that they form.
pub(super) fn runs(rows: impl IntoIterator<Item = u32>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for row in rows.into_iter().map(|row| row as usize) {
        match runs.last_mut() {
            Some(run) if run.end == row => run.end += 1,
            _ => runs.push(row..row + 1),
        }
    }
    runs
}

impl Reader {
    pub(super) fn new(storage: &Arc<Storage>, layout: &Arc<Layout>, file: &File) -> Self {
        Self { storage: storage.clone(), layout: layout.clone(), file: file.clone() }
    }

    pub(super) fn is_small(&self) -> bool {
        self.file.rows <= PAGE_ROWS
    }

    pub(super) fn path(&self) -> String {
        self.file.foreign.as_ref().map_or_else(|| self.layout.path(&self.file.name()), |file| file.path.to_string())
    }

    /// What its columns are cached by.
    pub(super) fn id(&self) -> Uuid {
        self.layout.cached_as(&self.file)
    }

    pub(super) async fn footer(&self) -> Result<ArrowReaderMetadata> {
        let footer = self.any_footer().await?;
        if footer.metadata().file_metadata().num_rows() != i64::from(self.file.rows) {
            return Err(damaged(&self.path(), format_args!("does not hold the {} rows that were written to it", self.file.rows)));
        }
        Ok(footer)
    }

    /// For a file whose log does not say.
    pub(super) async fn count_rows(&self) -> Result<u32> {
        let rows = self.any_footer().await?.metadata().file_metadata().num_rows();
        rows.try_into().map_err(|_| error!(Limit, "{} has {rows} rows, and a file may have {}", self.path(), u32::MAX))
    }

    async fn any_footer(&self) -> Result<ArrowReaderMetadata> {
        if let Some(footer) = self.storage.cache.get(&Key::Footer(self.file.id)) {
            return Ok(footer);
        }
        let reader =
            ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).with_prefetch_hint(Some(FOOTER_GUESS));
        let metadata = reader.load_and_finish(&mut self.clone(), self.file.bytes).await.map_err(|error| self.blame(error))?;
        let footer = match self.layout.foreign {
            Some(_) => Foreign::footer(Arc::new(metadata)),
            None => ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new()),
        };
        Ok(self.storage.cache.put(Key::Footer(self.file.id), footer.map_err(|error| self.blame(error))?))
    }

    /// Some columns of some rows, which are in order.
    pub(super) async fn rows(&self, columns: &[usize], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        match if self.is_small() { Some(self.keep(columns).await?) } else { self.cached(columns) } {
            Some(whole) => self.pick(whole, rows).await,
            None => self.ranges(columns, runs(rows)).await,
        }
    }

    /// Some rows, which are in order, out of whole columns.
    pub(super) async fn pick(&self, whole: Vec<ArrayRef>, rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        if rows.len() == self.file.rows as usize {
            return Ok(whole);
        }
        aside_if_long(rows.len(), move || Ok(take_arrays(&whole, &UInt32Array::from(rows), None)?)).await
    }

    /// Whole columns, if all are cached.
    fn cached(&self, columns: &[usize]) -> Option<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.storage.cache.get(&Key::Column(self.id(), column))).collect()
    }

    /// Whole columns, which stay cached.
    pub(super) async fn keep(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let key = |column| Key::Column(self.id(), column);
        let mut arrays: Vec<Option<ArrayRef>> = columns.iter().map(|&column| self.storage.cache.get(&key(column))).collect();
        let missing: Vec<usize> = (0..columns.len()).filter(|&at| arrays[at].is_none()).collect();
        let read = self.whole(&missing.iter().map(|&at| columns[at]).collect::<Vec<_>>()).await?;
        for (at, array) in missing.into_iter().zip(read) {
            arrays[at] = Some(self.storage.cache.put(key(columns[at]), array));
        }
        Ok(arrays.into_iter().flatten().collect())
    }

    /// Whole columns, which stay cached only if the file is small.
    pub(super) async fn columns(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        match self.cached(columns) {
            Some(arrays) => Ok(arrays),
            None if self.is_small() => self.keep(columns).await,
            None => self.whole(columns).await,
        }
    }

    /// The last column of an append table.
    pub(super) async fn stamps(&self) -> Result<ScalarBuffer<i64>> {
        let column = self.columns(&[self.layout.schema.fields().len() - 1]).await?.remove(0);
        let stamps = column.as_primitive_opt::<TimestampMicrosecondType>();
        Ok(stamps.ok_or_else(|| error!(Corrupt, "{} has no stamps", self.path()))?.values().clone())
    }

    async fn whole(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        self.ranges(columns, Vec::from_iter(std::iter::once(0..self.file.rows as usize))).await
    }

    pub(super) fn blame(&self, error: ParquetError) -> Error {
        match Error::inside(&error) {
            Some(ours) => ours,
            None if matches!(error, ParquetError::NYI(_)) => Error::from(error).within(self.path()),
            None => damaged(&self.path(), format_args!("cannot be read ({error})")),
        }
    }

    async fn parts(&self, ranges: &[Range<u64>]) -> parquet::errors::Result<Vec<Bytes>> {
        match self.file.crc32 {
            Some(crc32) => self.verified(ranges, crc32).await,
            None => self.fetch(ranges).await,
        }
        .map_err(external)
    }

    pub(super) async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let path = self.path();
        match (read_ranges(self.objects(), &path, ranges).await?, &self.layout.foreign) {
            (Some(parts), _) => Ok(parts),
            (None, Some(foreign)) => Err(Box::pin(foreign.absence(&self.file)).await.within(path)),
            (None, None) => Err(Box::pin(self.storage.absence(&path)).await),
        }
    }

    fn objects(&self) -> &dyn ObjectStore {
        self.layout.foreign.as_ref().map_or(self.storage.store.objects(), |foreign| &*foreign.objects)
    }
}

fn external(error: impl Into<Error>) -> ParquetError {
    ParquetError::External(Box::new(error.into()))
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        async move { Ok(self.parts(&[range]).await?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        async move { self.parts(&ranges).await }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        async move { Ok(self.footer().await.map_err(external)?.metadata().clone()) }.boxed()
    }
}
