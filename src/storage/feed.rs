//! Reads a table's change since an earlier position, from its change feed.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::io::Io;
use super::log::Line;
use super::read::Reader;
use super::table::{File, Holds, Layout, Position, Table, Tally, Version};
use super::write::FileWriter;
use crate::error::{Result, error};
use crate::zset::{KeySet, ZSet, batch, columns_at};

/// How a row of a change file came or went, in Delta's words.
pub(super) fn change_type(added: bool, is_update: bool) -> &'static str {
    match (added, is_update) {
        (true, false) => "insert",
        (true, true) => "update_postimage",
        (false, false) => "delete",
        (false, true) => "update_preimage",
    }
}

pub(super) fn change_schema(schema: &Schema) -> SchemaRef {
    let change_type = Arc::new(Field::new("_change_type", DataType::Utf8, true));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([change_type]).collect::<Vec<_>>()))
}

/// Rows as a change file holds them.
pub(super) fn change_rows(schema: &SchemaRef, rows: &RecordBatch, added: bool, updates: &[bool]) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    columns.push(Arc::new(StringArray::from_iter_values(updates.iter().map(|&is_update| change_type(added, is_update)))));
    batch(schema, columns, rows.num_rows())
}

/// The versions of a table since some position.
pub(crate) struct Changes {
    table: Arc<Table>,
    versions: Vec<Arc<Version>>,
}

impl Line {
    /// `None` if no change leads from `since` to the table: it was rewritten, recreated or restored.
    pub(crate) async fn changes(&self, name: &str, table: &Arc<Table>, since: Position) -> Result<Option<Changes>> {
        let (mut versions, mut position) = (Vec::new(), table.position());
        while position != since {
            if position.generation != since.generation || position.run <= since.run {
                return Ok(None);
            }
            let version = if versions.is_empty() { table.version.clone() } else { self.version(name, position).await? };
            let Some(previous) = version.previous else { return Ok(None) };
            versions.push(version);
            position = previous;
        }
        Ok(Some(Changes { table: table.clone(), versions }))
    }
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    /// Whether more than `share` of the table changed: changed keys, over the larger of the old and new row counts.
    pub(crate) async fn exceed(&self, io: &Io, share: f64) -> Result<bool> {
        let total = self.versions.iter().fold(Tally::default(), |total, version| total + version.tally);
        let rows = self.table.rows();
        let rows = rows.max((rows + total.retracted).saturating_sub(total.added));
        let too_many = |keys: u64| keys as f64 / rows.max(1) as f64 > share;
        if share >= 1.0 || !too_many(total.keys) {
            return Ok(false);
        }
        // Other versions can undo at most as many keys as they changed. Only a close call needs the rows.
        let largest = self.versions.iter().filter(|version| version.writes == 1).map(|version| version.tally.keys).max();
        if too_many((2 * largest.unwrap_or(0)).saturating_sub(total.keys)) {
            return Ok(true);
        }
        let change = self.read(io, &self.table.layout.columns()).await?;
        Ok(too_many(tally(&self.table.layout, &change)?.keys))
    }

    /// The consolidated change of some columns.
    pub(crate) async fn read(&self, io: &Io, columns: &[usize]) -> Result<ZSet> {
        let files: Vec<_> = self.versions.iter().flat_map(|version| version.feed.iter().copied()).collect();
        io.read_feed(&self.table.layout, &files, columns).await
    }
}

fn tally(layout: &Layout, change: &ZSet) -> Result<Tally> {
    let (added, retracted) = change.counts();
    let keys = match (&layout.key, layout.kind) {
        (Some(key), super::Kind::Merge) => KeySet::new(&columns_at(change.rows(), key), change.len())?.len() as u64,
        _ => added.max(retracted),
    };
    Ok(Tally { added, retracted, keys })
}

impl Io {
    async fn read_feed(&self, layout: &Arc<Layout>, files: &[File], columns: &[usize]) -> Result<ZSet> {
        let schema = Arc::new(layout.schema.project(columns)?);
        let with_change_type = [columns, &[layout.schema.fields().len()]].concat();
        let mut terms = Vec::new();
        for &file in files {
            let (reader, rows) = (Reader::new(&self.storage, layout, file), file.rows as usize);
            self.count_read(rows);
            if file.holds == Holds::Rows {
                terms.push(ZSet::uniform(batch(&schema, reader.columns(columns).await?, rows)?, 1));
                continue;
            }
            let mut arrays = reader.columns(&with_change_type).await?;
            let types = arrays.pop().and_then(|types| types.as_string_opt::<i32>().cloned());
            let types = types.ok_or_else(|| error!(Corrupt, "{} is not a change file", reader.path()))?;
            let adds = [Some(change_type(true, false)), Some(change_type(true, true))];
            terms.push(ZSet::new(
                batch(&schema, arrays, rows)?,
                types.iter().map(|kind| if adds.contains(&kind) { 1 } else { -1 }),
            ));
        }
        ZSet::sum(&schema, &terms)
    }

    /// Folds the feeds of a run's several writes into their net change. `None` if they cancel out.
    pub(crate) async fn settle(&self, table: &Arc<Table>) -> Result<Option<Arc<Table>>> {
        let (layout, version) = (&table.layout, &table.version);
        if version.writes < 2 || version.feed.iter().all(|file| file.holds == Holds::Rows) {
            return Ok(Some(table.clone()));
        }
        let change = self.read_feed(layout, &version.feed, &layout.columns()).await?;
        if change.is_empty() && version.previous.is_some() {
            return Ok(None);
        }
        let (schema, mut writer) = (change_schema(&layout.schema), FileWriter::new(self, layout, Holds::Changes));
        for (rows, others, added) in
            [(change.expand(-1)?, change.expand(1)?, false), (change.expand(1)?, change.expand(-1)?, true)]
        {
            let identity = layout.identity();
            let others = KeySet::new(&columns_at(&others, &identity), others.num_rows())?;
            let updates: Vec<_> =
                others.find(&columns_at(&rows, &identity), rows.num_rows())?.iter().map(Option::is_some).collect();
            writer.push(change_rows(&schema, &rows, added, &updates)?).await?;
        }
        let feed = writer.finish().await?.iter().map(|file| file.file).collect();
        let version = Arc::new(Version { feed, tally: tally(layout, &change)?, writes: 1, ..(**version).clone() });
        Ok(Some(Arc::new(Table { version, ..(**table).clone() })))
    }
}
