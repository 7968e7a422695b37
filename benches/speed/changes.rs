//! A join, two aggregates and running values under ever larger changes, with default settings, next to DataFusion's recompute.

use criterion::Criterion;
use tokio::runtime::Runtime;

use crate::chart;
use crate::data::Base;
use crate::rounds::{Rounds, print_table};
use crate::views::{VIEWS, Workload};

pub(crate) const SIZES: [usize; 6] = [10, 100, 1_000, 10_000, 100_000, 1_000_000];

/// A view's median milliseconds.
pub(crate) struct Times {
    pub(crate) view: &'static str,
    pub(crate) recompute: f64,
    /// For each of [`SIZES`].
    pub(crate) refreshes: Vec<f64>,
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime, base: &Base) -> anyhow::Result<()> {
    let (mut rounds, mut all) = (Rounds::new(criterion, "changes", 10), Vec::new());
    for view in &VIEWS {
        let mut workload = Workload::new(base, view);
        let recompute = rounds.time(format!("{}/recomputed", view.name), || runtime.block_on(workload.recompute()));
        let refreshes =
            SIZES.map(|lines| rounds.time(format!("{}/{lines}", view.name), || runtime.block_on(workload.round(lines))));
        if let (Some(recompute), Some(refreshes)) = (recompute, refreshes.into_iter().collect()) {
            all.push(Times { view: view.name, recompute, refreshes });
        }
    }
    drop(rounds);
    let row = |times: &Times| {
        let cells = times.refreshes.iter().chain([&times.recompute]).map(|time| format!("{time:.1}"));
        format!("`{}` | {}", times.view, Vec::from_iter(cells).join(" | "))
    };
    let sizes = SIZES.map(|size| size.to_string());
    let header = ["View"].into_iter().chain(sizes.iter().map(String::as_str)).chain(["Recompute"]);
    print_table(&Vec::from_iter(header), &Vec::from_iter(all.iter().map(row)));
    if all.len() == VIEWS.len() { chart::draw_changes(&all) } else { Ok(()) }
}
