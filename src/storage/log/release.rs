//! Deletes what only the snapshots before some record needed, going by the records alone, with no listing of data files.
//!
//! Nothing here waits for a writer, or stops one. Anyone can repeat it after an interruption, since it goes in this order:
//!
//! 1. The data files that the snapshot after that record lacks. This needs no free space.
//! 2. The Delta log entries below that snapshot's table versions, once each version has a Delta checkpoint.
//! 3. The earlier summaries, once that snapshot has a summary of its own.
//! 4. The records up to that one: whole blocks under a tombstone, and the rest by blanking. The last marks the work as done.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{BLOCK, Line, STEP, Snapshot, Tombstone, encode};
use crate::error::Result;
use crate::storage::Table;
use crate::storage::delta::{CHECKPOINT, log_path};

#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) files: u64,
    /// The size of the deleted files, not counting those of the catalog.
    pub(crate) bytes: u64,
    /// The data files that are kept, though the latest snapshot does not use them.
    pub(crate) files_kept: u64,
    pub(crate) bytes_kept: u64,
}

#[derive(Default)]
pub(super) struct Garbage {
    pub(super) files: Vec<String>,
    /// The tables that need a Delta checkpoint, each with the first version in its log.
    pub(super) bases: Vec<(Arc<Table>, u64)>,
    /// The files of Delta logs that those checkpoints make needless.
    pub(super) entries: Vec<String>,
}

impl Line {
    /// Whether a record is deleted or blanked.
    pub(crate) async fn is_released(&self, sequence: u64) -> Result<bool> {
        let is_blanked = sequence == 0 || self.record(sequence).await?.is_some_and(|record| record.is_blanked);
        Ok(is_blanked || self.runs.tombstone(sequence).await?.is_some())
    }

    /// The number of the first summary from which the log can be replayed, since no later record is deleted or blanked.
    pub(super) async fn first_summary(&self) -> Result<u64> {
        let numbers = BTreeSet::from_iter(self.summaries.numbers().await?.into_iter().chain([0]));
        for number in numbers {
            if self.is_released(number + 1).await? {
                continue;
            } else if number <= self.latest().await?.earliest {
                return Ok(number);
            }
        }
        Err(self.overtaken())
    }

    /// Deletes one step's worth of what only the snapshots before `ripe` needed. Returns the snapshot that it reached and the
    /// one that it started from, or `None` if there was nothing to do.
    pub(crate) async fn release(&self, ripe: u64) -> Result<Option<[Arc<Snapshot>; 2]>> {
        if self.is_released(ripe).await? {
            return Ok(None);
        }
        let first = self.first_summary().await?;
        let start = self.summary(first).await?.ok_or_else(|| self.overtaken())?;
        let (mut state, mut files) = (start.clone(), Vec::from_iter(start.paths()));
        self.each_record(first + 1..=ripe.min((first + STEP) / BLOCK * BLOCK), |record| {
            state = Arc::new(record.apply(&state)?);
            files.extend(record.written().chain(record.scratch.iter().cloned()));
            Ok(())
        })
        .await?;
        let needed = HashSet::<_>::from_iter(state.paths());
        files.retain(|path| !needed.contains(path));
        let mut garbage = Garbage { files, ..Garbage::default() };
        for (name, table) in state.shown() {
            let old = start.tables.get(name).filter(|old| old.layout.id == table.layout.id).map(|old| old.version.number);
            let versions = old.unwrap_or(0)..table.version.number;
            garbage.bases.extend((old != Some(table.version.number)).then(|| (table.clone(), versions.start)));
            garbage
                .entries
                .extend(versions.flat_map(|version| [CHECKPOINT, "json"].map(|ending| log_path(&table.layout, version, ending))));
        }
        self.delete_garbage(&state, garbage).await?;
        Ok(Some([state, start]))
    }

    /// `state` is the earliest snapshot that stays. Returns how many files of the catalog were deleted.
    pub(super) async fn delete_garbage(&self, state: &Snapshot, Garbage { files, bases, entries }: Garbage) -> Result<u64> {
        let (store, catalog, head) = (&self.storage.store, &self.storage.catalog, self.latest().await?);
        // Other writers may not have finished or synced what is relied on here. A Delta log that lags lists expired files.
        self.storage.with_reserve(|| self.install()).await?;
        catalog.sync(vec![self.runs.folder.clone(), self.summaries.folder.clone()]).await?;
        self.delete(files, &head).await?;
        if state.sequence == 0 {
            return Ok(0);
        }

        if self.recent_after(0).await?.1.first().is_some_and(|first| first.sequence <= state.sequence) {
            self.summarise().await?;
        }
        for (table, first) in bases.iter().filter(|(table, _)| !head.retired.contains(&table.layout.folder)).collect::<Vec<_>>() {
            let path = log_path(&table.layout, table.version.number, CHECKPOINT);
            match store.read(&path).await? {
                Some(_) => store.sync(vec![path]).await?,
                None => drop(self.storage.write_checkpoint(table, Some(*first), head.f.unwrap_or_default()).await?),
            }
        }
        store.delete(entries).await?;

        let summary = self.summaries.path(state.sequence);
        match catalog.read(&summary).await? {
            Some(_) => catalog.sync(vec![summary]).await?,
            None => catalog.replace(&summary, encode(state)?).await?,
        }
        Ok(self.summaries.delete_below(state.sequence).await? + self.delete_records(state.sequence, &head).await?)
    }

    async fn delete_records(&self, last: u64, head: &Snapshot) -> Result<u64> {
        let mut deleted = 0;
        for first in (self.runs.first_kept().await?..=last).step_by(BLOCK as usize) {
            let (end, mut records) = (first + BLOCK - 1, Vec::new());
            self.each_record(first..=end.min(last), |record| {
                let is_whole = !record.is_blanked;
                records.push((record.blanked(), is_whole));
                Ok(())
            })
            .await?;
            if end <= last && end < head.sequence {
                self.runs.bury(first, &Tombstone { ids: records.iter().map(|(record, _)| record.id).collect() }).await?;
                deleted += BLOCK;
                continue;
            }
            let blanks = records
                .iter()
                .filter(|(_, was_whole)| *was_whole)
                .map(|(record, _)| Ok((self.runs.path(record.sequence), encode(record)?)));
            // In order, since no intact record may come before a blanked one.
            for (path, bytes) in blanks.collect::<Result<Vec<_>>>()? {
                self.storage.catalog.replace(&path, bytes).await?;
            }
        }
        Ok(deleted)
    }

    /// Deletes files, and those of their folders that no run will write again.
    pub(super) async fn delete(&self, paths: Vec<String>, head: &Snapshot) -> Result<()> {
        let hidden = format!("{}/_state/", self.folder);
        let live: HashSet<_> = head.tables.values().map(|table| table.layout.folder.as_str()).collect();
        let is_dead = |folder: &&str| head.retired.contains(*folder) || (folder.starts_with(&hidden) && !live.contains(folder));
        let folders = paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let dead: BTreeSet<_> = folders.filter(is_dead).map(str::to_owned).collect();
        self.storage.store.delete(paths).await?;
        self.storage.store.prune(dead.into_iter().collect()).await
    }
}
