//! How a table's rows are laid out in files: clustering, partitions, copy on write, metadata and compaction.

use std::sync::Arc;

use millpond::datafusion::physical_plan::metrics::MetricValue;
use millpond::datafusion::physical_plan::{ExecutionPlan, collect};
use millpond::deltalake::{DeltaTable, DeltaTableBuilder, ensure_table_uri};
use millpond::prelude::*;
use millpond::{ErrorKind, Write};

use crate::delta;
use crate::lake::{Lake, refused};

async fn open(lake: &Lake, table: &str) -> DeltaTable {
    DeltaTableBuilder::from_url(ensure_table_uri(lake.info(table).await.location).unwrap()).unwrap().load().await.unwrap()
}

/// The share of the row groups of `p.t` that a filter has to read.
async fn share_read(lake: &Lake, predicate: &str) -> f64 {
    fn groups(plan: &Arc<dyn ExecutionPlan>) -> [usize; 2] {
        match (plan.metrics().and_then(|metrics| metrics.sum_by_name("row_groups_pruned_statistics")), plan.children().first()) {
            (Some(MetricValue::PruningMetrics { pruning_metrics, .. }), _) => {
                [pruning_metrics.matched(), pruning_metrics.pruned()]
            }
            (_, child) => groups(child.unwrap()),
        }
    }
    let rows = lake.catchment.query(&format!("SELECT id FROM p.t WHERE {predicate}")).await.unwrap();
    let plan = rows.create_physical_plan().await.unwrap();
    assert!(!collect(plan.clone(), Arc::default()).await.unwrap().is_empty());
    let [read, skipped] = groups(&plan);
    read as f64 / (read + skipped) as f64
}

#[tokio::test(flavor = "multi_thread")]
async fn clustering_on_two_columns_lets_a_filter_on_either_skip_most_row_groups() {
    let lake = Lake::new().await;
    let points = "SELECT value AS id, value * 7919 % 521 AS x, pow(value % 499, 3) :: BIGINT AS y FROM range(262144)";
    lake.write(points, |pond, rows| pond.append_table("t", rows).cluster_by(["x", "y"])).await.unwrap();
    for predicate in ["x = 100", "x BETWEEN 400 AND 420", "y = 1000", "y > 120000000"] {
        assert!(share_read(&lake, predicate).await <= 0.3, "{predicate}");
    }
    let view = |pond: &Pond| pond.trickle("t").aggregate((), [agg::count()]).merge("v");
    lake.refresh(view).await.unwrap();
    lake.write("FROM t LIMIT 0", |pond, rows| pond.append_table("t", rows).interleave(false)).await.unwrap();
    assert!(share_read(&lake, "x = 100").await < 0.1 && share_read(&lake, "y = 1000").await > 0.9);
    lake.check(view, "unchanged", "SELECT 262144").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_hold_any_text_and_follow_their_rows() {
    let lake = Lake::new().await;
    let rows = "FROM (VALUES (1, '../a b/%', DATE '2024-02-29'), (2, NULL, NULL), (3, 'é', DATE '2024-02-29')) AS t(id, s, day)";
    lake.write(rows, |pond, rows| pond.merge_table("t", rows).pk("id").partition_by(["day", "s"])).await.unwrap();
    lake.upsert("t", "SELECT 2 AS id, 'é' AS s, DATE '2024-02-29' AS day").await;
    assert_eq!(open(&lake, "t").await.snapshot().unwrap().metadata().partition_columns(), &["day", "s"]);
    assert_eq!(delta::rows(&lake, "t").await, ["1 ../a b/% 2024-02-29", "2 é 2024-02-29", "3 é 2024-02-29"]);
    assert_eq!(delta::feed(&lake, "t", 1).await, ["2 NULL NULL update_preimage", "2 é 2024-02-29 update_postimage"]);
    let empty = lake.write("SELECT 4 AS id, '' AS s, NULL AS day", |pond, rows| pond.upsert("t", rows));
    refused(empty.await, ErrorKind::Data, "empty text");

    lake.write("FROM t", |pond, rows| pond.merge_table("t", rows).partition_by(())).await.unwrap();
    assert!(open(&lake, "t").await.snapshot().unwrap().metadata().partition_columns().is_empty());
    assert_eq!(delta::rows(&lake, "t").await, lake.rows("FROM p.t").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn copy_on_write_needs_no_deletion_vectors() {
    let (lake, view) = (Lake::new().await, |pond: &Pond| pond.trickle("t").merge("v"));
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(10)").await;
    lake.delete("t", "id = 0").await;
    lake.write("FROM t", |pond, rows| pond.merge_table("t", rows).copy_on_write()).await.unwrap();
    lake.refresh(view).await.unwrap();
    lake.upsert("t", "SELECT 5 AS id, 1 AS n").await;
    lake.check(view, "incremental", "SELECT value, CAST(value = 5 AS INT) FROM range(1, 10)").await;
    assert_eq!(open(&lake, "t").await.snapshot().unwrap().protocol().min_reader_version(), 1);
    assert_eq!(delta::rows(&lake, "t").await, lake.rows("FROM p.v").await);
    assert_eq!(delta::feed(&lake, "t", 1).await, ["5 0 update_preimage", "5 1 update_postimage"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn metadata_is_remembered_and_is_no_change() {
    let (lake, view) = (Lake::new().await, |pond: &Pond| pond.trickle("t").merge("v"));
    assert!(lake.catchment.table_metadata("p.t").await.unwrap().is_empty());
    lake.merge("t", "SELECT value AS id FROM range(10)").await;
    lake.refresh(view).await.unwrap();
    lake.write("FROM t", |pond, rows| pond.merge_table("t", rows).metadata([("owner", "sales")])).await.unwrap();
    lake.check(view, "unchanged", "FROM p.t").await;
    lake.upsert("t", "SELECT 10 AS id").await;
    lake.check(view, "incremental", "FROM p.t").await;
    assert_eq!(lake.another().await.table_metadata("p.t").await.unwrap()["owner"], "sales");
    assert_eq!(open(&lake, "t").await.snapshot().unwrap().metadata().configuration()["owner"], "sales");
    lake.write("FROM t", |pond, rows| pond.merge_table("t", rows).reset_options()).await.unwrap();
    assert!(lake.catchment.table_metadata("p.t").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_bad_option_is_a_plan_error() {
    let lake = Lake::new().await;
    type Stated = fn(Write) -> Write;
    let options: [(Stated, _); 7] = [
        (|write| write.cluster_by("nothing"), "cluster_by column nothing"),
        (|write| write.cluster_by("id").cluster_bits(0), "cluster_bits is from 1"),
        (|write| write.interleave(false), "need the columns of cluster_by"),
        (|write| write.partition_by("x"), "x is Float64"),
        (|write| write.partition_by(["id", "id"]), "names id twice"),
        (|write| write.metadata([("Delta.appendOnly", "true")]), "Delta's own settings"),
        (|write| write.retain_n(0), "at least 1"),
    ];
    for (option, words) in options {
        refused(
            lake.write("SELECT 1 AS id, 1.5::DOUBLE AS x", |pond, rows| option(pond.append_table("t", rows))).await,
            ErrorKind::Plan,
            words,
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn small_files_are_merged_and_no_reader_sees_it() {
    let mut lake = Lake::new().await;
    let (view, query) = (
        |pond: &Pond| pond.trickle("t").p(1.0).aggregate("n", [agg::count()]).merge("v"),
        "SELECT n, count(*) FROM p.t GROUP BY n",
    );
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(30)").await;
    lake.refresh(view).await.unwrap();
    for run in 1..=40 {
        lake.upsert("t", &format!("SELECT {} AS id, {run} AS n", run % 25)).await;
        if run % 13 == 0 {
            lake.reopen().await;
        }
        // A reader that skips some runs crosses their compactions.
        if run % 10 < 5 {
            assert!(lake.check(view, "incremental", query).await.rows_read < 30);
        }
    }
    let table = open(&lake, "t").await;
    assert!(table.get_file_uris().unwrap().count() < 8 && lake.info("t").await.version > 40);
    assert_eq!(delta::rows(&lake, "t").await, lake.rows("FROM p.t").await);
    assert_eq!(delta::feed(&lake, "t", 1).await.len(), 80);
    assert_eq!(lake.rows("SELECT count(*) FROM p.t__changelog").await, ["110"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_mostly_deleted_is_rewritten() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id FROM range(20000)").await;
    lake.delete("t", "id % 10 > 0").await;
    let files = open(&lake, "t").await.snapshot().unwrap().log_data().iter().map(|file| file.num_records()).collect::<Vec<_>>();
    assert_eq!((files, lake.info("t").await.version), (vec![Some(2000)], 2));
}
