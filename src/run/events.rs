//! An upsert of change events, and the hidden tables that remember what its table cannot.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};

use super::Choices;
use super::companions::Companion;
use super::key::positions;
use super::writing::{Outcome, Writing};
use crate::definition::Expression;
use crate::error::{Result, fail};
use crate::storage::{Batches, Events, Layout, Options, Table, has_clock};
use crate::zset::nullable;

impl Writing {
    /// `schema` is that of the rows.
    pub(super) async fn apply_events(
        &self,
        table: &Arc<Table>,
        options: &Options,
        choices: &Choices,
        schema: &SchemaRef,
        rows: Batches,
    ) -> Result<Outcome> {
        let (key, dated_by) = (table.layout.identity(), positions("latest_by", &options.latest_by, table.schema())?);
        let predicate = choices.delete_when.clone().or(options.delete_when.clone().map(Expression::from));
        let predicate = predicate.map(|predicate| self.predicate(table, &predicate)).transpose();
        let predicate = predicate.map_err(|error| error.within("delete_when"))?;
        if predicate.as_ref().is_some_and(|predicate| !predicate.is_repeatable) {
            fail!(Plan, "delete_when has to say the same of a row on every run, so it cannot call a function such as now()");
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
        let deleted = &self.so_far(Companion::Deleted, key.len(), nullable(dates), choices.reset_options).await?;
        let nanoseconds = &self.so_far(Companion::Nanoseconds, key.len(), with_finer, true).await?;
        let events = Events { schema, table, key: &key, dated_by: &dated_by, deletes: &deletes, deleted, nanoseconds };
        let (edited, [deleted, nanoseconds]) = self.io.apply_events(events, rows).await?;
        let companions = vec![(Companion::Deleted, Some(deleted)), (Companion::Nanoseconds, Some(nanoseconds))];
        Ok(Outcome { companions, ..edited.into() })
    }

    /// One whose first columns are its key. `forgets` gives up its rows if they have other columns.
    async fn so_far(&self, companion: Companion, key_len: usize, schema: SchemaRef, forgets: bool) -> Result<Arc<Table>> {
        let empty = Layout::hidden(&self.run.line.folder, Some((0..key_len).collect()), schema.clone());
        let names = |layout: &Layout| Vec::from_iter(layout.schema.fields().iter().map(|field| field.name().clone()));
        match self.companion(companion)? {
            Some(old) if *old.schema() == schema => Ok(old),
            Some(old) if names(&old.layout) == names(&empty) => self.copy_of(&old, empty).await,
            Some(old) if !forgets => {
                fail!(Plan, "it remembers its deleted keys as ({}); reset_options forgets them", names(&old.layout).join(", "))
            }
            _ => Ok(Arc::new(Table::create(empty, &self.io))),
        }
    }
}
