//! Whether a small refresh, or opening the catchment, costs more after thousands of runs.

use std::time::{Duration, Instant};

use criterion::Criterion;
use millpond::prelude::*;
use tokio::runtime::Runtime;

use crate::data::Base;
use crate::rounds::{Rounds, median, print_table};
use crate::views::{VIEWS, Workload};

const LINES: usize = 10;

/// The time that a new process would take to learn of every table, and the most live files that one has.
async fn open(workload: &mut Workload<'_>) -> Result<(Duration, u64)> {
    let (folder, started) = (workload.folder().await?, Instant::now());
    let tables = Catchment::open(folder).await?.tables().await?;
    Ok((started.elapsed(), tables.iter().map(|table| table.files).max().unwrap_or(0)))
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime, base: &Base) {
    // The Delta logs get a checkpoint every 100 runs, so that many take in each point of the cycle.
    let (mut rounds, mut rows) = (Rounds::new(criterion, "history", 100), Vec::new());
    let mut workload = Workload::new(base, &VIEWS[0]);
    for runs in [200, 5_000] {
        let (mut opens, mut most_files) = (Vec::new(), 0);
        let round = rounds.time(runs.to_string(), || {
            runtime.block_on(async {
                while workload.rounds < runs {
                    workload.round(LINES).await?;
                }
                let (time, files) = open(&mut workload).await?;
                opens.push(time);
                most_files = most_files.max(files);
                workload.round(LINES).await
            })
        });
        rows.extend(round.zip(median(opens)).map(|(round, open)| format!("{runs} | {round:.1} | {open:.1} | {most_files}")));
    }
    drop(rounds);
    print_table(&["After runs", "Refresh, ms", "Open, ms", "Most files in a table"], &rows);
}
