//! Hands a plan to the scheduler, and streams its rows from the executors.

use std::sync::Arc;

use ballista_core::config::{BALLISTA_CLIENT_PULL, BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK};
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::future::BoxFuture;
use millpond::datafusion::error::Result;
use millpond::datafusion::execution::SendableRecordBatchStream;
use millpond::datafusion::physical_plan::ExecutionPlan;
use millpond::datafusion::prelude::SessionConfig;
use millpond::offload::Offload;

use crate::codec::{MESSAGE_BYTES, codec};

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
    /// The cluster whose scheduler listens at `host:port`.
    pub fn new(scheduler: impl Into<String>) -> Self {
        Self { scheduler: scheduler.into(), parts: 8 }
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
        let config = SessionConfig::new_with_ballista()
            .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES as usize)
            // Each poll has a time limit, where a subscription would wait for ever on a scheduler that hangs.
            .set_bool(BALLISTA_CLIENT_PULL, true)
            .set_u64(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
        let (url, session) = (format!("http://{}", self.scheduler), uuid::Uuid::new_v4().to_string());
        Box::pin(async move {
            execute_physical_plan::<PhysicalPlanNode>(url, &config.ballista_config(), plan, &*codec(), session, config).await
        })
    }
}
