//! Adds a trickle's new rows to an append table, which never gives up or alters a row that it has.
//!
//! A retraction is a conflict, and so is a stored key with other values. A row that is stored as it is, is skipped.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream;
use parking_lot::Mutex;

use super::writing::Writing;
use crate::definition::DROPLOG;
use crate::error::{Result, fail};
use crate::storage::{Batches, Edited, Kind, Options, Shape, Table, Terms, with_stamp};
use crate::zset::{ZSet, show_row, with_weight};

/// What an append does with a conflict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnConflict {
    Fail,
    Log,
    Forget,
}

pub(super) struct Appending<'a> {
    pub(super) writing: &'a Writing,
    pub(super) on_conflict: OnConflict,
    /// What a conflict's message suggests.
    pub(super) remedy: &'static str,
    /// For the droplog.
    pub(super) dropped: Vec<ZSet>,
}

impl Appending<'_> {
    /// The slices are consolidated, and share no row.
    pub(super) async fn follow(&mut self, table: &Arc<Table>, change: Terms) -> Result<Edited> {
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
            None => self.writing.io.append(table, self.writing.stamped(table, added)).await?,
        };
        let retracted = std::mem::take(&mut *retracted.lock());
        retracted.into_iter().try_for_each(|rows| self.conflict(rows)).map(|()| edited)
    }

    /// Adds those of the rows that the table lacks.
    pub(super) async fn complete(&mut self, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
        let writing = self.writing;
        writing.io.complete(table, writing.stamped(table, rows), |rows| self.conflict(ZSet::uniform(rows, 1))).await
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

    /// The droplog of `output`, if it has one. It is as private as its table, and keeps its rows as long.
    pub(super) async fn log(self, output: &Table) -> Result<Option<Arc<Table>>> {
        let writing = Writing::new(&self.writing.run, &format!("{}{DROPLOG}", self.writing.name))?;
        let Options { private, retain_t, retain_n, .. } = output.layout.options;
        let options = Options { private, retain_t, retain_n, ..Options::default() };
        let dropped = self.dropped.iter().map(ZSet::to_batch).collect::<Result<Vec<_>>>()?;
        let edited = match (dropped.is_empty(), &writing.old) {
            (true, None) => return Ok(None),
            (true, Some(old)) => Edited::unchanged(old),
            (false, _) => {
                let schema = with_stamp(&with_weight(&output.layout.visible()));
                let log = writing.history(Shape { kind: Kind::Append, key: None, schema, options: options.clone() }).await?;
                writing.io.append(&log, writing.stamped(&log, stream::iter(dropped).map(Ok).boxed())).await?
            }
        };
        Ok(Some(writing.finish(edited, &options).await?.table))
    }
}
