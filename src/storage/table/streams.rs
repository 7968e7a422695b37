//! Streams of rows as DataFusion's sources.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::error::{Result, error};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) fn one_batch(rows: RecordBatch) -> Batches {
    stream::iter([Ok(rows)]).boxed()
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
