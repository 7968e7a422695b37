//! One write's additions and removals: new data files, deletion vectors and change files.
//!
//! Only a table without deletion vectors has a file rewritten, and then only one that loses a row.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::FileWriter;
use crate::error::Result;
use crate::storage::read::{change_rows, change_schema, live_rows, rows_at};
use crate::storage::{ChangeCounts, DataFile, Found, Holds, Io, Kind, Table, Vector};

/// A table after a write, and the write's net effect.
pub(crate) struct Edited {
    pub(crate) table: Arc<Table>,
    pub(crate) tally: ChangeCounts,
}

impl Edited {
    pub(crate) fn unchanged(table: &Arc<Table>) -> Self {
        Self { table: table.clone(), tally: ChangeCounts::default() }
    }
}

pub(crate) struct Edit {
    io: Io,
    table: Arc<Table>,
    data: FileWriter,
    /// The change file's writer, once it may be needed. An edit that both adds and removes has to open it before it adds.
    feed: Option<(FileWriter, SchemaRef)>,
    /// The removed rows of each file, by the file's position in the table.
    removed: BTreeMap<u32, RoaringBitmap>,
    tally: ChangeCounts,
}

impl Edit {
    pub(crate) fn new(io: &Io, table: &Arc<Table>) -> Self {
        let mut edit = Self::adding(io, table);
        if table.layout.kind == Kind::Merge && !table.files.is_empty() {
            edit.open_feed();
        }
        edit
    }

    /// One that will remove nothing, and so needs no change file.
    pub(super) fn adding(io: &Io, table: &Arc<Table>) -> Self {
        let data = FileWriter::new(io, &table.layout, Holds::Rows);
        Self { io: io.clone(), table: table.clone(), data, feed: None, removed: BTreeMap::new(), tally: ChangeCounts::default() }
    }

    pub(super) fn open_feed(&mut self) {
        let layout = &self.table.layout;
        if self.feed.is_none() && layout.kind != Kind::State {
            self.feed = Some((FileWriter::new(&self.io, layout, Holds::Changes), change_schema(&layout.schema)));
        }
    }

    /// Adds rows. `is_update` tells which of them replace a removed row of the same key.
    pub(crate) async fn add(&mut self, rows: RecordBatch, is_update: impl Fn(usize) -> bool) -> Result<()> {
        self.io.storage.progress.rows_written.add(rows.num_rows() as u64);
        self.tally.added += rows.num_rows() as u64;
        self.tally.keys += rows.num_rows() as u64;
        if let Some((feed, schema)) = &mut self.feed {
            feed.push(change_rows(schema, &rows, true, &(0..rows.num_rows()).map(is_update).collect::<Vec<_>>())?).await?;
        }
        self.data.push(rows).await
    }

    /// Adds the rows of some new files, to a table that has none.
    pub(super) fn add_files(&mut self, files: Vec<DataFile>) {
        let rows = files.iter().map(|file| u64::from(file.file.rows)).sum::<u64>();
        (self.tally.added, self.tally.keys) = (self.tally.added + rows, self.tally.keys + rows);
        self.data.adopt(files);
    }

    /// Removes whole rows that a lookup in this table found.
    pub(crate) async fn remove(&mut self, found: &Found, is_update: impl Fn(usize) -> bool) -> Result<()> {
        let updates: Vec<_> = (0..found.len()).map(is_update).collect();
        self.tally.retracted += found.len() as u64;
        self.tally.keys += updates.iter().filter(|is_update| !**is_update).count() as u64;
        for places in found.places.chunk_by(|a, b| a.file == b.file) {
            self.removed.entry(places[0].file).or_default().extend(places.iter().map(|place| place.row));
        }
        self.open_feed();
        match &mut self.feed {
            Some((feed, schema)) => feed.push(change_rows(schema, &found.rows, false, &updates)?).await,
            None => Ok(()),
        }
    }

    /// Removes some live rows of the file at this position.
    pub(super) async fn remove_at(&mut self, file: usize, rows: RoaringBitmap) -> Result<()> {
        let mut rows = rows_at(&self.io, &self.table, file, rows);
        while let Some(found) = rows.try_next().await? {
            self.remove(&found, |_| false).await?;
        }
        Ok(())
    }

    pub(crate) async fn finish(self) -> Result<Edited> {
        let Self { io, table, mut data, feed, removed, mut tally } = self;
        if tally.is_empty() {
            return Ok(Edited { table, tally });
        }
        if table.layout.key.is_none() {
            tally.keys = tally.added.max(tally.retracted);
        }
        // With nothing removed, the data files are the feed, for Delta's readers as for ours.
        let mut feed = feed.filter(|_| tally.retracted > 0).map(|(feed, _)| feed);
        for writer in feed.iter_mut().chain([&mut data]) {
            writer.close_files().await?;
        }
        let mut files = match table.layout.uses_vectors() {
            true => without(&io, &table, removed).await?,
            false => rewritten(&io, &table, removed, &mut data).await?,
        };
        let added = data.finish().await?;

        let mut version = table.next_version(&io);
        match feed {
            Some(feed) => version.feed.extend(feed.finish().await?.into_iter().map(|file| file.file)),
            None if table.layout.kind == Kind::State => {}
            None => version.feed.extend(added.iter().map(|file| file.file.clone())),
        }
        (version.tally, version.writes) = (version.tally + tally, version.writes + 1);
        files.extend(added.into_iter().map(Arc::new));
        Ok(Edited { table: Arc::new(Table { layout: table.layout.clone(), version: Arc::new(version), files }), tally })
    }
}

/// The table's files with more rows marked as deleted. A file with none left is dropped.
pub(super) async fn without(io: &Io, table: &Table, removed: BTreeMap<u32, RoaringBitmap>) -> Result<Vec<Arc<DataFile>>> {
    let mut files: Vec<_> = table.files.iter().cloned().map(Some).collect();
    for (position, rows) in removed {
        let file = &table.files[position as usize];
        let deleted = rows | &*io.storage.deleted(&table.layout, file).await?;
        let since = file.deleted.as_ref().map_or(io.f, |old| old.since.min(io.f));
        files[position as usize] = (deleted.len() < u64::from(file.file.rows))
            .then(|| Arc::new(DataFile { deleted: Some(Vector::new(io, deleted, since)), ..(**file).clone() }));
    }
    Ok(files.into_iter().flatten().collect())
}

/// The table's files that lose no row. What is left of each of the others goes to `data`.
async fn rewritten(
    io: &Io,
    table: &Table,
    removed: BTreeMap<u32, RoaringBitmap>,
    data: &mut FileWriter,
) -> Result<Vec<Arc<DataFile>>> {
    let mut untouched = Vec::new();
    for (position, file) in (0..).zip(&table.files) {
        let Some(gone) = removed.get(&position) else {
            untouched.push(file.clone());
            continue;
        };
        let mut kept = rows_at(io, table, position as usize, live_rows(io, table, position as usize).await? - gone);
        while let Some(found) = kept.try_next().await? {
            data.push(found.rows).await?;
        }
        data.close_files().await?;
    }
    Ok(untouched)
}
