//! Summaries of the live state, so that opening a pond reads a bounded number of records.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::document::encode;
use super::line::{Line, RECORDS_AT_ONCE};
use super::record::Record;
use super::state::State;
use crate::error::{Result, fail};
use crate::storage::layout::Kind;

/// A simulation is short, and has to pass through many summaries.
const RUNS_PER_SUMMARY: usize = if cfg!(test) { 5 } else { 100 };
const SEARCHES: usize = 10;

/// Names the latest summary. A slow writer can set it back, which only makes the next open read more records.
#[derive(Serialize, Deserialize)]
struct Pointer {
    sequence: u64,
}

impl Line {
    /// Makes a summary the one that a process starts from.
    pub(super) async fn point_at_summary(&self, sequence: u64) -> Result<()> {
        self.storage.catalog.replace(&self.pointer_path(), encode(&Pointer { sequence })?).await
    }

    /// The known state, and those of the records since the last summary that follow some number.
    pub(super) async fn recent_after(&self, number: u64) -> Result<(Arc<State>, Vec<Arc<Record>>)> {
        let recent = || {
            let known = self.known.lock();
            (known.state.clone(), Vec::from_iter(known.recent.iter().filter(|record| record.sequence > number).cloned()))
        };
        // The Delta entries of expired records may have been deleted, and must not come back. A summary comes before that.
        if matches!(recent(), (state, records) if records.first().is_some_and(|first| first.sequence <= state.earliest)) {
            self.load_summary().await?;
        }
        Ok(recent())
    }

    fn pointer_path(&self) -> String {
        format!("{}/last.json", self.summaries.folder)
    }

    /// The state of a summary, unless that was deleted. Number 0 is the empty line.
    pub(super) async fn summary(&self, sequence: u64) -> Result<Option<Arc<State>>> {
        if sequence == 0 {
            return Ok(Some(Arc::default()));
        }
        let path = self.summaries.path(sequence);
        let Some(state) = self.storage.read_document::<State>(&path).await? else { return Ok(None) };
        state.validate(&self.folder).map_err(|error| error.within(self.storage.catalog.location(&path)))?;
        Ok(Some(Arc::new(state)))
    }

    pub(super) async fn summary_up_to(&self, sequence: u64) -> Result<u64> {
        Ok(self.summaries.numbers().await?.into_iter().filter(|&number| number <= sequence).max().unwrap_or(0))
    }

    /// Moves on to the summary that the pointer names, and lets go of the records that it covers.
    pub(super) async fn load_summary(&self) -> Result<()> {
        let Some(Pointer { sequence }) = self.storage.read_document(&self.pointer_path()).await? else { return Ok(()) };
        self.adopt(sequence).await.map(drop)
    }

    /// Moves on past a record that was deleted. A checkpoint may delete the last summary too, once it has written a later one.
    pub(super) async fn find_summary(&self, deleted: u64) -> Result<()> {
        for _ in 0..SEARCHES {
            let last = self.summary_up_to(u64::MAX).await?;
            if last >= deleted && self.adopt(last).await? {
                return Ok(());
            }
        }
        let folder = self.storage.catalog.location(&self.summaries.folder);
        fail!(Corrupt, "{folder} has no summary in place of the deleted records; restore it from a backup")
    }

    /// Returns whether the known state has reached the summary.
    async fn adopt(&self, sequence: u64) -> Result<bool> {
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
        self.known.lock().recent.len() >= RUNS_PER_SUMMARY
    }

    pub(super) async fn summarise_if_due(&self) -> Result<()> {
        if self.is_summary_due() { self.summarise().await } else { Ok(()) }
    }

    /// Nobody looks at the Delta log entries below a summary again, so they are checked and synced first.
    pub(crate) async fn summarise(&self) -> Result<()> {
        let (state, records) = self.recent_after(0).await?;
        self.install().await?;
        let (store, catalog) = (&self.storage.store, &self.storage.catalog);
        let entries = Vec::from_iter(records.iter().flat_map(|record| record.entries().map(|entry| (record.sequence, entry))));
        // Those that are in place are most, and can be checked side by side.
        for entries in entries.chunks(RECORDS_AT_ONCE as usize) {
            let found = try_join_all(entries.iter().map(|(_, entry)| store.read(&entry.path))).await?;
            for (&(sequence, entry), found) in entries.iter().zip(found) {
                self.install_entry(sequence, entry, found).await?;
            }
        }
        store.sync(entries.iter().map(|(_, entry)| entry.path.clone()).collect()).await?;
        catalog.sync(vec![self.runs.folder.clone()]).await?;

        let changed: BTreeSet<_> = records.iter().flat_map(|record| record.tables.keys()).collect();
        for (name, table) in &state.tables {
            if changed.contains(name) && table.layout.kind != Kind::State {
                self.storage.checkpoint_if_due(table, state.f.unwrap_or_default()).await?;
            }
        }
        catalog.replace(&self.summaries.path(state.sequence), encode(&state)?).await?;
        self.point_at_summary(state.sequence).await?;
        self.adopt(state.sequence).await.map(drop)
    }
}
