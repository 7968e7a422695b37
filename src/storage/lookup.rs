//! The hot path: the rows of a table whose columns hold some keys, with no scan.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::io::Io;
use super::search::Search;
use super::table::Table;
use crate::error::Result;
use crate::task::cores;
use crate::zset::{KeySet, bytes_of, concat, take_rows};

/// Where a row is stored: its file's position in the table, and its own in the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(super) file: u32,
    pub(super) row: u32,
}

/// Lets a lookup stop short once it has some rows of a key.
pub(crate) struct Quota {
    pub(crate) per_key: usize,
    was_reached: AtomicBool,
}

impl Quota {
    pub(crate) fn new(per_key: usize) -> Self {
        Self { per_key, was_reached: AtomicBool::new(false) }
    }

    /// Takes note that some key has this many rows.
    pub(crate) fn note(&self, rows: usize) {
        self.was_reached.fetch_or(rows >= self.per_key, Ordering::Relaxed);
    }

    /// If not, no row was left out.
    pub(crate) fn was_reached(&self) -> bool {
        self.was_reached.load(Ordering::Relaxed)
    }
}

pub(crate) struct Found {
    pub(crate) rows: RecordBatch,
    pub(super) places: Vec<Place>,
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

impl Io {
    /// The `wanted` columns of the rows whose columns `by` hold one of the keys.
    pub(crate) async fn lookup(&self, table: &Table, by: &[usize], keys: &KeySet, wanted: &[usize]) -> Result<Found> {
        self.lookup_some(table, by, keys, wanted, None).await
    }

    /// A lookup that takes no more than its quota of each key's rows from any file.
    pub(crate) async fn lookup_some(
        &self,
        table: &Table,
        by: &[usize],
        keys: &KeySet,
        wanted: &[usize],
        quota: Option<&Quota>,
    ) -> Result<Found> {
        let search = Search::new(self, table, by, keys, wanted, quota.map(|quota| quota.per_key))?;
        let search = if self.is_warm { search.warm(table) } else { search };
        self.search(search, table, wanted, quota).await
    }

    /// A lookup that is one step of a pass over the whole table, and so not worth an index.
    pub(super) async fn lookup_once(&self, table: &Table, by: &[usize], keys: &KeySet, wanted: &[usize]) -> Result<Found> {
        self.search(Search::new(self, table, by, keys, wanted, None)?, table, wanted, None).await
    }

    async fn search(&self, search: Search, table: &Table, wanted: &[usize], quota: Option<&Quota>) -> Result<Found> {
        let (search, files) = (Arc::new(search), table.files.clone().into_iter().enumerate());
        let searches: Vec<_> = files.map(|(position, file)| search.clone().file(position, file)).collect();
        let mut searches = stream::iter(searches).buffered(2 * cores());
        let (mut batches, mut places, mut keys, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
        while let Some(searched) = searches.try_next().await? {
            let Some((found, most)) = searched else { continue };
            quota.inspect(|quota| quota.note(most));
            bytes += bytes_of(&found.rows) + size_of_val(found.places.as_slice());
            self.admit(bytes)?;
            batches.push(found.rows);
            places.extend(found.places);
            keys.extend(found.keys);
        }
        self.count_read(places.len());
        Ok(Found { rows: concat(&Arc::new(table.schema().project(wanted)?), batches)?, places, keys })
    }
}
