//! Every table is an ordinary Delta table, as the Delta kernel reads it.

use std::sync::Arc;

use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::table_changes::TableChanges;
use delta_kernel::{DeltaResult, Engine, EngineData, Snapshot};
use millpond::arrow::array::RecordBatch;
use millpond::deltalake::{DeltaTableBuilder, ensure_table_uri};

use crate::lake::{Lake, lines, show};

type Batches = Box<dyn Iterator<Item = DeltaResult<Box<dyn EngineData>>>>;

async fn read(
    location: String,
    scan: impl FnOnce(url::Url, Arc<dyn Engine>) -> DeltaResult<Batches> + Send + 'static,
) -> Vec<String> {
    let url = ensure_table_uri(location).unwrap();
    let engine = DeltaTableBuilder::from_url(url.clone()).unwrap().load().await.unwrap().log_store().engine(None);
    let read = move || {
        let batch = |data: DeltaResult<_>| RecordBatch::from(ArrowEngineData::try_from_engine_data(data.unwrap()).unwrap());
        let without_commit = |batch: RecordBatch| {
            let kept = (0..batch.num_columns()).filter(|&column| !batch.schema_ref().field(column).name().starts_with("_commit"));
            batch.project(&kept.collect::<Vec<_>>()).unwrap()
        };
        show(&scan(url, engine).unwrap().map(batch).map(without_commit).collect::<Vec<_>>())
    };
    tokio::task::spawn_blocking(read).await.unwrap()
}

pub(crate) async fn rows(lake: &Lake, table: &str) -> Vec<String> {
    rows_at(lake.info(table).await.location).await
}

pub(crate) async fn rows_at(location: String) -> Vec<String> {
    read(location, |url, engine| {
        Ok(Box::new(Snapshot::builder_for(url).build(&*engine)?.scan_builder().build()?.execute(engine)?))
    })
    .await
}

pub(crate) async fn feed(lake: &Lake, table: &str, from: u64) -> Vec<String> {
    read(lake.info(table).await.location, move |url, engine| {
        Ok(Box::new(TableChanges::try_new(url, &*engine, from, None)?.into_scan_builder().build()?.execute(engine)?))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn deletion_vectors_and_the_change_feed_hold_exactly_the_difference() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 'old' AS s FROM range(4)").await;
    lake.merge("t", "FROM (VALUES (0, 'old'), (1, 'new'), (3, 'old'), (4, 'new')) AS t(id, s)").await;
    lake.upsert("t", "SELECT 5 AS id, 'new' AS s").await;
    assert_eq!(rows(&lake, "t").await, ["0 old", "1 new", "3 old", "4 new", "5 new"]);
    assert_eq!(
        feed(&lake, "t", 1).await,
        ["1 new update_postimage", "1 old update_preimage", "2 old delete", "4 new insert", "5 new insert"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_of_many_row_groups_with_packed_integers_reads_whole() {
    let (lake, columns) = (Lake::new().await, "value AS id, nullif(value % 7, 0) AS n, CAST(value - 99 AS DECIMAL(15, 2)) AS d");
    lake.merge("t", &format!("SELECT {columns} FROM range(140000)")).await;
    let kept = format!("SELECT {columns} FROM range(140000) WHERE value <> 135000");
    lake.merge("t", &kept).await;
    assert!(rows(&lake, "t").await == lines(lake.catchment.query(&kept).await.unwrap()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_writes_in_a_run_feed_their_net_change() {
    let lake = Lake::new().await;
    for (version, last, expected) in [(0, 2, &["1 2 insert"][..]), (1, 4, &["1 2 update_preimage", "1 4 update_postimage"])] {
        let run = lake.catchment.transaction("p", |pond| async move {
            for n in [9, 8, last] {
                pond.upsert("t", pond.sql(&format!("SELECT 1 AS id, {n} AS n")).await?).pk("id").await?;
            }
            Ok(())
        });
        run.await.unwrap();
        assert_eq!(feed(&lake, "t", version).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_table_is_stamped_and_opens_in_the_oldest_readers() {
    let lake = Lake::new().await;
    let append =
        |pond: millpond::Pond| async move { pond.append_table("log", pond.sql("SELECT 1 AS id").await?).await.map(|_| pond.f()) };
    let f = lake.catchment.transaction("p", append).await.unwrap();
    assert_eq!(rows(&lake, "log").await, [format!("1 {f:?}")]);
    let table =
        DeltaTableBuilder::from_url(ensure_table_uri(lake.info("log").await.location).unwrap()).unwrap().load().await.unwrap();
    assert_eq!(table.snapshot().unwrap().protocol().min_reader_version(), 1);
}
