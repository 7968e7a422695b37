//! Merges small files, and rewrites those that are mostly deleted. The table's position stays, so no reader sees a change.
//!
//! Files are merged in tiers by size, so a row is rewritten only a few times in its life, and a table or a partition
//! keeps a few dozen small files at most.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;

use super::FileWriter;
use crate::error::Result;
use crate::storage::io::Io;
use crate::storage::read::PAGE_ROWS;
use crate::storage::table::{DataFile, Holds, Kind, Table, Version};

/// This many files of a tier are merged, and each tier's files are this many times larger than those of the last.
const FAN_IN: usize = 8;
/// A file belongs to the first tier that it is smaller than.
const TIERS: [u64; 4] = [1 << 10, 1 << 13, 1 << 16, 1 << 19];
impl Table {
    /// Sets of files, each to be rewritten as one.
    fn untidy(&self) -> Vec<Vec<Arc<DataFile>>> {
        // Where a file is rewritten when it loses a row, as the oldest is at each run if rows expire, files stay smaller.
        let tiers = match (self.layout.kind, &self.layout.options) {
            (Kind::Append, options) if options.bounds_history() => &TIERS[..2],
            (_, options) if options.copy_on_write => &TIERS[..3],
            _ => &TIERS,
        };
        let (mut small, mut sets) = (BTreeMap::new(), vec![]);
        for file in &self.files {
            match tiers.iter().position(|&rows| file.live_rows() < rows) {
                _ if (file.is_full || file.file.rows > PAGE_ROWS) && 2 * file.live_rows() < file.file.rows.into() => {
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
}

impl Io {
    /// The further Delta version that a table needs after this run's writes, if any. `before` is how the run found it.
    pub(crate) async fn tidy(&self, before: Option<&Table>, table: &Table) -> Result<Option<Arc<Table>>> {
        let (before, options) =
            (before.filter(|before| before.layout.generation == table.layout.generation), &table.layout.options);
        let is_written = before.is_none_or(|before| before.position() != table.position());
        let sets = match before {
            Some(before) if before.layout.options.cluster != options.cluster && !table.files.is_empty() => {
                vec![table.files.clone()]
            }
            Some(_) if is_written => table.untidy(),
            _ => vec![],
        };
        if sets.is_empty() && (is_written || before.is_some_and(|before| before.layout.options.metadata == options.metadata)) {
            return Ok(None);
        }
        let merged: HashSet<_> = sets.iter().flatten().map(|file| file.file.id).collect();
        let mut files: Vec<_> = table.files.iter().filter(|file| !merged.contains(&file.file.id)).cloned().collect();
        for set in sets {
            let mut rows = self.stream(&Table { files: set, ..table.clone() });
            if table.layout.key.is_some() || matches!(table.layout.kind, Kind::Merge | Kind::State) {
                rows = self.sorted(table.schema(), rows, &table.layout.order(), None);
            }
            let mut writer = FileWriter::new(self, &table.layout, Holds::Rows);
            while let Some(batch) = rows.try_next().await? {
                writer.push(batch).await?;
            }
            files.extend(writer.finish().await?.into_iter().map(Arc::new));
        }
        let version = Arc::new(Version { number: table.version.number + 1, ..(*table.version).clone() });
        Ok(Some(Arc::new(Table { layout: table.layout.clone(), version, files })))
    }
}
