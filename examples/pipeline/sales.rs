//! Prices the shop's order lines and adds them up. It can be tried out without the shop, on its puddles.

use millpond::PondCode;
use millpond::datafusion::dataframe::DataFrame;
use millpond::prelude::*;

pub(crate) fn code() -> PondCode {
    millpond::pond!("examples/pipeline/sales.toml")
}

#[ripple]
async fn priced(pond: Pond) -> Result<()> {
    pond.trickle("shop.line")
        .join(pond.trickle("shop.product"), "product_id")
        .select("line_id, category, units * price AS revenue")
        .merge("priced_line")
        .pk("line_id")
        .private()
        .await?;
    Ok(())
}

#[ripple(parents = [priced])]
async fn by_category(pond: Pond) -> Result<()> {
    let totals = pond.trickle("priced_line").aggregate("category", [agg::sum("revenue").alias("revenue")]);
    if !totals.merge("by_category").await?.was_changed() {
        pond.skip();
    }
    Ok(())
}

#[puddle("shop.product")]
async fn one_product(puddle: Puddle) -> Result<DataFrame> {
    puddle.sql("SELECT 7 AS product_id, 'jam' AS category, 5 AS price").await
}

#[puddle("shop.line")]
async fn ten_lines(puddle: Puddle) -> Result<DataFrame> {
    puddle.sql("SELECT value AS line_id, 7 AS product_id, 2 AS units FROM range(10)").await
}

#[tokio::test]
async fn revenue_is_units_times_price() -> Result<()> {
    let catchment = code().run_on_puddles().await?;
    let jam = catchment.query("SELECT * FROM sales.by_category WHERE category = 'jam' AND revenue = 100").await?;
    assert_eq!(jam.count().await?, 1);
    Ok(())
}
