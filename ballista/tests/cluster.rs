//! A real scheduler and two executors on loopback, against a catchment that has no cluster.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use millpond::arrow::array::RecordBatch;
use millpond::arrow::compute::concat_batches;
use millpond::prelude::*;
use millpond::{ErrorKind, Reason, Strategy, WriteReport};
use millpond_ballista::Ballista;
use tempfile::TempDir;

const PART: &str = "running a part";

struct Process {
    child: Child,
    log: Arc<Mutex<Vec<String>>>,
}

impl Process {
    fn start(program: &str, arguments: &str) -> Self {
        let mut child =
            Command::new(program).args(arguments.split(' ')).env("RUST_LOG", "info").stderr(Stdio::piped()).spawn().unwrap();
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), Arc::<Mutex<Vec<String>>>::default());
        let shared = log.clone();
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| shared.lock().unwrap().push(line)));
        Self { child, log }
    }

    fn count(&self, text: &str) -> usize {
        self.log.lock().unwrap().iter().filter(|line| line.contains(text)).count()
    }

    /// Waits until it has logged some text more often than this.
    async fn logs(&self, text: &str, times: usize) {
        let started = Instant::now();
        while self.count(text) <= times {
            assert!(started.elapsed() < Duration::from_secs(120), "no {text:?} in {:#?}", self.log.lock().unwrap());
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    async fn kill_in_its_next_part(&mut self) {
        self.logs(PART, self.count(PART)).await;
        self.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The arguments that the manual gives a program, with loopback for each address.
fn as_in_the_manual(program: &str) -> String {
    let page = std::fs::read_to_string(env!("CARGO_PKG_README")).unwrap();
    let words = page.lines().find_map(|line| line.strip_prefix(program)).unwrap().split(' ');
    words.map(|word| if word.parse::<IpAddr>().is_ok() { "127.0.0.1" } else { word }).collect::<Vec<_>>().join(" ")
}

struct Cluster {
    scheduler: Process,
    executors: [Process; 2],
    address: String,
    /// It offloads everything.
    catchment: Catchment,
    /// The same files, without the cluster.
    alone: Catchment,
    folder: TempDir,
}

impl Cluster {
    async fn start() -> Self {
        let sockets = [(); 5].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let (ports, folder) = (sockets.map(|socket| socket.local_addr().unwrap().port()), tempfile::tempdir().unwrap());
        let arguments = format!("{} --port {} --executor-timeout 5", as_in_the_manual("millpond-scheduler "), ports[0]);
        let scheduler = Process::start(env!("CARGO_BIN_EXE_millpond-scheduler"), &arguments);
        let executors = [1, 3].map(|at| {
            let work = folder.path().join(format!("work{at}"));
            std::fs::create_dir(&work).unwrap();
            let shown = as_in_the_manual("millpond-executor ").replace("/scratch", work.to_str().unwrap());
            let (scheduler, rows, tasks) = (ports[0], ports[at], ports[at + 1]);
            let arguments = format!("{shown} --scheduler-port {scheduler} --port {rows} --task-port {tasks} --tasks 1");
            Process::start(env!("CARGO_BIN_EXE_millpond-executor"), &arguments)
        });
        let (address, root) = (format!("127.0.0.1:{}", ports[0]), folder.path().join("lake"));
        let catchment = Catchment::builder().offload(Ballista::new(&address).parts(4), 0).open(&root).await.unwrap();
        let alone = Catchment::open(&root).await.unwrap();
        fill(&alone).await;
        for executor in &executors {
            executor.logs("registration succeed", 0).await;
        }
        Self { scheduler, executors, address, catchment, alone, folder }
    }
}

/// Several files in each table, with deletion vectors on them, and floats whose sum depends on its order unless it is exact.
async fn fill(catchment: &Catchment) {
    let fill = |pond: Pond| async move {
        let lines = "SELECT value AS id, value % 4 AS shop, nullif(value % 9001, 7) AS order_id, value % 13 AS product,
                     CASE WHEN value % 97 = 0 THEN 1e16 ELSE value / 7.0 END * (1 - value % 2 * 2) AS price FROM range(40000)";
        pond.merge_table("line", pond.sql(lines).await?).pk("id").partition_by("shop").await?;
        let orders = "SELECT value AS order_id, value % 3 AS till, value % 50 AS customer, value % 31 AS day FROM range(12000)";
        pond.merge_table("orders", pond.sql(orders).await?).pk("order_id").partition_by("till").await?;
        let products = "SELECT value AS product, value * 0.1 AS tax FROM range(12)";
        pond.merge_table("product", pond.sql(products).await?).pk("product").await?;
        Ok(())
    };
    catchment.transaction("shop", fill).await.unwrap();
    catchment.execute("DELETE FROM shop.line WHERE id % 11 = 0").await.unwrap();
    catchment.execute("UPDATE shop.orders SET customer = NULL WHERE order_id % 17 = 0").await.unwrap();
}

async fn build(catchment: &Catchment, pond: &str) -> WriteReport {
    let spending = |pond: Pond| async move {
        let metrics = [agg::sum("net").alias("net"), agg::stddev("net"), agg::max("price"), agg::count_distinct("product")];
        let rows = pond
            .trickle("shop.line")
            .join(pond.trickle("shop.orders"), "order_id")
            .left_join(pond.trickle("shop.product"), "product")
            .mutate([("net", "price * (1 + tax)")])
            .aggregate(["customer", "day"], metrics)
            .along("day")
            .accumulate("customer", [acc::sum("net").alias("so_far"), acc::ema("net", 0.3)]);
        Ok(rows.merge("spending").pk(["customer", "day"]).await?.report().clone())
    };
    catchment.transaction(pond, spending).await.unwrap()
}

/// Batches are equal only if their floats have the same bits.
async fn spending(catchment: &Catchment, pond: &str) -> RecordBatch {
    let rows = catchment.query(&format!("FROM {pond}.spending ORDER BY customer, day")).await.unwrap().collect().await.unwrap();
    concat_batches(&rows[0].schema(), &rows).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_on_two_executors_equals_a_local_one_and_goes_on_incrementally() {
    let Cluster { catchment, alone, executors, address, .. } = &Cluster::start().await;
    let report = build(catchment, "far").await;
    assert_eq!((report.warning, report.cluster.as_ref(), report.reason), (None, Some(address), Some(Reason::FirstRun)));
    assert!(executors.iter().all(|executor| executor.count(PART) > 0));
    assert_eq!((report.rows_read, build(alone, "near").await.cluster), (0, None));
    assert_eq!(spending(alone, "far").await.num_rows(), 51 * 31);
    assert_eq!(spending(alone, "far").await, spending(alone, "near").await);

    let parts = executors.each_ref().map(|executor| executor.count(PART));
    alone.execute("UPDATE shop.line SET price = price + 0.25 WHERE id IN (1, 97, 5000)").await.unwrap();
    let report = build(catchment, "far").await;
    assert_eq!((report.strategy, report.cluster, report.warning), (Some(Strategy::Incremental), None, None));
    assert_eq!(executors.each_ref().map(|executor| executor.count(PART)), parts);
    build(alone, "afresh").await;
    assert_eq!(spending(alone, "far").await, spending(alone, "afresh").await);

    let divide = |pond: Pond| async move { pond.trickle("shop.line").mutate([("x", "id / product")]).merge("broken").await };
    let error = catchment.transaction("far", divide).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data, "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_table_is_right_after_an_executor_and_then_the_scheduler_die_in_a_job() {
    let Cluster { catchment, alone, executors: [first, second], scheduler, address, .. } = &mut Cluster::start().await;
    build(alone, "near").await;

    let (report, ()) = tokio::join!(build(catchment, "wounded"), first.kill_in_its_next_part());
    assert_eq!((report.warning, report.cluster.as_ref()), (None, Some(&*address)), "the other executor takes over");
    assert_eq!(spending(alone, "wounded").await, spending(alone, "near").await);

    let kill_scheduler = async {
        second.logs(PART, second.count(PART)).await;
        scheduler.kill();
    };
    let (report, ()) = tokio::join!(build(catchment, "orphaned"), kill_scheduler);
    assert_eq!(report.cluster, None);
    assert!(report.warning.unwrap().contains("it ran locally"));
    assert_eq!(spending(alone, "orphaned").await, spending(alone, "near").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_builds_on_the_cluster_and_cancels_its_job_when_it_is_interrupted() {
    let Cluster { alone, executors, scheduler, address, folder, .. } = &Cluster::start().await;
    let view = |table: &str, query: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millpond-ballista"));
        command.arg("--root").arg(folder.path().join("lake")).args(["--cluster", &format!("http://{address}")]);
        command.args(["view", table, query]).stdout(Stdio::piped()).spawn().unwrap()
    };
    let built = view("far.n", "SELECT count(*) AS n FROM shop.orders").wait_with_output().unwrap();
    assert!(String::from_utf8(built.stdout).unwrap().contains(&format!("(first_run) on {address}")));
    assert_eq!(alone.query("FROM far.n").await.unwrap().to_structs::<(i64,)>().await.unwrap(), [(12_000,)]);

    let parts = || executors.iter().map(|executor| executor.count(PART)).sum::<usize>();
    let (before, mut endless) =
        (parts(), view("far.pairs", "SELECT count(*) AS n FROM shop.line a, shop.line b WHERE a.price < b.id"));
    while parts() == before {
        assert!(endless.try_wait().unwrap().is_none());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(Command::new("kill").args(["-INT", &endless.id().to_string()]).status().unwrap().success());
    assert_eq!(endless.wait().unwrap().code(), Some(130));
    scheduler.logs("Job cancelled", 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_command_keeps_a_small_recompute_at_home() {
    let Cluster { alone, executors, address, folder, .. } = &Cluster::start().await;
    let models = folder.path().join("models");
    std::fs::create_dir(&models).unwrap();
    std::fs::write(models.join("pond.toml"), "[pond]\nname = 'm'\nversion = '1.0.0'\n[sources]\nshop = '1.0.0'").unwrap();
    std::fs::write(models.join("n.sql"), "SELECT count(*) AS n FROM shop.orders").unwrap();
    let shown = as_in_the_manual("millpond-ballista ");
    let mut arguments: Vec<_> = shown.split(' ').collect();
    assert_eq!([arguments[0], arguments[2]], ["--root", "--cluster"]);
    (arguments[1], arguments[3]) = ("lake", address);
    let output = Command::new(env!("CARGO_BIN_EXE_millpond-ballista")).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(alone.query("FROM m.n").await.unwrap().to_structs::<(i64,)>().await.unwrap(), [(12_000,)]);
    assert_eq!(executors.iter().map(|executor| executor.count(PART)).sum::<usize>(), 0);
}
