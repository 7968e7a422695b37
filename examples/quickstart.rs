//! Loads generated TPC-H data, builds a pond from it, changes a few rows and refreshes.
//!
//! `cargo run --example quickstart [-- SCALE [FOLDER]]`. Scale 1 is six million line items, and wants `--release`.
//! Without a folder, the catchment is temporary.

use anyhow::{Context, Result, ensure};
use millpond::arrow::array::RecordBatch;
use millpond::prelude::*;
use tpchgen::generators::{CustomerGenerator, LineItemGenerator, OrderGenerator};
use tpchgen_arrow::{CustomerArrow, LineItemArrow, OrderArrow};

#[ripple]
async fn priced(pond: Pond) -> Result<()> {
    pond.trickle("shop.lineitem")
        .join(pond.trickle("shop.orders"), ("l_orderkey", "o_orderkey"))
        .select("l_orderkey, l_linenumber, o_custkey, l_extendedprice * (1 - l_discount) AS net")
        .merge("priced_line")
        .await?;
    Ok(())
}

#[ripple(parents = [priced])]
async fn by_segment(pond: Pond) -> Result<()> {
    let written = pond
        .trickle("priced_line")
        .join(pond.trickle("shop.customer"), ("o_custkey", "c_custkey"))
        .aggregate("c_mktsegment", [agg::sum("net").alias("revenue"), agg::count().alias("lines")])
        .merge("by_segment")
        .await?;
    if !written.was_changed() {
        pond.skip();
    }
    Ok(())
}

async fn load(pond: Pond, scale: f64) -> millpond::Result<()> {
    let lineitem: Vec<RecordBatch> = LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)).collect::<Result<_, _>>()?;
    let orders: Vec<RecordBatch> = OrderArrow::new(OrderGenerator::new(scale, 1, 1)).collect::<Result<_, _>>()?;
    let customer: Vec<RecordBatch> = CustomerArrow::new(CustomerGenerator::new(scale, 1, 1)).collect::<Result<_, _>>()?;
    pond.merge_table("lineitem", lineitem).pk(["l_orderkey", "l_linenumber"]).await?;
    pond.merge_table("orders", orders).pk("o_orderkey").await?;
    pond.merge_table("customer", customer).pk("c_custkey").await?;
    Ok(())
}

async fn reprice(pond: Pond) -> millpond::Result<()> {
    let dearer = "SELECT * REPLACE (l_extendedprice + 100 AS l_extendedprice) FROM lineitem WHERE l_orderkey <= 3";
    pond.upsert("lineitem", pond.sql(dearer).await?).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let scale = arguments.next().map_or(Ok(0.02), |text| text.parse::<f64>()).context("the scale is a number")?;
    ensure!((0.001..=10.0).contains(&scale), "the scale is from 0.001 to 10");
    let temporary = tempfile::tempdir()?;
    let catchment = Catchment::open(arguments.next().map_or(temporary.path().to_owned(), Into::into)).await?;

    println!("Loading TPC-H at scale {scale}.\n");
    catchment.transaction("shop", |pond| load(pond, scale)).await?;
    catchment.deploy(millpond::pond!()).await?;
    println!("{}\n", catchment.run("sales").await?);

    println!("Repricing the line items of three orders.\n");
    catchment.transaction("shop", reprice).await?;
    println!("{}\n", catchment.run("sales").await?);

    catchment.query("SELECT * FROM sales.by_segment ORDER BY revenue DESC").await?.show().await?;
    Ok(())
}
