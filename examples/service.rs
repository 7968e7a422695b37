//! A service that takes page views and streams the totals of each page as they change.
//!
//! `cargo run --example service [-- ROOT [ADDRESS]]`, and then `nc 127.0.0.1 7070` in a few terminals. Each line that a client sends
//! is an event, such as `{"page": "/tea", "seconds": 12}`. Every client gets the totals so far, and then each that changes.
//! Several copies can share one root, each at its own address.

use anyhow::Result;
use millpond::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

const EVENTS_PER_RUN: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Event {
    page: String,
    seconds: u32,
}

#[derive(Serialize, Deserialize)]
struct Total {
    page: String,
    views: i64,
    seconds: i64,
}

/// One run, so that no reader finds the events and the totals at odds.
async fn record(catchment: &Catchment, events: &[Event]) -> millpond::Result<()> {
    let run = |pond: Pond| async move {
        let views = pond.append_table("view", Rows::from_structs(events)).await?;
        views.aggregate("page", [agg::count().alias("views"), agg::sum("seconds").alias("seconds")]).merge("total").await
    };
    catchment.transaction("site", run).await.map(drop)
}

async fn serve(catchment: Catchment, client: TcpStream, events: mpsc::Sender<Event>) -> Result<()> {
    let (input, mut output) = client.into_split();
    let (mut lines, mut watch) = (BufReader::new(input).lines(), catchment.watch("site.total", None).await?);
    loop {
        let reply = tokio::select! {
            line = lines.next_line() => match line?.map(|line| serde_json::from_str(&line)) {
                None => return Ok(()),
                Some(Err(error)) => json!({"error": error.to_string()}),
                Some(Ok(event)) => {
                    events.send(event).await?;
                    continue;
                }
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
    let catchment = Catchment::open(arguments.next().unwrap_or("lake".into())).await?;
    let listener = TcpListener::bind(arguments.next().unwrap_or("127.0.0.1:7070".into())).await?;
    record(&catchment, &[]).await?;
    println!("listening on {}", listener.local_addr()?);

    let (sender, mut receiver) = mpsc::channel(EVENTS_PER_RUN);
    loop {
        // The events that arrive during one run make up the next.
        let mut events = Vec::new();
        tokio::select! {
            client = listener.accept() => {
                let served = serve(catchment.clone(), client?.0, sender.clone());
                tokio::spawn(async { served.await.inspect_err(|error| eprintln!("a client is dropped: {error}")) });
            }
            _ = receiver.recv_many(&mut events, EVENTS_PER_RUN) => record(&catchment, &events).await?,
        }
    }
}
