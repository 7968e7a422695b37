//! Checks and repairs the Delta logs, which are copies of the run log.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;
use uuid::Uuid;

use super::{Audit, BLOCK, Line, RECORDS_AT_ONCE, Snapshot};
use crate::error::{Error, Result, error};
use crate::storage::Table;
use crate::storage::delta::{CHECKPOINT, POINTER, is_sound, is_whole, log_folder, log_path, pointer_path, run_of, version_in};
use crate::storage::store::object_path;

/// A table's folder, and the names of the numbered files in its Delta log, in order.
pub(super) type DeltaLog = (String, Vec<String>);

impl Line {
    async fn numbered_files(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.storage.store.names(&log_folder(folder)).await?;
        names.retain(|name| version_in(name).is_some());
        names.sort();
        Ok(names)
    }

    /// The Delta log of each folder directly under the line's.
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

    /// Sets aside Delta entries past `head`, as in a copy that took the records first. List `logs` before reading `head`.
    pub(super) async fn set_aside_later_entries(&self, head: &Snapshot, logs: Vec<DeltaLog>, audit: &mut Audit) -> Result<()> {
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
                // With no record at all, the run log was lost and the Delta logs are all that is left, so they stay.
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
                // A live table has its pointer repaired. Any other pointer goes, or the next table of that name would inherit it.
                names.extend((!next.contains_key(&folder)).then(|| POINTER.to_owned()));
                self.set_aside(&folder, &names).await?;
            }
            runs.extend(own.into_iter().map(|run| (run.len(), run)));
        }
        audit.left_out.extend(runs.into_iter().map(|(_, run)| format!("{}: {run}", self.name())));
        Ok(())
    }

    /// Repairs the entries and checkpoints of every Delta log. This reads, and so verifies, every summary and record.
    pub(super) async fn repair_delta_logs(&self, head: &Snapshot, audit: &mut Audit) -> Result<()> {
        let (mut summarised, mut checkpointed, numbers) = (HashMap::new(), BTreeSet::new(), self.summaries.numbers().await?);
        // Every table gets a checkpoint with the summary that ends a block.
        let last_block = numbers.iter().max().map_or(0, |last| last / BLOCK * BLOCK);
        for number in numbers {
            for (_, table) in self.summary(number).await?.unwrap_or_default().shown() {
                summarised.insert((table.layout.id, table.version.number), table.clone());
                checkpointed.extend((number <= last_block).then_some(table.layout.id));
            }
        }
        self.repair_entries(head, audit).await?;

        for table in Vec::from_iter(head.shown().map(|(_, table)| table)) {
            self.repair_checkpoints(table, &summarised, checkpointed.contains(&table.layout.id), audit).await?;
        }
        Ok(())
    }

    async fn repair_entries(&self, head: &Snapshot, audit: &mut Audit) -> Result<()> {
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

    /// Makes each Delta checkpoint up to the table's version sound, and `_last_checkpoint` name one if there ought to be one.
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
        if !is_named && !needs_new && (needs_one || sound.is_some() || pointer.is_some()) {
            // Do not undo the work of a writer that has meanwhile advanced the pointer, or dropped the table.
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

impl Line {
    /// Checks that a table's next Delta entry is free. If not, another program has committed or the run log has lost its end.
    /// Each process checks once, before it first reads the table. A commit makes its own check.
    pub(crate) async fn vouch_for(&self, name: &str) -> Result<()> {
        let table = {
            let known = self.known.lock();
            known.state.tables.get(name).filter(|table| !known.vouched.contains(&table.layout.id)).cloned()
        };
        let Some(table) = table else { return Ok(()) };
        let slot = log_path(&table.layout, table.version.number + 1, "json");
        if let Some(entry) = self.storage.store.read(&slot).await? {
            let now = Box::pin(self.latest()).await?.tables.get(name).cloned();
            let is_still = now.is_some_and(|now| (now.layout.id, now.version.number) == (table.layout.id, table.version.number));
            // A standby may have yet to replay the run.
            let is_yet_to_come = is_still && run_of(&entry).is_some() && self.storage.catalog.may_lag().await?;
            return if is_still && !is_yet_to_come { Err(self.unrecorded(&slot, &entry)) } else { Ok(()) };
        }
        self.known.lock().vouched.insert(table.layout.id);
        Ok(())
    }

    /// The error for a Delta log entry that no record holds.
    pub(super) fn unrecorded(&self, path: &str, entry: &[u8]) -> Error {
        let (entry_at, log_at) = (self.storage.store.location(path), self.storage.catalog.location(&self.runs.folder));
        if run_of(entry).is_some() {
            let remedy = "restore it from a backup, or run check, which goes back to the last run that has one";
            return error!(Corrupt, "{log_at} has lost the record of the run that committed {entry_at}; {remedy}");
        }
        error!(
            Corrupt,
            "something other than Millpond committed {entry_at}; move that file and any later ones out of the Delta log, and run again"
        )
    }
}
