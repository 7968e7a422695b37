//! The run log: crashes between a commit's steps, other writers, and long histories.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use millpond::ErrorKind::{Conflict, Corrupt, Data, Missing, Plan};
use millpond::prelude::*;
use millpond::{Error, Merge};

use crate::delta;
use crate::lake::{Lake, lines, refused};

const ENTRY: &str = "p/v0/t/_delta_log/00000000000000000001.json";

async fn two_runs() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(2)").await;
    lake.upsert("t", "SELECT 1 AS id, 1 AS n").await;
    lake
}

async fn increment(pond: Pond) -> Result<()> {
    pond.upsert("t", pond.sql("SELECT id, n + 1 AS n FROM t WHERE id = 0").await?).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_or_torn_delta_entry_is_restored_by_the_next_run() {
    let mut lake = two_runs().await;
    let entry = fs::read(lake.path(ENTRY)).unwrap();
    for left in [None, Some(vec![]), Some(entry[..40].to_vec()), Some(vec![0; entry.len()])] {
        fs::remove_file(lake.path(ENTRY)).unwrap();
        left.iter().for_each(|bytes| fs::write(lake.path(ENTRY), bytes).unwrap());
        lake.reopen().await;
        assert_eq!(lake.rows("FROM p.t").await, ["0 0", "1 1"]);
        lake.catchment.transaction("p", |_| async { Ok(()) }).await.unwrap();
        assert_eq!(fs::read(lake.path(ENTRY)).unwrap(), entry);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_stopped_before_its_record_is_absent() {
    let mut lake = two_runs().await;
    fs::remove_file(lake.path(ENTRY)).unwrap();
    fs::remove_file(lake.path("p/v0/_runs/00000000000000000002.json")).unwrap();
    lake.reopen().await;
    lake.catchment.transaction("p", increment).await.unwrap();
    assert_eq!(delta::rows(&lake, "t").await, ["0 1", "1 0"]);
}

#[tokio::test]
async fn a_commit_by_something_else_is_reported_and_never_overwritten() {
    let lake = two_runs().await;
    let (slot, foreign) = (lake.path("p/v0/t/_delta_log/00000000000000000002.json"), "{\"commitInfo\":{}}");
    let overtaken = |pond| async {
        increment(pond).await?;
        Ok(fs::write(&slot, foreign)?)
    };
    refused(lake.catchment.transaction("p", overtaken).await, Corrupt, "other than Millpond");
    refused(lake.another().await.transaction("p", increment).await, Corrupt, "other than Millpond");
    assert_eq!(fs::read_to_string(&slot).unwrap(), foreign);
    fs::remove_file(slot).unwrap();
    lake.catchment.transaction("p", increment).await.unwrap();
    assert_eq!(lake.rows("FROM p.t").await, ["0 1", "1 1"]);
}

#[tokio::test]
async fn a_damaged_or_newer_record_is_never_skipped() {
    let lake = two_runs().await;
    for (text, words) in [("{\"format\":1,\"bo", "is damaged"), ("{\"format\":3,\"body\":{}}", "has format 3")] {
        fs::write(lake.path("p/v0/_runs/00000000000000000002.json"), text).unwrap();
        refused(lake.another().await.query("FROM p.t").await, Corrupt, words);
    }
}

#[tokio::test]
async fn a_run_that_fails_or_panics_publishes_nothing_and_ends_its_pond() {
    let lake = two_runs().await;
    let kept = &std::sync::Mutex::new(None);
    let fails = lake.catchment.transaction("p", |pond| async move {
        *kept.lock().unwrap() = Some(pond.clone());
        increment(pond).await.and(Err::<(), _>(Error::new(Data, "no")))
    });
    refused(fails.await, Data, "no");
    let panics = lake.catchment.transaction("p", |pond| async move { increment(pond).await.map(|()| panic!("on purpose")) });
    refused::<()>(panics.await, Plan, "panicked: on purpose");
    assert_eq!(lake.rows("FROM p.t").await, ["0 0", "1 1"]);
    let pond = kept.lock().unwrap().take().unwrap();
    refused(increment(pond).await, Plan, "has ended");
}

#[tokio::test]
async fn a_run_that_loses_a_race_starts_again() {
    let lake = two_runs().await;
    let (rival, attempts) = (&lake.another().await, &AtomicU32::new(0));
    let run = lake.catchment.transaction("p", |pond| async move {
        if attempts.fetch_add(1, Ordering::Relaxed) == 0 {
            rival.transaction("p", increment).await?;
        }
        increment(pond).await
    });
    run.await.unwrap();
    assert_eq!((attempts.load(Ordering::Relaxed), lake.rows("SELECT n FROM p.t WHERE id = 0").await), (2, vec!["2".to_owned()]));
}

#[tokio::test]
async fn a_run_that_always_loses_gives_up_as_it_was_told() {
    let (lake, long) = (two_runs().await, Duration::from_secs(3600));
    for (settings, expected) in [
        (Catchment::builder().retry_max(3), 3),
        (Catchment::builder().retry_timeout(Duration::ZERO), 1),
        (Catchment::builder().retry_timeout(Duration::from_millis(50)).retry_wait(long), 2),
    ] {
        let (loser, rival, attempts) = (settings.open(lake.path("")).await.unwrap(), &lake.catchment, &AtomicU32::new(0));
        let run = loser.transaction("p", |pond| async move {
            attempts.fetch_add(1, Ordering::Relaxed);
            rival.transaction("p", increment).await.and(increment(pond).await)
        });
        refused(run.await, Conflict, "retry_timeout or retry_max");
        assert_eq!(attempts.load(Ordering::Relaxed), expected);
    }
}

#[tokio::test]
async fn a_restore_takes_back_objects_and_a_ripples_place_but_no_id() {
    let lake = two_runs().await;
    let copy = |pond: Pond| async move {
        let id = pond.next_id("run")?;
        pond.write_object("last", id.to_string().as_bytes()).await?;
        pond.apply_zset("copy", pond.read_delta("p.t").await?.zset()?).pk("id").await.map(|_| id)
    };
    lake.catchment.transaction("q", copy).await.unwrap();
    lake.catchment.transaction("p", increment).await.unwrap();
    lake.catchment.transaction("q", copy).await.unwrap();
    refused(lake.catchment.restore("q", 3).await, Missing, "no run 3");
    refused(lake.catchment.query("FROM q.copy").as_of("qq", 1).await, Plan, "reads no table of that pond");
    let earlier = |pond: Pond| async move { Ok(lines(pond.query("FROM copy JOIN p.t USING (id)").as_of("q", 1).await?).await) };
    assert_eq!(lake.catchment.transaction("q", earlier).await.unwrap(), ["0 0 1", "1 1 1"]);

    lake.catchment.restore("q", 1).await.unwrap();
    assert_eq!(lake.catchment.read_object("q.last").await.unwrap(), b"1");
    assert_eq!(lake.catchment.transaction("q", copy).await.unwrap(), 3);
    assert_eq!(lake.rows("FROM q.copy").await, ["0 1", "1 1"]);
}

#[tokio::test]
async fn a_run_sees_a_source_as_of_one_moment() {
    let lake = &two_runs().await;
    let run = lake.catchment.transaction("reader", |pond| async move {
        pond.count_table("p.t").await?;
        lake.catchment.transaction("p", increment).await?;
        Ok(lines(pond.read_table("p.t").await?).await)
    });
    assert_eq!(run.await.unwrap(), ["0 0", "1 1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn rival_writers_lose_no_update_and_a_summary_stands_in_for_their_records() {
    let mut lake = two_runs().await;
    let copy = |pond: &Pond| -> Merge { pond.trickle("p.t").p(1.0).merge("v") };
    let follow = |pond: Pond| async move { Ok(copy(&pond).await?.report().strategy) };
    lake.catchment.transaction("reader", follow).await.unwrap();
    let mut writers = tokio::task::JoinSet::new();
    for catchment in [lake.catchment.clone(), lake.another().await, lake.another().await] {
        writers.spawn(async move {
            for _ in 0..35 {
                catchment.transaction("p", increment).await.unwrap();
            }
        });
    }
    writers.join_all().await;

    lake.reopen().await;
    assert_eq!(lake.catchment.transaction("reader", follow).await.unwrap(), Some(millpond::Strategy::Incremental));
    assert_eq!(lake.rows("FROM reader.v").await, ["0 105", "1 1"]);
    for number in 1..99 {
        fs::remove_file(lake.path(&format!("p/v0/_runs/{number:020}.json"))).unwrap();
        fs::remove_file(lake.path(&format!("p/v0/t/_delta_log/{:020}.json", number - 1))).unwrap();
    }
    lake.reopen().await;
    assert_eq!(lake.rows("FROM p.t").await, ["0 105", "1 1"]);
    assert_eq!(delta::rows(&lake, "t").await, ["0 105", "1 1"]);
}

#[tokio::test]
async fn a_source_restored_from_a_backup_is_noticed() {
    let mut lake = two_runs().await;
    let follow = |pond: Pond| async move { Ok(pond.trickle("p.t").p(1.0).merge("v").await?.report().reason) };
    lake.catchment.transaction("reader", follow).await.unwrap();
    fs::remove_file(lake.path(ENTRY)).unwrap();
    fs::remove_file(lake.path("p/v0/_runs/00000000000000000002.json")).unwrap();
    lake.reopen().await;
    for _ in 0..2 {
        lake.catchment.transaction("p", increment).await.unwrap();
    }
    assert_eq!(lake.catchment.transaction("reader", follow).await.unwrap(), Some(millpond::Reason::SourceReplaced));
    assert_eq!(lake.rows("FROM reader.v").await, ["0 2", "1 0"]);
}

#[tokio::test]
async fn a_moved_catchment_works_where_it_now_is() {
    let (lake, elsewhere) = (two_runs().await, Lake::new().await);
    fs::rename(lake.path("p"), elsewhere.path("p")).unwrap();
    elsewhere.catchment.transaction("p", increment).await.unwrap();
    assert_eq!(elsewhere.rows("FROM p.t").await, ["0 1", "1 1"]);
    assert_eq!(crate::delta::rows(&elsewhere, "t").await, ["0 1", "1 1"]);
    assert!(!lake.path("p").exists());
}

#[test]
fn many_writes_at_once_leave_blocking_threads_for_their_own_io() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(40).enable_all().build().unwrap();
    runtime.block_on(async {
        let lake = Lake::new().await;
        let run = lake.catchment.transaction("p", |pond| async move {
            let rows = pond.sql("SELECT 1 AS id").await?;
            futures::future::try_join_all((0..100).map(|n| pond.write_table(format!("t{n}"), rows.clone()).into_future())).await
        });
        run.await.unwrap();
        assert_eq!(lake.catchment.tables().await.unwrap().len(), 100);
    });
}
