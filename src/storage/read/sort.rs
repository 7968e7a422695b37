//! Sorts a stream of rows of any size.
//!
//! Rows that fit in memory are sorted there, on all cores. Others go to DataFusion's sort, which spills.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, UInt64Array};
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
use crate::task::{aside_if_long, cores};
use crate::zset::{Order, bytes_of, concat, rows_within};

/// One array holds at most 2 GiB of text.
const MOST_HELD: usize = 1 << 30;
const BATCHES_IN_A_STEP: usize = 32;

/// The rows in order, or only the first `fetch` of them. No optimiser sees this sort, so none can drop it.
pub(crate) fn sorted(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Batches {
    let (io, schema, order) = (io.clone(), schema.clone(), order.clone());
    let sorted = async move {
        match fetch {
            None if !order.0.is_empty() => sort_if_it_fits(&io, &schema, rows, &order).await,
            _ => sort_fully(&io, &schema, rows, &order, fetch).await,
        }
    };
    stream::once(sorted).try_flatten().boxed()
}

async fn sort_if_it_fits(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order) -> Result<Batches> {
    const SORTING_A_ROW: usize = 16;
    const ROWS_AT_ONCE: usize = 1 << 16;
    let memory = MemoryConsumer::new("rows to be sorted").with_can_spill(true).register(io.context.memory_pool());
    let (mut rows, mut held) = (rows.fuse(), Vec::new());
    while let Some(batch) = rows.try_next().await? {
        let bytes = bytes_of(&batch) + bytes_of(&batch.project(&order.columns())?) + SORTING_A_ROW * batch.num_rows();
        held.push(batch);
        if memory.size() + bytes > MOST_HELD.min(2 * io.storage.pool.step_bytes()) || memory.try_grow(bytes).is_err() {
            return sort_fully(io, schema, stream::iter(held).map(Ok).chain(rows).boxed(), order, None).await;
        }
    }
    let (len, schema, order) = (held.iter().map(RecordBatch::num_rows).sum(), schema.clone(), order.clone());
    let (all, positions) = aside_if_long(len, move || {
        let all = concat(&schema, held)?;
        order.positions(&all).map(|positions| (all, UInt32Array::from(positions)))
    })
    .await?;
    let step = rows_within(&all, io.storage.pool.batch_bytes()).min(ROWS_AT_ONCE);
    let take = move |start: usize| {
        let (all, positions, _kept) = (all.clone(), positions.slice(start, step.min(len - start)), &memory);
        aside_if_long(positions.len(), move || Ok(take_record_batch(&all, &positions)?))
    };
    Ok(stream::iter((0..len).step_by(step)).map(take).buffered(cores()).boxed())
}

/// DataFusion's sort spills only whole batches, so those that go in and out are kept small beside the memory limit.
async fn sort_fully(io: &Io, schema: &SchemaRef, rows: Batches, order: &Order, fetch: Option<usize>) -> Result<Batches> {
    let Some(ordering) = order.physical(schema) else { return Ok(rows) };
    let (mut rows, bytes) = (rows.fuse(), io.storage.pool.step_bytes() / BATCHES_IN_A_STEP);
    let (first, config) = (rows.try_next().await?, io.context.session_config().clone());
    let batch_size = first.as_ref().map_or(usize::MAX, |first| rows_within(first, bytes)).min(config.batch_size());
    let context = TaskContext::default().with_runtime(io.context.runtime_env());
    let context = context.with_session_config(config.with_batch_size(batch_size));

    let rows = stream::iter(first).map(Ok).chain(rows).map_ok(move |batch| stream::iter(cut(batch, bytes))).try_flatten();
    let source = Arc::new(Streamed::once(schema.clone(), rows.boxed()));
    let source = StreamingTableExec::try_new(schema.clone(), vec![source], None, [], false, None)?;
    Ok(SortExec::new(ordering, Arc::new(source)).with_fetch(fetch).execute(0, Arc::new(context))?.err_into().boxed())
}

/// Pieces of about this many bytes. They are copies, since the sort would count a slice as its whole buffer.
fn cut(rows: RecordBatch, bytes: usize) -> impl Iterator<Item = Result<RecordBatch>> {
    let (len, step, is_small) = (rows.num_rows(), rows_within(&rows, bytes), rows.get_array_memory_size() <= bytes);
    (0..len).step_by(step).map(move |start| match start..len.min(start + step) {
        piece if is_small => Ok(rows.slice(start, piece.len())),
        piece => Ok(take_record_batch(&rows, &UInt64Array::from_iter_values(piece.map(|row| row as u64)))?),
    })
}
