//! The hidden tables that belong to a table which is written directly, and not by a trickle.

use super::state_table;
use crate::storage::Table;

#[derive(Clone, Copy)]
pub(crate) enum SideTable {
    /// The keys that change events have deleted.
    Deleted,
    /// The nanoseconds of the events' `latest_by` times, which the table stores only to the microsecond.
    Nanoseconds,
    /// The files that the table's rows were imported from.
    Files,
}

impl SideTable {
    pub(crate) const ALL: [Self; 3] = [Self::Deleted, Self::Nanoseconds, Self::Files];

    /// The side table's stored name.
    pub(crate) fn of(self, table: &str) -> String {
        let own = match self {
            Self::Deleted => "deleted",
            Self::Nanoseconds => "nanoseconds",
            Self::Files => "files",
        };
        state_table(table, own)
    }

    /// Whether `table` needs this side table.
    pub(super) fn serves(self, table: &Table) -> bool {
        matches!(self, Self::Files) || !table.layout.options.latest_by.is_empty()
    }
}
