//! An application's store: reads by key, small transactions and fresh views, beside SQLite in WAL mode with full syncs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use criterion::Criterion;
use futures::future::try_join_all;
use millpond::prelude::*;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::rounds::{Rounds, print_table};

const ACCOUNTS: i64 = 100_000;
const TABLE: &str = "(id BIGINT PRIMARY KEY, owner TEXT NOT NULL, balance BIGINT NOT NULL)";
const READS: u32 = 2_000;
const COMMITS: u32 = 1_600;
const TASKS: u32 = 16;

/// Each reads the one before it.
const VIEWS: [(&str, &str); 7] = [
    ("books.open", "SELECT id, owner, balance, id % 1000 AS branch FROM bank.account WHERE balance >= 0"),
    ("books.branch", "SELECT branch, count(*) AS accounts, sum(balance) AS balance FROM books.open GROUP BY 1"),
    ("books.placed", "SELECT branch, region, accounts, balance FROM books.branch JOIN bank.office USING (branch)"),
    ("books.region", "SELECT region, sum(accounts) AS accounts, sum(balance) AS balance FROM books.placed GROUP BY 1"),
    ("board.mean", "SELECT region, balance, balance / accounts AS mean FROM books.region"),
    ("board.half", "SELECT region % 2 AS half, sum(balance) AS balance, max(mean) AS best FROM board.mean GROUP BY 1"),
    ("board.total", "SELECT sum(balance) AS balance, max(best) AS best FROM board.half"),
];

#[derive(Serialize, Deserialize)]
struct Account {
    id: i64,
    owner: String,
    balance: i64,
}

impl Account {
    fn any() -> Self {
        let id = fastrand::i64(0..ACCOUNTS);
        Self { id, owner: format!("owner {id}"), balance: fastrand::i64(1..1 << 40) }
    }
}

struct Bank {
    catchment: Catchment,
    folder: TempDir,
}

impl Bank {
    async fn open(views: &[(&str, &str)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let catchment = Catchment::open(folder.path().join("lake")).await?;
        catchment.execute(&format!("CREATE TABLE bank.account {TABLE}")).await?;
        catchment
            .execute(&format!("INSERT INTO bank.account SELECT id, 'owner ' || id, 0 FROM range({ACCOUNTS}) AS t(id)"))
            .await?;
        let offices = "SELECT branch, branch % 20 AS region FROM range(1000) AS t(branch)";
        catchment.execute(&format!("CREATE TABLE bank.office (PRIMARY KEY (branch)) AS {offices}")).await?;
        for (name, query) in views {
            catchment.execute(&format!("CREATE MATERIALIZED VIEW {name} AS {query}")).await?;
        }
        // An INTEGER key is SQLite's row id, which is its quickest.
        let fill = format!(
            "CREATE TABLE account {}; WITH RECURSIVE t(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM t LIMIT {ACCOUNTS})
            INSERT INTO account SELECT id, 'owner ' || id, 0 FROM t",
            TABLE.replace("BIGINT", "INTEGER")
        );
        sqlite(folder.path()).execute_batch(&fill).expect("SQLite failed");
        Ok(Self { catchment, folder })
    }

    /// The time of one commit, when this many tasks make them as fast as they can.
    async fn commits(&self, tasks: u32) -> Result<Duration> {
        let (started, each) = (Instant::now(), COMMITS / TASKS);
        let task = |_| {
            let catchment = self.catchment.clone();
            tokio::spawn(async move {
                for _ in 0..each {
                    write(&catchment).await.expect("a write failed");
                }
            })
        };
        try_join_all((0..tasks).map(task)).await.expect("a task failed");
        Ok(started.elapsed() / (each * tasks))
    }

    /// The time of each of some reads, with this pause before each.
    async fn reads(&self, pause: Duration) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for _ in 0..READS {
            std::thread::sleep(pause);
            let (id, started) = (fastrand::i64(0..ACCOUNTS), Instant::now());
            let account: Option<Account> = self.catchment.get("bank.account", id).await?;
            times.push(started.elapsed());
            assert_eq!(account.map(|account| account.id), Some(id));
        }
        Ok(times)
    }

    async fn slow_read_beside_writers(&self) -> Result<Duration> {
        let is_over = Arc::new(AtomicBool::new(false));
        let writer = |_| {
            let (catchment, is_over) = (self.catchment.clone(), is_over.clone());
            tokio::spawn(async move {
                while !is_over.load(Ordering::Relaxed) {
                    write(&catchment).await.expect("a write failed");
                }
            })
        };
        let writers = Vec::from_iter((0..TASKS).map(writer));
        let times = self.reads(Duration::from_micros(200)).await;
        is_over.store(true, Ordering::Relaxed);
        try_join_all(writers).await.expect("a task failed");
        times.map(slowest_hundredth)
    }
}

async fn write(catchment: &Catchment) -> Result<()> {
    let account = &[Account::any()];
    catchment.transaction("bank", |pond| async move { pond.upsert("account", Rows::from_structs(account)).await.map(drop) }).await
}

fn slowest_hundredth(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() * 99 / 100]
}

fn mean(times: Vec<Duration>) -> Duration {
    times.iter().sum::<Duration>() / times.len() as u32
}

fn sqlite(folder: &Path) -> Connection {
    let connection = Connection::open(folder.join("bank.db")).expect("SQLite failed");
    connection.busy_timeout(Duration::from_secs(60)).expect("SQLite failed");
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536")
        .expect("SQLite failed");
    connection
}

fn sqlite_reads(connection: &Connection, pause: Duration) -> Vec<Duration> {
    let mut select = connection.prepare("SELECT id, owner, balance FROM account WHERE id = ?").expect("SQLite failed");
    let read = |_| {
        std::thread::sleep(pause);
        let (id, started) = (fastrand::i64(0..ACCOUNTS), Instant::now());
        let account = select.query_row([id], |row| Ok(Account { id: row.get(0)?, owner: row.get(1)?, balance: row.get(2)? }));
        let elapsed = started.elapsed();
        assert_eq!(account.expect("SQLite failed").id, id);
        elapsed
    };
    (0..READS).map(read).collect()
}

/// Each thread has a connection of its own, and writes for as long as `goes_on` says, given how often it has.
fn sqlite_writers<T>(
    folder: &Path,
    threads: u32,
    goes_on: impl Fn(u32) -> bool + Sync,
    beside: impl FnOnce() -> T,
) -> (T, Duration) {
    const UPSERT: &str =
        "INSERT INTO account VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET owner = excluded.owner, balance = excluded.balance";
    let (mut connections, goes_on) = (Vec::from_iter((0..threads).map(|_| sqlite(folder))), &goes_on);
    let started = Instant::now();
    let value = std::thread::scope(|scope| {
        for connection in &mut connections {
            scope.spawn(move || {
                let mut upsert = connection.prepare(UPSERT).expect("SQLite failed");
                for Account { id, owner, balance } in (0..).take_while(|count| goes_on(*count)).map(|_| Account::any()) {
                    upsert.execute((id, owner, balance)).expect("SQLite failed");
                }
            });
        }
        beside()
    });
    (value, started.elapsed())
}

fn resident_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?.parse::<u64>().ok()? / 1024)
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime) {
    beside_sqlite(criterion, runtime);
    through_views(criterion, runtime);
}

fn beside_sqlite(criterion: &mut Criterion, runtime: &Runtime) {
    let bank = std::cell::LazyCell::new(|| runtime.block_on(Bank::open(&[])).expect("the bank could not be opened"));
    let (mut rounds, mut rows) = (Rounds::new(criterion, "database", 11), Vec::new());
    let connection = std::cell::LazyCell::new(|| sqlite(bank.folder.path()));
    let mut row = |name: &str, times: [Option<f64>; 2], show: fn(f64) -> f64| {
        let cells = times.map(|ms| ms.map_or_else(String::new, |ms| format!("{:.1}", show(ms))));
        rows.extend(times.iter().any(Option::is_some).then(|| format!("{name} | {}", cells.join(" | "))));
    };
    let own = rounds.time("read/millpond".into(), || runtime.block_on(bank.reads(Duration::ZERO)).map(mean));
    let theirs = rounds.time("read/sqlite".into(), || Ok(mean(sqlite_reads(&connection, Duration::ZERO))));
    row("A read by key, in µs", [own, theirs], |ms| ms * 1000.0);
    for tasks in [1, TASKS] {
        let own = rounds.time(format!("commit/{tasks}/millpond"), || runtime.block_on(bank.commits(tasks)));
        let each = COMMITS / TASKS;
        let commits = || Ok(sqlite_writers(bank.folder.path(), tasks, |count| count < each, || ()).1 / (each * tasks));
        row(&format!("Commits a second, {tasks} at once"), [own, rounds.time(format!("commit/{tasks}/sqlite"), commits)], |ms| {
            1000.0 / ms
        });
    }
    let own = rounds.time("read_beside_writers/millpond".into(), || runtime.block_on(bank.slow_read_beside_writers()));
    let theirs = rounds.time("read_beside_writers/sqlite".into(), || {
        let is_over = AtomicBool::new(false);
        let read = || (sqlite_reads(&connection, Duration::from_micros(200)), is_over.store(true, Ordering::Relaxed)).0;
        Ok(slowest_hundredth(sqlite_writers(bank.folder.path(), TASKS, |_| !is_over.load(Ordering::Relaxed), read).0))
    });
    row(&format!("A read beside {TASKS} writers, 99th percentile, in µs"), [own, theirs], |ms| ms * 1000.0);
    print_table(&["", "Millpond", "SQLite"], &rows);
}

fn through_views(criterion: &mut Criterion, runtime: &Runtime) {
    let open = || {
        let bank = runtime.block_on(Bank::open(&VIEWS)).expect("the bank could not be opened");
        let mut watch = runtime.block_on(bank.catchment.watch("board.total", None)).expect("the view could not be watched");
        runtime.block_on(watch.recv()).expect("the view could not be read");
        (runtime.block_on(async { bank.catchment.keep_fresh(Duration::ZERO) }), watch, bank)
    };
    let mut opened = None;
    let mut pass = || {
        let ((_, watch, bank), started) = (opened.get_or_insert_with(open), Instant::now());
        runtime.block_on(async { write(&bank.catchment).await.and(watch.recv().await).map(|_| started.elapsed()) })
    };
    let time = Rounds::new(criterion, "database/views", 500).time("write_to_subscriber".into(), &mut pass);
    time.into_iter().for_each(|ms| println!("From a write to a subscriber, through {} views: {ms:.1} ms", VIEWS.len()));
    let mut sizes = Vec::new();
    Rounds::new(criterion, "database/memory", 10).time("2000_refreshed_writes".into(), || {
        let elapsed = (0..2_000).map(|_| pass()).sum();
        sizes.extend(resident_megabytes().map(|size| size.to_string()));
        elapsed
    });
    if !sizes.is_empty() {
        println!("Resident MB after each 2,000 refreshed writes: {}", sizes.join(", "));
    }
}
