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

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::ahead::REQUESTS_AT_ONCE;
use super::search::Search;
use crate::error::Result;
use crate::storage::{Io, SMALL_ROWS, Table};
use crate::task::{alongside, cores};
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
    let search = Arc::new(Search::new(io, table, (by, keys), wanted, reuse, quota.map(|quota| quota.per_key))?);
    let files = table.files.iter().enumerate().filter(|(_, file)| search.may_find(file));
    let files = Vec::from_iter(files.map(|(position, file)| (position, file.clone())));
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
