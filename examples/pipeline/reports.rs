//! Renders the totals as a page, which is an object.

use millpond::PondCode;
use millpond::prelude::*;

struct Title(&'static str);

pub(crate) fn code(title: &'static str) -> PondCode {
    millpond::pond!("examples/pipeline/reports.toml").with_state(Title(title))
}

#[derive(serde::Deserialize)]
struct Total {
    category: String,
    revenue: i64,
}

#[ripple]
async fn page(pond: Pond) -> Result<()> {
    let totals: Vec<Total> = pond.sql("FROM sales.by_category ORDER BY revenue DESC").await?.to_structs().await?;
    let items: String = totals.iter().map(|total| format!("- {}: {}\n", total.category, total.revenue)).collect();
    pond.write_object("revenue.md", format!("# {}\n\n{items}", pond.state::<Title>()?.0).into_bytes()).await?;
    Ok(())
}
