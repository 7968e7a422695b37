//! Publishes a run, in three steps.
//!
//! 1. The files that it wrote are synced.
//! 2. Its record is created at the next number, if that is free, and synced. This is the commit point.
//! 3. Each table's Delta log entry is copied from the record. That is not synced: any later writer can do it again.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use uuid::Uuid;

use super::document::encode;
use super::line::{Line, RECORDS_AT_ONCE};
use super::record::{Entry, Record};
use super::series::BLOCK;
use crate::error::{Error, Result, error};
use crate::storage::io::Storage;
use crate::storage::store::Durability;
use crate::task::spawned;

/// S3 refuses a put while a rival one is under way, which may then fail itself.
const PUTS: usize = 5;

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
            return if self.holder(record.sequence).await?.is_some() { Ok(Outcome::Lost) } else { Err(self.foreign(&path)) };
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
        let mut needed: Vec<_> = unsynced.map(|(line, _)| line.runs.folder.clone()).collect();
        let Storage { store, catalog, is_apart, .. } = &*self.storage;
        if *is_apart {
            store.sync(record.written().collect()).await?;
        } else {
            needed.extend(record.written());
        }
        let (path, bytes) = (self.runs.path(record.sequence), encode(record)?);
        let unknown = |error: Error| error.within("the run may or may not be published; look before repeating it");
        for _ in 0..PUTS {
            let put = catalog.create(&path, bytes.clone(), Durability::After(needed.clone())).await;
            if matches!(put, Ok(true)) && self.runs.tombstone(record.sequence).await.map_err(unknown)?.is_none() {
                return Ok(Outcome::Committed);
            }
            // A put can fail, or be retried into a refusal, after taking effect.
            match self.holder(record.sequence).await.map_err(unknown)? {
                Some(id) if id == record.id => {
                    return catalog.sync(vec![path]).await.map(|()| Outcome::Committed).map_err(unknown);
                }
                Some(_) => return Ok(Outcome::Lost),
                None if catalog.is_remote() => put.map(drop).map_err(unknown)?,
                None => put.map(drop).map_err(|error| error.within("the run is not published"))?,
            }
        }
        Err(unknown(error!(Storage, "{path} was taken, and then was not there")))
    }

    /// The id of the run that has a number, even if its record is deleted.
    async fn holder(&self, sequence: u64) -> Result<Option<Uuid>> {
        let found = self.record(sequence).await?.map(|record| record.id);
        Ok(self.runs.tombstone(sequence).await?.map_or(found, |block| block.ids.get(((sequence - 1) % BLOCK) as usize).copied()))
    }

    /// Step 3, for every record that this process has not seen finished.
    pub(crate) async fn install(&self) -> Result<()> {
        let pending: Vec<_> = {
            let known = self.known.lock();
            known.recent.iter().filter(|record| record.sequence > known.installed && !self.storage.read_only).cloned().collect()
        };
        for records in pending.chunks(RECORDS_AT_ONCE as usize) {
            let slots = |record: &Record| Vec::from_iter(record.entries().map(|entry| entry.path.clone()));
            let paths = Vec::from_iter(records.iter().flat_map(|record| slots(record)));
            let mut found = try_join_all(paths.iter().map(|path| self.storage.store.read(path))).await?.into_iter();
            for record in records {
                let mut installs = Vec::new();
                for update in record.tables.values().flatten() {
                    installs.push(self.install_in_order(record.sequence, update.entries.iter().zip(found.by_ref()).collect()));
                }
                try_join_all(installs).await?;
                let mut known = self.known.lock();
                known.installed = known.installed.max(record.sequence);
            }
        }
        Ok(())
    }

    /// A Delta reader must never find a gap.
    async fn install_in_order(&self, sequence: u64, entries: Vec<(&Entry, Option<Bytes>)>) -> Result<()> {
        for (entry, found) in entries {
            self.install_entry(sequence, entry, found).await?;
        }
        Ok(())
    }

    /// `found` is what its place held.
    pub(super) async fn install_entry(&self, sequence: u64, entry: &Entry, mut found: Option<Bytes>) -> Result<()> {
        let (store, ours) = (&self.storage.store, entry.text.as_bytes());
        if found.is_none() {
            if self.known.lock().durable < sequence {
                self.storage.catalog.sync(vec![self.runs.folder.clone()]).await?;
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
