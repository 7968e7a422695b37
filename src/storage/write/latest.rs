//! Applies change events to a merge table, so that neither their order nor their repetition matters.
//!
//! Each key ends with its greatest event: by the columns that date it, NULL least; then one that deletes over one that does
//! not; then by its values from left to right. A key whose greatest event deleted it is kept, with that date, in a hidden table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;

use super::order::gather;
use super::{Batches, Edit, Edited, duplicate_key};
use crate::error::Result;
use crate::storage::io::Io;
use crate::storage::lookup::Found;
use crate::storage::table::Table;
use crate::zset::{Encoded, KeySet, columns_at, concat, runs_of, take_rows, under};

type Deletes<'a> = &'a (dyn Fn(&RecordBatch) -> Result<Vec<bool>> + Sync);

#[derive(Clone, Copy)]
pub(crate) struct Events<'a> {
    pub(crate) key: &'a [usize],
    /// The columns that date an event. With none, a key may have only one, which stands whatever is stored.
    pub(crate) dated_by: &'a [usize],
    pub(crate) deletes: Deletes<'a>,
    /// The deleted keys: the key's columns, and then those that date them.
    pub(crate) deleted: &'a Arc<Table>,
}

/// Rows, ready to be compared.
struct Ranked {
    dates: Encoded,
    values: Encoded,
    deletes: Vec<bool>,
}

impl Ranked {
    fn new(rows: &RecordBatch, dated_by: &[usize], deletes: Vec<bool>) -> Result<Self> {
        Ok(Self { dates: Encoded::new(&columns_at(rows, dated_by))?, values: Encoded::new(rows.columns())?, deletes })
    }

    fn rank(&self, row: usize) -> (&[u8], bool, &[u8]) {
        (self.dates.row(row), self.deletes[row], if self.deletes[row] { &[] } else { self.values.row(row) })
    }
}

/// Where each key's row is among those that were found.
fn by_key(found: &Found, keys: usize) -> Vec<Option<usize>> {
    let mut places = vec![None; keys];
    found.keys.iter().enumerate().for_each(|(at, &key)| places[key as usize] = Some(at));
    places
}

impl Io {
    /// Returns the deleted keys too.
    pub(crate) async fn apply_events(
        &self,
        table: &Arc<Table>,
        events: Events<'_>,
        rows: Batches,
    ) -> Result<(Edited, Arc<Table>)> {
        let (schema, mut edits) = (table.schema(), [Edit::new(self, table), Edit::new(self, events.deleted)]);
        let (mut sorted, mut held) = (self.sorted(schema, rows, &table.layout.order(), None).fuse().boxed(), None);
        loop {
            let batches = gather(&mut sorted).await?;
            let is_last = batches.is_empty();
            let mut latest = events.greatest(&concat(schema, held.take().into_iter().chain(batches))?)?;
            // The last key's events may go on in the next chunk.
            if let (false, Some(last)) = (is_last, latest.num_rows().checked_sub(1)) {
                (held, latest) = (Some(latest.slice(last, 1)), latest.slice(0, last));
            }
            self.apply_greatest(table, &events, &latest, &mut edits).await?;
            if is_last {
                let [edit, deleted] = edits;
                return Ok((edit.finish().await?, deleted.finish().await?.table));
            }
        }
    }

    /// Sets one event for each key against what is stored of it.
    async fn apply_greatest(&self, table: &Table, events: &Events<'_>, rows: &RecordBatch, edits: &mut [Edit; 2]) -> Result<()> {
        let (Events { key, dated_by, deleted, .. }, len) = (*events, rows.num_rows());
        let keys = KeySet::new(&columns_at(rows, key), len)?;
        let live = self.lookup(table, key, &keys, &table.layout.columns()).await?;
        let dead = self.lookup(deleted, &deleted.layout.identity(), &keys, &deleted.layout.columns()).await?;
        let (live_at, dead_at) = (by_key(&live, len), by_key(&dead, len));
        let new = Ranked::new(rows, dated_by, (events.deletes)(rows)?)?;
        let stored = Ranked::new(&live.rows, dated_by, vec![false; live.len()])?;
        let remembered = Ranked::new(&dead.rows, &deleted.layout.columns()[key.len()..], vec![true; dead.len()])?;
        let wins = |&row: &usize| {
            let old = live_at[row].map(|at| stored.rank(at)).or(dead_at[row].map(|at| remembered.rank(at)));
            if dated_by.is_empty() { old != Some(new.rank(row)) } else { old < Some(new.rank(row)) }
        };
        let winners = Vec::from_iter((0..len).filter(wins));
        let replaced = |places: &[Option<usize>]| Vec::from_iter(winners.iter().filter_map(|&row| Some(places[row]? as u32)));
        let (deleting, kept): (Vec<u32>, Vec<u32>) =
            winners.iter().map(|&row| row as u32).partition(|&row| new.deletes[row as usize]);

        let ([edit, graves], gone) = (edits, live.take(&replaced(&live_at))?);
        edit.remove(&gone, |at| !new.deletes[gone.keys[at] as usize]).await?;
        edit.add(take_rows(rows, kept.iter().copied())?, |at| live_at[kept[at] as usize].is_some()).await?;
        if !dated_by.is_empty() {
            let dates = take_rows(&rows.project(&[key, dated_by].concat())?, deleting)?;
            graves.remove(&dead.take(&replaced(&dead_at))?, |_| false).await?;
            graves.add(under(deleted.schema(), &dates)?, |_| false).await?;
        }
        Ok(())
    }
}

impl Events<'_> {
    /// Each key's greatest, out of rows that are in the order of their keys.
    fn greatest(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let runs = runs_of(rows, self.key)?;
        match runs.iter().find(|run| run.len() > 1) {
            None => Ok(rows.clone()),
            Some(run) if self.dated_by.is_empty() => Err(duplicate_key(rows, self.key, run.start)),
            Some(_) => {
                let ranked = Ranked::new(rows, self.dated_by, (self.deletes)(rows)?)?;
                take_rows(rows, runs.into_iter().filter_map(|run| Some(run.max_by_key(|&row| ranked.rank(row))? as u32)))
            }
        }
    }
}
