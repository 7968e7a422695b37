//! Applies change events to a merge table, so that neither their order nor their repetition matters.
//!
//! Each key ends with its greatest event: by the columns that [date](super::dates) it, NULL least; then a delete over an upsert;
//! then by its values from left to right. Two hidden tables keep what the table cannot: the date of each event that deleted
//! its key, and the nanoseconds of each event whose date had any.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int16Array, RecordBatch};
use arrow::datatypes::{Int16Type, SchemaRef};
use futures::StreamExt;

use super::dates::Dates;
use super::{Edit, Edited, duplicate_key, gather};
use crate::error::Result;
use crate::storage::{Batches, Found, Io, Table, sorted};
use crate::zset::{Encoded, KeySet, columns_at, concat, runs_of, take_rows, under};

type Deletes<'a> = &'a (dyn Fn(&RecordBatch) -> Result<Vec<bool>> + Sync);

#[derive(Clone, Copy)]
pub(crate) struct ChangeEvents<'a> {
    /// The events' columns: the table's, then the nanoseconds of each time column in `dated_by`.
    pub(crate) schema: &'a SchemaRef,
    pub(crate) table: &'a Arc<Table>,
    pub(crate) key: &'a [usize],
    /// The columns that date an event. If there are none, a key may have only one event, which wins over the stored row.
    pub(crate) dated_by: &'a [usize],
    pub(crate) deletes: Deletes<'a>,
    /// The hidden table of deleted keys: the key's columns, then the `dated_by` columns.
    pub(crate) deleted: &'a Arc<Table>,
    /// The hidden table of nanoseconds: the same columns as `deleted`, then the nanoseconds.
    pub(crate) nanoseconds: &'a Arc<Table>,
}

/// Events or stored rows, encoded so that the greater of two can be found.
struct Ranked {
    dates: Dates,
    values: Encoded,
    deletes: Vec<bool>,
}

impl Ranked {
    fn compare(&self, row: usize, others: &Self, other: usize) -> Result<Ordering> {
        Ok(self.dates.compare(row, &others.dates, other)?.then_with(|| self.rest(row).cmp(&others.rest(other))))
    }

    fn rest(&self, row: usize) -> (bool, &[u8]) {
        (self.deletes[row], if self.deletes[row] { &[] } else { self.values.row(row) })
    }
}

/// The rows that a table has for some keys, and for each key the position of its row among them.
struct StoredRows {
    found: Found,
    places: Vec<Option<usize>>,
}

impl StoredRows {
    fn of_keys(&self, keys: &[u32]) -> Result<Found> {
        self.found.take(&Vec::from_iter(keys.iter().filter_map(|&key| Some(self.places[key as usize]? as u32))))
    }
}

/// Also returns the updated hidden tables of deleted keys and of nanoseconds.
pub(crate) async fn apply_events(io: &Io, events: ChangeEvents<'_>, rows: Batches) -> Result<(Edited, [Arc<Table>; 2])> {
    let ChangeEvents { schema, table, .. } = events;
    let mut edits = [table, events.deleted, events.nanoseconds].map(|table| Edit::new(io, table));
    let (mut sorted, mut held) = (sorted(io, schema, rows, &table.layout.order(), None).fuse().boxed(), None);
    loop {
        let batches = gather(io, &mut sorted).await?;
        let is_last = batches.is_empty();
        let mut latest = events.greatest(&concat(schema, held.take().into_iter().chain(batches))?)?;
        // The last key's events may go on in the next chunk.
        if let (false, Some(last)) = (is_last, latest.num_rows().checked_sub(1)) {
            (held, latest) = (Some(latest.slice(last, 1)), latest.slice(0, last));
        }
        apply_greatest(io, &events, &latest, &mut edits).await?;
        if is_last {
            let [edit, deleted, nanoseconds] = edits;
            return Ok((edit.finish().await?, [deleted.finish().await?.table, nanoseconds.finish().await?.table]));
        }
    }
}

async fn stored_rows(io: &Io, table: &Table, key: &[usize], keys: &KeySet) -> Result<StoredRows> {
    let (found, mut places) = (io.lookup(table, key, keys, &table.layout.columns(), None).await?, vec![None; keys.len()]);
    found.keys.iter().enumerate().for_each(|(at, &key)| places[key as usize] = Some(at));
    Ok(StoredRows { found, places })
}

/// Applies each event that beats its key's stored row or recorded deletion. `rows` has one event for each key.
async fn apply_greatest(io: &Io, events: &ChangeEvents<'_>, rows: &RecordBatch, edits: &mut [Edit; 3]) -> Result<()> {
    let ChangeEvents { table, key, dated_by, deleted, nanoseconds, .. } = *events;
    let (keys, hidden_key) = (KeySet::new(&columns_at(rows, key), rows.num_rows())?, deleted.layout.identity());
    let live = stored_rows(io, table, key, &keys).await?;
    let dead = stored_rows(io, deleted, &hidden_key, &keys).await?;
    let fine = stored_rows(io, nanoseconds, &hidden_key, &keys).await?;
    let new = events.ranked(rows)?;
    let stored = events.ranked_as_held(&live.found, dated_by, false, &fine)?;
    let remembered = events.ranked_as_held(&dead.found, &deleted.layout.columns()[key.len()..], true, &fine)?;
    let mut winners = Vec::new();
    for row in 0..rows.num_rows() {
        let old = live.places[row].map(|at| (&stored, at)).or(dead.places[row].map(|at| (&remembered, at)));
        let order = old.map_or(Ok(Ordering::Greater), |(old, at)| new.compare(row, old, at))?;
        winners.extend((order.is_gt() || (order.is_lt() && dated_by.is_empty())).then_some(row as u32));
    }
    let (deleting, kept): (Vec<u32>, Vec<u32>) = winners.iter().partition(|&&row| new.deletes[row as usize]);

    let ([edit, graves, clocks], gone) = (edits, live.of_keys(&winners)?);
    edit.remove(&gone, |at| !new.deletes[gone.keys[at] as usize]).await?;
    let added = take_rows(&events.values(rows)?, kept.iter().copied())?;
    edit.add(added, |at| live.places[kept[at] as usize].is_some()).await?;
    if !dated_by.is_empty() {
        let dates = take_rows(&rows.project(&[key, dated_by].concat())?, deleting)?;
        graves.remove(&dead.of_keys(&winners)?, |_| false).await?;
        graves.add(under(deleted.schema(), &dates)?, |_| false).await?;

        let finer = events.finer();
        let has_any = |row: &u32| finer.iter().any(|&at| rows.column(at).as_primitive::<Int16Type>().value(*row as usize) != 0);
        let timed = take_rows(&rows.project(&[key, dated_by, &finer].concat())?, winners.iter().copied().filter(has_any))?;
        clocks.remove(&fine.of_keys(&winners)?, |_| false).await?;
        clocks.add(under(nanoseconds.schema(), &timed)?, |_| false).await?;
    }
    Ok(())
}

impl ChangeEvents<'_> {
    fn values(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        under(self.table.schema(), &rows.project(&self.table.layout.columns())?)
    }

    /// Where the nanoseconds are among an event's columns.
    fn finer(&self) -> Vec<usize> {
        (self.table.schema().fields().len()..self.schema.fields().len()).collect()
    }

    fn ranked(&self, rows: &RecordBatch) -> Result<Ranked> {
        let (dates, values) =
            (Dates::new(&columns_at(rows, self.dated_by), &columns_at(rows, &self.finer()))?, self.values(rows)?);
        Ok(Ranked { dates, values: Encoded::new(values.columns())?, deletes: (self.deletes)(&values)? })
    }

    /// Ranks stored rows. A key's nanoseconds count only while its date is the one they came with, which other writes may change.
    fn ranked_as_held(&self, held: &Found, dated_by: &[usize], deletes: bool, fine: &StoredRows) -> Result<Ranked> {
        let (dates, (their_dates, nanoseconds)) =
            (columns_at(&held.rows, dated_by), fine.found.rows.columns()[self.key.len()..].split_at(dated_by.len()));
        let (ours, theirs) = (Encoded::new(&dates)?, Encoded::new(their_dates)?);
        let place = |row: usize| fine.places[held.keys[row] as usize].filter(|&at| theirs.row(at) == ours.row(row));
        let aligned = |column: &ArrayRef| {
            let value = |row| place(row).map_or(0, |at| column.as_primitive::<Int16Type>().value(at));
            Arc::new(Int16Array::from_iter_values((0..held.len()).map(value))) as ArrayRef
        };
        let dates = Dates::new(&dates, &Vec::from_iter(nanoseconds.iter().map(aligned)))?;
        Ok(Ranked { dates, values: Encoded::new(held.rows.columns())?, deletes: vec![deletes; held.len()] })
    }

    /// Each key's greatest event, out of rows that are sorted by key.
    fn greatest(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let runs = runs_of(rows, self.key)?;
        match runs.iter().find(|run| run.len() > 1) {
            None => Ok(rows.clone()),
            Some(run) if self.dated_by.is_empty() => Err(duplicate_key(rows, self.key, run.start)),
            Some(_) => {
                let ranked = self.ranked(rows)?;
                let later = |best, row| ranked.compare(row, &ranked, best).map(|order| if order.is_gt() { row } else { best });
                let greatest = runs.into_iter().map(|run| Ok(run.clone().try_fold(run.start, later)? as u32));
                take_rows(rows, greatest.collect::<Result<Vec<_>>>()?)
            }
        }
    }
}
