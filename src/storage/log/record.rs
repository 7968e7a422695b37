//! One run, as the difference between two states of its pond.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::state::{Basis, Contract, Cursor, Origin, Recipe, State};
use crate::error::{Result, error, fail};
use crate::storage::delta::{self, Commit, not_in};
use crate::storage::file::DataFile;
use crate::storage::layout::{Kind, Layout};
use crate::storage::object::Object;
use crate::storage::position::Position;
use crate::storage::table::{Table, Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Author {
    #[default]
    Transaction,
    Ripples(Arc<Basis>),
    Puddle,
    Wipe,
    /// It changes no row, and lets the states before `earliest` expire.
    Checkpoint {
        earliest: u64,
        /// The earliest state whose expiry was past its grace by then.
        #[serde(default)]
        ripe: u64,
        /// Whether it is a step of the upkeep, which leaves alone the files of runs in progress.
        #[serde(default)]
        is_step: bool,
    },
}

/// What a record says of its run, apart from the changes.
pub(crate) struct Heading {
    pub(crate) id: Uuid,
    pub(crate) f: DateTime<Utc>,
    pub(crate) ended: DateTime<Utc>,
    pub(crate) published: bool,
    pub(crate) author: Author,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Tells a writer whether a record that it finds is its own.
    pub(super) id: Uuid,
    /// The id of the record before it, so that two histories of one pond cannot be mixed.
    pub(super) parent: Option<Uuid>,
    pub(super) sequence: u64,
    pub(super) f: DateTime<Utc>,
    /// When it replaced the state before it. That is long after `f` if the run was slow, or followed a crash.
    pub(super) ended: DateTime<Utc>,
    /// False for a run that passed, and only moved cursors.
    pub(crate) published: bool,
    pub(super) author: Author,
    /// For the history, if the run was published.
    pub(crate) report: Option<serde_json::Value>,
    /// Whether its changes were taken out, once nothing needed them. A summary then stands in for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_blanked: bool,
    /// The files that its run wrote, and had no use for in the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) scratch: Vec<String>,
    /// In these maps, `None` removes the entry.
    pub(super) tables: BTreeMap<String, Option<TableUpdate>>,
    cursors: BTreeMap<String, Option<Arc<Cursor>>>,
    recipes: BTreeMap<String, Option<Arc<Recipe>>>,
    reads: BTreeMap<String, Option<Position>>,
    ids: BTreeMap<String, Option<i64>>,
    pub(super) objects: BTreeMap<String, Option<Arc<Object>>>,
    lineage: BTreeMap<String, Option<Arc<BTreeSet<Origin>>>>,
    contracts: BTreeMap<semver::Version, Option<Arc<Contract>>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TableUpdate {
    /// Only if it changed.
    pub(super) layout: Option<Arc<Layout>>,
    pub(super) version: Arc<Version>,
    removed: Vec<Uuid>,
    /// New files, and old ones with a new deletion vector.
    added: Vec<Arc<DataFile>>,
    /// One for the run's writes, and one for its compaction.
    pub(super) entries: Vec<Entry>,
    /// Its new files, some of which only an entry lists. They have to be durable before the record is.
    pub(super) written: Vec<String>,
}

/// A Delta log entry, byte for byte, so that any later writer can install or check it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) path: String,
    pub(super) text: String,
}

impl Entry {
    /// Whether its table is dropped, and so has no Delta log.
    pub(super) fn is_retired(&self, state: &State) -> bool {
        self.path.split_once("/_delta_log/").is_some_and(|(folder, _)| state.retired.contains(folder))
    }
}

impl Record {
    /// `tidied` holds the tables of `after` that have gone on to a further version with the same rows.
    pub(crate) fn between(
        before: &State,
        after: &State,
        tidied: &BTreeMap<String, Arc<Table>>,
        Heading { id, f, ended, published, author }: Heading,
    ) -> Result<Self> {
        let (mut tables, commit) = (BTreeMap::new(), Commit { id, sequence: before.sequence + 1, ended });
        let mut changed = difference(&before.tables, &after.tables, |a, b| a.is_as(b));
        changed.extend(tidied.keys().map(|name| (name.clone(), after.tables.get(name).cloned())));
        for (name, table) in changed {
            let update = |table: Arc<Table>| {
                TableUpdate::between(before.tables.get(&name).map(Arc::as_ref), &table, tidied.get(&name), commit)
            };
            let update = table.map(update).transpose()?;
            tables.insert(name, update);
        }
        Ok(Self {
            id,
            parent: before.last,
            sequence: before.sequence + 1,
            f,
            ended,
            published,
            author,
            report: None,
            is_blanked: false,
            scratch: vec![],
            tables,
            cursors: difference(&before.cursors, &after.cursors, PartialEq::eq),
            recipes: difference(&before.recipes, &after.recipes, PartialEq::eq),
            reads: difference(&before.reads, &after.reads, PartialEq::eq),
            ids: difference(&before.ids, &after.ids, PartialEq::eq),
            objects: difference(&before.objects, &after.objects, PartialEq::eq),
            lineage: difference(&before.lineage, &after.lineage, PartialEq::eq),
            contracts: difference(&before.contracts, &after.contracts, PartialEq::eq),
        })
    }

    pub(super) fn wiping(before: &State, now: DateTime<Utc>) -> Self {
        let (f, tables) = (before.f.unwrap_or(now), before.tables.keys().map(|name| (name.clone(), None)).collect());
        let (id, parent, sequence) = (Uuid::new_v4(), before.last, before.sequence + 1);
        Self { id, parent, sequence, f, ended: now, author: Author::Wipe, tables, ..Self::default() }
    }

    /// Without anything that could hold a value from a row.
    pub(super) fn blanked(self) -> Self {
        let Self { id, parent, sequence, f, ended, published, author, mut report, .. } = self;
        let writes = report.as_mut().and_then(|report| report.get_mut("writes")?.as_array_mut()).into_iter().flatten();
        writes.filter_map(serde_json::Value::as_object_mut).for_each(|write| drop(write.remove("warning")));
        Self { id, parent, sequence, f, ended, published, author, report, is_blanked: true, ..Self::default() }
    }

    /// Given all the files that its run wrote.
    pub(super) fn set_scratch(&mut self, drafts: &[String]) {
        let kept = HashSet::<_>::from_iter(self.written());
        self.scratch = drafts.iter().filter(|path| !kept.contains(*path)).cloned().collect();
    }

    /// Whether committing it would leave the state as it is.
    pub(crate) fn is_idle(&self, before: &State) -> bool {
        let has_new_basis = matches!(&self.author, Author::Ripples(basis) if before.basis.as_ref() != Some(basis));
        let sizes = [
            self.tables.len(),
            self.cursors.len(),
            self.recipes.len(),
            self.reads.len(),
            self.ids.len(),
            self.objects.len(),
            self.lineage.len(),
            self.contracts.len(),
        ];
        !self.published && !has_new_basis && sizes.iter().all(|&size| size == 0)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.tables.values().flatten().flat_map(|update| &update.entries)
    }

    pub(super) fn written(&self) -> impl Iterator<Item = String> {
        let parts = self.objects.values().flatten().flat_map(|object| object.parts());
        self.tables.values().flatten().flat_map(|update| update.written.clone()).chain(parts)
    }

    pub(crate) fn apply(&self, before: &State) -> Result<State> {
        if self.is_blanked {
            fail!(Conflict, "run {} was deleted while it was being read; try again", self.sequence);
        }
        if self.parent != before.last {
            fail!(
                Corrupt,
                "run {} follows another history of its pond; after restoring a backup, open the catchment again, \
                 and keep no record that is newer than the backup",
                self.sequence
            );
        }
        let (sequence, last) = (self.sequence, Some(self.id));
        let mut state = State { sequence, last, ..before.clone() };
        if !matches!(self.author, Author::Checkpoint { .. }) {
            state.written = sequence;
            state.reach(self.f, self.published);
        }
        for (name, update) in &self.tables {
            let old = state.tables.remove(name);
            let new = update.as_ref().map(|update| update.apply(name, old.as_deref())).transpose()?;
            // A state table's folder has a random name, which never comes up again.
            let is_gone = |old: &Arc<Table>| {
                old.layout.kind != Kind::State && new.as_ref().is_none_or(|new| new.layout.id != old.layout.id)
            };
            state.retired.extend(old.filter(is_gone).map(|old| old.layout.folder.clone()));
            state.tables.extend(new.map(|new| (name.clone(), Arc::new(new))));
        }
        patch(&mut state.cursors, &self.cursors);
        patch(&mut state.recipes, &self.recipes);
        patch(&mut state.reads, &self.reads);
        patch(&mut state.ids, &self.ids);
        patch(&mut state.objects, &self.objects);
        patch(&mut state.lineage, &self.lineage);
        patch(&mut state.contracts, &self.contracts);
        let mut layouts = self.tables.values().flatten().filter_map(|update| update.layout.as_ref());
        if self.published || layouts.any(|layout| layout.kind != Kind::State) {
            (state.edition, state.edited) = (Some(self.id), self.sequence);
        }
        Ok(match &self.author {
            Author::Transaction => State { basis: None, ..state },
            Author::Ripples(basis) => State { basis: Some(basis.clone()), executed: self.sequence, is_puddle: false, ..state },
            Author::Puddle => State { is_puddle: true, ..state },
            Author::Wipe => {
                let State { f, leaps, retired, ids, .. } = state;
                let [written, edited, wiped, earliest] = [sequence; 4];
                State { sequence, last, f, leaps, retired, ids, written, edited, wiped, earliest, ..State::default() }
            }
            &Author::Checkpoint { earliest, ripe, is_step } => {
                state.expire(earliest, self.ended, ripe);
                State { checkpointed: if is_step { state.checkpointed.max(earliest) } else { sequence }, ..state }
            }
        })
    }
}

impl State {
    /// Takes in what one ripple changed, from `before` to `after`.
    pub(crate) fn absorb(&mut self, before: &Self, after: Self) {
        patch(&mut self.tables, &difference(&before.tables, &after.tables, Arc::ptr_eq));
        patch(&mut self.cursors, &difference(&before.cursors, &after.cursors, Arc::ptr_eq));
        patch(&mut self.recipes, &difference(&before.recipes, &after.recipes, Arc::ptr_eq));
        patch(&mut self.reads, &difference(&before.reads, &after.reads, PartialEq::eq));
        patch(&mut self.objects, &difference(&before.objects, &after.objects, Arc::ptr_eq));
        patch(&mut self.lineage, &difference(&before.lineage, &after.lineage, Arc::ptr_eq));
        self.retired.extend(after.retired);
    }

    /// The names under which a later state differs, but for where the rows of its tables are kept.
    pub(crate) fn changes_to(&self, later: &Self) -> impl Iterator<Item = String> + use<> {
        let tables = difference(&self.tables, &later.tables, |a, b| a.is_as(b)).into_keys();
        tables
            .chain(difference(&self.cursors, &later.cursors, PartialEq::eq).into_keys())
            .chain(difference(&self.objects, &later.objects, PartialEq::eq).into_keys())
            .chain(difference(&self.reads, &later.reads, PartialEq::eq).into_keys())
            .chain(difference(&self.ids, &later.ids, PartialEq::eq).into_keys())
    }

    /// With what a run changed from `before` to `after`, which this state has left alone.
    pub(crate) fn with_changes(&self, before: &Self, after: &Self) -> Self {
        let mut state = self.clone();
        patch(&mut state.tables, &difference(&before.tables, &after.tables, |a, b| a.is_as(b)));
        patch(&mut state.cursors, &difference(&before.cursors, &after.cursors, PartialEq::eq));
        patch(&mut state.recipes, &difference(&before.recipes, &after.recipes, PartialEq::eq));
        patch(&mut state.reads, &difference(&before.reads, &after.reads, PartialEq::eq));
        patch(&mut state.ids, &difference(&before.ids, &after.ids, PartialEq::eq));
        patch(&mut state.objects, &difference(&before.objects, &after.objects, PartialEq::eq));
        patch(&mut state.lineage, &difference(&before.lineage, &after.lineage, PartialEq::eq));
        state
    }
}

impl TableUpdate {
    fn between(before: Option<&Table>, table: &Table, tidied: Option<&Arc<Table>>, commit: Commit) -> Result<Self> {
        let (layout, last) = (&table.layout, tidied.map_or(table, Arc::as_ref));
        let before = before.filter(|before| before.layout.id == layout.id);
        let is_written = before.is_none_or(|before| before.position() != table.position());
        let steps =
            [is_written.then_some((before, table)), tidied.map(|_| (if is_written { Some(table) } else { before }, last))];
        let ids = |files: &[Arc<DataFile>]| files.iter().map(|file| file.file.id).collect::<HashSet<_>>();
        let mut written: Vec<_> = table.version.feed.iter().filter(|_| is_written).map(|file| file.name()).collect();
        let mut entries = Vec::new();
        for (from, to) in steps.into_iter().flatten() {
            let old = from.map_or(&[][..], |from| &from.files);
            let old_ids = ids(old);
            for file in not_in(&to.files, old) {
                written.extend((!old_ids.contains(&file.file.id)).then(|| file.file.name()));
                written.extend(file.deleted.map(|vector| vector.name()));
            }
            if layout.kind != Kind::State {
                let text = delta::entry(from, to, commit)?;
                entries.push(Entry { path: delta::log_path(layout, to.version.number, "json"), text });
            }
        }
        let old = before.map_or(&[][..], |before| &before.files);
        Ok(Self {
            layout: before.is_none_or(|before| before.layout != *layout).then(|| layout.clone()),
            version: last.version.clone(),
            removed: ids(old).difference(&ids(&last.files)).copied().collect(),
            added: not_in(&last.files, old).cloned().collect(),
            entries,
            written: written.iter().map(|name| layout.path(name)).collect(),
        })
    }

    fn apply(&self, name: &str, before: Option<&Table>) -> Result<Table> {
        let layout = self.layout.as_ref().or(before.map(|before| &before.layout));
        let layout = layout.ok_or_else(|| error!(Corrupt, "the run log changes the table {name} before creating it"))?.clone();
        let old = before.filter(|before| before.layout.id == layout.id).map_or(&[][..], |before| &before.files);
        let removed: HashSet<_> = self.removed.iter().collect();
        let mut added: HashMap<_, _> = self.added.iter().map(|file| (file.file.id, file)).collect();
        let kept = old.iter().filter(|file| !removed.contains(&file.file.id));
        let mut files: Vec<_> = kept.map(|file| added.remove(&file.file.id).unwrap_or(file).clone()).collect();
        files.extend(self.added.iter().filter(|file| added.contains_key(&file.file.id)).cloned());
        Ok(Table { layout, version: self.version.clone(), files })
    }
}

fn difference<K: Ord + Clone, V: Clone>(
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
    same: impl Fn(&V, &V) -> bool,
) -> BTreeMap<K, Option<V>> {
    // Both are in order, so no name is looked up.
    let (mut before, mut changes) = (before.iter().peekable(), BTreeMap::new());
    for (name, new) in after {
        while let Some((gone, _)) = before.next_if(|(old, _)| *old < name) {
            changes.insert(gone.clone(), None);
        }
        if before.next_if(|(old, _)| *old == name).is_none_or(|(_, old)| !same(old, new)) {
            changes.insert(name.clone(), Some(new.clone()));
        }
    }
    changes.extend(before.map(|(gone, _)| (gone.clone(), None)));
    changes
}

fn patch<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, changes: &BTreeMap<K, Option<V>>) {
    for (name, value) in changes {
        match value {
            Some(value) => map.insert(name.clone(), value.clone()),
            None => map.remove(name),
        };
    }
}
