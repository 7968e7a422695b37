//! Streams of rows as DataFusion's sources.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::error::{Result, error};
use crate::task::alongside;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) fn one_batch(rows: RecordBatch) -> Batches {
    stream::iter([Ok(rows)]).boxed()
}

/// Rows in several streams, which can be read side by side.
#[derive(derive_more::From)]
pub(crate) struct Lanes(pub(crate) Vec<Batches>);

impl From<Batches> for Lanes {
    fn from(rows: Batches) -> Self {
        Self(vec![rows])
    }
}

impl Lanes {
    pub(crate) fn map(self, each: impl Fn(RecordBatch) -> Result<RecordBatch> + Clone + Send + 'static) -> Self {
        let map = |rows: Batches| {
            rows.map({
                let each = each.clone();
                move |rows| each(rows?)
            })
            .boxed()
        };
        Self(self.0.into_iter().map(map).collect())
    }

    /// All the rows, in no order. Each lane is read a batch ahead, by a task of its own.
    pub(crate) fn merged(self) -> Batches {
        let step = |mut rows: Batches| alongside(async move { Ok((rows.try_next().await?, rows)) }).boxed();
        let ahead = move |rows| {
            let next = move |batch: BoxFuture<'static, Result<(Option<RecordBatch>, Batches)>>| async move {
                batch.await.map(|(batch, rest)| batch.map(|batch| (batch, step(rest))))
            };
            stream::try_unfold(step(rows), next).boxed()
        };
        match <[_; 1]>::try_from(self.0) {
            Ok([only]) => only,
            Err(lanes) => stream::iter(lanes).map(ahead).flatten_unordered(None).boxed(),
        }
    }
}

#[derive(derive_more::Debug)]
#[debug("streamed rows")]
pub(crate) struct Streamed {
    schema: SchemaRef,
    open: Box<dyn Fn() -> Batches + Send + Sync>,
}

impl Streamed {
    pub(crate) fn new(schema: SchemaRef, open: impl Fn() -> Batches + Send + Sync + 'static) -> Self {
        Self { schema, open: Box::new(open) }
    }

    /// For a plan that is run once.
    pub(crate) fn once(schema: SchemaRef, rows: Batches) -> Self {
        let (rows, spent) = (Mutex::new(Some(rows)), || stream::iter([Err(error!(Plan, "a stream was read twice"))]).boxed());
        Self::new(schema, move || rows.lock().take().unwrap_or_else(spent))
    }

    pub(crate) fn provider(self) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(StreamingTable::try_new(self.schema.clone(), vec![Arc::new(self)])?))
    }
}

impl PartitionStream for Streamed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), (self.open)().err_into()))
    }
}
