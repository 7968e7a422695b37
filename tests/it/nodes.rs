//! Sources and transforms piped together.

use std::fs;
use std::path::Path;
use std::time::Duration;

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::prelude::*;
use millpond::{Changes, DeltaSink, DeltaSource, MemorySource, Node, Report, Status, Transform};
use serde::{Deserialize, Serialize};

use crate::delta;
use crate::lake::{refused, show};
use crate::spark::{Habits, Spark};

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    customer: String,
    amount: i64,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Doubled {
    id: i64,
    doubled: i64,
}

fn orders(rows: &[(i64, &str, i64)]) -> Rows {
    Rows::from_structs(&Vec::from_iter(rows.iter().map(|&(id, customer, amount)| Order {
        id,
        customer: customer.into(),
        amount,
    })))
}

fn source() -> MemorySource {
    MemorySource::new("orders", orders(&[(1, "ada", 30), (2, "bob", 5)]))
}

fn paid() -> Transform {
    Transform::new("paid", |t| t.filter("amount > 10"))
        .requires(["amount >= 0".into(), "amount < 1000000000".into(), unique("id")])
        .ensures(["amount > 10".into(), "amount < 1000000000".into(), unique("id")])
        .must_prove()
}

fn doubled() -> Transform {
    Transform::new("doubled", |t| t.select("id, amount * 2 AS doubled"))
        .requires(["amount > 10".into(), "amount < 1000000000".into()])
        .ensures(["doubled > 20".into()])
        .must_prove()
}

fn ways(report: Result<Report>) -> Vec<String> {
    let way = |write: &millpond::WriteReport| {
        write.reason.map(|reason| reason.to_string()).or(write.strategy.map(|way| way.to_string()))
    };
    report
        .unwrap()
        .writes
        .iter()
        .map(|write| format!("{} {}", write.table.split('-').next().unwrap(), way(write).unwrap_or("dropped".into())))
        .collect()
}

async fn rows(node: &Node) -> Vec<String> {
    show(&node.collect().await.unwrap())
}

async fn behind(node: &Node) -> Vec<String> {
    node.status().await.unwrap().into_iter().filter(|status| status.is_behind).map(|status| status.name).collect()
}

fn verdicts(node: &Node) -> Vec<String> {
    node.explain()
        .unwrap()
        .lines()
        .filter(|line| line.ends_with(": proved") || line.ends_with("each change"))
        .map(str::to_owned)
        .collect()
}

#[tokio::test]
async fn two_contracted_transforms_fused_and_then_stored() {
    let (source, lake) = (source(), tempfile::tempdir().unwrap());
    let fused = source.pipe(&paid()).unwrap().pipe(&doubled()).unwrap();
    let checked = Vec::from_iter(verdicts(&fused).into_iter().filter(|line| !line.ends_with("proved")));
    assert!(
        verdicts(&fused).len() == 9
            && checked.len() == 3
            && checked.iter().all(|line| line.starts_with("paid requires of orders")),
        "{checked:?}"
    );
    refused(fused.collect().await, Missing, "until it is refreshed");
    assert_eq!(ways(fused.refresh().await), ["doubled first_run"]);
    assert_eq!(fused.to_structs::<Doubled>().await.unwrap(), [Doubled { id: 1, doubled: 60 }]);

    let first = source.pipe(&paid()).unwrap().write(DeltaSink::new(lake.path().join("paid")));
    let stored = first.pipe(&doubled()).unwrap().write(DeltaSink::new(lake.path().join("doubled")));
    assert_eq!(behind(&stored).await, ["paid", "doubled"]);
    assert_eq!(ways(stored.refresh().await), ["paid first_run", "doubled first_run"]);
    assert!(behind(&stored).await.is_empty() && stored.refresh().await.unwrap().status == Status::Passed);

    source.apply(Changes::new().insert(orders(&[(3, "cy", 50)])).delete(orders(&[(1, "ada", 30)]))).unwrap();
    assert_eq!(behind(&stored).await, ["paid", "doubled"]);
    assert_eq!(ways(stored.refresh().await), ["paid incremental", "doubled incremental"]);
    assert_eq!(stored.to_structs::<Doubled>().await.unwrap(), [Doubled { id: 3, doubled: 100 }]);
    assert_eq!(delta::rows_at(lake.path().join("doubled").display().to_string()).await, ["3 100"]);
    assert_eq!((behind(&fused).await, ways(fused.refresh().await)), (vec!["doubled".into()], vec!["doubled incremental".into()]));
}

#[tokio::test]
async fn a_source_that_breaks_what_is_required_publishes_nothing_until_it_is_mended() {
    let source = source();
    let node = source.pipe(&paid()).unwrap();
    node.refresh().await.unwrap();
    let apply = |changes| source.apply(changes);
    apply(Changes::new().insert(orders(&[(3, "cy", 50), (4, "di", -1)]))).unwrap();
    refused(
        node.refresh().await,
        Data,
        "requires of orders: the condition amount >= 0 is broken by 1 row: (id, customer, amount) = (4, di, -1)",
    );
    apply(Changes::new().delete(orders(&[(4, "di", -1)])).insert(orders(&[(2, "ed", 1)]))).unwrap();
    refused(node.refresh().await, Data, "unique(id) is broken by 2 rows");
    assert_eq!(rows(&node).await, ["1 ada 30"]);

    refused(apply(Changes::new().delete(orders(&[(2, "ed", 1), (2, "ed", 1)]))), Data, "(2, ed, 1), which it does not hold");
    apply(Changes::new().delete(orders(&[(2, "ed", 1)]))).unwrap();
    assert_eq!(
        (ways(node.refresh().await), rows(&node).await),
        (vec!["paid incremental".into()], vec!["1 ada 30".into(), "3 cy 50".into()])
    );
}

#[tokio::test]
async fn rows_between_transforms_are_checked_even_if_the_next_would_drop_them() {
    let (source, folder) = (source(), tempfile::tempdir().unwrap());
    let (less, big) =
        (Transform::new("less", |t| t.mutate([("amount", "amount - 5")])), Transform::new("big", |t| t.filter("amount > 9")));
    let build = |less: Transform, big: Transform| {
        source.pipe(&less)?.pipe(&big).map(|node| node.write(DeltaSink::named("out", folder.path())))
    };
    let node =
        build(less.clone().ensures(["amount >= 0".into()]), big.clone().requires(["amount > -1".into(), unique("customer")]))
            .unwrap();
    assert_eq!(
        verdicts(&node)[1..],
        ["big requires of less amount > -1: proved", "big requires of less unique(customer): checked on each change"]
    );
    assert_eq!(ways(node.refresh().await), ["less first_run", "out first_run"]);
    source.apply(Changes::new().insert(orders(&[(3, "cy", 4)]))).unwrap();
    refused(node.refresh().await, Data, "amount >= 0 is broken by 1 row");

    refused(build(less.clone(), big.clone().requires(["amount >= 0".into()]).must_prove()), Plan, "amount >= 0, must be proved");
    let plain = build(less, big).unwrap();
    assert_eq!(
        (ways(plain.refresh().await), rows(&plain).await),
        (vec!["less dropped".into(), "out definition_changed".into()], vec!["1 ada 25".into()])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn several_inputs_that_share_a_stored_node_refresh_it_once() {
    let (source, folder) = (source(), tempfile::tempdir().unwrap());
    let paid = source.pipe(&paid()).unwrap().write(DeltaSink::named("paid", folder.path()));
    let totals =
        paid.pipe(&Transform::new("totals", |t| t.sql("SELECT customer, sum(amount) AS total FROM input GROUP BY 1"))).unwrap();
    let shares = Transform::over("shares", ["p", "t"], |[p, t]| p.join(t, "customer").select("p.id, t.total"));
    let shares = shares.requires_of("t", [unique("customer")]).ensures([unique("id"), "total > 10".into()]).must_prove();
    let node = shares.apply([&paid, &totals]).unwrap();
    node.refresh().await.unwrap();
    source.apply(Changes::new().insert(orders(&[(3, "ada", 12)]))).unwrap();
    assert_eq!(
        (ways(node.refresh().await), rows(&node).await),
        (vec!["paid incremental".into(), "shares incremental".into()], vec!["1 42".into(), "3 42".into()])
    );

    refused(source.pipe(&shares), Plan, "takes 2 inputs");
    refused(shares.apply([&source, &self::source()]), Plan, "two nodes called orders");
    refused(source.pipe(&Transform::new("t", |t| t.filter("price > 1"))), Plan, "price");
    refused(source.pipe(&Transform::new("t", |t| t).requires(["customer + 1".into()])), Plan, "the condition customer + 1");
    refused(source.pipe(&Transform::new("t", |t| t).requires_of("other", ["id > 0".into()])), Plan, "its inputs are input");
    refused(
        source.pipe(&Transform::new("t", |t| t.sql("FROM input, elsewhere"))),
        Plan,
        "elsewhere, which is not one of its inputs",
    );
}

#[tokio::test]
async fn a_restarted_program_resumes_from_its_stored_nodes_even_if_they_were_moved() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let small = Transform::new("small", |t| t.filter("id < 3").select("id")).requires(["id >= 0".into(), unique("id")]);
    let program =
        |sink: &str| DeltaSource::new(path("raw")).pipe(&small).map(|node| node.write(DeltaSink::named("out", path(sink))));
    refused(program("a"), Missing, "no Delta table");
    let mut raw = Spark::create(&path("raw"), Habits { mapping: Some("name"), ..Habits::default() });
    raw.edit(|_| false, &[(1, None, 0), (7, None, 0)]);
    assert_eq!(ways(program("a").unwrap().refresh().await), ["out first_run"]);

    fs::rename(path("a"), path("b")).unwrap();
    let node = program("b").unwrap();
    assert_eq!((rows(&node).await, behind(&node).await), (vec!["1".into()], vec![]));
    raw.edit(|row| row.0 == 1, &[(2, None, 0)]);
    assert_eq!((behind(&node).await, ways(node.refresh().await)), (vec!["out".into()], vec!["out incremental".into()]));
    raw.commit(vec![raw.metadata("w")]);
    assert_eq!((ways(node.refresh().await), rows(&node).await), (vec!["out source_replaced".into()], vec!["2".into()]));
    assert!(!path("a").exists());

    for way in ["first_run", "source_replaced"] {
        assert_eq!(ways(source().write(DeltaSink::new(path("copy"))).refresh().await), [format!("copy {way}")]);
    }
    refused(source().write(DeltaSink::new(path("raw"))).refresh().await, Plan, "a Delta table that no node wrote");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_frees_a_sink_and_leaves_the_tables_beneath_it() {
    let (source, folder) = (source(), tempfile::tempdir().unwrap());
    let inner = source.write(DeltaSink::new(folder.path().join("inner")));
    let outer =
        inner.pipe(&Transform::new("paid", |t| t.filter("amount > 10"))).unwrap().write(DeltaSink::named("outer", folder.path()));
    let is_data = |entry: &fs::DirEntry| entry.path().is_file() && !entry.file_name().to_string_lossy().starts_with('_');
    let files = |folder: &Path| fs::read_dir(folder).unwrap().flatten().filter(is_data).count();
    for id in 3..9 {
        source.apply(Changes::new().insert(orders(&[(id, "cy", 50)]))).unwrap();
        outer.refresh().await.unwrap();
    }
    assert!(outer.checkpoint(Duration::ZERO).await.unwrap().files_deleted > 0);
    assert_eq!((files(folder.path()), files(&folder.path().join("inner"))), (1, 1));
    source.apply(Changes::new().delete(orders(&[(1, "ada", 30)]))).unwrap();
    outer.refresh().await.unwrap();
    assert_eq!((rows(&inner).await.len(), delta::rows_at(folder.path().display().to_string()).await.len()), (7, 6));
}

#[tokio::test]
async fn the_cost_of_a_refresh_follows_the_change() {
    let many = Vec::from_iter((0..50000).map(|id| (id, "ada", 20)));
    let source = MemorySource::new("orders", orders(&many));
    let node = source.pipe(&paid()).unwrap().pipe(&doubled()).unwrap();
    node.refresh().await.unwrap();
    source.apply(Changes::new().delete(orders(&[(7, "ada", 20)])).insert(orders(&[(7, "ada", 21)]))).unwrap();
    let write = node.refresh().await.unwrap().writes.remove(0);
    assert!((write.added, write.retracted) == (1, 1) && write.rows_read < 10, "{write:?}");
}

#[cfg(feature = "s3")]
#[test]
#[ignore = "needs an S3 server: see scripts/with-servers"]
fn a_sink_can_be_on_s3() {
    // The settings come from the environment, so the test runs itself again with them.
    if std::env::var_os("MILLPOND_TEST_IS_INNER").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.env_clear().envs(crate::site::s3_settings()).env("MILLPOND_TEST_IS_INNER", "1");
        let output = again.args(["--ignored", "--exact", "nodes::a_sink_can_be_on_s3"]).output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (source, url) = (source(), format!("s3://millpond/{}/paid", uuid::Uuid::new_v4()));
        let stored = source.pipe(&paid()).unwrap().write(DeltaSink::new(&url));
        stored.refresh().await.unwrap();
        let read = DeltaSource::new(&url).pipe(&doubled()).unwrap();
        read.refresh().await.unwrap();
        source.apply(Changes::new().insert(orders(&[(3, "cy", 50)])).delete(orders(&[(1, "ada", 30)]))).unwrap();
        assert_eq!([ways(stored.refresh().await), ways(read.refresh().await)], [["paid incremental"], ["doubled incremental"]]);
        assert!(stored.checkpoint(Duration::ZERO).await.unwrap().files_deleted > 0);
        assert_eq!([rows(&stored).await, rows(&read).await], [["3 cy 50"], ["3 100"]]);
    });
}

#[test]
fn a_ladder_of_diamonds_is_planned_once_for_each_rung() {
    let both = Transform::over("both", ["a", "b"], |[a, b]| a.union_all(b));
    let top = (0..40).fold(Node::clone(&source()), |node, rung| {
        both.apply([&node, &node]).unwrap().write(DeltaSink::new(format!("rung{rung}")))
    });
    assert_eq!(top.schema().unwrap().fields().len(), 3);
}
