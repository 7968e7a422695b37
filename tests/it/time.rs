//! Views and time: when one that follows the clock is next due, closed periods, and histories.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use millpond::ErrorKind::{Data, Plan};
use millpond::chrono::{DateTime, Utc};
use millpond::datafusion::prelude::SessionConfig;
use millpond::prelude::*;
use millpond::{Reason, Status, Strategy};

use crate::cast::{pond, ripple};
use crate::cli::Folder;
use crate::lake::{DAY, Lake, refused, with_calendar};

fn time(text: &str) -> DateTime<Utc> {
    format!("{text}Z").parse().unwrap()
}

/// A lake in a time zone, and a way to set its clock.
async fn lake_at(zone: &str, start: &str) -> (Lake, impl Fn(DateTime<Utc>) + use<>) {
    let micros = Arc::new(AtomicI64::new(time(start).timestamp_micros()));
    let shared = micros.clone();
    let settings = Catchment::builder().config(SessionConfig::new().set_str("datafusion.execution.time_zone", zone));
    let lake = Lake::with(settings.clock(move || DateTime::from_timestamp_micros(shared.load(SeqCst)).unwrap())).await;
    (lake, move |now: DateTime<Utc>| micros.store(now.timestamp_micros(), SeqCst))
}

#[tokio::test]
async fn a_view_is_due_when_the_clock_first_reaches_a_row() {
    let cases = [
        ("UTC", "2030-03-10T12:00:00", "at > now() - INTERVAL '30 days'", "2030-03-30T23:30:00"),
        ("UTC", "2030-03-10T12:00:00", "at + INTERVAL '20 days' >= now()", "2030-03-20T23:30:00.000001"),
        ("UTC", "2030-03-10T12:00:00", "current_date - 12 < at::DATE", "2030-03-12T00:00:00"),
        ("UTC", "2030-03-10T12:00:00", "extract(dow FROM current_date) = 1", "2030-03-11T00:00:00"),
        ("UTC", "2030-03-10T12:00:00", "at < now()", "2030-04-14T12:00:00"),
        ("Asia/Tokyo", "2030-03-10T12:00:00", "current_date - 12 < at::DATE", "2030-03-12T15:00:00"),
        // A month before the 29th of March is the 28th of February again, so the row comes back.
        ("UTC", "2030-03-28T23:40:00", "at > now() - INTERVAL '1 month'", "2030-03-29T00:00:00"),
    ];
    for (zone, start, condition, due) in cases {
        let (lake, set) = lake_at(zone, start).await;
        set(time(start) - DAY / 2);
        lake.merge("t", "SELECT 1 AS id, TIMESTAMPTZ '2030-02-28 23:30:00Z' AS at").await;
        set(time(start));
        let query = format!("SELECT id FROM p.t WHERE {condition}");
        let view = |pond: &Pond| pond.trickle_sql(&query).merge("v").strict();
        assert_eq!(lake.check(view, "first_run", &query).await.due, Some(time(due)), "{condition}");
        set(time(due) - std::time::Duration::from_micros(1));
        assert_eq!(lake.check(view, "unchanged", &query).await.due, Some(time(due)));
        set(time(due));
        assert_eq!(lake.check(view, "incremental", &query).await.changed, condition != "at < now()", "{condition}");
        lake.catchment.check().recompute().await.unwrap();
    }
}

#[tokio::test]
async fn a_pond_passes_until_one_of_its_views_is_due() {
    let (lake, set) = lake_at("UTC", "2030-01-01T00:00:00").await;
    lake.merge("t", "SELECT value AS id, DATE '2030-01-01' + value * 5 AS day FROM range(3)").await;
    let views = ripple("views", |pond| async move {
        pond.trickle_sql("SELECT id FROM p.t WHERE day <= current_date").merge("begun").await?;
        pond.trickle_sql("SELECT id FROM p.t WHERE day + 3 <= current_date").merge("ended").await.map(drop)
    });
    lake.catchment.deploy(pond("marts 1.0.0", &["p 0.0.0"]).with_ripple(views)).await.unwrap();
    let mut executed = Vec::new();
    for day in 0..10 {
        set(time("2030-01-01T09:00:00") + day * DAY);
        let report = lake.catchment.run("marts").await.unwrap();
        assert_eq!(report.ripples.is_empty(), report.status == Status::Passed);
        executed.extend((report.status == Status::Published).then_some(day));
    }
    assert_eq!(executed, [0, 3, 5, 8]);
    assert_eq!(lake.rows("SELECT (SELECT count(*) FROM marts.begun), count(*) FROM marts.ended").await, ["2 2"]);
}

#[tokio::test]
async fn a_view_follows_a_wrong_clock_back() {
    let (lake, day) = with_calendar().await;
    let query = "SELECT id FROM p.t WHERE day > current_date";
    day.store(20_500, SeqCst);
    lake.merge("t", "SELECT value AS id, DATE '1970-01-01' + 20500 + value AS day FROM range(9)").await;
    for (today, way) in [(20_500, "first_run"), (20_900, "incremental"), (20_502, "incremental")] {
        day.store(today, SeqCst);
        lake.check(|pond| pond.trickle_sql(query).merge("v"), way, query).await;
    }
}

#[tokio::test]
async fn a_shown_clock_rereads_only_the_rows_stored_beneath_it() {
    let (lake, day) = with_calendar().await;
    lake.merge("t", "SELECT value AS id, value % 3 AS k FROM range(3000)").await;
    let query = "SELECT k, count(*) AS n, current_date AS as_of FROM p.t GROUP BY k";
    let view = |pond: &Pond| pond.trickle_sql(query).merge("v");
    lake.check(view, "first_run", query).await;
    lake.check(view, "unchanged", query).await;
    day.store(1, SeqCst);
    assert!(lake.check(view, "incremental", query).await.rows_read <= 6);
}

#[tokio::test]
async fn explain_says_how_each_is_followed() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 1 AS k, 1 AS v, now() AS at").await;
    let cases = [
        ("FROM t WHERE at > now() - INTERVAL '1 day'", "Compare with the clock: looks up the rows that it has passed"),
        ("FROM t WHERE at > now() - v * INTERVAL '1 day'", "Compare with the clock: looks up the rows that it has passed"),
        ("SELECT id, now() AS seen FROM t", "Show the clock: recomputes the step above from the rows beneath"),
        ("SELECT id, now() AS seen FROM t", "! scans t when the clock moves"),
        ("SELECT id FROM t WHERE v > (SELECT avg(v) FROM t)", "Compare with a subquery: looks up the rows between"),
        ("SELECT a.id FROM t a JOIN t b ON a.v BETWEEN b.k AND b.v", "looks up the changed ranges on the other side"),
        ("SELECT sum(v) OVER (ORDER BY at) FROM t", "continues from a group's end, or rereads it from the changed row on"),
        ("SELECT lag(v) OVER (ORDER BY at) FROM t", "rereads the rows around the change"),
        ("SELECT ntile(4) OVER (ORDER BY at) FROM t", "! scans t on any change"),
        ("FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY at DESC) = 1", "Top 1 by k in order of at DESC"),
        (
            "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT v FROM t JOIN r ON k = n) FROM r",
            "Recursion r by UNION: takes the change",
        ),
    ];
    for (query, words) in cases {
        let explain = |pond: Pond| async move { pond.trickle_sql(query).merge("v").history().keep_expired().explain().await };
        let text = lake.catchment.transaction("p", explain).await.unwrap();
        let is_scanned = query.contains("seen") || query.contains("ntile");
        assert!(text.contains(words) && text.contains('!') == is_scanned, "{text}");
        assert!(text.contains("\nhistory: closes") && text.contains("\nkeep_expired: ignores"), "{text}");
    }
}

async fn expiring() -> (Lake, impl AsyncFn(&Lake, i64)) {
    let (lake, day) = with_calendar().await;
    let add = async move |lake: &Lake, today: i64| {
        day.store(20_500 + today, SeqCst);
        let rows = format!("SELECT {today} AS id, 1 AS k, 10 AS v");
        lake.write(&rows, |pond, rows| pond.append_table("t", rows).retain_t(DAY + DAY / 2)).await.unwrap();
    };
    add(&lake, 0).await;
    (lake, add)
}

#[tokio::test]
async fn a_closed_view_refuses_whatever_would_lose_its_totals() {
    let (lake, add) = expiring().await;
    let totals = |pond: &Pond| pond.trickle("t").p(0.0).aggregate("k", [agg::sum("v")]).merge("v");
    let view = |pond: &Pond| totals(pond).keep_expired();
    lake.check(view, "first_run", "VALUES (1, 10)").await;
    add(&lake, 1).await;
    lake.check(|pond| view(pond).ivm(false), "requested", "VALUES (1, 20)").await;
    add(&lake, 2).await;
    for _ in 0..2 {
        refused(lake.refresh(|pond| view(pond).ivm(false)).await, Plan, "recomputed (requested), which would lose");
        refused(lake.refresh(|pond| view(pond).revision("2")).await, Plan, "recomputed (definition_changed), which would lose");
        lake.refresh(view).await.unwrap();
        assert_eq!(lake.rows("FROM p.v").await, ["1 30"]);
    }
    refused(lake.refresh(totals).await, Plan, "so it needs keep_expired");
    lake.catchment.check().recompute().await.unwrap();
    lake.catchment.rebuild("p.v").await.unwrap();
    lake.check(view, "first_run", "VALUES (1, 20)").await;
}

#[tokio::test]
async fn a_closed_view_never_looks_up_rows_that_have_expired() {
    let (lake, add) = expiring().await;
    lake.merge("names", "SELECT 1 AS id").await;
    for (query, words) in [
        ("SELECT sum(v) AS v FROM t JOIN names ON k = names.id", "\"Join\" would need the rows of t"),
        ("SELECT median(v) AS v FROM t", "\"Aggregate\" would need the rows of t"),
        ("SELECT sum(v) OVER (ORDER BY id) AS v FROM t", "\"Window\" would need the rows of t"),
        ("SELECT count(*) AS v FROM names", "reads no append table"),
        ("SELECT sum(v * random()) AS v FROM t", "the function random()"),
    ] {
        refused(lake.refresh(|pond| pond.trickle_sql(query).merge("v").keyless().keep_expired()).await, Plan, words);
    }
    let view = |pond: &Pond| pond.trickle_sql("SELECT max(id::TEXT) AS last FROM t").merge("v").keep_expired();
    for today in 1..4 {
        lake.refresh(view).await.unwrap();
        add(&lake, today).await;
    }
    lake.check(view, "incremental", "VALUES ('3')").await;
    lake.delete("t", "id >= 2").await;
    refused(lake.refresh(view).await, Data, "would need those rows again");
    add(&lake, 4).await;
    lake.check(view, "incremental", "VALUES ('4')").await;
}

#[tokio::test]
async fn a_history_survives_a_change_of_columns() {
    let (lake, day) = with_calendar().await;
    let refresh = async |today: i64, list: &str, source: &str| {
        day.store(today, SeqCst);
        lake.merge("t", &format!("SELECT 1 AS id, {source}")).await;
        lake.refresh(|pond| pond.trickle("t").select(list).merge("v").history()).await.map(|report| report.reason)
    };
    assert_eq!(refresh(1, "*", "'a' AS plan, 1::INT AS n").await.unwrap(), Some(Reason::FirstRun));
    assert_eq!(refresh(2, "*", "'b' AS plan, 1::INT AS n").await.unwrap(), None);
    assert_eq!(refresh(3, "*", "'a' AS plan, 1::INT AS n").await.unwrap(), None);
    assert_eq!(refresh(4, "*", "1::BIGINT AS n, 'a' AS plan, NULL::TEXT AS town").await.unwrap(), Some(Reason::SourceReplaced));
    assert_eq!(
        refresh(5, "id, n::INT AS n, town", "1::BIGINT AS n, 'a' AS plan, 'x' AS town").await.unwrap(),
        Some(Reason::DefinitionChanged)
    );
    assert_eq!(refresh(6, "id, n::INT AS n, town", "2::BIGINT AS n, 'z' AS plan, 'x' AS town").await.unwrap(), None);
    refused(refresh(7, "id, 'two' AS n", "2 AS n").await, Plan, "its history has n as Int64");
    refused(refresh(7, "id, n AS valid_to", "2 AS n").await, Plan, "history adds the column valid_to");
    refused(lake.refresh(|pond| pond.trickle("t").merge("v").pk("n").history()).await, Plan, "kept by the key (id)");
    refused(lake.refresh(|pond| pond.trickle("t").merge("v")).await, Plan, "so it needs history");
    refused(lake.refresh(|pond| pond.trickle("t").merge("w").keyless().history()).await, Plan, "history needs a key");
    let versions = "SELECT day(valid_from), day(valid_to), plan, n, town FROM p.v";
    let expected = ["2 3 a 1 NULL", "3 4 b 1 NULL", "4 6 a 1 NULL", "6 7 NULL 1 x", "7 NULL NULL 2 x"];
    assert_eq!(lake.rows(versions).await, expected);

    // Old versions can be deleted, and the rest stay.
    lake.delete("v", "plan = 'b'").await;
    let report = lake.refresh(|pond| pond.trickle("t").select("id, n, 'x' AS town").merge("v").history()).await.unwrap();
    assert_eq!((report.strategy, report.changed, lake.rows(versions).await.len()), (Some(Strategy::Comprehensive), false, 4));
}

#[test]
fn a_plan_a_manifest_and_a_command_keep_history_too() {
    let plan = r#"{"format": 1, "pond": "shop", "trickles": [[{"op": "source", "table": "t"}, {"op": "merge", "table": "past", "history": true}]]}"#;
    let manifest = "[pond]\nname = \"marts\"\nversion = \"1.0.0\"\n[sources]\nshop = \"1.0.0\"\n[tables.past]\nhistory = true\n";
    let folder =
        Folder::with(&[("plan.json", plan), ("m/pond.toml", manifest), ("m/past.sql", "FROM shop.t"), ("t.csv", "id,v\n1,a\n")]);
    let [.., rows] = folder.shell([
        "import shop.t t.csv --pk id",
        "run plan.json",
        "run m",
        "view shop.seen 'FROM t' --history",
        "execute \"UPDATE shop.t SET v = 'b'\"",
        "run plan.json",
        "run m",
        "view shop.seen 'FROM t' --history",
        "query 'SELECT v, valid_to IS NULL FROM (FROM shop.past UNION ALL FROM shop.seen UNION ALL FROM marts.past) ORDER BY v'",
    ]);
    assert_eq!(
        rows["rows"],
        serde_json::json!([["a", false], ["a", false], ["a", false], ["b", true], ["b", true], ["b", true]])
    );
}
