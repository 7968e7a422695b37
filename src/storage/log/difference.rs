//! The difference between two snapshots, and applying it to a third.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};

use super::snapshot::Contract;
use super::{Cursor, Origin, Recipe, Replica, Slot, Snapshot, StoredView};
use crate::storage::{Object, Position, Table};

macro_rules! map_changes {
    ($($map:ident: $key:ty => $value:ty,)+) => {
        /// The entries of a snapshot's maps, other than `tables`, that differ. `None` removes an entry. Stored in records.
        #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
        pub(super) struct MapChanges {
            $(
                #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
                pub(super) $map: BTreeMap<$key, Option<$value>>,
            )+
        }

        impl MapChanges {
            pub(super) fn between(before: &Snapshot, after: &Snapshot) -> Self {
                Self { $($map: difference(&before.$map, &after.$map),)+ }
            }

            pub(super) fn apply(&self, snapshot: &mut Snapshot) {
                $(patch(&mut snapshot.$map, &self.$map);)+
            }
        }
    };
}

map_changes! {
    cursors: String => Arc<Cursor>,
    recipes: String => Arc<Recipe>,
    views: String => Arc<StoredView>,
    replicas: String => Arc<Replica>,
    slots: String => Slot,
    reads: String => Position,
    ids: String => i64,
    objects: String => Arc<Object>,
    lineage: String => Arc<BTreeSet<Origin>>,
    contracts: semver::Version => Arc<Contract>,
}

/// The tables that differ, leaving out those that were only compacted. `None` is a dropped table.
pub(super) fn changed_tables(before: &Snapshot, after: &Snapshot) -> BTreeMap<String, Option<Arc<Table>>> {
    let mut tables = difference(&before.tables, &after.tables);
    tables.retain(|name, new| !before.tables.get(name).zip(new.as_ref()).is_some_and(|(old, new)| old.is_as(new)));
    tables
}

impl Snapshot {
    /// Applies what one ripple changed, from `before` to `after`.
    pub(crate) fn absorb(&mut self, before: &Self, after: &Self) {
        patch(&mut self.tables, &difference(&before.tables, &after.tables));
        MapChanges::between(before, after).apply(self);
        self.retired.extend(after.retired.iter().cloned());
    }

    /// The tables that differ in a later snapshot. `None` is one that is dropped.
    pub(crate) fn tables_changed_in(&self, later: &Self) -> BTreeMap<String, Option<Arc<Table>>> {
        changed_tables(self, later)
    }

    /// The names of the tables, views, slots, cursors, objects, reads and ids that differ in a later snapshot.
    pub(crate) fn changes_to(&self, later: &Self) -> impl Iterator<Item = String> + use<> {
        let MapChanges { cursors, views, replicas, slots, objects, reads, ids, .. } = MapChanges::between(self, later);
        let tables =
            changed_tables(self, later).into_keys().chain(views.into_keys()).chain(replicas.into_keys()).chain(slots.into_keys());
        tables.chain(cursors.into_keys()).chain(objects.into_keys()).chain(reads.into_keys()).chain(ids.into_keys())
    }

    /// Rebases a run's changes, from `before` to `after`, onto this snapshot, which must not conflict. Contracts are left out.
    pub(crate) fn with_changes(&self, before: &Self, after: &Self) -> Self {
        let mut snapshot = self.clone();
        patch(&mut snapshot.tables, &changed_tables(before, after));
        MapChanges { contracts: BTreeMap::new(), ..MapChanges::between(before, after) }.apply(&mut snapshot);
        snapshot
    }
}

fn difference<K: Ord + Clone, V: Clone + PartialEq>(before: &OrdMap<K, V>, after: &OrdMap<K, V>) -> BTreeMap<K, Option<V>> {
    let entry = |item: DiffItem<K, V>| match item {
        DiffItem::Add(key, new) | DiffItem::Update { new: (key, new), .. } => (key.clone(), Some(new.clone())),
        DiffItem::Remove(key, _) => (key.clone(), None),
    };
    before.diff(after).map(entry).collect()
}

fn patch<K: Ord + Clone, V: Clone>(map: &mut OrdMap<K, V>, changes: &BTreeMap<K, Option<V>>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key.clone(), value.clone()),
            None => map.remove(key),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_exactly_the_entries_that_changed() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [0, 3, 40, 2000] {
            let mut before = OrdMap::<u32, u8>::from_iter((0..size).map(|key| (2 * key, 0)));
            for _ in 0..50 {
                let edits =
                    BTreeMap::from_iter((0..rng.u32(..30)).map(|_| (rng.u32(..=2 * size), rng.bool().then(|| rng.u8(..2)))));
                let mut after = before.clone();
                patch(&mut after, &edits);
                let real = BTreeMap::from_iter(edits.into_iter().filter(|(key, value)| before.get(key) != value.as_ref()));
                assert_eq!(difference(&before, &after), real);
                before = after;
            }
        }
    }
}
