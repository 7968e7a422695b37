//! One wrong clock, ahead or behind.

use std::sync::atomic::Ordering::SeqCst;

use millpond::prelude::*;

use crate::cast::{pond, ripple};
use crate::lake::{DAY, Lake, lines, with_calendar};

/// In 2026.
const TODAY: i64 = 20_500;

async fn append(lake: &Lake, id: i64) -> i64 {
    let write = |pond: Pond| async move {
        let row = pond.sql(&format!("SELECT {id} AS id")).await?;
        pond.append_table("t", row.clone()).retain_t(30 * DAY).await?;
        pond.append_table("last", row).retain_n(1).await?;
        assert!(pond.previous_f() < Some(pond.f()));
        Ok(pond.f().timestamp() / 86_400)
    };
    lake.catchment.transaction("p", write).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_under_a_wrong_clock_expire_nothing_and_leave_the_pond_in_the_present() {
    for (wrong, right_runs_before) in [(TODAY + 365, 3), (TODAY + 365, 0), (TODAY + 9, 3), (0, 3)] {
        let (mut lake, day) = with_calendar().await;
        let days = (0..right_runs_before).map(|run| TODAY - 3 + run).chain([wrong, wrong, wrong]);
        for (id, today) in (0..).zip(days) {
            day.store(today, SeqCst);
            append(&lake, id).await;
        }
        lake.reopen().await;
        for today in [TODAY, TODAY + 1] {
            day.store(today, SeqCst);
            assert_eq!(append(&lake, today).await, today, "after day {wrong}");
        }
        assert_eq!(lake.rows("SELECT count(*) FROM p.t").await, [(right_runs_before + 5).to_string()]);
        assert_eq!(lake.rows("SELECT max(id) FROM p.last").await, [(TODAY + 1).to_string()]);
        if wrong != TODAY + 9 {
            assert_eq!(lines(lake.catchment.query("FROM p.t").as_of("p", 1).await.unwrap()).await, ["0"]);
        }
        // Nor do its records hold up the expiry.
        for today in TODAY + 2..TODAY + 20 {
            day.store(today, SeqCst);
            append(&lake, today).await;
        }
        lake.catchment.query("FROM p.t").as_of("p", 8).await.unwrap_err();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_pause_is_believed_a_day_later() {
    let (lake, day) = with_calendar().await;
    for (today, left) in [(TODAY, 1), (TODAY + 365, 2), (TODAY + 366, 2)] {
        day.store(today, SeqCst);
        assert_eq!((append(&lake, today).await, lake.rows("FROM p.t").await.len()), (today, left));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deployed_pond_comes_back_too() {
    let (lake, day) = with_calendar().await;
    let tick = ripple("tick", |pond| async move { pond.append_table("t", pond.sql("SELECT 1 AS n").await?).await.map(drop) });
    lake.catchment.deploy(pond("p 1.0.0", &[]).with_ripple(tick)).await.unwrap();
    for today in [TODAY, TODAY + 365, TODAY + 1, TODAY + 2] {
        day.store(today, SeqCst);
        let f = lake.catchment.run("p").await.unwrap().f;
        let status = lake.catchment.status().await.unwrap().remove(0);
        assert_eq!((f.timestamp() / 86_400, status.fresh, status.state), (today, Some(f), millpond::PondState::Idle));
    }
}
