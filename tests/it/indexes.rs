//! Stored indexes: when they are made, that nothing depends on them, and when they go.

use std::fs;

use millpond::prelude::*;
use millpond::{Merge, Plan, Strategy};
use serde_json::json;

use crate::lake::{Lake, lines};

const JOINED: &str = "SELECT line.id, name FROM p.line JOIN p.part ON part = part.id";

fn joined(pond: &Pond) -> Merge {
    pond.trickle_sql(JOINED).p(1.0).merge("v")
}

async fn stocked() -> Lake {
    let lake = Lake::new().await;
    lake.merge("line", "SELECT value AS id, value * 7919 % 5000 AS part FROM range(30000)").await;
    lake.merge("part", "SELECT value AS id, 0 AS name FROM range(5000)").await;
    lake.check(joined, "first_run", JOINED).await;
    lake
}

fn indexes(lake: &Lake) -> Vec<String> {
    lake.files().into_iter().filter(|file| file.contains("/_indexes/")).collect()
}

/// The rows that a new process decodes to follow a change to one part.
async fn rename(lake: &mut Lake, name: u32) -> u64 {
    lake.upsert("part", &format!("SELECT 4321 AS id, {name} AS name")).await;
    lake.reopen().await;
    let report = lake.check(joined, "incremental", JOINED).await;
    report.operators.iter().filter(|own| own.operator.starts_with("Join")).map(|own| own.rows_decoded).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_comes_with_the_first_build_is_shared_and_goes_with_its_last_view() {
    let mut lake = stocked().await;
    let stored = indexes(&lake);
    assert_eq!(stored.len(), 1);
    assert!(rename(&mut lake, 1).await <= 6 * 1024);
    let other = lake.refresh(|pond| pond.trickle_sql("SELECT part, max(id) FROM line GROUP BY part").merge("w")).await.unwrap();
    assert!(other.operators.iter().all(|own| own.operator != "Index"), "{other:?}");
    for (view, left) in [("v", &stored[..]), ("w", &[])] {
        lake.catchment.execute(&format!("DROP TABLE p.{view}")).await.unwrap();
        lake.catchment.checkpoint().await.unwrap();
        assert_eq!(indexes(&lake), left);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn indexes_follow_the_files_that_come_and_go() {
    let mut lake = stocked().await;
    lake.upsert("line", "SELECT value AS id, value * 31 % 5000 AS part FROM range(25000, 40000)").await;
    lake.check(joined, "incremental", JOINED).await;
    lake.catchment.settled().await;
    let before = indexes(&lake);
    assert_eq!(before.len(), 2);
    assert!(rename(&mut lake, 1).await <= 9 * 1024);

    lake.catchment.checkpoint().await.unwrap();
    assert_eq!(indexes(&lake), [""; 0], "the two files are now one");
    lake.check(joined, "unchanged", JOINED).await;
    lake.catchment.settled().await;
    assert_eq!(indexes(&lake).len(), 1);
    assert!(rename(&mut lake, 2).await <= 9 * 1024);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_or_damaged_index_costs_one_scan() {
    let mut lake = stocked().await;
    let path = lake.path(&indexes(&lake)[0]);
    let sound = fs::read(&path).unwrap();
    let flipped = |from: usize| sound.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at >= from && at % 500 == 9)).collect();
    let damages = [None, Some(vec![]), Some(sound[..sound.len() / 2].to_vec()), Some(flipped(0)), Some(flipped(500))];
    for (round, damage) in (1..).zip(damages) {
        damage.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        lake.catchment.check().await.unwrap();
        assert!(rename(&mut lake, 2 * round).await >= 30_000, "round {round}");
        assert!(fs::read(&path).unwrap() == sound && rename(&mut lake, 2 * round + 1).await <= 6 * 1024, "round {round}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outside_table_is_indexed_by_its_reader() {
    let (source, lake) = (stocked().await, Lake::new().await);
    let query = JOINED.replace(" p.", " raw.");
    let chain = json!([{"op": "sql", "query": query}, {"op": "merge", "table": "v", "pk": ["id"]}]);
    let plan = json!({"format": 1, "pond": "p", "sources": {"raw": {"delta": source.path("p/v0")}}, "trickles": [chain]});
    let plan = Plan::from_json(&plan.to_string()).unwrap();
    lake.catchment.run_plan(&plan).await.unwrap();
    assert_eq!(indexes(&lake).len(), 1);
    source.upsert("part", "SELECT 4321 AS id, 1 AS name").await;
    let report = lake.another().await.run_plan(&plan).await.unwrap().writes.remove(0);
    assert!(report.strategy == Some(Strategy::Incremental) && report.rows_decoded < 15_000, "{report:?}");
    assert_eq!(lake.rows("FROM p.v").await, source.rows(JOINED).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_of_any_type_are_found_whether_they_order_the_files_or_not() {
    const KEYS: [&str; 11] = [
        "CAST(n - 2000 AS SMALLINT) AS a",
        "(n - 2000) * 4000000000000000 AS a",
        "DATE '1960-01-01' + CAST(n AS INT) AS a",
        "repeat('x', 70) || n AS a",
        "CAST('b' || n AS BYTEA) AS a",
        "CASE WHEN n = 7 THEN CAST('NaN' AS DOUBLE) ELSE (n - 1000) * -0.5::DOUBLE END AS a",
        "CAST(n AS DECIMAL(30, 2)) AS a",
        "to_timestamp_seconds(n * 1000000) AS a",
        "n % 2 = 0 AS a, n / 2 AS b",
        "n % 3 AS a, [n] AS b",
        "make_time(CAST(n / 3600 AS INT), CAST(n / 60 % 60 AS INT), CAST(n % 60 AS INT)) AS a",
    ];
    for key in KEYS {
        let (mut lake, names) = (Lake::new().await, if key.contains("AS b") { &["a", "b"][..] } else { &["a"] });
        let rows = |number: &str, more: &str, range: &str| {
            format!("SELECT {}, {more} FROM (SELECT value, {number} AS n FROM range({range}))", key)
        };
        lake.merge("fact", &rows("nullif(value * 7919 % 4000, 1)", "value AS id", "12000")).await;
        lake.write(&rows("value", "0 AS v", "2, 4000"), |pond, rows| pond.merge_table("dim", rows).keyless()).await.unwrap();
        lake.write(&rows("value % 4000", "value AS id", "12000"), |pond, rows| pond.merge_table("bag", rows).keyless())
            .await
            .unwrap();
        let on = |table: &str| {
            Vec::from_iter(names.iter().map(|name| format!("{table}.{name} IS NOT DISTINCT FROM dim.{name}"))).join(" AND ")
        };
        let query = format!(
            "SELECT fact.id, bag.id AS other, v FROM p.dim JOIN p.fact ON {} LEFT JOIN p.bag ON {}",
            on("fact"),
            on("bag")
        );
        let view = |pond: &Pond| pond.trickle_sql(&query).merge("v").keyless();
        lake.refresh(view).await.unwrap_or_else(|error| panic!("{key}: {error}"));
        let added = rows("[NULL, 0, 7, 341, 1000, 3999, 4001][value + 1]", "1 AS v, 1 AS _duckstring_d", "7");
        lake.write(&added, |pond, rows| pond.apply_zset("dim", rows)).await.unwrap();
        lake.reopen().await;
        let report = lake.refresh(view).await.unwrap();
        assert!(report.strategy == Some(Strategy::Incremental) && report.added >= 45, "{key}: {report:?}");
        let recomputed = lines(lake.catchment.query(&format!("{query} WHERE v = 1")).await.unwrap()).await;
        assert_eq!(lake.rows("FROM p.v WHERE v = 1").await, recomputed, "{key}");
    }
}
