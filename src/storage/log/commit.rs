//! Publishes a run, in three steps.
//!
//! 1. The files that it wrote are synced.
//! 2. Its record is created at the next number, if that is free, and synced. This is the commit point.
//! 3. Each table's Delta log entry is copied from the record. That is not synced: any later writer can do it again.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::document::encode;
use super::line::Line;
use super::record::{Entry, Record};
use crate::error::{Error, Result, error};
use crate::storage::store::Durability;
use crate::task::spawned;

const ENTRIES_AT_ONCE: usize = 8;

#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Committed,
    /// Another writer took the number. Nothing of this run is visible.
    Lost,
}

impl Line {
    /// `sources` are the other lines that the run read, each with the record that it read up to.
    pub(crate) async fn commit(self: &Arc<Self>, record: Record, sources: Vec<(Arc<Line>, u64)>) -> Result<Outcome> {
        let slots = try_join_all(record.entries().map(|entry| self.storage.store.read(&entry.path))).await?;
        let taken = record.entries().zip(slots).find(|(_, slot)| slot.is_some()).map(|(entry, _)| entry.path.clone());
        if let Some(path) = taken {
            return if self.record(record.sequence).await?.is_some() { Ok(Outcome::Lost) } else { Err(self.foreign(&path)) };
        }
        // A caller that stops waiting must not leave the log between two steps.
        let line = self.clone();
        spawned(async move {
            if line.claim(&record, &sources).await? == Outcome::Lost {
                return Ok(Outcome::Lost);
            }
            for (line, sequence) in sources.iter().chain([&(line.clone(), record.sequence)]) {
                let mut known = line.known.lock();
                known.durable = known.durable.max(*sequence);
            }
            line.advance(Arc::new(record))?;
            if let Err(error) = async { line.install().await.and(line.summarise_if_due().await) }.await {
                tracing::warn!(%error, pond = line.pond, "the run is published, but Delta readers may not see it until the next one");
            }
            Ok(Outcome::Committed)
        })
        .await
    }

    /// Steps 1 and 2.
    async fn claim(&self, record: &Record, sources: &[(Arc<Line>, u64)]) -> Result<Outcome> {
        // A cursor must not outlive the run that it points at, which its writer may not have synced yet.
        let read = sources.iter().map(|(line, sequence)| (line.as_ref(), *sequence)).chain([(self, record.sequence - 1)]);
        let unsynced = read.filter(|(line, sequence)| line.known.lock().durable < *sequence);
        let needed = unsynced.map(|(line, sequence)| line.record_path(sequence)).chain(record.written()).collect();

        let (store, path) = (&self.storage.store, self.record_path(record.sequence));
        let failure = match store.create(&path, encode(record)?, Durability::After(needed)).await {
            Ok(true) => return Ok(Outcome::Committed),
            Ok(false) => error!(Storage, "{path} was taken, and then was not there"),
            Err(error) => error,
        };
        // A put can fail, or be retried into a refusal, after taking effect.
        let unknown = |error: Error| error.within("the run may or may not be published; look before repeating it");
        match self.record(record.sequence).await.map_err(unknown)? {
            Some(found) if found.id == record.id => store.sync(vec![path]).await.map(|()| Outcome::Committed).map_err(unknown),
            Some(_) => Ok(Outcome::Lost),
            None => Err(failure.within("the run is not published")),
        }
    }

    /// Step 3, for every record that this process has not seen finished.
    pub(crate) async fn install(&self) -> Result<()> {
        let pending: Vec<_> = {
            let known = self.known.lock();
            known.recent.iter().filter(|record| record.sequence > known.installed).cloned().collect()
        };
        for record in pending {
            self.install_record(&record).await?;
            let mut known = self.known.lock();
            known.installed = known.installed.max(record.sequence);
        }
        Ok(())
    }

    pub(super) async fn install_record(&self, record: &Record) -> Result<()> {
        let tables = record.tables.values().flatten();
        let installs: Vec<_> = tables.map(|update| self.install_in_order(record.sequence, &update.entries)).collect();
        stream::iter(installs).buffer_unordered(ENTRIES_AT_ONCE).try_collect().await
    }

    /// A Delta reader must never find a gap.
    async fn install_in_order(&self, sequence: u64, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            self.install_entry(sequence, entry).await?;
        }
        Ok(())
    }

    async fn install_entry(&self, sequence: u64, entry: &Entry) -> Result<()> {
        let (store, ours) = (&self.storage.store, entry.text.as_bytes());
        let mut found = store.read(&entry.path).await?;
        if found.is_none() {
            if self.known.lock().durable < sequence {
                store.sync(vec![self.record_path(sequence)]).await?;
            }
            if store.create(&entry.path, entry.text.clone().into(), Durability::None).await? {
                return Ok(());
            }
            found = store.read(&entry.path).await?;
        }
        // A crash leaves an unsynced file cut short, or with blocks of zeros.
        match found.unwrap_or_default() {
            found if found == ours => Ok(()),
            found if found.len() <= ours.len() && found.iter().zip(ours).all(|(found, ours)| found == ours || *found == 0) => {
                store.replace(&entry.path, entry.text.clone().into()).await
            }
            _ => Err(self.foreign(&entry.path)),
        }
    }

    fn foreign(&self, path: &str) -> Error {
        let location = self.storage.store.location(path);
        error!(
            Corrupt,
            "something other than Millpond committed {location}; move that file and any later ones out of the Delta log, and run again"
        )
    }
}
