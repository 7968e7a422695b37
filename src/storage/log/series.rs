//! Numbered files with no gap, of which the oldest can be deleted.
//!
//! A deleted number is free again, so a process that has fallen behind could take it, or read what another has put there.
//! Files are therefore deleted a block at a time, from the first, and each block first gets a permanent tombstone. Whatever
//! is read or created at a number counts only if its block has no tombstone *afterwards*.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::encode;
use crate::error::Result;
use crate::storage::Storage;
use crate::storage::store::Durability;

/// The files under one tombstone. It is small in tests, so that a short simulation passes through many blocks.
pub(super) const BLOCK: u64 = if cfg!(test) { 4 } else { 100 };

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tombstone {
    /// The ids of the block's records, in order, for a writer that was slow to learn whether it had committed.
    pub(super) ids: Vec<Uuid>,
}

pub(super) struct NumberedFiles {
    pub(super) storage: Arc<Storage>,
    pub(super) folder: String,
}

impl NumberedFiles {
    pub(super) fn path(&self, number: u64) -> String {
        format!("{}/{number:020}.json", self.folder)
    }

    /// A tombstone is named by the last number of its block.
    pub(super) fn tombstone_path(&self, number: u64) -> String {
        format!("{}/deleted/{:020}.json", self.folder, number.next_multiple_of(BLOCK))
    }

    pub(super) async fn tombstone(&self, number: u64) -> Result<Option<Tombstone>> {
        self.storage.read_document(&self.tombstone_path(number)).await
    }

    /// The first number that has no tombstone.
    pub(super) async fn first_kept(&self) -> Result<u64> {
        Ok(last_after(0, |blocks| self.holds(self.tombstone_path(blocks * BLOCK))).await? * BLOCK + 1)
    }

    /// The last number in the series, given that it is at least `last`. Finding it takes a few dozen probes at most.
    pub(super) async fn last(&self, mut last: u64) -> Result<u64> {
        loop {
            last = last_after(last, |number| self.holds(self.path(number))).await?;
            if self.tombstone(last + 1).await?.is_none() {
                return Ok(last);
            }
            last = self.first_kept().await?;
        }
    }

    pub(super) async fn holds(&self, path: String) -> Result<bool> {
        Ok(self.storage.catalog.read(&path).await?.is_some())
    }

    /// Tombstones and deletes a number's block. All earlier blocks must have tombstones, and a later number must exist.
    pub(super) async fn bury(&self, number: u64, tombstone: &Tombstone) -> Result<()> {
        self.storage.catalog.create(&self.tombstone_path(number), encode(tombstone)?, Durability::After(vec![])).await?;
        let last = number.next_multiple_of(BLOCK);
        self.storage.catalog.delete((last + 1 - BLOCK..=last).map(|number| self.path(number)).collect()).await
    }

    /// Deletes the files that a crash or a slow writer has left under a tombstone, and returns how many.
    pub(super) async fn sweep(&self) -> Result<u64> {
        let first = self.first_kept().await?;
        if first == 1 {
            return Ok(0);
        }
        // The writer of the tombstones may not have synced them yet.
        self.storage.catalog.sync(vec![self.tombstone_path(first - 1)]).await?;
        self.delete_below(first).await
    }

    pub(super) async fn numbers(&self) -> Result<Vec<u64>> {
        let names = self.storage.catalog.names(&self.folder).await?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    pub(super) async fn delete_below(&self, first: u64) -> Result<u64> {
        let paths: Vec<_> =
            self.numbers().await?.into_iter().filter(|&number| number < first).map(|number| self.path(number)).collect();
        let count = paths.len() as u64;
        self.storage.catalog.delete(paths).await.map(|()| count)
    }
}

/// The end of the consecutive numbers that exist after `last`, found by doubling and then halving a step.
async fn last_after<F: Future<Output = Result<bool>>>(mut last: u64, exists: impl Fn(u64) -> F) -> Result<u64> {
    let mut step = 1;
    while exists(last + step).await? {
        (last, step) = (last + step, step * 2);
    }
    while step > 1 {
        step /= 2;
        last += if exists(last + step).await? { step } else { 0 };
    }
    Ok(last)
}
