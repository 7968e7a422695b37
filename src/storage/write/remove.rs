//! Writes that only remove rows: those that a caller names, and those that an append table no longer retains.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::{Edit, Edited};
use crate::error::{Result, error};
use crate::storage::{Batches, CacheKey, DataFile, Io, Kind, Reader, Table};
use crate::zset::{KeySet, columns_at, show_row};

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

/// The stored rows that one statement has matched so far.
pub(crate) struct Matched {
    io: Io,
    table: Arc<Table>,
    places: Vec<RoaringBitmap>,
}

impl Matched {
    pub(crate) fn new(io: &Io, table: &Arc<Table>) -> Self {
        Self { io: io.clone(), table: table.clone(), places: vec![RoaringBitmap::new(); table.files.len()] }
    }

    /// For each stored row that equals one of these, the position of that one. It fails if any is matched twice.
    pub(crate) async fn add(&mut self, rows: &RecordBatch) -> Result<Vec<u32>> {
        let Self { io, table, places } = self;
        let by = if table.layout.kind == Kind::Merge { table.layout.identity() } else { table.layout.visible_columns() };
        let (keys, numbers) = KeySet::group(&columns_at(rows, &by), rows.num_rows())?;
        let twice = |row: u32| {
            let row = show_row(rows, &by, row as usize);
            error!(Data, "the statement would change the row {row} in two ways, since several rows of its source match that")
        };
        let mut row_of = vec![None; keys.len()];
        if let Some(row) = (0..).zip(&numbers).find_map(|(row, &number)| row_of[number as usize].replace(row)) {
            return Err(twice(row));
        }
        let found = io.lookup(table, &by, &keys, &[], None).await?;
        let positions = found.places.iter().zip(&found.keys).filter_map(|(place, &key)| Some((place, row_of[key as usize]?)));
        positions
            .map(|(place, row)| if places[place.file as usize].insert(place.row) { Ok(row) } else { Err(twice(row)) })
            .collect()
    }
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
    let runs: BTreeSet<_> = match (file.stamps, io.storage.cache_of(&file.file).get(&key)) {
        (_, Some(runs)) => return Ok(runs),
        (Some([first, last]), _) if first == last => [first].into(),
        _ => Reader::new(&io.storage, &table.layout, &file.file)
            .stamps(0..file.file.rows as usize)
            .await?
            .iter()
            .copied()
            .collect(),
    };
    Ok(io.storage.cache_of(&file.file).put(key, Arc::new(TimestampMicrosecondArray::from_iter_values(runs)) as ArrayRef))
}
