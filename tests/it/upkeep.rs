//! What a pond's writers do for its disk, with no call of `checkpoint`.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use millpond::ErrorKind::{Data, Missing};
use millpond::arrow::array::AsArray;
use millpond::prelude::*;
use millpond::{Error, Status, Strategy};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::cast::{Probe, pond, publish, put, ran, ripple, rows};
use crate::damage::copy;
use crate::delta;
use crate::lake::{DAY, Lake, refused, with_calendar};
use crate::stores::{execute, keeping_nothing};

const SECRET: &str = "alice@secret";

/// It has a view and a failure that have seen the secret, whose row is then deleted.
async fn forget_a_secret(lake: &Lake) {
    lake.merge("t", &format!("FROM (VALUES (1, '{SECRET}'), (2, 'bob')) AS t(id, email)")).await;
    let code = pond("m 1.0.0", &["p 1.0.0"]).with_ripple(ripple("v", |pond| async move {
        pond.trickle_sql("SELECT email, min(email) AS least FROM p.t GROUP BY 1").p(1.0).merge("v").await?;
        put(pond, "n", "SELECT email::INT FROM p.t WHERE id = 3").await
    }));
    lake.catchment.deploy(code).await.unwrap();
    ran(&lake.catchment, "m").await;
    lake.upsert("t", &format!("SELECT 3 AS id, '{SECRET}' AS email")).await;
    refused(lake.catchment.run("m").await, Data, SECRET);
    lake.delete("t", "id <> 2").await;
    ran(&lake.catchment, "m").await;
    assert!(lake.files_holding(SECRET).iter().any(|file| file.contains("_journal")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_value_is_in_no_file_once_its_grace_has_passed() {
    for runs_between in [1, 9] {
        let (lake, day) = with_calendar().await;
        forget_a_secret(&lake).await;
        for today in (runs_between..=11).filter(|today| today % runs_between == 0 || *today == 11) {
            day.store(today, SeqCst);
            lake.append("log", "SELECT 1 AS n").await;
            ran(&lake.catchment, "m").await;
        }
        assert_eq!(lake.files_holding(SECRET), [""; 0], "every {runs_between} days");
        assert_eq!([delta::rows(&lake, "t").await, delta::rows(&lake, "v").await], [["2 bob"], ["bob bob"]]);
        assert_eq!(lake.another().await.check().recompute().await.unwrap().repaired, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nor_after_a_checkpoint_that_keeps_nothing_or_a_wipe() {
    for wipes in [false, true] {
        let lake = Lake::new().await;
        forget_a_secret(&lake).await;
        if wipes {
            lake.catchment.wipe("m").await.and(lake.catchment.wipe("p").await).unwrap();
        } else {
            keeping_nothing().open(lake.path("")).await.unwrap().checkpoint().await.unwrap();
        }
        assert_eq!(lake.files_holding(SECRET), [""; 0], "{wipes}");
        publish(&lake.another().await, "p", 7).await;
        lake.catchment.check().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_default_expiry_spares_what_an_append_output_has_yet_to_read() {
    let (lake, day) = with_calendar().await;
    let log = |pond: Pond| async move { Ok(pond.trickle("p.t").append("log").fail_on_conflict(false).await?.report().strategy) };
    let append = |pond: &Pond, rows| pond.append_table("t", rows).retain_n(1);
    for today in 0..20 {
        day.store(today, SeqCst);
        lake.write(&format!("SELECT {today} AS id"), append).await.unwrap();
        if today == 2 {
            lake.catchment.transaction("q", log).await.unwrap();
        }
    }
    let kept = lake.catchment.checkpoint().await.unwrap().kept;
    assert!(kept[0].contains("q.log has not read yet"), "{kept:?}");
    refused(lake.catchment.query("FROM p.t").as_of("p", 1).await, Missing, "has expired");
    assert_eq!(lake.catchment.transaction("q", log).await.unwrap(), Some(Strategy::Incremental));
    assert_eq!(lake.rows("SELECT count(*), min(id) FROM q.log").await, ["18 2"]);
    assert!(lake.catchment.checkpoint().await.unwrap().snapshots_expired > 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catchment_of_format_1_keeps_everything_until_it_is_given_spans() {
    let (lake, day) = with_calendar().await;
    copy(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1-times"), &lake.path(""));
    let parts = || lake.files().iter().filter(|file| file.starts_with("new/v0/t/part-")).count();
    let run_on = async |days: std::ops::Range<i64>| {
        for today in days {
            day.store(30_000 + today, SeqCst);
            publish(&lake.catchment, "new", today as u32).await;
        }
    };
    run_on(0..12).await;
    let report = lake.catchment.checkpoint().await.unwrap();
    assert!(parts() == 12 && report.to_string().contains("for ever; a shorter --expire-older-than"), "{report}");
    Catchment::builder().expire_older_than(DAY).delete_older_than(DAY).open(lake.path("")).await.unwrap();
    run_on(12..16).await;
    assert!(parts() <= 5, "{:?}", lake.files());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_with_nothing_to_do_adds_no_file() {
    let (lake, probe) = (Lake::new().await, Probe::default());
    let timed = ripple("timed", |pond| async move {
        pond.trickle_sql("SELECT n FROM p.t WHERE now() IS NOT NULL").merge("t").keyless().await.map(|_| pond.skip())
    });
    let waits = pond("waits 1.0.0", &["never 1.0.0"]).with_ripple(probe.writes("t", "SELECT 1"));
    for code in [
        pond("m 1.0.0", &["p 1.0.0"]).with_ripple(probe.writes("t", "FROM p.t")),
        pond("n 1.0.0", &["p 1.0.0"]).with_ripple(timed),
        waits,
    ] {
        lake.catchment.deploy(code).await.unwrap();
    }
    let run_all =
        async || [ran(&lake.catchment, "m").await, ran(&lake.catchment, "n").await, ran(&lake.catchment, "waits").await];
    for n in 0..3 {
        publish(&lake.catchment, "p", n).await;
        assert_eq!(run_all().await, [Status::Published, Status::Published, Status::Parked]);
        let (files, fresh) = (lake.files(), lake.catchment.status().await.unwrap()[0].fresh);
        for _ in 0..2 {
            assert_eq!(run_all().await, [Status::Passed, Status::Passed, Status::Parked]);
        }
        assert!(lake.files() == files && lake.catchment.status().await.unwrap()[0].fresh > fresh);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_attempt_that_fails_or_is_dropped_removes_its_files() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(3000)").await;
    let files = lake.files();
    // Smaller writes stay in memory until their commit.
    let write = |pond: Pond| async move {
        pond.execute("UPDATE t SET n = id WHERE id < 2000").await?;
        pond.trickle_sql("SELECT n, count(*) FROM t GROUP BY 1").merge("v").await?;
        pond.write_object("note", b"hello").await
    };
    let fails =
        lake.catchment.transaction("p", |pond| async move { write(pond).await.and(Err::<(), _>(Error::new(Data, "no"))) });
    refused(fails.await, Data, "no");
    assert!(lake.files() == files && std::fs::read_dir(lake.path("p/v0/_state")).unwrap().count() == 0);

    let endless = lake.catchment.transaction("p", |pond| async move {
        write(pond.clone()).await?;
        put(pond, "endless", "FROM range(1000000000000)").await
    });
    let has_written = async {
        while !lake.files().iter().any(|file| file.contains("endless")) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        outcome = endless => panic!("{outcome:?}"),
        () = has_written => {}
    }
    for _ in 0..600 {
        if lake.files() != files {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(lake.files(), files);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_files_of_a_run_that_crashed_go_with_the_runs_around_it() {
    let (lake, day) = with_calendar().await;
    publish(&lake.catchment, "p", 1).await;
    let orphan = lake.path("p/v0/t/part-00000000-0002-4000-8000-000000000000.parquet");
    std::fs::write(&orphan, "half a file").unwrap();
    for today in 1..12 {
        assert!(orphan.exists() || today > 8);
        day.store(today, SeqCst);
        publish(&lake.catchment, "p", 1 + today as u32).await;
    }
    assert!(!orphan.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn other_programs_may_read_a_table_but_not_write_it() {
    let lake = Lake::new().await;
    copy(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/lake"), &lake.path(""));
    execute(&lake.catchment, "CREATE TABLE shop.new AS SELECT 1 AS id").await;
    for table in lake.catchment.tables().await.unwrap().into_iter().filter(|table| table.pond == "shop") {
        let url = millpond::deltalake::ensure_table_uri(&table.location).unwrap();
        let loaded = millpond::deltalake::DeltaTableBuilder::from_url(url).unwrap().load().await.unwrap();
        let refusal =
            millpond::deltalake::kernel::transaction::PROTOCOL.can_write_to(loaded.snapshot().unwrap().snapshot()).unwrap_err();
        assert!(refusal.to_string().contains("millpondManaged"), "{}: {refusal}", table.table);
        assert_eq!(delta::rows_at(table.location).await.len() as u64, table.rows);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_old_path_of_a_table_that_is_dropped_or_rebuilt_is_no_table() {
    let mut lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id").await;
    lake.refresh(|pond| pond.trickle("t").merge("v")).await.unwrap();
    lake.catchment.checkpoint().await.unwrap();
    lake.catchment.rebuild("p.v").await.unwrap();
    execute(&lake.catchment, "DROP TABLE p.t").await;
    lake.reopen().await;
    assert_eq!(lake.catchment.check().await.unwrap().repaired, [""; 0]);
    assert!(!lake.path("p/v0/t/_delta_log").exists() && !lake.path("p/v0/v/_delta_log").exists());
    lake.catchment.restore("p", 2).await.unwrap();
    lake.check(|pond| pond.trickle("t").merge("v"), "source_replaced", "SELECT 1").await;
    assert_eq!(rows(&lake.catchment, "FROM p.t").await, delta::rows(&lake, "t").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delta_checkpoint_keeps_a_week_of_tombstones() {
    let (lake, day) = with_calendar().await;
    for (today, expected) in [(0, 0), (1, 1), (2, 2), (7, 3), (9, 3), (20, 1)] {
        day.store(today, SeqCst);
        publish(&lake.catchment, "p", today as u32).await;
        lake.catchment.checkpoint().await.unwrap();
        let last = lake.files().into_iter().rfind(|file| file.ends_with(".checkpoint.parquet")).unwrap();
        let actions = ParquetRecordBatchReader::try_new(std::fs::File::open(lake.path(&last)).unwrap(), 100).unwrap();
        let removed =
            actions.map(|rows| rows.unwrap()["remove"].as_struct().column(0).as_string::<i32>().iter().flatten().count());
        assert_eq!((removed.sum::<usize>(), delta::rows(&lake, "t").await), (expected, vec![today.to_string()]), "day {today}");
    }
}
