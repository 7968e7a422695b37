//! Publishes a run, in three steps.
//!
//! 1. The files that it wrote are synced.
//! 2. Its record is created at the next number, if that is free, and synced. This is the commit point.
//! 3. Each table's Delta log entry is copied from the record. That is not synced: any later writer can do it again.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{try_join, try_join_all};
use serde::Deserialize;
use uuid::Uuid;

use super::document::encode;
use super::line::{Line, RECORDS_AT_ONCE};
use super::record::{Entry, Record};
use super::series::BLOCK;
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::delta::{self, log_folder};
use crate::storage::drafts::Drafts;
use crate::storage::io::Storage;
use crate::storage::store::Durability;
use crate::task::spawned;

#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Committed,
    /// Another writer took the number. Nothing of this run is visible.
    Lost,
}

impl Line {
    /// `sources` are the other lines that the run read, each with the record that it read up to. After any error but
    /// an unknown outcome, the record is not there and never will be.
    pub(crate) async fn commit(self: &Arc<Self>, record: Record, sources: Vec<(Arc<Line>, u64)>) -> Result<Outcome> {
        if record.sequence == 1 {
            self.storage.found().await?;
        }
        let slots = try_join_all(record.entries().map(|entry| self.storage.store.read(&entry.path)));
        let (slots, follows) = try_join(slots, self.still_holds_parent(&record)).await?;
        let taken = record.entries().zip(slots).find_map(|(entry, slot)| Some(self.unrecorded(&entry.path, &slot?)));
        if taken.is_some() || !follows {
            if self.holder(record.sequence).await?.is_some() {
                return Ok(Outcome::Lost);
            }
            let log = self.storage.catalog.location(&self.runs.folder);
            return Err(
                taken.unwrap_or_else(|| error!(Corrupt, "{log} has lost runs since it was opened; open the catchment again"))
            );
        }
        // A caller that stops waiting must not leave the log between two steps.
        let line = self.clone();
        let steps = async move {
            if line.claim(&record, &sources).await? == Outcome::Lost {
                return Ok(Outcome::Lost);
            }
            for (line, sequence) in sources.iter().chain([&(line.clone(), record.sequence)]) {
                let mut known = line.known.lock();
                known.durable = known.durable.max(*sequence);
            }
            line.advance(Arc::new(record)).map_err(unknown)?;
            if let Err(error) = async { line.install().await.and(line.summarise_if_due().await) }.await {
                tracing::warn!(%error, pond = line.pond, "the run is published, but Delta readers may not see it until the next one");
            }
            Ok(Outcome::Committed)
        };
        spawned(self.storage.chores.counting(steps.map(Ok))).await.map_err(unknown)?
    }

    /// As [`commit`](Self::commit). The drafts get their files back only if the record is sure not to be there.
    pub(crate) async fn commit_drafts(
        self: &Arc<Self>,
        mut record: Record,
        drafts: &Drafts,
        sources: Vec<(Arc<Line>, u64)>,
    ) -> Result<Outcome> {
        let files = drafts.take();
        record.set_scratch(&files.paths);
        let outcome = self.commit(record, sources).await;
        if outcome.as_ref().map_or_else(|error| error.kind() != ErrorKind::UnknownOutcome, |outcome| *outcome == Outcome::Lost) {
            drafts.add(files);
        }
        outcome
    }

    /// It does not if a checkpoint has deleted that, or the log was restored from a backup while this process had it open.
    async fn still_holds_parent(&self, record: &Record) -> Result<bool> {
        #[derive(Deserialize)]
        struct Parent {
            id: Uuid,
        }
        let number = record.sequence - 1;
        let found = if number == 0 { None } else { self.storage.read_document(&self.runs.path(number)).await? };
        Ok(match found {
            Some(Parent { id }) => Some(id) == record.parent,
            None => self.summary(number).await?.is_some_and(|state| state.last == record.parent),
        })
    }

    /// Steps 1 and 2.
    async fn claim(&self, record: &Record, sources: &[(Arc<Line>, u64)]) -> Result<Outcome> {
        // A cursor must not outlive the run that it points at, which its writer may not have synced yet.
        let read = sources.iter().map(|(line, sequence)| (line.as_ref(), *sequence)).chain([(self, record.sequence - 1)]);
        let unsynced = read.filter(|(line, sequence)| line.known.lock().durable < *sequence);
        let mut needed: Vec<_> = unsynced.map(|(line, _)| line.runs.folder.clone()).collect();
        // Nor may a major's first run outlive its deployment, without which nobody would find it.
        needed.extend((record.sequence == 1 && self.major != 0).then(|| format!("{}/_deployments", self.pond)));
        let Storage { store, catalog, is_apart, .. } = &*self.storage;
        if *is_apart {
            store.sync(record.written().collect()).await?;
        } else {
            needed.extend(record.written());
        }
        let (path, bytes) = (self.runs.path(record.sequence), encode(record)?);
        let put = catalog.create(&path, bytes, Durability::After(needed)).await;
        if matches!(put, Ok(true)) && self.runs.tombstone(record.sequence).await.map_err(unknown)?.is_none() {
            return Ok(Outcome::Committed);
        }
        // A put can fail, or be retried into a refusal, after taking effect.
        match (self.holder(record.sequence).await.map_err(unknown)?, put) {
            (Some(id), _) if id == record.id => catalog.sync(vec![path]).await.map(|()| Outcome::Committed).map_err(unknown),
            (Some(_), _) => Ok(Outcome::Lost),
            (None, Err(error)) if catalog.is_remote() => Err(unknown(error)),
            (None, Err(error)) => Err(error.within("the run is not published")),
            (None, Ok(_)) => Err(unknown(self.storage.lost(&path))),
        }
    }

    /// The id of the run that has a number, even if its record is deleted.
    pub(super) async fn holder(&self, sequence: u64) -> Result<Option<Uuid>> {
        let found = self.record(sequence).await?.map(|record| record.id);
        Ok(self.runs.tombstone(sequence).await?.map_or(found, |block| block.ids.get(((sequence - 1) % BLOCK) as usize).copied()))
    }

    /// Step 3, for every record that this process has not seen finished.
    pub(crate) async fn install(&self) -> Result<()> {
        if self.storage.read_only {
            return Ok(());
        }
        let installed = self.known.lock().installed;
        let pending = self.recent_after(installed).await?.1;
        for records in pending.chunks(RECORDS_AT_ONCE as usize) {
            let slots = |record: &Record| Vec::from_iter(record.entries().map(|entry| entry.path.clone()));
            let paths = Vec::from_iter(records.iter().flat_map(|record| slots(record)));
            let mut found = try_join_all(paths.iter().map(|path| self.storage.store.read(path))).await?.into_iter();
            for record in records {
                // A run that finds its work done must not rest on a record that a crash would take. An entry shows that none can.
                if record.entries().next().is_none() {
                    self.make_durable(record.sequence).await?;
                }
                let mut installs = Vec::new();
                for update in record.tables.values().flatten() {
                    installs.push(self.install_in_order(record.sequence, update.entries.iter().zip(found.by_ref()).collect()));
                }
                try_join_all(installs).await?;
                let mut known = self.known.lock();
                known.installed = known.installed.max(record.sequence);
            }
        }
        let (retiring, head) = {
            let known = self.known.lock();
            (known.retiring.clone(), known.state.sequence)
        };
        if !retiring.is_empty() {
            self.make_durable(head).await?;
            self.delete_delta_logs(&retiring).await?;
            self.known.lock().retiring.retain(|folder| !retiring.contains(folder));
        }
        Ok(())
    }

    /// Keeps the folders of dropped tables from passing for tables. Each log goes from its start, so that no earlier version is ever
    /// its last.
    pub(super) async fn delete_delta_logs(&self, folders: &[String]) -> Result<()> {
        let (store, logs) = (&self.storage.store, Vec::from_iter(folders.iter().map(|folder| log_folder(folder))));
        for log in &logs {
            let mut names = store.names(log).await?;
            names.sort();
            store.delete(names.iter().map(|name| format!("{log}/{name}")).collect()).await?;
        }
        store.prune(logs).await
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
        if entry.is_retired(&self.known.lock().state) {
            return Ok(());
        }
        if found.is_none() {
            self.make_durable(sequence).await?;
            if store.create(&entry.path, entry.text.clone().into(), Durability::None).await? {
                return Ok(());
            }
            found = store.read(&entry.path).await?;
        }
        match found.unwrap_or_default() {
            found if found == ours => Ok(()),
            found if is_foreign(&found, ours) => Err(self.unrecorded(&entry.path, &found)),
            _ => store.replace(&entry.path, entry.text.clone().into()).await,
        }
    }

    async fn make_durable(&self, sequence: u64) -> Result<()> {
        let (is_durable, head) = {
            let known = self.known.lock();
            (known.durable >= sequence, known.state.sequence)
        };
        if !is_durable {
            self.storage.catalog.sync(vec![self.runs.path(head)]).await?;
            let mut known = self.known.lock();
            known.durable = known.durable.max(head);
        }
        Ok(())
    }
}

fn unknown(error: Error) -> Error {
    error.with_kind(ErrorKind::UnknownOutcome).within("the run may or may not be published; look before repeating it")
}

/// Whether what stands in the place of an entry is another program's commit, and not that entry torn or damaged.
fn is_foreign(found: &[u8], ours: &[u8]) -> bool {
    let is_near =
        found.len() == ours.len() && 4 * found.iter().zip(ours).filter(|(found, ours)| found != ours).count() < ours.len();
    !is_near && delta::actions(found).is_some() && delta::run_of(found).is_none()
}
