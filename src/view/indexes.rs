//! Prepares for a view's lookups: their indexes are kept in step with the files, and a remote store is read ahead.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::refresh::Refresh;
use crate::operators::{StateTables, Tree};
use crate::storage::{IndexSet, Io, Table, TableChanges, read_ahead};

impl Refresh {
    /// Each table that a refresh may look up, the output included, and by which columns.
    fn lookups(&self, tree: &Tree, output: &Arc<Table>, states: &StateTables) -> Vec<(Arc<Table>, Vec<usize>)> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| TableChanges::none(&input.table)));
        let mut lookups = self.pass(tree, &inputs, states.clone()).lookups();
        // An append output with no key only gains rows.
        lookups.extend((!self.view.appends || output.layout.key.is_some()).then(|| (output.clone(), output.layout.identity())));
        lookups
    }

    pub(super) async fn read_ahead(&self, tree: &Tree, output: &Arc<Table>, changes: &[TableChanges]) {
        let io = &self.write.io;
        if io.storage.is_remote() {
            let lookups = self.lookups(tree, output, &self.states);
            io.meter().measure(|| "Read ahead".to_owned(), read_ahead(io, changes, &lookups)).await;
        }
    }

    /// Indexes the files that have arrived since the cursor, and gives what the next cursor is to say of that.
    ///
    /// A recompute waits for it, and any other refresh leaves it to the background. A lookup builds whatever is missing, so a
    /// failure costs only time.
    pub(super) async fn update_indexes(
        &self,
        tree: &Tree,
        output: &Arc<Table>,
        states: &StateTables,
        waits: bool,
    ) -> BTreeMap<String, Uuid> {
        let (mut digests, mut due) = (BTreeMap::new(), Vec::new());
        let mut tables = self.inputs.iter().map(|input| &input.table).chain(states.values()).chain([output]);
        if self.write.run.is_rehearsal || !tables.any(|table| table.indexable().is_some()) {
            return digests;
        }
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| TableChanges::none(&input.table)));
        let by_keys =
            self.lookups(tree, output, states).into_iter().map(|(table, by)| (IndexSet::needed(&table.layout, &by), table));
        let by_ranges = self.pass(tree, &inputs, states.clone()).range_lookups();
        for (set, table) in
            by_keys.chain(by_ranges.into_iter().map(|(table, by)| (Some(IndexSet::measuring(&table.layout, &by)), table)))
        {
            let Some((set, digest)) = set.zip(table.indexable()) else { continue };
            let is_current = self.cursor.as_ref().is_some_and(|cursor| cursor.indexes.get(&set.name) == Some(&digest));
            if digests.insert(set.name.clone(), digest).is_none() && !is_current {
                due.push((set, table));
            }
        }
        let io = &self.write.io;
        match (due.is_empty(), waits) {
            (true, _) => {}
            (false, true) => io.meter().measure(|| "Index".to_owned(), update(io.clone(), due)).await,
            (false, false) => {
                let update =
                    update(Io { storage: io.storage.metered(), steps: io.storage.pool.reservation().into(), ..io.clone() }, due);
                io.storage.chores.start(self.write.run.line.indexing.counting(update));
            }
        }
        digests
    }
}

async fn update(io: Io, due: Vec<(IndexSet, Arc<Table>)>) {
    for (set, table) in due {
        if let Err(error) = set.update(&io, &table).await {
            tracing::warn!(%error, "indexes are left for the lookups that need them");
        }
    }
}
