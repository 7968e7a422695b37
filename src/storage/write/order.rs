//! Puts incoming rows in the order of their key, which is what lets a lookup skip pages.

use std::cmp::Ordering;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};

use super::duplicate_key;
use crate::error::{ErrorKind, Result};
use crate::storage::{Batches, Io, Layout, sorted};
use crate::zset::{Order, bytes_of, concat};

/// Each chunk costs one lookup.
const CHUNK_ROWS: usize = 1 << 18;

/// The sort keys of the first of some rows, and of the last.
pub(super) type Span = [Vec<u8>; 2];

/// Checks that successive batches are in the table's order.
pub(super) struct Sequence {
    order: Order,
    key: Option<Vec<usize>>,
    pub(super) span: Option<Span>,
}

impl Sequence {
    pub(super) fn new(layout: &Layout) -> Self {
        Self { order: layout.order(), key: layout.key.clone(), span: None }
    }

    /// Whether these rows keep to the table's order. The same key in two consecutive rows is an error.
    pub(super) fn continues(&mut self, rows: &RecordBatch) -> Result<bool> {
        let keys = self.order.encode(rows)?;
        let mut last = self.span.as_ref().map(|[_, last]| &last[..]);
        for row in 0..rows.num_rows() {
            match (last.replace(keys.row(row)).map(|last| last.cmp(keys.row(row))), &self.key) {
                (Some(Ordering::Greater), _) => return Ok(false),
                (Some(Ordering::Equal), Some(key)) => return Err(duplicate_key(rows, key, row)),
                _ => {}
            }
        }
        if let Some(last) = last.map(<[u8]>::to_vec) {
            self.span = Some([self.span.take().map_or_else(|| keys.row(0).to_vec(), |[first, _]| first), last]);
        }
        Ok(true)
    }
}

/// The batches of about one chunk, or none at the end.
pub(super) async fn gather(io: &Io, rows: &mut Batches) -> Result<Vec<RecordBatch>> {
    let (mut batches, mut len, mut bytes) = (Vec::new(), 0, 0);
    while len < CHUNK_ROWS
        && bytes < io.storage.pool.piece_bytes()
        && let Some(batch) = rows.try_next().await?
    {
        (len, bytes) = (len + batch.num_rows(), bytes + bytes_of(&batch));
        batches.push(batch);
    }
    Ok(batches)
}

/// Rows in the table's order, a chunk at a time. A repeated key is an error.
pub(super) struct Chunks {
    io: Io,
    sorted: Batches,
    schema: SchemaRef,
    /// The halves of chunks that were put back, with the next one last.
    waiting: Vec<RecordBatch>,
}

impl Chunks {
    pub(in crate::storage) fn new(io: &Io, layout: &Layout, rows: Batches) -> Self {
        let (own, schema, order, mut sequence) = (io.clone(), layout.schema.clone(), layout.order(), Sequence::new(layout));
        let in_order = async move {
            let mut rows = rows.fuse();
            let mut first = Vec::from_iter(rows.try_next().await?);
            if first.first().is_some_and(|only| only.num_rows() == 1) {
                first.extend(rows.try_next().await?);
            }
            // Most of an application's writes are of one row, which needs no sorting.
            let is_lone = matches!(&first[..], [only] if only.num_rows() == 1);
            let rows = stream::iter(first).map(Ok).chain(rows).boxed();
            Result::<_>::Ok(match sequence.key {
                _ if is_lone => rows,
                None => sorted(&own, &schema, rows, &order, None),
                Some(_) => sorted(&own, &schema, rows, &order, None)
                    .map(move |rows| rows.and_then(|rows| sequence.continues(&rows).map(|_| rows)))
                    .boxed(),
            })
        };
        Self {
            io: io.clone(),
            sorted: stream::once(in_order).try_flatten().fuse().boxed(),
            schema: layout.schema.clone(),
            waiting: vec![],
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(half) = self.waiting.pop() {
            return Ok(Some(half));
        }
        let batches = gather(&self.io, &mut self.sorted).await?;
        (!batches.is_empty()).then(|| concat(&self.schema, batches)).transpose()
    }

    /// The stored rows that a chunk finds can be far longer than its own. If they do not fit, it comes again in halves.
    pub(super) fn unless_too_large<T>(&mut self, chunk: &RecordBatch, found: Result<T>) -> Result<Option<T>> {
        match (found, chunk.num_rows() / 2) {
            (Err(error), half @ 1..) if error.kind() == ErrorKind::Limit => {
                self.waiting.extend([chunk.slice(half, chunk.num_rows() - half), chunk.slice(0, half)]);
                Ok(None)
            }
            (found, _) => found.map(Some),
        }
    }

    pub(super) fn into_rows(self) -> Batches {
        self.sorted
    }
}
