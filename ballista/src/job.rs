//! One job on the scheduler, which is cancelled if nobody waits for it any more.
//!
//! Ballista's own client keeps a job's id to itself, so the job is submitted and polled here.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CancelJobParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair, PartitionLocation};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use ballista_core::version::insert_version_header;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use millpond::datafusion::common::exec_err;
use millpond::datafusion::error::{DataFusionError, Result};
use millpond::datafusion::physical_plan::ExecutionPlan;
use millpond::datafusion::prelude::SessionConfig;
use tokio::sync::oneshot;

use crate::codec::{MESSAGE_BYTES, codec};

/// Each poll has a time limit, where a subscription would wait for ever on a scheduler that hangs.
const POLL_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Job {
    url: String,
    request: ExecuteQueryParams,
}

impl Job {
    pub(crate) fn new(scheduler: &str, plan: Arc<dyn ExecutionPlan>) -> Result<Self> {
        let config = SessionConfig::new_with_ballista()
            .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES as usize)
            .set_u64(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
        let settings = config.options().entries().into_iter().map(|entry| KeyValuePair { key: entry.key, value: entry.value });
        let (mut bytes, id) = (Vec::new(), uuid::Uuid::new_v4().to_string());
        PhysicalPlanNode::try_from_physical_plan(plan, &*codec())?.try_encode(&mut bytes)?;
        let (query, settings) = (Some(Query::PhysicalPlan(bytes)), settings.collect());
        Ok(Self {
            url: format!("http://{scheduler}"),
            request: ExecuteQueryParams { query, settings, session_id: id.clone(), operation_id: id },
        })
    }

    /// Where the parts of its result are.
    ///
    /// The job is followed on a blocking thread with a runtime of its own. The caller's runtime waits for such a thread as it
    /// shuts down, so a program that is interrupted still cancels its job.
    pub(crate) async fn run(self) -> Result<Vec<PartitionLocation>> {
        let (_waiting, caller) = oneshot::channel();
        let follow = move || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.follow(caller));
        tokio::task::spawn_blocking(follow).await.map_err(failed)?
    }

    async fn follow(self, mut caller: oneshot::Receiver<()>) -> Result<Vec<PartitionLocation>> {
        let endpoint = create_grpc_client_endpoint(self.url, Some(&GrpcClientConfig::default())).map_err(failed)?;
        let mut scheduler = SchedulerGrpcClient::new(endpoint.connect().await.map_err(failed)?)
            .max_encoding_message_size(MESSAGE_BYTES as usize)
            .max_decoding_message_size(MESSAGE_BYTES as usize);
        let mut request = tonic::Request::new(self.request);
        insert_version_header(request.metadata_mut());
        let job_id = match scheduler.execute_query(request).await.map_err(failed)?.into_inner().result {
            Some(Submitted::Success(submitted)) => submitted.job_id,
            refusal => return exec_err!("the scheduler refused the job: {refusal:?}"),
        };
        loop {
            let reply = scheduler.get_job_status(GetJobStatusParams { job_id: job_id.clone() }).await.map_err(failed)?;
            let is_running = match reply.into_inner().status.and_then(|job| job.status) {
                Some(Status::Successful(job)) => return Ok(job.partition_location),
                Some(Status::Failed(job)) => return exec_err!("the job {job_id} failed: {}", job.error),
                status => matches!(status, Some(Status::Running(_))),
            };
            let is_abandoned = caller.try_recv() == Err(oneshot::error::TryRecvError::Closed);
            // The scheduler ignores the cancellation of a job that it has yet to plan.
            if is_abandoned && is_running {
                scheduler.cancel_job(CancelJobParams { job_id }).await.map_err(failed)?;
                return exec_err!("the job was cancelled");
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

fn failed(error: impl std::fmt::Debug) -> DataFusionError {
    DataFusionError::Execution(format!("{error:?}"))
}
