//! An upsert of change events, and the hidden table of the keys that they have deleted.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::StreamExt;

use super::Choices;
use super::key::positions;
use super::staging::state_table;
use super::writing::{Outcome, Writing};
use crate::definition::Expression;
use crate::error::{Result, fail};
use crate::storage::{Batches, Events, Layout, Options, Table, conform};
use crate::zset::nullable;

/// The name of the hidden table that holds a table's deleted keys.
pub(super) fn deleted_keys(table: &str) -> String {
    state_table(table, "deleted")
}

impl Writing {
    pub(super) async fn apply_events(
        &self,
        table: &Arc<Table>,
        options: &Options,
        choices: &Choices,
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
        let deleted = self.deleted_so_far(table, &key, &dated_by, choices.reset_options).await?;
        let (edited, deleted) = self
            .io
            .apply_events(table, Events { key: &key, dated_by: &dated_by, deletes: &deletes, deleted: &deleted }, rows)
            .await?;
        Ok(Outcome { edited, deleted: Some(deleted) })
    }

    async fn deleted_so_far(&self, table: &Table, key: &[usize], dated_by: &[usize], forgets: bool) -> Result<Arc<Table>> {
        let fields = [("key", key), ("latest_by", dated_by)].into_iter().flat_map(|(role, columns)| {
            columns
                .iter()
                .map(|&column| table.schema().field(column))
                .map(move |field| (format!("{role} {}", field.name()), field.data_type()))
        });
        let (schema, old) = (nullable(fields), self.run.staged()?.state.tables.get(&deleted_keys(&self.name)).cloned());
        let empty = Layout::hidden(&self.run.line.folder, Some((0..key.len()).collect()), schema.clone());
        let names = |layout: &Layout| Vec::from_iter(layout.schema.fields().iter().map(|field| field.name().clone()));
        match old {
            Some(old) if *old.schema() == schema => Ok(old),
            Some(old) if names(&old.layout) == names(&empty) => self.copy_of(&old, empty).await,
            Some(old) if !forgets => {
                fail!(Plan, "it remembers its deleted keys as ({}); reset_options forgets them", names(&old.layout).join(", "))
            }
            _ => Ok(Arc::new(Table::create(empty, &self.io))),
        }
    }

    /// A hidden table's rows in a new one, whose types may be wider.
    pub(super) async fn copy_of(&self, hidden: &Table, layout: Layout) -> Result<Arc<Table>> {
        let (columns, schema) = (layout.columns(), layout.schema.clone());
        let rows = self.io.stream(hidden).map(move |rows| conform(&rows?, &columns, &schema)).boxed();
        Ok(self.io.append(&Arc::new(Table::create(layout, &self.io)), rows).await?.table)
    }
}
