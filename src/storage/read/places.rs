//! Reads and checks rows whose files and positions are known.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use futures::future::Either;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use super::Found;
use super::lookup::RowAddress;
use crate::error::Result;
use crate::storage::{Batches, CacheKey, DataFile, Io, Layout, PAGE_ROWS, Reader, Storage, Table, is_large};
use crate::task::{alongside, aside_if_long, cores};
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

/// Whole rows of one file, in order, a piece at a time.
pub(in crate::storage) fn rows_at(io: &Io, table: &Table, file: usize, rows: RoaringBitmap) -> BoxStream<'static, Result<Found>> {
    let (io, reader) = (io.clone(), Reader::new(&io.storage, &table.layout, &table.files[file].file));
    let sizing = reader.clone();
    let read = move |rows: Vec<u32>| {
        io.count_read(rows.len());
        let (reader, places) = (reader.clone(), rows.iter().map(|&row| RowAddress { file: file as u32, row }).collect());
        async move {
            let (len, arrays) = (rows.len(), reader.rows(&reader.layout.columns(), &rows).await?);
            Ok(Found { rows: batch(&reader.layout.schema, arrays, len)?, places, keys: vec![0; len] })
        }
    };
    let open = async move {
        let at_once = if rows.is_empty() { 1 } else { sizing.piece_rows(&sizing.layout.columns()).await? };
        Result::<_>::Ok(stream::iter(rows).chunks(at_once).map(read).buffered(2))
    };
    stream::once(open).try_flatten().boxed()
}

pub(in crate::storage) fn scan_rows(io: &Io, table: &Table) -> Batches {
    const FILES_AT_ONCE: usize = 8;
    let shared = Arc::new((io.clone(), table.clone()));
    let read = move |file: usize| {
        let (is_held, shared) = (shared.1.files[file].file.held.is_some(), shared.clone());
        let read = async move {
            let (io, table) = &*shared;
            let mut rows = rows_at(io, table, file, live_rows(io, table, file).await?).map_ok(|found| found.rows);
            // Small files are read ahead, several at a time.
            let first = if table.files[file].file.rows <= PAGE_ROWS && !is_large(table.files[file].file.bytes) {
                rows.next().await
            } else {
                None
            };
            Ok(stream::iter(first).chain(rows))
        };
        // A read that only its consumer polled could stall while it held a load of the cache that the consumer needs.
        if is_held { Either::Left(read) } else { Either::Right(alongside(read)) }
    };
    stream::iter(0..table.files.len()).map(read).buffered(FILES_AT_ONCE).try_flatten().boxed()
}

/// The first of `rows` that differs from the row stored at its address in `places`, which come from a lookup.
pub(in crate::storage) async fn first_unlike(
    io: &Io,
    table: &Table,
    places: &[RowAddress],
    rows: &RecordBatch,
) -> Result<Option<usize>> {
    let (mut checks, mut end) = (Vec::new(), 0);
    for places in places.chunk_by(|a, b| a.file == b.file) {
        let reader = Reader::new(&io.storage, &table.layout, &table.files[places[0].file as usize].file);
        for (blocks, positions) in reader.by_blocks(&Vec::from_iter(places.iter().map(|place| place.row))) {
            let (reader, start) = (reader.clone(), end);
            end += positions.len();
            checks.push(async move {
                let claimed = Flat::new(take_rows(rows, start as u32..end as u32)?.columns())?;
                Result::<_>::Ok(reader.first_unlike(&blocks, &positions, claimed).await?.map(|row| start + row))
            });
        }
    }
    let unlike: Vec<_> = stream::iter(checks).buffered(2 * cores()).try_collect().await?;
    Ok(unlike.into_iter().flatten().next())
}

impl Reader {
    /// Reading a whole row takes a page of each column. So where a change is dense, the blocks' rows are hashed, and the next
    /// change to them compares the cached hashes.
    async fn first_unlike(&self, blocks: &[u32], rows: &[u32], claimed: Flat) -> Result<Option<usize>> {
        const DENSE: usize = 4;
        let (cache, columns, each) = (&self.storage.cache, self.layout.columns(), self.block_rows());
        let key = |at: usize| CacheKey::RowHashes(self.id(), blocks[at]);
        let mut hashes: Vec<Option<ArrayRef>> = (0..blocks.len()).map(|at| cache.get(&key(at))).collect();
        let missing = Vec::from_iter((0..blocks.len()).filter(|&at| hashes[at].is_none()));
        if self.is_small() || rows.len() < DENSE * missing.len() || !self.is_narrow(&columns).await? {
            let stored = Flat::new(&self.rows(&columns, rows).await?)?;
            return Ok((0..rows.len()).find(|&row| !stored.is_equal(row, &claimed, row)));
        }
        let decoded = self.blocks(&columns, missing.iter().map(|&at| blocks[at]).collect(), false).await?.columns;
        let (count, hash) = (missing.len(), move |at: usize| {
            let values = Vec::from_iter(decoded.iter().map(|blocks| blocks[at].values.clone()));
            Ok(Arc::new(UInt64Array::from(Flat::new(&values)?.hashes(values[0].len()))) as ArrayRef)
        });
        let hashed = aside_if_long(count * each as usize, move || (0..count).map(hash).collect::<Result<Vec<_>>>());
        for (at, block) in missing.into_iter().zip(hashed.await?) {
            hashes[at] = Some(cache.put(key(at), block));
        }
        let of_blocks = rows.chunk_by(|a, b| a / each == b / each).zip(hashes.iter().flatten());
        let stored = of_blocks
            .flat_map(|(rows, block)| rows.iter().map(|row| block.as_primitive::<UInt64Type>().value((row % each) as usize)));
        Ok(stored.zip(claimed.hashes(rows.len())).position(|(stored, claimed)| stored != claimed))
    }
}
