//! A join, two aggregates and running values under small, medium and large changes, beside DataFusion's recompute.

use criterion::Criterion;
use tokio::runtime::Runtime;

use crate::data::Base;
use crate::rounds::{Rounds, print_table};
use crate::views::{VIEWS, Workload};

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime, base: &Base) {
    let (mut rounds, mut rows) = (Rounds::new(criterion, "changes", 10), Vec::new());
    for view in &VIEWS {
        let mut workload = Workload::new(base, view);
        let mut times = vec![rounds.time(format!("{}/recomputed", view.name), || runtime.block_on(workload.recompute()))];
        for lines in [10, 1_000, 100_000] {
            times.push(rounds.time(format!("{}/{lines}", view.name), || runtime.block_on(workload.round(lines))));
        }
        if times.iter().any(Option::is_some) {
            let cells: Vec<_> = times.iter().map(|time| time.map_or_else(String::new, |time| format!("{time:.1}"))).collect();
            rows.push(format!("`{}` | {}", view.name, cells.join(" | ")));
        }
    }
    drop(rounds);
    print_table(&["View", "DataFusion", "10 updates", "1,000 updates", "100,000 updates"], &rows);
}
