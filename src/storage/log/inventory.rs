//! Lists the files that a line's unexpired snapshots need, and verifies each against its checksum.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{Line, Snapshot, damaged};
use crate::error::Result;
use crate::storage::{DataFile, File, Layout, Object, Table};
use crate::task::blocking;

pub(super) enum StoredFile {
    Parquet(Arc<Layout>, File),
    Vector(Arc<Layout>, Arc<DataFile>),
    Object(Arc<Object>),
}

/// By path and offset: what needs each file, for error messages, and the file.
#[derive(Default)]
pub(super) struct Inventory(pub(super) BTreeMap<(String, u32), (String, StoredFile)>);

impl Inventory {
    fn add_table(&mut self, user: &str, table: &Table) {
        for file in &table.files {
            file.stored().into_iter().for_each(|stored| self.add_parquet(user, table, stored));
            if let Some(vector) = file.stored_vector() {
                let stored = || (user.to_owned(), StoredFile::Vector(table.layout.clone(), file.clone()));
                self.0.entry((table.layout.path(&vector.name()), vector.offset)).or_insert_with(stored);
            }
        }
    }

    fn add_parquet(&mut self, user: &str, table: &Table, file: &File) {
        let stored = || (user.to_owned(), StoredFile::Parquet(table.layout.clone(), file.clone()));
        self.0.entry((table.layout.path(&file.name()), 0)).or_insert_with(stored);
    }

    fn add_object(&mut self, user: &str, object: &Arc<Object>) {
        for first in object.parts().take(1) {
            self.0.entry((first, 0)).or_insert_with(|| (user.to_owned(), StoredFile::Object(object.clone())));
        }
    }

    pub(super) fn add_state(&mut self, state: &Snapshot, user: impl Fn(&str) -> String) {
        state.tables.iter().for_each(|(name, table)| self.add_table(&user(name), table));
        state.objects.iter().for_each(|(name, object)| self.add_object(&user(name), object));
    }
}

impl Line {
    /// Adds the files of every snapshot from the earliest unexpired one to `head`, and returns that earliest snapshot.
    pub(super) async fn take_history(&self, head: &Snapshot, inventory: &mut Inventory) -> Result<Arc<Snapshot>> {
        let user = |name: &str| format!("the history of {}.{name}, until a checkpoint expires it", self.pond);
        let earliest = self.state_at(head.earliest).await?;
        inventory.add_state(&earliest, user);
        let mut state = earliest.clone();
        self.each_record(head.earliest + 1..=head.sequence, |record| {
            state = Arc::new(record.apply(&state)?);
            for (name, table) in record.tables.keys().filter_map(|name| state.tables.get_key_value(name)) {
                inventory.add_table(&user(name), table);
                let feed = table.version.feed.iter().filter(|_| table.position().run == record.sequence);
                feed.for_each(|file| inventory.add_parquet(&user(name), table, file));
            }
            for (name, object) in &record.changes.objects {
                object.iter().for_each(|object| inventory.add_object(&user(name), object));
            }
            Ok(())
        })
        .await?;
        Ok(earliest)
    }

    pub(super) async fn needed_file(&self, path: &str) -> Result<Bytes> {
        match self.storage.store.read(path).await? {
            Some(bytes) => Ok(bytes),
            None => Err(self.storage.absence(path).await),
        }
    }

    pub(super) async fn verified_parquet(&self, layout: &Layout, file: &File) -> Result<Bytes> {
        let path = layout.path(&file.name());
        let (bytes, location) = (self.needed_file(&path).await?, self.storage.store.location(&path));
        match blocking(move || Ok((crc32fast::hash(&bytes), bytes))).await? {
            (_, bytes) if (bytes.len() as u64) < file.bytes => Err(damaged(&location, "is cut short")),
            (crc32, _) if Some(crc32) != file.crc32 => Err(damaged(&location, "is not as it was written")),
            (_, bytes) => Ok(bytes),
        }
    }

    /// Reads a file against its checksum, and returns its size.
    pub(super) async fn verify(&self, stored: &StoredFile) -> Result<u64> {
        let storage = &self.storage;
        match stored {
            StoredFile::Parquet(layout, file) => self.verified_parquet(layout, file).await.map(|_| file.bytes),
            StoredFile::Vector(layout, file) => {
                storage.deleted(layout, file).await.map(|_| file.stored_vector().map_or(0, |vector| vector.bytes.into()))
            }
            StoredFile::Object(object) => storage.copy_object(object, std::io::sink()).await.map(|_| object.bytes),
        }
    }
}
