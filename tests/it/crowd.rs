//! Many processes on one folder at once. Each is this test, run again with a part to play.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use millpond::ErrorKind;
use millpond::prelude::*;

use crate::cast::rows;
use crate::delta;
use crate::lake::show;
use crate::stores::{execute, keeping_nothing};

const WRITERS: usize = 8;
const TRANSACTIONS: usize = 200;
const PAUSE: Duration = Duration::from_millis(200);

#[derive(serde::Serialize, serde::Deserialize)]
struct Counter {
    id: i64,
    n: i64,
}

async fn count(pond: Pond) -> Result<()> {
    let Counter { id, n } = pond.read_table("counter").await?.to_structs().await?.remove(0);
    pond.upsert("counter", Rows::from_structs(&[Counter { id, n: n + 1 }])).await?;
    pond.append_table("ticket", Rows::from_structs(&[Counter { id: pond.next_id("ticket")?, n }])).await.map(drop)
}

async fn play(part: &str, folder: &Path) {
    // The wait is long so that the losers leave the two cores of a small machine to the winner.
    let settings = keeping_nothing().retry_wait(Duration::from_millis(20)).retry_timeout(Duration::from_secs(1800));
    let catchment = settings.open(folder.join("lake")).await.unwrap();
    let mut done = 0;
    while if part == "writer" { done < TRANSACTIONS } else { folder.join("busy").exists() } {
        match part {
            "writer" => catchment.transaction("p", count).await.unwrap(),
            "checkpoint" => drop(catchment.checkpoint().await.unwrap()),
            _ => {
                let both = catchment.query("SELECT n, (SELECT count(*) FROM p.ticket) FROM p.counter").await.unwrap();
                match both.collect().await.map_err(millpond::Error::from) {
                    Ok(both) => assert!(
                        matches!(&show(&both)[..], [line] if line.split_once(' ').is_some_and(|(n, tickets)| n == tickets))
                    ),
                    Err(error) if error.kind() == ErrorKind::Conflict => continue,
                    Err(error) => panic!("{error}"),
                }
            }
        }
        done += 1;
        tokio::time::sleep(if part == "writer" { Duration::ZERO } else { PAUSE }).await;
    }
    assert!(done > 3, "{part}");
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_writers_beside_readers_and_checkpoints_lose_nothing() {
    if let (Ok(part), Some(folder)) = (std::env::var("CROWD_PART"), std::env::var_os("CROWD_FOLDER")) {
        return play(&part, folder.as_ref()).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let catchment = Catchment::open(folder.path().join("lake")).await.unwrap();
    execute(&catchment, "CREATE TABLE p.counter (PRIMARY KEY (id)) AS SELECT 1 AS id, 0 AS n").await;
    catchment
        .transaction("p", |pond| async move { pond.append_table("ticket", Rows::from_structs::<Counter>(&[])).await })
        .await
        .unwrap();
    fs::write(folder.path().join("busy"), "").unwrap();
    let start = |part: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "crowd::eight_writers_beside_readers_and_checkpoints_lose_nothing", "--nocapture"]);
        command.env("CROWD_PART", part).env("CROWD_FOLDER", folder.path()).stdout(Stdio::null()).spawn().unwrap()
    };
    let (others, writers) = (["reader", "reader", "checkpoint", "checkpoint"].map(start), ["writer"; WRITERS].map(start));
    let writers = writers.map(|mut child| child.wait().unwrap().success());
    fs::remove_file(folder.path().join("busy")).unwrap();
    assert_eq!((writers, others.map(|mut child| child.wait().unwrap().success())), ([true; WRITERS], [true; 4]));

    let all = WRITERS * TRANSACTIONS;
    let tickets = BTreeSet::from_iter((0..all).map(|n| format!("{} {n}", n + 1)));
    assert_eq!(rows(&catchment, "FROM p.ticket").await, Vec::from_iter(tickets));
    catchment.checkpoint().await.unwrap();
    assert_eq!(delta::rows_at(catchment.tables().await.unwrap().remove(0).location).await, [format!("1 {all}")]);
    let files = Vec::from_iter(walkdir::WalkDir::new(folder.path()).into_iter().flatten().map(walkdir::DirEntry::into_path));
    assert!(files.len() < 300, "{files:#?}");
}
