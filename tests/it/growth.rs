//! What a small change reads in a new process grows at most twofold on ten times the rows, whatever the view goes by.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use millpond::chrono::DateTime;
use millpond::prelude::*;
use millpond::{Merge, Strategy};

use crate::lake::{DAY, Lake};

/// The time of the latest row, in seconds. Each row is about a second after the one before.
const NOW: i64 = 1_900_000_000;
/// Below these, files are read whole, which takes fewer bytes than finding a page does.
const SIZES: [i64; 2] = [100_000, 1_000_000];

fn rows(len: i64, ids: &str) -> String {
    format!(
        "SELECT value AS id, value % 2 AS k, (10 * value + 7919) * value % {len} AS v, value / 4 AS parent, to_timestamp({NOW} - {len} + value) + to_milliseconds(value * value % 997) AS at
        FROM range({ids})"
    )
}

type View = (&'static str, fn(&Pond, &str) -> Merge);

fn sql(pond: &Pond, query: &str) -> Merge {
    pond.trickle_sql(query).merge(format!("v{}", query.bytes().map(u64::from).sum::<u64>())).keyless()
}

/// `edits` are statements, in which `LEN` is the number of rows. The clock moves ten seconds before each refresh.
async fn grows_little(views: &[View], edits: &[&str]) {
    let mut bytes = vec![vec![]; views.len() * edits.len()];
    for len in SIZES {
        let now = Arc::new(AtomicI64::new(NOW));
        let shared = now.clone();
        let clock = move || DateTime::from_timestamp(shared.load(Ordering::Relaxed), 0).unwrap();
        let mut lake = Lake::with(Catchment::builder().clock(clock)).await;
        lake.merge("t", &rows(len, &len.to_string())).await;
        let bands = format!(
            "value AS id, value % 2 AS k, value * 2 + value * value % 997 % 2 AS low, value * 2 + 2 + value * value % 991 % 3 AS high FROM range({len} / 2)"
        );
        lake.merge("b", &format!("SELECT {bands}")).await;
        for (query, view) in views {
            lake.refresh(|pond| view(pond, query)).await.unwrap();
        }
        for (round, edit) in edits.iter().enumerate() {
            lake.catchment.execute(&edit.replace("LEN", &len.to_string())).await.unwrap();
            now.fetch_add(10, Ordering::Relaxed);
            for (number, (query, view)) in views.iter().enumerate() {
                lake.reopen().await;
                let report = lake.refresh(|pond| view(pond, query)).await.unwrap();
                assert!(report.reason.is_none() && report.rows_read < 1500, "{query} after {edit}: {report:?}");
                bytes[number * edits.len() + round].push(report.bytes_read);
            }
        }
    }
    let shown = |(at, bytes): (usize, _)| format!("{bytes:?} {} after {}\n", views[at / edits.len()].0, edits[at % edits.len()]);
    let all = String::from_iter(bytes.iter().enumerate().map(shown));
    assert!(bytes.iter().all(|bytes| bytes[1] <= 2 * bytes[0]) && bytes.iter().any(|bytes| bytes[0] > 0), "{all}");
    println!("{all}");
}

const APPEND: &str = "INSERT INTO p.t VALUES (LEN, 0, 77, 5000, now())";
const LATE: &str = "DELETE FROM p.t WHERE id = LEN - 9";

#[tokio::test(flavor = "multi_thread")]
async fn under_the_clock() {
    let views: [View; 3] = [
        ("SELECT k, count(*), sum(v) FROM t WHERE at > now() - INTERVAL '1 hour' GROUP BY k", sql),
        ("SELECT k, sum(CASE WHEN now() - at < INTERVAL '90 minutes' THEN v END), now() AS as_of FROM t GROUP BY k", sql),
        ("SELECT b.k, count(t.id) FROM b LEFT JOIN t ON t.id = low AND at + INTERVAL '1 hour' > now() GROUP BY 1", sql),
    ];
    grows_little(&views, &[APPEND]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_windows() {
    let views: [View; 4] = [
        ("SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id) FROM t", sql),
        ("SELECT id, v, lead(v) OVER w, count(*) OVER (w ROWS 6 PRECEDING) FROM t WINDOW w AS (ORDER BY at)", sql),
        ("SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY id DESC) <= 2", sql),
        ("a running sum", |pond, _| {
            pond.trickle("t").along("at").accumulate("k", [acc::sum("v")]).select("id, sum_v").merge("running")
        }),
    ];
    grows_little(&views, &[APPEND, LATE]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_ranges() {
    let views: [View; 4] = [
        ("SELECT t.id, b.id AS band FROM t JOIN b ON v >= low AND v < high", sql),
        ("SELECT t.id, b.id AS band FROM t JOIN b ON t.k = b.k AND t.id BETWEEN low AND low + 5", sql),
        ("SELECT t.id, low FROM t ASOF JOIN b ON t.k = b.k AND t.id >= low", sql),
        ("SELECT count(*) FROM t WHERE v > (SELECT avg(high) FROM b)", sql),
    ];
    grows_little(&views, &[APPEND, "UPDATE p.b SET low = low + 1, high = high + LEN WHERE id = LEN / 2 - 1"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_recursion() {
    let query = "WITH RECURSIVE r(id, v, root) AS (SELECT id, v, id FROM t WHERE id IN (1, 2, 3)
        UNION SELECT t.id, t.v, root FROM t JOIN r ON parent = r.id) FROM r";
    grows_little(&[(query, sql)], &[APPEND, "DELETE FROM p.t WHERE id = LEN / 8"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_history() {
    grows_little(
        &[("a history", |pond, _| pond.trickle("t").merge("versions").history())],
        &["UPDATE p.t SET v = -1 WHERE id = 777"],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_closed_period() {
    let mut bytes = Vec::new();
    for len in SIZES {
        let (mut lake, day) = crate::lake::with_calendar().await;
        let view = |pond: &Pond| pond.trickle("t").aggregate("v", [agg::sum("id")]).merge("v").keep_expired();
        for (today, ids) in [(20_500, "-5, 0".to_owned()), (20_501, len.to_string()), (20_503, format!("{len}, {len} + 5"))] {
            day.store(today, Ordering::Relaxed);
            lake.write(&rows(len, &ids), |pond, rows| pond.append_table("t", rows).retain_t(2 * DAY + DAY / 2)).await.unwrap();
            lake.reopen().await;
            let report = lake.refresh(view).await.unwrap();
            bytes.extend((today == 20_503 && report.strategy == Some(Strategy::Incremental)).then_some(report.bytes_read));
        }
        assert_eq!(lake.rows("SELECT (SELECT sum(sum_id) FROM p.v) - sum(id) FROM p.t").await, ["-15"]);
    }
    assert!(bytes[1] <= 2 * bytes[0], "{bytes:?}");
}
