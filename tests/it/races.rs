//! A run that loses a race: when it is put after its rival, when it runs again, and how it gets its turn.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use millpond::ErrorKind::Plan;
use millpond::Strategy;
use millpond::prelude::*;

use crate::cast::{pond, publish, ripple};
use crate::delta;
use crate::lake::{Lake, refused};

async fn stocked() -> Lake {
    let lake = Lake::new().await;
    for table in ["a", "b"] {
        lake.merge(table, "SELECT value AS id, 0 AS n FROM range(9)").await;
    }
    lake
}

/// Each word is something else than SQL.
async fn perform(pond: &Pond, work: &str) -> Result<()> {
    match work {
        "id" => pond.next_id("id").map(drop),
        "object" => pond.write_object("note", pond.f().to_string().as_bytes()).await.map(drop),
        "previous_f" => pond.previous_f().map(drop).ok_or_else(|| unreachable!()),
        _ if work.starts_with("FROM") => pond.sql(work).await.map(drop).or(Ok(())),
        _ => pond.execute(work).await.map(drop),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_goes_again_only_if_its_rival_changed_something_that_it_used() {
    for (own, theirs, expected) in [
        ("FROM a", "UPDATE b SET n = 5", 1),
        ("id", "object", 1),
        ("FROM b", "FROM a", 1),
        ("CREATE TABLE c AS SELECT 1 AS n", "DROP TABLE b", 1),
        ("FROM b", "UPDATE b SET n = 5", 2),
        ("FROM b__changelog", "DELETE FROM b", 2),
        ("FROM c", "CREATE TABLE \"C\" AS SELECT 1 AS n", 2),
        ("UPDATE b SET n = 1 WHERE n = 5", "UPDATE b SET n = 5", 2),
        ("CREATE TABLE \"c d\" AS SELECT 1 AS n", "CREATE TABLE c_d AS SELECT 2 AS n", 2),
        ("id", "id", 2),
        ("object", "object", 2),
        ("previous_f", "UPDATE b SET n = 5", 2),
    ] {
        let lake = stocked().await;
        let (rival, attempts) = (&lake.another().await, &AtomicU32::new(0));
        let run = lake.catchment.transaction("p", |pond| async move {
            perform(&pond, own).await?;
            pond.execute("UPDATE a SET n = n + 1 WHERE id = 0").await?;
            if attempts.fetch_add(1, SeqCst) == 0 {
                rival.transaction("p", |pond| async move { perform(&pond, theirs).await }).await?;
            }
            Ok(())
        });
        run.await.unwrap();
        assert_eq!(
            (attempts.load(SeqCst), lake.rows("SELECT sum(n) FROM p.a").await),
            (expected, vec!["1".into()]),
            "{own}, {theirs}"
        );
        for table in lake.another().await.tables().await.unwrap() {
            assert_eq!(delta::rows_at(table.location).await.len() as u64, table.rows);
        }
        assert_eq!(lake.files().iter().filter(|file| file.starts_with("p/v0/a/part-")).count(), 2);
        lake.catchment.check().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn views_follow_a_run_that_was_put_after_its_rivals() {
    let lake = stocked().await;
    let (rival, attempts) = (&lake.another().await, &AtomicU32::new(0));
    let sum = |pond: &Pond, table: &str| pond.trickle_sql(format!("SELECT sum(n) AS n FROM {table}")).p(1.0).merge("v");
    for round in 1..=3 {
        let run = lake.catchment.transaction("p", |pond| async move {
            attempts.fetch_add(1, SeqCst);
            pond.execute("UPDATE a SET n = n + 1 WHERE id = 0").await?;
            let (strategy, change) = (sum(&pond, "a").await?.report().strategy, pond.read_delta("a").await?);
            for _ in 0..2 {
                rival.execute("UPDATE p.b SET n = n + 1").await?;
            }
            Ok((strategy, change.is_full()))
        });
        let (own, is_full) = run.await.unwrap();
        let other = rival.transaction("q", |pond| sum(&pond, "p.a").into_future()).await.unwrap().report().strategy;
        let expected = Some(if round == 1 { Strategy::Comprehensive } else { Strategy::Incremental });
        assert_eq!((own, other, is_full, attempts.load(SeqCst)), (expected, expected, round == 1, round));
        assert_eq!(lake.rows("FROM p.v, q.v AS w").await, [format!("{round} {round}")]);
    }
    assert_eq!(lake.catchment.history("p", 1).await.unwrap()[0].run, Some(11));
    assert_eq!(lake.catchment.check().recompute().await.unwrap().recomputed, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_run_gets_its_turn_beside_a_stream_of_short_ones() {
    let lake = stocked().await;
    let (rival, is_done, attempts) = (lake.another().await, AtomicBool::new(false), &AtomicU32::new(0));
    let short = async {
        let mut runs = 0;
        while !is_done.load(SeqCst) {
            rival.execute("UPDATE p.a SET n = n + 1 WHERE id = 0").await.unwrap();
            runs += 1;
        }
        runs
    };
    let long = async {
        let run = lake.catchment.transaction("p", |pond| async move {
            attempts.fetch_add(1, SeqCst);
            pond.execute("UPDATE a SET n = n + 1000 WHERE id = 0").await?;
            // Longer than a process that has died is waited for.
            tokio::time::sleep(Duration::from_secs(6)).await;
            Ok(())
        });
        run.await.unwrap();
        is_done.store(true, SeqCst);
    };
    let (runs, ()) = tokio::join!(short, long);
    assert!((2..=3).contains(&attempts.load(SeqCst)) && !lake.path("p/v0/_runs/turn.json").exists());
    assert_eq!(lake.rows("SELECT sum(n) FROM p.a").await, [(1000 + runs).to_string()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_inside_another_of_its_pond_is_an_error() {
    let lake = stocked().await;
    let catchment = &lake.catchment;
    let nested = catchment.transaction("p", |_| async move {
        publish(catchment, "other", 1).await;
        refused(catchment.checkpoint().await, Plan, "inside a run of p");
        catchment.transaction("other", |_| catchment.execute("DELETE FROM p.a").into_future()).await
    });
    refused(nested.await, Plan, "inside a run of p");
    let own = catchment.clone();
    let writes = ripple("writes", |_| async move { own.execute("CREATE TABLE q.t AS SELECT 1 AS n").await.map(drop) });
    catchment.deploy(pond("q 1.0.0", &[]).with_ripple(writes)).await.unwrap();
    refused(catchment.run("q").await, Plan, "inside a run of q");
    let (first, second) =
        tokio::join!(catchment.execute("DELETE FROM p.a").into_future(), catchment.execute("DELETE FROM p.b").into_future());
    first.and(second).unwrap();
}
