//! Puts a run after the runs that it has lost a race to, if it would have done the same there.
//!
//! That is so if they changed nothing which it read or wrote. Its files and its time stay as they are. Only the number in the
//! positions of its tables changes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::staging::owner_of;
use crate::storage::{Claim, Position, State, Table};

/// The pond's own tables, objects, counters and places of `read_delta` that a run has looked at or written, whether or not they exist.
pub(crate) struct Footprint(Mutex<Claim>);

impl Default for Footprint {
    fn default() -> Self {
        Self(Mutex::new(Some(BTreeSet::new())))
    }
}

impl Footprint {
    /// SQL finds a name in any letter case, so it may be displaced by one in another.
    pub(crate) fn add(&self, name: &str) {
        self.0.lock().iter_mut().for_each(|names| names.extend([name.to_lowercase()]));
    }

    pub(crate) fn add_all(&self) {
        *self.0.lock() = None;
    }

    pub(crate) fn claim(&self) -> Claim {
        self.0.lock().clone()
    }
}

/// What a run makes of some state.
pub(super) struct Proposal {
    pub(super) base: Arc<State>,
    pub(super) state: State,
    /// The tables that go on to a further version, compacted or with new metadata.
    pub(super) tidied: BTreeMap<String, Arc<Table>>,
}

fn owners(names: impl Iterator<Item = String>) -> BTreeSet<String> {
    names.map(|name| owner_of(&name).to_lowercase()).collect()
}

impl Proposal {
    /// As they are stored.
    fn changed(&self) -> impl Iterator<Item = String> {
        self.base.changes_to(&self.state).chain(self.tidied.keys().cloned())
    }

    pub(super) fn writes(&self) -> Claim {
        Some(owners(self.changed()))
    }

    /// `meant` is the number that its files were written for. `None` if it has to run again.
    pub(super) fn after(&self, latest: Arc<State>, footprint: &Footprint, meant: u64) -> Option<Self> {
        let (base, used) = (&self.base, footprint.claim()?);
        let version = |state: &State, name: &String| state.tables.get(name).map(|table| (table.layout.id, table.version.number));
        let is_overtaken = latest.checkpointed >= meant || (latest.wiped, latest.is_puddle) != (base.wiped, base.is_puddle);
        let theirs = owners(base.changes_to(&latest));
        let meets = !theirs.is_disjoint(&used) || !theirs.is_disjoint(&owners(self.changed()));
        // A compaction of a table that it has only read makes no difference.
        if is_overtaken
            || meets
            || self.changed().any(|name| version(base, &name) != version(&latest, &name))
            || self.shares_a_folder(&latest)
        {
            return None;
        }

        let (run, mut moved, mut state, mut tidied) =
            (latest.sequence + 1, HashMap::new(), self.state.clone(), self.tidied.clone());
        for table in
            state.tables.values_mut().chain(tidied.values_mut()).filter(|table| table.position().run == base.sequence + 1)
        {
            let old = std::mem::replace(table, Arc::new(table.in_run(run)));
            moved.insert(old.position(), table.position());
        }
        let follow = |position: &mut Position| *position = moved.get(position).copied().unwrap_or(*position);
        state.reads.values_mut().for_each(follow);
        for cursor in state.cursors.values_mut().map(Arc::make_mut) {
            cursor.inputs.iter_mut().chain([&mut cursor.output]).for_each(follow);
        }
        Some(Self { state: latest.with_changes(base, &state), base: latest, tidied })
    }

    /// Two names can come to one folder.
    fn shares_a_folder(&self, latest: &State) -> bool {
        let folders = |state: &State| -> HashSet<_> {
            state
                .shown()
                .map(|(_, table)| &table.layout.folder)
                .chain(&state.retired)
                .map(|folder| folder.to_lowercase())
                .collect()
        };
        let (old, theirs) = (folders(&self.base), folders(latest));
        folders(&self.state).iter().any(|folder| !old.contains(folder) && theirs.contains(folder))
    }
}
