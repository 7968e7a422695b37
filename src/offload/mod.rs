//! Runs large recomputes on other machines. The crate `millpond-ballista` implements [`Offload`] with a Ballista cluster, and
//! only another such back end needs this module.
//!
//! What travels is a trickle's text and its inputs' lists of files. Each worker compiles that again, checks that it came to the
//! same plan, and runs its part with the operators that a local recompute uses.

mod cut;
mod job;
mod remote;
mod stage;

pub(crate) use remote::{Cluster, Remote};
pub use stage::{Decoder, Stage};

use std::fmt;
use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

/// A cluster, for [`CatchmentBuilder::offload`](crate::CatchmentBuilder::offload).
pub trait Offload: fmt::Debug + Send + Sync + 'static {
    /// The cluster's name in reports. It must hold no secret.
    fn name(&self) -> String;

    /// Into how many parts to split the work on inputs of this many bytes.
    fn parts(&self, bytes: u64) -> usize;

    /// The rows of all of a plan's partitions, in any order.
    ///
    /// The plan is made of [`Stage`]s, DataFusion's hash repartitions and coalesces between them, and small in-memory tables.
    /// Each partition of a stage is independent of the others, and can be run again. After any error, the work runs locally.
    fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> BoxFuture<'_, datafusion::error::Result<SendableRecordBatchStream>>;
}
