//! Summaries: snapshots stored whole, so that opening a pond reads a bounded number of records.

use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::line::LogCache;
use super::{BLOCK, Line, RECORDS_AT_ONCE, Record, Snapshot, encode};
use crate::error::{Error, Result, error, fail};
use crate::storage::{Position, Table};

/// For a pond of ordinary size. It is small in tests, so that a short simulation passes through many summaries.
pub(super) const RUNS_PER_SUMMARY: u64 = if cfg!(test) { 3 } else { 16 };
/// A larger pond waits for one run for every this many tables, files and objects, so that its log is not mostly summaries.
const ENTRIES_PER_RUN: usize = 8;
const SEARCHES: usize = 10;

/// Names the latest summary. A slow writer can set it back, which only makes the next open read more records.
#[derive(Serialize, Deserialize)]
struct LastSummary {
    sequence: u64,
}

impl Line {
    /// Makes a summary the one that a process starts from.
    pub(super) async fn point_at_summary(&self, sequence: u64) -> Result<()> {
        self.storage.catalog.replace(&self.pointer_path(), encode(&LastSummary { sequence })?).await
    }

    /// The cached snapshot, and the records after both the last summary and `number`.
    pub(super) async fn recent_after(&self, number: u64) -> Result<(Arc<Snapshot>, Vec<Arc<Record>>)> {
        let recent = || {
            let known = self.known.lock();
            (known.state.clone(), Vec::from_iter(known.recent.iter().filter(|record| record.sequence > number).cloned()))
        };
        // Expired records' Delta entries may be deleted, and must not be rewritten. A summary covers them before that.
        if matches!(recent(), (state, records) if records.first().is_some_and(|first| first.sequence <= state.earliest)) {
            self.load_summary().await?;
        }
        Ok(recent())
    }

    fn pointer_path(&self) -> String {
        format!("{}/last.json", self.summaries.folder)
    }

    /// The snapshot in a summary, or `None` if that was deleted. Number 0 is the empty snapshot.
    pub(super) async fn summary(&self, sequence: u64) -> Result<Option<Arc<Snapshot>>> {
        if sequence == 0 {
            return Ok(Some(Arc::default()));
        }
        let path = self.summaries.path(sequence);
        let Some(state) = self.storage.read_document::<Snapshot>(&path).await? else { return Ok(None) };
        state.validate(&self.folder).map_err(|error| error.within(self.storage.catalog.location(&path)))?;
        Ok(Some(Arc::new(state)))
    }

    pub(super) async fn summary_up_to(&self, sequence: u64) -> Result<u64> {
        Ok(self.summaries.numbers().await?.into_iter().filter(|&number| number <= sequence).max().unwrap_or(0))
    }

    /// Advances to the summary that `last.json` names, and drops the cached records that it covers.
    pub(super) async fn load_summary(&self) -> Result<()> {
        let Some(LastSummary { sequence }) = self.storage.read_document(&self.pointer_path()).await? else { return Ok(()) };
        self.adopt(sequence).await.map(drop)
    }

    /// The number that `last.json` had when this process first read it, or 0.
    pub(super) async fn starting_point(&self) -> Result<u64> {
        let read =
            async || Ok(self.storage.read_document(&self.pointer_path()).await?.map_or(0, |LastSummary { sequence }| sequence));
        self.first_pointer.get_or_try_init(read).await.copied()
    }

    /// Advances to a summary past a deleted record. It retries, since a checkpoint may replace the last summary meanwhile.
    pub(super) async fn find_summary(&self, deleted: u64) -> Result<()> {
        for _ in 0..SEARCHES {
            let last = self.summary_up_to(u64::MAX).await?;
            if last >= deleted && self.adopt(last).await? {
                return Ok(());
            }
        }
        let folder = self.storage.catalog.location(&self.summaries.folder);
        fail!(Corrupt, "{folder} has no log summary to replace its deleted commit records; restore it from a backup")
    }

    /// Advances the cached snapshot to a summary, if that is ahead. Returns false if it is ahead but has been deleted.
    pub(super) async fn adopt(&self, sequence: u64) -> Result<bool> {
        let is_ahead = sequence > self.known.lock().state.sequence;
        let state = if is_ahead { self.summary(sequence).await? } else { None };
        let mut known = self.known.lock();
        if let Some(state) = state.filter(|state| state.sequence > known.state.sequence) {
            self.reached.send_replace(state.sequence);
            known.state = state;
        }
        if sequence <= known.state.sequence {
            known.recent.retain(|record| record.sequence > sequence);
            (known.installed, known.durable) = (known.installed.max(sequence), known.durable.max(sequence));
        }
        Ok(sequence <= known.state.sequence)
    }

    pub(super) fn is_summary_due(&self) -> bool {
        let known = self.known.lock();
        known.summary_lag().is_some() || ends_a_block(&known.recent)
    }

    /// Starts a summary in the background, if one is due. A program that always exits too soon for that gets it in the foreground.
    pub(super) async fn summarise_if_due(self: &Arc<Self>) -> Result<()> {
        let Some(mut has_stayed) = self.is_summary_due().then(|| self.summarising.clone().try_lock_owned().ok()).flatten() else {
            return Ok(());
        };
        if !*has_stayed && self.known.lock().summary_lag() >= Some(RUNS_PER_SUMMARY) {
            return self.write_summary(ends_a_block).await;
        }
        let line = self.clone();
        self.storage.chores.start(async move {
            if let Err(error) = line.write_summary(ends_a_block).await {
                tracing::warn!(%error, pond = line.pond, "a summary is left for a later run");
            }
            *has_stayed = true;
        });
        Ok(())
    }

    /// Writes a summary now, with any Delta checkpoints that are due.
    pub(crate) async fn summarise(&self) -> Result<()> {
        let _summarising = self.summarising.lock().await;
        self.write_summary(|_| true).await
    }

    /// The Delta log entries below a summary are never checked again, so they are checked and synced first.
    async fn write_summary(&self, needs_checkpoints: fn(&[Arc<Record>]) -> bool) -> Result<()> {
        let (state, records) = self.recent_after(0).await?;
        self.install().await?;
        let (store, catalog) = (&self.storage.store, &self.storage.catalog);
        let entries = Vec::from_iter(records.iter().flat_map(|record| record.entries().map(|entry| (record.sequence, entry))));
        // Most entries are already in place, so they are read concurrently.
        for entries in entries.chunks(RECORDS_AT_ONCE as usize) {
            let found = try_join_all(entries.iter().map(|(_, entry)| store.read(&entry.path))).await?;
            for (&(sequence, entry), found) in entries.iter().zip(found) {
                self.install_entry(sequence, entry, found).await?;
            }
        }
        store.sync(entries.iter().map(|(_, entry)| entry.path.clone()).collect()).await?;
        catalog.sync(vec![self.runs.folder.clone()]).await?;

        for table in Vec::from_iter(state.shown().map(|(_, table)| table).filter(|_| needs_checkpoints(&records))) {
            self.storage.checkpoint_if_due(table, state.f.unwrap_or_default()).await?;
            // A later run may have dropped the table meanwhile, and its folder must not pass for one.
            let mut known = self.known.lock();
            let dropped = known.state.retired.contains(&table.layout.folder).then(|| table.layout.folder.clone());
            known.retiring.extend(dropped);
        }
        self.install().await?;
        catalog.replace(&self.summaries.path(state.sequence), encode(&state)?).await?;
        self.point_at_summary(state.sequence).await?;
        self.adopt(state.sequence).await.map(drop)
    }
}

/// Whether one of the records is the last of its block. Delta checkpoints are written that often.
fn ends_a_block(records: &[Arc<Record>]) -> bool {
    records.iter().any(|record| record.sequence.is_multiple_of(BLOCK))
}

impl LogCache {
    /// For how many runs a summary has been due, by the count of records since the last.
    fn summary_lag(&self) -> Option<u64> {
        let Snapshot { tables, objects, retired, .. } = &*self.state;
        let beyond_least = (self.recent.len() as u64).checked_sub(RUNS_PER_SUMMARY)?;
        let entries = tables.values().map(|table| 1 + table.file_count()).sum::<usize>() + objects.len() + retired.len();
        beyond_least.checked_sub(((entries / ENTRIES_PER_RUN) as u64).min(BLOCK).saturating_sub(RUNS_PER_SUMMARY))
    }
}

/// A line's earlier snapshots, rebuilt from a summary and the records after it.
impl Line {
    /// The snapshot after a run. Gives a `missing` error if there is no such run, or it has expired.
    pub(crate) async fn as_of(&self, run: u64) -> Result<Arc<Snapshot>> {
        let head = self.latest().await?;
        if !(1..=head.sequence).contains(&run) {
            fail!(Missing, "{} has no run {run}; its history gives their numbers", self.pond);
        }
        // If only checkpoints and runs that passed lie between the two, the earliest snapshot has that run's rows.
        let at = run.max(head.earliest);
        let state = if at == head.sequence { head } else { self.state_at(at).await? };
        if state.edited > run {
            fail!(Missing, "run {run} of {} has expired; the earliest that can be read is {}", self.pond, state.edited);
        }
        Ok(state)
    }

    /// The number of the last run that had been committed at some time. Gives a `missing` error if there is none, or it has gone.
    pub(crate) async fn run_at(&self, time: DateTime<Utc>) -> Result<u64> {
        let (head, first) = (self.latest().await?, self.runs.first_kept().await?);
        let (mut earlier, mut later) = (first - 1, head.sequence + 1);
        while later - earlier > 1 {
            let middle = earlier.midpoint(later);
            let record = self.record(middle).await?.ok_or_else(|| self.overtaken())?;
            *if record.time() <= time { &mut earlier } else { &mut later } = middle;
        }
        if earlier < first {
            fail!(Missing, "{} has no run as early as {time}, or that has expired", self.pond);
        }
        Ok(earlier)
    }

    /// A table as it was at a position, unless that has expired or is of another history.
    pub(crate) async fn table_at(&self, name: &str, position: Position) -> Result<Option<Arc<Table>>> {
        let (head, find) = (self.latest().await?, |state: &Snapshot| {
            state.tables.get(name).filter(|table| table.position() == position).cloned()
        });
        Ok(match find(&head) {
            None if position.run <= head.sequence => find(&*self.state_at(position.run.max(head.earliest)).await?),
            found => found,
        })
    }

    /// The snapshot after record `to`, replayed from the last summary up to it.
    pub(super) async fn state_at(&self, to: u64) -> Result<Arc<Snapshot>> {
        let summary = self.summary_up_to(to).await?;
        let mut state = self.summary(summary).await?.ok_or_else(|| self.overtaken())?;
        self.each_record(summary + 1..=to, |record| record.apply(&state).map(|next| state = Arc::new(next))).await?;
        Ok(state)
    }

    /// Visits records in order. Gives a `conflict` error if a checkpoint deletes any; what `each` saw must then be discarded.
    pub(super) async fn each_record(&self, range: RangeInclusive<u64>, mut each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let first = *range.start();
        let mut records =
            stream::iter(range).map(|sequence| self.held_record(sequence)).buffered(RECORDS_AT_ONCE as usize).boxed();
        let mut outcome = Ok(());
        while outcome.is_ok()
            && let Some(record) = records.next().await
        {
            outcome = record.and_then(&mut each);
        }
        if self.runs.tombstone(first).await?.is_some() { Err(self.overtaken()) } else { outcome }
    }

    /// A record with its changes. Gives a `conflict` error if a checkpoint has deleted or blanked it.
    pub(super) async fn kept_record(&self, sequence: u64) -> Result<Record> {
        match self.held_record(sequence).await {
            Ok(record) if !record.is_blanked => Ok(record),
            Err(error) if self.runs.tombstone(sequence).await?.is_none() => Err(error),
            _ => Err(self.overtaken()),
        }
    }

    async fn held_record(&self, sequence: u64) -> Result<Record> {
        self.record(sequence).await?.ok_or_else(|| self.storage.lost(&self.runs.path(sequence)))
    }

    pub(super) fn overtaken(&self) -> Error {
        error!(Conflict, "a checkpoint of {} has deleted what was being read; try again, or raise delete_older_than", self.pond)
    }
}
