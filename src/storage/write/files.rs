//! Encodes rows into Parquet files that a lookup can read a page of.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::error::Result;
use crate::storage::cache::Key;
use crate::storage::io::Io;
use crate::storage::read::PAGE_ROWS;
use crate::storage::stats::Stats;
use crate::storage::table::{DataFile, File, Holds, Layout};
use crate::task::{blocking, cores, spawned};
use crate::zset::concat;

const FILE_ROWS: usize = 1 << 20;
/// As Arrow holds it, before encoding.
const FILE_BYTES: usize = 128 << 20;
const ROW_GROUP_ROWS: usize = 1 << 17;
/// Reading any page also decodes its column's dictionary, so that has to stay about a page's size.
const DICTIONARY_BYTES: usize = 64 << 10;

/// Cuts a stream of rows into files, and encodes several at once.
pub(crate) struct FileWriter {
    io: Io,
    layout: Arc<Layout>,
    holds: Holds,
    batches: Vec<RecordBatch>,
    rows: usize,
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
            batches: vec![],
            rows: 0,
            bytes: 0,
            encoding: VecDeque::new(),
            written: vec![],
        }
    }

    pub(crate) async fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let taken = batch.slice(0, batch.num_rows().min(ROW_GROUP_ROWS).min(FILE_ROWS - self.rows));
            batch = batch.slice(taken.num_rows(), batch.num_rows() - taken.num_rows());
            self.rows += taken.num_rows();
            for column in taken.columns() {
                self.bytes += column.to_data().get_slice_memory_size()?;
            }
            self.batches.push(taken);
            if self.rows == FILE_ROWS || self.bytes >= FILE_BYTES {
                self.close_file();
                self.wait_until(cores() - 1).await?;
            }
        }
        Ok(())
    }

    /// Starts to encode the rows held so far, as one file.
    pub(super) fn close_file(&mut self) {
        if self.rows == 0 {
            return;
        }
        let file = File { id: self.io.file_id(), holds: self.holds, bytes: 0, rows: self.rows as u32 };
        let (io, layout, batches) = (self.io.clone(), self.layout.clone(), std::mem::take(&mut self.batches));
        let written = spawned(async move {
            let storage = io.storage.clone();
            let (file, bytes) = blocking(move || encode(&io, file, batches)).await?;
            storage.store.write(&layout.path(&file.file.name()), bytes.into()).await.map(|()| file)
        });
        self.encoding.push_back(written.boxed());
        (self.rows, self.bytes) = (0, 0);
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
        self.close_file();
        self.wait_until(0).await?;
        Ok(self.written)
    }
}

fn encode(io: &Io, mut file: File, batches: Vec<RecordBatch>) -> Result<(DataFile, Vec<u8>)> {
    let (schema, is_small) = (batches[0].schema(), file.rows <= PAGE_ROWS);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(PAGE_ROWS as usize)
        .set_dictionary_enabled(!is_small)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    let bytes = writer.into_inner()?;
    file.bytes = bytes.len() as u64;

    let stats = if file.holds == Holds::Rows { Stats::of(&batches)? } else { Stats::default() };
    if is_small {
        // The next run downstream is about to read it.
        for (column, array) in concat(&schema, batches)?.columns().iter().enumerate() {
            io.storage.cache.put(Key::Column(file.id, column), array.clone());
        }
    }
    Ok((DataFile { file, written_ms: chrono::Utc::now().timestamp_millis(), stats: Arc::new(stats), deleted: None }, bytes))
}
