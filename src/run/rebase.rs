//! Rebases a run onto the commits that it lost a race to, if executing it after them would have given the same result.
//!
//! That holds if they changed nothing that the run read or wrote. The run keeps its files and its time; only the run number in
//! its tables' positions changes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Run;
use super::transaction::owner_of;
use crate::error::Result;
use crate::storage::{Claim, Snapshot, Table};

/// The names that a run has read or written in its pond, existing or not: tables, objects, ids and `read_delta` cursors.
pub(crate) struct Footprint(Mutex<Claim>);

impl Default for Footprint {
    fn default() -> Self {
        Self(Mutex::new(Some(BTreeSet::new())))
    }
}

impl Footprint {
    /// Names are kept in lower case, since in SQL a name in another letter case could shadow this one.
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

/// The snapshot that a run would commit, and the snapshot that it is based on.
pub(super) struct Proposal {
    pub(crate) base: Arc<Snapshot>,
    pub(crate) state: Snapshot,
    /// The tables that get an extra Delta version, for a compaction or a change of metadata.
    pub(crate) tidied: BTreeMap<String, Arc<Table>>,
}

fn owners(names: impl Iterator<Item = String>) -> BTreeSet<String> {
    names.map(|name| owner_of(&name).to_lowercase()).collect()
}

impl Run {
    /// Whether what it has staged could be committed after `latest`, without executing it again.
    pub(crate) fn can_follow(&self, latest: Arc<Snapshot>) -> Result<bool> {
        let proposal = Proposal { base: self.base.clone(), state: self.staged()?.state.clone(), tidied: BTreeMap::new() };
        Ok(latest.sequence == self.base.sequence || proposal.after(latest, &self.footprint().claim(), self.meant()).is_some())
    }
}

impl Proposal {
    /// The stored names of all that the proposal changes, hidden tables included.
    fn changed(&self) -> impl Iterator<Item = String> {
        self.base.changes_to(&self.state).chain(self.tidied.keys().cloned())
    }

    pub(crate) fn writes(&self) -> Claim {
        Some(owners(self.changed()))
    }

    /// Rebases onto `latest`. `meant` is the run number that the files were written for. `None` if the run has to execute again.
    pub(super) fn after(&self, latest: Arc<Snapshot>, used: &Claim, meant: u64) -> Option<Self> {
        let (base, used) = (&self.base, used.as_ref()?);
        let version =
            |state: &Snapshot, name: &String| state.tables.get(name).map(|table| (table.layout.id, table.version.number));
        let is_overtaken = latest.checkpointed >= meant || (latest.wiped, latest.is_puddle) != (base.wiped, base.is_puddle);
        let theirs = owners(base.changes_to(&latest));
        let meets = !theirs.is_disjoint(used) || !theirs.is_disjoint(&owners(self.changed()));
        // A concurrent compaction conflicts only if the run wrote that table, not if it only read it.
        if is_overtaken
            || meets
            || self.changed().any(|name| version(base, &name) != version(&latest, &name))
            || self.shares_a_folder(&latest)
        {
            return None;
        }

        let (run, mut moved, mut state, mut tidied) =
            (latest.sequence + 1, HashMap::new(), self.state.clone(), self.tidied.clone());
        for (_, table) in
            state.tables.iter_mut().chain(&mut tidied).filter(|(_, table)| table.position().run == base.sequence + 1)
        {
            let old = std::mem::replace(table, Arc::new(table.in_run(run)));
            moved.insert(old.position(), table.position());
        }
        state.move_positions(&moved);
        Some(Self { state: latest.with_changes(base, &state), base: latest, tidied })
    }

    /// Whether both sides have created the same folder, as tables of different names can.
    fn shares_a_folder(&self, latest: &Snapshot) -> bool {
        let folders = |state: &Snapshot| -> HashSet<_> {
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
