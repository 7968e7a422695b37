//! Encodes rows into Parquet files that a lookup can read a page of.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{max, min};
use arrow::datatypes::TimestampMicrosecondType;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::error::{Result, fail};
use crate::storage::cache::Key;
use crate::storage::io::Io;
use crate::storage::read::PAGE_ROWS;
use crate::storage::stats::Stats;
use crate::storage::table::{DataFile, File, Holds, Kind, Layout, Partition};
use crate::task::{blocking, cores, spawned};
use crate::zset::concat;

const FILE_ROWS: usize = 1 << 20;
/// Where a change to one row rewrites its file.
const COPIED_FILE_ROWS: usize = 1 << 17;
const MOST_PARTITIONS: usize = 10_000;
/// As Arrow holds it, before encoding.
const FILE_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 1 << 17;
/// Reading any page also decodes its column's dictionary, so that has to stay about a page's size.
const DICTIONARY_BYTES: usize = 64 << 10;

/// The rows of a file that is not written yet.
#[derive(Default)]
struct Open {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// Cuts a stream of rows into files, and encodes several at once.
pub(crate) struct FileWriter {
    io: Io,
    layout: Arc<Layout>,
    holds: Holds,
    open: BTreeMap<Partition, Open>,
    /// Of all the open files.
    bytes: usize,
    encoding: VecDeque<BoxFuture<'static, Result<DataFile>>>,
    written: Vec<DataFile>,
}

impl FileWriter {
    pub(in crate::storage) fn new(io: &Io, layout: &Arc<Layout>, holds: Holds) -> Self {
        Self {
            io: io.clone(),
            layout: layout.clone(),
            holds,
            open: BTreeMap::new(),
            bytes: 0,
            encoding: VecDeque::new(),
            written: vec![],
        }
    }

    pub(crate) async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let most_rows = if self.layout.options.copy_on_write { COPIED_FILE_ROWS } else { FILE_ROWS };
        for (partition, mut batch) in self.layout.options.split(batch)? {
            while batch.num_rows() > 0 {
                let open = self.open.entry(partition.clone()).or_default();
                let taken = batch.slice(0, batch.num_rows().min(ROW_GROUP_ROWS).min(most_rows - open.rows));
                batch = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
                let bytes =
                    taken.columns().iter().map(|column| column.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
                (open.rows, open.bytes, self.bytes) = (open.rows + taken.num_rows(), open.bytes + bytes, self.bytes + bytes);
                open.batches.push(taken);
                if open.rows == most_rows {
                    self.close(&partition, true);
                } else if self.open.len() > MOST_PARTITIONS {
                    fail!(
                        Limit,
                        "one write may touch at most {MOST_PARTITIONS} partitions; use cluster_by for a column with more values"
                    );
                } else if self.bytes >= FILE_BYTES
                    && let Some((largest, open)) = self.open.iter().max_by_key(|(_, open)| open.bytes)
                {
                    self.close(&largest.clone(), open.bytes >= FILE_BYTES / 2);
                }
                self.wait_until(cores() - 1).await?;
            }
        }
        Ok(())
    }

    /// Starts to encode all the rows held so far.
    pub(super) fn close_files(&mut self) {
        self.open.keys().cloned().collect::<Vec<_>>().iter().for_each(|partition| self.close(partition, false));
    }

    fn close(&mut self, partition: &Partition, is_full: bool) {
        let Some(Open { batches, rows, bytes }) = self.open.remove(partition) else { return };
        let file = File { id: self.io.file_id(), holds: self.holds, bytes: 0, rows: rows as u32, partition: partition.clone() };
        let (io, layout) = (self.io.clone(), self.layout.clone());
        let written = spawned(async move {
            let (storage, path) = (io.storage.clone(), layout.path(&file.name()));
            let (file, bytes) = blocking(move || encode(&io, &layout, file, batches)).await?;
            storage.store.write(&path, bytes.into()).await.map(|()| DataFile { is_full, ..file })
        });
        self.encoding.push_back(written.boxed());
        self.bytes -= bytes;
    }

    async fn wait_until(&mut self, still_encoding: usize) -> Result<()> {
        while self.encoding.len() > still_encoding
            && let Some(file) = self.encoding.pop_front()
        {
            self.written.push(file.await?);
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.close_files();
        self.wait_until(0).await?;
        Ok(self.written)
    }
}

fn encode(io: &Io, layout: &Layout, mut file: File, mut batches: Vec<RecordBatch>) -> Result<(DataFile, Vec<u8>)> {
    let (schema, is_small, cluster) = (batches[0].schema(), file.rows <= PAGE_ROWS, &layout.options.cluster);
    let is_clustered = file.holds == Holds::Rows && !cluster.by.is_empty();
    if is_clustered {
        batches = vec![cluster.arrange(&concat(&schema, batches)?)?];
    }
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(if is_clustered { PAGE_ROWS as usize } else { ROW_GROUP_ROWS }))
        .set_data_page_row_count_limit(PAGE_ROWS as usize)
        .set_dictionary_enabled(!is_small)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    let bytes = writer.into_inner()?;
    file.bytes = bytes.len() as u64;

    let stats = if file.holds == Holds::Rows { Stats::of(&batches)? } else { Stats::default() };
    let stamps = (file.holds == Holds::Rows && layout.kind == Kind::Append).then(|| stamps(&batches)).flatten();
    if is_small {
        // The next run downstream is about to read it.
        for (column, array) in concat(&schema, batches)?.columns().iter().enumerate() {
            io.storage.cache.put(Key::Column(file.id, column), array.clone());
        }
    }
    let written_ms = chrono::Utc::now().timestamp_millis();
    Ok((DataFile { file, written_ms, stats: Arc::new(stats), deleted: None, is_full: false, stamps }, bytes))
}

/// The earliest and the latest.
fn stamps(batches: &[RecordBatch]) -> Option<[i64; 2]> {
    let columns = || batches.iter().filter_map(|batch| batch.columns().last()?.as_primitive_opt::<TimestampMicrosecondType>());
    Some([columns().filter_map(min).min()?, columns().filter_map(max).max()?])
}
