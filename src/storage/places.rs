//! Reads and checks rows whose places are known.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use super::Batches;
use super::cache::Key;
use super::file::DataFile;
use super::io::{Io, Storage};
use super::layout::Layout;
use super::lookup::{Found, Place};
use super::read::{PAGE_ROWS, ROW_GROUP_ROWS, Reader};
use super::table::Table;
use crate::error::Result;
use crate::task::{blocking, cores};
use crate::zset::{Flat, batch, take_rows};

impl Storage {
    /// The positions of a file's rows that are not deleted.
    pub(super) async fn live(self: &Arc<Self>, layout: &Layout, file: &DataFile) -> Result<RoaringBitmap> {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..file.file.rows);
        Ok(rows - &*self.deleted(layout, file).await?)
    }
}

impl Io {
    pub(super) async fn live(&self, table: &Table, file: usize) -> Result<RoaringBitmap> {
        self.storage.live(&table.layout, &table.files[file]).await
    }

    /// Whole rows of one file, in order, about a row group at a time.
    pub(super) fn rows_at(
        &self,
        table: &Table,
        file: usize,
        rows: RoaringBitmap,
    ) -> impl Stream<Item = Result<Found>> + Unpin + use<> {
        let (io, reader) = (self.clone(), Reader::new(&self.storage, &table.layout, &table.files[file].file));
        let read = move |rows: Vec<u32>| {
            io.count_read(rows.len());
            let (reader, places) = (reader.clone(), rows.iter().map(|&row| Place { file: file as u32, row }).collect());
            async move {
                let (len, arrays) = (rows.len(), reader.rows(&reader.layout.columns(), rows).await?);
                Ok(Found { rows: batch(&reader.layout.schema, arrays, len)?, places, keys: vec![0; len] })
            }
        };
        stream::iter(rows).chunks(ROW_GROUP_ROWS).map(read).buffered(2)
    }

    /// All of a table's rows.
    pub(crate) fn stream(&self, table: &Table) -> Batches {
        let shared = Arc::new((self.clone(), table.clone()));
        let read = move |file: usize| {
            let shared = shared.clone();
            async move {
                let (io, table) = &*shared;
                Result::<_>::Ok(io.rows_at(table, file, io.live(table, file).await?).map_ok(|found| found.rows))
            }
        };
        stream::iter(0..table.files.len()).then(read).try_flatten().boxed()
    }

    /// The first of some rows that differs from the one stored in its place. The places are as a lookup gave them.
    ///
    /// A whole row lies on a page of each column, so a warm run compares 64-bit hashes of the rows where that pays.
    pub(super) async fn first_unlike(&self, table: &Table, places: &[Place], rows: &RecordBatch) -> Result<Option<usize>> {
        let keeps_hashes = self.is_warm && self.storage.cache.has_room_for(table.rows() * size_of::<u64>() as u64);
        let (mut checks, mut end) = (Vec::new(), 0);
        for places in places.chunk_by(|a, b| a.file == b.file) {
            let (reader, start) = (Reader::new(&self.storage, &table.layout, &table.files[places[0].file as usize].file), end);
            end += places.len();
            checks.push(async move {
                let (claimed, columns) = (take_rows(rows, start as u32..end as u32)?, table.layout.columns());
                let (claimed, positions) = (Flat::new(claimed.columns())?, places.iter().map(|place| place.row));
                let unlike = if keeps_hashes && !reader.is_small() && reader.hashes_pay(places) {
                    let stored = reader.row_hashes().await?;
                    let stored = positions.map(|row| stored.as_primitive::<UInt64Type>().value(row as usize));
                    stored.zip(claimed.hashes(places.len())).position(|(stored, claimed)| stored != claimed)
                } else {
                    let is_equal = Flat::new(&reader.rows(&columns, positions.collect()).await?)?.equality(&claimed)?;
                    (0..places.len()).find(|&row| !is_equal(row, row))
                };
                Result::<_>::Ok(unlike.map(|row| start + row))
            });
        }
        let unlike: Vec<_> = stream::iter(checks).buffered(2 * cores()).try_collect().await?;
        Ok(unlike.into_iter().flatten().next())
    }
}

impl Reader {
    /// Hashing a file decodes all of it, so that waits until checks would have read half as many pages one by one.
    fn hashes_pay(&self, places: &[Place]) -> bool {
        let (cache, key) = (&self.storage.cache, Key::PagesChecked(self.file.id));
        let pages = cache.get(&key).unwrap_or(0) + places.chunk_by(|a, b| a.row / PAGE_ROWS == b.row / PAGE_ROWS).count();
        let pays =
            2 * pages >= (self.file.rows / PAGE_ROWS) as usize || cache.get::<ArrayRef>(&Key::RowHashes(self.id())).is_some();
        cache.put(key, if pays { 0 } else { pages });
        pays
    }

    async fn row_hashes(&self) -> Result<ArrayRef> {
        let (key, len) = (Key::RowHashes(self.id()), self.file.rows as usize);
        if let Some(hashes) = self.storage.cache.get(&key) {
            return Ok(hashes);
        }
        let mut hashes = Vec::with_capacity(len);
        for start in (0..len).step_by(ROW_GROUP_ROWS) {
            let rows = start..len.min(start + ROW_GROUP_ROWS);
            let columns = self.ranges(&self.layout.columns(), vec![rows.clone()]).await?;
            hashes.extend(blocking(move || Ok(Flat::new(&columns)?.hashes(rows.len()))).await?);
        }
        Ok(self.storage.cache.put(key, Arc::new(UInt64Array::from(hashes)) as ArrayRef))
    }
}
