//! Summaries of the live state, so that opening a pond reads a bounded number of records.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::document::encode;
use super::line::{Known, Line};
use super::state::State;
use crate::error::{Result, error};
use crate::storage::table::Kind;

const RUNS_PER_SUMMARY: usize = 100;

#[derive(Serialize, Deserialize)]
struct Summary {
    state: Arc<State>,
    /// The runs since the summary before, by number and id.
    runs: Vec<(u64, Uuid)>,
}

/// Names the latest summary. A slow writer can set it back, which only makes the next open read more records.
#[derive(Serialize, Deserialize)]
struct Pointer {
    sequence: u64,
}

impl Line {
    fn pointer_path(&self) -> String {
        format!("{}/_runs/last_summary.json", self.folder)
    }

    fn summary_path(&self, sequence: u64) -> String {
        format!("{}/_runs/{sequence:020}.summary.json", self.folder)
    }

    pub(super) async fn load_summary(&self) -> Result<()> {
        if let Some(Pointer { sequence }) = self.storage.read_document(&self.pointer_path()).await? {
            let path = self.summary_path(sequence);
            let summary: Summary =
                self.storage.read_document(&path).await?.ok_or_else(|| error!(Corrupt, "{path} is missing"))?;
            *self.known.lock() = Known { state: summary.state, installed: sequence, durable: sequence, ..Known::default() };
        }
        Ok(())
    }

    /// Lets go of the records that another process has summarised.
    pub(super) async fn forget_summarised(&self) -> Result<()> {
        let is_due = self.known.lock().recent.len() >= RUNS_PER_SUMMARY;
        if is_due && let Some(Pointer { sequence }) = self.storage.read_document(&self.pointer_path()).await? {
            self.known.lock().recent.retain(|record| record.sequence > sequence);
        }
        Ok(())
    }

    pub(super) async fn summarise_if_due(&self) -> Result<()> {
        let is_due = self.known.lock().recent.len() >= RUNS_PER_SUMMARY;
        if is_due { self.summarise().await } else { Ok(()) }
    }

    /// Nobody looks at the Delta log entries below a summary again, so they are checked and synced first.
    pub(super) async fn summarise(&self) -> Result<()> {
        let (state, records) = {
            let known = self.known.lock();
            (known.state.clone(), known.recent.clone())
        };
        let store = &self.storage.store;
        for record in &records {
            self.install_record(record).await?;
        }
        let entries = records.iter().flat_map(|record| record.entries()).map(|entry| entry.path.clone());
        store.sync(entries.chain([self.record_path(state.sequence)]).collect()).await?;

        let changed: BTreeSet<_> = records.iter().flat_map(|record| record.tables.keys()).collect();
        for (name, table) in &state.tables {
            if changed.contains(name) && table.layout.kind != Kind::State {
                self.storage.write_checkpoint(table).await?;
            }
        }
        let (sequence, runs) = (state.sequence, records.iter().map(|record| (record.sequence, record.id)).collect());
        store.replace(&self.summary_path(sequence), encode(&Summary { state, runs })?).await?;
        store.replace(&self.pointer_path(), encode(&Pointer { sequence })?).await?;
        self.known.lock().recent.retain(|record| record.sequence > sequence);
        Ok(())
    }
}
