//! Finds which runs have expired, and deletes what only those needed.
//!
//! Nothing here waits for a writer, or stops one. It deletes only a file that was written for a number which a checkpoint's
//! record has passed: such a file is either listed in a record, or never will be.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use object_store::ObjectMeta;
use uuid::Uuid;

use super::line::Line;
use super::record::Author;
use super::series::{BLOCK, Tombstone};
use super::state::State;
use crate::error::Result;
use crate::storage::file_id::{id_in, sequence_of};
use crate::storage::store::{ROOT, object_path};

/// A temporary file lasts for one write, so one this old was left by a crash.
const DRAFT_LIFE: TimeDelta = TimeDelta::days(1);

/// What matters of a record here.
struct Brief {
    sequence: u64,
    id: Uuid,
    ended: DateTime<Utc>,
    /// For a checkpoint, the earliest state that it keeps.
    earliest: Option<u64>,
    changes_tables: bool,
    files: Vec<Uuid>,
}

#[derive(Default)]
pub(crate) struct Collected {
    pub(crate) files: u64,
    /// Of the files in the data's store.
    pub(crate) bytes: u64,
}

impl Line {
    async fn briefs(&self, head: &State) -> Result<Vec<Brief>> {
        let mut briefs = Vec::new();
        self.each_record(self.runs.first_kept().await?..=head.sequence, |record| {
            briefs.push(Brief {
                sequence: record.sequence,
                id: record.id,
                ended: record.ended,
                earliest: if let Author::Checkpoint { earliest } = record.author { Some(earliest) } else { None },
                changes_tables: !record.tables.is_empty(),
                files: record.written().filter_map(|path| id_in(&path)).collect(),
            });
            Ok(())
        })
        .await?;
        Ok(briefs)
    }

    /// The record that a reader at some time would have seen last. A checkpoint that left the files alone does not count, or
    /// each would give the next something to expire.
    pub(crate) async fn record_at(&self, head: &State, time: DateTime<Utc>) -> Result<u64> {
        let briefs = self.briefs(head).await?;
        let old = briefs.iter().take_while(|brief| brief.ended <= time);
        Ok(old.filter(|brief| brief.earliest.is_none() || brief.changes_tables).last().map_or(0, |brief| brief.sequence))
    }

    /// Deletes the files that nothing has needed since some time.
    pub(crate) async fn collect(&self, since: DateTime<Utc>) -> Result<Collected> {
        let head = self.latest().await?;
        let briefs = self.briefs(&head).await?;
        let old = &briefs[..briefs.iter().take_while(|brief| brief.ended <= since).count()];
        let (Some(first), Some(last)) = (old.first(), old.last()) else { return Ok(Collected::default()) };
        let earliest = old.iter().filter_map(|brief| brief.earliest).max().unwrap_or(0);
        let summary = self.summary_up_to(earliest).await?;
        // An earlier checkpoint, with a shorter retention, has gone further than this one would.
        if summary + 1 < first.sequence {
            return Ok(Collected::default());
        }
        // Other writers may not have finished or synced what is relied on here. A Delta log that lags lists expired files.
        self.install().await?;
        self.storage.catalog.sync(vec![self.runs.folder.clone(), self.summaries.folder.clone()]).await?;

        let state = self.replay(summary, earliest).await?;
        let later = briefs.iter().filter(|brief| brief.sequence > earliest).flat_map(|brief| brief.files.iter().copied());
        let (needed, settled) = (state.files().chain(later).collect::<HashSet<_>>(), last.sequence.min(head.checkpointed));
        let mut collected = self.delete_files(&state, &head, |id| sequence_of(id) <= settled && !needed.contains(&id)).await?;

        let summarised = &briefs[..briefs.partition_point(|brief| brief.sequence < summary)];
        for block in summarised.chunks_exact(BLOCK as usize) {
            self.runs.bury(block[0].sequence, &Tombstone { ids: block.iter().map(|brief| brief.id).collect() }).await?;
        }
        collected.files += self.runs.sweep().await? + self.summaries.delete_below(summary).await?;
        Ok(collected)
    }

    async fn delete_files(&self, earliest: &State, head: &State, is_garbage: impl Fn(Uuid) -> bool) -> Result<Collected> {
        let store = &self.storage.store;
        let listed: Vec<ObjectMeta> = store.objects().list(Some(&object_path(&self.folder)?)).try_collect().await?;
        let mut files =
            Vec::from_iter(listed.into_iter().filter_map(|file| Some((self.own_path(file.location.as_ref())?, file))));
        let starts = log_starts(earliest, &files);
        store.sync(starts.keys().map(|table| format!("{table}/_delta_log")).collect()).await?;
        files.retain(|(path, file)| match path.split_once("/_delta_log/") {
            _ if is_draft(file) => file.last_modified < Utc::now() - DRAFT_LIFE,
            Some((table, _)) if earliest.retired.contains(table) => true,
            Some((table, name)) => version_in(name).zip(starts.get(table)).is_some_and(|(version, start)| version < *start),
            None => id_in(path).is_some_and(&is_garbage),
        });
        self.delete(files.iter().map(|(path, _)| path.clone()).collect(), &earliest.retired, head).await?;
        Ok(Collected { files: files.len() as u64, bytes: files.iter().map(|(_, file)| file.size).sum() })
    }

    /// A listed file as the log spells it. A folder in a lone table's that does not start with `_` is somebody else's.
    fn own_path(&self, listed: &str) -> Option<String> {
        if self.folder != ROOT {
            return Some(listed.to_owned());
        }
        (listed.starts_with('_') || !listed.contains('/')).then(|| format!("{ROOT}/{listed}"))
    }

    /// Deletes files, and those of their folders that no run will write again.
    pub(super) async fn delete(&self, paths: Vec<String>, retired: &BTreeSet<String>, head: &State) -> Result<()> {
        let hidden = format!("{}/_state/", self.folder);
        let live: HashSet<_> = head.tables.values().map(|table| table.layout.folder.as_str()).collect();
        let is_dead = |folder: &&str| retired.contains(*folder) || (folder.starts_with(&hidden) && !live.contains(folder));
        let folders = paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let dead: BTreeSet<_> = folders.filter(is_dead).map(str::to_owned).collect();
        self.storage.store.delete(paths).await?;
        self.storage.store.prune(dead.into_iter().collect()).await
    }
}

/// By table's folder: the last Delta checkpoint from which its version in some state can be read.
fn log_starts(state: &State, files: &[(String, ObjectMeta)]) -> HashMap<String, u64> {
    let versions: HashMap<_, _> =
        state.tables.values().map(|table| (table.layout.folder.as_str(), table.version.number)).collect();
    let mut starts = HashMap::new();
    for (table, name) in files.iter().filter_map(|(path, _)| path.split_once("/_delta_log/")) {
        if let Some(version) = version_in(name).filter(|version| Some(version) <= versions.get(table))
            && name.ends_with(".checkpoint.parquet")
        {
            let start = starts.entry(table.to_owned()).or_default();
            *start = version.max(*start);
        }
    }
    starts
}

fn version_in(name: &str) -> Option<u64> {
    name.split_once('.')?.0.parse().ok()
}

fn is_draft(file: &ObjectMeta) -> bool {
    let id = file.location.filename().and_then(|name| name.strip_prefix('.')?.strip_suffix(".tmp"));
    id.is_some_and(|id| Uuid::try_parse(id).is_ok())
}
