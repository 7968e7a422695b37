//! Reading what has changed in a table, for a ripple that does its own incremental work.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::lit;

use super::{Pond, frame};
use crate::error::{ErrorKind, Result};
use crate::storage::{Position, Scanner, Storage, Table};
use crate::zset::{KeySet, WEIGHT, ZSet, columns_at, take_rows};

impl Pond {
    /// A table's change since this ripple last read it in a run that was committed.
    ///
    /// It is [the whole table](Change::is_full) at the first read, after an overwrite, and if the changes have expired or are
    /// over a quarter of the memory limit. A pond's transactions count as one ripple. The run may not then write the table.
    ///
    /// It fails as [`read_table`](Self::read_table) does.
    pub async fn read_delta(&self, reference: &str) -> Result<Change> {
        let read = async {
            let input = self.run.follow(&self.see(reference)?).await?;
            let ripple = self.run.ripple.as_ref().map_or("", |ripple| &ripple.name);
            let reader = serde_json::json!([ripple, input.home.name(), input.name]).to_string();
            self.run.footprint().add(&reader);
            let changes = match self.run.base.reads.get(&reader) {
                Some(since) => input.changes(&self.run.engine.storage, *since).await?.ok(),
                None => None,
            };
            let (io, columns) = (self.run.io(), Vec::from_iter(0..input.table.layout.visible().fields().len()));
            let change = match changes {
                Some(changes) => match self.run.engine.workers.run(async move { io.changes(&changes, &columns).await }).await {
                    Err(error) if error.kind() == ErrorKind::Limit => None,
                    change => Some(change?),
                },
                None => None,
            };
            let mut staged = self.run.staged()?;
            staged.state.reads.insert(reader, input.table.position());
            staged.consulted.insert(input.origin());
            let position = input.table.position();
            Ok(Change::new(&self.run.engine.storage, self.run.session(), Some(input.table), position, change))
        };
        self.noting(read.await)
    }
}

/// The net change to a table, from [`Pond::read_delta`] or [`Catchment::watch`](crate::Catchment::watch).
///
/// Expanding its rows is a `limit` error if their weights stand for over ten million copies.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// for (units, is_full) in [(5, true), (4, false)] {
///     catchment.transaction("shop", move |pond| async move {
///         pond.upsert("stock", pond.sql(&format!("SELECT 1 AS id, {units} AS units")).await?).pk("id").await?;
///         let change = pond.read_delta("stock").await?;
///         assert_eq!(change.is_full(), is_full);
///         assert_eq!(change.upserts()?.count().await?, 1);
///         Ok(())
///     }).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Change({position}, is_full: {})", self.is_full())]
pub struct Change {
    storage: Arc<Storage>,
    session: Box<SessionState>,
    /// `None` if the table was dropped before the watch began, so that not even its columns are known.
    table: Option<Arc<Table>>,
    position: Position,
    /// `None` stands for the whole table.
    change: Option<ZSet>,
}

impl Change {
    /// If `position` is that of an absent table, a full change has no rows.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        session: SessionState,
        table: Option<Arc<Table>>,
        position: Position,
        change: Option<ZSet>,
    ) -> Self {
        Self { storage: storage.clone(), session: session.into(), table, position, change }
    }

    /// The table's position after this change.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether this is the whole table, so that whatever was built from earlier reads has to start again.
    pub fn is_full(&self) -> bool {
        self.change.is_none()
    }

    /// The table's columns, and each row's weight in `_duckstring_d`. An update is the old row at -1 and the new at +1.
    pub fn zset(&self) -> Result<DataFrame> {
        match &self.change {
            Some(change) => self.frame(change.to_batch()?),
            None => Ok(self.upserts()?.with_column(WEIGHT, lit(1i64))?),
        }
    }

    /// The rows that were added, and the new images of those that were updated.
    pub fn upserts(&self) -> Result<DataFrame> {
        match (&self.change, self.table.as_ref().filter(|_| !self.position.is_absent())) {
            (Some(change), _) => self.frame(change.expand(1)?),
            (None, Some(table)) => frame((*self.session).clone(), Scanner::provider(&self.storage, table)),
            (None, None) => self.frame(RecordBatch::new_empty(self.columns())),
        }
    }

    /// The keys that are gone. For a table without a key, the rows that are gone.
    pub fn deletes(&self) -> Result<DataFrame> {
        let change = self.change.clone().unwrap_or_else(|| ZSet::empty(&self.columns()));
        let (retracted, added) = (change.expand(-1)?, change.expand(1)?);
        let Some(key) = self.table.as_ref().and_then(|table| table.layout.key.as_ref()) else { return self.frame(retracted) };
        let is_back =
            KeySet::new(&columns_at(&added, key), added.num_rows())?.find(&columns_at(&retracted, key), retracted.num_rows())?;
        self.frame(take_rows(&retracted.project(key)?, (0..is_back.len() as u32).filter(|&row| is_back[row as usize].is_none()))?)
    }

    fn columns(&self) -> SchemaRef {
        self.table.as_ref().map_or_else(|| Arc::new(Schema::empty()), |table| table.layout.visible())
    }

    fn frame(&self, rows: RecordBatch) -> Result<DataFrame> {
        frame((*self.session).clone(), Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
    }
}
