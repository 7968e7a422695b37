//! Trying a pond out against stand-ins for its sources.

use std::fs;
use std::path::PathBuf;

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::prelude::*;
use millpond::{PondCode, Status, Strategy};

use crate::cast::{deployed, pond, publish, put, ran, ripple, rows, writes};
use crate::lake::refused;

fn copier(sql: &'static str) -> PondCode {
    pond("p 1.0.0", &["shop 3.1.0"]).with_ripple(writes("copy", sql))
}

async fn one(puddle: Puddle) -> Result<millpond::datafusion::dataframe::DataFrame> {
    puddle.sql("SELECT 1 AS n").await
}

#[tokio::test]
async fn a_puddle_of_a_whole_source_writes_tables_keys_and_objects() {
    let uses = ripple("uses", |pond| async move {
        pond.write_object("copy", pond.read_object("shop.motto").await?).await?;
        pond.trickle("shop.line").merge("copy").await.map(drop)
    });
    let code =
        pond("p 1.0.0", &["shop 3.1.0"]).with_ripple(uses).with_state(9u8).with_puddle("shop", |puddle: Puddle| async move {
            assert_eq!((puddle.target().as_str(), puddle.source(), puddle.table()), ("shop", "shop", None));
            puddle.write_object("motto", &[*puddle.state::<u8>()?]).await?;
            assert_eq!(puddle.read_object("motto").await?, [9]);
            puddle.merge_table("line", puddle.sql("SELECT value AS id FROM range(20)").await?).pk("id").await.map(drop)
        });
    let catchment = code.run_on_puddles().await.unwrap();
    assert_eq!(catchment.read_object("p.copy").await.unwrap(), [9]);

    catchment.transaction("shop", |pond| async move { pond.delete_from("line", "id > 17").await }).await.unwrap();
    assert_eq!(catchment.run("p").await.unwrap().writes[0].strategy, Some(Strategy::Incremental));
    assert_eq!(rows(&catchment, "SELECT max(id) FROM p.copy").await, ["17"]);
}

#[tokio::test]
async fn a_puddle_can_be_files_or_a_sample_of_another_catchment() {
    let (folder, real) = (tempfile::tempdir().unwrap(), Catchment::in_memory());
    [("a.csv", "n\n1\n"), ("b.csv", "n\n2\n")].iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    publish(&real, "shop", 7).await;
    let files = |puddle: Puddle| async move { puddle.state::<PathBuf>().map(|folder| folder.join("*.csv")) };
    let code = copier("SELECT 'ab', n FROM shop.ab UNION ALL SELECT 'b', n FROM shop.b UNION ALL SELECT 't', n FROM shop.t")
        .with_puddle("shop.ab", files)
        .with_puddle("shop", files)
        .with_puddle("shop.t", |puddle: Puddle| async move {
            puddle.state::<Catchment>()?.query(&format!("FROM {}", puddle.target())).await
        })
        .with_state(real);
    let catchment = code.clone().with_state(folder.path().to_owned()).run_on_puddles().await.unwrap();
    assert_eq!(rows(&catchment, "FROM p.copy").await, ["ab 1", "ab 2", "b 2", "t 7"]);
    refused(code.with_state(folder.path().join("none")).run_on_puddles().await, Data, "puddle shop: there is no file");
}

#[tokio::test]
async fn on_puddles_a_pond_always_executes_and_skip_does_nothing() {
    let skips = ripple("skips", |pond| async move {
        assert!(pond.sources_changed());
        pond.skip();
        Ok(())
    });
    let catchment =
        pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(skips).with_puddle("shop.t", one).run_on_puddles().await.unwrap();
    assert_eq!(ran(&catchment, "p").await, Status::Published);
}

#[tokio::test]
async fn hydrating_repeats_but_never_touches_a_real_source() {
    let code = copier("FROM shop.t").with_puddle("shop.t", one);
    let trial = deployed([code.clone()]).await;
    assert_eq!(ran(&trial, "p").await, Status::Parked, "neither deploy nor run calls a puddle");
    trial.hydrate(&code).await.unwrap();
    publish(&trial, "shop", 5).await;
    assert_eq!(trial.hydrate(&code).await.unwrap()[0].writes[0].added, 1);

    let written = Catchment::in_memory();
    publish(&written, "shop", 5).await;
    for real in [written, deployed([pond("shop 3.1.0", &[]).with_ripple(writes("t", "SELECT 5"))]).await] {
        refused(real.hydrate(&code).await, Plan, "holds the real pond shop");
    }
}

#[tokio::test]
async fn a_mistaken_puddle_is_named() {
    let code = || copier("FROM shop.t");
    let other = |puddle: Puddle| put((*puddle).clone(), "other", "SELECT 1");
    for (code, kind, words) in [
        (code(), Missing, "a puddle is lacking"),
        (code().with_puddle("shop", other), Missing, "shop.t does not exist"),
        (code().with_puddle("shoop.t", one), Plan, "shoop, which is not a source of p"),
        (code().with_puddle("shop.t", one).with_puddle("shop.t", one), Plan, "two puddles"),
        (code().with_puddle("shop", one), Plan, "names no table"),
        (code().with_puddle("shop.t", |_| async { Err::<(), _>("dry") }), Data, "puddle shop.t: dry"),
    ] {
        refused(code.run_on_puddles().await, kind, words);
    }
}
