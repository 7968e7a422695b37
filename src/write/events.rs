//! An upsert of change events, and the side tables that hold its deleted keys and its nanoseconds.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};

use super::{TableWrite, WriteOutcome, positions};
use crate::arguments::Expression;
use crate::error::{Result, fail};
use crate::options::{Options, StoredOptions};
use crate::run::SideTable;
use crate::storage::{Batches, ChangeEvents, Layout, Table, apply_events, has_clock};
use crate::zset::nullable;

impl TableWrite {
    /// `schema` is that of the incoming rows.
    pub(super) async fn apply_events(
        &self,
        table: &Arc<Table>,
        options: &StoredOptions,
        stated: &Options,
        schema: &SchemaRef,
        rows: Batches,
    ) -> Result<WriteOutcome> {
        let (key, dated_by) = (table.layout.identity(), positions("latest_by", &options.latest_by, table.schema())?);
        let predicate = stated.delete_when.clone().or(options.delete_when.clone().map(Expression::from));
        let predicate = predicate.map(|predicate| self.predicate(table, &predicate)).transpose();
        let predicate = predicate.map_err(|error| error.within("delete_when"))?;
        if predicate.as_ref().is_some_and(|predicate| !predicate.is_repeatable) {
            fail!(Plan, "delete_when has to be deterministic, so it cannot call a function such as now()");
        }
        let deletes = |rows: &RecordBatch| {
            predicate.as_ref().map_or(Ok(vec![false; rows.num_rows()]), |predicate| predicate.tree.holds(rows))
        };
        let named = |role: &str, columns: &[usize]| {
            let fields = columns.iter().map(|&column| table.schema().field(column));
            Vec::from_iter(fields.map(|field| (format!("{role} {}", field.name()), field.data_type())))
        };
        let dates = [named("key", &key), named("latest_by", &dated_by)].concat();
        let finer = named("nanoseconds", &dated_by).into_iter().filter(|(_, data_type)| has_clock(data_type));
        let with_finer = nullable(dates.iter().cloned().chain(finer.map(|(name, _)| (name, &DataType::Int16))));
        let deleted = &self.so_far(SideTable::Deleted, key.len(), nullable(dates), stated.reset_options == Some(true)).await?;
        let nanoseconds = &self.so_far(SideTable::Nanoseconds, key.len(), with_finer, true).await?;
        let events = ChangeEvents { schema, table, key: &key, dated_by: &dated_by, deletes: &deletes, deleted, nanoseconds };
        let (edited, [deleted, nanoseconds]) = apply_events(&self.io, events, rows).await?;
        let side_tables = vec![(SideTable::Deleted, Some(deleted)), (SideTable::Nanoseconds, Some(nanoseconds))];
        Ok(WriteOutcome { side_tables, ..edited.into() })
    }

    /// The side table in `schema`, keyed by its first `key_len` columns. Other stored columns fail, unless `forgets` empties it.
    async fn so_far(&self, side_table: SideTable, key_len: usize, schema: SchemaRef, forgets: bool) -> Result<Arc<Table>> {
        let empty = Layout::hidden(&self.run.line.folder, Some((0..key_len).collect()), schema.clone());
        let names = |layout: &Layout| Vec::from_iter(layout.schema.fields().iter().map(|field| field.name().clone()));
        match self.side_table(side_table)? {
            Some(old) if *old.schema() == schema => Ok(old),
            Some(old) if names(&old.layout) == names(&empty) => self.copy_of(&old, empty).await,
            Some(old) if !forgets => {
                fail!(Plan, "it remembers its deleted keys as ({}); reset_options forgets them", names(&old.layout).join(", "))
            }
            _ => Ok(Arc::new(Table::create(empty, &self.io))),
        }
    }
}
