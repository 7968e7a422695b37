//! Which ponds execute, how each run ends, and what is kept of it.

use std::sync::Arc;

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::Status::{Blocked, Failed, Parked, Passed, Published};
use millpond::datafusion::functions::expr_fn::now;
use millpond::prelude::*;
use millpond::{PondCode, PondState, Ripple};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cast::{Probe, deployed, past, pond, publish, put, ran, ripple, rows, state, writes};
use crate::lake::{Lake, refused};

/// The pond `p`, which reads `shop`.
fn reader(ripple: Ripple) -> PondCode {
    pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(ripple)
}

#[tokio::test]
async fn a_pond_passes_until_its_source_its_code_or_its_tables_change() {
    let (lake, probe) = (Lake::new().await, Probe::default());
    let (catchment, code) = (&lake.catchment, || reader(probe.writes("copy", "FROM shop.t")));
    catchment.deploy(code()).await.unwrap();
    publish(catchment, "shop", 1).await;
    assert_eq!([ran(catchment, "p").await, ran(catchment, "p").await], [Published, Passed]);
    let restarted = lake.another().await;
    restarted.deploy(code()).await.unwrap();
    publish(catchment, "shop", 1).await;
    assert_eq!((ran(&restarted, "p").await, probe.count()), (Passed, 1));
    let status = &restarted.status().await.unwrap()[0];
    assert!(status.fresh > status.published, "{status:?}");

    publish(catchment, "shop", 2).await;
    assert_eq!((ran(catchment, "p").await, probe.count()), (Published, 2));
    catchment.transaction("p", |pond| async move { pond.delete_from("copy", "true").await }).await.unwrap();
    assert_eq!((ran(catchment, "p").await, rows(catchment, "FROM p.copy").await), (Published, vec!["2".to_owned()]));
    catchment.deploy(reader(writes("copy", "SELECT n + 1 AS n FROM shop.t"))).await.unwrap();
    assert_eq!((ran(catchment, "p").await, rows(catchment, "FROM p.copy").await), (Published, vec!["3".to_owned()]));
}

#[tokio::test]
async fn a_pond_that_reads_the_clock_never_passes() {
    for way in 0..6 {
        let reads = ripple("reads", move |pond| async move {
            let table = pond.read_table("shop.t").await?;
            match way {
                0 => assert!(pond.previous_f() < Some(pond.f())),
                1 => drop(pond.sql("SELECT (SELECT now())").await?.collect().await?),
                2 => drop(table.with_column("at", now())?.collect().await?),
                3 => drop(pond.trickle("shop.t").filter("random() < 2").merge("v").keyless().await?),
                4 => drop(pond.append_table("v", table).retain_t(std::time::Duration::from_secs(60)).await?),
                _ => drop(pond.append_table("v", table).await?),
            }
            Ok(())
        });
        let catchment = deployed([reader(reads)]).await;
        publish(&catchment, "shop", 1).await;
        ran(&catchment, "p").await;
        assert_eq!(ran(&catchment, "p").await, if way < 5 { Published } else { Passed }, "way {way}");
    }
}

mod heartbeat {
    use millpond::prelude::*;

    use crate::cast::{Probe, put};

    #[ripple(always_run)]
    async fn beat(pond: Pond) -> Result<()> {
        pond.state::<Probe>()?.touch()?;
        if pond.sources_changed() {
            put(pond, "t", "FROM shop.t").await
        } else {
            pond.skip();
            Ok(())
        }
    }

    pub(super) fn code() -> millpond::PondCode {
        millpond::pond!()
    }
}

#[tokio::test]
async fn always_run_executes_each_time_and_its_skip_lets_readers_pass() {
    let (beats, copies) = (Probe::default(), Probe::default());
    let downstream = pond("p 1.0.0", &["sales 1.0.0"]).with_ripple(copies.writes("copy", "FROM sales.t"));
    let catchment = deployed([heartbeat::code().with_state(beats.clone()), downstream]).await;
    for n in [1, 1, 1, 2] {
        publish(&catchment, "shop", n).await;
        ran(&catchment, "p").await;
    }
    for pond in ["sales", "p"] {
        assert_eq!(past(&catchment, pond).await, [Published, Passed, Published]);
    }
    assert_eq!((beats.count(), copies.count()), (4, 2));
}

#[tokio::test]
async fn both_sides_of_a_diamond_see_one_run_of_its_top() {
    let (catchment, top) = (Catchment::in_memory(), Probe::default());
    let meddles = ripple("t", {
        let catchment = catchment.clone();
        move |pond| async move {
            publish(&catchment, "top", 99).await;
            put(pond, "t", "FROM top.t").await
        }
    });
    for code in [
        pond("top 1.0.0", &[]).with_ripple(top.writes("t", "SELECT 1 AS n")),
        pond("a 1.0.0", &["top 1.0.0"]).with_ripple(meddles),
        pond("b 1.0.0", &["top 1.0.0"]).with_ripple(writes("t", "FROM top.t")),
        pond("foot 1.0.0", &["a 1.0.0", "b 1.0.0", "top 1.0.0"])
            .with_ripple(writes("t", "FROM a.t UNION ALL FROM b.t UNION ALL FROM top.t")),
    ] {
        catchment.deploy(code).await.unwrap();
    }
    ran(&catchment, "foot").await;
    assert_eq!((top.count(), rows(&catchment, "FROM foot.t").await.join(" ")), (1, "1 1 1".to_owned()));
}

#[tokio::test]
async fn ponds_that_read_each_other_are_refused() {
    let one = |own, source| pond(own, &[source]).with_ripple(writes("t", "SELECT 1"));
    refused(deployed([one("a 1.0.0", "b 1.0.0"), one("b 1.0.0", "a 1.0.0")]).await.run("a").await, Plan, "a -> b -> a");
}

#[tokio::test]
async fn a_source_that_has_not_published_parks_the_pond_and_spends_no_retry() {
    let probe = Probe::default();
    let code = pond("p 1.0.0", &["shop 1.0.0", "late 1.0.0?"]).with_ripple(probe.writes("copy", "FROM late.t"));
    let catchment = deployed([code.immediate_retries(3).source_retries(0)]).await;
    let report = catchment.run("p").await.unwrap();
    assert!(report.to_string().ends_with("the source shop has not published yet"), "{report}");
    for (n, executions) in [(1, 1), (1, 1), (2, 2)] {
        publish(&catchment, "shop", n).await;
        let report = catchment.run("p").await.unwrap();
        assert_eq!((report.status, report.cause.unwrap().kind(), probe.count()), (Parked, Missing, executions));
    }
    assert_eq!(state(&catchment, "p").await, PondState::Parked);
    publish(&catchment, "late", 1).await;
    assert_eq!((ran(&catchment, "p").await, state(&catchment, "p").await), (Published, PondState::Idle));
    catchment.execute("DROP TABLE late.t").await.unwrap();
    refused(catchment.run("p").await, Missing, "late.t does not exist");
    assert_eq!(state(&catchment, "p").await, PondState::Failed);
}

#[tokio::test]
async fn an_optional_source_is_neither_waited_for_nor_blocks() {
    let (weather, own) = (Probe::default(), Probe::default());
    let copes = Ripple::new("copes", {
        let own = own.clone();
        move |pond: Pond| {
            let own = own.clone();
            async move {
                let days = pond.count_table("weather.t").await.unwrap_or(0);
                own.touch().map_err(|_| "its own fault")?;
                put(pond, "t", &format!("SELECT {days} AS days")).await.map_err(|_| "no write")
            }
        }
    });
    let catchment = deployed([pond("p 1.0.0", &["weather 2.1.0?"]).with_ripple(copes)]).await;
    own.fail_next(1);
    refused(catchment.run("p").await, Data, "its own fault");
    assert_eq!([ran(&catchment, "p").await, ran(&catchment, "p").await], [Published, Passed]);
    catchment.deploy(pond("weather 2.1.0", &[]).with_ripple(weather.writes("t", "SELECT 1"))).await.unwrap();
    weather.fail_next(1);
    assert_eq!((ran(&catchment, "p").await, state(&catchment, "weather").await), (Passed, PondState::Failed));
    assert_eq!((ran(&catchment, "p").await, rows(&catchment, "FROM p.t").await), (Published, vec!["1".to_owned()]));
}

#[tokio::test]
async fn a_failure_blocks_every_pond_below_it_in_any_process_until_it_recovers() {
    let (lake, probe) = (Lake::new().await, Probe::default());
    let (theirs, ours) = (&lake.catchment, &lake.another().await);
    theirs.deploy(pond("shop 1.0.0", &[]).with_ripple(probe.writes("t", "SELECT 1 AS n"))).await.unwrap();
    theirs.deploy(reader(writes("t", "FROM shop.t"))).await.unwrap();
    ours.deploy(pond("q 1.0.0", &["p 1.0.0"]).with_ripple(writes("t", "FROM p.t"))).await.unwrap();
    assert_eq!([ran(theirs, "p").await, ran(ours, "q").await], [Published; 2]);

    probe.fail_next(1);
    refused(theirs.run("p").await, Data, "blocked until shop recovers from its failure: ripple t: the feed is down");
    assert_eq!(state(ours, "q").await, PondState::Blocked);
    refused(ours.run("q").await, Data, "blocked until shop recovers");
    assert_eq!(rows(ours, "FROM q.t").await, ["1"]);

    ran(theirs, "shop").await;
    assert_eq!((state(ours, "q").await, ran(ours, "q").await), (PondState::Idle, Passed));
    assert_eq!(past(ours, "q").await, [Published, Blocked, Passed]);
}

#[tokio::test]
async fn source_retries_are_spent_one_for_each_publication_until_the_pond_is_woken() {
    let probe = Probe::default();
    let catchment = deployed([reader(probe.writes("copy", "FROM shop.t")).source_retries(1)]).await;
    probe.fail_next(2);
    for (n, executions, words) in
        [(1, 1, "feed is down"), (1, 1, "until a source changes"), (2, 2, "feed is down"), (3, 2, "are used up")]
    {
        publish(&catchment, "shop", n).await;
        refused(catchment.run("p").await, Data, words);
        assert_eq!(probe.count(), executions);
    }
    catchment.wake("p").await.unwrap();
    assert_eq!(ran(&catchment, "p").await, Published);

    // A success restores the budget.
    probe.fail_next(1);
    publish(&catchment, "shop", 4).await;
    refused(catchment.run("p").await, Data, "feed is down");
    publish(&catchment, "shop", 5).await;
    ran(&catchment, "p").await;
    assert_eq!(past(&catchment, "p").await, [Failed, Failed, Published, Failed, Published]);
}

#[tokio::test]
async fn the_run_after_a_crash_has_its_f_and_the_run_after_a_failure_does_not() {
    let (mut lake, probe, hangs) = (Lake::new().await, Probe::default(), Arc::new(Notify::new()));
    let times = Arc::new(Mutex::new(Vec::new()));
    let code = pond("p 1.0.0", &[]).with_ripple(ripple("r", {
        let (probe, hangs, times) = (probe.clone(), hangs.clone(), times.clone());
        move |pond| async move {
            times.lock().push(pond.f());
            probe.touch()?;
            if probe.count() == 1 {
                hangs.notify_one();
                std::future::pending::<()>().await;
            }
            Ok(())
        }
    }));
    lake.catchment.deploy(code.clone()).await.unwrap();
    tokio::select! {
        _ = lake.catchment.run("p") => panic!("the ripple hangs"),
        () = hangs.notified() => {}
    }
    lake.reopen().await;
    lake.catchment.deploy(code).await.unwrap();
    assert_eq!(state(&lake.catchment, "p").await, PondState::Running);
    probe.fail_next(1);
    refused(lake.catchment.run("p").await, Data, "feed is down");
    assert_eq!([ran(&lake.catchment, "p").await, ran(&lake.catchment, "p").await], [Published; 2]);
    let times = times.lock().clone();
    assert!(times[0] == times[1] && times[1] < times[2] && times[2] < times[3], "{times:?}");
}

#[tokio::test]
async fn a_run_that_loses_a_race_pins_again_and_takes_a_new_f() {
    let (lake, times) = (Lake::new().await, Arc::new(Mutex::new(Vec::new())));
    let (rival, seen) = (lake.another().await, times.clone());
    let loses = ripple("loses", move |pond| async move {
        seen.lock().push(pond.f());
        if pond.count_table("t").await.is_err() {
            publish(&rival, "shop", 2).await;
            publish(&rival, "p", 0).await;
        }
        put(pond, "copy", "FROM shop.t").await
    });
    lake.catchment.deploy(reader(loses)).await.unwrap();
    publish(&lake.catchment, "shop", 1).await;
    let report = lake.catchment.run("p").await.unwrap();
    assert_eq!((report.ripples.len(), lake.rows("FROM p.copy").await), (1, vec!["2".to_owned()]));
    assert!(matches!(times.lock()[..], [first, second] if first < second && second == report.f));
}

#[tokio::test]
async fn the_history_and_the_events_hold_each_run_with_its_error_and_timings() {
    let (lake, probe) = (Lake::new().await, Probe::default());
    let (catchment, mut events) = (&lake.catchment, lake.catchment.events());
    catchment.deploy(reader(probe.writes("copy", "FROM shop.t"))).await.unwrap();
    ran(catchment, "p").await;
    publish(catchment, "shop", 1).await;
    probe.fail_next(1);
    catchment.run("p").await.unwrap_err();
    ran(catchment, "p").await;
    for _ in 0..9 {
        ran(catchment, "p").await;
    }
    publish(catchment, "p", 5).await;

    let (other, mut told) = (lake.another().await, Vec::new());
    assert_eq!(past(&other, "p").await, [Parked, Failed, Published, Passed, Published]);
    drop(lake.catchment);
    while let Some(report) = events.recv().await {
        told.extend((report.pond == "p").then_some(report.status));
    }
    assert_eq!(told, [&[Parked, Failed, Published][..], &[Passed; 9], &[Published]].concat());

    let runs = other.history("p", 4).await.unwrap();
    let [.., published, failed] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!((published.run, published.version.as_deref(), published.writes[0].added), (Some(1), Some("1.0.0"), 1));
    assert_eq!(failed.cause.as_ref().unwrap().to_string(), "ripple copy: the feed is down");
    assert!(published.elapsed >= published.ripples[0].elapsed && !published.ripples[0].elapsed.is_zero());
    refused(other.history("nothing", 1).await, Missing, "there is no pond nothing");
}
