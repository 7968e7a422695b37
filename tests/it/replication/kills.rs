//! Random transactions, while the command is killed and the server restarts.

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use deadpool_postgres::tokio_postgres::{NoTls, connect};
use millpond::{ErrorKind, Strategy};
use tokio::time::sleep;

use super::{Pair, eventually};
use crate::cast::rows;

/// Every transaction keeps each table's sum as it was, but for what it also adds to `ledger` and to `later`.
const TABLES: &str = "
    CREATE TABLE account (id bigint PRIMARY KEY, branch int, balance bigint, note text);
    INSERT INTO account SELECT id, id % 5, 0, (SELECT string_agg(md5(id::text || n), '') FROM generate_series(1, 100 * (id % 2)) n)
    FROM generate_series(1, 400) id;
    CREATE TABLE ledger (branch int, amount bigint); ALTER TABLE ledger REPLICA IDENTITY FULL;
    INSERT INTO ledger SELECT id % 5, 0 FROM generate_series(1, 400) id;
    CREATE TABLE later (id int PRIMARY KEY, total bigint); INSERT INTO later SELECT generate_series(0, 4), 0";
const VIEW: &str = "SELECT a.branch, count(*) AS n, sum(balance) AS balance, max(md5(note)) AS note, min(l.amount) AS amount
    FROM r.account a JOIN (SELECT branch, sum(amount) AS amount FROM r.ledger GROUP BY branch) l ON a.branch = l.branch GROUP BY 1";

fn transaction(rng: &mut fastrand::Rng) -> String {
    let (branch, amount) = (rng.u8(..5), rng.i32(1..9));
    let one = format!("(SELECT id FROM account ORDER BY id OFFSET {} LIMIT 1)", rng.u32(..300));
    let steps = match rng.u8(..40) {
        0 => "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE ledger; TRUNCATE ledger; INSERT INTO ledger TABLE kept".to_owned(),
        1..=3 => "UPDATE account SET balance = balance + 100; ROLLBACK; BEGIN".to_owned(),
        4..=9 => format!("UPDATE account SET id = {}, branch = {branch} WHERE id = {one}", rng.i64(1000..)),
        10..=14 => format!(
            "DELETE FROM account WHERE id = {one} AND balance = 0; INSERT INTO account VALUES ({}, 1, 0)",
            rng.i64(1000..)
        ),
        _ => format!(
            "WITH paid AS (UPDATE account SET balance = balance + {amount} WHERE id = {one} RETURNING 1),
             noted AS (INSERT INTO ledger SELECT {branch}, {amount} FROM paid)
             UPDATE later SET total = total + {amount} * (SELECT count(*) FROM paid) WHERE id = {branch}"
        ),
    };
    // The lock keeps a row from being added to the ledger between its copy and its truncation.
    let lock = if steps.contains("TRUNCATE") { "LOCK ledger;" } else { "" };
    format!("BEGIN; {lock} {steps}; SELECT pg_sleep({}); COMMIT", rng.f64() / 100.0)
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn no_reader_sees_half_a_transaction_and_a_view_ends_equal_to_the_servers_answer() {
    let rounds = std::env::var("MILLPOND_TEST_KILLS").map_or(16, |rounds| rounds.parse().unwrap());
    let pair = Pair::new(TABLES).await;
    let (is_over, states_seen) = (AtomicBool::new(false), AtomicU32::new(0));
    let write = async |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        while !is_over.load(SeqCst) {
            sleep(Duration::from_millis(20)).await;
            let Ok((client, connection)) = connect(&pair.server.url(), NoTls).await else { continue };
            tokio::spawn(connection);
            while !is_over.load(SeqCst) && client.batch_execute(&transaction(&mut rng)).await.is_ok() {
                tokio::task::yield_now().await;
            }
        }
    };
    let read = async {
        let mut last = 0;
        while !is_over.load(SeqCst) {
            sleep(Duration::from_millis(10)).await;
            let sums = |other: &str| format!("SELECT (SELECT sum(balance) FROM r.account), (SELECT {other})");
            for sql in [sums("sum(amount) FROM r.ledger"), sums("sum(total) FROM r.later")] {
                let sums = match pair.catchment.query(&sql).await {
                    Err(error) if error.kind() == ErrorKind::Missing => continue,
                    sums => crate::lake::lines(sums.unwrap()).await.remove(0),
                };
                let [balance, other] = Vec::from_iter(sums.split(' ').map(|sum| sum.parse::<u64>().unwrap()))[..] else {
                    panic!()
                };
                assert!(balance == other && balance >= last, "{sql}: {sums}, after {last}");
                states_seen.fetch_add(u32::from(std::mem::replace(&mut last, balance) < balance), SeqCst);
            }
        }
    };
    let start = |tables: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millpond"));
        command.arg("--root").arg(pair.folder.path()).args([
            "replicate",
            "r",
            &pair.server.url(),
            "--interval",
            "20ms",
            "--table",
        ]);
        Running(command.args(tables).stdout(Stdio::null()).spawn().unwrap())
    };
    let disturb = async {
        let (mut rng, mut incremental) = (fastrand::Rng::with_seed(27), 0);
        for round in 0..rounds {
            let mut replica = start(&["account", "ledger", "later"][..if round < rounds / 2 { 2 } else { 3 }]);
            sleep(Duration::from_millis(rng.u64(..900))).await;
            if round % 4 == 3 {
                // The same process has to get over a restart, and then over a new column.
                let mut seen = states_seen.load(SeqCst);
                for step in 0..3 {
                    eventually("a run arrives", async || states_seen.load(SeqCst) > seen + 1).await;
                    match step {
                        0 => tokio::task::block_in_place(|| pair.server.restart(["fast", "immediate"][round / 4 % 2])),
                        1 => drop(pair.server.sql(&format!("ALTER TABLE account ADD c{round} int DEFAULT {round}")).await),
                        _ => drop(
                            pair.catchment
                                .execute(&format!("CREATE MATERIALIZED VIEW IF NOT EXISTS v.v AS {VIEW}"))
                                .await
                                .unwrap(),
                        ),
                    }
                    seen = states_seen.load(SeqCst);
                }
            }
            assert_eq!(replica.0.try_wait().unwrap(), None);
            drop(replica);
            for report in pair.catchment.refresh().await.unwrap() {
                incremental += report.writes.iter().filter(|write| write.strategy == Some(Strategy::Incremental)).count();
                assert_eq!(rows(&pair.catchment, "FROM v.v").await, rows(&pair.catchment, VIEW).await);
            }
        }
        is_over.store(true, SeqCst);
        assert!(incremental > 0);
    };
    tokio::join!(write(1), write(2), write(3), read, disturb);

    pair.add(&[]).await;
    pair.catchment.refresh().await.unwrap();
    assert_eq!(rows(&pair.catchment, "FROM v.v").await, pair.server.rows(&VIEW.replace(" r.", " ")).await);
    for table in ["account", "ledger", "later"] {
        pair.assert_agree(&format!("SELECT * FROM r.{table}")).await;
    }
    assert_eq!(pair.created().await, ["publication", "slot"]);
}
