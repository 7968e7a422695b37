//! A numbered series of notes beside a line's run log, for what commits nothing. No table depends on one.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commit::Outcome;
use super::document::encode;
use super::line::Line;
use super::series::{BLOCK, Tombstone};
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

    pub(crate) async fn add_note(&self, number: u64, note: &(impl Serialize + Sync)) -> Result<Outcome> {
        let created = self.storage.catalog.create(&self.journal.path(number), encode(note)?, Durability::After(vec![])).await?;
        self.known.lock().notes = number;
        Ok(if created && self.journal.tombstone(number).await?.is_none() { Outcome::Committed } else { Outcome::Lost })
    }

    /// The last writer wins.
    pub(crate) async fn replace_note(&self, number: u64, note: &(impl Serialize + Sync)) -> Result<()> {
        self.storage.catalog.replace(&self.journal.path(number), encode(note)?).await
    }

    /// Deletes the blocks that end with an old note, but for the last. Returns how many notes went, and
    /// the numbers of those that are left.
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
