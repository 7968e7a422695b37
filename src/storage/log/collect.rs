//! Finds what is to be deleted by listing a line's folder, which also turns up the files of runs that crashed.
//!
//! Such a file is deleted only if its run's number is one that a checkpoint has passed: by then the file is either listed in a
//! record, or never will be.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use futures::future::ok;
use object_store::ObjectMeta;
use uuid::Uuid;

use super::release::Garbage;
use super::{Collected, CommitOutcome, Line, Record, Snapshot};
use crate::error::Result;
use crate::storage::delta::{CHECKPOINT, log_folder, log_path, version_in};
use crate::storage::store::{ROOT, object_path};
use crate::storage::{id_in, sequence_of};

/// A temporary file lasts for one write, so one this old was left by a crash.
const DRAFT_LIFE: TimeDelta = TimeDelta::days(1);

/// Files by path, in the form that records use.
type Listing = BTreeMap<String, ObjectMeta>;

impl Line {
    pub(super) async fn listing(&self) -> Result<Listing> {
        self.listing_of(&self.folder).await
    }

    pub(in crate::storage) async fn listing_of(&self, folder: &str) -> Result<Listing> {
        let listed: Vec<ObjectMeta> = self.storage.store.objects().list(Some(&object_path(folder)?)).try_collect().await?;
        Ok(listed.into_iter().filter_map(|file| Some((self.own_path(file.location.as_ref())?, file))).collect())
    }

    /// The path as records have it. `None` inside a lone table's subfolder that does not start with `_`, which is not ours.
    fn own_path(&self, listed: &str) -> Option<String> {
        if self.folder != ROOT {
            return Some(listed.to_owned());
        }
        (listed.starts_with('_') || !listed.contains('/')).then(|| format!("{ROOT}/{listed}"))
    }

    /// Whether some run has written files for the next record number, but none after `since` by the system's clock.
    pub(crate) async fn has_stalled_run(&self, head: &Snapshot, since: DateTime<Utc>) -> Result<bool> {
        let listing = self.listing().await?;
        // If a pond has lost its whole run log, its tables' files must not pass for those of a stalled run.
        if head.sequence == 0 && listing.keys().any(|path| path.contains("/_delta_log/")) {
            return Ok(false);
        }
        let next = listing.iter().filter(|(path, _)| id_in(path).is_some_and(|id| sequence_of(id) == head.sequence + 1));
        Ok(next.map(|(_, file)| file.last_modified).max().is_some_and(|last| last < since))
    }

    /// Deletes what only the snapshots before `ripe` needed, and the files left by runs that were over by `since`.
    pub(crate) async fn collect(&self, ripe: u64, since: Option<DateTime<Utc>>) -> Result<Collected> {
        // An earlier checkpoint, with a shorter retention, may have gone further than this one would.
        let state = self.state_at(ripe.max(self.first_summary().await?)).await?;
        let (listing, head) = (self.listing().await?, self.latest().await?);
        let needed = HashSet::<_>::from_iter(state.paths());
        let mut unneeded = BTreeMap::from_iter(
            listing.keys().filter(|path| !needed.contains(*path)).filter_map(|path| Some((path, sequence_of(id_in(path)?)))),
        );
        let mut settled = state.sequence;
        if since.is_some() || unneeded.values().any(|sequence| *sequence <= settled) {
            self.each_record(state.sequence + 1..=head.sequence, |record| {
                if record.is_blanked {
                    return Err(self.overtaken());
                }
                for path in record.written() {
                    unneeded.remove(&path);
                }
                if Some(record.time()) <= since && record.sequence <= head.checkpointed {
                    settled = record.sequence;
                }
                Ok(())
            })
            .await?;
        }
        let mut garbage = trimmed_logs(&state, &listing);
        garbage.files.extend(unneeded.into_iter().filter(|(_, sequence)| *sequence <= settled).map(|(path, _)| path.clone()));
        let is_left_over = |(path, file): &(&String, &ObjectMeta)| match path.split_once("/_delta_log/") {
            _ if is_draft(file) => file.last_modified < Utc::now() - DRAFT_LIFE,
            log => log.is_some_and(|(table, _)| head.retired.contains(table)),
        };
        garbage.files.extend(listing.iter().filter(is_left_over).map(|(path, _)| path.clone()));

        let (doomed, live) =
            (HashSet::<_>::from_iter(garbage.files.iter().chain(&garbage.entries)), HashSet::<_>::from_iter(head.paths()));
        let mut collected = Collected::default();
        for (path, file) in &listing {
            if doomed.contains(path) {
                (collected.files, collected.bytes) = (collected.files + 1, collected.bytes + file.size);
            } else if id_in(path).is_some() && !live.contains(path) {
                (collected.files_kept, collected.bytes_kept) = (collected.files_kept + 1, collected.bytes_kept + file.size);
            }
        }
        collected.files += self.delete_garbage(&state, garbage).await? + self.runs.sweep().await? + self.journal.sweep().await?;
        Ok(collected)
    }
}

/// The checkpoints to write and the entries to delete, so that each Delta log starts at its table's version in `state`.
fn trimmed_logs(state: &Snapshot, listing: &Listing) -> Garbage {
    let mut garbage = Garbage::default();
    for (_, table) in state.shown() {
        let (log, version) = (format!("{}/", log_folder(&table.layout.folder)), table.version.number);
        let files = listing.range(log.clone()..).map_while(|(path, _)| Some((path, path.strip_prefix(&log)?)));
        let earlier =
            Vec::from_iter(files.filter_map(|(path, name)| Some((path, version_in(name).filter(|own| *own < version)?))));
        if !earlier.is_empty() || !listing.contains_key(&log_path(&table.layout, version, CHECKPOINT)) {
            garbage.bases.push((table.clone(), earlier.first().map_or(0, |(_, first)| *first)));
        }
        garbage.entries.extend(earlier.into_iter().map(|(path, _)| path.clone()));
    }
    garbage
}

fn is_draft(file: &ObjectMeta) -> bool {
    let id = file.location.filename().and_then(|name| name.strip_prefix('.')?.strip_suffix(".tmp"));
    id.is_some_and(|id| Uuid::try_parse(id).is_ok())
}

impl Line {
    /// Empties the line, and deletes its files. Its records stay, blanked, so that no number or folder is used twice.
    pub(crate) async fn wipe(self: &Arc<Self>, now: DateTime<Utc>) -> Result<()> {
        let (objects, folder) = (self.storage.store.objects(), object_path(&self.folder)?);
        let logs = [folder.clone().join("_runs"), folder.clone().join("_journal")];
        // List before committing the wipe: a file that is listed by then belongs to no run that can still commit.
        let (doomed, wiped) = loop {
            let state = self.latest().await?;
            self.install().await?;
            let mut files: Vec<_> = objects.list(Some(&folder)).map_ok(|file| file.location).try_collect().await?;
            files.retain(|file| !logs.iter().any(|log| file.prefix_matches(log)));
            if self.storage.with_reserve(|| self.commit(Record::wiping(&state, now), vec![], ok(false))).await?
                == CommitOutcome::Committed
            {
                break (files.into_iter().map(String::from).collect(), state.sequence + 1);
            }
        };
        self.delete_garbage(&*self.state_at(wiped).await?, Garbage { files: doomed, ..Garbage::default() }).await.map(drop)
    }
}
