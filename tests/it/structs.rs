//! Rust's own types, into tables, out of them, and as parameters.

use std::collections::BTreeMap;
use std::fmt::Debug;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use millpond::ErrorKind::{Data, Plan};
use millpond::WriteReport;
use millpond::arrow::datatypes::{DataType, Field, Schema};
use millpond::prelude::*;
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::lake::{Lake, refused};

fn parsed<T: std::str::FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

async fn read<T: DeserializeOwned + Send>(lake: &Lake, sql: &str) -> Result<Vec<T>> {
    lake.catchment.query(sql).await?.to_structs().await
}

async fn append(lake: &Lake, table: &str, rows: impl Fn() -> Rows + Clone) -> Result<WriteReport> {
    lake.refresh(|pond| pond.append_table(table, rows())).await
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Order {
    id: Uuid,
    /// It refuses empty text, which must not hide the fields after it.
    peer: std::net::Ipv4Addr,
    at: DateTime<Utc>,
    there: Option<DateTime<FixedOffset>>,
    local: NaiveDateTime,
    day: NaiveDate,
    time: NaiveTime,
    total: Decimal,
    lines: Vec<Line>,
    rates: BTreeMap<String, Decimal>,
    extra: Value,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Line {
    due: (NaiveDate, Option<Decimal>),
    note: Option<Value>,
}

fn order(number: u128, total: Decimal, extra: Value) -> Order {
    Order {
        id: Uuid::from_u128(number),
        peer: std::net::Ipv4Addr::LOCALHOST,
        at: parsed("9999-12-31T23:59:59.999999Z"),
        there: (number > 1).then(|| parsed("2024-03-04T09:30:00+05:30")),
        local: parsed("1969-12-31T23:59:59.5"),
        day: parsed("0001-01-01"),
        time: parsed("09:30:00.25"),
        total,
        lines: vec![Line { due: (parsed("2024-02-29"), Some(Decimal::ONE / Decimal::from(3))), note: Some(json!([1, "a"])) }],
        rates: [("vat".to_owned(), parsed("0.19"))].into(),
        extra,
    }
}

#[tokio::test]
async fn times_decimals_ids_and_json_need_no_schema() {
    let extras = [json!({"a": [1, 2.5, null], "b": {"c": "d"}}), json!("12"), json!(12), Value::Null];
    let totals = [parsed("19.99"), Decimal::MAX, parsed("-0.000000001"), Decimal::ZERO];
    let orders = Vec::from_iter((1..).zip(totals).zip(extras).map(|((number, total), extra)| order(number, total, extra)));
    let lake = Lake::new().await;
    lake.refresh(|pond| pond.merge_table("t", Rows::from_structs(&orders)).pk("id")).await.unwrap();
    assert_eq!(read::<Order>(&lake, "FROM p.t ORDER BY id").await.unwrap(), orders);
    let columns = lake.columns("t").await;
    let flat = ["at Timestamp(µs, \"UTC\")", "local Timestamp(µs)", "day Date32", "time Time64(µs)", "total Decimal128(38, 9)"];
    assert_eq!([2, 4, 5, 6, 7].map(|at| columns[at].as_str()), flat);

    for order in &orders {
        let sql = "FROM p.t WHERE id IN ($1) AND at = $2 AND there IS NOT DISTINCT FROM $3 AND local = $4 AND day = $5 AND time = $6 \
                   AND total = $7 AND extra IS NOT DISTINCT FROM $8 AND $9 = 1";
        let query =
            lake.catchment.query(sql).bind_list([order.id]).bind(order.at).bind(order.there).bind(order.local).bind(order.day);
        let rows = query.bind(order.time).bind(order.total).bind(&order.extra).bind(1).await.unwrap();
        assert_eq!(rows.to_structs::<Order>().await.unwrap(), std::slice::from_ref(order));
    }
    let now = read::<(DateTime<Utc>, Value, f64)>(&lake, "SELECT now(), 'not JSON', 0.1").await.unwrap().remove(0);
    assert!((Utc::now() - now.0).num_minutes() == 0 && now.1 == "not JSON" && now.2 == 0.1);
    refused(
        read::<(Decimal,)>(&lake, "SELECT 0.1234567890123456789012345678901").await,
        Data,
        "more digits than a Decimal holds",
    );
}

#[derive(Serialize, Deserialize)]
struct Price<T> {
    id: i64,
    price: T,
}

#[tokio::test]
async fn a_decimal_keeps_the_type_of_its_column_while_it_fits() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 1::DECIMAL(9, 2) AS price").await;
    let rows = |price: &str| Rows::from_structs(&[Price { id: 1, price: parsed::<Decimal>(price) }]);
    lake.refresh(|pond| pond.merge_table("t", rows("1.500"))).await.unwrap();
    assert_eq!(lake.rows("FROM p.t").await, ["1 1.50"]);
    refused(lake.refresh(|pond| pond.upsert("t", rows("0.009"))).await, Data, "does not fit Decimal128(9, 2) without loss");
    lake.refresh(|pond| pond.upsert("t", rows("0.009")).add_columns()).await.unwrap();
    assert_eq!(read::<(i64, Decimal)>(&lake, "FROM p.t").await.unwrap(), [(1, parsed("0.009"))]);
}

#[tokio::test]
async fn stated_columns_cut_nothing_and_drop_nothing() {
    let lake = Lake::new().await;
    let schema = |name: &str, data_type: &str| {
        Schema::new(vec![Field::new("id", DataType::Int64, true), Field::new(name, parsed(data_type), true)])
    };
    let (money, cents) =
        (schema("price", "Decimal128(9, 2)"), Vec::from_iter((1..=10_000).map(|id| Price { id, price: id as f64 / 100.0 })));
    append(&lake, "t", || Rows::from_structs_as(&money, &cents)).await.unwrap();
    assert_eq!(lake.rows("SELECT count(*) FROM p.t WHERE price * 100 = id").await, ["10000"]);
    for (data_type, price) in [
        ("Decimal128(9, 2)", json!(1.999)),
        ("Decimal128(9, 2)", json!("0.009")),
        ("Decimal128(9, 2)", json!(1e7)),
        ("Float32", json!(0.123456789012)),
        ("Float64", json!(9007199254740993i64)),
        ("Date32", json!("2024-01-01T09:30:00")),
        ("Timestamp(µs)", json!("2024-01-01T09:30:00+01:00")),
    ] {
        let rows = || Rows::from_structs_as(&schema("price", data_type), &[Price { id: 1, price: &price }]);
        refused(append(&lake, "new", rows).await, Data, "without loss");
    }
    let unmatched = || Rows::from_structs_as(&schema("cost", "Float64"), &cents);
    refused(append(&lake, "new", unmatched).await, Plan, "the field price matches no column");
    let inner = || Rows::from_structs_as(&schema("price", "Struct(\"id\": Int64)"), &[Price { id: 1, price: &cents[0] }]);
    refused(append(&lake, "new", inner).await, Plan, "the field price matches no column");
    append(&lake, "new", || Rows::from_structs_as(&schema("price", "Timestamp(s)"), &[(1, 86_400)])).await.unwrap();
    let zoned = schema("price", "Timestamp(µs, \"UTC\")");
    append(&lake, "new", || Rows::from_structs_as(&zoned, &[(2, DateTime::UNIX_EPOCH)])).await.unwrap();
    assert_eq!(lake.rows("FROM p.new").await, ["1 1970-01-02T00:00:00", "2 1970-01-01T00:00:00"]);
}

#[tokio::test]
async fn a_value_that_fits_is_taken_however_it_is_spelt() {
    let lake = Lake::new().await;
    for (sql, values, shown) in [
        ("DECIMAL(9, 2)", &["'1.5'", "'15e-1'", "1.5::DOUBLE", "1.500"][..], "1.50"),
        ("DECIMAL(38, 18)", &["19.99::DOUBLE", "19.99::REAL"], "19.990000000000000000"),
        ("DOUBLE", &["19.99::DECIMAL(38, 18)", "'19.990'"], "19.99"),
        ("REAL", &["0.1::DOUBLE"], "0.1"),
        ("INT", &["'7.0'", "7.00"], "7"),
        ("TIMESTAMPTZ", &["'2026-01-01T00:00:00+00:00'", "'2026-01-01 01:00:00.000000001+01'"], "2026-01-01T00:00:00Z"),
    ] {
        lake.catchment.execute("DROP TABLE IF EXISTS p.u").await.unwrap();
        lake.merge("u", &format!("SELECT 1 AS id, NULL::{sql} AS x")).await;
        for value in values {
            lake.upsert("u", &format!("SELECT 1 AS id, {value} AS x")).await;
            assert_eq!(lake.rows("SELECT x FROM p.u").await, [shown], "{value}");
        }
    }
    refused(
        lake.write("SELECT '01' AS id, now() AS x", |pond, rows| pond.upsert("u", rows)).await,
        Data,
        "the value 01 does not fit",
    );
}

#[tokio::test]
async fn a_type_with_no_one_column_is_refused_by_its_field() {
    #[derive(Serialize, Deserialize)]
    struct Tree {
        left: Option<Box<Tree>>,
        right: Option<Box<Tree>>,
    }
    #[derive(Serialize, Deserialize)]
    struct Half {
        id: i64,
        #[serde(skip_deserializing)]
        sum: i64,
    }
    let lake = Lake::new().await;
    refused(append(&lake, "t", || Rows::from_structs::<Tree>(&[])).await, Plan, "the field left");
    refused(append(&lake, "t", || Rows::from_structs(&[Half { id: 1, sum: 2 }])).await, Plan, "the field sum matches no column");
}
