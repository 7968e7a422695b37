//! Simple and extended queries: values, parameters, errors, portals and cancellation.

use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime};
use deadpool_postgres::tokio_postgres::types::{FromSql, ToSql, Type};
use deadpool_postgres::tokio_postgres::{Client, NoTls};
use futures::TryStreamExt;
use rust_decimal::Decimal;

use super::{Served, rows, state, until};

const ENDLESS: &str = "SELECT count(*) FROM range(1000000000000000) AS own(n) WHERE n % 7 = 9";

async fn assert_round_trip<T>(client: &Client, sql_type: &str, value: T, text: &str)
where
    T: ToSql + Sync + for<'a> FromSql<'a> + PartialEq,
{
    client.batch_execute(&format!("CREATE OR REPLACE TABLE t (id INT, value {sql_type})")).await.unwrap();
    let returned = client.query_one("INSERT INTO t VALUES (1, $1), (2, NULL) RETURNING value", &[&value]).await;
    assert!(returned.is_err_and(|error| error.code().is_none()), "there are two rows");
    let stored = client.query("SELECT value FROM t ORDER BY id", &[]).await.unwrap();
    assert_eq!((&stored[0].get::<_, T>(0), stored[1].get::<_, Option<T>>(0)), (&value, None), "{sql_type}");
    assert_eq!(rows(client, "SELECT value FROM t ORDER BY id").await, [text, "NULL"]);
    assert_eq!(client.query_one("SELECT id FROM t WHERE value = $1", &[&value]).await.unwrap().get::<_, i32>(0), 1);
}

#[tokio::test]
async fn each_type_goes_there_and_back_in_binary_and_in_text() {
    let served = Served::new(&[]);
    let (client, day) = (&served.client(&[]).await, NaiveDate::from_ymd_opt(1999, 12, 31).unwrap());
    let decimal = |text: &str| text.parse::<Decimal>().unwrap();
    assert_round_trip(client, "BOOLEAN", true, "t").await;
    assert_round_trip(client, "SMALLINT", -2i16, "-2").await;
    assert_round_trip(client, "INT", i32::MAX, "2147483647").await;
    assert_round_trip(client, "BIGINT", i64::MIN, "-9223372036854775808").await;
    assert_round_trip(client, "REAL", 1.5f32, "1.5").await;
    assert_round_trip(client, "DOUBLE PRECISION", f64::NEG_INFINITY, "-Infinity").await;
    assert_round_trip(client, "TEXT", "it's \\ $1; é".to_owned(), "it's \\ $1; é").await;
    assert_round_trip(client, "BYTEA", vec![0u8, 255], "\\x00ff").await;
    assert_round_trip(client, "DATE", day, "1999-12-31").await;
    let moment = day.and_time(NaiveTime::from_hms_micro_opt(1, 2, 3, 4).unwrap());
    assert_round_trip(client, "TIMESTAMP", moment, "1999-12-31 01:02:03.000004").await;
    assert_round_trip(client, "TIMESTAMPTZ", DateTime::from_timestamp(0, 0).unwrap(), "1970-01-01 00:00:00+00").await;
    for text in ["0.00000", "-0.00001", "10000.00000", "123456789012.34560"] {
        assert_round_trip(client, "DECIMAL(20, 5)", decimal(text), text).await;
    }
    assert_round_trip(client, "INT[]", vec![Some(1), None], "{1,NULL}").await;
    assert_round_trip(client, "TEXT[]", vec!["\ta".to_owned(), "\"".to_owned()], "{\"\ta\",\"\\\"\"}").await;
    assert_round_trip(client, "DECIMAL(5, 2)[]", vec![decimal("1.25"), decimal("-300.00")], "{1.25,-300.00}").await;
    assert_round_trip(client, "BIGINT[]", Vec::<i64>::new(), "{}").await;
    let others =
        "SELECT {a: 1}, [[1], [2]], NULL, INTERVAL '1 month 36 hours', TIME '01:02', 12345678901234567890.123456789012345678";
    assert_eq!(
        rows(client, others).await,
        ["{a: 1}|{{1},{2}}|NULL|1 mon 36:00:00|01:02:00|12345678901234567890.123456789012345678"]
    );
    assert_eq!(client.query_one(others, &[]).await.unwrap().get::<_, &str>(0), "{a: 1}");
}

#[tokio::test]
async fn a_parameter_has_the_type_that_its_place_asks_for() {
    let served = Served::new(&[]);
    let client = served.client(&["CREATE TABLE shop.t (id INT PRIMARY KEY, name TEXT, n BIGINT, day DATE)"]).await;
    for (sql, parameters, columns) in [
        ("SELECT name FROM shop.t WHERE id = $1 AND day > $2 AND name LIKE $3 LIMIT $4", "int4 date text int8", "text"),
        ("SELECT $1, $2::REAL, coalesce(day, $3) FROM shop.t WHERE id = ANY($4)", "text float4 date _int4", "text float4 date"),
        ("INSERT INTO shop.t (day, id) VALUES ($2, $1), ($3, 5) RETURNING n", "int4 date date", "int8"),
        ("INSERT INTO shop.t SELECT $1, $2, $3, $4 ON CONFLICT (id) DO UPDATE SET day = $5", "int4 text int8 date date", ""),
        ("UPDATE shop.t SET n = n + $1, day = $2 WHERE id IN ($3, 4)", "int8 date int8", ""),
        ("DELETE FROM shop.t WHERE day BETWEEN $1 AND $2 RETURNING id, day", "date date", "int4 date"),
        ("EXPLAIN DELETE FROM shop.t WHERE id = $1", "int4", "text"),
        ("SHOW search_path", "", "text"),
        ("", "", ""),
    ] {
        let statement = client.prepare(sql).await.unwrap();
        let names = |types: Vec<&Type>| Vec::from_iter(types.into_iter().map(Type::name)).join(" ");
        let theirs = statement.columns().iter().map(|column| column.type_()).collect();
        assert_eq!([names(statement.params().iter().collect()), names(theirs)], [parameters, columns], "{sql}");
    }
    let statement = client.prepare("SELECT * FROM shop.t").await.unwrap();
    client.batch_execute("ALTER TABLE shop.t ADD extra INT").await.unwrap();
    assert_eq!(state(client.query(&statement, &[]).await), "0A000");
}

#[tokio::test]
async fn a_tag_counts_the_rows_that_a_statement_was_at() {
    let served = Served::new(&[]);
    let client = served.client(&["CREATE TABLE t (id INT PRIMARY KEY, n INT)"]).await;
    for (sql, count) in [
        ("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)", 3),
        ("INSERT INTO t VALUES (3, 0), (4, 4) ON CONFLICT DO NOTHING", 1),
        ("INSERT INTO t VALUES (4, 4), (5, 5) ON CONFLICT (id) DO UPDATE SET n = excluded.n", 2),
        ("INSERT INTO t SELECT 5, 0 ON CONFLICT DO NOTHING", 0),
        ("UPDATE t SET n = n WHERE id < 3", 2),
        ("DELETE FROM t WHERE id > 3 RETURNING id", 2),
        ("SELECT * FROM t", 3),
    ] {
        assert_eq!(client.execute(sql, &[]).await.unwrap(), count, "{sql}");
    }
}

#[tokio::test]
async fn an_error_has_its_sqlstate_and_the_connection_goes_on() {
    let served = Served::new(&[]);
    let table = "CREATE TABLE t (id INT PRIMARY KEY, code TEXT UNIQUE, n INT NOT NULL CHECK (n >= 0))";
    let client = served.client(&[table, "INSERT INTO t VALUES (1, 'a', 0)"]).await;
    for (sql, expected) in [
        ("INSERT INTO t VALUES (1, 'b', 0)", "23505"),
        ("INSERT INTO t VALUES (2, 'a', 0)", "23505"),
        ("INSERT INTO t VALUES (2, 'b', NULL)", "23502"),
        ("INSERT INTO t VALUES (2, 'b', -1)", "23514"),
        ("SELEC 1", "42601"),
        ("SELECT 'open", "42601"),
        ("SELECT nothing FROM t", "42703"),
        ("SELECT nothing(1)", "42883"),
        ("FROM nothing", "42P01"),
        ("CREATE TABLE t (id INT)", "42P07"),
        ("SELECT 1 / n FROM t", "22012"),
        ("SELECT 9223372036854775807 + id FROM t", "22003"),
        ("SELECT 'one'::INT", "22P02"),
        ("SET TIME ZONE 'Europe/Paris'", "0A000"),
        ("SET nothing = 1", "42704"),
    ] {
        assert_eq!([state(client.batch_execute(sql).await), state(client.query(sql, &[]).await)], [expected; 2], "{sql}");
    }
    assert_eq!(rows(&client, "FROM t").await, ["1|a|0"]);
}

#[tokio::test]
async fn a_bare_name_goes_by_the_search_path() {
    let served = Served::new(&[]);
    let tables =
        ["CREATE TABLE t AS SELECT 'public' AS own", "CREATE TABLE a.t AS SELECT 'a' AS own", "CREATE TABLE b.u (own TEXT)"];
    let client = served.client(&tables).await;
    client.batch_execute("SET search_path = \"$user\", a, b").await.unwrap();
    for sql in ["INSERT INTO u FROM t", "CREATE MATERIALIZED VIEW v AS FROM u", "RESET search_path", "INSERT INTO b.u FROM t"] {
        client.batch_execute(sql).await.unwrap();
    }
    until(async || rows(&client, "FROM a.v ORDER BY 1").await == ["a", "public"]).await;
    assert_eq!(rows(&client, "BEGIN; SET LOCAL search_path TO a; FROM t; COMMIT; FROM t").await, ["a", "public"]);
}

#[tokio::test]
async fn rows_stream_and_a_portal_or_a_cursor_goes_on_where_it_stopped() {
    let served = Served::new(&[]);
    let (mut client, endless) = (served.client(&[]).await, "FROM range(1000000000000000)");
    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind(endless, &[]).await.unwrap();
    for expected in [[0, 1], [2, 3]] {
        let rows = transaction.query_portal(&portal, 2).await.unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0))), expected);
    }
    transaction.commit().await.unwrap();
    let cursor =
        "BEGIN; DECLARE c CURSOR FOR FROM range(6); FETCH 2 FROM c; MOVE c; FETCH NEXT c; FETCH ALL c; FETCH c; CLOSE c; END";
    assert_eq!(rows(&client, cursor).await, ["0", "1", "3", "4", "5"]);
    let mut stream = Box::pin(client.query_raw(endless, [0; 0]).await.unwrap());
    assert_eq!(stream.try_next().await.unwrap().unwrap().get::<_, i64>(0), 0);
}

#[tokio::test]
async fn a_long_statement_holds_up_nobody_and_can_be_cancelled() {
    let served = Served::new(&[]);
    let (client, other) = (served.client(&[]).await, served.client(&["CREATE TABLE b.t (id INT)"]).await);
    let crossed = "SELECT count(*) FROM range(1000000) AS a(x), range(100000000) AS b(y) WHERE x + y < 0";
    // Were a cancelled join to go on, so many would leave no thread for another query.
    let crossed = std::iter::repeat_n(crossed.to_owned(), 5);
    for sql in [ENDLESS.to_owned(), format!("CREATE TABLE a.t AS {ENDLESS}")].into_iter().chain(crossed) {
        let cancel = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            other.batch_execute("INSERT INTO b.t VALUES (1)").await.unwrap();
            assert_eq!(served.get("health").await, "ok\n");
            client.cancel_token().cancel_query(NoTls).await.unwrap();
        };
        assert_eq!(state(tokio::join!(client.batch_execute(&sql), cancel).0), "57014");
    }
    client.batch_execute("SET statement_timeout = '100ms'").await.unwrap();
    assert_eq!(state(client.query(ENDLESS, &[]).await), "57014");
    assert_eq!(rows(&other, "SHOW TABLES").await, ["b|t|table"]);
    assert_eq!(rows(&other, "SELECT count(*) FROM range(1000000) WHERE value % 2 = 0").await, ["500000"]);
}
