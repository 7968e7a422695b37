//! Backups, and plain copies that were taken beside writers.

use std::sync::atomic::Ordering::SeqCst;

use millpond::ErrorKind::{Corrupt, Plan};
use millpond::Strategy;
use millpond::prelude::*;

use crate::cast::{publish, rows};
use crate::damage::copy;
use crate::delta;
use crate::lake::{Lake, lines, refused, with_calendar};
use crate::site::Site;
use crate::stores::execute;

async fn refresh(catchment: &Catchment) -> Option<Strategy> {
    let view = |pond: Pond| pond.trickle_sql("SELECT sum(n) AS n FROM p.t").p(1.0).merge("v").into_future();
    catchment.transaction("a", view).await.unwrap().report().strategy
}

async fn stock(catchment: &Catchment) {
    execute(catchment, "CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT value AS id, 0 AS n FROM range(9)").await;
    catchment.transaction("p", |pond| async move { pond.write_object("note", b"hello").await }).await.unwrap();
    refresh(catchment).await;
}

async fn increment(catchment: &Catchment) {
    execute(catchment, "UPDATE p.t SET n = n + 1 WHERE id = 0").await;
    refresh(catchment).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_beside_writers_has_no_view_ahead_of_its_source() {
    let (site, backup) = (Site::two_folders().await, Lake::new().await);
    let (catchment, writer) = (site.open().await, site.open().await);
    stock(&catchment).await;
    let writing = tokio::spawn(async move {
        for _ in 0..40 {
            increment(&writer).await;
        }
    });
    while !writing.is_finished() {
        catchment.backup(backup.path("")).await.unwrap();
        assert_eq!(backup.catchment.check().recompute().await.unwrap().recomputed, 1);
    }
    catchment.backup(backup.path("")).await.unwrap();
    assert_eq!(catchment.backup(backup.path("")).await.unwrap().files, 0);
    assert_eq!(
        (delta::rows(&backup, "v").await, backup.catchment.read_object("p.note").await.unwrap()),
        (vec!["40".into()], b"hello".into())
    );
    assert_eq!(lines(backup.catchment.query("SELECT sum(n) FROM p.t").as_of("p", 5).await.unwrap()).await, ["3"]);

    execute(&backup.catchment, "DELETE FROM p.t").await;
    assert_eq!(refresh(&backup.catchment).await, Some(Strategy::Incremental));
    refused(catchment.backup(backup.path("")).await, Plan, "that this catchment lacks");
    refused(backup.catchment.backup(backup.path("inside")).await, Plan, "cannot go inside the folder that it copies");
    assert_eq!(rows(&catchment, "FROM a.v").await, ["40"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_backup_copies_what_is_new_and_lets_go_of_what_has_expired() {
    let ((lake, day), backup) = (with_calendar().await, Lake::new().await);
    stock(&lake.catchment).await;
    for today in 1..=40 {
        day.store(today, SeqCst);
        increment(&lake.catchment).await;
        if !(13..35).contains(&today) {
            let report = lake.catchment.backup(backup.path("")).await.unwrap();
            assert!(report.files < 30 || today == 35, "day {today}: {report}");
            assert_eq!(delta::rows(&backup, "v").await, [today.to_string()]);
        }
    }
    assert_eq!(backup.another().await.check().recompute().await.unwrap().repaired, [""; 0]);
    let parts = |lake: &Lake| lake.files().iter().filter(|file| file.contains("part-")).count();
    assert!(parts(&backup) <= parts(&lake));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_copies_no_damage() {
    let (lake, backup) = (Lake::new().await, Lake::new().await);
    stock(&lake.catchment).await;
    let part = lake.files().into_iter().find(|file| file.starts_with("p/v0/t/part-")).unwrap();
    std::fs::write(lake.path(&part), vec![0; 2000]).unwrap();
    refused(lake.catchment.backup(backup.path("")).await, Corrupt, &part);
    assert_eq!(backup.catchment.tables().await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_took_the_records_first_is_made_readable_by_a_check() {
    let (lake, plain) = (Lake::new().await, Lake::new().await);
    stock(&lake.catchment).await;
    copy(&lake.path("p/v0/_runs"), &plain.path("p/v0/_runs"));
    increment(&lake.catchment).await;
    execute(&lake.catchment, "CREATE TABLE p.new AS SELECT 1 AS n").await;
    lake.catchment.checkpoint().await.unwrap();
    for folder in ["p/v0/t", "p/v0/new", "p/v0/_objects"] {
        copy(&lake.path(folder), &plain.path(folder));
    }
    refused(plain.catchment.query("FROM p.t").await, Corrupt, "run check");
    let (files, left_out) = (plain.files().len(), plain.catchment.check().await.unwrap().left_out);
    assert_eq!(Vec::from_iter(left_out.iter().map(|run| &run[..11])), ["p_v0: run 3", "p_v0: run 4", "p_v0: run 5"]);
    assert!(plain.files().len() >= files && plain.rows("SELECT sum(n) FROM p.t").await == ["0"]);
    increment(&plain.catchment).await;
    execute(&plain.catchment, "CREATE TABLE p.new AS SELECT 2 AS n").await;
    assert_eq!(
        (delta::rows(&plain, "new").await, delta::rows(&plain, "t").await),
        (vec!["2".into()], plain.rows("FROM p.t").await)
    );
    assert_eq!(plain.catchment.check().await.unwrap().left_out, [""; 0]);
}

#[tokio::test]
async fn a_copy_of_the_data_never_writes_to_the_originals_catalog() {
    let lake = Lake::new().await;
    let apart = |catalog| Catchment::builder().catalog(lake.path(catalog));
    publish(&apart("catalog").open(lake.path("data")).await.unwrap(), "p", 1).await;
    copy(&lake.path("data"), &lake.path("staging"));
    refused(apart("catalog").open(lake.path("staging")).await, Plan, "is a copy of the data");
    assert_eq!(rows(&apart("catalog").read_only().open(lake.path("staging")).await.unwrap(), "FROM p.t").await, ["1"]);

    copy(&lake.path("data"), &lake.path("twin"));
    copy(&lake.path("catalog"), &lake.path("twin's catalog"));
    publish(&apart("twin's catalog").open(lake.path("twin")).await.unwrap(), "p", 2).await;

    // As on another machine, where the copy has the original's path.
    std::fs::rename(lake.path("data"), lake.path("original"))
        .and(std::fs::rename(lake.path("staging"), lake.path("data")))
        .unwrap();
    refused(apart("catalog").open(lake.path("data")).await, Plan, "data_moved()");
    publish(&apart("catalog").data_moved().open(lake.path("data")).await.unwrap(), "p", 3).await;
    refused(apart("catalog").open(lake.path("original")).await, Plan, "is a copy of the data");
    assert_eq!(rows(&apart("catalog").open(lake.path("data")).await.unwrap(), "FROM p.t").await, ["3"]);
}
