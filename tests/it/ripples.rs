//! The ripples of one run: their order, their retries, and what their handle tells them.

use std::sync::Arc;
use std::time::Duration;

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::prelude::*;
use millpond::{Ripple, Strategy};
use parking_lot::Mutex;
use tokio::sync::{Barrier, Notify};
use tokio::time::timeout;

use crate::cast::{Probe, deployed, pond, publish, put, ran, ripple, rows, writes};
use crate::lake::refused;

fn counts(name: &str, table: &'static str) -> Ripple {
    ripple(name, move |pond| async move { pond.count_table(table).await.map(drop) })
}

#[tokio::test]
async fn unrelated_ripples_run_at_once_and_their_child_sees_both() {
    let barrier = Arc::new(Barrier::new(2));
    // The two tables would have the same folder, if each ripple chose alone.
    let meets = |name, table: &'static str| {
        let barrier = barrier.clone();
        ripple(name, move |pond| async move {
            put(pond, table, "SELECT 1 AS n").await?;
            barrier.wait().await;
            Ok(())
        })
    };
    let child = writes("both", "FROM a_b UNION ALL FROM \"a b\"").parents(["x", "y"]);
    let catchment =
        deployed([pond("p 1.0.0", &[]).with_ripple(meets("x", "a_b")).with_ripple(meets("y", "a b")).with_ripple(child)]).await;
    let report = timeout(Duration::from_secs(60), catchment.run("p")).await.unwrap().unwrap();
    assert_eq!(report.ripples[2].name, "both");
    assert_eq!(rows(&catchment, "FROM p.both").await, ["1", "1"]);
    let tables = catchment.tables().await.unwrap();
    assert_ne!(tables[0].location, tables[1].location);
}

#[tokio::test]
async fn reading_another_ripples_table_needs_it_among_the_ancestors() {
    let table = || writes("t", "SELECT 1 AS n");
    let follows = ripple("a", |pond| async move { pond.trickle("t").merge("v").keyless().await.map(drop) });
    let changes = ripple("a", |pond| async move { pond.read_delta("t").await.map(drop) });
    // Whichever of the two comes first, and whether or not the table is there from an earlier run.
    for (reader, name) in
        [(counts("a", "t"), "a"), (counts("z", "t"), "z"), (writes("z", "FROM T"), "z"), (follows, "a"), (changes, "a")]
    {
        for is_there in [false, true].into_iter().skip(usize::from(name == "z")) {
            let catchment = deployed([pond("p 1.0.0", &[]).with_ripple(table()).with_ripple(reader.clone())]).await;
            if is_there {
                publish(&catchment, "p", 7).await;
            }
            refused(catchment.run("p").await, Plan, &format!("the ripple {name} reads the table t, which t writes"));
        }
    }
    let line = pond("p 1.0.0", &[]).with_ripple(table()).with_ripple(writes("u", "SELECT 2 AS n").parents("t"));
    let catchment = deployed([line.with_ripple(counts("grandchild", "t").parents("u"))]).await;
    assert_eq!(catchment.run("p").await.unwrap().ripples.len(), 3);

    let catchment =
        deployed([pond("p 1.0.0", &[]).with_ripple(counts("early", "t")).with_ripple(table().parents("early"))]).await;
    refused(catchment.run("p").await, Missing, "p.t does not exist");
    publish(&catchment, "p", 7).await;
    refused(catchment.run("p").await, Plan, "the ripple early reads the table t");
}

#[tokio::test]
async fn two_ripples_write_one_table_only_in_a_stated_order() {
    let adds =
        |name| ripple(name, |pond| async move { pond.append_table("log", pond.sql("SELECT 1 AS n").await?).await.map(drop) });
    let catchment = deployed([
        pond("apart 1.0.0", &[]).with_ripple(adds("a")).with_ripple(adds("b")),
        pond("ordered 1.0.0", &[]).with_ripple(adds("a")).with_ripple(adds("b").parents("a")),
    ])
    .await;
    refused(catchment.run("apart").await, Plan, "both write the table log");
    ran(&catchment, "ordered").await;
    assert_eq!(rows(&catchment, "FROM ordered.log").await, ["1", "1"]);
}

#[tokio::test]
async fn a_retry_starts_without_the_failed_attempts_writes_and_with_the_same_f() {
    let (probe, seen) = (Probe::default(), Arc::new(Mutex::new(Vec::new())));
    let flaky = ripple("flaky", {
        let (probe, seen) = (probe.clone(), seen.clone());
        move |pond| async move {
            pond.append_table("log", pond.read_delta("shop.t").await?.upserts()?).await?;
            let size = pond.trickle("log").p(1.0).aggregate([""; 0], [agg::count()]).merge("size").await?;
            pond.write_object(&format!("attempt{}", probe.count()), b"").await?;
            seen.lock().push((pond.f(), pond.previous_f(), size.report().strategy));
            probe.touch()
        }
    });
    let catchment = deployed([pond("p 1.0.0", &["shop 1.0.0"]).immediate_retries(2).with_ripple(flaky)]).await;
    publish(&catchment, "shop", 1).await;
    probe.fail_next(2);
    let first = catchment.run("p").await.unwrap();
    assert_eq!((first.ripples[0].attempts, first.writes.len(), &first.objects[..]), (3, 2, &["attempt2".to_owned()][..]));
    assert_eq!(seen.lock().split_off(0), [(first.f, None, Some(Strategy::Comprehensive)); 3]);

    publish(&catchment, "shop", 2).await;
    probe.fail_next(3);
    refused(catchment.run("p").await, Data, "ripple flaky: the feed is down");
    assert_eq!(probe.count(), 6);
    seen.lock().clear();
    probe.fail_next(1);
    let second = catchment.run("p").await.unwrap();
    assert!(second.f > first.f);
    assert_eq!(*seen.lock(), [(second.f, Some(first.f), Some(Strategy::Incremental)); 2]);
    assert_eq!([rows(&catchment, "FROM p.log").await, rows(&catchment, "FROM p.size").await].concat(), ["1", "2", "2"]);
}

#[tokio::test]
async fn a_panic_fails_its_attempt_and_its_children_never_start() {
    let (probe, child) = (Probe::default(), Probe::default());
    let panics = ripple("panics", {
        let probe = probe.clone();
        move |_| {
            probe.touch().unwrap();
            async { Ok(()) }
        }
    });
    let code = pond("p 1.0.0", &[])
        .immediate_retries(1)
        .with_ripple(panics)
        .with_ripple(child.writes("t", "SELECT 1").parents("panics"));
    let catchment = deployed([code]).await;
    probe.fail_next(3);
    refused(catchment.run("p").await, Plan, "ripple panics: panicked");
    assert_eq!((probe.count(), child.count()), (2, 0));
    ran(&catchment, "p").await;
    assert_eq!((probe.count(), child.count()), (4, 1));
}

#[tokio::test]
async fn a_pond_that_outlives_its_ripple_can_write_nothing() {
    let kept = Arc::new(Mutex::new(None));
    let (keeps, uses) = (kept.clone(), kept);
    let first = ripple("first", move |pond| async move {
        *keeps.lock() = Some(pond);
        Ok(())
    });
    let second = ripple("second", move |_| put(uses.lock().take().unwrap(), "t", "SELECT 1")).parents("first");
    refused(deployed([pond("p 1.0.0", &[]).with_ripple(first).with_ripple(second)]).await.run("p").await, Plan, "has ended");
}

#[tokio::test]
async fn every_ripple_sees_the_sources_as_the_run_found_them() {
    let (reached, published) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let waits = ripple("waits", {
        let (reached, published) = (reached.clone(), published.clone());
        move |_| async move {
            reached.notify_one();
            published.notified().await;
            Ok(())
        }
    });
    let code = pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(waits).with_ripple(writes("copy", "FROM shop.t").parents("waits"));
    let catchment = deployed([code]).await;
    publish(&catchment, "shop", 1).await;
    tokio::join!(ran(&catchment, "p"), async {
        reached.notified().await;
        publish(&catchment, "shop", 2).await;
        published.notify_one();
    });
    assert_eq!(rows(&catchment, "FROM p.copy").await, ["1"]);
}

#[tokio::test]
async fn a_ripple_knows_its_pond_and_the_state_that_it_was_given() {
    let asks = ripple("asks", |pond| async move {
        let facts = format!("{} {} {} {}", pond.name(), pond.version().unwrap(), pond.root(), pond.state::<u32>()?);
        pond.write_object("facts", facts.into_bytes()).await.map(drop)
    });
    let code = |name| pond(name, &[]).with_ripple(asks.clone()).with_state("other");
    let catchment = deployed([code("p 1.2.3").with_state(7u32), code("bare 1.0.0")]).await;
    ran(&catchment, "p").await;
    assert_eq!(catchment.read_object("p.facts").await.unwrap(), b"p 1.2.3 memory:/// 7");
    refused(catchment.run("bare").await, Plan, "no state of the type u32");
}

#[tokio::test]
async fn a_bare_name_in_sql_is_the_ponds_own_table_or_else_a_source_that_the_ripple_has_read() {
    let reads = ripple("reads", |pond| async move {
        pond.read_table("shop.t").await?;
        put(pond.clone(), "theirs", "FROM t").await?;
        put(pond.clone(), "t", "SELECT 9 AS n").await?;
        put(pond, "ours", "FROM t").await
    });
    let catchment = deployed([pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(reads)]).await;
    publish(&catchment, "shop", 1).await;
    ran(&catchment, "p").await;
    assert_eq!(rows(&catchment, "SELECT a.n, b.n AS m FROM p.theirs a, p.ours b").await, ["1 9"]);
}
