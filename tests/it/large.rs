//! Large changes and first builds: the choice of a strategy, files that are written side by side, and the order of joins.

use std::sync::Arc;

use millpond::ErrorKind::Data;
use millpond::Merge;
use millpond::datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use millpond::datafusion::physical_plan::ExecutionPlan;
use millpond::datafusion::physical_plan::joins::HashJoinExec;
use millpond::datafusion::prelude::SessionConfig;
use millpond::prelude::*;

use crate::lake::{Lake, refused};

const TOTALS: &str = "SELECT k, sum(v) FROM p.t JOIN p.d USING (id) GROUP BY k";

fn totals(pond: &Pond) -> Trickle {
    pond.trickle_sql("SELECT k, sum(v) AS v FROM t JOIN d USING (id) GROUP BY k")
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_p_the_cheaper_strategy_is_taken_and_both_estimates_are_given() {
    let mut lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS v FROM range(50000)").await;
    lake.merge("d", "SELECT value AS id, value % 7 AS k FROM range(50000)").await;
    let view = |pond: &Pond| -> Merge { totals(pond).merge("v") };
    assert_eq!(lake.check(view, "first_run", TOTALS).await.estimates, None);
    lake.reopen().await;

    lake.catchment.execute("UPDATE p.t SET v = v + 1").await.unwrap();
    let estimates = lake.check(view, "cheaper", TOTALS).await.estimates.unwrap();
    assert!(estimates.recompute < estimates.incremental);
    lake.catchment.execute("UPDATE p.t SET v = v + 1 WHERE id % 49 = 0").await.unwrap();
    let estimates = lake.check(view, "incremental", TOTALS).await.estimates.unwrap();
    assert!(estimates.incremental < estimates.recompute);

    lake.catchment.execute("UPDATE p.t SET v = v + 1").await.unwrap();
    assert_eq!(lake.check(|pond| totals(pond).p(1.0).merge("v"), "incremental", TOTALS).await.estimates, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_of_few_rows_or_to_an_append_output_is_never_recomputed_for_cost() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value % 999 AS k FROM range(50000)").await;
    lake.merge("d", "SELECT value AS id, 0 AS v FROM range(999)").await;
    let view = |pond: &Pond| pond.trickle_sql("SELECT sum(v) AS v FROM t JOIN d ON k = d.id").merge("v");
    lake.refresh(view).await.unwrap();
    for runs in [1, 3] {
        for _ in 0..runs {
            lake.catchment.execute("UPDATE p.d SET v = v + 1").await.unwrap();
        }
        lake.check(view, "incremental", "SELECT sum(v) FROM p.t JOIN p.d ON k = d.id").await;
    }

    let log = |pond: &Pond| pond.trickle("t").append("log");
    lake.refresh(log).await.unwrap();
    lake.upsert("t", "SELECT value AS id, value AS k FROM range(50000, 150000)").await;
    let report = lake.refresh(log).await.unwrap();
    assert_eq!((report.reason, report.estimates, report.added), (None, None, 100_000));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_of_other_columns_stops_at_the_scan() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS v, 0 AS other FROM range(20000)").await;
    lake.merge("d", "SELECT value AS id, value % 7 AS k FROM range(20000)").await;
    let view = |pond: &Pond| totals(pond).p(1.0).merge("v");
    lake.refresh(view).await.unwrap();
    lake.catchment.execute("UPDATE p.t SET other = 1").await.unwrap();
    let operators = lake.check(view, "incremental", TOTALS).await.operators;
    assert!(operators.iter().all(|own| own.operator.starts_with("Scan")), "{operators:?}");
}

/// Four cores' worth of lanes over a table of four files, each of which is longer than a lane's first chunk.
async fn four_lanes() -> Lake {
    let config = SessionConfig::new().with_target_partitions(4).set_usize("datafusion.optimizer.repartition_file_min_size", 1);
    let lake = Lake::with(Catchment::builder().config(config).memory_limit(32 << 20)).await;
    lake.merge("t", "SELECT value * 2 AS id, value % 9 AS v FROM range(131072)").await;
    for file in 1..4 {
        lake.upsert("t", &format!("SELECT value * 2 AS id, value % 9 AS v FROM range({file} * 131072, ({file} + 1) * 131072)"))
            .await;
    }
    lake
}

#[tokio::test(flavor = "multi_thread")]
async fn lanes_that_go_out_of_order_late_lose_no_row_and_repeat_no_key() {
    let lake = four_lanes().await;
    let summary = |rows: &str| format!("SELECT count(*), count(DISTINCT id), sum(id * (v + 1)) FROM {rows}");
    let ids = ["id", "CASE WHEN id % 262144 > 200000 THEN id - 150001 ELSE id END", "CASE WHEN id = 1048574 THEN 1 ELSE id END"];
    for (number, id) in ids.into_iter().enumerate() {
        let (query, table) = (format!("SELECT {id} AS id, v FROM t"), format!("v{number}"));
        let report = lake.refresh(|pond| pond.trickle_sql(&query).merge(&table).pk("id")).await.unwrap();
        assert_eq!(report.added, 4 * 131_072);
        let expected = format!("(SELECT {id} AS id, v FROM p.t)");
        assert_eq!(lake.rows(&summary(&format!("p.{table}"))).await, lake.rows(&summary(&expected)).await);
    }
    // The last row of one lane repeats the first of the next, or one from the middle of another.
    for (id, twin) in [(262_142, 262_144), (1_048_574, 400_000)] {
        let query = format!("SELECT CASE WHEN id = {id} THEN {twin} ELSE id END AS id, v FROM t");
        let refresh = lake.refresh(|pond| pond.trickle_sql(&query).merge("twins").pk("id")).await;
        refused(refresh, Data, &format!("(id) = ({twin}) appears twice"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_that_would_multiply_rows_are_run_in_another_order() {
    let lake = Lake::new().await;
    lake.merge("sale", "SELECT value AS id, value % 2 AS item, value % 5000 AS day FROM range(100000)").await;
    lake.merge("stock", "SELECT value AS id, value % 2 AS item, value // 2 AS shelf FROM range(100000)").await;
    lake.merge("day", "SELECT value AS id, value * 10 AS shelf FROM range(5000)").await;
    // As it is written, the first join has five thousand million rows.
    let query = "SELECT count(*) AS n, sum(stock.id) AS ids FROM sale JOIN stock USING (item)
                 JOIN day ON sale.day = day.id AND stock.shelf = day.shelf AND sale.id > stock.id";
    let expected = "SELECT count(*), sum(stock) FROM (SELECT value, value % 5000 * 20 + value % 2 AS stock FROM range(100000)) WHERE value > stock";
    lake.check(|pond| pond.trickle_sql(query).merge("v"), "first_run", expected).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_join_is_not_the_side_that_is_hashed() {
    let lake = Lake::new().await;
    lake.merge("sale", "SELECT value AS id, value % 10 AS item, value % 500 AS day FROM range(80000)").await;
    lake.merge("item", "SELECT value AS id FROM range(10)").await;
    lake.merge("day", "SELECT value AS id FROM range(500)").await;
    let rows = lake.catchment.query("FROM p.sale JOIN p.item ON item = item.id JOIN p.day ON day = day.id").await.unwrap();
    let mut hashed = Vec::new();
    let note = |node: &Arc<dyn ExecutionPlan>| {
        hashed.extend(node.downcast_ref::<HashJoinExec>().map(|join| join.left().schema().fields().len()));
        Ok(TreeNodeRecursion::Continue)
    };
    rows.create_physical_plan().await.unwrap().apply(note).unwrap();
    assert_eq!(hashed, [1, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_reads_only_the_part_of_a_table_that_its_keys_can_be_in() {
    let lake = four_lanes().await;
    lake.merge("d", "SELECT value AS id, value % 3 AS k FROM range(300000, 300500)").await;
    lake.delete("t", "id % 10 = 0").await;
    let expected = "SELECT value % 3, sum(value // 2 % 9) FROM range(300000, 300500, 2) WHERE value % 10 > 0 GROUP BY 1";
    assert!(lake.check(|pond| totals(pond).merge("v"), "first_run", expected).await.rows_read < 140_000);
    let unmatched = "SELECT count(*), count(k) FROM p.t LEFT JOIN p.d USING (id)";
    assert_eq!(lake.rows(unmatched).await, ["419430 200"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_is_divided_among_the_cores_gives_what_a_recompute_does() {
    let lake = Lake::new().await;
    let rows = |salt: u32| {
        format!(
            "SELECT value AS id, nullif((value * {salt}) % 9001, 5) AS k, 'n' || (value + {salt}) % 7001 AS name,
                    (value * {salt} % 1013)::DECIMAL(9, 2) AS v, (value % 811 - 400) * ({salt} % 3 - 1)::DOUBLE AS x
             FROM range(24000) WHERE value % 11 <> {salt} % 11"
        )
    };
    lake.merge("t", &rows(3)).await;
    lake.merge("u", &format!("FROM ({}) WHERE id < 9000", rows(7))).await;
    let queries = [
        "SELECT t.id, t.v, u.v AS w, u.id AS other FROM p.t FULL JOIN p.u ON t.k = u.id",
        "SELECT name, count(*) AS n, sum(t.v) AS v, max(t.v) AS most, min(u.x) AS least FROM p.t JOIN p.u USING (name) GROUP BY name",
        "SELECT x, k % 2 AS odd, count(*) AS n, min(id) AS id FROM p.t WHERE k NOT IN (SELECT id FROM p.u) GROUP BY ALL",
        "SELECT id, lag(v) OVER (PARTITION BY k % 500 ORDER BY id) AS v FROM p.t",
        "SELECT id, k, v, sum(v) OVER (PARTITION BY k ORDER BY id) AS so_far FROM p.t",
    ];
    let view = |pond: &Pond, number: usize| match number {
        4 => pond.trickle("t").p(1.0).select("id, k, v").along("id").accumulate("k", [acc::sum("v")]).merge("v4"),
        _ => pond.trickle_sql(queries[number].replace("p.", "")).p(1.0).merge(format!("v{number}")).keyless(),
    };
    for salt in [None, Some(13), Some(17)] {
        if let Some(salt) = salt {
            lake.merge("t", &rows(salt)).await;
            lake.merge("u", &format!("FROM ({}) WHERE id < 9000", rows(salt + 6))).await;
        }
        for (number, query) in queries.iter().enumerate() {
            let report = lake.refresh(|pond| view(pond, number)).await.unwrap();
            assert_eq!(report.reason.is_none(), salt.is_some(), "{report:?}");
            assert!(lake.rows(&format!("FROM p.v{number}")).await == lake.rows(query).await, "{query}");
        }
    }
}
