//! Deleting rows, the changelog, and retention.

use std::sync::atomic::Ordering;

use millpond::ErrorKind;
use millpond::prelude::*;

use crate::delta;
use crate::lake::{DAY, Lake, lines, refused, with_calendar};

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_deleted_from_a_table_of_any_kind() {
    let writes: [fn(&Pond, _) -> _; 3] = [
        |pond, rows: millpond::datafusion::dataframe::DataFrame| pond.write_table("t", rows),
        |pond, rows| pond.append_table("t", rows),
        |pond, rows| pond.merge_table("t", rows).keyless(),
    ];
    for write in writes {
        let (lake, view) = (Lake::new().await, |pond: &Pond| pond.trickle("t").p(1.0).aggregate("n", [agg::count()]).merge("v"));
        lake.write("SELECT nullif(value % 4, 3) AS n FROM range(20000)", write).await.unwrap();
        lake.refresh(view).await.unwrap();
        assert_eq!(lake.delete("t", "N > 1").await.retracted, 5000);
        assert_eq!((lake.delete("t", "n > 1").await.retracted, lake.info("t").await.version), (0, 1));
        lake.check(view, "incremental", "VALUES (0, 5000), (1, 5000), (NULL, 5000)").await;
        assert_eq!((delta::rows(&lake, "t").await.len(), delta::feed(&lake, "t", 1).await.len()), (15000, 5000));
    }
    let delete = |pond: Pond| async move { pond.delete_from("nothing", "true").await };
    refused(Lake::new().await.catchment.transaction("p", delete).await, ErrorKind::Missing, "p.nothing");
}

#[tokio::test]
async fn the_changelog_is_each_retained_runs_change() {
    let (mut lake, day) = with_calendar().await;
    for (today, rows) in [(1, "(1, 'a'), (2, 'b')"), (2, "(1, 'c'), (2, 'b')"), (3, "(1, 'c')")] {
        day.store(today, Ordering::Relaxed);
        lake.merge("t", &format!("FROM (VALUES {rows}) AS t(id, s)")).await;
    }
    lake.reopen().await;
    let log = "SELECT to_unixtime(_duckstring_f) / 86400, id, s, _duckstring_d FROM p.t__changelog";
    assert_eq!(lake.rows(log).await, ["1 1 a 1", "1 2 b 1", "2 1 a -1", "2 1 c 1", "3 2 b -1"]);
    lake.write("FROM t", |pond, rows| pond.merge_table("t", rows).retain_n(1)).await.unwrap();
    let reads = |pond: Pond| async move {
        refused(pond.trickle("t__changelog").merge("v").await, ErrorKind::Plan, "can only be read as rows");
        Ok((pond.count_table("t__changelog").await?, lines(pond.read_table("t__changelog").await?).await))
    };
    assert_eq!(lake.catchment.transaction("p", reads).await.unwrap(), (1, vec!["2 b -1 1970-01-04T00:00:00Z".to_owned()]));
    lake.append("log", "SELECT 1 AS id").await;
    refused(lake.catchment.query("FROM p.log__changelog").await, ErrorKind::Plan, "the kind of log is append");
}

#[tokio::test]
async fn a_reader_behind_the_retention_recomputes() {
    let (lake, day) = with_calendar().await;
    let view = |pond: &Pond| pond.trickle("t").merge("v");
    lake.write("SELECT value AS id, 0 AS n FROM range(20)", |pond, rows| pond.merge_table("t", rows).pk("id").retain_t(2 * DAY))
        .await
        .unwrap();
    lake.refresh(view).await.unwrap();
    for (days, way) in [(&[10, 12][..], "incremental"), (&[13, 16], "history_expired"), (&[90], "incremental")] {
        for &today in days {
            day.store(today, Ordering::Relaxed);
            lake.upsert("t", &format!("SELECT 1 AS id, {today} AS n")).await;
        }
        lake.check(view, way, "FROM p.t").await;
        let is_full = |pond: Pond| async move { Ok(pond.read_delta("t").await?.is_full()) };
        assert_eq!(lake.catchment.transaction("p", is_full).await.unwrap(), days[0] < 90);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn expired_rows_leave_merges_and_stay_in_appends() {
    for by_time in [true, false] {
        let (lake, day) = with_calendar().await;
        let merged = |pond: &Pond| pond.trickle("t").p(1.0).merge("v").keyless();
        let appended = |pond: &Pond| {
            let rows = pond.trickle("t").join(pond.trickle("dim"), "id");
            rows.along("id").accumulate((), [acc::count()]).append("all")
        };
        for today in 0..30 {
            day.store(today, Ordering::Relaxed);
            let retained = |write: millpond::Write| if by_time { write.retain_t(9 * DAY + DAY / 2) } else { write.retain_n(10) };
            let row = format!("SELECT {today} AS id");
            lake.write(&row, |pond, rows| retained(pond.append_table("t", rows))).await.unwrap();
            lake.append("dim", &row).await;
            // Some rows come and go between two refreshes.
            if [0, 5, 11, 28, 29].contains(&today) {
                let way = if today == 0 { "first_run" } else { "incremental" };
                lake.check(merged, way, &format!("FROM generate_series({}, {today})", (today - 9).max(0))).await;
                assert_eq!(lake.refresh(appended).await.unwrap().reason.is_some(), today == 0);
            }
        }
        assert_eq!(lake.rows("FROM p.all").await, lake.rows("SELECT value, value + 1 FROM range(30)").await);
        assert_eq!(delta::rows(&lake, "t").await.len(), 10);
        let last: Vec<_> = delta::feed(&lake, "t", lake.info("t").await.version - 1).await;
        assert!(last.iter().any(|row| row.starts_with("19 ") && row.ends_with("delete")), "{last:?}");
    }
}
