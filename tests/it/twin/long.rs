//! Views over partitions of many chunks and files that have range indexes, under random edits and a moving clock. Each is set
//! against a plain query, whose windows, joins and recursion are DataFusion's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use millpond::chrono::DateTime;
use millpond::prelude::*;
use millpond::{Reason, Strategy};

use crate::lake::Lake;
use crate::offload::Loopback;

/// The first of March 2030, at which the rows' times start.
const START: i64 = 1_898_553_600;

/// `at` has ties and NULLs, and goes in about the order of `id`. `v` is in no order.
fn rows(ids: &str, salt: u32) -> String {
    format!(
        "SELECT value AS id, nullif(value % 5 % 3, 2) AS k, nullif((value * 7919 + {salt}) % 1009, 7) AS v,
        CASE WHEN (value + {salt}) % 211 > 0 THEN to_timestamp({START} + (value / 4 + (value + {salt}) % 3) * 3600) END AS at
        FROM range({ids})"
    )
}

fn bands(ids: &str, salt: u32) -> String {
    format!(
        "SELECT value AS id, value % 2 AS k, (value * 37 + {salt}) % 1000 AS low, nullif((value * 37 + {salt}) % 1000 + value % 4, 990) AS high,
        to_timestamp({START} + (value * 61 + {salt}) % 2200 * 3600) AS since FROM range({ids})"
    )
}

/// A trickle, and the query that it has to equal.
type View<'a> = (&'a (dyn Fn(&Pond) -> Trickle + Sync), &'a str);

async fn exercise(len: i64, rounds: u64, views: &[View<'_>]) {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, hours) = (fastrand::Rng::with_seed(seed), Arc::new(AtomicI64::new(len / 12)));
    let shared = hours.clone();
    let settings =
        Catchment::builder().clock(move || DateTime::from_timestamp(START + shared.load(Ordering::Relaxed) * 3600, 0).unwrap());
    let mut lake =
        Lake::with(settings.offload(Loopback::default(), if u64::is_multiple_of(seed, 2) { 0 } else { u64::MAX })).await;
    lake.merge("t", &rows(&len.to_string(), 0)).await;
    lake.merge("b", &bands("24", 0)).await;
    let mut end = len;
    for round in 0..=rounds {
        for _ in 0..if round == 0 { 0 } else { rng.u8(..4) } {
            let (at, count) = (if rng.bool() { rng.i64(0..end) } else { end - rng.i64(1..300) }, [1, 1, 5, 700][rng.usize(..4)]);
            match rng.u8(..6) {
                0 => drop(lake.delete("t", &format!("id BETWEEN {at} AND {at} + {count} - 1")).await),
                1 => drop(lake.upsert("t", &rows(&format!("{at}, {}", at + count), rng.u32(..999))).await),
                2 | 3 => {
                    lake.upsert("t", &rows(&format!("{}, {}", end + 12, end + 12 + count), 0)).await;
                    end += 12 + count;
                }
                4 => drop(lake.delete("b", &format!("id = {}", at % 24)).await),
                _ => drop(lake.upsert("b", &bands(&format!("{}, {}", at % 24, at % 24 + 2), rng.u32(..999))).await),
            }
        }
        hours.fetch_add([0, 1, 7, 23][rng.usize(..4)], Ordering::Relaxed);
        if rng.u8(..4) == 0 {
            lake.reopen().await;
        }
        for (number, (view, query)) in views.iter().enumerate() {
            let report = lake.refresh(|pond| view(pond).p(1.0).merge(format!("v{number}")).keyless().strict()).await.unwrap();
            assert_eq!(report.reason, (round == 0).then_some(Reason::FirstRun), "{query}");
            if report.strategy != Some(Strategy::Unchanged) || report.due.is_some() {
                let (found, expected) = (lake.rows(&format!("FROM p.v{number}")).await, lake.rows(query).await);
                let wrong = found.iter().zip(&expected).find(|(found, expected)| found != expected);
                assert!(found == expected, "round {round}: {wrong:?} of {} and {} in {query}", found.len(), expected.len());
            }
        }
    }
}

async fn exercise_sql(len: i64, rounds: u64, queries: &[&str]) {
    let trickles = Vec::from_iter(queries.iter().map(|query| move |pond: &Pond| pond.trickle_sql(*query)));
    exercise(len, rounds, &Vec::from_iter(trickles.iter().zip(queries).map(|(trickle, query)| (trickle as _, *query)))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn carried_calls_over_many_chunks() {
    let queries = [
        "SELECT id, sum(v) OVER w, row_number() OVER w, avg(v) OVER w FROM p.t WINDOW w AS (PARTITION BY k ORDER BY id ROWS UNBOUNDED PRECEDING)",
        "SELECT id, rank() OVER w, dense_rank() OVER w, count(v) OVER w, min(v) OVER w FROM p.t WINDOW w AS (ORDER BY at)",
        "SELECT id, first_value(id) OVER w, sum(v) FILTER (WHERE k = 1) OVER w FROM p.t WINDOW w AS (ORDER BY v DESC, id)",
        "SELECT id, sum(v) OVER w, lead(v, 3) OVER w FROM p.t WINDOW w AS (PARTITION BY k ORDER BY at NULLS FIRST, id)",
        "SELECT id, k FROM p.t QUALIFY row_number() OVER (PARTITION BY k ORDER BY id DESC) <= 2",
    ];
    exercise_sql(2400, 14, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn framed_calls_over_many_chunks() {
    let queries = [
        "SELECT id, lag(v, 40) OVER w, sum(v) OVER (w ROWS BETWEEN 3 PRECEDING AND 9 FOLLOWING) FROM p.t WINDOW w AS (PARTITION BY k ORDER BY id)",
        "SELECT id, max(v) OVER (ORDER BY at RANGE INTERVAL '2 days' PRECEDING) FROM p.t",
        "SELECT id, count(*) OVER (PARTITION BY k ORDER BY v DESC RANGE BETWEEN 300 PRECEDING AND 2 FOLLOWING) FROM p.t",
        "SELECT id, count(*) OVER (ORDER BY at DESC GROUPS BETWEEN 1 PRECEDING AND 30 FOLLOWING) FROM p.t",
    ];
    exercise_sql(2400, 14, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn running_values_over_many_chunks() {
    let metrics = || [acc::count(), acc::max("v"), acc::lag("v", 300)];
    let running = |pond: &Pond| pond.trickle("t").along("at").accumulate("k", metrics());
    let query =
        "SELECT *, count(*) OVER w, max(v) OVER w, lag(v, 300) OVER w FROM p.t WINDOW w AS (PARTITION BY k ORDER BY at, id)";
    exercise(3000, 20, &[(&running, query)]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chunks_far_from_the_end_are_merged() {
    exercise_sql(7000, 16, &["SELECT id, count(v) OVER (ORDER BY id) FROM p.t"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ranges_through_stored_indexes() {
    let queries = [
        "SELECT t.id, b.id AS band FROM p.t JOIN p.b ON v BETWEEN low AND high",
        "SELECT b.id, count(t.id) FROM p.b LEFT JOIN p.t ON t.k = b.k AND at >= since AND at < since + INTERVAL '9 hours' GROUP BY 1",
        "SELECT since, count(*), sum(v) FROM p.t ASOF LEFT JOIN (SELECT DISTINCT k, since FROM p.b) b ON t.k = b.k AND at >= since GROUP BY 1",
        "SELECT id FROM p.b WHERE NOT EXISTS (FROM p.t WHERE t.k = b.k AND abs(epoch(at - since)) < 1800)",
        "SELECT count(*), sum(id) FROM p.t WHERE v > (SELECT avg(low) FROM p.b)",
    ];
    exercise_sql(8600, 10, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clock_through_stored_indexes() {
    let queries = [
        "SELECT k, count(*), max(v) FROM p.t WHERE at > now() - INTERVAL '1 month' AND at + INTERVAL '5 hours' <= now() GROUP BY k",
        "SELECT id FROM p.t WHERE now() - at < INTERVAL '3 hours' AND current_date - at::DATE >= 0",
        "SELECT sum(CASE WHEN date_diff('day', at, now()) > 3 THEN v END), count(*) FILTER (WHERE extract(day FROM now() - at) = 2) FROM p.t",
        "SELECT count(*) FROM p.t WHERE age(at) > INTERVAL '25 days' OR at + to_hours(v) > now()",
        "SELECT count(*) FILTER (WHERE at > now() - to_hours(v)), count(*) FILTER (WHERE at <= current_date - v / 70.0 * INTERVAL '1 day') FROM p.t",
        "SELECT count(*) FROM p.t WHERE extract(year FROM age(now() + INTERVAL '350 days', at::DATE)) >= 1",
        "SELECT count(*) FROM p.t WHERE date_diff('week', at, now()) < 2 AND (epoch(now()) - epoch(at)) / 3600 > 30.5",
        "SELECT b.id, count(t.id), current_date FROM p.b LEFT JOIN p.t ON v = low AND date_trunc('day', at) < now() AND since < now() GROUP BY 1",
        "SELECT day, count(id) FROM generate_series(current_date - 3, current_date, INTERVAL '1 day') AS d(day) LEFT JOIN p.t ON at = day GROUP BY 1",
    ];
    exercise_sql(8600, 12, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn recursion_over_many_rounds() {
    let queries = [
        "WITH RECURSIVE r(n) AS (SELECT low FROM p.b UNION SELECT v FROM p.t JOIN r ON id % 1200 = n) FROM r",
        "WITH RECURSIVE r(id, path) AS (SELECT id, [id] FROM p.t WHERE id IN (1, 2) UNION ALL
            SELECT t.id, list_append(path, t.id) FROM r JOIN p.t ON t.id / 3 = r.id WHERE v > 99) SELECT id, path::TEXT FROM r",
        "WITH RECURSIVE latest AS (FROM p.t QUALIFY rank() OVER (PARTITION BY v ORDER BY id DESC) = 1),
            r(n) AS (SELECT 5 UNION SELECT id % 1000 FROM r JOIN latest ON v = n WHERE at < now() + INTERVAL '20 days') FROM r",
    ];
    exercise_sql(1500, 10, &queries).await;
}
