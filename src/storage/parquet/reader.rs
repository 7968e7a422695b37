//! One Parquet file as it is read: its bytes and its footer.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use uuid::Uuid;

use crate::error::{Error, Result, error};
use crate::storage::cache::Cache;
use crate::storage::log::{damaged, read_ranges};
use crate::storage::outside::Foreign;
use crate::storage::{CacheKey, File, Layout, Storage};

/// A file of at most this many rows is one page, so it is always read and cached whole.
pub(in crate::storage) const SMALL_ROWS: u32 = 8192;
/// The rows of a page in a larger data file. Fetching one row decodes this many.
pub(in crate::storage) const PAGE_ROWS: u32 = 1024;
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
        self.file.rows <= SMALL_ROWS
    }

    pub(in crate::storage) fn path(&self) -> String {
        self.file.foreign.as_ref().map_or_else(|| self.layout.path(&self.file.name()), |file| file.path.to_string())
    }

    pub(in crate::storage) fn cache(&self) -> &Cache {
        self.storage.cache_of(&self.file)
    }

    /// The id under which the file's columns are cached.
    pub(in crate::storage) fn id(&self) -> Uuid {
        self.layout.cached_as(&self.file)
    }

    pub(in crate::storage) async fn footer(&self) -> Result<ArrowReaderMetadata> {
        let footer = self.any_footer().await?;
        let groups = footer.metadata().row_groups().iter().map(|group| u32::try_from(group.num_rows()).ok().map(u64::from));
        if groups.sum::<Option<u64>>() != Some(self.file.rows.into()) {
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
        let load = || async {
            // The page index is many times the size of the rest, and is read a column chunk at a time.
            let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(self.tail().await?.len()));
            let metadata = reader.load_and_finish(&mut self.clone(), self.file.bytes).await.map_err(|error| self.blame(error))?;
            let footer = match self.layout.foreign {
                Some(_) => Foreign::footer(Arc::new(metadata)),
                None => ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new()),
            };
            footer.map_err(|error| self.blame(error))
        };
        self.cache().or_load(CacheKey::Footer(self.file.id), load).await
    }

    pub(in crate::storage) fn blame(&self, error: ParquetError) -> Error {
        match Error::inside(&error) {
            Some(ours) => ours,
            None if matches!(error, ParquetError::NYI(_)) => Error::from(error).within(self.path()),
            None => damaged(&self.path(), format_args!("cannot be read ({error})")),
        }
    }

    pub(super) async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(vec![]);
        }
        let path = self.path();
        let Some(foreign) = &self.layout.foreign else {
            return match self.storage.read_ranges(&path, ranges).await? {
                Some(parts) => Ok(parts),
                None => Err(Box::pin(self.storage.absence(&path)).await),
            };
        };
        self.storage.meter.bytes_read.add(ranges.iter().map(|range| range.end - range.start).sum());
        match read_ranges(&*foreign.objects, &path, ranges).await? {
            Some(parts) => Ok(parts),
            None => Err(Box::pin(foreign.absence(&self.file)).await.within(path)),
        }
    }
}

fn external(error: impl Into<Error>) -> ParquetError {
    ParquetError::External(Box::new(error.into()))
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        async move { Ok(self.parts(&[range]).await.map_err(external)?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        async move { self.parts(&ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        async move { Ok(self.footer().await.map_err(external)?.metadata().clone()) }.boxed()
    }
}
