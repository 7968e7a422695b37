//! Histories and closed periods under random edits and a moving clock, against lists that forget nothing.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use millpond::Reason;
use millpond::prelude::*;

use crate::lake::{DAY, with_calendar};

const FIRST_DAY: i64 = 21_915;

#[tokio::test]
async fn a_history_has_each_version_that_a_run_has_seen() {
    for seed in 0..4 {
        let (mut rng, (mut lake, day)) = (fastrand::Rng::with_seed(seed), with_calendar().await);
        // A version is a key, a total, and the days on which it came and went.
        let (mut rows, mut versions) = (BTreeMap::new(), Vec::<(i64, i64, i64, Option<i64>)>::new());
        lake.merge("t", "SELECT 0 AS id, 0 AS k, 0 AS v WHERE false").await;
        for today in FIRST_DAY..FIRST_DAY + 25 {
            day.store(today, SeqCst);
            for id in Vec::from_iter((0..rng.u8(..4)).map(|_| rng.i64(0..5))) {
                if rng.u8(..3) == 0 {
                    rows.remove(&id);
                    lake.delete("t", &format!("id = {id}")).await;
                } else {
                    let (k, v) = *rows.entry(id).insert_entry((rng.i64(0..3), rng.i64(0..2))).get();
                    lake.upsert("t", &format!("SELECT {id} AS id, {k} AS k, {v} AS v")).await;
                }
            }
            let recomputes = rng.u8(..5) == 0;
            if rng.u8(..5) == 0 {
                lake.reopen().await;
            }
            let view = |pond: &Pond| pond.trickle("t").aggregate("k", [agg::sum("v")]).merge("v").history().ivm(!recomputes);
            let reason = if today == FIRST_DAY { Some(Reason::FirstRun) } else { recomputes.then_some(Reason::Requested) };
            assert_eq!(lake.refresh(view).await.unwrap().reason, reason);

            let mut totals = BTreeMap::<i64, i64>::new();
            rows.values().for_each(|(k, v)| *totals.entry(*k).or_default() += v);
            for (k, total, _, to) in versions.iter_mut().filter(|version| version.3.is_none()) {
                *to = if totals.get(k) == Some(total) { totals.remove(k).and(None) } else { Some(today) };
            }
            versions.extend(totals.into_iter().map(|(k, total)| (k, total, today, None)));
            let mut expected =
                Vec::from_iter(versions.iter().map(|(k, total, from, to)| format!("{k} {total} {from} {}", to.unwrap_or(0))));
            expected.sort();
            let days = "valid_from::DATE - DATE '1970-01-01', coalesce(valid_to::DATE - DATE '1970-01-01', 0)";
            assert_eq!(lake.rows(&format!("SELECT k, sum_v, {days} FROM p.v")).await, expected, "seed {seed}");
        }
        lake.catchment.check().recompute().await.unwrap();
    }
}

#[tokio::test]
async fn a_closed_view_counts_every_row_that_was_not_deleted() {
    let query =
        "SELECT name, total, most FROM (SELECT k, sum(v) AS total, max(id) AS most FROM t GROUP BY k) JOIN names ON k = id";
    for seed in 0..4 {
        let (mut rng, (mut lake, day)) = (fastrand::Rng::with_seed(seed), with_calendar().await);
        let mut events = Vec::<(i64, i64, i64)>::new();
        day.store(FIRST_DAY, SeqCst);
        for today in FIRST_DAY..FIRST_DAY + 25 {
            day.store(today, SeqCst);
            lake.merge("names", &format!("SELECT value AS id, 'n' || (value + {}) AS name FROM range(3)", today / 7)).await;
            let (k, v) = (rng.i64(0..3), rng.i64(1..9));
            let rows = format!("SELECT {today} * 2 + value AS id, {k} AS k, {v} AS v FROM range(2)");
            lake.write(&rows, |pond, rows| pond.append_table("t", rows).retain_t(2 * DAY + DAY / 2)).await.unwrap();
            events.extend([0, 1].map(|nth| (today * 2 + nth, k, v)));
            let doomed = (today - rng.i64(0..6)) * 2;
            if lake.delete("t", &format!("id = {doomed}")).await.changed {
                events.retain(|event| event.0 != doomed);
            }
            if rng.u8(..5) == 0 {
                lake.reopen().await;
            }
            // Some rows come and expire between two refreshes.
            if today > FIRST_DAY && (today % 11 < 4 || rng.u8(..5) == 0) {
                continue;
            }
            let report = lake.refresh(|pond| pond.trickle_sql(query).merge("v").keyless().keep_expired()).await.unwrap();
            assert_eq!(report.reason, (today == FIRST_DAY).then_some(Reason::FirstRun));
            let line = |k: i64| {
                let own = || events.iter().filter(move |event| event.1 == k);
                Some(format!(
                    "n{} {} {}",
                    k + today / 7,
                    own().map(|event| event.2).sum::<i64>(),
                    own().map(|event| event.0).max()?
                ))
            };
            assert_eq!(lake.rows("FROM p.v").await, Vec::from_iter((0..3).filter_map(line)), "seed {seed}");
        }
        assert!(lake.rows("FROM p.t").await.len() <= 6);
    }
}
