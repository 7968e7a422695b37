//! DataFusion, set up so that a plan means the same whichever way it is run.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::OptimizerOptions;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::prelude::SessionConfig;
use millpond_sql::readings::is_clock;

use super::rewrite::Metrics;
use crate::error::Result;

const SHARED_HASH_TABLE_ROWS: usize = 1 << 21;
const SHARED_HASH_TABLE_BYTES: usize = 64 << 20;

/// The caller's configuration, but for the settings that Millpond relies on.
pub(crate) fn new_session(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionState {
    millpond_sql::new_session(fitted(config, &runtime), runtime, Some(Arc::new(Metrics { separates_distinct: true })))
}

/// The context of operators that are run with no plan, which need no functions and so no session.
pub(crate) fn bare_context(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> TaskContext {
    TaskContext::default().with_session_config(fitted(config, &runtime)).with_runtime(runtime)
}

fn fitted(mut config: SessionConfig, runtime: &RuntimeEnv) -> SessionConfig {
    let options = config.options_mut();
    // A shared hash table spares a join from shuffling its larger side, so the output's files keep that side's order.
    let (joins, defaults) = (&mut options.optimizer, OptimizerOptions::default());
    if joins.hash_join_single_partition_threshold_rows == defaults.hash_join_single_partition_threshold_rows {
        joins.hash_join_single_partition_threshold_rows = SHARED_HASH_TABLE_ROWS;
    }
    if joins.hash_join_single_partition_threshold == defaults.hash_join_single_partition_threshold {
        joins.hash_join_single_partition_threshold = SHARED_HASH_TABLE_BYTES.min(pool_bytes(runtime) / 8);
    }
    // A sort sets this much aside before its first row, which under a small limit would be the whole pool.
    let reserved = &mut options.execution.sort_spill_reservation_bytes;
    *reserved = (*reserved).min(pool_bytes(runtime) / 8);
    config
}

fn pool_bytes(runtime: &RuntimeEnv) -> usize {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => usize::MAX,
    }
}

/// A session in which `now()` is `f`.
pub(crate) fn clock_at(session: &SessionState, f: DateTime<Utc>) -> SessionState {
    let mut session = session.clone();
    session.execution_props_mut().query_execution_start_time = Some(f);
    session
}

/// A session whose joins sort their sides, which is slower than hashing one but can spill.
pub(crate) fn sorting_joins(session: &SessionState) -> SessionState {
    const BYTES_PER_PARTITION: usize = 128 << 20;
    const BYTES_PER_BATCH_ROW: usize = 256 << 10;
    let mut session = session.clone();
    let pool = pool_bytes(session.runtime_env());
    let options = session.config_mut().options_mut();
    options.optimizer.prefer_hash_join = false;
    // Each partition of each side is sorted separately, in a share of the pool that has to hold several batches. At least two
    // partitions are needed, since with one DataFusion still picks a hash join.
    let execution = &mut options.execution;
    execution.target_partitions = execution.target_partitions.min(pool / BYTES_PER_PARTITION).max(2);
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(pool / 64);
    let config = session.config().clone();
    let batch_size = config.batch_size().min(pool / BYTES_PER_BATCH_ROW).max(1);
    *session.config_mut() = config.with_batch_size(batch_size);
    session
}

/// The name of a function in the plan that may give another result next time.
///
/// Call this before optimising, which folds `now()` into a constant.
pub(crate) fn unrepeatable_call(plan: &LogicalPlan) -> Result<Option<String>> {
    unrepeatable(plan, |_| true)
}

pub(crate) fn unrepeatable_beside_the_clock(plan: &LogicalPlan) -> Result<Option<String>> {
    unrepeatable(plan, |expr| !is_clock(expr))
}

fn unrepeatable(plan: &LogicalPlan, counts: fn(&Expr) -> bool) -> Result<Option<String>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                let (name, signature) = match expr {
                    Expr::ScalarFunction(call) => (call.name(), call.func.signature().clone()),
                    Expr::AggregateFunction(call) => (call.func.name(), call.func.signature().clone()),
                    Expr::WindowFunction(call) => (call.fun.name(), call.fun.signature()),
                    _ => return Ok(TreeNodeRecursion::Continue),
                };
                found = (signature.volatility != Volatility::Immutable && counts(expr)).then(|| name.to_owned());
                Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })
        })
    })?;
    Ok(found)
}
