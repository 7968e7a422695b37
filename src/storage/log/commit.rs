//! Commits a run: the one place where a pond moves to its next snapshot.
//!
//! The log is a series of numbered records, and a snapshot is their sum. These always hold:
//!
//! - A number is taken once. Creating its record is the commit point, and the only step that settles a race.
//! - All that a record names is durable before the record is: its files, and other ponds' records that its cursors point at.
//! - A Delta log is a copy. Its entries are written after the record, from text in it, and any process can write them again.
//!
//! Say two processes have both read record 7, and each has written its files. Both check that their tables' next Delta entries
//! are free (step 1), and try to create record 8 (step 2). One succeeds, and copies its entries into the Delta logs (step 3). The
//! other finds a record 8 that is not its own, and has [lost](CommitOutcome::Lost): it proposes record 9, or runs again. If the
//! winner dies before step 3, its run is still published, and the next process to open the pond writes the entries.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{ok, try_join, try_join_all, try_join3};
use serde::Deserialize;
use uuid::Uuid;

use super::record::DeltaEntry;
use super::{BLOCK, Line, RECORDS_AT_ONCE, Record, encode};
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::delta::{actions_of, log_folder, run_of};
use crate::storage::store::Durability;
use crate::storage::{Drafts, Storage};
use crate::task::spawned;

#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) enum CommitOutcome {
    Committed,
    /// Another writer took the number. Nothing of this run is visible.
    Lost,
}

impl Line {
    /// `sources` are the other lines that the run read, each with the record that it read up to. `turn` has to succeed first, and
    /// tells whether it waited. After any error but an unknown outcome, the record is not there and never will be.
    pub(crate) async fn commit(
        self: &Arc<Self>,
        record: Record,
        sources: Vec<(Arc<Line>, u64)>,
        turn: impl Future<Output = Result<bool>>,
    ) -> Result<CommitOutcome> {
        if record.sequence == 1 {
            self.storage.found().await?;
        }
        let look = || {
            let slots = try_join_all(record.entries().map(|entry| self.storage.store.read(&entry.path)));
            try_join(slots, self.still_holds_parent(&record))
        };
        let (found, (), has_waited) =
            try_join3(look(), self.storage.unwritten.wait_for_all(record.written().collect()), turn).await?;
        let (slots, follows) = if has_waited { look().await? } else { found };
        let taken = record.entries().zip(slots).find_map(|(entry, slot)| Some(self.unrecorded(&entry.path, &slot?)));
        if taken.is_some() || !follows {
            if self.holder(record.sequence).await?.is_some() {
                return Ok(CommitOutcome::Lost);
            }
            let log = self.storage.catalog.location(&self.runs.folder);
            return Err(
                taken.unwrap_or_else(|| error!(Corrupt, "{log} has lost runs since it was opened; open the catchment again"))
            );
        }
        // A caller that stops waiting must not leave the log between two steps.
        let line = self.clone();
        let steps = async move {
            if line.claim(&record, &sources).await? == CommitOutcome::Lost {
                return Ok(CommitOutcome::Lost);
            }
            for (line, sequence) in sources.iter().chain([&(line.clone(), record.sequence)]) {
                let mut known = line.known.lock();
                known.durable = known.durable.max(*sequence);
            }
            let own = record.sequence;
            line.advance(Arc::new(record)).map_err(unknown)?;
            if let Err(error) = async {
                line.install_with(Some(own)).await?;
                line.summarise_if_due().await
            }
            .await
            {
                tracing::warn!(%error, pond = line.pond, "the run is published, but Delta readers may not see it until the next one");
            }
            Ok(CommitOutcome::Committed)
        };
        spawned(self.storage.chores.counting(steps.map(Ok))).await.map_err(unknown)?
    }

    /// As [`commit`](Self::commit). The files go back to `drafts` only if the record is certain not to have been committed.
    pub(crate) async fn commit_drafts(
        self: &Arc<Self>,
        mut record: Record,
        drafts: &Drafts,
        sources: Vec<(Arc<Line>, u64)>,
        turn: impl Future<Output = Result<bool>>,
    ) -> Result<CommitOutcome> {
        let files = drafts.take();
        record.set_scratch(&files.paths);
        let outcome = self.commit(record, sources, turn).await;
        if outcome
            .as_ref()
            .map_or_else(|error| error.kind() != ErrorKind::UnknownOutcome, |outcome| *outcome == CommitOutcome::Lost)
        {
            drafts.add(files);
        }
        outcome
    }

    /// False if a checkpoint has deleted the parent record, or the log was restored from a backup since this process opened it.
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

    /// Syncs all that the record depends on, and creates it (step 2).
    async fn claim(&self, record: &Record, sources: &[(Arc<Line>, u64)]) -> Result<CommitOutcome> {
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
            return Ok(CommitOutcome::Committed);
        }
        // A put can take effect and still fail, or be refused on its own retry.
        match (self.holder(record.sequence).await.map_err(unknown)?, put) {
            (Some(id), _) if id == record.id => {
                catalog.sync(vec![path]).await.map(|()| CommitOutcome::Committed).map_err(unknown)
            }
            (Some(_), _) => Ok(CommitOutcome::Lost),
            (None, Err(error)) if catalog.is_remote() => Err(unknown(error)),
            (None, Err(error)) => Err(error.within("the run is not published")),
            (None, Ok(_)) => Err(unknown(self.storage.lost(&path))),
        }
    }

    /// The id of the run that committed this number, even if its record is deleted.
    pub(super) async fn holder(&self, sequence: u64) -> Result<Option<Uuid>> {
        let found = self.record(sequence).await?.map(|record| record.id);
        Ok(self.runs.tombstone(sequence).await?.map_or(found, |block| block.ids.get(((sequence - 1) % BLOCK) as usize).copied()))
    }

    /// Step 3: writes the Delta log entries of every record for which this process has not seen them in place.
    pub(crate) async fn install(&self) -> Result<()> {
        self.install_with(None).await
    }

    /// `own` is a record whose entries' places were found free just before it was committed.
    async fn install_with(&self, own: Option<u64>) -> Result<()> {
        if self.storage.read_only {
            return Ok(());
        }
        let installed = self.known.lock().installed;
        let pending = self.recent_after(installed).await?.1;
        for records in pending.chunks(RECORDS_AT_ONCE as usize) {
            let slots = records.iter().flat_map(|record| record.entries().map(|entry| (record.sequence, &entry.path)));
            let reads = Vec::from_iter(slots.map(|(sequence, path)| match own == Some(sequence) {
                true => ok(None).boxed(),
                false => self.storage.store.read(path),
            }));
            let mut found = try_join_all(reads).await?.into_iter();
            for record in records {
                // A run that finds its work done needs a durable record. Writing a Delta entry already makes it durable.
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

    /// Keeps the folders of dropped tables from passing for tables. Each log is deleted from its oldest entry on, so that a
    /// reader never takes an earlier version for the latest.
    pub(super) async fn delete_delta_logs(&self, folders: &[String]) -> Result<()> {
        let (store, logs) = (&self.storage.store, Vec::from_iter(folders.iter().map(|folder| log_folder(folder))));
        for log in &logs {
            let mut names = store.names(log).await?;
            names.sort();
            store.delete(names.iter().map(|name| format!("{log}/{name}")).collect()).await?;
        }
        store.prune(logs).await
    }

    /// Writes one table's entries one at a time, since a Delta reader must never find a gap.
    async fn install_in_order(&self, sequence: u64, entries: Vec<(&DeltaEntry, Option<Bytes>)>) -> Result<()> {
        for (entry, found) in entries {
            self.install_entry(sequence, entry, found).await?;
        }
        Ok(())
    }

    /// Writes an entry unless it is in place. `found` is what was read at its path. Another program's commit there is an error.
    pub(super) async fn install_entry(&self, sequence: u64, entry: &DeltaEntry, mut found: Option<Bytes>) -> Result<()> {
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
    error
        .with_kind(ErrorKind::UnknownOutcome)
        .within("the run may or may not be published; check the history before you repeat it")
}

/// Whether the file at an entry's path is another program's commit, and not our entry torn or damaged.
fn is_foreign(found: &[u8], ours: &[u8]) -> bool {
    let is_near =
        found.len() == ours.len() && 4 * found.iter().zip(ours).filter(|(found, ours)| found != ours).count() < ours.len();
    !is_near && actions_of(found).is_some() && run_of(found).is_none()
}
