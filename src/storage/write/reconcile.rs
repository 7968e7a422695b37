//! Compares incoming rows with a table, and writes what differs.
//!
//! The rows are sorted and taken a chunk at a time, so each lookup reads the next few pages of a sorted table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::{Chunks, Edit, Edited, duplicate_key, fill_table};
use crate::error::{Result, fail};
use crate::storage::read::{Reuse, live_rows, lookup};
use crate::storage::{Batches, Found, Io, Lanes, Table};
use crate::zset::{Flat, KeySet, columns_at, show_row, take_rows};

/// What becomes of a stored row that no incoming row matches.
pub(crate) enum Unmatched {
    Kept,
    Removed,
    /// Removed only if it is among these rows of each file. An incoming row that matches any other stored row is an error.
    RemovedAmong(Vec<RoaringBitmap>),
}

/// Writes `rows` over `stored`, and gives the table this key.
pub(crate) async fn reconcile(
    io: &Io,
    stored: &Table,
    key: Option<Vec<usize>>,
    rows: impl Into<Lanes>,
    unmatched: Unmatched,
) -> Result<Edited> {
    // Stored rows need not be unique under a new key, so they are then matched whole.
    let by = if stored.layout.key == key { stored.layout.identity() } else { stored.layout.columns() };
    let table = Arc::new(stored.with_key(key));
    if table.files.is_empty() {
        return fill_table(io, &table, rows.into()).await;
    }
    let (columns, mut chunks) = (table.layout.columns(), Chunks::new(io, &table.layout, rows.into().merged()));
    let (mut edit, mut matched) = (Edit::new(io, &table), vec![RoaringBitmap::new(); table.files.len()]);
    edit.open_feed();
    while let Some(chunk) = chunks.next().await? {
        let (keys, numbers) = KeySet::group(&columns_at(&chunk, &by), chunk.num_rows())?;
        let reuse = if matches!(unmatched, Unmatched::Removed) { Reuse::Unlikely } else { Reuse::Likely };
        let found = lookup(io, &table, &by, &keys, &columns, reuse, None).await;
        let Some(found) = chunks.unless_too_large(&chunk, found)? else { continue };
        if let Unmatched::RemovedAmong(stated) = &unmatched
            && let Some(row) = found.places.iter().position(|place| !stated[place.file as usize].contains(place.row))
        {
            let stored = show_row(&found.rows, &columns, row);
            fail!(
                Data,
                "{}: the table holds {stored}, which does not match the within predicate",
                duplicate_key(&found.rows, &by, row)
            );
        }
        let partners = pair(&numbers, keys.len(), &found, &mut matched);
        write_differences(&mut edit, &chunk, &found, &partners).await?;
    }
    for (file, matched) in matched.into_iter().enumerate() {
        match &unmatched {
            Unmatched::Kept => break,
            Unmatched::Removed => edit.remove_at(file, live_rows(io, &table, file).await? - matched).await?,
            Unmatched::RemovedAmong(stated) => edit.remove_at(file, &stated[file] - matched).await?,
        }
    }
    edit.finish().await
}

/// For each file of a merge table, the positions of the stored rows that have the keys of `rows`.
pub(crate) async fn places_of(io: &Io, table: &Table, mut rows: Batches) -> Result<Vec<RoaringBitmap>> {
    let (by, mut places) = (table.layout.identity(), vec![RoaringBitmap::new(); table.files.len()]);
    while let Some(batch) = rows.try_next().await? {
        for place in io.lookup(table, &by, &KeySet::new(&columns_at(&batch, &by), batch.num_rows())?, &[], None).await?.places {
            places[place.file as usize].insert(place.row);
        }
    }
    Ok(places)
}

/// Adds the rows that an append table lacks, ignoring stamps. Rows whose key is stored with other values go to `conflict`.
pub(crate) async fn append_missing(
    io: &Io,
    table: &Arc<Table>,
    rows: Batches,
    mut conflict: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<Edited> {
    if table.files.is_empty() {
        return fill_table(io, table, rows.into()).await;
    }
    let (columns, mut chunks) = (table.layout.visible_columns(), Chunks::new(io, &table.layout, rows));
    let by = table.layout.key.as_ref().unwrap_or(&columns);
    let (mut edit, mut matched) = (Edit::new(io, table), vec![RoaringBitmap::new(); table.files.len()]);
    while let Some(chunk) = chunks.next().await? {
        let (keys, numbers) = KeySet::group(&columns_at(&chunk, by), chunk.num_rows())?;
        let found = io.lookup(table, by, &keys, &columns, None).await;
        let Some(found) = chunks.unless_too_large(&chunk, found)? else { continue };
        let (partners, visible) = (pair(&numbers, keys.len(), &found, &mut matched), chunk.project(&columns)?);
        let (new, changed): (Vec<_>, _) =
            differing(&visible, &found, &partners)?.into_iter().partition(|&row| partners[row as usize].is_none());
        if !changed.is_empty() {
            conflict(take_rows(&visible, changed)?)?;
        }
        edit.add(take_rows(&chunk, new)?, |_| false).await?;
    }
    edit.finish().await
}

/// Gives each incoming row a stored row of its key that no other has taken, if there is one.
fn pair(numbers: &[u32], keys: usize, found: &Found, matched: &mut [RoaringBitmap]) -> Vec<Option<u32>> {
    // A linked list for each key.
    let (mut first, mut next) = (vec![None; keys], vec![None; found.len()]);
    for (at, place) in found.places.iter().enumerate().rev() {
        if !matched[place.file as usize].contains(place.row) {
            next[at] = first[found.keys[at] as usize].replace(at as u32);
        }
    }
    let take_partner = |&number: &u32| {
        let at = first[number as usize]?;
        first[number as usize] = next[at as usize];
        let place = found.places[at as usize];
        matched[place.file as usize].insert(place.row);
        Some(at)
    };
    numbers.iter().map(take_partner).collect()
}

/// The incoming rows that have no partner, or one with other values.
fn differing(chunk: &RecordBatch, found: &Found, partners: &[Option<u32>]) -> Result<Vec<u32>> {
    let (incoming, stored) = (Flat::new(chunk.columns())?, Flat::new(found.rows.columns())?);
    let differs = |&row: &u32| partners[row as usize].is_none_or(|at| !incoming.is_equal(row as usize, &stored, at as usize));
    Ok((0..chunk.num_rows() as u32).filter(differs).collect())
}

async fn write_differences(edit: &mut Edit, chunk: &RecordBatch, found: &Found, partners: &[Option<u32>]) -> Result<()> {
    let added = differing(chunk, found, partners)?;
    let replaced: Vec<_> = added.iter().filter_map(|&row| partners[row as usize]).collect();
    edit.remove(&found.take(&replaced)?, |_| true).await?;
    edit.add(take_rows(chunk, added.iter().copied())?, |at| partners[added[at] as usize].is_some()).await
}
