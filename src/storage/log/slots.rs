//! The next number in a table's Delta log is free, unless something else has committed there or the run log has lost its end.

use super::line::Line;
use crate::error::{Error, Result, error};
use crate::storage::delta::{log_path, run_of};

impl Line {
    /// Looks once in each process, before a table is first read. A commit looks for itself.
    pub(crate) async fn vouch_for(&self, name: &str) -> Result<()> {
        let table = {
            let known = self.known.lock();
            known.state.tables.get(name).filter(|table| !known.vouched.contains(&table.layout.id)).cloned()
        };
        let Some(table) = table else { return Ok(()) };
        let slot = log_path(&table.layout, table.version.number + 1, "json");
        if let Some(entry) = self.storage.store.read(&slot).await? {
            let now = Box::pin(self.latest()).await?.tables.get(name).cloned();
            let is_still = now.is_some_and(|now| (now.layout.id, now.version.number) == (table.layout.id, table.version.number));
            return if is_still { Err(self.unrecorded(&slot, &entry)) } else { Ok(()) };
        }
        self.known.lock().vouched.insert(table.layout.id);
        Ok(())
    }

    /// For a Delta log entry that no record holds.
    pub(super) fn unrecorded(&self, path: &str, entry: &[u8]) -> Error {
        let (entry_at, log_at) = (self.storage.store.location(path), self.storage.catalog.location(&self.runs.folder));
        if run_of(entry).is_some() {
            let remedy = "restore it from a backup, or run check, which goes back to the last run that has one";
            return error!(Corrupt, "{log_at} has lost the record of the run that committed {entry_at}; {remedy}");
        }
        error!(
            Corrupt,
            "something other than Millpond committed {entry_at}; move that file and any later ones out of the Delta log, and run again"
        )
    }
}
