//! Recomputes through the offload trait, on a cluster that is this process.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use millpond::arrow::datatypes::DataType;
use millpond::datafusion::common::tree_node::{Transformed, TreeNode};
use millpond::datafusion::error::{DataFusionError, Result as Outcome};
use millpond::datafusion::execution::SendableRecordBatchStream;
use millpond::datafusion::logical_expr::{Volatility, create_udf};
use millpond::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use millpond::datafusion::physical_plan::{ExecutionPlan, execute_stream};
use millpond::offload::{Decoder, Offload, Stage};
use millpond::prelude::*;
use millpond::{CatchmentBuilder, ErrorKind};

use crate::capture::Row;
use crate::lake::{Lake, refused};

/// Passes each stage through its bytes, as a cluster does.
#[derive(Debug, Default)]
pub(crate) struct Loopback {
    breaks_off: bool,
}

impl Offload for Loopback {
    fn name(&self) -> String {
        "loopback".to_owned()
    }

    fn parts(&self, _: u64) -> usize {
        3
    }

    fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> BoxFuture<'_, Outcome<SendableRecordBatchStream>> {
        Box::pin(async move {
            let decoder = Decoder::default();
            let plan = plan.transform_up(|node| match node.downcast_ref::<Stage>() {
                Some(stage) => {
                    Ok(Transformed::yes(decoder.decode(&stage.to_bytes(), node.children().into_iter().cloned().collect())?))
                }
                None => Ok(Transformed::no(node)),
            });
            let rows = execute_stream(plan?.data, Arc::default())?;
            let failure = self.breaks_off.then(|| Err(DataFusionError::Execution("the line went dead".to_owned())));
            Ok(Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.chain(stream::iter(failure)))) as _)
        })
    }
}

async fn lake(settings: CatchmentBuilder) -> Lake {
    let lake = Lake::with(settings).await;
    let rows = "SELECT value AS id, value % 5 AS part, value % 7 AS k, value * 0.5 AS x FROM range(200)";
    lake.write(rows, |pond, rows| pond.merge_table("t", rows).pk("id").partition_by("part")).await.unwrap();
    lake.delete("t", "id % 9 = 0").await;
    lake
}

const TOTALS: &str = "SELECT k, sum(x) AS x FROM p.t GROUP BY k";

#[tokio::test]
async fn only_a_recompute_over_the_threshold_leaves_the_process() {
    for (threshold, cluster) in [(1 << 20, None), (100, Some("loopback"))] {
        let (lake, view) = (lake(Catchment::builder().offload(Loopback::default(), threshold)).await, |pond: &Pond| {
            pond.trickle_sql(TOTALS).merge("v")
        });
        let report = lake.check(view, "first_run", TOTALS).await;
        assert_eq!((report.cluster.as_deref(), report.warning), (cluster, None));
        lake.delete("t", "id = 1").await;
        assert_eq!(lake.check(view, "incremental", TOTALS).await.cluster, None);
        let shown = lake.catchment.history("p", 9).await.unwrap().iter().map(ToString::to_string).collect::<String>();
        assert_eq!(shown.contains("recomputed (first_run) on loopback"), cluster.is_some());
    }
}

#[tokio::test]
async fn plans_that_keep_no_state_are_offloaded_too() {
    let lake = lake(Catchment::builder().offload(Loopback::default(), 0)).await;
    for (at, query) in [
        "SELECT k, count(*) AS n, (SELECT max(x) FROM p.t) AS top FROM p.t WHERE now() > '2000-01-01' AND random() < 2 GROUP BY k",
        "SELECT count(*) AS n FROM (SELECT random() < 2 AS coin FROM p.t UNION ALL SELECT true) GROUP BY coin",
        "WITH RECURSIVE up AS (SELECT id FROM p.t WHERE k = 1 UNION ALL SELECT DISTINCT id * 2 FROM up WHERE id < 50) FROM up JOIN p.t USING (id)",
    ]
    .into_iter()
    .enumerate()
    {
        let way = if at == 0 { "first_run" } else { "definition_changed" };
        let report = lake.check(|pond| pond.trickle_sql(query).merge("v").keyless(), way, query).await;
        assert_eq!((report.warning, report.cluster.is_some(), report.construct.is_some()), (None, true, true), "{query}");
    }
}

#[tokio::test]
async fn an_append_that_is_built_there_goes_on_from_its_state() {
    let lake = lake(Catchment::builder().offload(Loopback::default(), 0)).await;
    let view = |pond: &Pond| pond.trickle("t").along("id").accumulate("k", [acc::sum("x").alias("so_far")]).append("v");
    let query = "SELECT *, sum(x) OVER (PARTITION BY k ORDER BY id) FROM p.t";
    assert!(lake.check(view, "first_run", query).await.cluster.is_some());
    lake.upsert("t", "SELECT 500 AS id, 1 AS part, 1 AS k, 2.0 AS x").await;
    lake.check(view, "incremental", query).await;
}

#[tokio::test]
async fn a_failure_after_some_rows_have_come_is_a_warning() {
    let lake = lake(Catchment::builder().offload(Loopback { breaks_off: true }, 0)).await;
    let report = lake.check(|pond| pond.trickle("t").append("v"), "first_run", "FROM p.t").await;
    assert_eq!(
        (report.cluster, report.warning.unwrap().as_str()),
        (None, "it ran locally, and not on loopback: the line went dead")
    );
}

#[tokio::test]
async fn a_fault_in_the_data_is_still_an_error() {
    let lake = lake(Catchment::builder().offload(Loopback::default(), 0)).await;
    refused(lake.refresh(|pond| pond.trickle("t").mutate([("x", "id / k")]).merge("v")).await, ErrorKind::Data, "ivide by zero");
    refused(lake.refresh(|pond| pond.trickle("t").merge("v").pk("k")).await, ErrorKind::Data, "appears twice");
}

#[tokio::test]
async fn what_a_worker_could_not_reach_or_repeat_stays_local() {
    let own_abs =
        create_udf("abs", vec![DataType::Float64], DataType::Float64, Volatility::Immutable, Arc::new(|x| Ok(x[0].clone())));
    let settings = Catchment::builder().udf(own_abs).offload(Loopback::default(), 0);
    let mut lake = lake(settings.clone()).await;
    let report = lake
        .check(|pond| pond.trickle("t").select("id, abs(-x) AS x").merge("v"), "first_run", "SELECT id, -x FROM p.t WHERE id > 0")
        .await;
    assert!(report.warning.unwrap().contains("abs"));
    let count = || acc::scan(0i64, |count: &mut i64, row: Row| std::mem::replace(count, *count + row.x as i64));
    let report = lake.refresh(|pond| pond.trickle("t").along("id").accumulate((), [count()]).merge("w")).await.unwrap();
    assert!(report.warning.unwrap().contains("is a closure"));

    lake.catchment = settings.in_memory();
    lake.merge("t", "SELECT 1 AS id").await;
    assert!(lake.check(|pond| pond.trickle("t").merge("v"), "first_run", "FROM p.t").await.warning.unwrap().contains("memory"));
}
