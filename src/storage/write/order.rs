//! Puts incoming rows in the order of their key, which is what lets a lookup skip pages.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Edit, Edited, delete_files, duplicate_key};
use crate::error::Result;
use crate::storage::{Batches, Io, Layout, Table, sorted};
use crate::zset::{Order, bytes_of, concat};

/// Each chunk costs one lookup.
const CHUNK_ROWS: usize = 1 << 18;
const CHUNK_BYTES: usize = 32 << 20;

/// Checks that successive batches are in the table's order.
struct Sequence {
    order: Order,
    key: Option<Vec<usize>>,
    last: Option<Vec<u8>>,
}

impl Sequence {
    fn new(layout: &Layout) -> Self {
        Self { order: layout.order(), key: layout.key.clone(), last: None }
    }

    /// Whether these rows keep to the table's order. The same key in two consecutive rows is an error.
    fn continues(&mut self, rows: &RecordBatch) -> Result<bool> {
        let keys = self.order.encode(rows)?;
        let mut last = self.last.as_deref();
        for row in 0..rows.num_rows() {
            match (last.replace(keys.row(row)).map(|last| last.cmp(keys.row(row))), &self.key) {
                (Some(Ordering::Greater), _) => return Ok(false),
                (Some(Ordering::Equal), Some(key)) => return Err(duplicate_key(rows, key, row)),
                _ => {}
            }
        }
        self.last = last.map(<[u8]>::to_vec);
        Ok(true)
    }
}

/// The batches of about one chunk, or none at the end.
pub(super) async fn gather(rows: &mut Batches) -> Result<Vec<RecordBatch>> {
    let (mut batches, mut len, mut bytes) = (Vec::new(), 0, 0);
    while len < CHUNK_ROWS
        && bytes < CHUNK_BYTES
        && let Some(batch) = rows.try_next().await?
    {
        (len, bytes) = (len + batch.num_rows(), bytes + bytes_of(&batch));
        batches.push(batch);
    }
    Ok(batches)
}

/// Rows in the table's order, a chunk at a time. A repeated key is an error.
pub(super) struct Chunks {
    sorted: Batches,
    schema: SchemaRef,
}

impl Chunks {
    pub(in crate::storage) fn new(io: &Io, layout: &Layout, rows: Batches) -> Self {
        let (mut sorted, mut sequence) = (sorted(io, &layout.schema, rows, &layout.order(), None), Sequence::new(layout));
        if layout.key.is_some() {
            sorted = sorted.map(move |rows| rows.and_then(|rows| sequence.continues(&rows).map(|_| rows))).boxed();
        }
        Self { sorted: sorted.fuse().boxed(), schema: layout.schema.clone() }
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batches = gather(&mut self.sorted).await?;
        (!batches.is_empty()).then(|| concat(&self.schema, batches)).transpose()
    }
}

/// Writes rows into an empty table, in the table's order. A repeated key is an error.
///
/// Rows that come in order go straight to their files. If they turn out not to, those files are read back into a sort.
pub(super) async fn fill_table(io: &Io, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
    let (mut rows, mut sequence, mut edit) = (rows.fuse().boxed(), Sequence::new(&table.layout), Edit::new(io, table));
    let out_of_order = loop {
        let batches = gather(&mut rows).await?;
        if batches.is_empty() {
            return edit.finish().await;
        }
        if !batches.iter().try_fold(true, |so_far, batch| Result::<_>::Ok(so_far && sequence.continues(batch)?))? {
            break batches;
        }
        for batch in batches {
            edit.add(batch, |_| false).await?;
        }
    };
    let (early, mut edit) = (edit.finish().await?.table, Edit::new(io, table));
    let all = io.scan(&early).chain(stream::iter(out_of_order).map(Ok)).chain(rows);
    let mut sorted = Chunks::new(io, &table.layout, all.boxed()).sorted;
    while let Some(batch) = sorted.try_next().await? {
        edit.add(batch, |_| false).await?;
    }
    delete_files(io, &early).await?;
    edit.finish().await
}
