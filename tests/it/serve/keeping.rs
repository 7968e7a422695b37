//! Folders, alerts and metrics.

use axum::Router;
use axum::routing::post;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Served, rows, until};
use crate::cli::Folder;

const MANIFEST: &str =
    "[pond]\nname = \"marts\"\nversion = \"1.0.0\"\nlag = \"100ms\"\ncontract = false\n[sources]\nshop = \"0.0.0\"\n";

/// A URL that takes alerts, and those that it has taken.
async fn webhook() -> (String, mpsc::UnboundedReceiver<Value>) {
    let (listener, (sender, alerts)) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let router =
        Router::new().route("/", post(async move |body: String| sender.send(serde_json::from_str(&body).unwrap()).unwrap()));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let service = hyper_util::service::TowerToHyperService::new(router.clone());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(hyper_util::rt::TokioIo::new(socket), service),
            );
        }
    });
    (url, alerts)
}

/// The next alert of this event. A busy machine may fall behind and recover at any time.
async fn next(alerts: &mut mpsc::UnboundedReceiver<Value>, event: &str) -> Value {
    let wait = async {
        loop {
            if let Some(alert) = alerts.recv().await.filter(|alert| alert["event"] == event) {
                return alert;
            }
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), wait).await.unwrap()
}

#[tokio::test]
async fn a_folder_is_kept_within_its_own_lag_and_its_edits_are_picked_up() {
    let folder = Folder::with(&[("models/pond.toml", MANIFEST), ("models/total.sql", "SELECT sum(n) AS n FROM shop.t")]);
    folder.shell(["execute 'CREATE TABLE shop.t AS SELECT 1 AS n'"]);
    let (url, mut alerts) = webhook().await;
    let served = Served::of(folder, &["models", "--lag", "1h", "--alert", &url]);
    let client = served.client(&["INSERT INTO shop.t VALUES (2)"]).await;
    let total = async |n: &str| {
        until(async || client.batch_execute("FROM marts.total").await.is_ok() && rows(&client, "FROM marts.total").await == [n])
            .await
    };
    total("3").await;
    served.folder.write("models/total.sql", "SELECT max(n) AS n FROM shop.t");
    total("2").await;
    served.folder.write("models/total.sql", "SELECT max(n AS n FROM shop.t");
    let alert = next(&mut alerts, "failed").await;
    assert!(alert["pond"] == "marts" && alert["error"].as_str().unwrap().contains("total.sql"), "{alert}");
    assert!(served.get("").await.contains("its edit is not deployed"));
    client.batch_execute("INSERT INTO shop.t VALUES (5)").await.unwrap();
    total("5").await;
    served.folder.write("models/total.sql", "SELECT min(n) AS n FROM shop.t");
    total("1").await;
    assert_eq!(next(&mut alerts, "recovered").await["pond"], "marts");
}

#[tokio::test]
async fn a_view_that_fails_or_falls_behind_raises_an_alert_and_then_recovers() {
    let (url, mut alerts) = webhook().await;
    let served = Served::new(&["--lag", "200ms", "--alert", &url]);
    let views =
        ["CREATE MATERIALIZED VIEW a.ratio AS SELECT 6 / n AS n FROM shop.t", "CREATE MATERIALIZED VIEW b.after AS FROM a.ratio"];
    let client = served.client(&["CREATE TABLE shop.t (n INT)", views[0], views[1], "INSERT INTO shop.t VALUES (0)"]).await;
    let (failed, behind) = (next(&mut alerts, "failed").await, next(&mut alerts, "behind").await);
    assert!(failed["pond"] == "a" && failed["text"].as_str().unwrap().contains("zero"), "{failed}");
    assert!(behind["pond"] == "b" && behind["lag_seconds"].as_f64().unwrap() > 0.2, "{behind}");
    let metrics = served.get("metrics").await;
    for line in [
        "millpond_pond_failing{pond=\"a\"} 1",
        "millpond_pond_lag_seconds{pond=\"b\"}",
        "millpond_run_seconds_bucket{pond=\"shop\"",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    client.batch_execute("UPDATE shop.t SET n = 2").await.unwrap();
    next(&mut alerts, "recovered").await;
    until(async || rows(&client, "FROM b.after").await == ["3"]).await;
    let page = served.get("?table=a.ratio").await;
    assert!(page.contains("failed: a.ratio") && page.contains("incremental"), "{page}");
    assert!(served.log().contains("a has failed"));
}
