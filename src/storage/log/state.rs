//! What one major line of a pond holds after some run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::storage::table::{Position, Table};

/// What a maintained table was last computed from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Of the definition, as its author wrote it.
    pub(crate) fingerprint: String,
    /// In the order that the definition first names them.
    pub(crate) inputs: Vec<Position>,
    pub(crate) output: Position,
    /// The names of its hidden tables.
    pub(crate) states: Vec<String>,
    /// Whether its author chose the key. One that was inferred is inferred again.
    pub(crate) key_was_given: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// The number of the last record, from 1.
    pub(crate) sequence: u64,
    /// The `f` of the last record, and of the last published run.
    pub(crate) f: Option<DateTime<Utc>>,
    pub(crate) published_f: Option<DateTime<Utc>>,
    pub(crate) tables: BTreeMap<String, Arc<Table>>,
    /// By output table.
    pub(crate) cursors: BTreeMap<String, Arc<Cursor>>,
    /// How far each ripple's `read_delta` has read each table.
    pub(crate) reads: BTreeMap<String, Position>,
    /// The folders of dropped tables. A late Delta log entry may still land in one, so none is used again.
    pub(crate) retired: BTreeSet<String>,
}

impl State {
    /// A folder under `line` for a new table: as much of its name as is safe everywhere, and a number if that is taken.
    pub(crate) fn free_folder(&self, line: &str, name: &str, reserved: &[&String]) -> String {
        const LONGEST: usize = 100;
        let safe: String =
            name.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        // Names that start with an underscore are the line's own.
        let first = format!("{line}/{}{safe}", if safe.starts_with('_') { "t" } else { "" });
        let used = || self.tables.values().map(|table| &table.layout.folder).chain(&self.retired).chain(reserved.iter().copied());
        let (mut folder, mut number) = (first.clone(), 1);
        while used().any(|used| used.eq_ignore_ascii_case(&folder)) {
            number += 1;
            folder = format!("{first}-{number}");
        }
        folder
    }
}
