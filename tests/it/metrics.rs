//! The aggregate metrics where the twin's small numbers do not reach.

use millpond::ErrorKind;
use millpond::prelude::*;

use crate::lake::{Lake, refused};

async fn totals(sql: &str, metrics: impl IntoIterator<Item = agg::Metric>) -> Result<String> {
    let (lake, metrics) = (Lake::new().await, Vec::from_iter(metrics));
    lake.write(sql, |pond, rows| pond.write_table("t", rows)).await?;
    lake.refresh(|pond| pond.trickle("t").aggregate((), metrics).merge("v")).await?;
    Ok(lake.rows("FROM p.v").await.remove(0))
}

#[tokio::test]
async fn a_retracted_outlier_leaves_no_trace_in_any_bit() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| {
        let of_one = [agg::sum("x"), agg::mean("x"), agg::product("x"), agg::var("x"), agg::stddev("x"), agg::weight_total("x")];
        let of_two = [agg::covariance, agg::pearson_correlation, agg::ols_slope, agg::ols_intercept, agg::weighted_average];
        pond.trickle("t").p(1.0).aggregate((), of_one.into_iter().chain(of_two.map(|metric| metric("x", "y")))).merge("v")
    };
    lake.merge("t", "SELECT value AS id, 0.1::DOUBLE * value + 0.7 AS x, 1 / (value + 3::DOUBLE) AS y FROM range(9)").await;
    lake.refresh(view).await.unwrap();
    let before = lake.rows("FROM p.v").await;
    for outlier in ["1e16", "-1e300", "5e-324", "0", "inf", "nan"] {
        lake.upsert("t", &format!("SELECT 99 AS id, CAST('{outlier}' AS DOUBLE) AS x, 1e200 AS y")).await;
        assert_eq!(lake.refresh(view).await.unwrap().reason, None);
        assert_eq!(lake.refresh(|pond| view(pond).ivm(false)).await.unwrap().added, 0, "a recompute differs with {outlier}");
        lake.delete("t", "id = 99").await;
        assert_eq!(lake.refresh(view).await.unwrap().reason, None);
        assert_eq!(lake.rows("FROM p.v").await, before, "{outlier}");
    }
}

#[tokio::test]
async fn spread_is_exact_at_any_scale() {
    let metrics = || [agg::var("x"), agg::stddev("x")];
    assert_eq!(totals("SELECT 1e15::DOUBLE + value AS x FROM range(3)", metrics()).await.unwrap(), "1.0 1.0");
    assert_eq!(totals("SELECT 9223372036854775800 + value AS x FROM range(3)", metrics()).await.unwrap(), "1.0 1.0");
    assert_eq!(totals("SELECT 0.1::DOUBLE AS x FROM range(7)", metrics()).await.unwrap(), "0.0 0.0");
    assert_eq!(totals("FROM (VALUES (-1e200), (0.0), (1e200)) AS t(x)", metrics()).await.unwrap(), "inf 1e200");
    let decimals = "SELECT CAST('99999999999999999999999999999999999.' || value AS DECIMAL(38, 2)) AS x FROM range(3)";
    assert_eq!(totals(decimals, metrics()).await.unwrap(), "0.01 0.1");
}

#[tokio::test]
async fn a_product_is_whole_where_it_can_be_and_survives_leaving_the_range() {
    assert_eq!(totals("SELECT -value AS x FROM range(1, 16)", [agg::product("x")]).await.unwrap(), "-1307674368000.0");
    let swings = "SELECT CASE WHEN value < 9 THEN pow(2.0, 1000) ELSE pow(2.0, -1000) END AS x FROM range(18)";
    assert_eq!(totals(swings, [agg::product("x")]).await.unwrap(), "1.0");
    let many: f64 = totals("SELECT 1.0000001 AS x FROM range(100000)", [agg::product("x")]).await.unwrap().parse().unwrap();
    assert!((many / 1.0000001f64.powf(1e5) - 1.0).abs() < 1e-13, "{many}");
}

#[tokio::test]
async fn bits_keep_their_type_and_sign() {
    let rows = "SELECT CAST(x AS TINYINT) AS x, x * 72057594037927936 AS y FROM (VALUES (-128), (-1), (-126)) AS t(x)";
    let metrics = [agg::bit_and("x"), agg::bit_or("x"), agg::bit_and("y")];
    assert_eq!(totals(rows, metrics).await.unwrap(), format!("-128 -1 {}", i64::MIN));
}

#[tokio::test]
async fn a_bad_argument_is_a_plan_error() {
    for (metric, words) in [
        (agg::var("s"), "var(s): it takes an integer"),
        (agg::weighted_sum("n", "s"), "not Utf8"),
        (agg::product("s"), "not Utf8"),
        (agg::bool_and("n"), "takes a boolean"),
        (agg::bit_or("s"), "takes an integer"),
        (agg::sum("n").population(), "no form for a population"),
        (agg::count_distinct("nothing"), "no column nothing"),
    ] {
        refused(totals("SELECT 1 AS n, 'a' AS s", [metric]).await, ErrorKind::Plan, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distinct_count_does_not_reread_its_group() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| {
        pond.trickle("t").aggregate("k", [agg::count_distinct("a"), agg::count(), agg::count_distinct("b")]).merge("v")
    };
    let query = "SELECT k, count(DISTINCT a), count(*), count(DISTINCT b) FROM p.t GROUP BY k";
    lake.merge("t", "SELECT value AS id, value % 2 AS k, value / 3 AS a, 'b' || (value % 7) AS b FROM range(20000)").await;
    lake.check(view, "first_run", query).await;
    lake.delete("t", "id IN (3, 4, 5, 6)").await;
    assert!(lake.check(view, "incremental", query).await.rows_read < 30);
}
