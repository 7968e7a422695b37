//! Ripples, deploying and running.

use millpond::ErrorKind::{Contract, Data, Missing, Plan};
use millpond::prelude::*;
use millpond::{PondCode, Ripple, Status, Strategy};

use crate::cast::{Probe, deployed};
use crate::lake::{lines, refused};

mod sales {
    use millpond::prelude::*;

    #[ripple(name = "z_first")]
    async fn priced(pond: Pond) -> anyhow::Result<()> {
        pond.trickle("shop.line").select("id, id % 2 AS odd, units * 3 AS price").merge("priced").await?;
        Ok(())
    }

    mod nested {
        use millpond::prelude::*;

        #[ripple(parents = [super::priced])]
        async fn totals(pond: Pond) -> Result<()> {
            if !pond.trickle("priced").aggregate("odd", [agg::sum("price")]).merge("totals").await?.was_changed() {
                pond.skip();
            }
            Ok(())
        }
    }

    pub(super) fn code() -> millpond::PondCode {
        millpond::pond!()
    }
}

/// Its module's name starts with `sales`, but it is not below it.
mod sales_elsewhere {
    #[millpond::ripple]
    async fn stranger(_: millpond::Pond) -> Result<(), &'static str> {
        Err("this belongs to no pond")
    }
}

async fn stock(pond: Pond, ids: &str, units: u32) -> Result<()> {
    pond.upsert("line", pond.sql(&format!("SELECT value AS id, {units} AS units FROM range({ids})")).await?)
        .pk("id")
        .await
        .map(drop)
}

fn code(name: &str, version: &str, sources: &str) -> PondCode {
    PondCode::from_toml(&format!("[pond]\nname = '{name}'\nversion = '{version}'\n[sources]\n{sources}"))
}

fn idle(name: &str) -> Ripple {
    Ripple::new(name, |_| async { Result::<()>::Ok(()) })
}

#[tokio::test]
async fn ripples_run_after_their_parents_and_an_idle_run_passes() {
    let catchment = Catchment::in_memory();
    catchment.deploy(sales::code()).await.unwrap();
    assert_eq!(catchment.run("sales").await.unwrap().status, Status::Parked);
    catchment.transaction("shop", |pond| stock(pond, "10", 1)).await.unwrap();
    assert_eq!(catchment.run("sales").await.unwrap().status, Status::Published);
    assert_eq!(catchment.run("sales").await.unwrap().status, Status::Passed);

    catchment.transaction("shop", |pond| stock(pond, "1", 2)).await.unwrap();
    // Spawning it shows that the future is `Send`.
    let report = tokio::spawn({
        let catchment = catchment.clone();
        async move { catchment.run("sales").await }
    });
    let report = report.await.unwrap().unwrap();
    let writes: Vec<_> = report.writes.iter().map(|write| (write.table.as_str(), write.strategy, write.added)).collect();
    assert_eq!(writes, [("priced", Some(Strategy::Incremental), 1), ("totals", Some(Strategy::Incremental), 1)]);
    assert!(report.to_string().contains("\n  totals  incremental      1          1"), "{report}");
    assert_eq!(lines(catchment.query("FROM sales.totals").await.unwrap()).await, ["0 18", "1 15"]);
}

#[tokio::test]
async fn skip_has_no_effect_on_a_run_that_changes_a_table() {
    let catchment = Catchment::in_memory();
    let skips = Ripple::new("skips", |pond: Pond| async move {
        pond.skip();
        assert!(pond.previous_f() < Some(pond.f()));
        stock(pond, "1", 1).await
    });
    catchment.deploy(code("shop", "1.0.0", "").with_ripple(skips)).await.unwrap();
    assert_eq!(catchment.run("shop").await.unwrap().status, Status::Published);
    assert_eq!(catchment.run("shop").await.unwrap().status, Status::Passed);
}

#[tokio::test]
async fn a_deployed_source_runs_first_and_must_meet_its_pin() {
    let catchment = Catchment::in_memory();
    let shop = |version| code("shop", version, "").with_ripple(Ripple::new("load", |pond| stock(pond, "4", 1)));
    catchment.deploy(sales::code()).await.unwrap();
    catchment.deploy(shop("2.0.0")).await.unwrap();
    refused(catchment.run("sales").await.unwrap().cause.map_or(Ok(()), Err), Missing, "shop is not deployed at 1.0.0");
    catchment.deploy(shop("1.2.0")).await.unwrap();
    catchment.deploy(shop("1.2.0")).await.unwrap();
    refused(catchment.deploy(shop("1.1.0")).await, Contract, "older than 1.2.0");
    assert_eq!(catchment.run("sales").await.unwrap().writes[0].added, 4);
}

#[tokio::test]
async fn a_deployed_pond_reads_only_its_declared_sources() {
    let catchment = Catchment::in_memory();
    catchment.transaction("shop", |pond| stock(pond, "1", 1)).await.unwrap();
    let peeks = Ripple::new("peeks", |pond: Pond| async move { anyhow::Ok(pond.count_table("shop.line").await.map(drop)?) });
    catchment.deploy(code("nosy", "1.0.0", "").with_ripple(peeks)).await.unwrap();
    refused(catchment.run("nosy").await, Plan, "shop is not a declared source");
}

#[tokio::test]
async fn a_failed_ripple_discards_its_parents_writes() {
    let catchment = Catchment::in_memory();
    let (loads, fails) =
        (Ripple::new("loads", |pond| stock(pond, "1", 1)), Ripple::new("fails", |_| async { Err("the feed is down") }));
    catchment.deploy(code("shop", "1.0.0", "").with_ripple(fails.parents("loads")).with_ripple(loads)).await.unwrap();
    refused(catchment.run("shop").await, Data, "ripple fails: the feed is down");
    assert_eq!(catchment.tables().await.unwrap(), []);
}

#[tokio::test]
async fn a_malformed_pond_is_refused_at_deploy() {
    let (catchment, empty) = (Catchment::in_memory(), || code("p", "1.0.0", ""));
    for (code, words) in [
        (empty(), "no ripples"),
        (empty().with_ripple(idle("a")).with_ripple(idle("a")), "two ripples are called a"),
        (empty().with_ripple(idle("a").parents("b")), "b, a parent of a"),
        (empty().with_ripple(idle("a").parents("b")).with_ripple(idle("b").parents("a")), "cycle"),
        (code("p", "one", ""), "pond.toml: line 3: \"one\" is not a version"),
        (code("../p", "1.0.0", ""), "line 2: \"../p\" cannot name a pond"),
        (code("p_v2", "1.0.0", ""), "line 2: p_v2 cannot name a pond, because it means major version 2 of p"),
        (code("p", "1.0.0", "q = '1.0.0'\np = '1.0.0'"), "line 6: p cannot be its own source"),
        (code("p", "1.0.0", "q = '1.0?'"), "line 5: \"1.0\" is not a version"),
        (code("p", "1.0.0", "'a/b' = '1.0.0'"), "line 5: \"a/b\" cannot name a pond"),
        (code("p", "1.0.0", "q = 1"), "line 5"),
        (code("p", "1.0.0'\nretries = '2", ""), "line 4"),
        (PondCode::from_toml("[pond]\nname = 'p'\nversion = '1.0.0'\nimmediate_retries = -1"), "line 4"),
        (PondCode::new("p", "1.0.0").immediate_retries(256), "255 at most"),
        (PondCode::new("p", "1.0.0").with_source("q", "latest"), "\"latest\" is not a version"),
    ] {
        refused(catchment.deploy(code).await, Plan, words);
    }
    refused(catchment.run("p").await, Plan, "has not deployed");
}

#[tokio::test]
async fn a_manifest_saved_on_windows_gives_its_retries_and_its_optional_source() {
    let text = "\u{feff}[pond]\r\nname = 'p'\r\nversion = '1.0.0'\r\nimmediate_retries = 1\r\nsource_retries = 0\r\n[sources]\r\nq = '1.0.0?'\r\n";
    let probe = Probe::default();
    let catchment = deployed([PondCode::from_toml(text).with_ripple(probe.writes("t", "SELECT 1"))]).await;
    probe.fail_next(9);
    refused(catchment.run("p").await, Data, "the feed is down");
    refused(catchment.run("p").await, Data, "source_retries are used up");
    assert_eq!(probe.count(), 2);
}
