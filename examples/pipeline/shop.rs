//! A pond with no sources. It opens with sixty order lines, and each later run brings in three more, as if from a till.

use millpond::PondCode;
use millpond::prelude::*;

pub(crate) fn code() -> PondCode {
    millpond::pond!("examples/pipeline/shop.toml")
}

#[ripple]
async fn products(pond: Pond) -> Result<()> {
    let products = "FROM (VALUES (0, 'tea', 4), (1, 'tea', 6), (2, 'cake', 3)) AS t(product_id, category, price)";
    pond.merge_table("product", pond.sql(products).await?).pk("product_id").await?;
    Ok(())
}

#[ripple]
async fn lines(pond: Pond) -> Result<()> {
    let (first, count) = if pond.previous_f().is_some() { (pond.count_table("line").await?, 3) } else { (0, 60) };
    let lines = format!(
        "SELECT value AS line_id, value % 3 AS product_id, 1 + value % 2 AS units FROM range({first}, {first} + {count})"
    );
    pond.append_table("line", pond.sql(&lines).await?).pk("line_id").await?;
    Ok(())
}
