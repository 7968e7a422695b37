//! A numbered series of notes beside a line's run log, for what commits nothing. No table depends on one.
//!
//! The last note is found by doubling and then halving a step, so opening takes a few dozen probes at most.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commit::Outcome;
use super::document::encode;
use super::line::Line;
use crate::error::Result;
use crate::storage::store::Durability;

impl Line {
    fn note_path(&self, number: u64) -> String {
        format!("{}/_journal/{number:020}.json", self.folder)
    }

    pub(crate) async fn note<T: DeserializeOwned>(&self, number: u64) -> Result<Option<T>> {
        if number == 0 { Ok(None) } else { self.storage.read_document(&self.note_path(number)).await }
    }

    /// The number of the last note, from 1.
    pub(crate) async fn notes(&self) -> Result<u64> {
        let exists = async |number| Result::<_>::Ok(self.storage.store.read(&self.note_path(number)).await?.is_some());
        let (mut last, mut step) = (self.known.lock().notes, 1);
        while exists(last + step).await? {
            (last, step) = (last + step, step * 2);
        }
        while step > 1 {
            step /= 2;
            last += if exists(last + step).await? { step } else { 0 };
        }
        self.known.lock().notes = last;
        Ok(last)
    }

    pub(crate) async fn add_note(&self, number: u64, note: &(impl Serialize + Sync)) -> Result<Outcome> {
        let created = self.storage.store.create(&self.note_path(number), encode(note)?, Durability::After(vec![])).await?;
        self.known.lock().notes = number;
        Ok(if created { Outcome::Committed } else { Outcome::Lost })
    }
}
