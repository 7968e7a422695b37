//! The hidden tables that go with a table that is given its rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;

use super::staging::state_table;
use super::writing::Writing;
use crate::error::Result;
use crate::storage::{Layout, Table, Unmatched, conform, one_batch};

#[derive(Clone, Copy)]
pub(super) enum Companion {
    /// The keys that change events have deleted.
    Deleted,
    /// Of the events that had any.
    Nanoseconds,
    /// Those that the table has taken its rows from.
    Files,
}

impl Companion {
    pub(super) const ALL: [Self; 3] = [Self::Deleted, Self::Nanoseconds, Self::Files];

    /// The name that it is stored under.
    pub(super) fn of(self, table: &str) -> String {
        let own = match self {
            Self::Deleted => "deleted",
            Self::Nanoseconds => "nanoseconds",
            Self::Files => "files",
        };
        state_table(table, own)
    }

    /// Whether a table has any use for it.
    pub(super) fn serves(self, table: &Table) -> bool {
        matches!(self, Self::Files) || !table.layout.options.latest_by.is_empty()
    }
}

impl Writing {
    pub(super) fn companion(&self, companion: Companion) -> Result<Option<Arc<Table>>> {
        Ok(self.run.staged()?.state.tables.get(&companion.of(&self.name)).cloned())
    }

    /// A hidden table's rows in a new one, whose types may be wider.
    pub(super) async fn copy_of(&self, hidden: &Table, layout: Layout) -> Result<Arc<Table>> {
        let (columns, schema, key) = (layout.columns(), layout.schema.clone(), layout.key.clone());
        let rows = self.run.io().stream(hidden).map(move |rows| conform(&rows?, &columns, &schema)).boxed();
        Ok(self.run.io().reconcile(&Table::create(layout, &self.io), key, rows, Unmatched::Kept).await?.table)
    }

    /// The record of the table's files, with these. Its key is its first two columns.
    pub(super) async fn with_files(&self, files: RecordBatch, others: Unmatched) -> Result<Arc<Table>> {
        let (io, key) = (self.run.io(), Some(vec![0, 1]));
        let empty = || Arc::new(Table::create(Layout::hidden(&self.run.line.folder, key.clone(), files.schema()), &io));
        let old = self.companion(Companion::Files)?.unwrap_or_else(empty);
        Ok(io.reconcile(&old, key, one_batch(files), others).await?.table)
    }
}
