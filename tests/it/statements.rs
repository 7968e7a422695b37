//! `execute`, and bound parameters.

use millpond::ErrorKind::{Contract, Data, Limit, Missing, Plan};
use millpond::datafusion::common::ScalarValue;
use millpond::prelude::*;
use millpond::{PondCode, Write};

use crate::cast::{deployed, ran, rows, writes};
use crate::delta;
use crate::lake::{Lake, lines, refused};
use crate::stores::execute;

const NASTY: &str = "x'); DROP TABLE p.t; -- \"$1\" ?";

async fn effect(lake: &Lake, sql: &str) -> (u64, u64) {
    let write = lake.catchment.execute(sql).await.unwrap().writes.remove(0);
    (write.added, write.retracted)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_table_takes_each_statement_as_a_difference() {
    let kinds: [fn(&Pond, Rows) -> Write; 6] = [
        |pond, rows| pond.merge_table("t", rows).pk("id"),
        |pond, rows| pond.merge_table("t", rows).pk("id").copy_on_write(),
        |pond, rows| pond.merge_table("t", rows).keyless(),
        |pond, rows| pond.append_table("t", rows),
        |pond, rows| pond.append_table("t", rows).pk("id"),
        |pond, rows| pond.write_table("t", rows),
    ];
    for kind in kinds {
        let (lake, sums) = (Lake::new().await, "SELECT n, sum(id) AS ids FROM p.t GROUP BY n");
        let view = |pond: &Pond| pond.trickle_sql(sums).p(1.0).merge("v");
        lake.write("SELECT value AS id, 0 AS n FROM range(4)", |pond, rows| kind(pond, rows.into())).await.unwrap();
        lake.check(view, "first_run", sums).await;
        let (before, first) = (lake.info("t").await, lake.rows("FROM p.t").await);
        for (sql, expected) in [
            ("INSERT INTO p.t VALUES (4, 1), (5, 1)", (2, 0)),
            ("insert into P.T (ID) select max(id) + 1 from t", (1, 0)),
            ("UPDATE p.t AS own SET n = 1 WHERE own.id IN (SELECT id FROM t WHERE id > 2)", (2, 2)),
            ("UPDATE p.t SET id = id + 1 WHERE id > 3", (1, 1)),
            ("DELETE FROM p.t WHERE id < 2", (0, 2)),
        ] {
            assert_eq!(effect(&lake, sql).await, expected, "{sql}");
            lake.check(view, "incremental", sums).await;
        }
        assert_eq!(lake.rows("FROM p.t").await, ["2 0", "3 1", "5 1", "6 1", "7 1"]);
        assert_eq!(lake.catchment.execute("UPDATE p.t SET n = n").await.unwrap().run, None);

        lake.catchment.restore("p", 2).await.unwrap();
        let after = lake.info("t").await;
        assert_eq!((lake.rows("FROM p.t").await, delta::rows(&lake, "t").await.len()), (first, 4));
        assert_eq!((after.kind, after.pk, after.location), (before.kind, before.pk, before.location));
        lake.check(view, "output_modified", sums).await;
    }
}

#[tokio::test]
async fn an_update_keeps_count_of_equal_rows() {
    let lake = Lake::new().await;
    execute(&lake.catchment, "CREATE TABLE p.t AS FROM (VALUES (1), (2), (2)) AS t(n)").await;
    assert_eq!(effect(&lake, "UPDATE p.t SET n = n + 1").await, (2, 2));
    assert_eq!(lake.rows("FROM p.t").await, ["2", "3", "3"]);
}

#[tokio::test]
async fn text_is_read_as_the_type_of_its_column_and_a_mistake_changes_nothing() {
    let lake = Lake::new().await;
    let create =
        "CREATE TABLE p.t (PRIMARY KEY (ID)) AS SELECT 1 AS id, TIMESTAMP '2024-01-01' AS at, 1.5::DECIMAL(5, 2) AS price";
    execute(&lake.catchment, create).await;
    execute(&lake.catchment, "INSERT INTO p.t VALUES (2, '2024-02-03 04:05:06', 1.1)").await;
    for (sql, kind, words) in [
        ("INSERT INTO p.t (id) VALUES (1)", Data, "(id) = (1)"),
        ("UPDATE p.t SET id = 1", Data, "(id) = (1)"),
        ("INSERT INTO p.t (id, at) VALUES (3, 'soon')", Data, "column at"),
        ("UPDATE p.t SET price = price + 999", Data, "column price"),
        ("INSERT INTO p.t VALUES (3)", Plan, "1 values, for 3 columns"),
        ("UPDATE p.t SET nothing = 1", Plan, "no column nothing"),
        ("UPDATE p.t SET id = 1, ID = 2", Plan, "twice"),
        ("INSERT OR IGNORE INTO p.t (id) VALUES (1)", Plan, "form INSERT INTO"),
        ("DELETE FROM p.t LIMIT 1", Plan, "form DELETE FROM"),
        ("UPDATE p.t SET id = 9 LIMIT 1", Plan, "form UPDATE"),
        ("CREATE TABLE p.u", Plan, "columns, or AS and a query"),
        ("CREATE TABLE p.T AS SELECT 1 AS id", Plan, "OR REPLACE"),
        ("GRANT SELECT ON p.t TO public", Plan, "GRANT is not supported"),
        ("DELETE FROM p.t; DROP TABLE p.t", Plan, "exactly one"),
        ("DELETE FROM t", Plan, "name the pond"),
        ("DELETE FROM p.t__changelog", Plan, "reserved"),
        ("DROP TABLE p.nothing", Missing, "p.nothing"),
    ] {
        refused(lake.catchment.execute(sql).await, kind, words);
    }
    for sql in ["DROP TABLE IF EXISTS p.nothing", "CREATE TABLE IF NOT EXISTS p.t AS SELECT 1"] {
        assert_eq!(lake.catchment.execute(sql).await.unwrap().run, None);
    }
    assert_eq!(lake.rows("FROM p.t").await, ["1 2024-01-01T00:00:00 1.50", "2 2024-02-03T04:05:06 1.10"]);
    refused(
        lake.catchment.transaction("q", |pond| async move { pond.execute("DELETE FROM p.t").await }).await,
        Plan,
        "only its own",
    );
    assert_eq!(effect(&lake, "DROP TABLE p.t").await, (0, 2));
    assert_eq!(lake.catchment.tables().await.unwrap(), []);
}

#[tokio::test]
async fn a_promised_table_can_be_replaced_but_not_dropped() {
    let catchment = deployed([PondCode::new("p", "1.0.0").with_ripple(writes("t", "SELECT 1 AS n"))]).await;
    ran(&catchment, "p").await;
    refused(catchment.execute("DROP TABLE p.t").await, Contract, "the table t is gone");
    let replace = |pond: Pond| async move {
        pond.execute("DROP TABLE t").await?;
        pond.execute("CREATE TABLE t AS SELECT 2 AS n").await
    };
    catchment.transaction("p", replace).await.unwrap();
    assert_eq!(rows(&catchment, "FROM p.t").await, ["2"]);
}

#[tokio::test]
async fn a_parameter_is_never_read_as_sql() {
    let catchment = Catchment::in_memory();
    let create = catchment.execute("CREATE TABLE $1.$2 AS SELECT 1 AS id, $3 AS $4");
    create.bind_identifier("p").bind_identifier("my.table").bind(NASTY).bind_identifier(NASTY).await.unwrap();
    let insert = catchment.execute("INSERT INTO p.\"my.table\" VALUES (?, ?), (?, '?')");
    insert.bind(2).bind(None::<&str>).bind(3).await.unwrap();
    let run = catchment.transaction("p", |pond| async move {
        let query = pond.query("SELECT $1 FROM $2 WHERE $3 = $4 OR id = $5 + 1 /* $6 */");
        Ok(lines(
            query.bind_identifiers(["id", NASTY]).bind_identifier("my.table").bind_identifier(NASTY).bind(NASTY).bind(2).await?,
        )
        .await)
    });
    assert_eq!(run.await.unwrap(), [format!("1 {NASTY}"), "3 ?".to_owned()]);
    refused(catchment.execute("CREATE TABLE p.$1 AS SELECT 1").bind_identifier("../out").await, Plan, "cannot name a table");
    refused(catchment.execute("DROP TABLE p.$1").bind_identifier("`my.table`").await, Plan, "cannot name a table");
}

#[tokio::test]
async fn a_clause_is_never_ignored() {
    let catchment = Catchment::in_memory();
    catchment.execute("CREATE TABLE p.t AS SELECT 1 AS n").await.unwrap();
    for (sql, words) in [
        ("DELETE FROM p.t TABLESAMPLE (1 PERCENT)", "TABLESAMPLE"),
        ("UPDATE p.t PARTITION (old) SET n = 2", "PARTITION"),
        ("INSERT INTO p.t SELECT n FROM p.t PREWHERE n = 0", "PREWHERE"),
        ("INSERT INTO p.t SELECT n FROM p.t FOR UPDATE", "not supported"),
        ("DROP TEMPORARY TABLE p.t", "found: TEMPORARY"),
    ] {
        refused(catchment.execute(sql).await, Plan, words);
    }
    refused(catchment.query("FROM (FROM p.t) AS t TABLESAMPLE (1 PERCENT)").await, Plan, "TABLESAMPLE");
    assert_eq!(rows(&catchment, "FROM p.t").await, ["1"]);
}

#[tokio::test]
async fn values_and_lists_stand_wherever_literals_do() {
    let catchment = Catchment::in_memory();
    for (condition, list, expected) in [
        ("IN", vec![1, 7], vec!["1"]),
        ("NOT IN", vec![1], vec!["0", "2"]),
        ("IN", vec![], vec![]),
        ("NOT IN", vec![], vec!["0", "1", "2"]),
    ] {
        let query = catchment.query(&format!("SELECT value FROM range($2) WHERE value {condition} ($1) LIMIT $2"));
        assert_eq!(lines(query.bind_list(list).bind(3).await.unwrap()).await, expected, "{condition}");
    }
    let typed = catchment.query("SELECT $1 + 1, $2, $3 IS NULL").bind(ScalarValue::Decimal128(Some(150), 5, 2)).bind(f64::NAN);
    assert_eq!(lines(typed.bind(ScalarValue::Null).await.unwrap()).await, ["2.50 NaN true"]);
    assert_eq!(lines(catchment.query("SELECT 9999 IN ($1)").bind_list(0..10_000).await.unwrap()).await, ["true"]);
    refused(catchment.query("SELECT 1 IN ($1)").bind_list(0..10_001).await, Limit, "10000 bound values");
    refused(catchment.query("SELECT $1, $2").bind(1).await, Plan, "nothing is bound to $2");
    refused(catchment.query("SELECT $2").bind(1).bind(2).await, Plan, "has no $1");
}
