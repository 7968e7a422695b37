//! Real processes in a real folder, killed at random moments. Each is this test, run again.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fastrand::Rng;

use super::actors::Step;
use super::effort;
use super::oracle::{Ledger, as_delta, outside_simulation, verify};
use super::workload::{self, items, keeping_nothing};

const TEST: &str = "simulation::kills::processes_that_are_killed_lose_nothing";
const PROCESSES: u64 = 2;

/// Takes steps for ever, and prints what came of each.
async fn work(folder: &Path, seed: u64) {
    let (catchment, mut rng) = (keeping_nothing().open(folder).await.unwrap(), Rng::with_seed(seed));
    for who in seed as i64 * 1_000_000.. {
        let event = Step::any(&mut rng).take(&catchment, who, &Ledger::default()).await;
        println!("\nevent {}", serde_json::to_string(&event).unwrap());
    }
}

fn start(folder: &Path, seed: u64) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", TEST, "--nocapture"]).env("KILLED_IN", folder).env("KILLED_SEED", seed.to_string());
    command.stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn processes_that_are_killed_lose_nothing() {
    if let (Some(folder), Ok(seed)) = (std::env::var_os("KILLED_IN"), std::env::var("KILLED_SEED")) {
        return outside_simulation(work(folder.as_ref(), seed.parse().unwrap()));
    }
    let (folder, mut ledger, mut rng) = (tempfile::tempdir().unwrap(), Ledger::default(), Rng::with_seed(0));
    let (kills, mut runs) = (effort(12, 500), 0);
    for round in 0..kills / PROCESSES {
        // One goes on for a while after the other has died.
        for mut child in Vec::from_iter((0..PROCESSES).map(|number| start(folder.path(), round * PROCESSES + number))) {
            let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut events = lines.filter_map(|line| serde_json::from_str(line.strip_prefix("event ")?).ok());
            events.by_ref().take(rng.usize(..5)).for_each(|event| ledger.enter(event));
            std::thread::sleep(Duration::from_micros(rng.u64(..100_000)));
            assert!(child.try_wait().unwrap().is_none(), "a process failed before it was killed");
            child.kill().and(child.wait()).unwrap();
            events.for_each(|event| ledger.enter(event));
        }
        runs = outside_simulation(async {
            // Before Millpond has had a chance to finish anything.
            if !ledger.written.is_empty() {
                let found = as_delta(&folder.path().join("p/v0/item")).await;
                assert_eq!(found, Vec::from_iter(items(found[0][2]).iter().map(|item| vec![item.id, item.shelf, item.n])));
                assert!(found[0][2] as usize >= ledger.written.len());
            }
            // Every other round leaves the finishing to the next processes.
            if round % 2 == 0 {
                return runs;
            }
            let catchment = keeping_nothing().open(folder.path()).await.unwrap();
            let runs = verify(&catchment, &ledger).await;
            if runs > 0 {
                assert_eq!(workload::refresh(&catchment).await.unwrap(), runs);
                workload::total(&catchment).await.unwrap();
            }
            assert_eq!(catchment.check().recompute().await.unwrap().skipped, [""; 0]);
            runs
        });
    }
    println!("{kills} kills, {runs} runs of the source, of which {} had returned", ledger.written.len());
    assert!(!ledger.written.is_empty());
}
