//! Ripples that are written down as plans.

use std::time::Duration;

use millpond::datafusion::common::ScalarValue;
use millpond::datafusion::logical_expr::{Volatility, cast, create_udf, when};
use millpond::datafusion::prelude::{col, lit};
use millpond::prelude::*;
use millpond::{ErrorKind, Plan, Strategy};
use serde_json::{Value, json};

use crate::lake::{Lake, refused};

async fn shop() -> Lake {
    let lake = Lake::new().await;
    lake.merge(
        "line",
        "SELECT value AS id, CAST(value % 3 AS INT) AS product, value % 4 AS \"Day\", value * 0.1 AS x FROM range(20)",
    )
    .await;
    lake.merge("product", "FROM (VALUES (0, 'tea'), (1, 'it''s')) AS t(id, name)").await;
    lake
}

async fn marts(pond: Pond) -> anyhow::Result<()> {
    use millpond::arrow::datatypes::DataType;
    let size = when(col("x").gt(lit(0.7f32)), lit("large")).otherwise(lit(ScalarValue::Utf8(None)))?;
    let priced = pond
        .trickle("p.line")
        .p(0.9)
        .alias("l")
        .left_join(pond.trickle("p.product").p(0.8).filter(col("name").not_eq(lit("it's"))), ("product", "id"))
        .mutate([("size", size), ("units", cast(col("product") + lit(1), DataType::Int8))])
        .select(vec![col("l.id"), col("day"), col("x") * lit(2), col("size").alias("Size"), col("units")])
        .merge("priced")
        .pk("id")
        .cluster_by("Day")
        .retain_t(Duration::from_millis(86_400_001))
        .metadata([("owner", "sales")])
        .ensures([unique("id"), col("units").gt(lit(0)).into()])
        .revision("2")
        .await?;
    let daily = priced.aggregate("Day", [agg::var("units").population(), agg::count().alias("n")]);
    let smooth = daily.along("Day").accumulate((), [acc::ema("n", 0.1 + 0.2), acc::convolution("n", [1.0 / 3.0, 2.0])]);
    let written = smooth
        .select(["\"Day\" -- first", "n, ema_n"])
        .top(3, [col("n").sort(false, true), col("day").sort(true, false)])
        .merge("best")
        .await?;
    let names =
        pond.trickle_sql("SELECT name FROM product").p(0.5).union_all(pond.trickle("p.product").select("name")).distinct();
    names.alias("n").sql("SELECT * FROM n WHERE name < 'u'").append("names").fail_on_conflict(false).log_drops(false).await?;
    if !written.was_changed() {
        pond.skip();
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_and_its_ripple_take_over_from_each_other() {
    let (lake, by_hand) =
        (shop().await, |pond: Pond| async move { marts(pond).await.map_err(|error| error.downcast().unwrap()) });
    let plan = Plan::from_json(&lake.catchment.capture("m", marts).await.unwrap().to_json()).unwrap();
    assert!(lake.catchment.tables().await.unwrap().iter().all(|table| table.pond == "p"), "a capture stores nothing");

    lake.catchment.transaction("m", by_hand).await.unwrap();
    let strategies =
        async || Vec::from_iter(lake.catchment.run_plan(&plan).await.unwrap().writes.iter().map(|write| write.strategy.unwrap()));
    assert_eq!(strategies().await, [Strategy::Unchanged; 3]);
    lake.delete("line", "id = 9").await;
    assert_eq!(strategies().await, [Strategy::Incremental, Strategy::Incremental, Strategy::Unchanged]);

    lake.catchment.transaction("afresh", by_hand).await.unwrap();
    for table in ["priced", "best", "names"] {
        assert_eq!(lake.rows(&format!("FROM m.{table}")).await, lake.rows(&format!("FROM afresh.{table}")).await);
    }
}

#[tokio::test]
async fn a_plan_has_its_options_and_the_schemas_of_its_sources() {
    let plan: Value = serde_json::from_str(&shop().await.catchment.capture("m", marts).await.unwrap().to_json()).unwrap();
    assert_eq!(plan["schemas"]["p.product"], json!([{"name": "id", "type": "Int64"}, {"name": "name", "type": "Utf8"}]));
    assert_eq!(Vec::from_iter(plan["schemas"].as_object().unwrap().keys()), ["p.line", "p.product"]);
    let [priced, best, names] = [0, 1, 2].map(|at| plan["trickles"][at].as_array().unwrap());
    assert_eq!((&priced[0]["p"], &priced[2]["with"][0]["p"], &names[0]["p"]), (&json!(0.9), &json!(0.8), &json!(0.5)));
    assert_eq!(best[0], json!({"op": "source", "table": "priced"}));
    let options = json!({"op": "merge", "table": "priced", "pk": ["id"], "cluster_by": ["Day"], "retain_t": "1day 1ms",
        "metadata": {"owner": "sales"}, "ensures": ["unique(id)", "(units > 0)"], "revision": "2"});
    assert_eq!(priced.last(), Some(&options));
    assert_eq!(names.last(), Some(&json!({"op": "append", "table": "names", "fail_on_conflict": false, "log_drops": false})));
}

#[tokio::test]
async fn what_a_plan_cannot_say_is_refused() {
    let lake = shop().await;
    macro_rules! refuses {
        ($words:literal, |$pond:ident| $body:expr) => {
            let ripple = |$pond: Pond| async move { Result::<_>::Ok($body).map(|_| ()) };
            refused(lake.catchment.capture("m", ripple).await, ErrorKind::NonCapturable, $words);
        };
    }
    refuses!("directly", |pond| pond.read_table("p.line").await?);
    refuses!("directly", |pond| pond.count_table("p.line").await.ok());
    refuses!("directly", |pond| pond.sql("SELECT 1").await?);
    refuses!("directly", |pond| pond.read_delta("p.line").await?);
    refuses!("directly", |pond| pond.read_files("*.csv").await?);
    refuses!("directly", |pond| pond.execute("DROP TABLE IF EXISTS t").await?);
    refuses!("directly", |pond| pond.write_table("t", Rows::from_structs(&[Row { x: 1.0 }])).await?);
    refuses!("directly", |pond| pond.write_object("note", vec![1]).await?);
    refuses!("directly", |pond| pond.rebuild("t").await?);
    refuses!("about its run", |pond| pond.f().to_string());
    refuses!("about its run", |pond| pond.trickle("p.line").merge("v").await?.report().clone());
    refuses!("went on after an error", |pond| pond.trickle("p.nothing").merge("v").await.ok());
    refuses!("m.v: step 1 (aggregate): the metric total is a closure", |pond| {
        let total = agg::reduce(0.0, |sum: &mut f64, row: Row| std::mem::replace(sum, *sum + row.x)).alias("total");
        pond.trickle("p.line").along("id").aggregate((), [total]).merge("v").await?
    });
    refuses!("no exact equivalent", |pond| {
        let float = millpond::arrow::datatypes::DataType::Float64;
        let own_abs =
            create_udf("abs", vec![float.clone()], float, Volatility::Immutable, std::sync::Arc::new(|x| Ok(x[0].clone())));
        pond.trickle("p.line").mutate([("x", own_abs.call(vec![col("x")]))]).merge("v").await?
    });
    refuses!("depend on was_changed", |pond| {
        let (first, second) = (pond.trickle("p.line").merge("v").await?, pond.trickle("p.line").merge("w").await?);
        if first.was_changed() && !second.was_changed() { Some(second.merge("x").await?) } else { None }
    });
    refuses!("does not run", |pond| {
        let _only_named = pond.trickle("p.line");
        pond.trickle_sql("FROM line").merge("v").await?
    });
    let mistaken = |pond: Pond| async move { pond.trickle("p.line").filter("nothing").merge("v").await.map(drop) };
    refused(lake.catchment.capture("m", mistaken).await, ErrorKind::Plan, "nothing");
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Row {
    pub(crate) x: f64,
}
