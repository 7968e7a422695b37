//! Small writes are held in memory, and their run's commit writes them out together.
//!
//! So any number of them to one table, by one transaction or by a group, make one data file and one change file. A hidden table's
//! smallest files are never written: its records hold their rows.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{max, min};
use arrow::datatypes::TimestampMicrosecondType;
use futures::future::try_join_all;
use roaring::RoaringBitmap;

use super::files::encoded;
use super::rewrite_files;
use crate::error::Result;
use crate::storage::delta::write_vectors;
use crate::storage::read::change_schema;
use crate::storage::{DataFile, File, Held, Holds, Io, Kind, Layout, PAGE_ROWS, Reader, Table, Version};
use crate::zset::{batch, concat};

const MOST_HELD_BYTES: usize = 64 << 10;
/// Every summary repeats the rows that a record holds, until their file is merged.
const MOST_RECORDED_BYTES: usize = 2 << 10;

/// Whether a new file of this size is to stay in memory.
pub(super) fn may_hold(io: &Io, layout: &Layout, rows: usize, bytes: usize) -> bool {
    let may_wait = || io.holds_back && bytes <= MOST_HELD_BYTES && io.drafts.has_room_to_hold(bytes);
    rows < PAGE_ROWS as usize && (is_recorded(layout, bytes) || (layout.options.partition_by.is_empty() && may_wait()))
}

fn is_recorded(layout: &Layout, bytes: usize) -> bool {
    layout.kind == Kind::State && bytes <= MOST_RECORDED_BYTES
}

pub(super) fn held_file(layout: &Layout, file: File, rows: &RecordBatch, bytes: usize) -> Result<DataFile> {
    let stamps = rows.columns().last().filter(|_| layout.kind == Kind::Append && file.holds == Holds::Rows);
    let stamps = stamps.and_then(|stamps| stamps.as_primitive_opt::<TimestampMicrosecondType>());
    Ok(DataFile {
        file: File { bytes: bytes as u64, held: Some(Arc::new(Held::new(rows, bytes)?)), ..file },
        written_ms: 0,
        stats: Arc::default(),
        deleted: None,
        is_full: false,
        stamps: stamps.and_then(|stamps| Some([min(stamps)?, max(stamps)?])),
    })
}

/// What becomes of a table's held files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WritingOut {
    Merged,
    /// Each keeps its id, and its rows their positions, since a later run has begun to build on them.
    AsTheyAre,
}

/// The table as a record can have it, with its held files and its large deletion vectors written. `io` must not hold back.
pub(crate) async fn write_out(io: &Io, table: &Table, how: WritingOut) -> Result<Arc<Table>> {
    let (layout, mut files, mut feed) = (&table.layout, table.files.clone(), table.version.feed.clone());
    let is_new = |file: &DataFile| file.file.held.is_some() && !is_recorded(layout, file.file.bytes as usize);
    let due = Vec::from_iter(files.iter().filter(|file| is_new(file)).cloned());
    let merged = how == WritingOut::Merged && (due.len() > 1 || due.iter().any(|file| file.deleted.is_some()));
    let new = match merged {
        true => merge(io, table, due).await?,
        false => try_join_all(due.iter().map(|file| write_data_file(io, layout, file))).await?,
    };
    // A feed that has data files has all those that the run added, and none of their rows is deleted.
    if feed.extract_if(.., |file| file.held.is_some() && file.holds == Holds::Rows).count() > 0 {
        feed.extend(new.iter().map(|file| file.file.clone()));
    }
    files.retain(|file| !is_new(file));
    files.extend(new);
    for file in feed.iter_mut().filter(|file| file.held.is_some()) {
        *file = write(io, layout, &rows_of(io, layout, file).await?, File { held: None, ..file.clone() }).await?.file;
    }
    write_vectors(io, layout, &mut files).await?;
    let version = Arc::new(Version { feed, earlier: None, ..(*table.version).clone() });
    Ok(Arc::new(Table { layout: layout.clone(), version, files }))
}

async fn merge(io: &Io, table: &Table, files: Vec<Arc<DataFile>>) -> Result<Vec<Arc<DataFile>>> {
    let (layout, len) = (&table.layout, files.iter().map(|file| file.live_rows()).sum::<u64>());
    if len >= u64::from(PAGE_ROWS) || !layout.options.cluster.by.is_empty() {
        return Ok(rewrite_files(io, table, vec![files]).await?.into_iter().flat_map(|done| done.new).collect());
    }
    let mut parts = Vec::new();
    for file in &files {
        let live = RoaringBitmap::from_iter(0..file.file.rows) - &*io.storage.deleted(layout, file).await?;
        let columns = Reader::new(&io.storage, layout, &file.file).rows(&layout.columns(), &Vec::from_iter(&live)).await?;
        parts.push(batch(&layout.schema, columns, live.len() as usize)?);
    }
    let rows = concat(&layout.schema, parts)?;
    let rows = if layout.is_sorted() { layout.order().sort(&rows)? } else { rows };
    Ok(vec![Arc::new(write(io, layout, &rows, File::new(io.file_id(), Holds::Rows, len as u32, Arc::default())).await?)])
}

async fn write_data_file(io: &Io, layout: &Arc<Layout>, old: &DataFile) -> Result<Arc<DataFile>> {
    let new = write(io, layout, &rows_of(io, layout, &old.file).await?, File { held: None, ..old.file.clone() }).await?;
    Ok(Arc::new(DataFile { deleted: old.deleted.clone(), ..new }))
}

/// With the columns that the table has now.
async fn rows_of(io: &Io, layout: &Arc<Layout>, file: &File) -> Result<RecordBatch> {
    let schema = if file.holds == Holds::Changes { change_schema(&layout.schema) } else { layout.schema.clone() };
    let (columns, len) = (Vec::from_iter(0..schema.fields().len()), file.rows as usize);
    batch(&schema, Reader::new(&io.storage, layout, file).stretch(&columns, 0..len).await?, len)
}

async fn write(io: &Io, layout: &Layout, rows: &RecordBatch, file: File) -> Result<DataFile> {
    let (file, bytes) = encoded(io, layout, rows, file)?;
    io.drafts.write_soon(layout.path(&file.file.name()), bytes.into()).map(|()| file)
}
