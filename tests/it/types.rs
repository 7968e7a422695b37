//! How Arrow's types are stored.

use millpond::ErrorKind::{Data, Plan};
use millpond::prelude::*;

use crate::delta;
use crate::lake::{Lake, refused};

#[tokio::test(flavor = "multi_thread")]
async fn a_type_that_delta_lacks_is_stored_without_loss() {
    let lake = Lake::new().await;
    for (value, stored, shown) in [
        ("arrow_cast(255, 'UInt8')", "Int16", "255"),
        ("arrow_cast(4000000000, 'UInt32')", "Int64", "4000000000"),
        ("18446744073709551615", "Decimal128(20, 0)", "18446744073709551615"),
        ("arrow_cast('é', 'Utf8View')", "Utf8", "é"),
        ("arrow_cast('x', 'Dictionary(Int8, LargeUtf8)')", "Utf8", "x"),
        ("arrow_cast(DATE '1969-12-31', 'Date64')", "Date32", "1969-12-31"),
        ("arrow_cast('2024-02-29 01:02:03.000004999', 'Timestamp(ns)')", "Timestamp(µs)", "2024-02-29T01:02:03.000004"),
        ("arrow_cast('2024-01-01T02:00:00+02:00', 'Timestamp(s, \"+02:00\")')", "Timestamp(µs, \"UTC\")", "2024-01-01T00:00:00Z"),
        ("[arrow_cast(200, 'UInt8'), NULL]", "List(Int16, field: 'element')", "[200, NULL]"),
        ("-0.0::DOUBLE * value", "Float64", "0.0"),
        ("arrow_cast(3723::INT, 'Time32(s)')", "Time64(µs)", "01:02:03.000000"),
        ("arrow_cast(90, 'Duration(s)')", "Interval(MonthDayNano)", "0 months 0 days 90.000000 seconds"),
    ] {
        lake.merge("t", "SELECT 1 AS id").await;
        lake.merge("t", &format!("SELECT 1 AS id, {value} AS x FROM range(1, 2)")).await;
        assert_eq!(lake.columns("t").await[1], format!("x {stored}"));
        assert_eq!(delta::rows(&lake, "t").await, [format!("1 {shown}")]);
    }
}

#[tokio::test]
async fn what_cannot_be_stored_is_refused_with_a_way_out() {
    let lake = Lake::new().await;
    for (list, words) in [
        ("NULL AS x", "CAST(NULL AS BIGINT)"),
        ("CAST(1 AS DECIMAL(50, 2)) AS x", "38 digits"),
        ("1 AS x, 2 AS \"X\"", "ignoring case"),
        ("1 AS _duckstring_f", "reserved"),
        ("1 AS _change_type", "reserved"),
    ] {
        refused(lake.write(&format!("SELECT {list}"), |pond, rows| pond.write_table("t", rows)).await, Plan, words);
    }
}

#[tokio::test]
async fn in_a_key_nan_equals_nan_and_zeros_are_one() {
    let lake = Lake::new().await;
    for (a, b) in
        [("CAST('NaN' AS DOUBLE)", "-CAST('NaN' AS DOUBLE)"), ("0::DOUBLE", "-0::DOUBLE"), ("[0::DOUBLE]", "[-0::DOUBLE]")]
    {
        let rows = format!("SELECT {a} AS id UNION ALL SELECT {b}");
        refused(lake.write(&rows, |pond, rows| pond.merge_table("t", rows).pk("id")).await, Data, "appears twice");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nested_values_are_keys_groups_and_cargo() {
    let lake = Lake::new().await;
    let rows = |ids: &str, salt: u8| {
        let nested =
            format!("[value % 2, NULL] AS list, {{'x': value + {salt}, 'y': ['a']}} AS pair, MAP {{'k': value + {salt}}} AS map");
        format!("SELECT [value] AS id, {nested} FROM range({ids})")
    };
    lake.merge("t", &rows("0, 9", 0)).await;
    let totals = |pond: &Pond| {
        let rows = pond.trickle("t").alias("r").mutate([("n", "r.pair.x + map['k'] + r.id[1]")]);
        rows.aggregate("list", [agg::sum("n"), agg::max("id")]).merge("v")
    };
    let query = "SELECT list, sum(pair['x'] + map['k'] + id[1]), max(id) FROM p.t GROUP BY list";
    lake.check(totals, "first_run", query).await;
    lake.upsert("t", &rows("3, 4", 10)).await;
    lake.delete("t", "id[1] = 8").await;
    lake.check(totals, "incremental", query).await;
    assert_eq!(delta::rows(&lake, "t").await, lake.rows("FROM p.t").await);
}
