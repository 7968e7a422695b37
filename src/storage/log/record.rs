//! The record of one run: the difference between two snapshots of its pond.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::difference::{MapChanges, changed_tables};
use super::{RunInputs, Snapshot};
use crate::error::{Result, error, fail};
use crate::storage::delta::{RecordId, log_entry, log_path, not_in};
use crate::storage::{DataFile, File, Kind, Layout, Table, Vector, Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Author {
    #[default]
    Transaction,
    Ripples(Arc<RunInputs>),
    Puddle,
    Wipe,
    /// Changes no row, and lets the snapshots before `earliest` expire.
    Checkpoint {
        earliest: u64,
        /// The snapshots before this one had expired, and passed their grace, by the time of the checkpoint.
        #[serde(default)]
        ripe: u64,
        /// Whether the checkpoint is a step of the upkeep, which leaves alone the files of runs in progress.
        #[serde(default)]
        is_step: bool,
    },
}

/// What a record says of its run, apart from the changes.
pub(crate) struct RecordHeader {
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
    /// The time of the commit. It is long after `f` if the run was slow, or followed a crash.
    pub(super) ended: DateTime<Utc>,
    /// False for a run that passed, and only moved cursors.
    pub(crate) published: bool,
    pub(super) author: Author,
    /// For the history, if the run was published.
    pub(crate) report: Option<serde_json::Value>,
    /// Whether the record's changes were stripped, once nothing needed them. A summary then stands in for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_blanked: bool,
    /// The files that the run wrote, and had no use for in the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) scratch: Vec<String>,
    /// The tables that changed. `None` drops a table.
    pub(super) tables: BTreeMap<String, Option<TableUpdate>>,
    #[serde(flatten)]
    pub(super) changes: MapChanges,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TableUpdate {
    /// `None` if the layout is unchanged.
    pub(super) layout: Option<Arc<Layout>>,
    pub(super) version: Arc<Version>,
    removed: Vec<Uuid>,
    /// New files, and old ones with a new deletion vector.
    pub(super) added: Vec<Arc<DataFile>>,
    /// One for the run's writes, and one for its compaction.
    pub(super) entries: Vec<DeltaEntry>,
    /// The paths of the files written, even those that the compaction replaced. They have to be durable before the record is.
    pub(super) written: Vec<String>,
}

/// A Delta log entry, byte for byte, so that any later writer can install or check it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeltaEntry {
    pub(super) path: String,
    pub(super) text: String,
}

impl DeltaEntry {
    /// Whether the entry's table is dropped, and so has no Delta log.
    pub(super) fn is_retired(&self, state: &Snapshot) -> bool {
        self.path.split_once("/_delta_log/").is_some_and(|(folder, _)| state.retired.contains(folder))
    }
}

impl Record {
    /// `tidied` holds the tables of `after` that have a further Delta version with the same rows, as after a compaction.
    pub(crate) fn between(
        before: &Snapshot,
        after: &Snapshot,
        tidied: &BTreeMap<String, Arc<Table>>,
        RecordHeader { id, f, ended, published, author }: RecordHeader,
    ) -> Result<Self> {
        let (mut tables, commit) = (BTreeMap::new(), RecordId { id, sequence: before.sequence + 1, ended });
        let mut changed = changed_tables(before, after);
        changed.extend(tidied.keys().map(|name| (name.clone(), after.tables.get(name).cloned())));
        for (name, table) in changed {
            let update = |table: Arc<Table>| {
                TableUpdate::between(before.tables.get(&name).map(Arc::as_ref), &table, tidied.get(&name), commit)
            };
            let update = table.map(update).transpose()?;
            tables.insert(name, update);
        }
        let (parent, sequence, changes) = (before.last, commit.sequence, MapChanges::between(before, after));
        Ok(Self { id, parent, sequence, f, ended, published, author, tables, changes, ..Self::default() })
    }

    pub(super) fn wiping(before: &Snapshot, now: DateTime<Utc>) -> Self {
        let (f, tables) = (before.f.unwrap_or(now), before.tables.keys().map(|name| (name.clone(), None)).collect());
        let (id, parent, sequence) = (Uuid::new_v4(), before.last, before.sequence + 1);
        Self { id, parent, sequence, f, ended: now, author: Author::Wipe, tables, ..Self::default() }
    }

    /// The record without its changes, or anything else that could hold a value from a row.
    pub(super) fn blanked(self) -> Self {
        let Self { id, parent, sequence, f, ended, published, author, mut report, .. } = self;
        let writes = report.as_mut().and_then(|report| report.get_mut("writes")?.as_array_mut()).into_iter().flatten();
        writes.filter_map(serde_json::Value::as_object_mut).for_each(|write| drop(write.remove("warning")));
        Self { id, parent, sequence, f, ended, published, author, report, is_blanked: true, ..Self::default() }
    }

    /// Sets `scratch` to those of `drafts`, all the files that the run wrote, that the record does not list.
    pub(super) fn set_scratch(&mut self, drafts: &[String]) {
        let kept = HashSet::<_>::from_iter(self.written());
        self.scratch = drafts.iter().filter(|path| !kept.contains(*path)).cloned().collect();
    }

    /// Whether committing the record would leave the snapshot as it is.
    pub(crate) fn is_idle(&self, before: &Snapshot) -> bool {
        let has_new_basis = matches!(&self.author, Author::Ripples(basis) if before.basis.as_ref() != Some(basis));
        !self.published && !has_new_basis && self.tables.is_empty() && self.changes == MapChanges::default()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &DeltaEntry> {
        self.tables.values().flatten().flat_map(|update| &update.entries)
    }

    pub(super) fn written(&self) -> impl Iterator<Item = String> {
        let parts = self.changes.objects.values().flatten().flat_map(|object| object.parts());
        self.tables.values().flatten().flat_map(|update| update.written.clone()).chain(parts)
    }

    pub(crate) fn apply(&self, before: &Snapshot) -> Result<Snapshot> {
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
        let mut state = Snapshot { sequence, last, ..before.clone() };
        if !matches!(self.author, Author::Checkpoint { .. }) {
            state.written = sequence;
            state.reach(self.f, self.published);
        }
        for (name, update) in &self.tables {
            let old = state.tables.remove(name);
            let new = update.as_ref().map(|update| update.apply(name, old.as_deref())).transpose()?;
            // A hidden table's folder has a random name that never recurs, so it need not be retired.
            let is_gone = |old: &Arc<Table>| {
                old.layout.kind != Kind::State && new.as_ref().is_none_or(|new| new.layout.id != old.layout.id)
            };
            state.retired.extend(old.filter(is_gone).map(|old| old.layout.folder.clone()));
            state.tables.extend(new.map(|new| (name.clone(), Arc::new(new))));
        }
        self.changes.apply(&mut state);
        let mut layouts = self.tables.values().flatten().filter_map(|update| update.layout.as_ref());
        if self.published || layouts.any(|layout| layout.kind != Kind::State) {
            (state.edition, state.edited) = (Some(self.id), self.sequence);
        }
        Ok(match &self.author {
            Author::Transaction => Snapshot { basis: None, ..state },
            Author::Ripples(basis) => Snapshot { basis: Some(basis.clone()), executed: self.sequence, is_puddle: false, ..state },
            Author::Puddle => Snapshot { is_puddle: true, ..state },
            Author::Wipe => {
                let Snapshot { f, leaps, retired, ids, .. } = state;
                let [written, edited, wiped, earliest] = [sequence; 4];
                Snapshot { sequence, last, f, leaps, retired, ids, written, edited, wiped, earliest, ..Snapshot::default() }
            }
            &Author::Checkpoint { earliest, ripe, is_step } => {
                state.expire(earliest, self.ended, ripe);
                Snapshot { checkpointed: if is_step { state.checkpointed.max(earliest) } else { sequence }, ..state }
            }
        })
    }
}

impl TableUpdate {
    fn between(before: Option<&Table>, table: &Table, tidied: Option<&Arc<Table>>, commit: RecordId) -> Result<Self> {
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
                written.extend(file.stored().filter(|file| !old_ids.contains(&file.id)).map(File::name));
                written.extend(file.stored_vector().map(Vector::name));
            }
            if layout.kind != Kind::State {
                let text = log_entry(from, to, commit)?;
                entries.push(DeltaEntry { path: log_path(layout, to.version.number, "json"), text });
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
