//! `CREATE TABLE` with columns and constraints, `ALTER TABLE`, and the statements that describe.

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::prelude::*;

use crate::lake::{Lake, lines, refused};

const ACCOUNT: &str = "CREATE TABLE p.account (id BIGINT PRIMARY KEY, \"Owner\" VARCHAR(20) NOT NULL, email TEXT UNIQUE,
    balance DECIMAL(9, 2) DEFAULT - -1.5 NOT NULL CHECK (balance >= -- no debts
    0), opened TIMESTAMPTZ DEFAULT now(), token TEXT DEFAULT uuid(), CONSTRAINT named CHECK (email <> \"Owner\"))";

#[tokio::test]
async fn every_kind_of_write_meets_a_tables_constraints() {
    let mut lake = Lake::new().await;
    lake.script(&format!("{ACCOUNT}; INSERT INTO p.account (id, owner) VALUES (1, 'ann'), (2, 'bo')")).await;
    lake.reopen().await;
    let filled = "SELECT min(balance), count(DISTINCT opened), count(DISTINCT token) FROM p.account";
    assert_eq!(lake.rows(filled).await, ["1.50 1 2"]);
    lake.script("UPDATE p.account SET email = 'a@x' WHERE id = 1").await;
    for (sql, words) in [
        ("INSERT INTO p.account (id) VALUES (3)", "Owner NOT NULL"),
        ("INSERT INTO p.account (owner) VALUES ('cy')", "id NOT NULL"),
        ("INSERT INTO p.account DEFAULT VALUES", "NOT NULL"),
        ("INSERT INTO p.account (id, owner) VALUES (1, 'cy')", "key"),
        ("INSERT INTO p.account (id, owner, email) VALUES (3, 'cy', 'a@x')", "UNIQUE (email)"),
        ("UPDATE p.account SET email = 'same'", "UNIQUE (email)"),
        ("UPDATE p.account SET balance = balance - 2", "account_check"),
        ("UPDATE p.account SET balance = NULL WHERE id = 2", "balance NOT NULL"),
        ("UPDATE p.account SET email = owner", "named"),
    ] {
        refused(lake.execute(sql).await, Data, words);
    }
    let overdrawn = "SELECT * REPLACE (-1 AS balance) FROM account";
    refused(lake.write(overdrawn, |pond, rows| pond.upsert("account", rows)).await, Data, "CHECK (balance >=");
    refused(lake.write(overdrawn, |pond, rows| pond.write_table("account", rows)).await, Data, "CHECK (balance >=");
    assert_eq!(lake.rows("SELECT id, email, balance FROM p.account").await, ["1 a@x 1.50", "2 NULL 1.50"]);
}

#[tokio::test]
async fn a_mistake_in_a_definition_creates_nothing() {
    let lake = Lake::new().await;
    for (columns, words) in [
        ("(a INT, A TEXT)", "already"),
        ("(a INT PRIMARY KEY, b INT PRIMARY KEY)", "key already"),
        ("(a INT, PRIMARY KEY (b))", "no column b"),
        ("(a INT CHECK (b > 0))", "b"),
        ("(a DATE CHECK (a < current_date))", "has to be deterministic"),
        ("(a INT, b INT DEFAULT a)", "a"),
        ("(a INT REFERENCES other (a))", "foreign key"),
        ("(a INT COLLATE x)", "COLLATE"),
        ("(a INT) WITH (fillfactor = 70)", "WITH"),
        ("(a INT) AS SELECT 1", "INSERT"),
        ("(a NOTYPE)", "NOTYPE"),
    ] {
        refused(lake.execute(&format!("CREATE TABLE p.t {columns}")).await, Plan, words);
    }
    refused(lake.execute("CREATE TABLE p.t (a INT DEFAULT 'x')").await, Data, "default of a");
    refused(lake.catchment.execute("CREATE TABLE p.t (a INT DEFAULT $1)").bind(1).await, Plan, "parameter");
    assert!(lake.catchment.tables().await.unwrap().is_empty());
    lake.script("CREATE TABLE p.t (a INT NOT NULL); CREATE TABLE IF NOT EXISTS p.T (b INT); CREATE OR REPLACE TABLE p.t (c TEXT, a BIGINT)").await;
    lake.script("INSERT INTO p.t (c) VALUES ('x'), ('x')").await;
    assert_eq!(
        (lake.rows("FROM p.t").await.len(), lake.columns("t").await),
        (2, vec!["c Utf8".to_owned(), "a Int64".to_owned()])
    );
}

#[tokio::test]
async fn a_table_is_altered_with_its_rows_and_constraints() {
    let mut lake = Lake::new().await;
    lake.script("CREATE TABLE p.t (id INT, n SMALLINT CHECK (n > 0 AND t_n <> 'n'), t_n TEXT); INSERT INTO p.t VALUES (1, 5, 'x'), (2, 5, NULL)").await;
    for (change, kind, words) in [
        ("ADD COLUMN m INT NOT NULL", Data, "m NOT NULL"),
        ("ADD UNIQUE (n)", Data, "UNIQUE"),
        ("ADD PRIMARY KEY (n)", Data, "key"),
        ("ALTER t_n SET NOT NULL", Data, "t_n"),
        ("ADD m INT, ADD CHECK (id > 1)", Data, "id > 1"),
        ("ALTER id TYPE SMALLINT", Plan, "widened"),
        ("RENAME id TO N", Plan, "already"),
        ("DROP COLUMN m", Plan, "no column m"),
        ("DROP id, DROP n, DROP t_n", Plan, "at least one column"),
    ] {
        refused(lake.execute(&format!("ALTER TABLE p.t {change}")).await, kind, words);
    }
    assert_eq!(lake.rows("FROM p.t").await, ["1 5 x", "2 5 NULL"]);
    lake.script(
        "ALTER TABLE p.t ADD COLUMN m INT DEFAULT 7 NOT NULL, ADD COLUMN IF NOT EXISTS n TEXT, ALTER n TYPE BIGINT, ADD PRIMARY KEY (id);
        ALTER TABLE p.t RENAME COLUMN n TO \"a b\"; ALTER TABLE p.t RENAME TO u; ALTER TABLE IF EXISTS p.t DROP m;
        INSERT INTO p.u (id, \"a b\") VALUES (3, 5000000000)",
    )
    .await;
    lake.reopen().await;
    assert_eq!(lake.rows("FROM p.u").await, ["1 5 x 7", "2 5 NULL 7", "3 5000000000 NULL 7"]);
    refused(lake.catchment.query("FROM p.t").await, Missing, "p.t");
    refused(lake.execute("UPDATE p.u SET \"a b\" = 0").await, Data, "CHECK (\"a b\" > 0 AND t_n <> 'n')");
    refused(lake.execute("ALTER TABLE p.u DROP id").await, Plan, "key");
    lake.script(
        "ALTER TABLE p.u DROP t_n, ALTER m DROP NOT NULL, ALTER m DROP DEFAULT; INSERT INTO p.u (id, \"a b\") VALUES (4, 0)",
    )
    .await;
    // A column that comes back has none of its old values.
    lake.script("ALTER TABLE p.u ADD t_n TEXT").await;
    assert_eq!(lake.rows("FROM p.u WHERE id IN (1, 4)").await, ["1 5 7 NULL", "4 0 NULL NULL"]);
    lake.catchment.check().await.unwrap();
}

#[tokio::test]
async fn a_statement_that_fails_leaves_its_transaction_as_it_was() {
    let lake = Lake::new().await;
    lake.script("CREATE TABLE p.t (a INT); INSERT INTO p.t VALUES (1); CREATE VIEW p.v AS SELECT a FROM t").await;
    let migrate = |pond: Pond| async move {
        refused(pond.execute("CREATE OR REPLACE TABLE t (b INT)").await, Plan, "p.v");
        refused(pond.execute("ALTER TABLE t RENAME TO u").await, Plan, "p.v");
        pond.execute("INSERT INTO t VALUES (2)").await?;
        pond.execute("ALTER TABLE t ADD b INT DEFAULT 3").await?;
        pond.execute("UPDATE t SET b = 4 WHERE a = 2").await?;
        Ok(lines(pond.query("SHOW TABLES").await?).await)
    };
    assert_eq!(lake.catchment.transaction("p", migrate).await.unwrap(), ["p t table", "p v view"]);
    assert_eq!(lake.rows("FROM p.t").await, ["1 3", "2 4"]);
    lake.catchment.check().await.unwrap();
}

#[tokio::test]
async fn tables_views_and_plans_are_described() {
    let lake = Lake::new().await;
    lake.script(
        "CREATE TABLE p.t (id INT PRIMARY KEY, code TEXT UNIQUE DEFAULT 'x', n INT CHECK (n > 0)); CREATE VIEW p.v (k) AS SELECT id FROM t;
        CREATE MATERIALIZED VIEW q.m AS SELECT n, count(*) AS c FROM p.t GROUP BY n; INSERT INTO p.t VALUES (1, 'a', 1)",
    )
    .await;
    let table = ["code TEXT YES UNI 'x'", "id INTEGER NO PRI NULL", "n INTEGER YES NULL NULL"];
    for sql in ["DESCRIBE p.t", "desc table P.T;", "SHOW COLUMNS FROM p.t"] {
        assert_eq!(lake.rows(sql).await, table);
    }
    assert_eq!(lake.returned("DESCRIBE p.t").await, table);
    for (sql, expected) in [
        ("DESCRIBE p.v", &["k INTEGER YES NULL NULL"][..]),
        ("DESCRIBE FROM p.v WHERE k > 0", &["k INTEGER YES NULL NULL"]),
        ("SHOW TABLES", &["p t table", "p v view", "q m materialized view"]),
        ("SHOW TABLES FROM Q", &["q m materialized view"]),
        ("SELECT schema_name FROM information_schema.schemata", &["p", "q"]),
        ("SELECT table_name, table_type FROM INFORMATION_SCHEMA.TABLES", &["m MATERIALIZED VIEW", "t BASE TABLE", "v VIEW"]),
        ("SELECT view_definition FROM information_schema.views WHERE NOT is_materialized", &["SELECT id FROM t"]),
        (
            "SELECT table_name, column_name, is_nullable FROM information_schema.columns WHERE ordinal_position = 1",
            &["m n YES", "t id NO", "v k YES"],
        ),
        (
            "SELECT constraint_type, column_name FROM information_schema.table_constraints AS c
            LEFT JOIN information_schema.key_column_usage USING (constraint_name) WHERE c.table_name = 't'",
            &["CHECK NULL", "PRIMARY KEY id", "UNIQUE code"],
        ),
        ("SELECT check_clause FROM information_schema.check_constraints", &["n > 0"]),
    ] {
        assert_eq!(lake.rows(sql).await, expected, "{sql}");
    }
    for (sql, words) in [
        ("EXPLAIN SELECT n FROM p.t", "DataSourceExec"),
        ("EXPLAIN ANALYZE SELECT n + 1 FROM p.t", "output_rows=1"),
        ("EXPLAIN ANALYZE DELETE FROM p.t", "Delete from p.t"),
        ("EXPLAIN REFRESH MATERIALIZED VIEW q.m", "Aggregate"),
        ("EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW q.m", "m: incremental, 1 added"),
        ("EXPLAIN CREATE MATERIALIZED VIEW q.other AS SELECT max(k) FROM p.v", "Aggregate"),
    ] {
        let plan = lake.rows(sql).await.join("\n");
        assert!(plan.contains(words), "{sql}: {plan}");
    }
    assert_eq!((lake.rows("FROM p.t").await.len(), lake.rows("FROM q.m").await.len()), (1, 0));
    refused(lake.catchment.query("DESCRIBE p.none").await, Missing, "p.none");
}
