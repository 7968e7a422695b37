//! Following a table, and `examples/service.rs`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::FutureExt;
use millpond::ErrorKind::{Missing, Plan};
use millpond::Position;
use millpond::prelude::*;
use serde_json::{Value, json};

use crate::cast::rows;
use crate::lake::{Lake, refused};
use crate::pipeline::example;
use crate::replica::Replica;
use crate::stores::execute;

#[tokio::test]
async fn a_slow_watcher_gets_each_run_that_altered_its_table() {
    // So long that only this process's runs can wake it.
    let catchment = Catchment::builder().poll_interval(Duration::from_secs(3600)).in_memory();
    refused(catchment.watch("p.t", None).await, Missing, "p.t");
    refused("7".parse::<Position>(), Plan, "not the position");
    execute(&catchment, "CREATE TABLE p.t AS SELECT 1 AS n").await;
    let (mut watch, mut replica) = (catchment.watch("p.t", None).await.unwrap(), Replica::default());
    for sql in ["INSERT INTO p.t VALUES (1)", "CREATE TABLE p.other AS SELECT 1 AS n", "UPDATE p.t SET n = 2"] {
        execute(&catchment, sql).await;
        catchment.checkpoint().await.unwrap();
    }
    for (is_full, expected) in [(true, vec!["1"]), (false, vec!["1", "1"]), (false, vec!["2", "2"])] {
        assert_eq!(
            (replica.take(watch.recv().await.unwrap()).await, replica.rows()),
            (is_full, expected.into_iter().map(String::from).collect())
        );
    }
    for (sql, expected) in [
        ("CREATE OR REPLACE TABLE p.t AS SELECT 'a' AS s", vec!["a"]),
        ("DROP TABLE p.t", vec![]),
        ("CREATE TABLE p.t AS SELECT 3 AS n", vec!["3"]),
    ] {
        assert!(watch.recv().now_or_never().is_none());
        execute(&catchment, sql).await;
        assert!(replica.take(watch.recv().await.unwrap()).await);
        assert_eq!(replica.rows(), expected);
    }
}

#[tokio::test]
async fn a_watch_resumes_while_its_table_is_dropped() {
    let (catchment, mut replica) = (Catchment::in_memory(), Replica::default());
    execute(&catchment, "CREATE TABLE p.t AS SELECT 1 AS n").await;
    replica.take(catchment.watch("p.t", None).await.unwrap().recv().await.unwrap()).await;
    execute(&catchment, "DROP TABLE p.t").await;
    assert!(replica.take(catchment.watch("p.t", replica.resume()).await.unwrap().recv().await.unwrap()).await);
    assert_eq!(replica.rows(), Vec::<String>::new());
    let mut watch = catchment.watch("p.t", replica.resume()).await.unwrap();
    execute(&catchment, "CREATE TABLE p.t AS SELECT 2 AS n").await;
    replica.take(watch.recv().await.unwrap()).await;
    assert_eq!(replica.rows(), ["2"]);
    refused(catchment.watch("p.misspelt", replica.resume()).await, Missing, "p.misspelt");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_too_large_to_hold_comes_as_the_whole_table() {
    let lake = Lake::new().await;
    execute(&lake.catchment, "CREATE TABLE p.t AS SELECT -1 AS n").await;
    let small = Catchment::builder().memory_limit(1 << 20).open(lake.path("")).await.unwrap();
    let (mut watch, mut replica) = (small.watch("p.t", None).await.unwrap(), Replica::default());
    replica.take(watch.recv().await.unwrap()).await;
    execute(&lake.catchment, "INSERT INTO p.t FROM range(50000)").await;
    assert!(replica.take(watch.recv().await.unwrap()).await);
    assert_eq!(replica.rows(), rows(&lake.catchment, "FROM p.t").await);
}

#[test]
fn the_service_streams_totals_to_the_clients_of_another_copy() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Command::new(example("service")).arg(folder.path()).arg("127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap();
    let mut services = [start(), start()];
    let replies = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let [sender, listener] = services.each_mut().map(|service| {
            let line = BufReader::new(service.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            TcpStream::connect(line.split_once("listening on ").unwrap().1).unwrap()
        });
        [&sender, &listener].iter().for_each(|client| client.set_read_timeout(Some(Duration::from_secs(120))).unwrap());
        let mut replies = BufReader::new(listener).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let first = replies.next().unwrap();
        let answers = BufReader::new(&sender).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut answers = answers.filter(|answer| answer["totals"].is_null());
        let later = [12, 30].map(|seconds| {
            writeln!(&sender, "nonsense\n{}", json!({"page": "/tea", "seconds": seconds})).unwrap();
            let [refusal, answer] = [(); 2].map(|()| answers.next().unwrap());
            let totals = replies.next().unwrap()["totals"].clone();
            assert!(refusal["error"].is_string() && answer["total"] == totals[0], "{refusal} {answer}");
            totals
        });
        (first, later)
    }));
    for service in &mut services {
        service.kill().and_then(|()| service.wait()).unwrap();
    }
    let totals = [(1, 12), (2, 42)].map(|(views, seconds)| json!([{"page": "/tea", "views": views, "seconds": seconds}]));
    assert_eq!(replies.unwrap(), (json!({"is_full": true, "totals": []}), totals));
}
