//! What a checkpoint keeps, for how long, and what it does beside other writers.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use chrono::DateTime;
use millpond::ErrorKind::{Data, Missing};
use millpond::object_store::ObjectStoreExt;
use millpond::prelude::*;
use millpond::{Error, Status};

use crate::cast::{Probe, past, pond, publish, put, ran, rows};
use crate::lake::{Lake, lines, refused};
use crate::meter::Metered;
use crate::site::Site;
use crate::stores::{execute, keeping_nothing};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[tokio::test]
async fn a_snapshot_expires_and_its_files_go_each_after_their_own_span() {
    let (site, today) = (Site::folder().await, Arc::new(AtomicI64::new(0)));
    site.open_with(Catchment::builder().expire_older_than(7 * DAY).delete_older_than(2 * DAY)).await;
    let day = today.clone();
    let clock = move || DateTime::from_timestamp(day.load(SeqCst) * DAY.as_secs() as i64, 0).unwrap();
    let catchment = site.open_with(Catchment::builder().clock(clock)).await;
    for (day, n) in [(0, 1), (3, 2), (6, 3)] {
        today.store(day, SeqCst);
        publish(&catchment, "p", n).await;
    }
    // The day, the runs that can be read after its checkpoint, and the data files that are left.
    for (day, readable, files) in [(9, 3, 3), (10, 2, 3), (11, 2, 3), (12, 2, 2), (13, 1, 2), (99, 1, 1)] {
        today.store(day, SeqCst);
        catchment.checkpoint().await.unwrap();
        let (fresh, mut read) = (site.open().await, 0);
        for run in 1..=3 {
            match fresh.query("FROM p.t").as_of("p", run).await {
                Ok(table) => read += usize::from(lines(table).await == [run.to_string()]),
                expired => refused(expired, Missing, "has expired"),
            }
        }
        assert_eq!((read, site.count("/part-").await), (readable, files), "day {day}");
    }
}

#[tokio::test]
async fn retention_counts_from_a_slow_runs_commit_and_spares_the_last_published_run() {
    let today = Arc::new(AtomicI64::new(0));
    let day = today.clone();
    let clock = move || DateTime::from_timestamp(day.load(SeqCst) * DAY.as_secs() as i64, 0).unwrap();
    let (catchment, today) = (Catchment::builder().clock(clock).expire_older_than(7 * DAY).in_memory(), &today);
    publish(&catchment, "p", 1).await;
    let slow = |pond: Pond| async move {
        today.store(8, SeqCst);
        pond.execute("UPDATE t SET n = 2").await
    };
    catchment.transaction("p", slow).await.unwrap();
    catchment.transaction("p", |pond| async move { pond.next_id("id") }).await.unwrap();
    for (day, run) in [(8, 1), (99, 2)] {
        today.store(day, SeqCst);
        catchment.checkpoint().await.unwrap();
        assert_eq!(lines(catchment.query("FROM p.t").as_of("p", run).await.unwrap()).await, [run.to_string()]);
    }
    refused(catchment.query("FROM p.t").as_of("p", 1).await, Missing, "has expired");
}

#[tokio::test]
async fn failed_runs_dropped_tables_and_old_objects_are_collected_and_other_files_are_not() {
    let lake = Lake::with(keeping_nothing()).await;
    let write = |text: &'static str, fails: bool| {
        lake.catchment.transaction("p", move |pond| async move {
            put(pond.clone(), text, "SELECT 1 AS id").await?;
            pond.write_object("note", text.as_bytes()).await?;
            pond.trickle(text).aggregate("id", [agg::count()]).merge("v").await?;
            if fails { Err(Error::new(Data, "no")) } else { Ok(()) }
        })
    };
    write("dropped", false).await.unwrap();
    write("failed", true).await.unwrap_err();
    execute(&lake.catchment, "DROP TABLE p.v").await;
    write("kept", false).await.unwrap();
    execute(&lake.catchment, "DROP TABLE p.dropped").await;
    std::fs::write(lake.path("p/v0/kept/part-notes.txt"), "mine").unwrap();
    lake.catchment.checkpoint().await.unwrap();

    let entries = |folder| std::fs::read_dir(lake.path(&format!("p/v0/{folder}"))).map(Iterator::count).ok();
    assert_eq!(["dropped", "v", "failed", "_objects", "_state", "kept"].map(entries), [None, None, None, Some(1), None, Some(3)]);
    assert_eq!(lake.another().await.read_object("p.note").await.unwrap(), b"kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_in_progress_keeps_its_files() {
    let lake = Lake::with(keeping_nothing()).await;
    publish(&lake.catchment, "p", 1).await;
    let tidier = &lake.another().await;
    let run = lake.catchment.transaction("p", |pond| async move {
        put(pond, "t", "SELECT 2 AS n").await?;
        tidier.checkpoint().await
    });
    // Its first attempt loses to the checkpoint's record, and its second meets a checkpoint with nothing to commit.
    assert_eq!(run.await.unwrap().snapshots_expired, 0);
    assert_eq!(rows(&lake.another().await, "FROM p.t").await, ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_stands_unless_one_of_its_rows_is_deleted_meanwhile() {
    for (sql, compacted, left) in [("INSERT INTO p.t VALUES (3)", 2, 4), ("DELETE FROM p.t WHERE id = 0", 0, 2)] {
        let store = Metered::new();
        let open = async || keeping_nothing().open_store(store.clone(), "memory://lake").await.unwrap();
        let (tidier, writer) = (open().await, open().await);
        execute(&writer, "CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT value AS id FROM range(2)").await;
        execute(&writer, "INSERT INTO p.t VALUES (2)").await;
        store.before_next_put(async move { drop(writer.execute(sql).await.unwrap()) });
        assert_eq!(tidier.checkpoint().await.unwrap().files_compacted, compacted);
        assert_eq!(rows(&open().await, "FROM p.t").await.len(), left);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_that_another_checkpoint_has_passed_is_discarded() {
    let store = Metered::new();
    let open = async || keeping_nothing().open_store(store.clone(), "memory://lake").await.unwrap();
    let (tidier, rival) = (open().await, open().await);
    execute(&rival, "CREATE TABLE p.t AS SELECT 1 AS id").await;
    execute(&rival, "INSERT INTO p.t VALUES (2)").await;
    store.before_next_put(async move { assert_eq!(rival.checkpoint().await.unwrap().files_compacted, 2) });
    assert_eq!(tidier.checkpoint().await.unwrap().files_compacted, 0);
    assert_eq!(rows(&open().await, "FROM p.t").await, ["1", "2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_is_no_change_to_a_pond_and_shortens_its_journal() {
    let (site, probe) = (Site::memory().await, Probe::default());
    let (catchment, code) = (site.open_with(keeping_nothing()).await, || {
        pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(probe.writes("t", "FROM shop.t"))
    });
    catchment.deploy(code()).await.unwrap();
    publish(&catchment, "shop", 1).await;
    execute(&catchment, "INSERT INTO shop.t VALUES (2)").await;
    probe.fail_next(102);
    for _ in 0..102 {
        catchment.run("p").await.unwrap_err();
    }
    ran(&catchment, "p").await;
    let asleep = site.open().await;
    asleep.deploy(code()).await.unwrap();
    assert_eq!((catchment.checkpoint().await.unwrap().files_compacted, site.count("_journal/0").await), (2, 5));
    assert_eq!([ran(&asleep, "p").await, ran(&catchment, "p").await], [Status::Passed; 2]);
    assert_eq!((past(&site.open().await, "p").await, probe.count()), (vec![Status::Published, Status::Passed], 103));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_put_that_lands_on_a_deleted_number_does_not_count() {
    let store = Metered::new();
    let open = async || keeping_nothing().open_store(store.clone(), "memory://lake").await.unwrap();
    let take_id = |pond: Pond| async move { pond.next_id("id") };
    let (slow, busy) = (open().await, open().await);
    slow.transaction("p", take_id).await.unwrap();
    let files = store.clone();
    store.before_next_put(async move {
        for _ in 0..204 {
            busy.transaction("p", take_id).await.unwrap();
        }
        busy.checkpoint().await.unwrap();
        files.head(&"p/v0/_runs/00000000000000000002.json".into()).await.unwrap_err();
    });
    assert_eq!(slow.transaction("p", take_id).await.unwrap(), 206);
    assert_eq!(open().await.transaction("p", take_id).await.unwrap(), 207);
}
