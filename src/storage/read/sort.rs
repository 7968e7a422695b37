//! Sorts a stream of rows of any size.
//!
//! A scan on several cores yields long stretches that are each in order. Those are only rearranged. Anything else goes to
//! DataFusion's sort, which spills.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::storage::{Batches, Io, Streamed};
use crate::zset::{Encoded, Order, bytes_of};

/// Shorter stretches than this, on average, are quicker sorted than rearranged.
const SHORTEST_STRETCH: usize = 512;
const BATCHES_IN_A_STEP: usize = 32;

/// The rows in order, or only the first `fetch` of them. No optimiser sees this sort, so none can drop it.
pub(crate) fn sorted(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Batches {
    let (io, schema, order) = (io.clone(), schema.clone(), order.clone());
    let sorted = async move {
        match fetch {
            None if !order.0.is_empty() => rearrange_or_sort(&io, &schema, rows, &order).await,
            _ => sort_fully(&io, &schema, rows, &order, fetch).await,
        }
    };
    stream::once(sorted).try_flatten().boxed()
}

async fn rearrange_or_sort(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order) -> Result<Batches> {
    let memory = MemoryConsumer::new("rows in order").with_can_spill(true).register(io.context.memory_pool());
    let (mut rows, mut held) = (rows.fuse(), Stretches::default());
    while let Some(batch) = rows.try_next().await? {
        let bytes = held.push(batch, order)?;
        if held.are_short(held.stretches.len()) || io.admit(memory.size()).is_err() || memory.try_grow(bytes).is_err() {
            return sort_fully(io, schema, stream::iter(held.batches).map(Ok).chain(rows).boxed(), order, None).await;
        }
    }
    match held.in_order() {
        Some(pieces) => {
            let release = move |piece: RecordBatch| {
                memory.shrink(bytes_of(&piece).min(memory.size()));
                Ok(piece)
            };
            Ok(stream::iter(pieces).map(release).boxed())
        }
        None => sort_fully(io, schema, stream::iter(held.batches).map(Ok).boxed(), order, None).await,
    }
}

/// DataFusion's sort spills only whole batches, so those that go in and out are kept small beside the memory limit.
async fn sort_fully(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Result<Batches> {
    let Some(ordering) = order.physical(schema) else { return Ok(rows) };
    let (mut rows, bytes) = (rows.fuse(), io.storage.step_bytes / BATCHES_IN_A_STEP);
    let (first, config) = (rows.try_next().await?, io.context.session_config().clone());
    let batch_size = first.as_ref().map_or(usize::MAX, |first| rows_within(first, bytes)).min(config.batch_size());
    let context = TaskContext::default().with_runtime(io.context.runtime_env());
    let context = context.with_session_config(config.with_batch_size(batch_size));

    let rows = stream::iter(first).map(Ok).chain(rows).map_ok(move |batch| stream::iter(cut(batch, bytes))).try_flatten();
    let source = Arc::new(Streamed::once(schema.clone(), rows.boxed()));
    let source = StreamingTableExec::try_new(schema.clone(), vec![source], None, [], false, None)?;
    Ok(SortExec::new(ordering, Arc::new(source)).with_fetch(fetch).execute(0, Arc::new(context))?.err_into().boxed())
}

/// How many rows of this batch's average size fit in `bytes`, but at least one.
fn rows_within(rows: &RecordBatch, bytes: usize) -> usize {
    (bytes / (bytes_of(rows) / rows.num_rows().max(1)).max(1)).max(1)
}

/// Pieces of about this many bytes. They are copies, since the sort would count a slice as its whole buffer.
fn cut(rows: RecordBatch, bytes: usize) -> impl Iterator<Item = Result<RecordBatch>> {
    let (len, step, is_small) = (rows.num_rows(), rows_within(&rows, bytes), rows.get_array_memory_size() <= bytes);
    (0..len).step_by(step).map(move |start| match start..len.min(start + step) {
        piece if is_small => Ok(rows.slice(start, piece.len())),
        piece => Ok(take_record_batch(&rows, &UInt64Array::from_iter_values(piece.map(|row| row as u64)))?),
    })
}

#[derive(Default)]
struct Stretches {
    batches: Vec<RecordBatch>,
    /// The sort keys of each batch.
    keys: Vec<Encoded>,
    /// Each stretch is the index of a batch, and a range of its rows that is in order.
    stretches: Vec<(usize, Range<usize>)>,
    rows: usize,
}

impl Stretches {
    /// Returns how many bytes the batch and its keys take.
    fn push(&mut self, batch: RecordBatch, order: &Order) -> Result<usize> {
        let (keys, len, mut start) = (order.encode(&batch)?, batch.num_rows(), 0);
        for end in (1..=len).filter(|&row| row == len || keys.row(row) < keys.row(row - 1)) {
            self.stretches.push((self.batches.len(), std::mem::replace(&mut start, end)..end));
        }
        let bytes = bytes_of(&batch) + keys.size();
        self.rows += len;
        self.batches.push(batch);
        self.keys.push(keys);
        Ok(bytes)
    }

    fn are_short(&self, pieces: usize) -> bool {
        pieces > 2 + self.rows / SHORTEST_STRETCH
    }

    /// All the rows in order, as slices of the batches. `None` if the stretches interleave too finely.
    fn in_order(&self) -> Option<Vec<RecordBatch>> {
        let entry = |batch: usize, rows: Range<usize>| Reverse((self.keys[batch].row(rows.start), batch, rows.start, rows.end));
        let mut heads: BinaryHeap<_> = self.stretches.iter().map(|(batch, rows)| entry(*batch, rows.clone())).collect();
        let mut pieces = Vec::new();
        while let Some(Reverse((_, batch, start, end))) = heads.pop() {
            let is_later = |row: &usize| heads.peek().is_some_and(|Reverse((next, ..))| self.keys[batch].row(*row) > *next);
            let cut = if is_later(&(end - 1)) { (start..end).find(is_later)? } else { end };
            pieces.push(self.batches[batch].slice(start, cut - start));
            heads.extend((cut < end).then(|| entry(batch, cut..end)));
            if self.are_short(pieces.len()) {
                return None;
            }
        }
        Some(pieces)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, Int32Array};
    use arrow::datatypes::Int32Type;

    use super::*;

    fn rearranged(batches: &[Vec<i32>]) -> Option<Vec<i32>> {
        let mut held = Stretches::default();
        for values in batches {
            let batch = RecordBatch::try_from_iter([("x", Arc::new(Int32Array::from(values.clone())) as _)]).unwrap();
            held.push(batch, &Order::ascending([0])).unwrap();
        }
        Some(held.in_order()?.iter().flat_map(|piece| piece.column(0).as_primitive::<Int32Type>().values().to_vec()).collect())
    }

    #[test]
    fn long_stretches_are_cut_where_another_fits_between() {
        let batches = [(4000..5000).chain(0..1000).chain(2000..3000).collect(), vec![], (1000..2000).chain(3000..4000).collect()];
        assert_eq!(rearranged(&batches), Some((0..5000).collect()));
    }

    #[test]
    fn stretches_that_alternate_are_left_to_a_sort() {
        assert_eq!(rearranged(&[(0..5000).step_by(2).collect(), (1..5000).step_by(2).collect()]), None);
    }
}
