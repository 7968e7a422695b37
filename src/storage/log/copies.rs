//! Brings the Delta logs, which are copies of the run log, back in line with it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use uuid::Uuid;

use super::audit::Audit;
use super::line::{Line, RECORDS_AT_ONCE};
use super::state::State;
use crate::error::Result;
use crate::storage::checkpoint::{POINTER, is_sound, is_whole, pointer_path};
use crate::storage::delta::{CHECKPOINT, log_folder, log_path, run_of, version_in};
use crate::storage::store::object_path;
use crate::storage::table::Table;

/// A table's folder, and the names of the numbered files in its Delta log, in order.
pub(super) type DeltaLog = (String, Vec<String>);

impl Line {
    async fn numbered_files(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.storage.store.names(&log_folder(folder)).await?;
        names.retain(|name| version_in(name).is_some());
        names.sort();
        Ok(names)
    }

    /// Of each folder in the line's.
    pub(super) async fn delta_logs(&self) -> Result<Vec<DeltaLog>> {
        let mut logs = Vec::new();
        for folder in self.storage.store.objects().list_with_delimiter(Some(&object_path(&self.folder)?)).await?.common_prefixes {
            logs.push((folder.to_string(), self.numbered_files(folder.as_ref()).await?));
        }
        Ok(logs)
    }

    /// Moves files of a table's Delta log to a folder where no reader looks.
    async fn set_aside(&self, folder: &str, names: &[String]) -> Result<()> {
        let (store, table) = (&self.storage.store, folder.rsplit('/').next().unwrap_or(folder));
        let aside = format!("{}/_set_aside/{table}/{}", self.folder, Uuid::new_v4());
        for name in names.iter().rev() {
            let path = format!("{}/{name}", log_folder(folder));
            if let Some(bytes) = store.read(&path).await? {
                store.replace(&format!("{aside}/{name}"), bytes).await?;
                store.delete(vec![path]).await?;
            }
        }
        store.sync(vec![log_folder(folder)]).await
    }

    /// Such entries are in a copy that took the records before the tables. The logs have to have been listed before `head` was read.
    pub(super) async fn set_aside_later_entries(&self, head: &State, logs: Vec<DeltaLog>, audit: &mut Audit) -> Result<()> {
        let next = HashMap::<_, _>::from_iter(head.shown().map(|(_, table)| (&table.layout.folder, table.version.number + 1)));
        let mut runs = BTreeSet::new();
        'logs: for (folder, mut names) in logs {
            names.retain(|name| {
                !head.retired.contains(&folder) && version_in(name) >= Some(next.get(&folder).map_or(0, |next| *next))
            });
            let mut own = Vec::new();
            for name in &names {
                let path = format!("{}/{name}", log_folder(&folder));
                let Some(entry) = self.storage.store.read(&path).await?.filter(|_| name.ends_with(".json")) else { continue };
                // With no record at all, it is the log that was lost, and the tables are all that is left.
                match run_of(&entry).filter(|_| head.sequence > 0 && !self.storage.read_only) {
                    Some(run) => own.push(run),
                    None => {
                        audit.note::<()>(Err(self.unrecorded(&path, &entry)))?;
                        continue 'logs;
                    }
                }
            }
            if own.is_empty() {
                audit
                    .unsound
                    .extend(names.iter().map(|name| self.storage.store.location(&format!("{}/{name}", log_folder(&folder)))));
            }
            if !names.is_empty() && !self.storage.read_only {
                // A table that stays has its pointer repaired. Any other would be left to the next table of that name.
                names.extend((!next.contains_key(&folder)).then(|| POINTER.to_owned()));
                self.set_aside(&folder, &names).await?;
            }
            runs.extend(own.into_iter().map(|run| (run.len(), run)));
        }
        audit.left_out.extend(runs.into_iter().map(|(_, run)| format!("{}: {run}", self.name())));
        Ok(())
    }

    /// Reads every summary and record on the way.
    pub(super) async fn repair_delta_logs(&self, head: &State, audit: &mut Audit) -> Result<()> {
        let mut summarised = HashMap::new();
        for number in self.summaries.numbers().await? {
            for (_, table) in self.summary(number).await?.unwrap_or_default().shown() {
                summarised.insert((table.layout.id, table.version.number), table.clone());
            }
        }
        self.repair_entries(head, audit).await?;
        let checkpointed = BTreeSet::from_iter(summarised.keys().map(|(id, _)| *id));
        for table in Vec::from_iter(head.shown().map(|(_, table)| table)) {
            self.repair_checkpoints(table, &summarised, checkpointed.contains(&table.layout.id), audit).await?;
        }
        Ok(())
    }

    async fn repair_entries(&self, head: &State, audit: &mut Audit) -> Result<()> {
        let (store, mut entries) = (&self.storage.store, Vec::new());
        self.each_record(self.runs.first_kept().await?..=head.sequence, |record| {
            entries.extend(record.entries().map(|entry| (record.sequence, entry.clone())));
            Ok(())
        })
        .await?;
        for entries in entries.chunks(RECORDS_AT_ONCE as usize) {
            let found = try_join_all(entries.iter().map(|(_, entry)| store.read(&entry.path))).await?;
            for ((sequence, entry), found) in entries.iter().zip(found) {
                if found.as_deref() == Some(entry.text.as_bytes()) {
                    continue;
                }
                let now = self.latest().await?;
                if entry.is_retired(&now) || (found.is_none() && *sequence <= now.earliest) {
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

    /// Each checkpoint up to the table's version is sound, and the pointer names one if there ought to be one.
    async fn repair_checkpoints(
        &self,
        table: &Table,
        summarised: &HashMap<(Uuid, u64), Arc<Table>>,
        needs_one: bool,
        audit: &mut Audit,
    ) -> Result<()> {
        let (storage, layout, now) = (&self.storage, &table.layout, self.known.lock().state.f.unwrap_or_default());
        let (pointer, mut sound, mut unsound) = (storage.last_checkpoint(layout).await?, None, Vec::new());
        let (mut is_named, mut needs_new) = (false, false);
        for name in self.numbered_files(&layout.folder).await?.into_iter().filter(|name| name.contains(".checkpoint.")) {
            let (path, version) = (format!("{}/{name}", log_folder(&layout.folder)), version_in(&name).unwrap_or(0));
            let Some(bytes) = storage.store.read(&path).await? else { continue };
            let then = summarised.get(&(layout.id, version)).filter(|_| name.ends_with(CHECKPOINT));
            match then {
                _ if is_sound(&bytes) || version > table.version.number => {}
                Some(then) if is_whole(bytes, then).await? => {}
                _ if storage.read_only => unsound.push(path),
                Some(then) => {
                    storage.write_checkpoint(then, sound, now).await?;
                    unsound.push(path);
                }
                None => {
                    self.set_aside(&layout.folder, &[name]).await?;
                    unsound.push(path);
                    needs_new = true;
                    continue;
                }
            }
            (sound, is_named) = (Some(version), is_named || pointer.is_some_and(|pointer| pointer.version == version));
        }
        if !is_named && !needs_new && (needs_one || pointer.is_some()) {
            // A writer that has moved the pointer on, or dropped the table, is not to be undone.
            let is_stale =
                storage.last_checkpoint(layout).await? != pointer || self.latest().await?.retired.contains(&layout.folder);
            needs_new = !is_stale;
            let lost = pointer.map_or(pointer_path(layout), |pointer| log_path(layout, pointer.version, CHECKPOINT));
            unsound.extend(needs_new.then_some(lost));
        }
        if needs_new && !storage.read_only {
            storage.point_at(layout, storage.write_checkpoint(table, sound, now).await?).await?;
        }
        audit.unsound.extend(unsound.iter().map(|path| storage.store.location(path)));
        Ok(())
    }
}
