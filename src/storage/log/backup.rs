//! Copies a catchment while its writers go on, as of one run of each line.
//!
//! The copy is a catchment of its own. It gets all the data files first. Each line then advances atomically, by a summary of its
//! last run, and its history is filled in afterwards. So an interrupted backup can be read, and the next one resumes it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;

use super::document::decode;
use super::inventory::{Inventory, StoredFile};
use super::{Audit, BLOCK, Catalog, Line, NumberedFiles, Snapshot, encode, retention};
use crate::error::{Result, fail};
use crate::storage::Storage;
use crate::storage::delta::log_path;
use crate::storage::progress::Counter;
use crate::task::cores;

/// Bounds the search for consistent snapshots, since ponds that read each other in a cycle may never settle.
const ROUNDS: usize = 20;

pub(crate) struct Backup {
    from: Catalog,
    to: Catalog,
    pub(crate) files: Counter,
    pub(crate) bytes: Counter,
}

/// A line, and the snapshot of it that is copied.
type Head = (Arc<Line>, Arc<Snapshot>);

impl Backup {
    pub(crate) fn new(from: &Storage, to: Arc<Storage>) -> Self {
        Self { from: Catalog::new(from.afresh()), to: Catalog::new(to), files: Counter::default(), bytes: Counter::default() }
    }

    /// Returns each line's name and last record number. Gives a `conflict` error if a checkpoint deletes files meanwhile.
    pub(crate) async fn take(&self) -> Result<Vec<(String, u64)>> {
        let (heads, ponds) = self.heads().await?;
        self.check_is_earlier_copy(&heads).await?;
        let mut earliest = Vec::new();
        for (line, head) in &heads {
            earliest.push(self.copy_data(line, head).await?);
        }
        self.mirror(retention::PATH).await?;
        for pond in ponds {
            let deployments = NumberedFiles { storage: self.from.storage.clone(), folder: format!("{pond}/_deployments") };
            self.copy_missing(&deployments, 1..=self.from.deployments(&pond).await?.sequence).await?;
        }
        for (line, head) in &heads {
            let copy = self.to.line(&line.pond, line.major);
            if copy.known_state().sequence < head.sequence {
                self.put(&copy.summaries.path(head.sequence), encode(head)?).await?;
                copy.point_at_summary(head.sequence).await?;
            }
        }
        for (line, head) in &heads {
            self.copy_log(line, head).await?;
        }
        for ((line, _), earliest) in heads.iter().zip(earliest) {
            self.finish(line, &earliest).await?;
        }
        Ok(heads.iter().filter(|(_, head)| !head.is_blank()).map(|(line, head)| (line.name(), head.sequence)).collect())
    }

    /// A snapshot of each line, such that no cursor in one is ahead of its source's snapshot. Also returns the ponds.
    async fn heads(&self) -> Result<(Vec<Head>, Vec<String>)> {
        let (mut heads, mut ponds) = (Vec::<Head>::new(), Vec::new());
        for _ in 0..ROUNDS {
            let mut has_moved = false;
            ponds = self.from.ponds().await?;
            for pond in &ponds {
                for line in self.from.all_lines(pond).await? {
                    let known = heads.iter().position(|(other, _)| Arc::ptr_eq(other, &line));
                    let read = heads.iter().filter_map(|(_, reader)| reader.last_run_read(&line)).max();
                    if known.is_some_and(|at| read <= Some(heads[at].1.sequence)) {
                        continue;
                    }
                    let latest = line.latest().await?;
                    has_moved |= known.is_none_or(|at| heads[at].1.sequence < latest.sequence);
                    match known {
                        Some(at) => heads[at].1 = latest,
                        None => heads.push((line, latest)),
                    }
                }
            }
            if !has_moved {
                break;
            }
        }
        Ok((heads, ponds))
    }

    async fn check_is_earlier_copy(&self, heads: &[Head]) -> Result<()> {
        for pond in self.to.ponds().await? {
            let mut is_earlier = self.to.deployments(&pond).await?.sequence <= self.from.deployments(&pond).await?.sequence;
            for copy in self.to.all_lines(&pond).await? {
                let (copied, own) = (copy.latest().await?, heads.iter().find(|(line, _)| line.folder == copy.folder));
                is_earlier &= match own {
                    _ if copied.sequence == 0 => true,
                    Some((line, head)) if copied.sequence <= head.sequence => line.holder(copied.sequence).await? == copied.last,
                    _ => false,
                };
            }
            if !is_earlier {
                fail!(Plan, "{} has runs of {pond} that this catchment lacks; back up to another place", self.to.storage.root());
            }
        }
        Ok(())
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.files.add(1);
        self.bytes.add(bytes.len() as u64);
        self.to.storage.store.replace(path, bytes).await
    }

    /// Copies the data files and objects that the backup lacks. Returns the line's earliest unexpired snapshot.
    async fn copy_data(&self, line: &Line, head: &Snapshot) -> Result<Arc<Snapshot>> {
        let (mut inventory, present) = (Inventory::default(), self.to.line(&line.pond, line.major).listing().await?);
        let (earliest, mut copies) = (line.take_history(head, &mut inventory).await?, Vec::new());
        let mut seen = HashSet::new();
        for ((first, _), (user, stored)) in &inventory.0 {
            let mut paths = if let StoredFile::Object(object) = stored { object.parts().collect() } else { vec![first.clone()] };
            paths.retain(|path| !present.contains_key(path));
            if paths.is_empty() {
                continue;
            }
            // Several deletion vectors share a file.
            paths.retain(|path| seen.insert(path.clone()));
            copies.push(async move { self.copy_file(line, stored, paths).await.map_err(|error| error.within(user)) });
        }
        stream::iter(copies).buffer_unordered(cores() + 2).try_collect::<()>().await?;
        Ok(earliest)
    }

    async fn copy_file(&self, line: &Line, stored: &StoredFile, paths: Vec<String>) -> Result<()> {
        if let (StoredFile::Parquet(layout, file), [path]) = (stored, &paths[..]) {
            return self.put(path, line.verified_parquet(layout, file).await?).await;
        }
        line.verify(stored).await?;
        for path in paths {
            self.put(&path, line.needed_file(&path).await?).await?;
        }
        Ok(())
    }

    /// Copies a file of the catalog, unless the backup has the same bytes. Returns whether the file exists.
    async fn mirror(&self, path: &str) -> Result<bool> {
        let catalog = &self.from.storage.catalog;
        let Some(bytes) = catalog.read(path).await? else { return Ok(false) };
        decode::<IgnoredAny>(&bytes, || catalog.location(path))?;
        if self.to.storage.catalog.read(path).await?.as_ref() != Some(&bytes) {
            self.put(path, bytes).await?;
        }
        Ok(true)
    }

    fn counterpart(&self, series: &NumberedFiles) -> NumberedFiles {
        NumberedFiles { storage: self.to.storage.clone(), folder: series.folder.clone() }
    }

    /// Copies, in order, the numbered files that the backup lacks. Stops at the first that the source lacks, and returns it.
    async fn copy_missing(&self, series: &NumberedFiles, numbers: impl Iterator<Item = u64> + Send) -> Result<Option<u64>> {
        let present = BTreeSet::from_iter(self.counterpart(series).numbers().await?);
        for number in numbers {
            if !present.contains(&number) && !self.mirror(&series.path(number)).await? {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// Returns the first number that has no tombstone in the backup.
    async fn copy_tombstones(&self, series: &NumberedFiles, first_kept: u64) -> Result<u64> {
        let copied = self.counterpart(series).first_kept().await?;
        for number in (copied..first_kept).step_by(BLOCK as usize) {
            self.mirror(&series.tombstone_path(number)).await?;
        }
        Ok(copied.max(first_kept))
    }

    async fn copy_log(&self, line: &Line, head: &Snapshot) -> Result<()> {
        let copy = self.to.line(&line.pond, line.major);
        let (first_kept, base) = (line.runs.first_kept().await?, line.summary_up_to(head.earliest).await?);
        // The earliest snapshot is replayed from the later of these two summaries.
        let wanted = base.max(copy.summary_up_to(head.earliest).await?)..=head.sequence;
        let summaries = BTreeSet::from_iter(
            line.summaries.numbers().await?.into_iter().chain([base]).filter(|number| *number > 0 && wanted.contains(number)),
        );
        if line.is_released(head.earliest + 1).await?
            || self.copy_missing(&line.summaries, summaries.into_iter()).await?.is_some()
        {
            return Err(line.overtaken());
        }
        let first = self.copy_tombstones(&line.runs, first_kept).await?;
        let present = BTreeSet::from_iter(copy.runs.numbers().await?);
        for number in first..=head.sequence {
            if !present.contains(&number) {
                // A blanked record can be copied only with the summary that stands in for it.
                let is_needed = number > *wanted.start();
                match line.record(number).await? {
                    Some(record) if !(record.is_blanked && is_needed) => {
                        self.put(&line.runs.path(number), encode(&record)?).await?
                    }
                    _ => return Err(line.kept_record(number).await.err().unwrap_or_else(|| line.overtaken())),
                }
            }
        }
        for number in self.copy_tombstones(&line.journal, line.journal.first_kept().await?).await?..=line.notes().await? {
            self.mirror(&line.journal.path(number)).await?;
        }
        Ok(())
    }

    /// Gives the copy its Delta logs, and deletes what has expired since the last backup.
    async fn finish(&self, line: &Line, earliest: &Snapshot) -> Result<()> {
        let copy = self.to.line(&line.pond, line.major);
        line.install().await?;
        copy.load_summary().await?;
        let head = copy.latest().await?;
        for (_, table) in Vec::from_iter(earliest.shown().filter(|(_, table)| !head.retired.contains(&table.layout.folder))) {
            let path = log_path(&table.layout, table.version.number, "json");
            if let (None, Some(entry)) = (copy.storage.store.read(&path).await?, line.storage.store.read(&path).await?) {
                self.put(&path, entry).await?;
            }
        }
        copy.collect(head.earliest, None).await?;
        let mut audit = Audit::default();
        copy.repair_delta_logs(&head, &mut audit).await?;
        audit.faults.pop().map_or(Ok(()), Err)
    }
}

impl Snapshot {
    /// The latest run of `line` that this snapshot's cursors or `read_delta` positions have reached.
    fn last_run_read(&self, line: &Line) -> Option<u64> {
        let followed = self.inputs().filter(|(_, origin, _)| line.is_home_of(origin)).map(|(.., position)| position.run);
        let is_of_pond = |reader: &str| serde_json::from_str::<[String; 3]>(reader).is_ok_and(|[_, pond, _]| pond == line.pond);
        followed.chain(self.reads.iter().filter(|(reader, _)| is_of_pond(reader)).map(|(_, position)| position.run)).max()
    }
}
