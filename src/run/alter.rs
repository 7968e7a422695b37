//! SQL's `INSERT`, `UPDATE` and `DELETE`. They take a table of any kind, and leave its kind, key and schema as they are.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{Alteration, assign};

use super::pins::find_table;
use super::writing::Writing;
use super::{Destination, Rows, Run, WriteReport};
use crate::error::{Error, Result, error, fail};
use crate::storage::{Batches, Edited, Kind, Retractions, Table, conform, one_batch, position_of};
use crate::zset::ZSet;

impl Run {
    /// `rows` is awaited once no other write of this run can come between.
    #[tracing::instrument(skip_all, fields(table))]
    pub(crate) async fn alter(
        self: &Arc<Self>,
        table: &str,
        alteration: Alteration,
        rows: BoxFuture<'static, Result<DataFrame>>,
    ) -> Result<WriteReport> {
        let alter = |writing: Writing| async move {
            let table = find_table(&writing.run.line.pond, &writing.run.staged()?.state, &writing.name)?;
            let ((incoming, rows), schema) =
                (Rows::from(rows.await?).open(Destination::default()).await?, table.layout.visible());
            let edited = match alteration {
                Alteration::Insert(columns) => {
                    let (sources, given) = (sources(&schema, &columns)?, incoming.fields().len());
                    let wanted = sources.iter().flatten().count();
                    if given != wanted {
                        fail!(Plan, "the rows have {given} values, for {wanted} columns");
                    }
                    writing.insert(&table, rows.map(move |rows| assigned(&rows?, &sources, &schema)).boxed()).await?
                }
                Alteration::Update(columns) => writing.update(&table, &columns, rows).await?,
                Alteration::Delete => {
                    let columns = table.layout.visible_columns();
                    writing.io.remove(&table, rows.map(move |rows| conform(&rows?, &columns, &schema)).boxed()).await?
                }
            };
            writing.finish(edited, &table.layout.options).await
        };
        self.edit(table, alter).await
    }
}

impl Writing {
    async fn insert(&self, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
        self.add(table, if table.layout.kind == Kind::Append { self.stamped(table, rows) } else { rows }, true).await
    }

    async fn update(&self, table: &Arc<Table>, columns: &[String], mut rows: Batches) -> Result<Edited> {
        let (schema, stored) = (table.layout.visible(), table.layout.visible_columns());
        let set = sources(&schema, columns)?.into_iter().enumerate();
        let sources: Vec<_> = set.map(|(column, value)| Some(value.map_or(column, |value| stored.len() + value))).collect();
        let (mut terms, mut bytes) = (Vec::new(), 0);
        while let Some(rows) = rows.try_next().await? {
            for (image, weight) in [(conform(&rows, &stored, &schema)?, -1), (assigned(&rows, &sources, &schema)?, 1)] {
                terms.push(ZSet::uniform(image, weight));
                bytes += terms[terms.len() - 1].bytes();
            }
            self.io.admit(bytes)?;
        }
        let change = ZSet::sum(&schema, &terms)?;
        if table.layout.kind == Kind::Merge {
            return self.io.apply(table, &change, Retractions::Derived).await;
        }
        let less = self.io.retract(table, &change).await?;
        let more = self.insert(&less.table, one_batch(change.expand(1)?)).await?;
        Ok(Edited { table: more.table, tally: less.tally + more.tally })
    }
}

/// Where each stored column is among some that a statement names. Naming none is naming all.
fn sources(stored: &Schema, named: &[String]) -> Result<Vec<Option<usize>>> {
    let mut sources: Vec<_> = (0..stored.fields().len()).map(|column| named.is_empty().then_some(column)).collect();
    for (source, name) in named.iter().enumerate() {
        let column = position_of(stored, name).ok_or_else(|| error!(Plan, "the table has no column {name}"))?;
        if sources[column].replace(source).is_some() {
            fail!(Plan, "the statement names the column {name} twice");
        }
    }
    Ok(sources)
}

/// As [`conform`], but a column with no source is NULL, text is read as its column's type, and a number is rounded to it.
fn assigned(rows: &RecordBatch, sources: &[Option<usize>], schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (source, field) in sources.iter().zip(schema.fields()) {
        let column = match source.map(|source| rows.column(source)) {
            None => new_null_array(field.data_type(), rows.num_rows()),
            Some(values) => assign(values, field.data_type())
                .map_err(|error| Error::from(error).within(format_args!("column {}", field.name())))?,
        };
        columns.push((field.name(), column));
    }
    conform(&RecordBatch::try_from_iter(columns)?, &Vec::from_iter(0..sources.len()), schema)
}
