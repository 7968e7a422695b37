//! Reads all that a line needs, and compares it with what the records say. Only the Delta logs, which are copies, are repaired.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::line::{Line, RECORDS_AT_ONCE};
use super::losses::damaged;
use super::record::Entry;
use super::state::State;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::file::{DataFile, File};
use crate::storage::layout::{Kind, Layout};
use crate::storage::object::Object;
use crate::storage::store::object_path;
use crate::storage::table::Table;
use crate::task::{blocking, cores};

/// What has been found so far, over any number of lines.
#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) files: u64,
    pub(crate) bytes: u64,
    /// Files of Delta logs. They were written again, unless the catchment is read-only.
    pub(crate) unsound: Vec<String>,
    pub(crate) faults: Vec<Error>,
}

impl Audit {
    /// Keeps a `corrupt` error as a finding. Any other ends the audit.
    pub(crate) fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                if self.faults.iter().all(|known| known.to_string() != error.to_string()) {
                    self.faults.push(error);
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

enum Stored {
    Parquet(Arc<Layout>, File),
    Vector(Arc<Layout>, Arc<DataFile>),
    Object(Arc<Object>),
}

/// By path and offset: each file, and what needs it.
#[derive(Default)]
struct Inventory(BTreeMap<(String, u32), (String, Stored)>);

impl Inventory {
    fn add_table(&mut self, user: &str, table: &Table) {
        for file in &table.files {
            self.add_parquet(user, table, &file.file);
            if let Some(vector) = file.deleted {
                let stored = || (user.to_owned(), Stored::Vector(table.layout.clone(), file.clone()));
                self.0.entry((table.layout.path(&vector.name()), vector.offset)).or_insert_with(stored);
            }
        }
    }

    fn add_parquet(&mut self, user: &str, table: &Table, file: &File) {
        let stored = || (user.to_owned(), Stored::Parquet(table.layout.clone(), file.clone()));
        self.0.entry((table.layout.path(&file.name()), 0)).or_insert_with(stored);
    }

    fn add_object(&mut self, user: &str, object: &Arc<Object>) {
        for first in object.parts().take(1) {
            self.0.entry((first, 0)).or_insert_with(|| (user.to_owned(), Stored::Object(object.clone())));
        }
    }

    fn add_state(&mut self, state: &State, user: impl Fn(&str) -> String) {
        state.tables.iter().for_each(|(name, table)| self.add_table(&user(name), table));
        state.objects.iter().for_each(|(name, object)| self.add_object(&user(name), object));
    }
}

impl Line {
    /// It has to be a line that has read nothing yet. It is a `conflict` if a checkpoint deletes records meanwhile.
    pub(crate) async fn audit(&self, audit: &mut Audit) -> Result<()> {
        let (last_listed, begun) = (self.runs.numbers().await?.into_iter().max(), self.delta_tables().await?);
        let Some(head) = audit.note(self.latest().await)? else { return Ok(()) };
        if last_listed > Some(head.sequence) {
            return audit.note::<()>(Err(self.storage.lost(&self.runs.path(head.sequence + 1)))).map(drop);
        }
        let live: HashSet<_> = head.tables.values().map(|table| &table.layout.folder).chain(&head.retired).collect();
        for (_, path, entry) in begun.iter().filter(|(folder, ..)| !live.contains(folder)) {
            audit.note::<()>(Err(self.unrecorded(path, entry)))?;
        }
        let (mut inventory, mut entries) = (Inventory::default(), Vec::new());
        inventory.add_state(&head, |name| format!("{}.{name}", self.pond));
        audit.note(self.take_history(&head, &mut inventory, &mut entries).await)?;
        self.audit_entries(&entries, audit).await?;
        self.audit_checkpoints(&head, audit).await?;
        for (name, _) in head.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State) {
            audit.note(self.vouch_for(name).await)?;
        }
        let checks =
            Vec::from_iter(inventory.0.into_values().map(|(user, stored)| async move { (user, self.verify(stored).await) }));
        let mut checks = stream::iter(checks).buffered(cores() + 1);
        while let Some((user, outcome)) = checks.next().await {
            // A file that a checkpoint has deleted since is no longer needed.
            if !matches!(&outcome, Err(error) if error.kind() == ErrorKind::Conflict) {
                audit.bytes += audit.note(outcome.map_err(|error| error.within(user)))?.unwrap_or(0);
                audit.files += 1;
            }
        }
        Ok(())
    }

    /// Each folder in the line's that has a first Delta log entry, with that entry's path and bytes.
    async fn delta_tables(&self) -> Result<Vec<(String, String, bytes::Bytes)>> {
        let (store, mut tables) = (&self.storage.store, Vec::new());
        for folder in store.objects().list_with_delimiter(Some(&object_path(&self.folder)?)).await?.common_prefixes {
            let path = format!("{folder}/_delta_log/{:020}.json", 0);
            tables.extend(store.read(&path).await?.map(|entry| (folder.to_string(), path, entry)));
        }
        Ok(tables)
    }

    /// Reads every summary and record, and adds what the states that have not expired need.
    async fn take_history(&self, head: &State, inventory: &mut Inventory, entries: &mut Vec<(u64, Entry)>) -> Result<()> {
        for number in self.summaries.numbers().await? {
            self.summary(number).await?;
        }
        let (first, start) = (self.runs.first_kept().await?, self.summary_up_to(head.earliest).await?);
        let user = |name: &str| format!("the history of {}.{name}, until a checkpoint expires it", self.pond);
        self.each_record(first..=start, |_| Ok(())).await?;
        let mut state = self.replay(start, head.earliest).await?;
        inventory.add_state(&state, user);
        self.each_record(head.earliest + 1..=head.sequence, |record| {
            state = Arc::new(record.apply(&state)?);
            for (name, table) in record.tables.keys().filter_map(|name| state.tables.get_key_value(name)) {
                inventory.add_table(&user(name), table);
                let feed = table.version.feed.iter().filter(|_| table.position().run == record.sequence);
                feed.for_each(|file| inventory.add_parquet(&user(name), table, file));
            }
            for (name, object) in &record.objects {
                object.iter().for_each(|object| inventory.add_object(&user(name), object));
            }
            entries.extend(record.entries().map(|entry| (record.sequence, entry.clone())));
            Ok(())
        })
        .await
    }

    async fn audit_entries(&self, entries: &[(u64, Entry)], audit: &mut Audit) -> Result<()> {
        let store = &self.storage.store;
        for entries in entries.chunks(RECORDS_AT_ONCE as usize) {
            let found = futures::future::try_join_all(entries.iter().map(|(_, entry)| store.read(&entry.path))).await?;
            for ((sequence, entry), found) in entries.iter().zip(found) {
                if found.as_deref() == Some(entry.text.as_bytes()) || *sequence <= self.latest().await?.earliest {
                    continue;
                }
                let repair =
                    async { self.install_entry(*sequence, entry, found).await.and(store.sync(vec![entry.path.clone()]).await) };
                if self.storage.read_only || audit.note(repair.await)?.is_some() {
                    audit.unsound.push(store.location(&entry.path));
                }
            }
        }
        audit.note(self.install().await).map(drop)
    }

    /// Each table of the last summary has a Delta checkpoint at the version that it had then.
    async fn audit_checkpoints(&self, head: &State, audit: &mut Audit) -> Result<()> {
        let last = self.summary_up_to(head.sequence).await?;
        let Some(summary) = audit.note(self.summary(last).await)?.flatten() else { return Ok(()) };
        let tables = summary.tables.values().filter(|table| table.layout.kind != Kind::State);
        for table in Vec::from_iter(tables.filter(|table| !head.retired.contains(&table.layout.folder))) {
            if let Some(path) = self.storage.unsound_checkpoint(table).await?
                && self.summary_up_to(u64::MAX).await? == last
            {
                if !self.storage.read_only {
                    self.storage.write_checkpoint(table).await?;
                }
                audit.unsound.push(self.storage.store.location(&path));
            }
        }
        Ok(())
    }

    /// Returns its size.
    async fn verify(&self, stored: Stored) -> Result<u64> {
        let storage = &self.storage;
        match stored {
            Stored::Parquet(layout, file) => {
                let path = layout.path(&file.name());
                let Some(bytes) = storage.store.read(&path).await? else { return Err(storage.absence(&path).await) };
                let (location, size) = (storage.store.location(&path), bytes.len() as u64);
                match blocking(move || Ok(crc32fast::hash(&bytes))).await? {
                    _ if size < file.bytes => Err(damaged(&location, "is cut short")),
                    crc32 if crc32 != file.crc32 => Err(damaged(&location, "is not as it was written")),
                    _ => Ok(size),
                }
            }
            Stored::Vector(layout, file) => {
                storage.deleted(&layout, &file).await.map(|_| file.deleted.map_or(0, |vector| vector.bytes.into()))
            }
            Stored::Object(object) => storage.copy_object(&object, std::io::sink()).await.map(|_| object.bytes),
        }
    }
}
