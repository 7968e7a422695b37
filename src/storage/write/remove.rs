//! Writes that only remove rows: those that a caller names, and those that an append table no longer retains.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::{Edit, Edited};
use crate::error::Result;
use crate::storage::{Batches, CacheKey, DataFile, Io, Kind, Reader, Table};
use crate::zset::{KeySet, columns_at};

/// Removes every stored row that equals one of these, which have the table's visible columns.
pub(crate) async fn remove_rows(io: &Io, table: &Arc<Table>, mut rows: Batches) -> Result<Edited> {
    let by = if table.layout.kind == Kind::Merge { table.layout.identity() } else { table.layout.visible_columns() };
    let (mut edit, mut gone) = (Edit::new(io, table), vec![RoaringBitmap::new(); table.files.len()]);
    while let Some(batch) = rows.try_next().await? {
        let keys = KeySet::new(&columns_at(&batch, &by), batch.num_rows())?;
        let found = io.lookup(table, &by, &keys, &table.layout.columns(), None).await?;
        let is_first = |&at: &u32| gone[found.places[at as usize].file as usize].insert(found.places[at as usize].row);
        edit.remove(&found.take(&(0..found.len() as u32).filter(is_first).collect::<Vec<_>>())?, |_| false).await?;
    }
    edit.finish().await
}

/// Removes the rows of an append table that are older than it retains.
pub(crate) async fn expire_rows(io: &Io, table: Arc<Table>) -> Result<Edited> {
    let options = &table.layout.options;
    if table.layout.kind != Kind::Append || !options.bounds_history() {
        return Ok(Edited::unchanged(&table));
    }
    let (mut earliest, mut runs) = (options.earliest(io.ages_from), BTreeSet::<i64>::new());
    if let Some(kept) = options.retain_n {
        for file in &table.files {
            runs.extend(runs_in(io, &table, file).await?.as_primitive::<TimestampMicrosecondType>().values());
        }
        // A stamp later than this run's comes from a wrong clock, and must not push out rows that were written after it.
        let oldest = runs.range(..=io.f).nth_back(kept.saturating_sub(1) as usize);
        earliest = earliest.max(oldest.copied().unwrap_or(i64::MIN));
    }
    let mut edit = Edit::new(io, &table);
    for (at, file) in table.files.iter().enumerate().filter(|(_, file)| file.stamps.is_none_or(|[first, _]| first < earliest)) {
        let stamps = Reader::new(&io.storage, &table.layout, &file.file).stamps(0..file.file.rows as usize).await?;
        edit.remove_at(at, (0..file.file.rows).filter(|&row| stamps[row as usize] < earliest).collect()).await?;
    }
    let mut edited = edit.finish().await?;
    if !edited.tally.is_empty() {
        let version = Arc::make_mut(&mut Arc::make_mut(&mut edited.table).version);
        version.expired_before = version.expired_before.max(Some(earliest));
    }
    Ok(edited)
}

/// The distinct stamps in a file, one for each run whose rows it holds.
async fn runs_in(io: &Io, table: &Table, file: &DataFile) -> Result<ArrayRef> {
    let key = CacheKey::Runs(file.file.id);
    let runs: BTreeSet<_> = match (file.stamps, io.storage.cache.get(&key)) {
        (_, Some(runs)) => return Ok(runs),
        (Some([first, last]), _) if first == last => [first].into(),
        _ => Reader::new(&io.storage, &table.layout, &file.file)
            .stamps(0..file.file.rows as usize)
            .await?
            .iter()
            .copied()
            .collect(),
    };
    Ok(io.storage.cache.put(key, Arc::new(TimestampMicrosecondArray::from_iter_values(runs)) as ArrayRef))
}
