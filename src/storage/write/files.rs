//! Cuts a stream of rows into files and row groups, which are encoded on all cores as the rows come in.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use parquet::file::metadata::ParquetMetaData;
use tokio::sync::Semaphore;

use super::holding::{held_file, may_hold};
use crate::error::{Result, fail};
use crate::storage::{
    Block, CacheKey, DataFile, Encoder, File, Holds, Io, Kind, Layout, Partition, ROW_GROUP_ROWS, Reservation, RowGroup,
    SMALL_ROWS, Stats, file_schema, seal, stamps,
};
use crate::task::{computing, cores, spawned};
use crate::zset::{bytes_of, concat, rows_within};

const FILE_ROWS: usize = 1 << 20;
/// The most rows of a file under copy-on-write, where a change to one row rewrites its file.
const COPIED_FILE_ROWS: usize = 1 << 17;
const MOST_PARTITIONS: usize = 10_000;
/// The least and the most, by the memory limit. This and `ROW_GROUP_BYTES` count Arrow memory, before encoding.
const FILE_BYTES: [usize; 2] = [16 << 20, 128 << 20];
const ROW_GROUP_BYTES: [usize; 2] = [2 << 20, 32 << 20];

#[derive(Default)]
struct Size {
    rows: usize,
    bytes: usize,
}

/// A file that is not written yet.
#[derive(Default)]
struct OpenFile {
    size: Size,
    /// Made with the first row group.
    encoder: Option<Encoder>,
    groups: Vec<BoxFuture<'static, Result<(RowGroup, Reservation)>>>,
    /// The rows after those groups.
    pending: Vec<RecordBatch>,
    pending_size: Size,
}

pub(crate) struct FileWriter {
    io: Io,
    layout: Arc<Layout>,
    holds: Holds,
    open: BTreeMap<Partition, OpenFile>,
    /// The size of all the open files.
    bytes: usize,
    file_bytes: usize,
    group_bytes: usize,
    /// For the rows that are not being encoded yet.
    pending: Reservation,
    /// Bounds the row groups that are being encoded.
    turns: Arc<Semaphore>,
    closing: VecDeque<BoxFuture<'static, Result<DataFile>>>,
    written: Vec<DataFile>,
}

impl FileWriter {
    pub(in crate::storage) fn new(io: &Io, layout: &Arc<Layout>, holds: Holds) -> Self {
        Self::one_of(1, io, layout, holds)
    }

    /// One of several writers that share the memory of one.
    pub(super) fn one_of(writers: usize, io: &Io, layout: &Arc<Layout>, holds: Holds) -> Self {
        let room = io.storage.pool.step_bytes() / writers;
        let group_bytes = (room / 4).clamp(ROW_GROUP_BYTES[0], ROW_GROUP_BYTES[1]);
        Self {
            file_bytes: room.clamp(FILE_BYTES[0], FILE_BYTES[1]),
            group_bytes,
            pending: io.storage.pool.reservation(),
            io: io.clone(),
            layout: layout.clone(),
            holds,
            open: BTreeMap::new(),
            bytes: 0,
            turns: Arc::new(Semaphore::new((cores() / writers + 1).min((room / group_bytes / 2).max(1)))),
            closing: VecDeque::new(),
            written: vec![],
        }
    }

    pub(crate) async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let most_rows = if self.layout.options.copy_on_write { COPIED_FILE_ROWS } else { FILE_ROWS };
        // A clustered file's rows are put in order once they are all there.
        let encodes_early = !is_clustered(&self.layout, self.holds);
        for (partition, batch) in self.layout.options.split(batch)? {
            let (at_once, mut start) = (rows_within(&batch, self.group_bytes), 0);
            while start < batch.num_rows() {
                let open = self.open.entry(partition.clone()).or_default();
                let room = (ROW_GROUP_ROWS - open.pending_size.rows % ROW_GROUP_ROWS).min(most_rows - open.size.rows);
                let len = (batch.num_rows() - start).min(room).min(at_once);
                let taken = if len == batch.num_rows() { batch.clone() } else { batch.slice(start, len) };
                start += len;
                let bytes = open.push(taken);
                self.bytes += bytes;
                self.pending.resize(self.pending.bytes() + bytes);
                if encodes_early && (open.pending_size.rows == ROW_GROUP_ROWS || open.pending_size.bytes >= self.group_bytes) {
                    open.encode_pending(&self.layout, self.holds, &self.turns, &self.pending).await?;
                }
                if open.size.rows == most_rows {
                    self.close(&partition, true).await?;
                } else if self.open.len() > MOST_PARTITIONS {
                    fail!(
                        Limit,
                        "one write may touch at most {MOST_PARTITIONS} partitions; use cluster_by for a column with more values"
                    );
                } else if self.bytes >= self.file_bytes
                    && let Some((bytes, largest)) = self.largest()
                {
                    self.close(&largest, bytes >= self.file_bytes / 2).await?;
                }
            }
        }
        Ok(())
    }

    fn largest(&self) -> Option<(usize, Partition)> {
        self.open.iter().map(|(partition, open)| (open.size.bytes, partition.clone())).max()
    }

    /// Starts to encode all the rows held so far.
    pub(super) async fn close_files(&mut self) -> Result<()> {
        for partition in Vec::from_iter(self.open.keys().cloned()) {
            self.close(&partition, false).await?;
        }
        Ok(())
    }

    async fn close(&mut self, partition: &Partition, is_full: bool) -> Result<()> {
        let Some(mut open) = self.open.remove(partition) else { return Ok(()) };
        self.bytes -= open.size.bytes;
        let file = File::new(self.io.file_id(), self.holds, open.size.rows as u32, partition.clone());
        if open.encoder.is_none() && may_hold(&self.io, &self.layout, open.size.rows, open.size.bytes) {
            self.pending.resize(self.pending.bytes() - open.size.bytes);
            self.wait_until(0).await?;
            let rows = arranged(&self.layout, self.holds, open.pending)?;
            self.written.push(held_file(&self.layout, file, &rows, open.size.bytes)?);
            return Ok(());
        }
        if open.encoder.is_some() {
            open.encode_pending(&self.layout, self.holds, &self.turns, &self.pending).await?;
        }
        let pool = self.io.storage.pool.clone();
        self.wait_until(if pool.has_room_for(2 * self.file_bytes) { cores() } else { 0 }).await?;
        let memory = self.pending.split(open.pending_size.bytes);
        let (io, layout) = (self.io.clone(), self.layout.clone());
        let written = spawned(async move {
            let (drafts, path) = (io.drafts.clone(), layout.path(&file.name()));
            let (groups, reserved): (_, Vec<_>) = try_join_all(open.groups).await?.into_iter().unzip();
            let _until_written = (memory, reserved);
            let assemble = move || match open.encoder {
                Some(encoder) => described(&layout, file, encoder.finish(groups)?),
                None => encoded(&io, &layout, &arranged(&layout, file.holds, open.pending)?, file),
            };
            let (file, bytes) = computing(assemble).await?;
            drafts.write_behind(path, bytes.into()).await.map(|()| DataFile { is_full, ..file })
        });
        self.closing.push_back(written.boxed());
        Ok(())
    }

    async fn wait_until(&mut self, still_closing: usize) -> Result<()> {
        while self.closing.len() > still_closing
            && let Some(file) = self.closing.pop_front()
        {
            self.written.push(file.await?);
        }
        Ok(())
    }

    /// Counts files that another writer has made among its own.
    pub(super) fn adopt(&mut self, files: Vec<DataFile>) {
        self.written.extend(files);
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.close_files().await?;
        self.wait_until(0).await?;
        Ok(self.written)
    }
}

impl OpenFile {
    /// Returns the rows' size in bytes.
    fn push(&mut self, batch: RecordBatch) -> usize {
        let bytes = bytes_of(&batch);
        for size in [&mut self.size, &mut self.pending_size] {
            *size = Size { rows: size.rows + batch.num_rows(), bytes: size.bytes + bytes };
        }
        self.pending.push(batch);
        bytes
    }

    async fn encode_pending(
        &mut self,
        layout: &Layout,
        holds: Holds,
        turns: &Arc<Semaphore>,
        pending: &Reservation,
    ) -> Result<()> {
        let batches = std::mem::take(&mut self.pending);
        let Some(first) = batches.first() else { return Ok(()) };
        let encoder = self.encoder.take().map_or_else(|| Encoder::new(layout, holds, first, false), Ok)?;
        let (groups, turn) = (self.encoder.insert(encoder).groups.clone(), turns.clone().acquire_owned().await);
        let memory = pending.split(self.pending_size.bytes);
        let encode = move || {
            let (group, _turn) = (groups.encode(&batches)?, turn);
            memory.resize(group.bytes());
            Ok((group, memory))
        };
        self.groups.push(computing(encode));
        self.pending_size = Size::default();
        Ok(())
    }
}

fn is_clustered(layout: &Layout, holds: Holds) -> bool {
    holds == Holds::Rows && !layout.options.cluster.by.is_empty()
}

/// All of a file's rows, in the order that it is to have them.
fn arranged(layout: &Layout, holds: Holds, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    let rows = concat(&batches[0].schema(), batches)?;
    if is_clustered(layout, holds) { layout.options.cluster.arrange(&rows) } else { Ok(rows) }
}

/// Makes a file of all of its rows at once.
pub(super) fn encoded(io: &Io, layout: &Layout, rows: &RecordBatch, file: File) -> Result<(DataFile, Vec<u8>)> {
    let (len, is_small) = (rows.num_rows(), file.rows <= SMALL_ROWS);
    let encoder = Encoder::new(layout, file.holds, rows, is_small)?;
    let group_rows = if is_clustered(layout, file.holds) { SMALL_ROWS as usize } else { ROW_GROUP_ROWS };
    let group = |start: usize| encoder.groups.encode(&[rows.slice(start, group_rows.min(len - start))]);
    let groups = (0..len).step_by(group_rows).map(group).collect::<Result<_>>()?;
    let (described, bytes) = described(layout, file, encoder.finish(groups)?)?;
    // Cache a small file's columns, since the next run downstream is about to read them.
    let (cache, id) = (io.storage.cache_of(&described.file), layout.cached_as(&described.file));
    for (column, array) in rows.columns().iter().enumerate().filter(|_| is_small) {
        cache.put(CacheKey::Block(id, column, 0), Block::new(array.clone()));
    }
    Ok((described, bytes))
}

fn described(layout: &Layout, file: File, (mut bytes, metadata): (Vec<u8>, ParquetMetaData)) -> Result<(DataFile, Vec<u8>)> {
    let (holds_rows, seal) = (file.holds == Holds::Rows, seal(&mut bytes, file.rows));
    let described = DataFile {
        file: File { bytes: bytes.len() as u64, crc32: Some(crc32fast::hash(&bytes)), seal, ..file },
        written_ms: chrono::Utc::now().timestamp_millis(),
        stats: Arc::new(if holds_rows { Stats::of(&file_schema(&layout.schema), &metadata)? } else { Stats::default() }),
        deleted: None,
        is_full: false,
        stamps: (holds_rows && layout.kind == Kind::Append).then(|| stamps(&metadata)).flatten(),
    };
    Ok((described, bytes))
}
