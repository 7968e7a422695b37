//! Hands a plan to the scheduler, and streams its rows from the executors.

use std::sync::Arc;

use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_core::utils::GrpcClientConfig;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use millpond::datafusion::common::exec_err;
use millpond::datafusion::error::Result;
use millpond::datafusion::execution::SendableRecordBatchStream;
use millpond::datafusion::physical_plan::ExecutionPlan;
use millpond::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use millpond::offload::Offload;

use crate::codec::MESSAGE_BYTES;
use crate::job::Job;

/// Of Parquet. A part's join holds one side's rows in memory, at several times their size on disk.
const PART_BYTES: u64 = 128 << 20;
const MOST_PARTS: usize = 4096;

/// A cluster, for [`CatchmentBuilder::offload`](millpond::CatchmentBuilder::offload). It is not contacted until there is work for it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ballista {
    scheduler: String,
    parts: usize,
}

impl Ballista {
    /// The cluster whose scheduler listens at `host:port`, which may be given as an `http://` URL.
    pub fn new(scheduler: impl Into<String>) -> Self {
        Self { scheduler: scheduler.into().trim_start_matches("http://").trim_end_matches('/').to_owned(), parts: 8 }
    }

    /// Splits each stage into at least this many tasks, 8 by default: give the cores of all the executors. Larger inputs get a task
    /// for each 128 MiB, up to 4,096.
    pub fn parts(self, parts: usize) -> Self {
        Self { parts, ..self }
    }
}

impl Offload for Ballista {
    fn name(&self) -> String {
        self.scheduler.clone()
    }

    fn parts(&self, bytes: u64) -> usize {
        usize::try_from(bytes.div_ceil(PART_BYTES)).unwrap_or(MOST_PARTS).max(self.parts).min(MOST_PARTS)
    }

    fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> BoxFuture<'_, Result<SendableRecordBatchStream>> {
        Box::pin(async move {
            let (schema, job) = (plan.schema(), Job::new(&self.scheduler, plan)?);
            let parts = stream::iter(job.run().await?).then(fetch).try_flatten();
            Ok(Box::pin(RecordBatchStreamAdapter::new(schema, parts)) as _)
        })
    }
}

/// The rows of one part of a job's result, from the executor that has them.
async fn fetch(location: PartitionLocation) -> Result<SendableRecordBatchStream> {
    let (layout, usual) = (location.layout(), GrpcClientConfig::default());
    let PartitionLocation { executor_meta: Some(executor), partition_id: Some(part), file_id, .. } = location else {
        return exec_err!("the scheduler does not say where a part of the result is");
    };
    let (port, bytes, tries, wait) =
        (executor.port as u16, MESSAGE_BYTES as usize, usual.io_retries_times, usual.io_retry_wait_time_ms);
    let rows = async {
        let mut client = BallistaClient::try_new(&executor.host, port, bytes, false, None, tries, wait, 0, 0).await?;
        client.fetch_partition(&executor.id, &part.into(), file_id, layout, true).await
    };
    rows.await.map_err(BallistaError::into_datafusion)
}
