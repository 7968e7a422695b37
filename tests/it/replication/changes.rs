//! Each kind of change, and whether it comes through the log or takes a copy.

use millpond::{Catchment, Strategy};

use super::{Pair, eventually};
use crate::cast::rows;
use crate::cluster::Cluster;

const NONE: [&str; 0] = [];

/// Text that does not compress, so the server keeps it out of line.
fn long(seed: &str, pieces: u32) -> String {
    format!("(SELECT string_agg(md5({seed}::text || n), '') FROM generate_series(1, {pieces}) n)")
}

/// Refreshes `v.v`, which has to come from the changes, and to equal the server's answer.
async fn assert_follows(pair: &Pair, query: &str) {
    let reports = pair.catchment.refresh().await.unwrap();
    assert_eq!(reports[0].writes[0].strategy, Some(Strategy::Incremental), "{}", reports[0]);
    assert_eq!(rows(&pair.catchment, "FROM v.v").await, pair.server.rows(&query.replace(" r.", " ")).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn keys_long_values_bags_and_truncation_come_through_the_log() {
    let pair = Pair::new(&format!(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int, body text);
         CREATE TABLE whole (id int PRIMARY KEY, n int, body text); ALTER TABLE whole REPLICA IDENTITY FULL;
         CREATE TABLE bag (id int, n int, body text); ALTER TABLE bag REPLICA IDENTITY FULL;
         CREATE TABLE indexed (n int, id int NOT NULL, body text); CREATE UNIQUE INDEX i ON indexed (id) INCLUDE (n);
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX i;
         CREATE TABLE long_key (body text PRIMARY KEY, n int); INSERT INTO long_key VALUES ({}, 0);
         CREATE TABLE heir () INHERITS (keyed); INSERT INTO heir VALUES (99, 0, '')",
        long("0", 75)
    ))
    .await;
    let tables = ["keyed", "whole", "bag", "indexed"];
    for table in tables {
        pair.server
            .sql(&format!("INSERT INTO {table} (id, n, body) SELECT id, 0, {} FROM generate_series(1, 5) id", long("id", 200)))
            .await;
    }
    assert_eq!(pair.add(&[&tables[..], &["long_key"]].concat()).await.added, 21);
    let insert = format!("INSERT INTO T (id, n, body) VALUES (7, 0, {})", long("7", 200));
    for steps in [
        "UPDATE ONLY T SET n = n + 1",
        "UPDATE ONLY T SET id = 6 WHERE id = 1; UPDATE ONLY T SET id = 1 WHERE id = 2; UPDATE ONLY T SET id = 2, n = 9 WHERE id = 6",
        &format!("{insert}; UPDATE ONLY T SET id = 8 WHERE id = 7; {insert}; UPDATE ONLY T SET body = NULL WHERE id = 3"),
        "DELETE FROM ONLY T WHERE id = 4; INSERT INTO T (id) VALUES (4); SAVEPOINT s; DELETE FROM ONLY T; ROLLBACK TO s",
        &format!("UPDATE ONLY T SET n = 3; TRUNCATE ONLY T; {insert}; UPDATE ONLY T SET n = 4"),
    ] {
        let each = tables.map(|table| steps.replace(" T ", &format!(" {table} ")).replace(" T;", &format!(" {table};")));
        assert_eq!(pair.after(&[&format!("BEGIN; {}; UPDATE long_key SET n = n + 1; COMMIT", each.join("; "))]).await, NONE);
        for table in tables {
            let columns = "SELECT id, n, md5(body) FROM";
            let ours = rows(&pair.catchment, &format!("{columns} r.{table}")).await;
            assert_eq!(ours, pair.server.rows(&format!("{columns} ONLY {table}")).await, "{table}: {steps}");
        }
        pair.assert_agree("SELECT md5(body), n FROM r.long_key").await;
    }
    let twins = "INSERT INTO bag VALUES (1, 1), (1, 1), (1, 1)";
    assert_eq!(pair.after(&[twins, "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE id = 1)"]).await, NONE);
    pair.assert_agree("SELECT id, n FROM r.bag").await;
    assert!(pair.add(&[]).await.is_idle());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn what_the_log_does_not_carry_is_copied_and_other_views_go_on() {
    const VIEW: &str = "SELECT id % 2 AS parity, sum(n) AS n FROM r.t GROUP BY 1";
    let pair = Pair::new(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (id int PRIMARY KEY, n int, m mood);
         INSERT INTO t SELECT id, id, 'sad' FROM generate_series(1, 200) id; CREATE TABLE other (id int PRIMARY KEY)",
    )
    .await;
    pair.add(&["t", "other"]).await;
    pair.catchment.execute(&format!("CREATE MATERIALIZED VIEW v.v AS {VIEW}")).await.unwrap();
    let publication = pair.server.rows("SELECT pubname FROM pg_publication").await.remove(0);
    for (statement, is_copied) in [
        ("VACUUM FULL t", false),
        ("ALTER TABLE t ADD c text DEFAULT 'it''s'", true),
        ("ALTER TABLE t ADD d int DEFAULT (random() * 100)", true),
        ("ALTER TABLE t ALTER d TYPE int USING d + 1", true),
        ("ALTER TABLE t DROP d, ADD d int", true),
        ("ALTER TABLE t ADD e int; UPDATE t SET e = 1, n = 0 WHERE id = 3; ALTER TABLE t DROP e", true),
        ("ALTER TABLE t RENAME d TO f", true),
        ("ALTER TABLE t DROP c", true),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", true),
        (
            &format!(
                "ALTER PUBLICATION {publication} DROP TABLE t; DELETE FROM t WHERE id = 9; ALTER PUBLICATION {publication} ADD TABLE t"
            ),
            true,
        ),
        (
            "ALTER TYPE mood RENAME VALUE 'glad' TO 'g'; UPDATE t SET m = 'g' WHERE id = 5; ALTER TYPE mood RENAME VALUE 'g' TO 'glad'",
            true,
        ),
        (
            "ALTER TYPE mood ADD VALUE 'clam'; COMMIT; UPDATE t SET m = 'clam' WHERE id = 6; COMMIT; ALTER TYPE mood RENAME VALUE 'clam' TO 'calm'",
            true,
        ),
        ("CREATE TYPE tone AS ENUM ('low'); CREATE TYPE pair AS (a tone[]); ALTER TABLE t ADD p pair DEFAULT '({low})'", true),
        ("ALTER TYPE pair ADD ATTRIBUTE b int", true),
        ("ALTER TYPE tone RENAME VALUE 'low' TO 'deep'", true),
        ("ALTER TABLE t ALTER n SET NOT NULL; CREATE INDEX ON t (n)", false),
        ("CREATE TABLE u AS TABLE t; ALTER TABLE u ADD PRIMARY KEY (id); DROP TABLE t; ALTER TABLE u RENAME TO t", true),
    ] {
        let write = "UPDATE t SET n = n + 1 WHERE id = 1; INSERT INTO other SELECT count(*) FROM other";
        assert_eq!(pair.after(&[write, statement, write]).await, Vec::from_iter(is_copied.then_some("t")), "{statement}");
        pair.assert_agree("SELECT * FROM r.t").await;
        pair.assert_agree("SELECT * FROM r.other").await;
        assert_follows(&pair, VIEW).await;
    }
    for statement in ["ALTER TABLE t ALTER n TYPE bigint", "ALTER TABLE t DROP CONSTRAINT u_pkey, ADD PRIMARY KEY (n, id)"] {
        assert_eq!(pair.after(&[statement, "UPDATE t SET n = 0 WHERE id = 2"]).await, ["t"]);
        assert_eq!(pair.after(&["UPDATE t SET n = 1 WHERE id = 2"]).await, NONE);
        pair.assert_agree("SELECT * FROM r.t").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_partitioned_table_is_one_table_whatever_happens_to_its_partitions() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high (n int, id int PRIMARY KEY);
         INSERT INTO low VALUES (1, 1), (2, 2), (3, 3); INSERT INTO high VALUES (1, 11)",
    )
    .await;
    pair.add(&["t"]).await;
    for (statement, is_copied) in [
        ("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)", true),
        ("UPDATE t SET id = 12 WHERE id = 2; UPDATE high SET n = 5; DELETE FROM low WHERE id = 3", false),
        (
            "ALTER TABLE t DETACH PARTITION low; INSERT INTO low VALUES (4, 4); ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
            true,
        ),
        ("CREATE TABLE brief PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21, 0); DROP TABLE brief", true),
        ("TRUNCATE low", true),
        ("DROP TABLE high", true),
    ] {
        assert_eq!(pair.after(&[statement]).await.len(), usize::from(is_copied), "{statement}");
        pair.assert_agree("SELECT * FROM r.t").await;
    }
    crate::lake::refused(pair.request(&["low"]).catch_up().await, millpond::ErrorKind::Plan, "the same rows");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_transaction_larger_than_the_memory_limit_is_one_run() {
    let tables =
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); CREATE TABLE bag (LIKE t); ALTER TABLE bag REPLICA IDENTITY FULL";
    let pair = Pair::with(Catchment::builder().memory_limit(8 << 20), Cluster::new(), tables).await;
    pair.add(&["t", "bag"]).await;
    let fill =
        format!("INSERT INTO t SELECT id, 0, {} FROM generate_series(1, 2500) id; INSERT INTO bag TABLE t", long("id", 150));
    // The second is small in the log, but the rows that it names are not.
    for statement in
        [&*fill, "UPDATE t SET id = -id, n = 1; DELETE FROM t WHERE id % 7 = 0; UPDATE bag SET n = 2 WHERE id % 2 = 0"]
    {
        let runs = pair.catchment.history("r", 9).await.unwrap().len();
        assert_eq!(pair.after(&[statement]).await, NONE);
        assert_eq!(pair.catchment.history("r", 9).await.unwrap().len(), runs + 1);
        pair.assert_agree("SELECT id, n, md5(body) FROM r.t").await;
        pair.assert_agree("SELECT id, n, md5(body) FROM r.bag").await;
    }
    assert_eq!(pair.request(&[]).new_snapshot().catch_up().await.unwrap().added, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn an_idle_slot_lets_go_of_the_log_and_publishes_nothing() {
    let pair = Pair::new("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE busy (id int)").await;
    pair.add(&["t"]).await;
    let (runs, following) = (pair.catchment.history("r", 9).await.unwrap().len(), tokio::spawn(pair.request(&[]).follow(drop)));
    pair.server.sql("INSERT INTO busy SELECT generate_series(1, 10000)").await;
    let end = pair.server.rows("SELECT pg_current_wal_lsn()").await.remove(0);
    let has_passed = format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots");
    eventually("the slot advances", async || pair.server.rows(&has_passed).await == ["t"]).await;
    following.abort();
    // It would refuse if the slot were past what the pond has recorded.
    assert!(pair.add(&[]).await.is_idle());
    assert_eq!(pair.catchment.history("r", 9).await.unwrap().len(), runs);
}
