//! TPC-H's 22 queries under its refreshes: each round adds 0.1% of the orders, with their line items, and removes as many.
//!
//! Each query is timed as it is maintained and with `ivm(false)`, commit included.

use std::time::{Duration, Instant};

use criterion::Criterion;
use millpond::Strategy;
use millpond::prelude::*;
use tokio::runtime::Runtime;

use crate::data::{Base, TABLES};
use crate::rounds::{Rounds, print_table};

/// Rounds that fill the caches, before any is timed.
const WARM_UP_ROUNDS: u64 = 4;

/// The values that the specification gives each query for validation.
const PARAMETERS: [&[&str]; 22] = [
    &["90"],
    &["15", "BRASS", "EUROPE"],
    &["BUILDING", "1995-03-15"],
    &["1993-07-01"],
    &["ASIA", "1994-01-01"],
    &["1994-01-01", "0.06", "24"],
    &["FRANCE", "GERMANY"],
    &["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
    &["green"],
    &["1993-10-01"],
    &["GERMANY", "0.0001"],
    &["MAIL", "SHIP", "1994-01-01"],
    &["special", "requests"],
    &["1995-09-01"],
    &["1996-01-01"],
    &["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"],
    &["Brand#23", "MED BOX"],
    &["300"],
    &["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
    &["forest", "1994-01-01", "CANADA"],
    &["SAUDI ARABIA"],
    &["13", "31", "23", "29", "30", "18", "17"],
];

fn query(number: usize) -> String {
    let template = tpchgen::q_and_a::queries::query(number as i32).expect("there are 22").to_owned();
    // In floats, 0.06 + 0.01 is just under 0.07.
    let template =
        template.replace(":2 - 0.01 and :2 + 0.01", "0.05 and 0.07").replace("day (3)", "day").replace("revenue:s", "revenue");
    let values = PARAMETERS[number - 1].iter().enumerate().rev();
    let text = values.fold(template, |text, (at, value)| text.replace(&format!(":{}", at + 1), value));
    match text.trim().split(';').collect::<Vec<_>>()[..] {
        [view, query, ..]
            if let Some((name, body)) = view.strip_prefix("create view").and_then(|view| view.split_once(" as\n")) =>
        {
            format!("with {name} as ({body}) {query}")
        }
        [query, ..] => query.to_owned(),
        [] => text,
    }
}

/// The query as another pond has to write it.
pub(crate) fn in_pond(number: usize) -> String {
    let tables = TABLES.map(|table| format!("{table} AS (FROM tpch.{table})")).join(", ");
    format!("WITH {tables} FROM ({})", query(number))
}

struct Workload {
    catchment: Catchment,
    scale: f64,
    round: u64,
    _folder: tempfile::TempDir,
}

impl Workload {
    /// With the query built, maintained for some rounds, and found equal to a recompute.
    async fn warm(base: &Base, number: usize) -> Result<Self> {
        let folder = base.copy().await?;
        let mut workload =
            Self { catchment: Catchment::open(folder.path()).await?, scale: base.scale, round: 0, _folder: folder };
        workload.refresh(number, true).await?;
        for _ in 0..WARM_UP_ROUNDS {
            workload.time(number, true).await?;
        }
        let check = workload.refresh(number, false).await?;
        assert_eq!((check.added, check.retracted), (0, 0), "the maintained table differs from a recompute");
        Ok(workload)
    }

    /// Removes the oldest orders, and adds as many under keys above all others.
    async fn edit(&mut self) -> Result<()> {
        self.round += 1;
        let Self { round, scale, .. } = *self;
        let edit = |pond: Pond| async move {
            // TPC-H uses the first eight of every 32 order keys.
            let span = (scale * 6e6) as u64;
            let [first, last] = [round - 1, round].map(|round| round * span / 1000);
            for (table, key) in [("orders", "o_orderkey"), ("lineitem", "l_orderkey")] {
                // Copies from the far end, so that no row that comes cancels one that goes.
                let copied = format!("{key} > {} AND {key} <= {}", span - last, span - first);
                let new = pond
                    .sql(&format!("SELECT * REPLACE ({key} + {} AS {key}) FROM {table} WHERE {copied}", first + last))
                    .await?;
                pond.upsert(table, new).await?;
                pond.delete_from(table, format!("{key} > {first} AND {key} <= {last}")).await?;
            }
            Ok(())
        };
        self.catchment.transaction("tpch", edit).await
    }

    async fn refresh(&self, number: usize, ivm: bool) -> Result<millpond::WriteReport> {
        let refresh = |pond: Pond| async move {
            pond.trickle_sql(query(number)).merge(format!("q{number}")).keyless().strict().ivm(ivm).await
        };
        Ok(self.catchment.transaction("tpch", refresh).await?.report().clone())
    }

    /// The time of a refresh, without that of the edit before it.
    async fn time(&mut self, number: usize, ivm: bool) -> Result<Duration> {
        self.edit().await?;
        let (started, report) = (Instant::now(), self.refresh(number, ivm).await?);
        assert_eq!(report.strategy == Some(Strategy::Comprehensive), !ivm, "{report:?}");
        Ok(started.elapsed())
    }
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime, base: &Base) {
    let (mut rounds, mut rows, mut logarithms) = (Rounds::new(criterion, "tpch", 10), Vec::new(), Vec::new());
    for number in 1..=22 {
        let mut loaded = None;
        let times = [("maintained", true), ("recomputed", false)].map(|(way, ivm)| {
            rounds.time(format!("q{number:02}/{way}"), || {
                let workload = loaded.take().map_or_else(|| runtime.block_on(Workload::warm(base, number)), Ok)?;
                runtime.block_on(loaded.insert(workload).time(number, ivm))
            })
        });
        if let [Some(maintained), Some(recomputed)] = times {
            rows.push(format!("{number} | {maintained:.1} | {recomputed:.0} | {:.1}", recomputed / maintained));
            logarithms.push((recomputed / maintained).ln());
        }
    }
    drop(rounds);
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    rows.extend((logarithms.len() > 1).then(|| format!("Geometric mean | | | {mean:.1}")));
    print_table(&["Query", "Maintained, ms", "Recomputed, ms", "Times faster"], &rows);
}
