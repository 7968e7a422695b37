//! The hot path: the rows of a table whose columns hold some keys, with no scan.
//!
//! It rests on three things:
//!
//! - A data file never changes, so its bounds, its indexes and its decoded blocks stay right for as long as they are kept.
//! - A deleted row is only marked in its file's deletion vector, which is applied after the search.
//! - A hash only proposes a row. The row's key is compared before it is returned.
//!
//! Say an order's line items are wanted, for `order_id = 42`, from a table of two files that is sorted by that. The log gives the
//! first file's bounds as 100 to 900, so it is not opened. In the second, the page index admits 42 on one page: that page of
//! `order_id` is searched, and rows 7 and 8 match. The deletion vector holds row 7, so only the page with row 8 of each wanted
//! column is fetched. To find them by `part_id`, one block of each file's stored index would give the rows. [`Search`] does this
//! for each file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::ahead::REQUESTS_AT_ONCE;
use super::point::Hits;
use super::search::Search;
use crate::error::Result;
use crate::storage::{DataFile, Io, SMALL_ROWS, Storage, Table};
use crate::task::{alongside, cores};
use crate::zset::{KeySet, batch, bytes_of, concat, take_rows};

/// Where a row is stored: its file's position in the table, and its own in the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowAddress {
    pub(in crate::storage) file: u32,
    pub(in crate::storage) row: u32,
}

/// Lets a lookup leave out a key's further rows once it has this many, and records whether any key had.
pub(crate) struct Quota {
    pub(crate) per_key: usize,
    was_reached: AtomicBool,
}

impl Quota {
    pub(crate) fn new(per_key: usize) -> Self {
        Self { per_key, was_reached: AtomicBool::new(false) }
    }

    /// Records that some key has this many rows.
    pub(crate) fn note(&self, rows: usize) {
        self.was_reached.fetch_or(rows >= self.per_key, Ordering::Relaxed);
    }

    /// Whether some key reached the cap. If none did, no row was left out.
    pub(crate) fn was_reached(&self) -> bool {
        self.was_reached.load(Ordering::Relaxed)
    }
}

pub(crate) struct Found {
    pub(crate) rows: RecordBatch,
    pub(in crate::storage) places: Vec<RowAddress>,
    /// The number of each row's key.
    pub(crate) keys: Vec<u32>,
}

impl Found {
    pub(crate) fn none(schema: &SchemaRef) -> Self {
        Self { rows: RecordBatch::new_empty(schema.clone()), places: vec![], keys: vec![] }
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            rows: take_rows(&self.rows, rows.iter().copied())?,
            places: rows.iter().map(|&row| self.places[row as usize]).collect(),
            keys: rows.iter().map(|&row| self.keys[row as usize]).collect(),
        })
    }
}

/// Whether later lookups are expected to go the same way.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::storage) enum Reuse {
    Likely,
    /// As in one step of a pass over the whole table, which is worth neither an index nor room in the cache.
    Unlikely,
}

pub(in crate::storage) async fn lookup(
    io: &Io,
    table: &Table,
    by: &[usize],
    keys: &KeySet,
    wanted: &[usize],
    reuse: Reuse,
    quota: Option<&Quota>,
) -> Result<Found> {
    if let Some(Hits { columns, rows }) = quota.is_none().then(|| io.storage.seek(table, by, keys.columns(), wanted)).flatten() {
        let (places, keys): (Vec<_>, _) = rows.into_iter().unzip();
        io.count_read(places.len());
        return Ok(Found { rows: batch(&Arc::new(table.schema().project(wanted)?), columns, places.len())?, places, keys });
    }
    Box::pin(search(io, table, (by, keys), wanted, reuse, quota)).await
}

impl Storage {
    /// The visible columns of the row with one key of the table, or of none, if the cache has all that it takes to find that.
    pub(crate) fn row_at_hand(&self, table: &Table, key: &[ArrayRef]) -> Option<Vec<ArrayRef>> {
        self.seek(table, table.layout.key.as_ref()?, key, &table.layout.visible_columns()).map(|hits| hits.columns)
    }
}

async fn search(
    io: &Io,
    table: &Table,
    (by, keys): (&[usize], &KeySet),
    wanted: &[usize],
    reuse: Reuse,
    quota: Option<&Quota>,
) -> Result<Found> {
    let search_for = |keys: &KeySet| Search::new(io, table, (by, keys), wanted, reuse, quota.map(|quota| quota.per_key));
    let search = search_for(keys)?;
    let files = table.files.iter().enumerate().filter(|(_, file)| search.may_find(file));
    let mut files = Vec::from_iter(files.map(|(position, file)| (position, file.clone())));
    // One file often fills the quota of most keys, so that only the rest have to be sought in the others.
    let largest = (0..files.len()).max_by_key(|&at| files[at].1.file.rows).filter(|_| files.len() > 1 && !search.is_light());
    let found = if let Some((quota, largest)) = quota.zip(largest) {
        let (mut found, mut counts) =
            (search_files(io, search, vec![files.remove(largest)], Some(quota)).await?, vec![0; keys.len()]);
        found.iter().flat_map(|found| &found.keys).for_each(|&key| counts[key as usize] += 1);
        let open = Vec::from_iter((0..keys.len() as u32).filter(|&key| counts[key as usize] < quota.per_key));
        let search = search_for(&keys.filter(|key| counts[key] < quota.per_key)?)?;
        files.retain(|(_, file)| search.may_find(file));
        for mut more in search_files(io, search, files, Some(quota)).await? {
            more.keys.iter_mut().for_each(|key| *key = open[*key as usize]);
            found.push(more);
        }
        found.sort_by_key(|found| found.places.first().map(|place| place.file));
        found
    } else {
        search_files(io, search, files, quota).await?
    };
    let (mut batches, mut places, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for found in found {
        batches.push(found.rows);
        places.extend(found.places);
        keys.extend(found.keys);
    }
    io.count_read(places.len());
    Ok(Found { rows: concat(&Arc::new(table.schema().project(wanted)?), batches)?, places, keys })
}

/// The matches in each of these files that has any. A file comes with its position in its table.
async fn search_files(io: &Io, search: Search, files: Vec<(usize, Arc<DataFile>)>, quota: Option<&Quota>) -> Result<Vec<Found>> {
    let search = Arc::new(search);
    // Searches of several large files are spread over the runtime's threads. For fewer, that costs more than it saves.
    let is_spread = files.iter().filter(|(_, file)| file.file.rows > SMALL_ROWS).count() > 2;
    let searches = Vec::from_iter(files.into_iter().map(|(position, file)| {
        let (search, is_spread) = (search.clone(), is_spread && file.file.rows > SMALL_ROWS);
        async move {
            let search = search.file(position, file).boxed();
            if is_spread { alongside(search).await } else { search.await }
        }
    }));
    let at_once = if search.is_light() { REQUESTS_AT_ONCE } else { 2 * cores() };
    let mut searches = stream::iter(searches).buffered(at_once);
    let (mut all, mut bytes) = (Vec::new(), 0);
    while let Some(searched) = searches.try_next().await? {
        let Some((found, most)) = searched else { continue };
        quota.inspect(|quota| quota.note(most));
        bytes += bytes_of(&found.rows) + size_of_val(found.places.as_slice());
        io.admit(bytes)?;
        all.push(found);
    }
    Ok(all)
}
