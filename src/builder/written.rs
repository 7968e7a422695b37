//! What every write returns.

use std::ops::Deref;

use super::{Pond, Trickle};
use crate::definition::Reference;
use crate::run::WriteReport;

/// A finished write. It is also a [`Trickle`] over the table just written, so a chain can go on from it.
/// There, its [`p`](Trickle::p) starts as 1.0.
#[derive(Clone, Debug)]
pub struct Written {
    report: WriteReport,
    table: Trickle,
}

impl Written {
    pub(crate) fn new(pond: &Pond, report: WriteReport) -> Self {
        // The change is at hand, whatever its size.
        let table = pond.trickle(Reference { pond: None, table: report.table.clone() }.to_string()).p(1.0);
        Self { report, table }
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

impl Deref for Written {
    type Target = Trickle;

    fn deref(&self) -> &Trickle {
        &self.table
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
