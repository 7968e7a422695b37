//! The line that ends the output of a command which has refreshed several views.

use std::time::Duration;

use crate::{Report, Strategy, WriteReport};

/// The reports as text, followed by their summary.
pub(super) fn summarised(reports: &[Report]) -> String {
    Vec::from_iter(reports.iter().map(Report::to_string).chain(summary(reports))).join("\n")
}

fn summary(reports: &[Report]) -> Option<String> {
    let writes = reports.iter().flat_map(|report| report.writes.iter().map(|write| (&report.pond, write)));
    let views = Vec::from_iter(writes.filter(|(_, write)| write.strategy.is_some()));
    let (pond, slowest) = views.iter().max_by_key(|(_, view)| view.elapsed).filter(|_| views.len() > 1)?;
    let total = |of: &dyn Fn(&WriteReport) -> u64| views.iter().map(|(_, view)| of(view)).sum::<u64>();
    let [incremental, recomputed, unchanged] = [Strategy::Incremental, Strategy::Comprehensive, Strategy::Unchanged]
        .map(|strategy| total(&|view| (view.strategy == Some(strategy)).into()));
    Some(format!(
        "{} views in {:.1?}: {incremental} incremental, {recomputed} recomputed, {unchanged} unchanged; +{} -{} rows; slowest {pond}.{} ({:.1?})",
        views.len(),
        reports.iter().map(|report| report.elapsed).sum::<Duration>(),
        total(&|view| view.added),
        total(&|view| view.retracted),
        slowest.table,
        slowest.elapsed,
    ))
}
