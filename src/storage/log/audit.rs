//! Verifies all the files that a line needs against its records. Only the Delta logs, which are copies, are repaired.

use futures::{StreamExt, stream};

use super::Line;
use super::inventory::Inventory;
use crate::error::{Error, ErrorKind, Result};
use crate::task::cores;

/// The findings of a check, over any number of lines.
#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) files: u64,
    pub(crate) bytes: u64,
    /// The damaged or missing files of Delta logs. They are repaired, unless the catchment is read-only.
    pub(crate) unsound: Vec<String>,
    /// The runs that have Delta entries but no record. Their entries were set aside.
    pub(crate) left_out: Vec<String>,
    pub(crate) faults: Vec<Error>,
}

impl Audit {
    /// Keeps a `corrupt` error as a finding. Any other ends the audit.
    pub(crate) fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                if self.faults.iter().all(|known| known.to_string() != error.to_string()) {
                    self.faults.push(error);
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

impl Line {
    /// The line must not have read its log yet. Gives a `conflict` error if a checkpoint deletes records meanwhile.
    pub(crate) async fn audit(&self, audit: &mut Audit) -> Result<()> {
        // List before reading the head: a run's record exists before its Delta entries, so the head covers all that is listed.
        let (last_listed, logs) = (self.runs.numbers().await?.into_iter().max(), self.delta_logs().await?);
        let Some(head) = audit.note(self.latest().await)? else { return Ok(()) };
        if last_listed > Some(head.sequence) {
            return audit.note::<()>(Err(self.storage.lost(&self.runs.path(head.sequence + 1)))).map(drop);
        }
        if !self.storage.catalog.may_lag().await? {
            self.set_aside_later_entries(&head, logs, audit).await?;
        }
        let mut inventory = Inventory::default();
        inventory.add_state(&head, |name| format!("{}.{name}", self.pond));
        audit.note(self.take_history(&head, &mut inventory).await)?;
        let repaired = self.repair_delta_logs(&head, audit).await;
        audit.note(repaired)?;
        let checks =
            Vec::from_iter(inventory.0.into_values().map(|(user, stored)| async move { (user, self.verify(&stored).await) }));
        let mut checks = stream::iter(checks).buffered(cores() + 1);
        while let Some((user, outcome)) = checks.next().await {
            // A file that a checkpoint has deleted since is no longer needed.
            if !matches!(&outcome, Err(error) if error.kind() == ErrorKind::Conflict) {
                audit.bytes += audit.note(outcome.map_err(|error| error.within(user)))?.unwrap_or(0);
                audit.files += 1;
            }
        }
        Ok(())
    }
}
