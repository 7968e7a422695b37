//! Reads and checks rows whose files and positions are known.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use super::Found;
use super::lookup::RowAddress;
use crate::error::Result;
use crate::storage::{Batches, CacheKey, DataFile, Io, Layout, PAGE_ROWS, ROW_GROUP_ROWS, Reader, Storage, Table};
use crate::task::{blocking, cores};
use crate::zset::{Flat, batch, take_rows};

impl Storage {
    /// The positions of a file's rows that are not deleted.
    pub(in crate::storage) async fn live(self: &Arc<Self>, layout: &Layout, file: &DataFile) -> Result<RoaringBitmap> {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..file.file.rows);
        Ok(rows - &*self.deleted(layout, file).await?)
    }
}

pub(in crate::storage) async fn live_rows(io: &Io, table: &Table, file: usize) -> Result<RoaringBitmap> {
    io.storage.live(&table.layout, &table.files[file]).await
}

/// Whole rows of one file, in order, about a row group at a time.
pub(in crate::storage) fn rows_at(
    io: &Io,
    table: &Table,
    file: usize,
    rows: RoaringBitmap,
) -> impl Stream<Item = Result<Found>> + Unpin + use<> {
    let (io, reader) = (io.clone(), Reader::new(&io.storage, &table.layout, &table.files[file].file));
    let read = move |rows: Vec<u32>| {
        io.count_read(rows.len());
        let (reader, places) = (reader.clone(), rows.iter().map(|&row| RowAddress { file: file as u32, row }).collect());
        async move {
            let (len, arrays) = (rows.len(), reader.rows(&reader.layout.columns(), rows).await?);
            Ok(Found { rows: batch(&reader.layout.schema, arrays, len)?, places, keys: vec![0; len] })
        }
    };
    stream::iter(rows).chunks(ROW_GROUP_ROWS).map(read).buffered(2)
}

pub(in crate::storage) fn scan_rows(io: &Io, table: &Table) -> Batches {
    let shared = Arc::new((io.clone(), table.clone()));
    let read = move |file: usize| {
        let shared = shared.clone();
        async move {
            let (io, table) = &*shared;
            Result::<_>::Ok(rows_at(io, table, file, live_rows(io, table, file).await?).map_ok(|found| found.rows))
        }
    };
    stream::iter(0..table.files.len()).then(read).try_flatten().boxed()
}

/// The first of `rows` that differs from the row stored at its address in `places`, which come from a lookup.
///
/// Reading a whole row takes a page of each column, so a warm run compares cached 64-bit row hashes where that pays.
pub(in crate::storage) async fn first_unlike(
    io: &Io,
    table: &Table,
    places: &[RowAddress],
    rows: &RecordBatch,
) -> Result<Option<usize>> {
    let keeps_hashes = io.is_warm && io.storage.cache.has_room_for(table.rows() * size_of::<u64>() as u64);
    let (mut checks, mut end) = (Vec::new(), 0);
    for places in places.chunk_by(|a, b| a.file == b.file) {
        let (reader, start) = (Reader::new(&io.storage, &table.layout, &table.files[places[0].file as usize].file), end);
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

impl Reader {
    /// Whether to hash the file's rows. That decodes all of it, so it waits until checks have touched half its count of pages.
    fn hashes_pay(&self, places: &[RowAddress]) -> bool {
        let (cache, key) = (&self.storage.cache, CacheKey::PagesChecked(self.file.id));
        let pages = cache.get(&key).unwrap_or(0) + places.chunk_by(|a, b| a.row / PAGE_ROWS == b.row / PAGE_ROWS).count();
        let pays = 2 * pages >= (self.file.rows / PAGE_ROWS) as usize
            || cache.get::<ArrayRef>(&CacheKey::RowHashes(self.id())).is_some();
        cache.put(key, if pays { 0 } else { pages });
        pays
    }

    async fn row_hashes(&self) -> Result<ArrayRef> {
        let (key, len) = (CacheKey::RowHashes(self.id()), self.file.rows as usize);
        let hash = async {
            let mut hashes = Vec::with_capacity(len);
            for start in (0..len).step_by(ROW_GROUP_ROWS) {
                let rows = start..len.min(start + ROW_GROUP_ROWS);
                let columns = self.ranges(&self.layout.columns(), vec![rows.clone()]).await?;
                hashes.extend(blocking(move || Ok(Flat::new(&columns)?.hashes(rows.len()))).await?);
            }
            Ok(Arc::new(UInt64Array::from(hashes)) as ArrayRef)
        };
        self.storage.cache.or_load(key, hash).await
    }
}
