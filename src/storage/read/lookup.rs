//! The hot path: the rows of a table whose columns hold some keys, with no scan.
//!
//! It rests on three things:
//!
//! - A data file never changes, so its bounds, its index and its decoded columns stay right for as long as they are cached.
//! - A deleted row is only marked in its file's deletion vector, which is applied after the index.
//! - A hash only proposes a row. The row's key is compared before it is returned.
//!
//! Say an order's line items are wanted, for `order_id = 42`, from a table of three files. The log gives the first file's bounds
//! as 100 to 900, so it is not opened. In the second, the page index admits 42 on one page: that page of `order_id` is read and
//! hashed, and rows 7 and 8 match. The deletion vector holds row 7, so only row 8 of the wanted columns is fetched. The third
//! file has an index in the cache, and one probe shows that it lacks the key. [`Search`] does this for each file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::search::Search;
use crate::error::Result;
use crate::storage::{Io, Table};
use crate::task::cores;
use crate::zset::{KeySet, bytes_of, concat, take_rows};

/// Where a row is stored: its file's position in the table, and its own in the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowAddress {
    pub(in crate::storage) file: u32,
    pub(in crate::storage) row: u32,
}

/// Caps the rows that a lookup takes for each key from each file, and records whether the cap was reached.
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

pub(in crate::storage) async fn lookup(
    io: &Io,
    table: &Table,
    by: &[usize],
    keys: &KeySet,
    wanted: &[usize],
    quota: Option<&Quota>,
) -> Result<Found> {
    let search = Search::new(io, table, by, keys, wanted, quota.map(|quota| quota.per_key))?;
    let search = if io.is_warm { search.warm(table) } else { search };
    search_files(io, search, table, wanted, quota).await
}

/// A lookup that is one step of a pass over the whole table, and so not worth an index.
pub(in crate::storage) async fn lookup_once(
    io: &Io,
    table: &Table,
    by: &[usize],
    keys: &KeySet,
    wanted: &[usize],
) -> Result<Found> {
    search_files(io, Search::new(io, table, by, keys, wanted, None)?, table, wanted, None).await
}

async fn search_files(io: &Io, search: Search, table: &Table, wanted: &[usize], quota: Option<&Quota>) -> Result<Found> {
    let (search, files) = (Arc::new(search), table.files.clone().into_iter().enumerate());
    let searches: Vec<_> = files.map(|(position, file)| search.clone().file(position, file)).collect();
    let mut searches = stream::iter(searches).buffered(2 * cores());
    let (mut batches, mut places, mut keys, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    while let Some(searched) = searches.try_next().await? {
        let Some((found, most)) = searched else { continue };
        quota.inspect(|quota| quota.note(most));
        bytes += bytes_of(&found.rows) + size_of_val(found.places.as_slice());
        io.admit(bytes)?;
        batches.push(found.rows);
        places.extend(found.places);
        keys.extend(found.keys);
    }
    io.count_read(places.len());
    Ok(Found { rows: concat(&Arc::new(table.schema().project(wanted)?), batches)?, places, keys })
}
