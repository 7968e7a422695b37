//! Puts incoming rows in the order of their key, which is what lets a lookup skip pages.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};

use super::{Batches, duplicate_key};
use crate::error::Result;
use crate::storage::io::Io;
use crate::storage::table::Layout;
use crate::zset::{Encoded, columns_at, concat};

/// Each chunk costs one lookup.
const CHUNK_ROWS: usize = 1 << 18;
const CHUNK_BYTES: usize = 64 << 20;

/// Rows in the table's order, a chunk at a time. A repeated key is an error.
pub(super) struct Chunks {
    sorted: Batches,
    schema: SchemaRef,
    key: Option<Vec<usize>>,
    last_key: Option<Vec<u8>>,
}

impl Chunks {
    pub(super) fn new(io: &Io, layout: &Layout, rows: Batches) -> Result<Self> {
        let sorted = io.sorted(&layout.schema, rows, &layout.order(), None)?.fuse().boxed();
        Ok(Self { sorted, schema: layout.schema.clone(), key: layout.key.clone(), last_key: None })
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < CHUNK_ROWS
            && bytes < CHUNK_BYTES
            && let Some(batch) = self.sorted.try_next().await?
        {
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
            batches.push(batch);
        }
        if batches.is_empty() {
            return Ok(None);
        }
        let chunk = concat(&self.schema, batches)?;
        if let Some(key) = self.key.as_ref().filter(|_| rows > 0) {
            let keys = Encoded::new(&columns_at(&chunk, key))?;
            let before = |row: usize| row.checked_sub(1).map(|row| keys.row(row)).or(self.last_key.as_deref());
            if let Some(row) = (0..rows).find(|&row| before(row) == Some(keys.row(row))) {
                return Err(duplicate_key(&chunk, key, row));
            }
            self.last_key = Some(keys.row(rows - 1).to_vec());
        }
        Ok(Some(chunk))
    }
}
