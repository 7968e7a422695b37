//! Transactions that share a commit.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use millpond::ErrorKind::Data;
use millpond::prelude::*;
use tokio::sync::Notify;

use crate::lake::{Lake, refused};

#[derive(serde::Serialize, serde::Deserialize)]
struct Row {
    id: i64,
    n: i64,
}

async fn counter() -> Lake {
    let lake = Lake::new().await;
    lake.script("CREATE TABLE p.t (id BIGINT PRIMARY KEY, n BIGINT CHECK (n >= 0)); INSERT INTO p.t VALUES (0, 0)").await;
    lake
}

/// Counts itself in row 0, and writes a row of its own.
async fn count(pond: Pond, id: i64, n: i64) -> Result<i64> {
    let before = pond.get::<Row, _>("t", 0).await?.unwrap().n;
    pond.upsert("t", Rows::from_structs(&[Row { id: 0, n: before + 1 }, Row { id, n }])).await.map(|_| before)
}

#[tokio::test]
async fn those_that_wait_share_a_run_and_a_bad_row_fails_only_its_caller() {
    let mut lake = counter().await;
    lake.script("CREATE MATERIALIZED VIEW q.total AS SELECT sum(n), count(*) FROM p.t").await;
    let call =
        |id: i64| lake.catchment.transaction_with_report("p", move |pond| count(pond, id, if id % 10 == 0 { -1 } else { id }));
    let (mut places, mut runs) = (BTreeSet::new(), BTreeSet::new());
    for (id, outcome) in (1..).zip(join_all((1..=60).map(call)).await) {
        if id % 10 == 0 {
            refused(outcome, Data, "n >= 0");
            continue;
        }
        let (place, report) = outcome.unwrap();
        assert_eq!((report.writes.len(), report.writes[0].added), (1, 2));
        places.insert(place);
        runs.insert(report.run.unwrap());
    }
    assert!(places.into_iter().eq(0..54) && runs.len() < 54, "{runs:?}");
    lake.reopen().await;
    assert_eq!(lake.refresh_all().await, ["q.total incremental"]);
    assert_eq!(lake.rows("FROM q.total").await, [format!("{} 55", 54 + 1830 - 210)]);
    lake.catchment.check().recompute().await.unwrap();
}

#[tokio::test]
async fn a_slow_transaction_holds_up_none_before_it() {
    let (lake, go) = (counter().await, &Notify::new());
    let quick = async {
        lake.catchment.transaction("p", |pond| count(pond, 1, 1)).await.unwrap();
        assert_eq!(lake.rows("FROM p.t").await, ["0 1", "1 1"]);
        go.notify_one();
    };
    let slow = lake.catchment.transaction("p", |pond| async move {
        let place = count(pond, 2, 2).await;
        go.notified().await;
        place
    });
    let ((), place) = tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(quick, slow) }).await.unwrap();
    assert_eq!(place.unwrap(), 1);
    assert_eq!(crate::cast::rows(&lake.another().await, "FROM p.t").await, ["0 2", "1 1", "2 2"]);
    lake.catchment.check().await.unwrap();
}

/// Statements of every kind at once, with views of the same pond refreshed between them.
#[tokio::test(flavor = "multi_thread")]
async fn definitions_refreshes_and_writes_can_all_wait_together() {
    let lake = counter().await;
    lake.script("CREATE MATERIALIZED VIEW p.total AS SELECT sum(n) AS n FROM t").await;
    let task = async |task: i64| {
        for step in 0..6 {
            lake.script(&match (task + step) % 6 {
                0 => format!("ALTER TABLE p.t ADD c{task} INT DEFAULT 1; ALTER TABLE p.t DROP c{task}"),
                1 => "REFRESH MATERIALIZED VIEW p.total".to_owned(),
                2 => format!("CREATE TABLE p.own{task} (a INT); INSERT INTO p.own{task} VALUES (1); DROP TABLE p.own{task}"),
                _ => format!("INSERT INTO p.t (id, n) VALUES ({step}, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1"),
            })
            .await;
        }
    };
    join_all((0..6).map(task)).await;
    lake.refresh_all().await;
    assert_eq!(lake.rows("FROM p.total").await, ["18"]);
    lake.catchment.check().recompute().await.unwrap();
}

#[tokio::test]
async fn a_small_run_writes_no_file_of_deleted_rows_or_of_state() {
    let lake = counter().await;
    lake.script("INSERT INTO p.t SELECT n, n FROM range(1, 5000) AS t(n)").await;
    lake.script("CREATE MATERIALIZED VIEW q.total AS SELECT id % 500 AS k, avg(n) FROM p.t GROUP BY 1").await;
    let before = lake.files();
    lake.script("UPDATE p.t SET n = 1 WHERE id = 7").await;
    assert_eq!(lake.refresh_all().await, ["q.total incremental"]);
    lake.catchment.settled().await;
    let new = Vec::from_iter(lake.files().into_iter().filter(|file| !before.contains(file)));
    assert!(new.len() <= 8 && !new.iter().any(|file| file.contains("_state") || file.ends_with(".bin")), "{new:?}");
    let other = lake.another().await;
    other.execute("UPDATE p.t SET n = 2 WHERE id = 507").await.unwrap();
    other.refresh().await.unwrap();
    assert_eq!(lake.rows("FROM q.total").await, lake.rows("SELECT id % 500, avg(n) FROM p.t GROUP BY 1").await);
}
