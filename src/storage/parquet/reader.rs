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

use crate::error::{Error, Result, error};
use crate::storage::log::{damaged, read_ranges};
use crate::storage::outside::Foreign;
use crate::storage::{CacheKey, File, Layout, Storage};
use crate::task::aside_if_long;

/// A file of at most this many rows is one page, so it is always read and cached whole.
pub(in crate::storage) const PAGE_ROWS: u32 = 8192;
pub(in crate::storage) const ROW_GROUP_ROWS: usize = 1 << 17;
pub(in crate::storage) const FOOTER_GUESS: usize = 128 << 10;

#[derive(Clone)]
pub(in crate::storage) struct Reader {
    pub(in crate::storage) storage: Arc<Storage>,
    pub(in crate::storage) layout: Arc<Layout>,
    pub(in crate::storage) file: File,
}

/// Row positions, in order, as the runs that they form.
pub(in crate::storage) fn runs(rows: impl IntoIterator<Item = u32>) -> Vec<Range<usize>> {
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
    pub(in crate::storage) fn new(storage: &Arc<Storage>, layout: &Arc<Layout>, file: &File) -> Self {
        Self { storage: storage.clone(), layout: layout.clone(), file: file.clone() }
    }

    pub(in crate::storage) fn is_small(&self) -> bool {
        self.file.rows <= PAGE_ROWS
    }

    pub(in crate::storage) fn path(&self) -> String {
        self.file.foreign.as_ref().map_or_else(|| self.layout.path(&self.file.name()), |file| file.path.to_string())
    }

    /// The id under which the file's columns are cached.
    pub(in crate::storage) fn id(&self) -> Uuid {
        self.layout.cached_as(&self.file)
    }

    pub(in crate::storage) async fn footer(&self) -> Result<ArrowReaderMetadata> {
        let footer = self.any_footer().await?;
        if footer.metadata().file_metadata().num_rows() != i64::from(self.file.rows) {
            return Err(damaged(&self.path(), format_args!("does not hold the {} rows that were written to it", self.file.rows)));
        }
        Ok(footer)
    }

    /// The row count in the footer, for an outside file whose Delta log does not give it.
    pub(in crate::storage) async fn count_rows(&self) -> Result<u32> {
        let rows = self.any_footer().await?.metadata().file_metadata().num_rows();
        rows.try_into().map_err(|_| error!(Limit, "{} has {rows} rows, and a file may have {}", self.path(), u32::MAX))
    }

    async fn any_footer(&self) -> Result<ArrowReaderMetadata> {
        let load = async {
            let reader = ParquetMetaDataReader::new()
                .with_page_index_policy(PageIndexPolicy::Optional)
                .with_prefetch_hint(Some(FOOTER_GUESS));
            let metadata = reader.load_and_finish(&mut self.clone(), self.file.bytes).await.map_err(|error| self.blame(error))?;
            let footer = match self.layout.foreign {
                Some(_) => Foreign::footer(Arc::new(metadata)),
                None => ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new()),
            };
            footer.map_err(|error| self.blame(error))
        };
        self.storage.cache.or_load(CacheKey::Footer(self.file.id), load).await
    }

    /// Some columns of some rows, which are in order.
    pub(in crate::storage) async fn rows(&self, columns: &[usize], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        match if self.is_small() { Some(self.keep(columns).await?) } else { self.cached(columns) } {
            Some(whole) => self.pick(whole, rows).await,
            None => self.ranges(columns, runs(rows)).await,
        }
    }

    /// Some rows, which are in order, out of whole columns.
    pub(in crate::storage) async fn pick(&self, whole: Vec<ArrayRef>, rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        if rows.len() == self.file.rows as usize {
            return Ok(whole);
        }
        aside_if_long(rows.len(), move || Ok(take_arrays(&whole, &UInt32Array::from(rows), None)?)).await
    }

    /// Whole columns, if all are cached.
    fn cached(&self, columns: &[usize]) -> Option<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.storage.cache.get(&CacheKey::Column(self.id(), column))).collect()
    }

    /// Whole columns, which stay cached.
    pub(in crate::storage) async fn keep(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let key = |column| CacheKey::Column(self.id(), column);
        let mut arrays: Vec<Option<ArrayRef>> = columns.iter().map(|&column| self.storage.cache.get(&key(column))).collect();
        let missing: Vec<usize> = (0..columns.len()).filter(|&at| arrays[at].is_none()).collect();
        let read = self.whole(&missing.iter().map(|&at| columns[at]).collect::<Vec<_>>()).await?;
        for (at, array) in missing.into_iter().zip(read) {
            arrays[at] = Some(self.storage.cache.put(key(columns[at]), array));
        }
        Ok(arrays.into_iter().flatten().collect())
    }

    /// Whole columns, which stay cached only if the file is small.
    pub(in crate::storage) async fn columns(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        match self.cached(columns) {
            Some(arrays) => Ok(arrays),
            None if self.is_small() => self.keep(columns).await,
            None => self.whole(columns).await,
        }
    }

    /// The last column of an append table.
    pub(in crate::storage) async fn stamps(&self) -> Result<ScalarBuffer<i64>> {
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

    pub(in crate::storage) async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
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
