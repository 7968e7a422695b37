//! A numbered series of notes beside a line's run log, for runs that begin, or end with no commit. No table depends on them.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{BLOCK, CommitOutcome, Line, Tombstone, encode};
use crate::error::Result;
use crate::storage::store::Durability;

impl Line {
    pub(crate) async fn note<T: DeserializeOwned>(&self, number: u64) -> Result<Option<T>> {
        if number == 0 { Ok(None) } else { self.storage.read_document(&self.journal.path(number)).await }
    }

    /// The number of the last note, from 1.
    pub(crate) async fn notes(&self) -> Result<u64> {
        let known = self.known.lock().notes;
        let last = self.journal.last(known).await?;
        self.known.lock().notes = last;
        Ok(last)
    }

    pub(crate) async fn add_note(&self, number: u64, note: &(impl Serialize + Sync)) -> Result<CommitOutcome> {
        let created = self.storage.catalog.create(&self.journal.path(number), encode(note)?, Durability::After(vec![])).await?;
        self.known.lock().notes = number;
        Ok(if created && self.journal.tombstone(number).await?.is_none() {
            CommitOutcome::Committed
        } else {
            CommitOutcome::Lost
        })
    }

    /// Overwrites a note with no check for a race: the last writer wins.
    pub(crate) async fn replace_note(&self, number: u64, note: &(impl Serialize + Sync)) -> Result<()> {
        self.storage.catalog.replace(&self.journal.path(number), encode(note)?).await
    }

    /// Deletes leading blocks of notes while each ends with an old note, but never the last block. Returns how many notes were
    /// deleted, and the numbers of those that are left.
    pub(crate) async fn delete_notes<T: DeserializeOwned>(
        &self,
        is_old: impl Fn(&T) -> bool,
    ) -> Result<(u64, RangeInclusive<u64>)> {
        let (start, last) = (self.journal.first_kept().await?, self.notes().await?);
        let mut first = start;
        for number in (first + BLOCK - 1..last).step_by(BLOCK as usize) {
            if !self.note(number).await?.is_some_and(|note| is_old(&note)) {
                break;
            }
            self.journal.bury(number, &Tombstone::default()).await?;
            first = number + 1;
        }
        Ok((first - start, first..=last))
    }
}
