//! Adds a trickle's new rows to an append table, which never gives up or alters a row that it has.
//!
//! A retraction is a conflict, and so is a stored key with other values. A row identical to a stored one is skipped.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::definition::DROPLOG;
use crate::error::{Result, fail};
use crate::options::StoredOptions;
use crate::storage::{Batches, Edited, Kind, Shape, Slices, Table, append_missing, append_rows, with_stamp};
use crate::write::TableWrite;
use crate::zset::{ZSet, show_row, with_weight};

/// What an append does with a conflict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnConflict {
    Fail,
    Log,
    Forget,
}

pub(super) struct Appending<'a> {
    pub(crate) write: &'a TableWrite,
    pub(super) on_conflict: OnConflict,
    /// What a conflict's message suggests.
    pub(crate) remedy: &'static str,
    /// The conflicts that go to the droplog.
    pub(crate) dropped: Vec<ZSet>,
}

impl Appending<'_> {
    /// Appends a change. Its slices have to be consolidated, and share no row.
    pub(crate) async fn follow(&mut self, table: &Arc<Table>, change: Slices) -> Result<Edited> {
        let (retracted, on_conflict) = (Arc::<Mutex<Vec<ZSet>>>::default(), self.on_conflict);
        let split = {
            let retracted = retracted.clone();
            move |slice: Result<ZSet>| {
                let (slice, mut retracted) = (slice?, retracted.lock());
                if on_conflict == OnConflict::Log || (on_conflict == OnConflict::Fail && retracted.is_empty()) {
                    retracted.extend(Some(ZSet::uniform(slice.expand(-1)?, -1)).filter(|rows| !rows.is_empty()));
                }
                slice.expand(1)
            }
        };
        let added = change.map(split).boxed();
        let edited = match table.layout.key {
            Some(_) => self.complete(table, added).await?,
            None => append_rows(&self.write.io, table, self.write.stamped(table, added)).await?,
        };
        let retracted = std::mem::take(&mut *retracted.lock());
        retracted.into_iter().try_for_each(|rows| self.conflict(rows)).map(|()| edited)
    }

    /// Adds those of the rows that the table lacks.
    pub(super) async fn complete(&mut self, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
        let write = self.write;
        append_missing(&write.io, table, write.stamped(table, rows), |rows| self.conflict(ZSet::uniform(rows, 1))).await
    }

    fn conflict(&mut self, rows: ZSet) -> Result<()> {
        match (self.on_conflict, rows.weights().first()) {
            (OnConflict::Forget, _) | (_, None) => {}
            (OnConflict::Log, _) => self.dropped.push(rows),
            (OnConflict::Fail, Some(&weight)) => {
                let row = show_row(rows.rows(), &Vec::from_iter(0..rows.rows().num_columns()), 0);
                let what = if weight < 0 { "has left the result" } else { "has a key that is stored with other values" };
                fail!(Data, "conflict: {row} {what}, and an append table keeps its rows; {}", self.remedy);
            }
        }
        Ok(())
    }

    /// The droplog of `output`, if it has one. It inherits the table's privacy and retention.
    pub(super) async fn log(self, output: &Table) -> Result<Option<Arc<Table>>> {
        let write = TableWrite::new(&self.write.run, &format!("{}{DROPLOG}", self.write.name))?;
        let StoredOptions { private, retain_t, retain_n, .. } = output.layout.options;
        let options = StoredOptions { private, retain_t, retain_n, ..StoredOptions::default() };
        let dropped = self.dropped.iter().map(ZSet::to_batch).collect::<Result<Vec<_>>>()?;
        let edited = match (dropped.is_empty(), &write.old) {
            (true, None) => return Ok(None),
            (true, Some(old)) => Edited::unchanged(old),
            (false, _) => {
                let schema = with_stamp(&with_weight(&output.layout.visible()));
                let log = write.history(Shape { kind: Kind::Append, key: None, schema, options: options.clone() }).await?;
                append_rows(&write.io, &log, write.stamped(&log, stream::iter(dropped).map(Ok).boxed())).await?
            }
        };
        Ok(Some(write.finish(edited, &options).await?.table))
    }
}
