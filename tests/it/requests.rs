//! What a run asks of its store. It grows neither with the tables nor with their history.

use std::sync::Arc;

use millpond::Strategy;
use millpond::prelude::*;

use crate::lake::Lake;
use crate::meter::{Metered, Requests, take_syncs};

async fn open(store: &Arc<Metered>) -> Catchment {
    Catchment::builder().open_store(store.clone(), "memory://lake").await.unwrap()
}

async fn put(catchment: &Catchment, table: &str, sql: &str) {
    let write = |pond: Pond| async move { pond.upsert(table, pond.sql(sql).await?).pk("id").await };
    catchment.transaction("src", write).await.unwrap();
}

async fn refresh(catchment: &Catchment) -> Option<Strategy> {
    let view = |pond: Pond| async move {
        let rows = pond.trickle("src.item").join(pond.trickle("src.box"), ("box", "id"));
        rows.aggregate("shelf", [agg::sum("weight")]).merge("v").await
    };
    catchment.transaction("out", view).await.unwrap().report().strategy
}

async fn stocked(items: u32) -> (Arc<Metered>, Catchment) {
    let store = Metered::new();
    let catchment = open(&store).await;
    // Requests go by the number of files. Without an order, that depends on how the cores' batches happen to interleave.
    let rows = format!("SELECT value AS id, value / 2 AS box, value * 7919 % 1000 AS weight FROM range({items}) ORDER BY id");
    put(&catchment, "item", &rows).await;
    put(&catchment, "box", &format!("SELECT value AS id, value / 2 AS shelf FROM range({items} / 2)")).await;
    refresh(&catchment).await;
    (store, catchment)
}

/// Of the refresh after one item has changed.
async fn requests(store: &Metered, writer: &Catchment, refresher: &Catchment, round: u32) -> Requests {
    put(writer, "item", &format!("SELECT 7 AS id, 3 AS box, -1 - {round} AS weight")).await;
    writer.settled().await;
    store.take();
    assert_eq!(refresh(refresher).await, Some(Strategy::Incremental));
    let requests = store.take();
    refresher.settled().await;
    requests
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_makes_the_same_few_requests_at_any_size() {
    let mut seen = Vec::new();
    for items in [40_000, 400_000] {
        let (store, catchment) = stocked(items).await;
        let cold = requests(&store, &catchment, &open(&store).await, 0).await;
        for round in 1..=3 {
            requests(&store, &catchment, &catchment, round).await;
        }
        let warm = requests(&store, &catchment, &catchment, 4).await;
        // Only the last record, and probes for later ones and for a turn. The puts are two files, the record and the Delta log entry.
        assert!(warm.bytes_got < 6000 && warm.lists + cold.lists == 0, "{warm:?}");
        assert!(warm.gets <= 11 && warm.puts <= 4 && warm.bytes_put < 12_000, "{warm:?}");
        assert!(cold.gets <= 65 && cold.bytes_got < 500_000, "{cold:?}");
        seen.push((cold.gets, cold.puts, warm.gets, warm.puts));
    }
    assert_eq!(seen[0], seen[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_history_adds_no_requests_and_few_files() {
    let ((store, catchment), mut seen) = (stocked(40).await, Vec::new());
    for round in 0..=310 {
        let warm = requests(&store, &catchment, &catchment, round).await;
        if round % 200 == 110 {
            let tables = open(&store).await.tables().await.unwrap();
            assert!(tables.iter().all(|table| table.files <= 8), "{tables:?}");
            seen.push((warm.gets, warm.puts, store.take().gets));
        }
    }
    assert_eq!(seen[0], seen[1]);
    assert!(seen[0].2 < 80, "{seen:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_process_opens_and_refreshes_in_fifteen_round_trips_whatever_the_history() {
    let (store, catchment) = stocked(40_000).await;
    for round in 0..130 {
        if [0, 13, 14, 15, 50, 97, 129].contains(&round) {
            put(&catchment, "item", &format!("SELECT 8 AS id, {round} AS box, 1 AS weight")).await;
            catchment.settled().await;
            let mut opened = None;
            let cold = async { assert_eq!(refresh(opened.insert(open(&store).await)).await, Some(Strategy::Incremental)) };
            let trips = store.round_trips(cold).await;
            assert!(trips <= 15, "{trips} round trips after {round} rounds");
            opened.unwrap().settled().await;
        } else {
            requests(&store, &catchment, &catchment, round).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_syncs_what_it_wrote_once_and_then_its_record() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(100)").await;
    lake.upsert("t", "SELECT 1 AS id, 1 AS n").await;
    take_syncs(&lake.path(""));
    lake.upsert("t", "SELECT 2 AS id, 1 AS n").await;
    let mut synced = take_syncs(&lake.path(""));
    assert_eq!(synced.pop().unwrap(), "p/v0/_runs");
    let mut kinds: Vec<_> = synced.iter().map(|path| path.rsplit_once('.').map_or("folder", |(_, kind)| kind)).collect();
    kinds.sort();
    assert_eq!(kinds, ["folder", "folder", "parquet", "parquet", "tmp"], "{synced:?}");

    lake.upsert("t", "SELECT 2 AS id, 1 AS n").await;
    assert_eq!(take_syncs(&lake.path("")), [""; 0], "nothing changed");
}
