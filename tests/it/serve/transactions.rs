//! `BEGIN` and `COMMIT` on the wire. `tests/it/transactions.rs` has what conflicts and what does not.

use super::{Served, rows, state};

const TABLE: [&str; 2] = ["CREATE TABLE a.t (id INT PRIMARY KEY, n INT)", "INSERT INTO a.t VALUES (1, 0)"];

#[tokio::test]
async fn a_transaction_is_one_run_on_one_snapshot_and_holds_up_no_writer() {
    let served = Served::new(&[]);
    let (client, other) = (served.client(&TABLE).await, served.client(&["CREATE TABLE b.t AS SELECT 1 AS n"]).await);
    client.batch_execute("BEGIN; INSERT INTO a.t VALUES (2, 0); CREATE TABLE a.u (id INT)").await.unwrap();
    client.execute("INSERT INTO a.u VALUES ($1)", &[&7]).await.unwrap();
    for sql in ["INSERT INTO a.t VALUES (3, 0)", "UPDATE b.t SET n = 2"] {
        other.batch_execute(sql).await.unwrap();
    }
    assert_eq!(rows(&other, "SELECT id FROM a.t ORDER BY 1").await, ["1", "3"]);
    assert_eq!(rows(&client, "SELECT 'a.u'::regclass; SELECT id FROM a.t WHERE id = 2; COMMIT").await, ["a.u", "2"]);
    assert_eq!(rows(&other, "SELECT count(*) FROM a.t, a.u").await, ["3"]);
    let [history] = served.folder.shell(["history a"]);
    assert_eq!(history["runs"].as_array().unwrap().len(), 4, "{history}");

    assert_eq!(rows(&client, "BEGIN; SELECT count(*) FROM a.t").await, ["3"]);
    other.batch_execute("UPDATE b.t SET n = 3").await.unwrap();
    other.batch_execute("ALTER TABLE b.t ADD extra INT").await.unwrap();
    assert_eq!(client.query_one("FROM b.t", &[]).await.unwrap().len(), 1);
    assert_eq!(rows(&client, "FROM b.t; COMMIT; FROM b.t").await, ["2", "3|NULL"]);
}

#[tokio::test]
async fn a_conflict_is_found_at_the_commit() {
    let served = Served::new(&[]);
    let (client, other) = (served.client(&TABLE).await, served.client(&[]).await);
    client.batch_execute("BEGIN; UPDATE a.t SET n = n + 1").await.unwrap();
    other.batch_execute("UPDATE a.t SET n = n + 10").await.unwrap();
    assert_eq!(state(client.batch_execute("COMMIT").await), "40001");
    assert_eq!(rows(&client, "FROM a.t").await, ["1|10"]);
    other.batch_execute("CREATE TABLE b.t (n INT)").await.unwrap();
    let serializable = |read: &str| format!("BEGIN ISOLATION LEVEL SERIALIZABLE; FROM {read}; UPDATE a.t SET n = n + 1; COMMIT");
    client.batch_execute(&serializable("a.t")).await.unwrap();
    assert_eq!(state(client.batch_execute(&serializable("b.t")).await), "0A000");
    assert_eq!(rows(&client, "FROM a.t; SHOW transaction_isolation").await, ["1|11", "repeatable read"]);
}

#[tokio::test]
async fn what_fails_or_cannot_be_atomic_leaves_nothing() {
    let served = Served::new(&[]);
    let client = served.client(&TABLE).await;
    for (sql, expected) in [
        ("INSERT INTO a.t VALUES (2, 0); INSERT INTO a.t VALUES (1, 0)", "23505"),
        ("INSERT INTO a.t VALUES (2, 0); CREATE TABLE b.t (id INT)", "0A000"),
        ("BEGIN; INSERT INTO a.t VALUES (2, 0); CREATE TABLE b.t (id INT)", "0A000"),
        ("BEGIN READ ONLY; DELETE FROM a.t", "25006"),
        ("BEGIN; SET search_path = a; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s", "0A000"),
    ] {
        assert_eq!(state(client.batch_execute(sql).await), expected, "{sql}");
        if sql.starts_with("BEGIN") {
            assert_eq!(state(client.query("SELECT 1", &[]).await), "25P02");
            client.batch_execute("COMMIT").await.unwrap();
        }
        assert_eq!(rows(&client, "FROM a.t; SHOW TABLES; SHOW search_path").await, ["1|0", "a|t|table", "public"]);
    }
}

#[tokio::test]
async fn a_savepoint_lets_a_transaction_go_on_after_an_error() {
    let served = Served::new(&[]);
    let mut client = served.client(&TABLE).await;
    let mut outer = client.transaction().await.unwrap();
    for (id, is_new) in [(2, true), (1, false), (3, true)] {
        let inner = outer.transaction().await.unwrap();
        inner.batch_execute(&format!("DECLARE c{} CURSOR FOR FROM a.t", id % 2)).await.unwrap();
        assert_eq!(inner.execute("INSERT INTO a.t VALUES ($1, 0)", &[&id]).await.is_ok(), is_new);
        if is_new { inner.commit().await } else { inner.rollback().await }.unwrap();
    }
    outer.commit().await.unwrap();
    assert_eq!(rows(&client, "SELECT id FROM a.t ORDER BY 1").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn an_idle_transaction_is_rolled_back() {
    let served = Served::new(&[]);
    let client = served.client(&TABLE).await;
    client.batch_execute("SET idle_in_transaction_session_timeout = 200; BEGIN; DELETE FROM a.t").await.unwrap();
    super::until(async || client.is_closed()).await;
    assert_eq!(rows(&served.client(&[]).await, "FROM a.t").await, ["1|0"]);
}
