//! `COPY` in and out, and `SUBSCRIBE`.

use std::pin::pin;

use bytes::Bytes;
use deadpool_postgres::tokio_postgres::binary_copy::{BinaryCopyInWriter, BinaryCopyOutStream};
use deadpool_postgres::tokio_postgres::types::Type;
use deadpool_postgres::tokio_postgres::{Client, CopyOutStream, Error, NoTls};
use futures::{SinkExt, StreamExt, TryStreamExt};

use super::{Served, rows, state};

async fn copy_in(client: &Client, sql: &str, data: impl AsRef<[u8]>) -> Result<u64, Error> {
    let mut sink = pin!(client.copy_in(sql).await?);
    // A message may end anywhere in a row.
    for part in data.as_ref().chunks(7) {
        sink.send(Bytes::copy_from_slice(part)).await?;
    }
    sink.finish().await
}

async fn copy_out(client: &Client, sql: &str) -> Vec<u8> {
    client.copy_out(sql).await.unwrap().try_collect::<Vec<_>>().await.unwrap().concat()
}

#[tokio::test]
async fn what_is_copied_out_is_copied_in_the_same() {
    let (served, mut random) = (Served::new(&[]), fastrand::Rng::with_seed(1));
    let columns = "(id INT, a TEXT, b TEXT, n DECIMAL(38, 18) DEFAULT 12345678901234567890.123456789012345678, \
        flag BOOLEAN DEFAULT true, list TEXT[] DEFAULT ['a b', NULL], bytes BYTEA DEFAULT '\\x5c00', at TIMESTAMPTZ DEFAULT now())";
    let client = served.client(&[&format!("CREATE TABLE t {columns}")]).await;
    let parts = ["", "\"", "'", "\\", ",", "|", "\t", "\n", "\r\n", "\\.", "\\N", "none", " ", "é"];
    let mut text =
        || random.usize(..5).checked_sub(1).map(|count| String::from_iter((0..count).filter_map(|_| random.choice(parts))));
    let mut writer = pin!(BinaryCopyInWriter::new(
        client.copy_in("COPY t (id, a, b) FROM STDIN BINARY").await.unwrap(),
        &[Type::INT4, Type::TEXT, Type::TEXT]
    ));
    let written = Vec::from_iter((0..300).map(|id| (id, text(), text())));
    for (id, a, b) in &written {
        writer.as_mut().write(&[id, a, b]).await.unwrap();
    }
    assert_eq!(writer.finish().await.unwrap(), 300);
    let stream = client.copy_out("COPY (SELECT id, a, b FROM t ORDER BY id) TO STDOUT (FORMAT binary)").await.unwrap();
    let read = BinaryCopyOutStream::new(stream, &[Type::INT4, Type::TEXT, Type::TEXT])
        .map_ok(|row| (row.get(0), row.get(1), row.get(2)));
    assert_eq!(read.try_collect::<Vec<(i32, Option<String>, Option<String>)>>().await.unwrap(), written);
    for options in ["", "(DELIMITER '|', HEADER)", "CSV HEADER", "(FORMAT csv, NULL 'none', QUOTE '''', ESCAPE '\\')", "BINARY"] {
        client.batch_execute(&format!("CREATE OR REPLACE TABLE u {columns}")).await.unwrap();
        let data = copy_out(&client, &format!("COPY t TO STDOUT {options}")).await;
        assert_eq!(copy_in(&client, &format!("COPY u FROM STDIN {options}"), data).await.unwrap(), 300, "{options}");
        assert_eq!(rows(&client, "FROM u ORDER BY id").await, rows(&client, "FROM t ORDER BY id").await, "{options}");
    }
}

#[tokio::test]
async fn rows_are_spelt_as_postgresql_spells_them() {
    let served = Served::new(&[]);
    let client = served.client(&["CREATE TABLE t (id INT, name TEXT)"]).await;
    copy_in(&client, "COPY t FROM STDIN", "1\t\\x41\\102\\t\\\\\n2\t\\N\n\\.\n").await.unwrap();
    copy_in(&client, "COPY t FROM STDIN CSV HEADER", "\u{feff}id,name\r\n3,\"\"\r\n\r\n4,\r\n5,\"a,\"\"\r\nb\"").await.unwrap();
    let long = format!("6,\"{}\"", "\"\"a\"\": 1,\n".repeat(20_000));
    let mut sink = pin!(client.copy_in("COPY t FROM STDIN CSV").await.unwrap());
    sink.send(Bytes::from(long)).await.unwrap();
    sink.finish().await.unwrap();
    assert_eq!(rows(&client, "DELETE FROM t WHERE id = 6 RETURNING length(name)").await, ["160000"]);
    let all = async |options: &str| copy_out(&client, &format!("COPY (FROM t ORDER BY id) TO STDOUT {options}")).await;
    assert_eq!(all("").await, b"1\tAB\\t\\\\\n2\t\\N\n3\t\n4\t\\N\n5\ta,\"\\r\\nb\n");
    assert_eq!(all("CSV HEADER").await, b"id,name\n1,AB\t\\\n2,\n3,\"\"\n4,\n5,\"a,\"\"\r\nb\"\n");
}

#[tokio::test]
async fn a_copy_that_fails_or_is_left_adds_no_row_and_holds_up_nobody() {
    let served = Served::new(&[]);
    let (client, other) = (served.client(&["CREATE TABLE t (id INT PRIMARY KEY, name TEXT)"]).await, served.client(&[]).await);
    for (options, data, expected) in [
        ("CSV", &b"1,a\n2\n"[..], "22P04"),
        ("CSV", b"1,a\n2,\"b\n", "22P04"),
        ("CSV", b"1,a\n2,\xff\n", "22021"),
        ("CSV", b"1,a\ntwo,b\n", "22P02"),
        ("CSV", b"1,a\n1,b\n", "23505"),
        ("BINARY", b"1,a\n", "22P04"),
        ("BINARY", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x04\0", "22P04"),
    ] {
        assert_eq!(state(copy_in(&client, &format!("COPY t FROM STDIN {options}"), data).await), expected, "{data:?}");
    }
    let mut unfinished = Box::pin(client.copy_in("COPY t FROM STDIN").await.unwrap());
    unfinished.send(Bytes::from("1\ta\n")).await.unwrap();
    other.batch_execute("INSERT INTO t VALUES (9, 'other')").await.unwrap();
    drop(unfinished);
    client.batch_execute("BEGIN").await.unwrap();
    copy_in(&client, "COPY t FROM STDIN", "2\tb\n").await.unwrap();
    other.batch_execute("INSERT INTO t VALUES (8, 'other')").await.unwrap();
    assert_eq!(rows(&client, "COMMIT; SELECT id FROM t ORDER BY 1").await, ["2", "8", "9"]);
}

/// The rows of the next change without their position, sorted, and that position.
async fn next_change(stream: &mut (impl TryStreamExt<Ok = Bytes, Error = Error> + Unpin)) -> (Vec<String>, String) {
    let mut lines = Vec::new();
    loop {
        let line = String::from_utf8(stream.try_next().await.unwrap().unwrap().into()).unwrap();
        let (position, rest) = line.trim_end().split_once(',').unwrap();
        if rest.starts_with("commit,0") {
            lines.sort();
            return (lines, position.to_owned());
        }
        lines.push(rest.to_owned());
    }
}

#[tokio::test]
async fn a_subscription_gives_the_table_and_then_each_change_and_can_be_resumed() {
    let served = Served::new(&["--lag", "20ms"]);
    let view = "CREATE MATERIALIZED VIEW marts.total AS SELECT sum(n) AS n FROM shop.t";
    let writer = served.client(&["CREATE TABLE shop.t (n INT)", "INSERT INTO shop.t VALUES (1)", view]).await;
    let reader = served.client(&[]).await;
    let subscribe = async |after: &str| -> std::pin::Pin<Box<CopyOutStream>> {
        Box::pin(reader.copy_out(&format!("COPY (SUBSCRIBE Marts.TOTAL {after}) TO STDOUT CSV")).await.unwrap())
    };
    let mut stream = subscribe("").await;
    assert_eq!(next_change(&mut stream).await.0, ["change,1,1", "reset,0,"]);
    writer.batch_execute("INSERT INTO shop.t VALUES (2)").await.unwrap();
    let (lines, position) = next_change(&mut stream).await;
    assert_eq!(lines, ["change,-1,1", "change,1,3"]);
    reader.cancel_token().cancel_query(NoTls).await.unwrap();
    assert_eq!(state(stream.next().await.unwrap()), "57014");
    writer.batch_execute("INSERT INTO shop.t VALUES (4)").await.unwrap();
    let mut stream = subscribe(&format!("AFTER '{position}'")).await;
    assert_eq!(next_change(&mut stream).await.0, ["change,-1,3", "change,1,7"]);
    writer.batch_execute("CREATE OR REPLACE MATERIALIZED VIEW marts.total AS SELECT n, 1 AS one FROM shop.t").await.unwrap();
    assert_eq!(state(stream.next().await.unwrap()), "55000");
    assert_eq!(state(reader.copy_out("COPY (SUBSCRIBE shop.nothing) TO STDOUT").await), "42P01");
}
