//! The two writes of a replica: a copy of the server's table, and the changes that the server has logged, in their order.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::{ColumnDefinition, TableChange};

use super::{Reshaping, TableKey, TableWrite, edit_own, reshape};
use crate::error::{Error, ErrorKind, Result, error};
use crate::run::{Run, WriteReport, find_table};
use crate::storage::{Batches, Edited, Kind, RESERVED, Retractions, Shape, Table, Unmatched, reconcile};
use crate::zset::{KeySet, ZSet, batch, bytes_of, columns_at, concat, show_row};

/// The schema of logged changes: the table's columns, whether the row is added, and a flag for each column that it leaves as it was.
///
/// An update is a removal and then an addition. Of a table with a key, a removal has only that key, and an addition may have flags.
pub(crate) fn logged_schema(columns: &Schema) -> SchemaRef {
    let own = [("is_added", DataType::Boolean), ("unchanged", DataType::Binary)];
    let own = own.map(|(name, data_type)| Arc::new(Field::new(format!("{RESERVED}{name}"), data_type, true)));
    Arc::new(Schema::new(Vec::from_iter(columns.fields().iter().cloned().chain(own))))
}

/// Makes a table hold just these rows, and writes only the difference.
pub(crate) async fn write_copy(
    run: &Arc<Run>,
    name: &str,
    schema: SchemaRef,
    key: TableKey,
    rows: Batches,
) -> Result<WriteReport> {
    let old = run.staged()?.state.tables.get(name).cloned();
    if let Some(altered) = old.and_then(|old| altered(name, &old, &schema)) {
        reshape(run, altered).await?;
    }
    let shape = Shape::new(Kind::Merge, key, schema);
    edit_own(run, name, |write| async move { write.finish(write.merge(shape.clone(), rows.into()).await?, &shape.options).await })
        .await
}

/// The table with columns dropped and added, if that gives it this schema. Views of its other columns then go on from its changes.
fn altered(name: &str, old: &Table, schema: &Schema) -> Option<Reshaping> {
    let (kept, gone): (Vec<_>, Vec<_>) =
        old.schema().fields().iter().cloned().partition(|field| schema.fields()[..].contains(field));
    let added = schema.fields().strip_prefix(&kept[..]).filter(|added| !kept.is_empty() && added.len() + gone.len() > 0)?;
    let mut table = Reshaping::of(name, old);
    for field in gone {
        table.apply(TableChange::DropColumn(field.name().clone(), false)).ok()?;
    }
    for field in added {
        table
            .add_column(ColumnDefinition { name: field.name().clone(), data_type: field.data_type().clone(), default: None })
            .ok()?;
    }
    Some(table).filter(|_| old.layout.kind == Kind::Merge)
}

/// Applies changes in the [`logged_schema`]. No batch of them may end in the middle of an update.
pub(crate) async fn write_logged(run: &Arc<Run>, name: &str, is_truncated: bool, changes: Batches) -> Result<WriteReport> {
    let apply = move |write: TableWrite| async move {
        let table = find_table(&write.run.line.pond, &write.run.staged()?.state, &write.name)?;
        let emptied = match is_truncated {
            true => reconcile(&write.io, &table, table.layout.key.clone(), stream::empty().boxed(), Unmatched::Removed).await?,
            false => Edited::unchanged(&table),
        };
        let edited = match &table.layout.key {
            Some(key) => write.apply_in_order(&emptied.table, key, changes).await?,
            None => write.io.apply_all(&emptied.table, changes.map(|rows| weighed(&rows?)).boxed(), Retractions::Claimed).await?,
        };
        write.finish(Edited { table: edited.table, tally: emptied.tally + edited.tally }, &table.layout.options).await
    };
    edit_own(run, name, apply).await
}

fn weighed(changes: &RecordBatch) -> Result<ZSet> {
    let width = changes.num_columns() - 2;
    let weights = changes.column(width).as_boolean().values().iter().map(|is_added| if is_added { 1 } else { -1 });
    Ok(ZSet::new(changes.project(&Vec::from_iter(0..width))?, weights))
}

fn unchanged(changes: &RecordBatch, row: usize) -> &[u8] {
    changes.column(changes.num_columns() - 1).as_binary::<i32>().value(row)
}

/// Where a value is: 0 for the stored rows or 1 for the changes, and the row.
type Origin = (usize, usize);

/// A key's row so far.
#[derive(Clone)]
enum Image {
    Whole(Origin),
    ByColumn(Vec<Origin>),
}

impl Image {
    fn origin(&self, column: usize) -> Origin {
        match self {
            Self::Whole(origin) => *origin,
            Self::ByColumn(origins) => origins[column],
        }
    }
}

impl TableWrite {
    /// Takes the changes in steps that fit the memory limit, along with the stored rows that they name.
    async fn apply_in_order(&self, table: &Arc<Table>, key: &[usize], mut changes: Batches) -> Result<Edited> {
        let (mut edited, schema) = (Edited::unchanged(table), logged_schema(table.schema()));
        loop {
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while bytes < 2 * self.io.storage.pool.piece_bytes()
                && let Some(rows) = changes.try_next().await?
            {
                bytes += bytes_of(&rows);
                batches.push(rows);
            }
            if batches.is_empty() {
                return Ok(edited);
            }
            let mut steps = vec![concat(&schema, batches)?];
            while let Some(step) = steps.pop() {
                let (len, half) = (step.num_rows(), step.num_rows() / 2);
                match self.net_change(&edited.table, key, &step).await {
                    Err(error) if error.kind() == ErrorKind::Limit && len > 2 => {
                        let cut = half + usize::from(!unchanged(&step, half).is_empty());
                        steps.extend([step.slice(cut, len - cut), step.slice(0, cut)]);
                    }
                    change => {
                        let Edited { table, tally } = self.io.apply(&edited.table, &change?, Retractions::Derived).await?;
                        edited = Edited { table, tally: edited.tally + tally };
                    }
                }
            }
        }
    }

    /// Plays the changes over the stored rows of their keys.
    async fn net_change(&self, table: &Table, key: &[usize], changes: &RecordBatch) -> Result<ZSet> {
        let (columns, rows) = (table.layout.columns(), weighed(changes)?);
        let (keys, numbers) = KeySet::group(&columns_at(changes, key), changes.num_rows())?;
        let found = self.io.lookup(table, key, &keys, &columns, None).await?;
        let (mut images, mut removed) = (vec![None; keys.len()], None);
        found.keys.iter().enumerate().for_each(|(row, &number)| images[number as usize] = Some(Image::Whole((0, row))));
        let differs = |row, how| -> Error { error!(Data, "the server {how} the key {}", show_row(changes, key, row)) };
        for (row, (&number, &weight)) in numbers.iter().zip(rows.weights()).enumerate() {
            let image = &mut images[number as usize];
            if weight < 0 {
                removed = Some(image.take().ok_or_else(|| differs(row, "has changed a row that the replica lacks, with"))?);
                continue;
            }
            let new = match (unchanged(changes, row), removed.take()) {
                (flags @ [_, ..], Some(old)) => Image::ByColumn(Vec::from_iter(
                    flags.iter().enumerate().map(|(column, &is_kept)| if is_kept > 0 { old.origin(column) } else { (1, row) }),
                )),
                _ => Image::Whole((1, row)),
            };
            if image.replace(new).is_some() {
                return Err(differs(row, "has added a row, though the replica already holds"));
            }
        }
        let images = Vec::from_iter(images.into_iter().flatten());
        let column = |&column: &usize| {
            let sources: [&dyn Array; 2] = [found.rows.column(column), changes.column(column)];
            Ok(interleave(&sources, &Vec::from_iter(images.iter().map(|image| image.origin(column))))?)
        };
        let new = batch(table.schema(), columns.iter().map(column).collect::<Result<_>>()?, images.len())?;
        ZSet::together(table.schema(), &[ZSet::uniform(found.rows, -1), ZSet::uniform(new, 1)])
    }
}
