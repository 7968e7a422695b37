//! Sorts a stream of rows of any size.
//!
//! A scan on several cores yields long stretches that are each in order. Those are only rearranged. Anything else goes to
//! DataFusion's sort, which spills.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::io::Io;
use super::streams::{Batches, Streamed};
use crate::error::Result;
use crate::zset::{Encoded, Order, bytes_of};

/// Shorter stretches than this, on average, are quicker sorted than rearranged.
const SHORTEST_STRETCH: usize = 512;

impl Io {
    /// The rows in order, or only the first `fetch` of them. No optimiser sees this sort, so none can drop it.
    pub(crate) fn sorted(&self, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Result<Batches> {
        if fetch.is_some() || order.0.is_empty() {
            return self.sort_fully(schema, rows, order, fetch);
        }
        let (io, schema, order) = (self.clone(), schema.clone(), order.clone());
        Ok(stream::once(async move { io.rearrange_or_sort(&schema, rows, &order).await }).try_flatten().boxed())
    }

    async fn rearrange_or_sort(&self, schema: &SchemaRef, rows: Batches, order: &Order) -> Result<Batches> {
        let memory = MemoryConsumer::new("rows in order").with_can_spill(true).register(self.context.memory_pool());
        let (mut rows, mut held) = (rows.fuse(), Stretches::default());
        while let Some(batch) = rows.try_next().await? {
            let bytes = held.push(batch, order)?;
            if held.are_short(held.stretches.len()) || self.admit(memory.size()).is_err() || memory.try_grow(bytes).is_err() {
                return self.sort_fully(schema, stream::iter(held.batches).map(Ok).chain(rows).boxed(), order, None);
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
            None => self.sort_fully(schema, stream::iter(held.batches).map(Ok).boxed(), order, None),
        }
    }

    fn sort_fully(&self, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Result<Batches> {
        let Some(ordering) = order.physical(schema) else { return Ok(rows) };
        let source = Arc::new(Streamed::once(schema.clone(), rows));
        let source = StreamingTableExec::try_new(schema.clone(), vec![source], None, [], false, None)?;
        Ok(SortExec::new(ordering, Arc::new(source)).with_fetch(fetch).execute(0, self.context.clone())?.err_into().boxed())
    }
}

#[derive(Default)]
struct Stretches {
    batches: Vec<RecordBatch>,
    /// For each batch.
    keys: Vec<Encoded>,
    /// Each is a batch, and some rows of it that are in order.
    stretches: Vec<(usize, Range<usize>)>,
    rows: usize,
}

impl Stretches {
    /// Returns how many more bytes it then holds.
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

    /// `None` if the stretches interleave too finely.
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
