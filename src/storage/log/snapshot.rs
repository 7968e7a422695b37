//! What one major version of a pond holds after some run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use imbl::{OrdMap, OrdSet};
use semver::Version;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::expiry::Expiry;
use super::time::Leap;
use super::{Replica, Slot};
use crate::storage::{Kind, Object, OutsideAddress, Position, Table, schema_as_text};

/// Goes up whenever a release changes SQL's answers. Each view is then recomputed once.
pub(crate) const DIALECT: u32 = 1;

/// What a view was last computed from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// A hash of the view's definition, as its author wrote it.
    pub(crate) fingerprint: String,
    /// The position reached in each input, in the order that the definition first names them.
    pub(crate) inputs: Vec<Position>,
    /// A hash of the optimised plan, which only the columns that it reads go into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outline: Option<String>,
    pub(crate) output: Position,
    /// The names of the view's hidden tables.
    pub(crate) states: Vec<String>,
    /// Whether the view's author chose the key. A key that was inferred is inferred again.
    pub(crate) key_was_given: bool,
    /// The [`DIALECT`] under which the view's rows were computed.
    #[serde(default)]
    pub(crate) dialect: u32,
    /// The tables upstream whose rows were still of an earlier dialect.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) awaits: BTreeSet<Origin>,
    /// The name of each set of indexes that the view looks up, with a digest of the files that it was last brought up to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) indexes: BTreeMap<String, Uuid>,
    #[serde(default, skip_serializing_if = "Timings::is_empty")]
    pub(crate) timings: Timings,
    /// For a view that follows the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clock: Option<Validity>,
    /// The positions of the inputs that have lost rows whose contributions the view keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) closed: Vec<usize>,
    /// For a view that keeps history: the time, in microseconds, of its latest versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) history: Option<i64>,
}

/// The time that some rows are as of, and the time at which the clock may first change them, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Validity {
    pub(crate) from: i64,
    pub(crate) until: i64,
}

impl Validity {
    pub(crate) fn holds_at(self, time: i64) -> bool {
        (self.from..self.until).contains(&time)
    }
}

/// How long each strategy has taken a view, for a few sizes of change in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timings {
    pub(crate) followed: Vec<Timing>,
    pub(crate) recomputed: Vec<Timing>,
    /// What following takes however small the change, in microseconds. It is 0 until a small one has been timed.
    #[serde(default)]
    pub(crate) least: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// The share of the inputs that had changed.
    pub(crate) millionths: u32,
    /// Of all the inputs.
    pub(crate) rows: u64,
    pub(crate) micros: u64,
}

impl Timings {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// How a view is computed, so that any program can check it against a recompute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// The steps, as a chain of a JSON plan. `None` if they have no JSON form, as with a closure.
    pub(crate) steps: Option<serde_json::Value>,
    /// In the order of the cursor's inputs, each with its source if it is an outside table.
    pub(crate) inputs: Vec<(Origin, Option<OutsideAddress>)>,
}

/// A view that SQL has created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredView {
    /// The query, as its author wrote it.
    pub(crate) sql: String,
    /// The names that its first columns are given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) columns: Vec<String>,
    pub(crate) is_materialized: bool,
    /// What each table that the query names meant when the view was created, in the order of those names.
    pub(crate) reads: Vec<ViewSource>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewSource {
    /// As in `sales` or `sales_v2`, or the URL of an outside table. `None` is the view's own line.
    pub(crate) pond: Option<String>,
    pub(crate) table: String,
    /// The columns that it had. The view never sees any that are added later.
    pub(crate) columns: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outside: Option<OutsideAddress>,
}

/// The basis of a run of ripples: all that it worked from. A run with the same basis would do the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunInputs {
    /// A hash of the program's build, the manifest and the ripples.
    pub(crate) code: String,
    /// The [edition](Snapshot::edition) of each source that has one.
    pub(crate) sources: BTreeMap<String, Uuid>,
    pub(crate) outside: OutsideReads,
    /// Whether it used the time in any way but through views that follow the clock.
    pub(crate) reads_clock: bool,
    /// For how long all such views hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clock: Option<Validity>,
}

/// By source and name: the outside tables that a run looked for, and the position of each that existed.
pub(crate) type OutsideReads = BTreeMap<String, BTreeMap<String, Option<Position>>>;

/// What the runs of one version have promised their readers, beyond what earlier versions did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contract {
    pub(crate) tables: BTreeMap<String, PromisedColumns>,
    /// The public tables that the version's ripples wrote in every published run. `None` until there is such a run.
    #[serde(rename = "staples")]
    pub(crate) always_written: Option<BTreeSet<String>>,
    /// The [`DIALECT`] of the last such run.
    #[serde(default)]
    pub(crate) dialect: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromisedColumns(#[serde(with = "schema_as_text")] pub(crate) SchemaRef);

/// A table that another was made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) pond: String,
    /// `None` for an outside source.
    pub(crate) major: Option<u64>,
    pub(crate) table: String,
}

/// All that a line holds after some run. The maps are persistent, so the cost of a clone does not grow with the pond.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// The number of the last record, from 1, and its id.
    pub(crate) sequence: u64,
    pub(crate) last: Option<Uuid>,
    /// The number of the last record that no checkpoint made.
    pub(crate) written: u64,
    /// A file that was written for a run number up to this one is either in a record, or never will be.
    pub(crate) checkpointed: u64,
    /// The snapshots before this number have expired, with the changes that lead up to it.
    pub(crate) earliest: u64,
    /// When `earliest` advanced, back to the last advance that is known to be past its grace.
    #[serde(default)]
    pub(super) expiries: Vec<Expiry>,
    /// The `f` of the last run, and of the last published run.
    pub(crate) f: Option<DateTime<Utc>>,
    pub(crate) published_f: Option<DateTime<Utc>>,
    #[serde(default)]
    pub(super) leaps: Vec<Leap>,
    pub(crate) tables: OrdMap<String, Arc<Table>>,
    /// By output table.
    pub(crate) cursors: OrdMap<String, Arc<Cursor>>,
    pub(crate) recipes: OrdMap<String, Arc<Recipe>>,
    /// By name. A materialized one is among the tables too.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) views: OrdMap<String, Arc<StoredView>>,
    /// The tables that are replicas of a PostgreSQL server's, and by its name, the one slot that they come through.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) replicas: OrdMap<String, Arc<Replica>>,
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) slots: OrdMap<String, Slot>,
    /// How far each ripple's `read_delta` has read each table.
    pub(crate) reads: OrdMap<String, Position>,
    /// The last value that `next_id` has given under each name.
    pub(crate) ids: OrdMap<String, i64>,
    /// The folders of dropped tables. A late Delta log entry may still land in one, so none is used again.
    pub(crate) retired: OrdSet<String>,
    pub(crate) objects: OrdMap<String, Arc<Object>>,
    /// By table.
    pub(crate) lineage: OrdMap<String, Arc<BTreeSet<Origin>>>,
    pub(crate) contracts: OrdMap<Version, Arc<Contract>>,
    /// The id and the number of the last record that changed what readers see.
    pub(crate) edition: Option<Uuid>,
    pub(crate) edited: u64,
    /// What the last run of ripples worked from. `None` once a transaction or a wipe has committed since.
    pub(crate) basis: Option<Arc<RunInputs>>,
    /// The numbers of the last record that ripples made, and of the last wipe.
    pub(crate) executed: u64,
    pub(crate) wiped: u64,
    /// Whether `hydrate` made the line, so that it stands in for a real pond.
    pub(crate) is_puddle: bool,
}

impl Snapshot {
    /// Whether no run has been committed, or none since a wipe.
    pub(crate) fn is_blank(&self) -> bool {
        self.written == self.wiped
    }

    /// A snapshot that belongs to no pond, for tables that are read from elsewhere.
    pub(crate) fn holding(tables: OrdMap<String, Arc<Table>>, objects: OrdMap<String, Arc<Object>>) -> Self {
        Self { tables, objects, ..Self::default() }
    }

    /// What this snapshot, as a run has staged it, will be to the next run once a transaction at `f` has committed it.
    pub(crate) fn as_committed(&self, f: DateTime<Utc>, is_published: bool) -> Self {
        let sequence = self.sequence + 1;
        let mut state = Self { sequence, written: sequence, basis: None, ..self.clone() };
        state.reach(f, is_published);
        state
    }

    /// Whether a cursor or a `read_delta` is at one of these positions.
    pub(crate) fn points_at(&self, positions: &[Position]) -> bool {
        let of_cursors = self.cursors.values().flat_map(|cursor| cursor.inputs.iter().chain([&cursor.output]));
        of_cursors.chain(self.reads.values()).any(|position| positions.contains(position))
    }

    /// The paths of the files that hold the snapshot's tables and objects.
    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
        self.tables.values().flat_map(|table| table.paths()).chain(self.objects.values().flat_map(|object| object.parts()))
    }

    /// For each input of each view: the view's name, where the input is, and the cursor's position in it.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (&String, &Origin, Position)> {
        let trickles = self.cursors.iter().filter_map(|(name, cursor)| Some((name, cursor, self.recipes.get(name)?)));
        trickles.flat_map(|(name, cursor, recipe)| {
            recipe.inputs.iter().zip(&cursor.inputs).map(move |((origin, _), position)| (name, origin, *position))
        })
    }

    /// Replaces the positions of cursors and of `read_delta`s as `moved` maps them.
    pub(crate) fn move_positions(&mut self, moved: &HashMap<Position, Position>) {
        let follow = |position: &mut Position| *position = moved.get(position).copied().unwrap_or(*position);
        if !self.points_at(&Vec::from_iter(moved.keys().copied())) {
            return;
        }
        self.reads.iter_mut().for_each(|(_, position)| follow(position));
        for cursor in self.cursors.iter_mut().map(|(_, cursor)| Arc::make_mut(cursor)) {
            cursor.inputs.iter_mut().chain([&mut cursor.output]).for_each(follow);
        }
    }

    /// The tables that have a Delta log.
    pub(crate) fn shown(&self) -> impl Iterator<Item = (&String, &Arc<Table>)> + Send {
        self.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State)
    }

    pub(crate) fn shown_table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.get(name).filter(|table| table.layout.kind != Kind::State)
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
