//! Transactions that stay open, and what a statement can be given besides its parameters.

use std::sync::Arc;

use millpond::ErrorKind::{Cancelled, Conflict, Data, Missing, Plan};
use millpond::datafusion::catalog::MemTable;
use millpond::prelude::*;
use millpond::{Strategy, Transaction};

use crate::lake::{Lake, lines, refused};

const ACCOUNTS: &str = "CREATE TABLE p.t (id INT PRIMARY KEY, n INT); INSERT INTO p.t VALUES (1, 10), (2, 20), (3, 30);
    CREATE TABLE p.u (n INT); CREATE TABLE q.t AS SELECT 1 AS n";

/// A statement that fails has told its caller something too.
async fn run(transaction: &Transaction, sql: &str) {
    match sql.starts_with("SELECT") {
        true => drop(transaction.query(sql).await),
        false => drop(transaction.execute(sql).await),
    }
}

#[tokio::test]
async fn only_a_change_to_rows_that_a_transaction_used_is_a_conflict() {
    let insert = "INSERT INTO p.u VALUES (1)";
    for (own, rival, conflicts) in [
        (&["INSERT INTO p.t VALUES (4, 0)"][..], "INSERT INTO p.t VALUES (5, 0)", false),
        (&["INSERT INTO p.t VALUES (4, 0)"], "INSERT INTO p.t VALUES (4, 1)", true),
        (&["UPDATE p.t SET n = n + 1 WHERE id = 1"], "UPDATE p.t SET n = 0 WHERE id = 2", false),
        (&["UPDATE p.t SET n = n + 1 WHERE id = 1"], "UPDATE p.t SET n = 0 WHERE id = 1", true),
        (&["DELETE FROM p.t WHERE n > 25"], "INSERT INTO p.t VALUES (4, 40)", true),
        (&["INSERT INTO p.t VALUES (4, 0) ON CONFLICT DO NOTHING"], "INSERT INTO p.t VALUES (4, 1)", true),
        (&["SELECT n FROM p.t WHERE id = 1", insert], "UPDATE p.t SET n = 0 WHERE id = 2", false),
        (&["SELECT n FROM p.t WHERE id = 1", insert], "UPDATE p.t SET n = 0 WHERE id = 1", true),
        (&[insert, "SELECT count(*) FROM p.t"], "DELETE FROM p.t WHERE id = 1", true),
        (&[insert, "SELECT count(*) FROM p.u"], "DELETE FROM p.t WHERE id = 1", false),
        (&["INSERT INTO p.t VALUES (1, 0)", insert], "DELETE FROM p.t WHERE id = 1", true),
        (&["SELECT * FROM p.later", insert], "CREATE TABLE p.later (n INT)", true),
        (&["SELECT id FROM p.t ORDER BY n", insert], "UPDATE p.t SET n = 25 WHERE id = 1", true),
        (&["SELECT id FROM p.t ORDER BY n", insert], "UPDATE p.t SET n = 15 WHERE id = 1", false),
        (&["SELECT now()", "INSERT INTO p.t VALUES (4, 0) RETURNING now()"], "INSERT INTO p.t VALUES (5, 0)", false),
        (&["SELECT count(*) FROM range(1000000000000000) WHERE value < 0", insert], insert, true),
        (&[insert], "DROP TABLE p.u", true),
        (&["CREATE TABLE r.t (n INT)"], "CREATE TABLE r.t (m INT)", true),
        (&["CREATE TABLE r.t (n INT)"], "CREATE TABLE r.u (m INT)", false),
        (&["SELECT * FROM p.t"], "DELETE FROM p.t", false),
    ] {
        let (lake, serial) = (Lake::new().await, Lake::new().await);
        lake.script(ACCOUNTS).await;
        let transaction = lake.catchment.begin().await.unwrap();
        lake.another().await.execute(rival).await.unwrap();
        for sql in own {
            run(&transaction, sql).await;
        }
        assert_eq!(transaction.commit().await.err().map(|error| error.kind()), conflicts.then_some(Conflict), "{own:?} {rival}");
        serial.script(&format!("{ACCOUNTS}; {rival}")).await;
        for sql in own.iter().filter(|sql| !conflicts && !sql.starts_with("SELECT")) {
            serial.script(sql).await;
        }
        let tables = serial.rows("SELECT table_schema || '.' || table_name FROM information_schema.tables").await;
        for sql in tables.iter().map(|table| format!("FROM {table}")).chain(["SHOW TABLES".to_owned()]) {
            assert_eq!(lake.rows(&sql).await, serial.rows(&sql).await, "{own:?} {rival}");
        }
        lake.catchment.check().await.unwrap();
    }
}

/// Each transaction reads a balance and writes what it makes of that, which a lost update would show.
#[tokio::test]
async fn interleaved_transactions_equal_those_that_commit_run_one_by_one() {
    let (lake, mut random) = (Lake::new().await, fastrand::Rng::with_seed(7));
    lake.script("CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT value AS id, 1 AS n FROM range(8)").await;
    lake.script("CREATE MATERIALIZED VIEW q.total AS SELECT sum(n) AS n FROM p.t").await;
    let (mut model, mut open, mut outcomes) = ([1i64; 8], Vec::new(), [0, 0]);
    while outcomes[0] + outcomes[1] < 60 {
        if open.len() < 2 || open.len() < 4 && random.bool() {
            let (transaction, from, to) = (lake.catchment.begin().await.unwrap(), random.usize(..8), random.usize(..8));
            let read = transaction.query("SELECT n FROM p.t WHERE id = $1").bind(from as i64).await.unwrap();
            let seen = read.to_structs::<(i64,)>().await.unwrap()[0].0;
            transaction.execute("UPDATE p.t SET n = (n + $1) % 1000 WHERE id = $2").bind(seen).bind(to as i64).await.unwrap();
            open.push((transaction, from, to));
            continue;
        }
        let (transaction, from, to) = open.swap_remove(random.usize(..open.len()));
        let outcome = transaction.commit().await;
        outcomes[usize::from(outcome.is_ok())] += 1;
        match outcome {
            Ok(_) => model[to] = (model[to] + model[from]) % 1000,
            Err(error) => assert_eq!((error.kind(), error.sqlstate()), (Conflict, "40001")),
        }
        let stored = lake.catchment.query("SELECT n FROM p.t ORDER BY id").await.unwrap().to_structs::<(i64,)>().await.unwrap();
        assert_eq!(stored, model.map(|n| (n,)));
    }
    assert!(outcomes[0] > 5 && outcomes[1] > 20, "{outcomes:?}");
    assert_eq!(lake.catchment.refresh().await.unwrap()[0].writes[0].strategy, Some(Strategy::Incremental));
    assert_eq!(lake.rows("FROM q.total").await, [model.iter().sum::<i64>().to_string()]);
}

#[tokio::test]
async fn a_transaction_sees_every_pond_as_it_began_and_writes_one() {
    let lake = Lake::new().await;
    lake.script(ACCOUNTS).await;
    let (transaction, files) = (lake.catchment.begin().await.unwrap(), lake.files());
    transaction.execute("INSERT INTO p.u FROM range(100000)").await.unwrap();
    drop(transaction);
    lake.catchment.settled().await;
    assert_eq!(lake.files(), files);
    let transaction = lake.catchment.begin().await.unwrap();
    lake.script("UPDATE q.t SET n = 2; CREATE TABLE r.t (n INT)").await;
    let now = lines(transaction.query("SELECT now()").await.unwrap()).await;
    for _ in 0..2 {
        assert_eq!(lines(transaction.query("FROM q.t").await.unwrap()).await, ["1"]);
        assert_eq!(lines(transaction.query("SELECT now()").await.unwrap()).await, now);
        refused(transaction.query("FROM r.t").await, Missing, "r.t");
        transaction.execute("INSERT INTO p.u VALUES (5)").await.unwrap();
    }
    refused(transaction.execute("DELETE FROM q.t").await, Plan, "one pond");
    refused(transaction.execute("INSERT INTO p.t VALUES (1, 0)").await, Data, "twice");
    assert_eq!(transaction.commit().await.unwrap().writes.len(), 2);
    assert_eq!(lake.rows("FROM p.u").await, ["5", "5"]);
    assert!(lake.catchment.tables().await.unwrap().iter().all(|table| table.reads.is_empty()));
}

#[tokio::test]
async fn a_statement_reads_rows_that_it_is_given_and_a_view_does_not() {
    let lake = Lake::new().await;
    lake.script(ACCOUNTS).await;
    let rows = lake.catchment.query("SELECT 7 AS n").await.unwrap().collect().await.unwrap();
    let given = Arc::new(MemTable::try_new(rows[0].schema(), vec![rows]).unwrap());
    lake.catchment.execute("INSERT INTO u FROM Given").table("given", given.clone()).search_path(["q", "p"]).await.unwrap();
    assert_eq!(lake.rows("FROM p.u").await, ["7"]);
    refused(lake.catchment.execute("CREATE VIEW p.v AS FROM given").table("given", given).await, Missing, "given");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_statement_that_is_cancelled_has_changed_nothing() {
    let (lake, mut done) = (Lake::new().await, 0);
    lake.script("CREATE TABLE p.t (n INT)").await;
    for turns in 0..60 {
        let stop = tokio::time::sleep(std::time::Duration::from_micros(turns * 500));
        match lake.catchment.execute("INSERT INTO p.t VALUES (1)").until(stop).await {
            Ok(_) => done += 1,
            Err(error) => assert_eq!(error.kind(), Cancelled),
        }
    }
    let endless = lake.catchment.execute("INSERT INTO p.t SELECT 1 FROM range(1000000000000000) WHERE value < 0");
    refused(endless.until(async {}).await, Cancelled, "cancelled");
    lake.catchment.settled().await;
    assert_eq!(lake.rows("SELECT count(*) FROM p.t").await, [done.to_string()]);
}
