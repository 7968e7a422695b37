//! What the caller supplies: functions, configuration, a store, and rows as its own types.

use std::sync::Arc;

use chrono::NaiveDate;
use millpond::ErrorKind;
use millpond::arrow::array::{AsArray, Int64Array};
use millpond::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use millpond::datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use millpond::datafusion::prelude::{SessionConfig, col};
use millpond::object_store::memory::InMemory;
use millpond::prelude::*;
use serde::{Deserialize, Serialize};

use crate::lake::{Lake, lines, refused};

fn times(name: &str, factor: i64, volatility: Volatility) -> ScalarUDF {
    let multiply = move |arguments: &[ColumnarValue]| {
        let values = ColumnarValue::values_to_arrays(arguments)?.remove(0);
        let products: Int64Array = values.as_primitive::<Int64Type>().unary(|value| value * factor);
        Ok(ColumnarValue::Array(Arc::new(products)))
    };
    create_udf(name, vec![DataType::Int64], DataType::Int64, volatility, Arc::new(multiply))
}

#[tokio::test]
async fn an_immutable_udf_is_maintained_and_any_other_is_not() {
    let settings =
        Catchment::builder().udf(times("twice", 2, Volatility::Immutable)).udf(times("fickle", 2, Volatility::Volatile));
    let lake = Lake::with(settings).await;
    let view = |call: &'static str| move |pond: &Pond| pond.trickle("t").mutate([("n", call)]).merge("v");
    lake.merge("t", "SELECT value AS id FROM range(10)").await;
    lake.refresh(view("TWICE(id)")).await.unwrap();
    lake.upsert("t", "SELECT 50 AS id").await;
    lake.check(view("TWICE(id)"), "incremental", "SELECT id, twice(id) FROM p.t").await;
    lake.refresh(view("fickle(id)")).await.unwrap();
    lake.check(view("fickle(id)"), "not_incremental", "SELECT id, id * 2 FROM p.t").await;

    for (factor, revision) in [(3, "1"), (4, "2")] {
        let call = times("scaled", factor, Volatility::Immutable).call(vec![col("id")]);
        let view = |pond: &Pond| pond.trickle("t").mutate([("n", call)]).merge("v").revision(revision);
        lake.check(view, "definition_changed", &format!("SELECT id, id * {factor} FROM p.t")).await;
    }
}

#[tokio::test]
async fn the_configuration_applies_and_its_time_zone_is_part_of_a_definition() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, TIMESTAMP '2030-01-01 00:00:00' AS at").await;
    for (zone, reason, utc) in
        [("+00:00", "first_run", "2030-01-01T00:00:00Z"), ("+02:00", "definition_changed", "2029-12-31T22:00:00Z")]
    {
        let config = SessionConfig::new().with_target_partitions(3).set_str("datafusion.execution.time_zone", zone);
        let catchment = Catchment::builder().config(config).open(lake.path("")).await.unwrap();
        let view = |pond: Pond| async move { pond.trickle("t").select("id, CAST(at AS TIMESTAMPTZ) AS at").merge("v").await };
        assert_eq!(catchment.transaction("p", view).await.unwrap().report().reason.unwrap().to_string(), reason);
        assert_eq!(lake.rows("SELECT at FROM p.v").await, [utc]);
    }
}

#[tokio::test]
async fn catchments_on_one_store_share_their_tables() {
    let store = Arc::new(InMemory::new());
    let open = async || Catchment::builder().open_store(store.clone(), "memory://bucket/lake/").await.unwrap();
    open().await.execute("CREATE TABLE p.t AS SELECT 1 AS id").await.unwrap();
    assert_eq!(lines(open().await.query("FROM p.t").await.unwrap()).await, ["1"]);
    assert_eq!(open().await.tables().await.unwrap()[0].location, "memory://bucket/lake/p/v0/t");
}

#[tokio::test]
async fn other_ponds_cannot_read_a_private_table() {
    let lake = Lake::new().await;
    lake.write("SELECT 1 AS id", |pond, rows| pond.merge_table("t", rows).pk("id").private()).await.unwrap();
    lake.upsert("t", "SELECT id + 1 AS id FROM t").await;
    let reads = |pond: Pond| async move {
        refused(pond.read_table("p.t__changelog").await, ErrorKind::Plan, "p.t is private");
        refused(pond.sql("FROM P.T").await, ErrorKind::Plan, "p.t is private");
        pond.trickle("p.t").merge("v").await
    };
    refused(lake.catchment.transaction("other", reads).await, ErrorKind::Plan, "p.t is private");
    assert_eq!(lake.rows("FROM p.t").await, ["1", "2"]);
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Product {
    id: u64,
    size: Size,
    tags: Vec<String>,
    price: Option<f32>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Holiday {
    day: NaiveDate,
}

#[tokio::test]
async fn structs_come_back_as_they_went_in() {
    let products = &[
        Product { id: u64::MAX, size: Size::Large, tags: vec!["a".into()], price: None },
        Product { id: 1, size: Size::Small, tags: vec![], price: Some(1.5) },
    ];
    let holidays = &[Holiday { day: NaiveDate::from_ymd_opt(2030, 1, 1).unwrap() }];
    let round_trip = |pond: Pond| async move {
        pond.write_table("product", Rows::from_structs(products)).await?;
        assert_eq!(pond.read_table("product").await?.to_structs::<Product>().await?, products);
        refused(pond.read_table("product").await?.to_structs::<Holiday>().await, ErrorKind::Data, "day");

        pond.write_table(
            "holiday",
            Rows::from_structs_as(&Schema::new(vec![Field::new("day", DataType::Date32, true)]), holidays),
        )
        .await?;
        assert_eq!(pond.read_table("holiday").await?.to_structs::<Holiday>().await?, holidays);
        Ok(())
    };
    Catchment::in_memory().transaction("p", round_trip).await.unwrap();
}
