//! Under a memory limit, large work spills, and what cannot is refused.

use millpond::ErrorKind::Limit;
use millpond::prelude::*;

use crate::lake::{Lake, lines, refused};

#[tokio::test]
async fn a_query_that_cannot_fit_is_a_limit_error() {
    let catchment = Catchment::builder().memory_limit(1 << 20).in_memory();
    let rows = catchment.query("SELECT count(*) FROM range(2000000) a JOIN range(2000000) b USING (value)").await.unwrap();
    refused(rows.to_structs::<(i64,)>().await, Limit, "memory");
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_larger_than_the_limit_are_sorted_joined_and_maintained() {
    // Each table takes 80 MB, and comes out of order.
    let lake = Lake::with(Catchment::builder().memory_limit(64 << 20)).await;
    for table in ["a", "b"] {
        lake.merge(table, "SELECT value * 7 % 80021 AS id, rpad(CAST(value AS TEXT), 1000, 'x') AS text FROM range(80021)").await;
    }
    let view = |pond: &Pond| pond.trickle_sql("SELECT a.id, a.text = b.text AS same FROM a JOIN b USING (id)").merge("v");
    assert_eq!(lake.refresh(view).await.unwrap().added, 80021);
    lake.upsert("a", "SELECT 5 AS id, 'other' AS text").await;
    lake.check(view, "incremental", "SELECT value, value <> 5 FROM range(80021)").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_multiplies_past_the_limit_is_refused_and_loses_nothing() {
    let lake = Lake::with(Catchment::builder().memory_limit(64 << 20)).await;
    lake.merge("a", "SELECT value AS id, 0 AS k FROM range(1500)").await;
    lake.merge("b", "SELECT value AS id, 1 AS k FROM range(1500)").await;
    let view = |pond: &Pond| pond.trickle_sql("SELECT sum(a.id + b.id) AS n FROM a JOIN b USING (k)").p(1.0).merge("v");
    lake.refresh(view).await.unwrap();
    lake.upsert("a", "SELECT id, 1 AS k FROM a").await;
    refused(lake.refresh(view).await, Limit, "ivm(false)");
    assert_eq!(lines(lake.catchment.query("FROM p.v").await.unwrap()).await, ["NULL"]);
    lake.check(|pond| view(pond).ivm(false), "requested", "SELECT 1500 * 1500 * 1499").await;
}
