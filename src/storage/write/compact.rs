//! Merges small files, and rewrites those that are mostly deleted. The table's position stays, so no reader sees a change.
//!
//! Files are merged in tiers by size, so a row is rewritten only a few times in its life, and a table or a partition
//! keeps a few dozen small files at most. A run merges only the lowest tier, and leaves larger work to the background.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::FileWriter;
use super::edit::without;
use crate::error::{Result, fail};
use crate::storage::delta::{not_in, write_vectors};
use crate::storage::read::{Reuse, live_rows, lookup, rows_at};
use crate::storage::{DataFile, Holds, Io, Kind, SMALL_ROWS, Table, Version, is_large, sorted};
use crate::zset::KeySet;

/// This many files of a tier are merged, and each tier's files are this many times larger than those of the last.
const FAN_IN: usize = 8;
/// A file belongs to the first tier that it is smaller than.
const TIERS: [u64; 4] = [1 << 10, 1 << 13, 1 << 16, 1 << 19];

pub(crate) type DataFiles = Vec<Arc<DataFile>>;

impl Table {
    /// The sets of files that are due for compaction after a write. Each set is rewritten together.
    fn untidy(&self) -> Vec<DataFiles> {
        // Files stay smaller where losing a row rewrites its file: under copy-on-write, and where old rows expire at each run.
        let tiers = match (self.layout.kind, &self.layout.options) {
            (Kind::Append, options) if options.bounds_history() => &TIERS[..2],
            (_, options) if options.copy_on_write => &TIERS[..3],
            _ => &TIERS,
        };
        let (mut small, mut sets) = (BTreeMap::new(), vec![]);
        for file in &self.files {
            match tiers.iter().position(|&rows| file.live_rows() < rows) {
                _ if (file.is_full || file.file.rows > SMALL_ROWS) && 2 * file.live_rows() < file.file.rows.into() => {
                    sets.push(vec![file.clone()])
                }
                Some(tier) if !file.is_full => {
                    small.entry((&file.file.partition, tier)).or_insert_with(Vec::new).push(file.clone())
                }
                _ => {}
            }
        }
        sets.extend(small.into_values().filter(|files| files.len() >= FAN_IN));
        sets
    }

    /// The sets that are due, but too large for a run to wait for.
    pub(crate) fn backlog(&self) -> Vec<DataFiles> {
        self.untidy().into_iter().filter(|set| !is_light(set)).collect()
    }

    /// Whether the run of this number changed the table's rows, having found some version of it there.
    pub(crate) fn was_edited_by(&self, run: u64) -> bool {
        self.position().run == run && self.version.previous.is_some()
    }

    /// Sets of files whose rewriting leaves no deleted row, no large file without a seal, and in each partition one file at
    /// most that is not full.
    pub(crate) fn loose(&self) -> Vec<DataFiles> {
        // Each run rewrites such a table's oldest file to expire rows, so its files have to stay small.
        if self.layout.kind == Kind::Append && self.layout.options.bounds_history() {
            return self.untidy();
        }
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        let is_due = |file: &DataFile| file.deleted.is_some() || (is_large(file.file.bytes) && file.file.seal.is_none());
        for file in self.files.iter().filter(|file| !file.is_full || is_due(file)) {
            sets.entry(&file.file.partition).or_default().push(file.clone());
        }
        sets.into_values().filter(|files| files.len() > 1 || is_due(&files[0])).collect()
    }

    /// The files that have held a deleted row for too long, each as a set of its own, until `budget` bytes are spent.
    ///
    /// Each old copy of a file is kept for `history`. So a file's wait grows with its size, up to `history`.
    pub(crate) fn overdue(&self, now: i64, history: Duration, budget: &mut u64) -> Vec<DataFiles> {
        const FOR_EACH_MIB: Duration = Duration::from_hours(3);
        let mut sets = Vec::new();
        for (file, vector) in self.files.iter().filter_map(|file| Some((file, file.deleted.as_ref()?))) {
            let mib = file.file.bytes.div_ceil(1 << 20);
            let wait = FOR_EACH_MIB.saturating_mul(mib as u32).min(history.max(FOR_EACH_MIB));
            if *budget > 0 && i128::from(now) - i128::from(vector.since) >= wait.as_micros() as i128 {
                *budget = budget.saturating_sub(mib << 20);
                sets.push(vec![file.clone()]);
            }
        }
        sets
    }

    /// The table's next Delta version, with these compactions applied.
    pub(crate) fn compacted(&self, compactions: &[&Compaction]) -> Arc<Self> {
        let merged: HashSet<_> = compactions.iter().flat_map(|compaction| &compaction.old).map(|file| file.file.id).collect();
        let kept = self.files.iter().filter(|file| !merged.contains(&file.file.id));
        let files = kept.chain(compactions.iter().flat_map(|compaction| &compaction.new)).cloned().collect();
        let version = Arc::new(Version { number: self.version.number + 1, is_guarded: true, ..(*self.version).clone() });
        Arc::new(Self { layout: self.layout.clone(), version, files })
    }
}

fn is_light(set: &DataFiles) -> bool {
    set.iter().all(|file| file.live_rows() < TIERS[0])
}

/// Whether a set has grown to twice what makes it due, as when every process exits before its background work is done.
fn is_neglected(set: &DataFiles) -> bool {
    match &set[..] {
        [file] => 4 * file.live_rows() < file.file.rows.into(),
        files => files.len() >= 2 * FAN_IN,
    }
}

/// Some files, and new ones with the same live rows.
pub(crate) struct Compaction {
    old: Vec<Arc<DataFile>>,
    pub(super) new: Vec<Arc<DataFile>>,
}

impl Compaction {
    /// Whether a later version of the table still has the old files, and has deleted no further row of them.
    pub(crate) fn fits(&self, table: &Table) -> bool {
        not_in(&self.old, &table.files).next().is_none()
    }

    /// Deletes from the new files the rows that a later version of the table has deleted from the old ones, so that it fits that.
    pub(crate) async fn catch_up(&mut self, io: &Io, table: &Table) -> Result<()> {
        let current = |old: &Arc<DataFile>| table.files.iter().find(|file| file.file.id == old.file.id).cloned();
        let Some(files) = self.old.iter().map(current).collect::<Option<DataFiles>>().filter(|_| !self.fits(table)) else {
            return Ok(());
        };
        let [then, now, new] = [&self.old, &files, &self.new].map(|files| Table { files: files.clone(), ..table.clone() });
        let (columns, mut removed) = (table.layout.columns(), BTreeMap::<u32, RoaringBitmap>::new());
        for file in 0..files.len() {
            let mut lost = rows_at(io, &then, file, live_rows(io, &then, file).await? - live_rows(io, &now, file).await?);
            while let Some(lost) = lost.try_next().await? {
                // Equal rows are interchangeable, so any copy that is left will do.
                let (keys, numbers) = KeySet::group(lost.rows.columns(), lost.len())?;
                let mut owed = vec![0_usize; keys.len()];
                numbers.into_iter().for_each(|key| owed[key as usize] += 1);
                let found = lookup(io, &new, &columns, &keys, &[], Reuse::Unlikely, None).await?;
                for (place, key) in found.places.iter().zip(found.keys) {
                    let owed = &mut owed[key as usize];
                    *owed -= usize::from(*owed > 0 && removed.entry(place.file).or_default().insert(place.row));
                }
                if owed.iter().any(|&owed| owed > 0) {
                    fail!(Internal, "a merged file lacks a row of the files that it was made from");
                }
            }
        }
        let mut new = without(io, &new, removed).await?;
        write_vectors(io, &table.layout, &mut new).await?;
        (self.old, self.new) = (files, new);
        Ok(())
    }

    pub(crate) fn replaced(&self) -> u64 {
        self.old.len() as u64
    }
}

/// Which of the sets of files that are due a run merges.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Merging {
    None,
    /// The light ones, while this process is at work on the backlog.
    Light,
    /// Those that the background has neglected too.
    Neglected,
}

/// The further Delta version, for compaction or metadata, that is due after a run. `before` is the table as the run found it.
pub(crate) async fn compact_small(
    io: &Io,
    before: Option<&Table>,
    table: &Table,
    merging: Merging,
) -> Result<Option<Arc<Table>>> {
    let (before, options) = (before.filter(|before| before.layout.generation == table.layout.generation), &table.layout.options);
    let is_written = before.is_none_or(|before| before.position() != table.position());
    let sets = match before {
        Some(before) if before.layout.options.cluster != options.cluster && !table.files.is_empty() => {
            vec![table.files.clone()]
        }
        Some(_) if is_written && merging != Merging::None => table
            .untidy()
            .into_iter()
            .filter(|set| is_light(set) || (merging == Merging::Neglected && is_neglected(set)))
            .collect(),
        _ => vec![],
    };
    if sets.is_empty() && (is_written || before.is_some_and(|before| before.layout.options.metadata == options.metadata)) {
        return Ok(None);
    }
    Ok(Some(table.compacted(&Vec::from_iter(&rewrite_files(io, table, sets).await?))))
}

/// Writes each set's live rows to new files.
pub(crate) async fn rewrite_files(io: &Io, table: &Table, sets: Vec<DataFiles>) -> Result<Vec<Compaction>> {
    let mut compactions = Vec::new();
    for set in sets {
        let mut rows = io.scan(&Table { files: set.clone(), ..table.clone() });
        if table.layout.is_sorted() {
            rows = sorted(io, table.schema(), rows, &table.layout.order(), None);
        }
        let mut writer = FileWriter::new(io, &table.layout, Holds::Rows);
        while let Some(batch) = rows.try_next().await? {
            writer.push(batch).await?;
        }
        compactions.push(Compaction { old: set, new: writer.finish().await?.into_iter().map(Arc::new).collect() });
    }
    Ok(compactions)
}
