//! A service that takes page views and streams the totals of each page as they change.
//!
//! `cargo run --example service [-- ROOT [ADDRESS]]`, and then `nc 127.0.0.1 7070` in a few terminals. Each line that a client sends
//! is an event, such as `{"page": "/tea", "seconds": 12}`, and is answered with its page's total. Every client also gets the totals
//! so far, and then each that changes. Several copies can share one root, each at its own address.

use std::time::Duration;

use anyhow::Result;
use millpond::datafusion::prelude::SessionContext;
use millpond::prelude::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const SCHEMA: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS site.view (page TEXT NOT NULL, seconds INT NOT NULL CHECK (seconds >= 0), at TIMESTAMPTZ DEFAULT now())",
    "CREATE OR REPLACE MATERIALIZED VIEW stats.total AS SELECT page, count(*) AS views, sum(seconds) AS seconds FROM site.view GROUP BY 1",
];

#[derive(serde::Serialize, serde::Deserialize)]
struct Total {
    page: String,
    views: i64,
    seconds: i64,
}

/// The events of clients that send at once share a commit, and a bad one fails only its sender.
async fn record(catchment: &Catchment, line: &str) -> Result<Value> {
    let event: Value = serde_json::from_str(line)?;
    let (page, seconds) = (event["page"].as_str(), event["seconds"].as_i64());
    let write = catchment.execute("INSERT INTO site.view (page, seconds) VALUES ($1, $2)").bind(page).bind(seconds).await?;
    catchment.wait_for("stats.total", &write).await?;
    Ok(json!({"run": write.run, "total": catchment.get::<Total, _>("stats.total", page).await?}))
}

async fn serve(catchment: Catchment, client: TcpStream) -> Result<()> {
    let (input, mut output) = client.into_split();
    let (mut lines, mut watch) = (BufReader::new(input).lines(), catchment.watch("stats.total", None).await?);
    loop {
        let reply = tokio::select! {
            line = lines.next_line() => match line? {
                Some(line) => record(&catchment, &line).await.unwrap_or_else(|error| json!({"error": error.to_string()})),
                None => return Ok(()),
            },
            change = watch.recv() => {
                let change = change?;
                json!({"is_full": change.is_full(), "totals": change.upserts()?.to_structs::<Total>().await?})
            }
        };
        output.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (catchment, session) = (Catchment::open(arguments.next().unwrap_or("lake".into())).await?, SessionContext::new());
    for statement in SCHEMA {
        catchment.execute(statement).await?;
    }
    let _fresh = catchment.keep_fresh(Duration::from_millis(10));
    session.register_catalog("lake", catchment.catalog_provider().await?);
    let listener = TcpListener::bind(arguments.next().unwrap_or("127.0.0.1:7070".into())).await?;
    println!("{} events so far; listening on {}", session.table("lake.site.view").await?.count().await?, listener.local_addr()?);
    loop {
        let served = serve(catchment.clone(), listener.accept().await?.0);
        tokio::spawn(async { served.await.inspect_err(|error| eprintln!("a client is dropped: {error}")) });
    }
}
