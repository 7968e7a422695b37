//! A run's outside sources. Delta has no commit that spans tables, so each table is pinned by itself, when it is first read.

use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_sql::spelling;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Home, Pinned};
use crate::error::{Awaited, Result, fail};
use crate::storage::{Outside, OutsideAddress, OutsideReads, Snapshot, Storage, Table};

/// Set when the table is first looked up, to `None` if it does not exist.
type OutsidePin = Arc<OnceCell<Option<Arc<Table>>>>;

#[derive(Default)]
pub(crate) struct OutsidePins {
    folders: Mutex<BTreeMap<String, Arc<Outside>>>,
    /// Sources whose tables were pinned by the caller.
    given: Mutex<BTreeMap<String, Arc<Snapshot>>>,
    /// By source and name.
    tables: Mutex<BTreeMap<(String, String), OutsidePin>>,
}

impl OutsidePins {
    pub(crate) fn add(&self, source: &str, folder: Arc<Outside>) -> Result<()> {
        if self.folders.lock().entry(source.to_owned()).or_insert(folder.clone()).address() != folder.address() {
            fail!(Plan, "the source {source} is already declared, with another address or key");
        }
        Ok(())
    }

    pub(crate) fn give(&self, source: &str, tables: BTreeMap<String, Arc<Table>>) {
        self.given.lock().insert(source.to_owned(), Arc::new(Snapshot::holding(tables.into(), Default::default())));
    }

    pub(crate) fn address(&self, source: &str) -> Option<OutsideAddress> {
        Some(self.folders.lock().get(source)?.address())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.folders.lock().keys().cloned().collect()
    }

    /// Pins one table, matching its name in any letter case, as a snapshot of its source. `None` if `source` is not outside.
    pub(crate) async fn pin(&self, storage: &Arc<Storage>, source: &str, name: &str) -> Result<Option<Pinned>> {
        let pinned = |state| Pinned { home: Home::Outside(source.to_owned()), state, role: Some(Awaited::Required) };
        let Some(folder) = self.folders.lock().get(source).cloned() else {
            return Ok(self.given.lock().get(source).cloned().map(pinned));
        };
        let find = async |name: &str| {
            let slot = self.tables.lock().entry((source.to_owned(), name.to_owned())).or_default().clone();
            let table = slot.get_or_try_init(|| folder.named(storage, source, name)).await?.clone();
            Result::<_>::Ok(table.map(|table| (name.to_owned(), table)))
        };
        let (mut found, mut names) = (find(name).await?, vec![]);
        if found.is_none() {
            names = folder.names().await?;
            if names.iter().any(|own| own == "_delta_log") && find(source).await?.is_some() {
                fail!(Plan, "the source {source} is one table, so name it {source}.{source}, or in SQL just {source}");
            }
            found = find(spelling(name, &names)).await?;
        }
        // A missing table is waited for only while the folder holds no other table.
        let is_first = names.iter().all(|other| other == spelling(name, &names));
        let pinned = pinned(Arc::new(Snapshot::holding(found.into_iter().collect(), Default::default())));
        Ok(Some(Pinned { role: pinned.role.filter(|_| is_first), ..pinned }))
    }

    /// Pins the tables that an earlier run read. One that cannot be read now is left for the ripple that needs it to report.
    pub(crate) async fn pin_again(&self, storage: &Arc<Storage>, reads: &OutsideReads) {
        let tables = reads.iter().flat_map(|(source, tables)| tables.keys().map(move |name| (source, name)));
        let pins = Vec::from_iter(tables.map(|(source, name)| self.pin(storage, source, name)));
        futures::future::join_all(pins).await;
    }

    pub(crate) fn reads(&self) -> OutsideReads {
        let mut reads = OutsideReads::new();
        for ((source, name), slot) in self.tables.lock().iter() {
            let position = slot.get().map(|table| table.as_ref().map(|table| table.position()));
            reads.entry(source.clone()).or_default().extend(position.map(|position| (name.clone(), position)));
        }
        reads
    }
}
