//! One suite, for every place where a catchment's data and its catalog can be.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use millpond::ErrorKind::{Conflict, Corrupt, Missing, Plan};
use millpond::prelude::*;
use millpond::{CatchmentBuilder, Status};

use crate::cast::{past, pond, ran, rows, writes};
use crate::lake::{lines, refused};
use crate::replica::Replica;
use crate::site::Site;

macro_rules! suite {
    ($($(#[$needs:meta])* $site:ident;)+) => {$(
        mod $site {
            suite!(@each [$(#[$needs])*] $site:
                views_ponds_and_objects_outlast_the_process
                rival_writers_lose_no_update_and_repeat_no_id
                an_earlier_run_is_read_and_restored
                a_watch_that_is_dropped_and_resumed_rebuilds_the_table
                a_checkpoint_deletes_only_what_has_expired
                a_process_that_slept_through_the_deletion_of_its_log_catches_up
                a_read_only_catchment_writes_nothing);
        }
    )+};
    (@each $needs:tt $site:ident: $($test:ident)+) => { $(suite!(@one $needs $site $test);)+ };
    (@one [$($needs:tt)*] $site:ident $test:ident) => {
        $($needs)*
        #[tokio::test(flavor = "multi_thread")]
        async fn $test() {
            super::$test(&super::Site::$site().await).await;
        }
    };
}

suite! {
    folder;
    two_folders;
    memory;
    plain_store_and_folder;
    #[cfg(feature = "s3")]
    #[ignore = "needs an S3 server: see scripts/with-servers"]
    s3;
    #[cfg(all(feature = "s3", feature = "postgres"))]
    #[ignore = "needs S3 and PostgreSQL servers: see scripts/with-servers"]
    s3_and_postgres;
    #[cfg(feature = "azure")]
    #[ignore = "needs an Azure server: see scripts/with-servers"]
    azure;
}

pub(crate) fn keeping_nothing() -> CatchmentBuilder {
    Catchment::builder().expire_older_than(Duration::ZERO).delete_older_than(Duration::ZERO)
}

/// The number of its run.
pub(crate) async fn execute(catchment: &Catchment, sql: &str) -> u64 {
    catchment.execute(sql).await.unwrap().run.unwrap()
}

async fn stocked(site: &Site) -> Catchment {
    let catchment = site.open().await;
    execute(&catchment, "CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT value AS id, 0 AS n FROM range(20)").await;
    catchment
}

/// How the view was brought up to date, which must equal its query.
async fn refresh(catchment: &Catchment) -> String {
    const SUMS: &str = "SELECT id % 2 AS parity, sum(n) AS n FROM p.t GROUP BY 1";
    let written = catchment.transaction("q", |pond| async move { pond.trickle_sql(SUMS).merge("v").await }).await.unwrap();
    assert_eq!(rows(catchment, "FROM q.v").await, rows(catchment, SUMS).await);
    written.report().reason.map_or_else(|| written.report().strategy.unwrap().to_string(), |reason| reason.to_string())
}

async fn views_ponds_and_objects_outlast_the_process(site: &Site) {
    let (catchment, code) =
        (stocked(site).await, || pond("r 1.0.0", &["p 1.0.0"]).with_ripple(writes("most", "SELECT max(n) AS n FROM p.t")));
    assert_eq!(refresh(&catchment).await, "first_run");
    execute(&catchment, "UPDATE p.t SET n = 7 WHERE id = 3").await;
    catchment.transaction("p", |pond| async move { pond.write_object("note", b"hello").await }).await.unwrap();
    catchment.deploy(code()).await.unwrap();
    ran(&catchment, "r").await;

    let catchment = site.open().await;
    assert_eq!(refresh(&catchment).await, "incremental");
    assert_eq!(site.delta_rows("q/v0/v").await, ["0 0", "1 7"]);
    assert_eq!(catchment.read_object("p.note").await.unwrap(), b"hello");
    catchment.deploy(code()).await.unwrap();
    ran(&catchment, "r").await;
    assert_eq!(past(&catchment, "r").await, [Status::Published, Status::Passed]);
    catchment.wipe("q").await.unwrap();
    let tables: Vec<_> = catchment.tables().await.unwrap().into_iter().map(|info| info.table).collect();
    assert_eq!((tables, site.count("q/v0/v/").await), (vec!["t".to_owned(), "most".to_owned()], 0));
}

async fn rival_writers_lose_no_update_and_repeat_no_id(site: &Site) {
    let catchment = stocked(site).await;
    let write = async || {
        let (own, mut ids) = (site.open().await, Vec::new());
        for _ in 0..8 {
            let add =
                |pond: Pond| async move { pond.execute("UPDATE t SET n = n + 1 WHERE id = 0").await.and(pond.next_id("id")) };
            ids.push(own.transaction("p", add).await.unwrap());
        }
        ids
    };
    let tidy = async {
        let own = site.open_with(keeping_nothing()).await;
        for _ in 0..4 {
            own.checkpoint().await.unwrap();
        }
    };
    let (first, second, third, ()) = tokio::join!(write(), write(), write(), tidy);
    assert_eq!(BTreeSet::from_iter([first, second, third].concat()), (1..=24).collect());
    assert_eq!(rows(&catchment, "SELECT sum(n) FROM p.t").await, ["24"]);
    assert_eq!(site.delta_rows("p/v0/t").await, rows(&catchment, "FROM p.t").await);
}

async fn an_earlier_run_is_read_and_restored(site: &Site) {
    let catchment = stocked(site).await;
    let run = execute(&catchment, "UPDATE p.t SET n = 1 WHERE id = 1").await;
    let then = rows(&catchment, "FROM p.t").await;
    execute(&catchment, "DELETE FROM p.t WHERE id < 2").await;
    execute(&catchment, "CREATE TABLE p.later AS SELECT 1 AS id").await;
    refresh(&catchment).await;

    let catchment = site.open().await;
    assert_eq!(lines(catchment.query("FROM p.t").as_of("p", run).await.unwrap()).await, then);
    refused(catchment.query("FROM p.later").as_of("p", run).await, Missing, "p.later");
    catchment.restore("p", run).await.unwrap();
    assert_eq!((refresh(&catchment).await.as_str(), site.delta_rows("p/v0/t").await), ("incremental", then));
    refused(catchment.query("FROM p.later").await, Missing, "p.later");
}

async fn a_watch_that_is_dropped_and_resumed_rebuilds_the_table(site: &Site) {
    let (writer, mut replica) = (stocked(site).await, Replica::default());
    for round in 0..3 {
        let mut watch = site.open().await.watch("p.t", replica.resume()).await.unwrap();
        // The rounds after the first start with the run that the last one left unread.
        assert_eq!(replica.take(watch.recv().await.unwrap()).await, round == 0);
        for sql in ["UPDATE p.t SET n = n + 1 WHERE id % 5 = 1", "DELETE FROM p.t WHERE id = (SELECT min(id) FROM p.t)"] {
            let run = execute(&writer, sql).await;
            assert!(!replica.take(watch.recv().await.unwrap()).await);
            assert_eq!((replica.resume().unwrap().run(), replica.rows()), (run, rows(&writer, "FROM p.t").await));
        }
        execute(&writer, &format!("INSERT INTO p.t VALUES (100 + {round}, 0)")).await;
    }
}

async fn a_checkpoint_deletes_only_what_has_expired(site: &Site) {
    let catchment = stocked(site).await;
    let mut replica = Replica::default();
    replica.take(catchment.watch("p.t", None).await.unwrap().recv().await.unwrap()).await;
    refresh(&catchment).await;
    for _ in 0..3 {
        execute(&catchment, "UPDATE p.t SET n = n + 1 WHERE id = 1").await;
    }
    let (before, expected) = (site.files().await, rows(&catchment, "FROM p.t").await);
    let slow_reader = site.open().await.query("FROM p.t").await.unwrap();

    let report = catchment.checkpoint().await.unwrap();
    let after = site.files().await;
    assert_eq!((report.files_compacted, report.snapshots_expired, report.files_deleted), (2, 0, 0));
    assert!(before.keys().all(|name| after.contains_key(name)));
    assert_eq!(lines(catchment.query("SELECT sum(n) FROM p.t").as_of("p", 2).await.unwrap()).await, ["1"]);

    let tidier = site.open_with(keeping_nothing()).await;
    assert!(tidier.checkpoint().await.unwrap().files_deleted > 0);
    assert_eq!([site.count("p/v0/t/part").await, site.count("p/v0/t/del").await, site.count("p/v0/t/_change").await], [1, 0, 0]);
    assert_eq!(tidier.checkpoint().await.unwrap(), Default::default());
    assert_eq!(
        (site.delta_rows("p/v0/t").await, rows(&site.open().await, "FROM p.t").await),
        (expected.clone(), expected.clone())
    );
    refused(slow_reader.collect().await.map_err(Into::into), Conflict, "a checkpoint of p has deleted");
    refused(catchment.query("FROM p.t").as_of("p", 3).await, Missing, "expired; the earliest that can be read is 4");
    assert_eq!(lines(catchment.query("FROM p.t").as_of("p", 4).await.unwrap()).await, expected);
    assert!(replica.take(catchment.watch("p.t", replica.resume()).await.unwrap().recv().await.unwrap()).await);
    assert_eq!((refresh(&catchment).await.as_str(), replica.rows()), ("history_expired", expected));

    execute(&catchment, "UPDATE p.t SET n = 9 WHERE id = 2").await;
    assert_eq!(refresh(&catchment).await, "incremental");
    tidier.checkpoint().await.unwrap();
    assert_eq!(refresh(&site.open().await).await, "unchanged");
    site.delete("p/v0/t/part").await;
    refused(site.open().await.query("FROM p.t").await.unwrap().collect().await.map_err(Into::into), Corrupt, "is missing");
}

async fn a_process_that_slept_through_the_deletion_of_its_log_catches_up(site: &Site) {
    let (writer, reader, attempts) = (stocked(site).await, site.open().await, &AtomicU32::new(0));
    rows(&reader, "FROM p.t").await;
    let run = writer.transaction("p", |pond| async move {
        if attempts.fetch_add(1, SeqCst) == 0 {
            let busy = site.open_with(keeping_nothing()).await;
            for _ in 0..104 {
                busy.transaction("p", |pond| async move { pond.next_id("id") }).await?;
            }
            execute(&busy, "UPDATE p.t SET n = 5 WHERE id = 0").await;
            busy.checkpoint().await?;
            assert_eq!(site.count("_runs/00000000000000000002").await, 0);
        }
        // Its first attempt finds the number 2 free again.
        pond.next_id("id")
    });
    assert_eq!((run.await.unwrap(), attempts.load(SeqCst)), (105, 2));
    for catchment in [reader, writer, site.open().await] {
        assert_eq!(rows(&catchment, "SELECT sum(n) FROM p.t").await, ["5"]);
        assert_eq!(past(&catchment, "p").await, [Status::Published]);
    }
}

async fn a_read_only_catchment_writes_nothing(site: &Site) {
    execute(&stocked(site).await, "UPDATE p.t SET n = 1 WHERE id = 0").await;
    // As a crash in the last step of a commit leaves it.
    site.delete("_delta_log/00000000000000000001").await;
    let (before, catchment) = (site.files().await, site.open_with(keeping_nothing().read_only()).await);
    assert_eq!(
        (rows(&catchment, "SELECT sum(n) FROM p.t").await, catchment.tables().await.unwrap().len()),
        (vec!["1".to_owned()], 1)
    );
    assert_eq!(catchment.transaction("p", |pond| async move { pond.count_table("t").await }).await.unwrap(), 20);
    refused(catchment.execute("DELETE FROM p.t").await, Plan, "read-only");
    refused(catchment.execute("DROP TABLE p.t").await, Plan, "read-only");
    refused(catchment.deploy(pond("r 1.0.0", &[]).with_ripple(writes("t", "SELECT 1"))).await, Plan, "read-only");
    refused(catchment.wipe("p").await, Plan, "read-only");
    refused(catchment.checkpoint().await, Plan, "read-only");
    assert_eq!((site.files().await, rows(&site.open().await, "SELECT count(*) FROM p.t").await), (before, vec!["20".to_owned()]));
}
