//! One write to one table: the steps that all kinds of write share.

use std::sync::Arc;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use futures::StreamExt;

use super::Run;
use super::companions::Companion;
use crate::error::{Result, fail};
use crate::storage::{Batches, Edited, Io, Kind, Options, Shape, Table, Unmatched, conform, is_lossless, position_of};
use crate::zset::batch;

pub(super) struct Writing {
    pub(super) run: Arc<Run>,
    pub(super) io: Io,
    pub(super) name: String,
    pub(super) old: Option<Arc<Table>>,
}

/// What a write leaves.
pub(super) struct Outcome {
    pub(super) edited: Edited,
    /// Those in which the write has a say. `None` drops one.
    pub(super) companions: Vec<(Companion, Option<Arc<Table>>)>,
    pub(super) warnings: Vec<String>,
}

impl From<Edited> for Outcome {
    fn from(edited: Edited) -> Self {
        Self { edited, companions: vec![], warnings: vec![] }
    }
}

impl Writing {
    pub(super) fn new(run: &Arc<Run>, name: &str) -> Result<Self> {
        Ok(Self { run: run.clone(), io: run.io(), name: name.to_owned(), old: run.staged()?.state.tables.get(name).cloned() })
    }

    pub(super) fn fresh(&self, shape: Shape) -> Result<Arc<Table>> {
        self.run.fresh_table(&self.name, shape, &self.io)
    }

    /// Makes the rows the whole of a merge table. Under another schema, that is a rewrite.
    pub(super) async fn merge(&self, shape: Shape, batches: Batches) -> Result<Edited> {
        match self.old.as_ref().filter(|old| old.layout.kind == Kind::Merge && *old.schema() == shape.schema) {
            Some(old) => self.io.reconcile(old, shape.key, batches, Unmatched::Removed).await,
            None => {
                let (key, empty) = (shape.key.clone(), self.fresh(shape)?);
                self.in_place_of_old(self.io.reconcile(&empty, key, batches, Unmatched::Removed).await?).await
            }
        }
    }

    pub(super) async fn in_place_of_old(&self, new: Edited) -> Result<Edited> {
        match &self.old {
            Some(old) => self.io.supersede(old, new.table).await,
            None => Ok(new),
        }
    }

    /// The rows that an append table has so far, in this shape. A new column is NULL in them.
    pub(super) async fn history(&self, shape: Shape) -> Result<Arc<Table>> {
        let Some(old) = self.old.as_ref().filter(|old| old.layout.kind == Kind::Append) else { return self.fresh(shape) };
        if *old.schema() == shape.schema {
            return Ok(Arc::new(old.with_key(shape.key)));
        }
        for field in old.schema().fields() {
            let new = position_of(&shape.schema, field.name()).map(|column| shape.schema.field(column).data_type());
            if !new.is_some_and(|new| is_lossless(field.data_type(), new)) {
                let column = format!("{} ({})", field.name(), field.data_type());
                fail!(
                    Plan,
                    "its rows so far have the column {column}, which the new columns cannot hold; rebuild it to discard them"
                );
            }
        }
        let schema = shape.schema.clone();
        let sources =
            Vec::from_iter(schema.fields().iter().map(|field| position_of(old.schema(), field.name()).unwrap_or(usize::MAX)));
        let widen = move |rows: RecordBatch| conform(&rows, &sources, &schema);
        Ok(self.io.append(&self.fresh(shape)?, self.io.stream(old).map(move |rows| widen(rows?)).boxed()).await?.table)
    }

    /// Adds the run's `f` to each row.
    pub(super) fn stamped(&self, table: &Table, batches: Batches) -> Batches {
        let (f, schema) = (self.io.f, table.schema().clone());
        let add_stamp = move |rows: RecordBatch| {
            let stamps = TimestampMicrosecondArray::from_value(f, rows.num_rows()).with_timezone("UTC");
            batch(&schema, [rows.columns(), &[Arc::new(stamps)]].concat(), rows.num_rows())
        };
        batches.map(move |rows| add_stamp(rows?)).boxed()
    }

    /// Gives the written table its options, by a rewrite if need be, lets its old rows expire, and checks its conditions.
    pub(super) async fn finish(&self, edited: Edited, options: &Options) -> Result<Edited> {
        self.finish_knowing(edited, options, &[]).await
    }

    pub(super) async fn finish_knowing(
        &self,
        Edited { table, tally }: Edited,
        options: &Options,
        proved: &[String],
    ) -> Result<Edited> {
        let table = match table.with_options(options) {
            Some(table) => Arc::new(table),
            None => {
                let shape = Shape { options: options.clone(), ..table.layout.shape() };
                self.io.append(&self.fresh(shape)?, self.io.stream(&table)).await?.table
            }
        };
        if table.layout.kind == Kind::Append && options.retain_t.is_some() {
            self.run.shared.clock.note_read();
        }
        let expired = self.io.expire(table).await?;
        let edited = Edited { table: expired.table, tally: tally + expired.tally };
        if !options.conditions.is_empty() {
            Box::pin(self.uphold(&edited, proved)).await?;
        }
        Ok(edited)
    }
}
