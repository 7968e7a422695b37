//! SQL that is run in full.

use millpond::ErrorKind::{Data, Missing, Plan};

use crate::lake::{Lake, lines, refused};

async fn orders() -> Lake {
    let lake = Lake::new().await;
    let rows = "SELECT value AS \"OrderID\", CAST(CASE value WHEN 2 THEN 'NaN' ELSE '1' END AS DOUBLE) AS x FROM range(3)";
    lake.write(rows, |pond, rows| pond.append_table("Orders", rows)).await.unwrap();
    lake
}

#[tokio::test]
async fn a_name_matches_in_any_letter_case() {
    let lake = orders().await;
    let query = "WITH Few AS (SELECT O.orderid AS Id FROM P.ORDERS o JOIN p.orders USING (ORDERID)) SELECT MAX(ID) FROM few";
    assert_eq!(lake.rows(query).await, ["2"]);
    assert_eq!(lake.rows("SELECT max(\"orderid\") FROM p.orders").await, ["2"]);
}

#[tokio::test]
async fn a_bare_from_selects_every_column() {
    assert_eq!(orders().await.rows("FROM (FROM p.orders) LIMIT 1").await, ["0 1.0"]);
}

#[tokio::test]
async fn statistics_do_not_hide_a_nan() {
    assert_eq!(orders().await.rows("SELECT orderid FROM p.orders WHERE x > 5").await, ["2"]);
}

#[tokio::test]
async fn statistics_do_not_hide_a_row_from_a_cast_that_changes_the_order() {
    let lake = Lake::new().await;
    let rows = "VALUES (-1, TIMESTAMP '2030-01-01 01:00:00', '10'), (0, TIMESTAMP '2030-01-01 12:00:00', '5'), (1, TIMESTAMP '2030-01-02 02:00:00', '9')";
    lake.merge("t", &format!("FROM ({rows}) v (id, at, text)")).await;
    for filter in [
        "CAST(at AS TIME) BETWEEN TIME '11:00:00' AND TIME '13:00:00'",
        "TRY_CAST(at AS TIME) > TIME '11:00:00'",
        "CAST(id AS BOOLEAN) IS FALSE",
        "CAST(text AS INT) < 7",
        "-id = 0",
    ] {
        assert_eq!(lake.rows(&format!("SELECT id FROM p.t WHERE {filter}")).await, ["0"], "{filter}");
    }
}

#[tokio::test]
async fn a_query_only_reads() {
    let lake = orders().await;
    let copy = format!("COPY (SELECT 1) TO '{}'", lake.path("copy.csv").display());
    for sql in
        ["DROP TABLE p.orders", "SELECT 1 AS x INTO t", "SET datafusion.execution.batch_size = 1", &copy, "SELECT 1; SELECT 2"]
    {
        assert_eq!(lake.catchment.query(sql).await.unwrap_err().kind(), Plan, "{sql}");
    }
    refused(lake.catchment.query("FROM orders").await, Plan, "name the pond");
    refused(lake.catchment.query("FROM p.nothing").await, Missing, "p.nothing");
}

#[tokio::test]
async fn integer_overflow_is_an_error() {
    let lake = orders().await;
    let rows = lake.catchment.query("SELECT orderid + 9223372036854775807 FROM p.orders").await.unwrap();
    refused(rows.collect().await.map_err(Into::into), Data, "verflow");
}

#[tokio::test]
async fn a_bare_name_finds_a_source_table_that_was_read() {
    let lake = orders().await;
    let run = lake.catchment.transaction("reader", |pond| async move {
        refused(pond.sql("FROM orders").await, Missing, "reader.orders");
        pond.count_table("p.Orders").await?;
        Ok(lines(pond.sql("SELECT count(*) FROM orders").await?).await)
    });
    assert_eq!(run.await.unwrap(), ["3"]);
}

#[tokio::test]
async fn an_append_tables_stamps_are_there_for_sql_that_names_them() {
    let lake = Lake::new().await;
    for id in 1..=3 {
        lake.append("t", &format!("SELECT {id} AS id")).await;
    }
    assert_eq!(lake.rows("FROM p.t ORDER BY '_duckstring_f'").await, ["1", "2", "3"]);
    assert_eq!(lake.rows("SELECT id FROM p.t ORDER BY t._DUCKSTRING_F DESC LIMIT 1").await, ["3"]);
    let stamped = |end| format!("WHERE _duckstring_f = (SELECT {end}(_duckstring_f) FROM p.t)");
    lake.catchment.execute(&format!("DELETE FROM p.t {}", stamped("min"))).await.unwrap();
    lake.catchment.execute(&format!("UPDATE p.t SET id = 9 {}", stamped("max"))).await.unwrap();
    assert_eq!(lake.rows("FROM p.t").await, ["2", "9"]);
}

#[tokio::test]
async fn a_source_that_sql_has_read_goes_by_its_bare_name() {
    let count = |pond: millpond::Pond| async move {
        refused(pond.sql("FROM orders").await, Missing, "q.orders");
        drop(pond.sql("FROM p.orders").await?);
        Ok(pond.sql("FROM orders").await?.count().await?)
    };
    assert_eq!(orders().await.catchment.transaction("q", count).await.unwrap(), 3);
}
