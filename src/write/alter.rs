//! SQL's `INSERT`, `UPDATE` and `DELETE`. They take a table of any kind, and leave its kind, key and columns as they are, but for
//! giving a first type to a column that has none.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{Alteration, assign};

use super::growth::{Columns, grown_by_values};
use super::{Destination, Growth, Incoming, Rows, TableWrite, columns_of, edit};
use crate::error::{Error, Result, error, fail};
use crate::options::StoredOptions;
use crate::run::{Run, WriteReport, find_table};
use crate::storage::{Batches, Edited, Kind, Retractions, Table, conform, position_of, remove_rows, retract, with_stamp};
use crate::structs::PLACES;
use crate::zset::{ZSet, naming_row, with_leaves};

/// `rows` is awaited only once this write holds the table's lock, so no other write of the run can come between.
#[tracing::instrument(skip_all, fields(table))]
pub(crate) async fn alter(
    run: &Arc<Run>,
    table: &str,
    alteration: Alteration,
    rows: BoxFuture<'static, Result<DataFrame>>,
) -> Result<WriteReport> {
    let alter = |write: TableWrite| async move {
        let table = find_table(&write.run.line.pond, &write.run.staged()?.state, &write.name)?;
        let (Incoming { schema: incoming, .. }, rows) = Rows::from(rows.await?).open(Destination::default(), &write.io).await?;
        let (visible, given) = (table.layout.visible(), incoming.fields().len());
        let sources = match &alteration {
            Alteration::Insert(columns) => sources(&visible, columns)?,
            // Each row has the stored columns, and then the new values.
            Alteration::Update(columns) => {
                sources(&visible, columns)?.into_iter().map(|value| Some(visible.fields().len() + value?)).collect()
            }
            Alteration::Delete => vec![None; visible.fields().len()],
        };
        let wanted = sources.iter().flatten().count();
        if matches!(alteration, Alteration::Insert(_)) && given != wanted {
            fail!(Plan, "the rows have {given} values, for {wanted} columns");
        }
        let columns = with_first_types(&table, &sources, &incoming)?;
        let (schema, mut shape) = (columns.schema.clone(), table.layout.shape());
        shape.schema = if shape.kind == Kind::Append { with_stamp(&schema) } else { schema.clone() };
        let table = write.old_or_new(shape).await?;
        let edited = match alteration {
            Alteration::Insert(_) => {
                let key = table.layout.key.clone().unwrap_or_default();
                let rows = rows.map(move |rows| assigned(&rows?, &sources, &schema, &key));
                write.insert(&table, rows.inspect_ok(columns.watcher()).boxed()).await?
            }
            Alteration::Update(_) => write.update(&table, &sources, rows, columns.watcher()).await?,
            Alteration::Delete => {
                let columns = table.layout.visible_columns();
                remove_rows(&write.io, &table, rows.map(move |rows| conform(&rows?, &columns, &schema)).boxed()).await?
            }
        };
        let edited = write.finish(edited, &StoredOptions { untyped: columns.untyped(), ..table.layout.options.clone() }).await?;
        write.accept_first_types(&columns.schema).map(|()| edited)
    };
    edit(run, table, alter).await
}

impl TableWrite {
    async fn insert(&self, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
        self.add(table, if table.layout.kind == Kind::Append { self.stamped(table, rows) } else { rows }, true).await
    }

    async fn update(
        &self,
        table: &Arc<Table>,
        set: &[Option<usize>],
        rows: Batches,
        watch: impl Fn(&RecordBatch) + Send + 'static,
    ) -> Result<Edited> {
        let (schema, stored) = (table.layout.visible(), table.layout.visible_columns());
        let sources = Vec::from_iter(set.iter().enumerate().map(|(column, value)| value.or(Some(column))));
        let key = table.layout.key.clone().unwrap_or_default();
        let both_images = move |rows: RecordBatch| {
            let new = assigned(&rows, &sources, &schema, &key).inspect(&watch)?;
            ZSet::between(conform(&rows, &stored, &schema)?, new)
        };
        let terms = rows.map(move |rows| both_images(rows?)).boxed();
        if table.layout.kind == Kind::Merge {
            return self.io.apply_all(table, terms, Retractions::Derived).await;
        }
        let (less, added) = retract(&self.io, table, terms).await?;
        let more = self.insert(&less.table, added).await?;
        Ok(Edited { table: more.table, tally: less.tally + more.tally })
    }
}

/// A literal's decimal type has only its own digits, to which later values would be rounded. So a first decimal type is widened.
fn with_first_types(table: &Table, sources: &[Option<usize>], incoming: &Schema) -> Result<Columns> {
    let roomy = |leaf: &DataType| match leaf {
        DataType::Decimal128(_, places) => DataType::Decimal128(38, PLACES.max(*places)),
        other => other.clone(),
    };
    let field = |(old, source): (&FieldRef, &Option<usize>)| {
        let own = source
            .and_then(|source| incoming.fields().get(source))
            .map_or(DataType::Null, |own| with_leaves(own.data_type(), &roomy));
        Field::new(old.name(), grown_by_values(old.data_type(), &own, Growth::FirstTypes), true)
    };
    Columns::new(columns_of(&table.layout).fields().iter().zip(sources).map(field).collect())
}

/// For each stored column, its position among those that a statement names. An empty list names all, in order.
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
fn assigned(rows: &RecordBatch, sources: &[Option<usize>], schema: &SchemaRef, key: &[usize]) -> Result<RecordBatch> {
    let given = key.iter().filter_map(|&column| Some((schema.field(column).name(), rows.column(sources[column]?).clone())));
    let named = rows.schema_ref().fields().iter().map(|field| field.name()).zip(rows.columns().iter().cloned()).chain(given);
    let named = RecordBatch::try_from_iter(named)?;
    naming_row(&named, &Vec::from_iter(rows.num_columns()..named.num_columns()), |rows| converted(rows, sources, schema))
}

fn converted(rows: &RecordBatch, sources: &[Option<usize>], schema: &SchemaRef) -> Result<RecordBatch> {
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
