//! Reads a table's change since an earlier position, from its change feed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::in_slices;
use crate::error::{ErrorKind, Result, error, fail};
use crate::storage::outside::Pieces;
use crate::storage::write::FileWriter;
use crate::storage::{ChangeCounts, Holds, Io, Kind, Layout, Position, Reader, Table, Version};
use crate::task::cores;
use crate::zset::{KeySet, ZSet, batch, columns_at, concat};

/// The `_change_type` of a row in a Delta change file.
pub(super) fn change_type(added: bool, is_update: bool) -> &'static str {
    match (added, is_update) {
        (true, false) => "insert",
        (true, true) => "update_postimage",
        (false, false) => "delete",
        (false, true) => "update_preimage",
    }
}

pub(in crate::storage) fn change_type_field() -> FieldRef {
    Arc::new(Field::new("_change_type", DataType::Utf8, true))
}

pub(in crate::storage) fn change_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([change_type_field()]).collect::<Vec<_>>()))
}

/// Turns rows of a change file into a change. Their last column is `_change_type`, which gives the weights.
pub(in crate::storage) fn weighed(mut rows: RecordBatch) -> Result<ZSet> {
    let kinds = rows.remove_column(rows.num_columns() - 1);
    let weight = |kind: Option<&str>| match kind {
        Some("insert" | "update_postimage") => Ok(1),
        Some("delete" | "update_preimage") => Ok(-1),
        _ => Err(error!(Corrupt, "a row of a change file does not say whether it came or went")),
    };
    Ok(ZSet::new(rows, kinds.as_string::<i32>().iter().map(weight).collect::<Result<Vec<_>>>()?))
}

/// Rows as a change file holds them.
pub(in crate::storage) fn change_rows(
    schema: &SchemaRef,
    rows: &RecordBatch,
    added: bool,
    updates: &[bool],
) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    columns.push(Arc::new(StringArray::from_iter_values(updates.iter().map(|&is_update| change_type(added, is_update)))));
    batch(schema, columns, rows.num_rows())
}

/// A table, and its versions since some position.
#[derive(Clone)]
pub(crate) struct TableChanges {
    pub(crate) table: Arc<Table>,
    versions: Vec<Arc<Version>>,
    /// What the feed is read with: the table's layout, in which any column that the versions have altered is always NULL.
    pub(super) layout: Arc<Layout>,
    /// For an outside table, the change is in these, and `versions` is empty.
    pieces: Option<Pieces>,
    spares_expired: bool,
    /// If set, `read` returns this in place of the stored change.
    given: Option<Substitute>,
}

#[derive(Clone)]
enum Substitute {
    Nothing,
    /// One slice of the change, with all the columns. The table already has the later slices too, so it cannot be looked up.
    Slice(ZSet),
}

impl TableChanges {
    pub(in crate::storage) fn new(table: &Arc<Table>, versions: Vec<Arc<Version>>) -> Self {
        let altered = Vec::from_iter(versions.iter().flat_map(|version| &version.altered));
        let layout = if altered.is_empty() { table.layout.clone() } else { Arc::new(table.layout.blanking(&altered)) };
        Self { table: table.clone(), versions, layout, pieces: None, spares_expired: false, given: None }
    }

    /// Whether the change of a column can be read.
    pub(super) fn has_history_of(&self, column: usize) -> bool {
        self.layout.schema.field(column).name() == self.table.schema().field(column).name()
    }

    /// The time, in microseconds, of the earliest run whose change this holds.
    pub(crate) fn since(&self) -> Option<i64> {
        self.versions.last().map(|version| version.f)
    }

    pub(crate) fn none(table: &Arc<Table>) -> Self {
        Self::new(table, vec![])
    }

    /// The same input once its change has been applied: `read` gives nothing, but the spared rows remain.
    pub(crate) fn taken(&self) -> Self {
        Self { given: Some(Substitute::Nothing), ..self.clone() }
    }

    pub(crate) fn with_slice(&self, slice: ZSet) -> Self {
        Self { given: Some(Substitute::Slice(slice)), ..self.clone() }
    }

    /// A `limit` error if this is one slice of a change, since the table then has rows from slices that are yet to be applied.
    pub(crate) fn check_whole(&self) -> Result<()> {
        if let Some(Substitute::Slice(_)) = self.given {
            fail!(Limit, "a change that is taken in slices has to look up its own table");
        }
        Ok(())
    }

    /// How many rows the change's files hold.
    pub(crate) fn size(&self) -> u64 {
        let own = self.versions.iter().flat_map(|version| &version.feed).map(|file| u64::from(file.rows));
        own.sum::<u64>() + self.pieces.as_ref().map_or(0, Pieces::size)
    }

    /// The change of some columns in unconsolidated parts, each with the expired rows that it spares.
    pub(crate) fn terms(&self, io: &Io, columns: &[usize]) -> BoxStream<'static, Result<(ZSet, Option<RecordBatch>)>> {
        if let Some(pieces) = &self.pieces {
            return pieces.terms(columns).map_ok(|term| (term, None)).boxed();
        }
        let (feed, io) = (Vec::from_iter(self.feed(io)), io.clone());
        let (columns, at_once) = (Arc::<[usize]>::from(columns), 2 * cores());
        let cut = {
            let columns = columns.clone();
            move |(reader, expired_before): (Reader, Option<i64>)| {
                io.count_read(reader.file.rows as usize);
                let columns = columns.clone();
                async move {
                    let parts = reader.pieces(&columns).await?.into_iter();
                    Result::<_>::Ok(stream::iter(parts.map(move |rows| Ok((reader.clone(), rows, expired_before)))))
                }
            }
        };
        let read = move |(reader, rows, expired_before): (Reader, _, _)| {
            let columns = columns.clone();
            async move { reader.split_expired(&columns, rows, expired_before).await }
        };
        stream::iter(feed).map(cut).buffered(at_once).try_flatten().map_ok(read).try_buffered(at_once).boxed()
    }

    pub(in crate::storage) fn of_pieces(table: &Arc<Table>, pieces: Pieces) -> Self {
        Self { pieces: Some(pieces), ..Self::new(table, vec![]) }
    }

    /// Leaves the retractions of expired rows out of the change. Those rows are then [`spared`](Self::spared).
    pub(crate) fn sparing_expired(self) -> Self {
        Self { spares_expired: true, ..self }
    }

    /// Whether any expired row may be spared.
    pub(crate) fn spares_any(&self) -> bool {
        self.spares_expired && self.versions.iter().any(|version| version.expired_before.is_some())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.versions.is_empty() && self.pieces.as_ref().is_none_or(Pieces::is_empty)
    }

    /// The change of each version by itself, latest first, with the position that it leads to.
    pub(crate) fn apart(self) -> Vec<(Position, Self)> {
        self.versions.into_iter().map(|version| (version.position, Self::new(&self.table, vec![version]))).collect()
    }

    /// Whether more than `share` of the table changed: changed keys, over the larger of the old and new row counts.
    pub(crate) async fn exceed(&self, io: &Io, share: f64) -> Result<bool> {
        if let Some(pieces) = &self.pieces {
            return Box::pin(pieces.exceed(io, &self.table, share)).await;
        }
        let total = self.versions.iter().fold(ChangeCounts::default(), |total, version| total + version.tally);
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

    /// Whether at least about this many keys changed. Only many small runs, or another program's rewritten files, have to be read.
    pub(crate) async fn has_at_least(&self, io: &Io, keys: u64) -> Result<bool> {
        let is_one_write = |version: &Arc<Version>| version.tally.keys >= keys;
        if self.versions.iter().any(is_one_write) || self.pieces.as_ref().is_some_and(|pieces| pieces.stated() >= 2 * keys) {
            return Ok(true);
        }
        match self.exceed(io, (keys as f64 - 0.5) / self.table.rows().max(1) as f64).await {
            Err(error) if error.kind() == ErrorKind::Limit => Ok(true),
            outcome => outcome,
        }
    }

    /// The consolidated change of some columns.
    pub(crate) async fn read(&self, io: &Io, columns: &[usize]) -> Result<ZSet> {
        let schema = Arc::new(self.table.schema().project(columns)?);
        match (&self.given, &self.pieces) {
            (Some(Substitute::Nothing), _) => return Ok(ZSet::empty(&schema)),
            (Some(Substitute::Slice(slice)), _) => return slice.with_rows(slice.rows().project(columns)?).consolidate(),
            (None, Some(pieces)) => return Box::pin(pieces.read(io, &self.table.layout, columns)).await,
            (None, None) => {}
        }
        let mut reads = self.terms(io, columns);
        let (mut terms, mut bytes) = (Vec::new(), 0);
        while let Some((term, _)) = reads.try_next().await? {
            bytes += term.bytes();
            // Many runs that change the same rows add up to little.
            if io.admit(bytes).is_err() {
                terms = vec![ZSet::sum(&schema, &terms)?];
                bytes = terms[0].bytes() + term.bytes();
                io.admit(bytes)?;
            }
            terms.push(term);
        }
        ZSet::sum(&schema, &terms)
    }

    /// The expired rows that the change does not retract, though the table has lost them.
    pub(crate) async fn spared(&self, io: &Io, columns: &[usize]) -> Result<Option<RecordBatch>> {
        let mut spared = Vec::new();
        for (reader, expired_before) in self.feed(io).filter(|(_, expired_before)| expired_before.is_some()) {
            spared.extend(reader.split_expired(columns, 0..reader.file.rows as usize, expired_before).await?.1);
        }
        spared.first().map(RecordBatch::schema).map(|schema| concat(&schema, spared)).transpose()
    }

    /// Each file of the feed, and the stamp before which the rows that it retracts are spared.
    pub(super) fn feed<'a>(&'a self, io: &'a Io) -> impl Iterator<Item = (Reader, Option<i64>)> + Send + 'a {
        let mut feed = Vec::new();
        for version in &self.versions {
            let expired_before = version.expired_before.filter(|_| self.spares_expired);
            feed.extend(version.feed.iter().map(|file| (Reader::new(&io.storage, &self.layout, file), expired_before)));
        }
        feed.into_iter()
    }
}

impl Reader {
    /// The unconsolidated change of some columns that some rows of a file of the feed hold.
    pub(in crate::storage) async fn change(&self, columns: &[usize], rows: Range<usize>) -> Result<ZSet> {
        let (schema, len) = (Arc::new(self.layout.schema.project(columns)?), rows.len());
        if self.file.holds == Holds::Rows {
            return Ok(ZSet::uniform(batch(&schema, self.stretch(columns, rows).await?, len)?, 1));
        }
        let arrays = self.stretch(&[columns, &[self.layout.schema.fields().len()]].concat(), rows).await?;
        weighed(batch(&change_schema(&schema), arrays, len)?).map_err(|error| error.within(self.path()))
    }

    /// The change without its retractions of rows stamped earlier than `before`, and those rows.
    async fn split_expired(
        &self,
        columns: &[usize],
        rows: Range<usize>,
        before: Option<i64>,
    ) -> Result<(ZSet, Option<RecordBatch>)> {
        let change = self.change(columns, rows.clone()).await?;
        let Some(before) = before else { return Ok((change, None)) };
        let stamps = self.stamps(rows).await?;
        let is_expired = |row: usize, weight: i64| weight < 0 && stamps[row] < before;
        Ok((change.filter(|row, weight| !is_expired(row, weight))?, Some(change.filter(is_expired)?.rows().clone())))
    }
}

fn tally(layout: &Layout, change: &ZSet) -> Result<ChangeCounts> {
    let (added, retracted) = change.counts();
    let keys = match (&layout.key, layout.kind) {
        (Some(key), Kind::Merge) => KeySet::new(&columns_at(change.rows(), key), change.len())?.len() as u64,
        _ => added.max(retracted),
    };
    Ok(ChangeCounts { added, retracted, keys })
}

/// Folds the feeds of a run's several writes into their net change. `None` if they cancel out.
pub(crate) async fn net_feed(io: &Io, table: &Arc<Table>) -> Result<Option<Arc<Table>>> {
    let (layout, version) = (&table.layout, &table.version);
    let is_net = version.writes < 2 || version.feed.iter().all(|file| file.holds == Holds::Rows);
    // The feed of an altered table may have files of its earlier columns.
    if version.feed.is_empty() || (is_net && version.altered.is_empty()) {
        return Ok(Some(table.clone()));
    }
    let terms = TableChanges::new(table, vec![version.clone()]).terms(io, &layout.columns()).map_ok(|(term, _)| term);
    let (mut slices, mut total) = (in_slices(io, layout, &layout.schema, terms.boxed()), ChangeCounts::default());
    let (schema, mut writer) = (change_schema(&layout.schema), FileWriter::new(io, layout, Holds::Changes));
    while let Some(change) = slices.try_next().await? {
        let (change, identity) = (change.consolidate()?, layout.identity());
        let (gone, come) = (change.expand(-1)?, change.expand(1)?);
        for (rows, others, added) in [(&gone, &come, false), (&come, &gone, true)] {
            let others = KeySet::new(&columns_at(others, &identity), others.num_rows())?;
            let updates = Vec::from_iter(others.find(&columns_at(rows, &identity), rows.num_rows())?.iter().map(Option::is_some));
            writer.push(change_rows(&schema, rows, added, &updates)?).await?;
        }
        total = total + tally(layout, &change)?;
    }
    if total.is_empty() && version.previous.is_some_and(|previous| previous.generation == layout.generation) {
        return Ok(None);
    }
    if layout.key.is_none() || layout.kind != Kind::Merge {
        total.keys = total.added.max(total.retracted);
    }
    let feed = writer.finish().await?.into_iter().map(|file| file.file).collect();
    let version = Arc::new(Version { feed, tally: total, writes: 1, ..(**version).clone() });
    Ok(Some(Arc::new(Table { version, ..(**table).clone() })))
}
