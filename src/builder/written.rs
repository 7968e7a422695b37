//! What every write returns.

use derive_more::Deref;

use super::Trickle;
use crate::definition::Reference;
use crate::pond::Pond;
use crate::run::WriteReport;

/// A finished write. It is also a [`Trickle`] over the table just written, so you can add further steps to it.
#[derive(Clone, Debug, Deref)]
pub struct Written {
    report: WriteReport,
    warnings: Vec<String>,
    #[deref]
    table: Trickle,
}

impl Written {
    pub(crate) fn new(pond: &Pond, report: WriteReport) -> Self {
        // This run has just produced the change, so it is followed whatever its size.
        let table = pond.trickle(Reference { pond: None, table: report.table.clone() }.to_string());
        Self { warnings: Vec::from_iter(report.warning.clone()), report, table }
    }

    pub(crate) fn warning_of(self, warnings: Vec<String>) -> Self {
        Self { warnings, ..self }
    }

    /// The write's warnings one by one. Its report joins them into one [`warning`](WriteReport::warning).
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether the table differs from before the write. Creating one is a change, even with no rows.
    pub fn was_changed(&self) -> bool {
        let recording = self.table.pond.as_ref().and_then(Pond::recording);
        recording.map_or(self.report.changed, |recording| recording.was_changed(&self.report.table))
    }

    /// What the write did.
    pub fn report(&self) -> &WriteReport {
        self.table.pond.iter().for_each(|pond| pond.run.note_use());
        &self.report
    }
}

impl From<Written> for Trickle {
    fn from(written: Written) -> Self {
        written.table
    }
}

impl From<&Written> for Trickle {
    fn from(written: &Written) -> Self {
        written.table.clone()
    }
}
