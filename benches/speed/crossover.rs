//! The two strategies and the default choice between them, as ever more of the rows change.
//!
//! Each view is kept three times: with a `p` of 1, with `ivm(false)`, and with neither. A round updates a share of every table,
//! and refreshes them all. Criterion's own figure is the time of the default ones together.

use std::time::{Duration, Instant};

use criterion::Criterion;
use millpond::prelude::*;
use millpond::{Merge, Reason};
use tokio::runtime::Runtime;

use crate::data::Base;
use crate::rounds::{Rounds, median, print_table};
use crate::views::VIEWS;
use crate::{chart, tpch};

pub(crate) const PERCENTS: [f64; 6] = [0.01, 0.1, 1.0, 10.0, 30.0, 100.0];
pub(crate) const WAYS: [&str; 3] = ["incremental", "recompute", "default"];

/// Each table, a number for each of its rows, and an update that the views notice. `{}` is 1 and -1 by turns.
const EDITS: [[&str; 3]; 6] = [
    ["lineitem", "l_orderkey * 7 + l_linenumber", "l_extendedprice = l_extendedprice + 1, l_receiptdate = l_receiptdate + {}"],
    ["orders", "o_orderkey", "o_totalprice = o_totalprice + 1, o_orderdate = o_orderdate + {}"],
    ["customer", "c_custkey", "c_acctbal = c_acctbal + 1, c_nationkey = (c_nationkey + 1) % 25"],
    ["part", "p_partkey", "p_retailprice = p_retailprice + 1, p_size = p_size % 50 + 1"],
    ["partsupp", "ps_partkey * 11 + ps_suppkey", "ps_supplycost = ps_supplycost + 1"],
    ["supplier", "s_suppkey", "s_acctbal = s_acctbal + 1"],
];

/// The median milliseconds of a view, for each share and each way.
pub(crate) type Curve = Vec<[f64; 3]>;

/// One round of one view.
#[derive(Clone, Default)]
struct Outcome {
    times: [Duration; 3],
    /// The way that the default went.
    choice: usize,
}

struct Workload {
    writer: Catchment,
    /// One for each way, so that none fills the cache for another.
    readers: Vec<Catchment>,
    round: usize,
    _folder: tempfile::TempDir,
}

/// The four views, and then TPC-H's queries.
fn names() -> Vec<String> {
    VIEWS.iter().map(|view| view.name.to_owned()).chain((1..=22).map(|number| format!("q{number}"))).collect()
}

fn terminal(pond: &Pond, view: usize, p: Option<f64>) -> Merge {
    let ruled = |rows: Trickle| p.map_or(rows.clone(), |p| rows.p(p));
    match VIEWS.get(view) {
        Some(view) => (view.trickle)(&|table| ruled(pond.trickle(table))),
        None => ruled(pond.trickle_sql(tpch::in_pond(view - VIEWS.len() + 1))).merge(&names()[view]).keyless(),
    }
}

impl Workload {
    async fn new(base: &Base) -> Result<Self> {
        let folder = base.copy().await?;
        let open = || Catchment::open(folder.path());
        let (writer, readers) = (open().await?, vec![open().await?, open().await?, open().await?]);
        let workload = Self { writer, readers, round: 0, _folder: folder };
        workload.refresh_all().await.map(|_| workload)
    }

    async fn round(&mut self, percent: f64) -> Result<Vec<Outcome>> {
        self.round += 1;
        let (round, cut) = (self.round, (percent * 10_000.0) as u64);
        for [table, number, edit] in EDITS {
            let (edit, draw) =
                (edit.replace("{}", ["1", "-1"][round % 2]), format!("({number} + {round} * 7919) * 2654435761 % 1000003"));
            self.writer.execute(&format!("UPDATE tpch.{table} SET {edit} WHERE {draw} % 1000000 < {cut}")).await?;
        }
        self.writer.settled().await;
        self.refresh_all().await
    }

    async fn refresh_all(&self) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::default(); names().len()];
        for way in (0..3).map(|turn| (turn + self.round) % 3) {
            for (view, outcome) in outcomes.iter_mut().enumerate() {
                let refresh = |pond: Pond| async move { terminal(&pond, view, (way == 0).then_some(1.0)).ivm(way != 1).await };
                let started = Instant::now();
                let reason = self.readers[way].transaction(WAYS[way], refresh).await?.report().reason;
                outcome.times[way] = started.elapsed();
                match way {
                    0 => assert!(matches!(reason, None | Some(Reason::FirstRun | Reason::OverMemory)), "{reason:?}"),
                    2 => outcome.choice = reason.is_some().into(),
                    _ => {}
                }
                self.readers[way].settled().await;
            }
        }
        Ok(outcomes)
    }
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime, base: &Base) -> anyhow::Result<()> {
    let (mut rounds, mut loaded, mut curves) = (Rounds::new(criterion, "crossover", 10), None, vec![Curve::new(); names().len()]);
    // For each default refresh, the median of the way that it went over that of the quicker.
    let mut costs = Vec::new();
    for percent in PERCENTS {
        let mut all = Vec::new();
        rounds.time(format!("{percent}%"), || {
            let workload = loaded.take().map_or_else(|| runtime.block_on(Workload::new(base)), Ok)?;
            all.push(runtime.block_on(loaded.insert(workload).round(percent))?);
            Ok(all[all.len() - 1].iter().map(|outcome| outcome.times[2]).sum())
        });
        for (view, curve) in curves.iter_mut().enumerate().filter(|_| !all.is_empty()) {
            let medians = [0, 1, 2].map(|way| median(all.iter().map(|round| round[view].times[way]).collect()).unwrap_or(0.0));
            costs.extend(all.iter().map(|round| medians[round[view].choice] / medians[0].min(medians[1])));
            curve.push(medians);
        }
    }
    drop(rounds);
    if curves[0].len() == PERCENTS.len() {
        report(curves)?;
        let (poor, worst) = (costs.iter().filter(|cost| **cost > 1.25).count(), costs.iter().copied().fold(1.0, f64::max));
        println!(
            "{poor} of {} default refreshes went a way that is over 1.25 times slower, and {worst:.1} at worst.",
            costs.len()
        );
    }
    Ok(())
}

fn report(mut curves: Vec<Curve>) -> anyhow::Result<()> {
    let row = |(name, curve): (String, &Curve)| {
        let cells =
            curve.iter().map(|[incremental, recompute, default]| format!("{incremental:.0} / {recompute:.0} / {default:.0}"));
        let worst =
            curve.iter().map(|[incremental, recompute, default]| default / incremental.min(*recompute)).fold(0.0, f64::max);
        format!("{name} | {} | {worst:.2}", Vec::from_iter(cells).join(" | "))
    };
    let header = Vec::from_iter(
        ["View".to_owned()].into_iter().chain(PERCENTS.map(|percent| format!("{percent}%"))).chain(["Worst".into()]),
    );
    print_table(&Vec::from_iter(header.iter().map(String::as_str)), &Vec::from_iter(names().into_iter().zip(&curves).map(row)));

    let queries = curves.split_off(VIEWS.len());
    let mean =
        |share: usize, way: usize| (queries.iter().map(|curve| curve[share][way].ln()).sum::<f64>() / queries.len() as f64).exp();
    curves.push((0..PERCENTS.len()).map(|share| [0, 1, 2].map(|way| mean(share, way))).collect());
    let titles = VIEWS.iter().map(|view| view.name).chain(["TPC-H, geometric mean"]);
    chart::draw_crossover(&Vec::from_iter(titles.zip(curves)))
}
