//! Running values, and folds of the user's own.

use std::collections::BTreeMap;

use millpond::prelude::*;
use millpond::{ErrorKind, Reason};
use serde::{Deserialize, Serialize};

use crate::lake::{Lake, refused};

fn balances(pond: &Pond) -> Trickle {
    pond.trickle("t").along("at").accumulate("k", [acc::sum("n").alias("total"), acc::lag("n", 2).alias("before")])
}

const BALANCES: &str = "SELECT *, sum(n) OVER w, lag(n, 2) OVER w FROM p.t WINDOW w AS (PARTITION BY k ORDER BY at, id)";

#[tokio::test(flavor = "multi_thread")]
async fn rows_after_the_end_continue_and_others_refold_only_their_group() {
    let mut lake = Lake::new().await;
    let view = |pond: &Pond| balances(pond).merge("v");
    // One group spans several batches.
    lake.merge("t", "SELECT value AS id, least(value / 10, 300) AS k, value / 2 AS at, value % 7 AS n FROM range(25000)").await;
    lake.check(view, "first_run", BALANCES).await;
    lake.reopen().await;
    lake.upsert("t", "SELECT value AS id, 300 AS k, 12499 AS at, 1 AS n FROM range(25000, 25003)").await;
    assert!(lake.check(view, "incremental", BALANCES).await.rows_read < 10);
    lake.upsert("t", "SELECT 12 AS id, 1 AS k, 0 AS at, 50 AS n").await;
    assert!(lake.check(view, "incremental", BALANCES).await.rows_read < 40);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_row_reads_from_itself_on_in_a_group_that_grew_by_appends() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| balances(pond).merge("v");
    let rows =
        |from: i32, to: i32| format!("SELECT value AS id, 0 AS k, value * 2 AS at, value % 7 AS n FROM range({from}, {to})");
    lake.merge("t", &rows(0, 1)).await;
    lake.refresh(view).await.unwrap();
    for from in (1..6000).step_by(150) {
        lake.upsert("t", &rows(from, from + 150)).await;
        assert!(lake.refresh(view).await.unwrap().rows_read < 200);
    }
    for (id, from_the_end) in [(-1, 5), (-2, 3000)] {
        lake.upsert("t", &format!("SELECT {id} AS id, 0 AS k, {} AS at, 1 AS n", (6000 - from_the_end) * 2 + 1)).await;
        let window = &lake.check(view, "incremental", BALANCES).await.operators[1];
        assert!(window.rows_read < 420 + from_the_end * 5 / 4, "{window:?}");
    }
}

#[tokio::test]
async fn under_append_a_level_row_follows_and_an_earlier_one_is_refused() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| balances(pond).select("id, total").append("v").pk("id");
    let row = |id: i32, at: &str| format!("SELECT {id} AS id, 0 AS k, CAST({at} AS INT) AS at, {id} AS n");
    for (id, at) in [(5, "1"), (2, "1"), (1, "2")] {
        lake.append("t", &row(id, at)).await;
        lake.refresh(view).await.unwrap();
    }
    assert_eq!(lake.rows("FROM p.v").await, ["1 8", "2 7", "5 5"]);
    for (at, words) in [("1", "(k, at) = (0, 1) comes before"), ("NULL", "along a NULL")] {
        lake.append("t", &row(9, at)).await;
        refused(lake.refresh(view).await, ErrorKind::Data, words);
        lake.delete("t", "id = 9").await;
    }
    lake.append("t", &row(3, "2")).await;
    lake.check(view, "incremental", "VALUES (1, 8), (2, 7), (5, 5), (3, 11)").await;
}

#[tokio::test]
async fn time_decays_in_seconds() {
    let lake = Lake::new().await;
    let times = "to_timestamp(2000000000 + value * 2) AS at, DATE '2030-01-01' + value AS day";
    lake.merge("t", &format!("SELECT value AS id, {times}, nullif(value * 8, 8) AS x FROM range(3)")).await;
    for (along, gap) in [("at", 2.0), ("day", 86_400.0), ("id", 1.0)] {
        let halving = acc::tema("x", std::f64::consts::LN_2 / gap).alias("m");
        lake.refresh(|pond| pond.trickle("t").along(along).accumulate((), [halving]).merge("v")).await.unwrap();
        assert_eq!(lake.rows("SELECT id, round(m, 9) FROM p.v").await, ["0 0.0", "1 0.0", "2 8.0"], "{along}");
    }
}

#[tokio::test]
async fn a_running_float_keeps_what_cancels() {
    let lake = Lake::new().await;
    lake.merge("t", "FROM (VALUES (1, 1e16, 1e300), (2, 1.0, 1e300), (3, -1e16, 1e-300)) AS t(id, x, y)").await;
    let metrics = [acc::sum("x"), acc::convolution("x", [1.0; 3]), acc::product("y")];
    lake.refresh(|pond| pond.trickle("t").along("id").accumulate((), metrics).merge("v")).await.unwrap();
    assert_eq!(
        lake.rows("SELECT sum_x, convolution_x, round(product_y / 1e300, 9) FROM p.v WHERE id = 3").await,
        ["1.0 1.0 1.0"]
    );
}

#[tokio::test]
async fn a_bad_argument_is_a_plan_error_before_any_write() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 'a' AS s").await;
    #[derive(Deserialize)]
    struct Other {
        absent: i64,
    }
    for (along, metric, words) in [
        (vec![], acc::count(), "step 1 (accumulate): it needs an order"),
        (vec!["id"], acc::ema("id", 0.0), "alpha"),
        (vec!["id"], acc::ema("id", 1.5), "alpha"),
        (vec!["id"], acc::ema("id", f64::NAN), "alpha"),
        (vec!["id"], acc::tema("id", -1.0), "lam"),
        (vec!["s"], acc::tema("id", 1.0), "first column of along"),
        (vec!["id"], acc::convolution("id", []), "kernel"),
        (vec!["id"], acc::lag("id", 0), "an n from 1"),
        (vec!["id"], acc::sum("s"), "not Utf8"),
        (vec!["id"], acc::scan((), |(), row: Other| row.absent), "no column absent"),
    ] {
        refused(
            lake.refresh(|pond| pond.trickle("t").along(along).accumulate((), [metric]).merge("v")).await,
            ErrorKind::Plan,
            words,
        );
    }
    let reduce = agg::reduce((), |(), row: Other| row.absent);
    refused(lake.refresh(|pond| pond.trickle("t").aggregate((), [reduce]).merge("v")).await, ErrorKind::Plan, "along");
    assert_eq!(lake.catchment.tables().await.unwrap().len(), 1);
}

#[derive(Deserialize)]
struct Visit {
    page: String,
    seconds: Option<f64>,
}

#[derive(Default, Deserialize, Serialize)]
struct Seen {
    pages: BTreeMap<String, u32>,
    shortest: f64,
}

#[derive(Deserialize, Serialize)]
struct Summary {
    favourite: String,
    shortest: f64,
}

fn summarise(seen: &mut Seen, visit: Visit) -> Summary {
    *seen.pages.entry(visit.page).or_default() += 1;
    seen.shortest = seen.shortest.min(visit.seconds.unwrap_or(f64::INFINITY));
    Summary { favourite: seen.pages.iter().max_by_key(|(_, visits)| **visits).unwrap().0.clone(), shortest: seen.shortest }
}

fn unseen() -> Seen {
    Seen { shortest: f64::INFINITY, ..Seen::default() }
}

#[tokio::test]
async fn typed_state_is_carried_between_processes() {
    let mut lake = Lake::new().await;
    let scanned =
        |pond: &Pond| pond.trickle("t").p(1.0).along("id").accumulate("who", [acc::scan(unseen(), summarise)]).append("each");
    let reduced = |pond: &Pond| {
        pond.trickle("t").p(1.0).along("id").aggregate("who", [agg::reduce(unseen(), summarise), agg::count()]).merge("v")
    };
    for (id, page, seconds) in [(1, "a", "NULL"), (2, "a", "NULL"), (3, "b", "0.1")] {
        let row = format!("SELECT {id} AS id, 'ann' AS who, '{page}' AS page, CAST({seconds} AS DOUBLE) AS seconds");
        lake.write(&row, |pond, rows| pond.upsert("t", rows).pk("id")).await.unwrap();
        lake.reopen().await;
        for report in [lake.refresh(scanned).await, lake.refresh(reduced).await] {
            assert_eq!(report.unwrap().reason, (id == 1).then_some(Reason::FirstRun));
        }
    }
    assert_eq!(lake.rows("SELECT id, scan['favourite'], scan['shortest'] FROM p.each").await, ["1 a inf", "2 a inf", "3 a 0.1"]);
    assert_eq!(lake.rows("FROM p.v").await, ["ann {favourite: a, shortest: 0.1} 3"]);
    lake.delete("t", "id = 1").await;
    lake.check(reduced, "incremental", "SELECT 'ann', {favourite: 'b', shortest: 0.1}, 2").await;
}

#[derive(Deserialize)]
struct Id {
    id: i64,
}

#[tokio::test]
async fn a_closure_changes_by_its_revision_or_its_first_state() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id FROM range(1, 3)").await;
    let view = |first: i64, factor: i64, revision: &'static str| {
        let fold = move |total: &mut i64, row: Id| {
            *total += row.id * factor;
            *total
        };
        move |pond: &Pond| pond.trickle("t").along("id").aggregate((), [agg::reduce(first, fold)]).merge("v").revision(revision)
    };
    lake.check(view(0, 1, "1"), "first_run", "SELECT 3").await;
    lake.check(view(0, 1, "1"), "unchanged", "SELECT 3").await;
    lake.check(view(0, 10, "2"), "definition_changed", "SELECT 30").await;
    lake.check(view(5, 10, "2"), "definition_changed", "SELECT 35").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_that_panics_or_misreads_fails_only_its_run() {
    let lake = Lake::new().await;
    lake.merge("t", "FROM (VALUES (0), (NULL)) AS t(id)").await;
    let dividing = |rows: Trickle| rows.along("id").accumulate((), [acc::scan((), |(), row: Id| 1 / row.id)]).merge("v");
    refused(
        lake.refresh(|pond| dividing(pond.trickle("t").filter("id IS NULL"))).await,
        ErrorKind::Data,
        "does not fit its Rust type",
    );
    refused(lake.refresh(|pond| dividing(pond.trickle("t").filter("id = 0"))).await, ErrorKind::Plan, "divide by zero");
}

#[tokio::test(flavor = "multi_thread")]
async fn steps_that_print_alike_keep_their_own_states() {
    #[derive(Deserialize)]
    struct Row {
        id: i64,
    }
    let lake = Lake::new().await;
    let both = |[first, second]: [acc::Metric; 2]| {
        move |pond: &Pond| {
            let run = |metric: acc::Metric| pond.trickle("t").p(1.0).along("id").accumulate("k", [metric.alias("r")]).select("r");
            run(first).union_all(run(second)).merge("v").keyless()
        }
    };
    let rows = |ids: &str| format!("SELECT value AS id, 0 AS k, value / 2.0 AS x FROM range({ids})");
    let sums = "SELECT sum(x - (id - x)) AS r FROM p.t UNION ALL SELECT sum(x - id - x) AS r FROM p.t";
    let list = |last| format!("SELECT id AS r FROM p.t JOIN (VALUES (-1), (-2), (-3), (-4), (-5), ({last})) v (id) USING (id)");
    for query in [sums.to_owned(), format!("{} UNION ALL {}", list(1), list(5))] {
        let view = |pond: &Pond| pond.trickle_sql(&query).p(1.0).merge("v").keyless();
        lake.merge("t", &rows("4")).await;
        lake.refresh(view).await.unwrap();
        lake.upsert("t", &rows("4, 6")).await;
        lake.check(view, "incremental", &query).await;
    }

    let lags = both([1, 2].map(|n| acc::lag("id", n)));
    let query = "SELECT lag(id, 1) OVER (ORDER BY id) FROM p.t UNION ALL SELECT lag(id, 2) OVER (ORDER BY id) FROM p.t";
    lake.check(lags.clone(), "definition_changed", query).await;
    lake.upsert("t", &rows("6, 9")).await;
    lake.check(lags, "incremental", query).await;

    let folds = both([acc::scan(0, |_: &mut i64, row: Row| row.id + 1), acc::scan(0, |_: &mut i64, row: Row| row.id * 2)]);
    let query = "SELECT id + 1 FROM p.t UNION ALL SELECT id * 2 FROM p.t";
    lake.check(folds.clone(), "definition_changed", query).await;
    lake.upsert("t", &rows("9, 10")).await;
    lake.check(folds, "incremental", query).await;
}
