//! Summaries and large compactions happen while runs go on, and in the foreground only if no process stays for them.

use millpond::prelude::*;
use millpond::{PondCode, Ripple};

use crate::delta;
use crate::lake::Lake;

fn summaries(lake: &Lake) -> usize {
    lake.files().iter().filter(|file| file.contains("/summaries/0")).count()
}

async fn put(pond: Pond, rows: String) -> Result<()> {
    pond.upsert("t", pond.sql(&rows).await?).pk("id").await.map(drop)
}

fn block(round: u32) -> String {
    format!("SELECT value AS id, {round} AS n FROM range({}, {})", round * 1500, round * 1500 + 1500)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_takes_in_the_deletions_that_runs_made_meanwhile() {
    for is_keyed in [true, false] {
        let lake = Lake::new().await;
        let change = |rows: String| {
            lake.catchment.transaction("p", move |pond| async move {
                let write = pond.apply_zset("t", pond.sql(&rows).await?);
                if is_keyed { write.pk("id") } else { write.keyless() }.await.map(drop)
            })
        };
        // In the bag, each row is there in every file.
        let id = if is_keyed { "value" } else { "value % 1500" };
        let rows = |range: String, weight: i32| format!("SELECT {id} AS id, {weight} AS _duckstring_d FROM range({range})");
        for round in 0..7 {
            change(rows(format!("{}, {}", round * 1500, round * 1500 + 1500), 1)).await.unwrap();
        }
        // The second run is in the queue when the first starts the merge, and so commits before it does.
        let (first, second) =
            tokio::join!(biased; change(rows("10500, 12000".into(), 1)), change(rows("0, 12000, 500".into(), -1)));
        first.and(second).unwrap();
        lake.catchment.settled().await;
        let info = lake.info("t").await;
        assert_eq!((info.files, info.rows, delta::rows_at(info.location).await.len()), (1, 12_000 - 24, 12_000 - 24));
        let expected = format!("SELECT {id} FROM range(12000) WHERE value % 500 > 0");
        assert_eq!(lake.rows("FROM p.t").await, lake.rows(&expected).await);
        lake.catchment.check().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_wait_inside_a_run_nor_a_wipe_is_held_up_by_a_merge() {
    let lake = Lake::new().await;
    let catchment = &lake.catchment;
    let ripple = Ripple::new("nothing", |_: Pond| async { Result::<()>::Ok(()) });
    catchment.deploy(PondCode::new("p", "1.0.0").with_ripple(ripple)).await.unwrap();
    for round in 0..7 {
        catchment.transaction("p", |pond| put(pond, block(round))).await.unwrap();
    }
    let waits = |_| async {
        catchment.settled().await;
        Result::<()>::Ok(())
    };
    let (last, waited) =
        tokio::join!(biased; catchment.transaction("p", |pond| put(pond, block(7))), catchment.transaction("p", waits));
    last.and(waited).unwrap();
    catchment.wipe("p").await.unwrap();
    assert_eq!(lake.files().iter().find(|file| file.ends_with(".parquet")), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_follows_every_sixteenth_run() {
    let lake = Lake::new().await;
    for round in 1..=33 {
        lake.catchment.transaction("p", |pond| put(pond, format!("SELECT 1 AS id, {round} AS n"))).await.unwrap();
        lake.catchment.settled().await;
        assert_eq!(summaries(&lake), round / 16);
    }
}

#[test]
fn programs_that_never_wait_still_keep_their_files_few_and_their_log_short() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let lake = runtime().block_on(Lake::new());
    for round in 0..40 {
        runtime().block_on(async { lake.another().await.transaction("p", |pond| put(pond, block(round))).await.unwrap() });
    }
    runtime().block_on(async {
        assert!(lake.info("t").await.files < 16 && summaries(&lake) > 0, "{:?}", lake.files());
        assert_eq!(lake.rows("SELECT count(*), count(DISTINCT id) FROM p.t").await, ["60000 60000"]);
    });
}
