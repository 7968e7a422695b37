//! What one major line of a pond holds after some run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use semver::Version;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::expiry::Expiry;
use super::time::Leap;
use crate::storage::layout::{Kind, schema_as_text};
use crate::storage::object::Object;
use crate::storage::position::Position;
use crate::storage::table::Table;

/// Goes up whenever SQL comes to give other answers. Each maintained table is then recomputed once.
pub(crate) const DIALECT: u32 = 1;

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
    /// The [`DIALECT`] that its rows come from.
    #[serde(default)]
    pub(crate) dialect: u32,
    /// The tables upstream whose rows were still of an earlier one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) awaits: BTreeSet<Origin>,
}

/// How a maintained table is made, so that any program can check it against a recompute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// As a chain of a JSON plan. `None` if it has no such spelling, as a closure has none.
    pub(crate) steps: Option<serde_json::Value>,
    /// In the order of its cursor's, each with the URL of its folder if it is an outside table.
    pub(crate) inputs: Vec<(Origin, Option<String>)>,
}

/// What a run of ripples worked from. A run with the same basis would do the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Basis {
    /// A hash of the program's build, the manifest and the ripples.
    pub(crate) code: String,
    /// The [edition](State::edition) of each source that has one.
    pub(crate) sources: BTreeMap<String, Uuid>,
    pub(crate) outside: OutsideReads,
    pub(crate) reads_clock: bool,
}

/// By source and name: the outside tables that a run looked for, and where each that existed stood.
pub(crate) type OutsideReads = BTreeMap<String, BTreeMap<String, Option<Position>>>;

/// What the runs of one version have promised their readers, beyond what earlier versions did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contract {
    pub(crate) tables: BTreeMap<String, Columns>,
    /// The public tables that its ripples wrote in every run that they published, once they have published one.
    pub(crate) staples: Option<BTreeSet<String>>,
    /// The [`DIALECT`] of the last such run.
    #[serde(default)]
    pub(crate) dialect: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Columns(#[serde(with = "schema_as_text")] pub(crate) SchemaRef);

/// A table that another was made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) pond: String,
    /// `None` for an outside source.
    pub(crate) major: Option<u64>,
    pub(crate) table: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// The number of the last record, from 1, and its id.
    pub(crate) sequence: u64,
    pub(crate) last: Option<Uuid>,
    /// The number of the last record that no checkpoint made.
    pub(crate) written: u64,
    /// A file that was written for a number up to this one is in a record by now, or never will be.
    pub(crate) checkpointed: u64,
    /// The states before this number have expired, with the changes that lead up to it.
    pub(crate) earliest: u64,
    /// When it got that far, from the last time that is known to be past its grace.
    #[serde(default)]
    pub(super) expiries: Vec<Expiry>,
    /// The `f` of the last run, and of the last published run.
    pub(crate) f: Option<DateTime<Utc>>,
    pub(crate) published_f: Option<DateTime<Utc>>,
    #[serde(default)]
    pub(super) leaps: Vec<Leap>,
    pub(crate) tables: BTreeMap<String, Arc<Table>>,
    /// By output table.
    pub(crate) cursors: BTreeMap<String, Arc<Cursor>>,
    pub(crate) recipes: BTreeMap<String, Arc<Recipe>>,
    /// How far each ripple's `read_delta` has read each table.
    pub(crate) reads: BTreeMap<String, Position>,
    /// The last value that `next_id` has given under each name.
    pub(crate) ids: BTreeMap<String, i64>,
    /// The folders of dropped tables. A late Delta log entry may still land in one, so none is used again.
    pub(crate) retired: BTreeSet<String>,
    pub(crate) objects: BTreeMap<String, Arc<Object>>,
    /// By table.
    pub(crate) lineage: BTreeMap<String, Arc<BTreeSet<Origin>>>,
    pub(crate) contracts: BTreeMap<Version, Arc<Contract>>,
    /// The id and the number of the last record that readers could tell from the one before.
    pub(crate) edition: Option<Uuid>,
    pub(crate) edited: u64,
    /// `None` unless ripples made the last record.
    pub(crate) basis: Option<Arc<Basis>>,
    /// The numbers of the last record that ripples made, and of the last wipe.
    pub(crate) executed: u64,
    pub(crate) wiped: u64,
    /// Whether `hydrate` made the line, so that it stands in for a real pond.
    pub(crate) is_puddle: bool,
}

impl State {
    /// Whether no run has been committed, or none since a wipe.
    pub(crate) fn is_blank(&self) -> bool {
        self.written == self.wiped
    }

    /// A state of no pond, for tables that are read from elsewhere.
    pub(crate) fn holding(tables: BTreeMap<String, Arc<Table>>, objects: BTreeMap<String, Arc<Object>>) -> Self {
        Self { tables, objects, ..Self::default() }
    }

    /// Those of the files that hold its rows and its objects.
    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
        self.tables.values().flat_map(|table| table.paths()).chain(self.objects.values().flat_map(|object| object.parts()))
    }

    /// For each input of each trickle: the trickle's table, where the input is, and how far it has been read.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (&String, &Origin, Position)> {
        let trickles = self.cursors.iter().filter_map(|(name, cursor)| Some((name, cursor, self.recipes.get(name)?)));
        trickles.flat_map(|(name, cursor, recipe)| {
            recipe.inputs.iter().zip(&cursor.inputs).map(move |((origin, _), position)| (name, origin, *position))
        })
    }

    /// The tables that have a Delta log.
    pub(crate) fn shown(&self) -> impl Iterator<Item = (&String, &Arc<Table>)> + Send {
        self.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State)
    }

    /// The tables that other ponds can read.
    pub(crate) fn public(&self) -> impl Iterator<Item = (&String, &Arc<Table>)> {
        self.shown().filter(|(_, table)| !table.layout.options.private)
    }

    /// A folder under `line` for a new table: as much of its name as is safe everywhere, and a number if that is taken.
    pub(super) fn free_folder(&self, line: &str, name: &str, reserved: &[&String]) -> String {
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
