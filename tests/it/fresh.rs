//! `keep_fresh`, `wait_for`, and `as_of` with a time.

use std::sync::atomic::Ordering;
use std::time::Duration;

use millpond::ErrorKind::{Data, Missing};
use millpond::prelude::*;
use millpond::{PondCode, Ripple};
use tokio::time::timeout;

use crate::lake::{Lake, lines, refused, with_calendar};

const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_waits_until_its_write_has_come_through_views_and_ponds() {
    // So long that only a commit can wake anything.
    let lake = Lake::with(Catchment::builder().poll_interval(Duration::from_secs(3600))).await;
    lake.script("CREATE TABLE p.t (id INT PRIMARY KEY, n INT); CREATE MATERIALIZED VIEW q.sum AS SELECT sum(n) AS n FROM p.t")
        .await;
    let copy = |pond: Pond| async move { pond.write_table("copy", pond.read_table("q.sum").await?).await.map(drop) };
    let code = PondCode::new("r", "1.0.0").with_source("q", "1.0.0").with_ripple(Ripple::new("copy", copy));
    lake.catchment.deploy(code).await.unwrap();
    lake.catchment.run("r").await.unwrap();
    lake.script("CREATE VIEW s.plain AS FROM r.copy; CREATE MATERIALIZED VIEW s.last AS SELECT n + 1 AS n FROM plain").await;
    let write = lake.execute("INSERT INTO p.t VALUES (0, 0)").await.unwrap();
    assert!(timeout(Duration::from_millis(200), lake.catchment.wait_for("s.last", &write)).await.is_err());
    refused(lake.catchment.wait_for("s.none", &write).await, Missing, "s.none");
    let fresh = lake.catchment.keep_fresh(Duration::ZERO);
    for id in 1..=10 {
        let write = lake.execute(&format!("INSERT INTO p.t VALUES ({id}, 1)")).await.unwrap();
        timeout(PATIENCE, lake.catchment.wait_for("s.last", &write)).await.unwrap().unwrap();
        assert_eq!(lake.rows("FROM s.last").await, [(id + 1).to_string()]);
    }
    // This changes no view's rows.
    let write = lake.execute("DELETE FROM p.t WHERE id = 0").await.unwrap();
    timeout(PATIENCE, lake.catchment.wait_for("s.last", &write)).await.unwrap().unwrap();
    assert!(fresh.failures().is_empty());
    // Once all is fresh, nothing more is written.
    until(async || {
        let files = lake.files();
        tokio::time::sleep(Duration::from_millis(300)).await;
        lake.files() == files
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_view_is_reported_and_recovers_while_the_others_go_on() {
    let lake = Lake::new().await;
    lake.script(
        "CREATE TABLE p.t (n INT); CREATE MATERIALIZED VIEW q.ratio AS SELECT 6 / n AS n FROM p.t;
        CREATE MATERIALIZED VIEW q.after AS SELECT count(*) FROM ratio, p.t; CREATE MATERIALIZED VIEW q.count AS SELECT count(*) FROM p.t",
    )
    .await;
    let (fresh, other) = (lake.catchment.keep_fresh(Duration::from_millis(20)), lake.another().await);
    for count in ["1", "2"] {
        let write = other.execute("INSERT INTO p.t VALUES (0)").await.unwrap();
        timeout(PATIENCE, other.wait_for("q.count", &write)).await.unwrap().unwrap();
        assert_eq!((lake.rows("FROM q.count").await, lake.rows("FROM q.after").await), (vec![count.into()], vec!["0".into()]));
    }
    until(async || {
        Vec::from_iter(fresh.failures().iter().map(|(name, error)| (name.as_str(), error.kind()))) == [("q.ratio", Data)]
    })
    .await;
    let write = other.execute("UPDATE p.t SET n = 2").await.unwrap();
    timeout(PATIENCE, other.wait_for("q.after", &write)).await.unwrap().unwrap();
    assert_eq!(lake.rows("FROM q.after").await, ["4"]);
    until(async || fresh.failures().is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clock_alone_makes_a_view_due() {
    let lake = Lake::with(Catchment::builder().poll_interval(Duration::from_secs(3600))).await;
    lake.script(
        "CREATE TABLE p.t (at TIMESTAMPTZ); CREATE MATERIALIZED VIEW q.live AS SELECT count(*) FROM p.t WHERE at > now()",
    )
    .await;
    let _fresh = lake.catchment.keep_fresh(Duration::from_millis(10));
    let write = lake.execute("INSERT INTO p.t VALUES (now() + INTERVAL '2 seconds'), (now() + INTERVAL '1 day')").await.unwrap();
    lake.catchment.wait_for("q.live", &write).await.unwrap();
    until(async || lake.rows("FROM q.live").await == ["1"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pond_with_a_schedule_or_a_lag_of_its_own_waits_for_that() {
    for pace in ["schedule = '0 0 */2 * *'", "lag = '3days'"] {
        let ((lake, day), folder) = (with_calendar().await, tempfile::tempdir().unwrap());
        let manifest = |pace: &str| format!("[pond]\nname = 'q'\nversion = '1.0.0'\n{pace}\n[sources]\np = '0.0.0'");
        std::fs::write(folder.path().join("v.sql"), "SELECT count(*) FROM p.t").unwrap();
        for (pace, words) in
            [("lag = 'soon'", "line 4"), ("schedule = '* *'", "line 4"), ("lag = '1s'\nschedule = '@daily'", "not both")]
        {
            std::fs::write(folder.path().join("pond.toml"), manifest(pace)).unwrap();
            refused(lake.catchment.deploy(PondCode::from_folder(&folder)).await, millpond::ErrorKind::Plan, words);
        }
        std::fs::write(folder.path().join("pond.toml"), manifest(pace)).unwrap();
        day.store(0, Ordering::Relaxed);
        lake.script("CREATE TABLE p.t (n INT)").await;
        lake.catchment.deploy(PondCode::from_folder(&folder)).await.unwrap();
        let fresh = lake.catchment.keep_fresh(Duration::from_millis(10));
        until(async || lake.catchment.query("FROM q.v").await.is_ok()).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        day.store(1, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(300)).await;
        lake.script("INSERT INTO p.t VALUES (1); CREATE MATERIALIZED VIEW r.v AS FROM p.t; INSERT INTO p.t VALUES (2)").await;
        until(async || lake.rows("FROM r.v").await.len() == 2).await;
        assert_eq!(lake.rows("FROM q.v").await, ["0"], "{pace}");
        assert!(!fresh.freshness().await.unwrap()["q_v1"].is_late);
        // A program that starts again keeps to the schedule.
        let fresh =
            if pace.starts_with("lag") { fresh } else { (drop(fresh), lake.catchment.keep_fresh(Duration::from_millis(10))).1 };
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert_eq!(lake.rows("FROM q.v").await, ["0"], "{pace}");
        assert!(fresh.failures().is_empty());
        day.store(2, Ordering::Relaxed);
        until(async || lake.rows("FROM q.v").await == ["2"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pond_that_nothing_writes_still_has_its_upkeep() {
    let (lake, day) = with_calendar().await;
    lake.script("CREATE TABLE p.t AS SELECT 1 AS n; UPDATE p.t SET n = 2").await;
    let _fresh = lake.catchment.keep_fresh(Duration::from_millis(10));
    until(async || {
        day.fetch_add(1, Ordering::Relaxed);
        lake.catchment.query("FROM p.t").as_of("p", 1).await.is_err_and(|error| error.kind() == Missing)
    })
    .await;
    assert_eq!(lake.rows("FROM p.t").await, ["2"]);
}

#[tokio::test]
async fn a_query_is_as_of_a_time() {
    let (lake, day) = with_calendar().await;
    for (today, sql) in [(1, "CREATE TABLE p.t AS SELECT 1 AS n"), (3, "UPDATE p.t SET n = 2"), (5, "UPDATE p.t SET n = 3")] {
        day.store(today, Ordering::Relaxed);
        lake.script(sql).await;
    }
    let at = |day: i64| lake.catchment.query("FROM p.t").as_of("p", chrono::DateTime::from_timestamp(day * 86_400, 0).unwrap());
    for (day, expected) in [(1, "1"), (2, "1"), (4, "2"), (9, "3")] {
        assert_eq!(lines(at(day).await.unwrap()).await, [expected]);
    }
    refused(at(0).await, Missing, "no run as early");
}
