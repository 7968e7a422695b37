//! A table's recent runs: a plot of their times, and why any recomputed or failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use maud::{Markup, html};
use parking_lot::Mutex;

use super::{count, span};
use crate::{Catchment, OperatorReport, Reason, Report, Result, Status, Strategy, WriteReport};

/// How far back in its pond's history a table's runs are looked for.
const RUNS_READ: usize = 100;
const BARS: usize = 60;
const LISTED: usize = 5;
const BAR_WIDTH: usize = 9;
const SHORTEST: Duration = Duration::from_micros(100);
const PLOT_HEIGHT: f64 = 80.0;

/// The history of each pond that has been looked at, so that a page which stays open reads only its last run.
#[derive(Default)]
pub(super) struct Histories(Mutex<HashMap<String, Arc<[Report]>>>);

impl Histories {
    pub(super) async fn of(&self, catchment: &Catchment, pond: &str) -> Result<Arc<[Report]>> {
        // A bare name means the highest major to `history`, and the served one on the page.
        let served = catchment.status_of(pond).await?.into_iter().find(|status| status.served && status.major > 0);
        let line = served.map_or(pond.to_owned(), |status| format!("{}_v{}", status.pond, status.major));
        let head = |reports: &[Report]| reports.first().map(|last| (last.f, last.run, last.status));
        let last = head(&catchment.history(&line, 1).await?);
        if let Some(known) = self.0.lock().get(&line).filter(|known| head(known) == last) {
            return Ok(known.clone());
        }
        let reports = Arc::<[_]>::from(catchment.history(&line, RUNS_READ).await?);
        self.0.lock().insert(line, reports.clone());
        Ok(reports)
    }
}

struct Run {
    time: DateTime<Utc>,
    number: Option<u64>,
    elapsed: Duration,
    /// Several, where transactions have shared a commit. None if the run failed.
    writes: Vec<WriteReport>,
    failure: Option<String>,
}

/// The latest first.
pub(super) struct Runs(Vec<Run>);

fn why(write: &WriteReport) -> Option<String> {
    let reason = match write.reason? {
        Reason::FirstRun => "it was the first run",
        Reason::DefinitionChanged => "its definition had changed",
        Reason::SourceReplaced => "an input had been replaced, or its columns had changed",
        Reason::OutputModified => "something else had written the table",
        Reason::HistoryExpired => "the changes to an input had expired",
        Reason::OverThreshold => "more of an input had changed than its p allows",
        Reason::Requested => "a recompute was requested",
        Reason::NotIncremental => "the query cannot be maintained incrementally",
        Reason::OverMemory => "the change did not fit the memory limit",
        Reason::Cheaper => "so much had changed that a recompute was faster",
        other => return Some(format!("recomputed: {other}")),
    };
    Some(format!(
        "recomputed: {reason}{}",
        write.construct.as_ref().map(|construct| format!(" ({construct})")).unwrap_or_default()
    ))
}

impl Run {
    fn class(&self) -> &'static str {
        match (&self.failure, self.writes.iter().any(|write| write.reason.is_some())) {
            (Some(_), _) => "failed",
            (None, true) => "recomputed",
            (None, false) => "changed",
        }
    }

    fn outcome(&self) -> String {
        let plain = if self.writes.iter().any(|write| write.strategy.is_some()) { "incremental" } else { "written" };
        let failure = self.failure.as_ref().map(|cause| format!("failed: {cause}"));
        failure.or_else(|| self.writes.iter().find_map(why)).unwrap_or(plain.to_owned())
    }

    fn rows(&self) -> String {
        let sum = |rows: fn(&WriteReport) -> u64| count(self.writes.iter().map(rows).sum());
        if self.writes.is_empty() {
            String::new()
        } else {
            format!("+{} −{}", sum(|write| write.added), sum(|write| write.retracted))
        }
    }
}

impl Runs {
    pub(super) fn of(history: &[Report], table: &str) -> Self {
        let run = |report: &Report| {
            let is_its = |write: &&WriteReport| write.table == table && write.strategy != Some(Strategy::Unchanged);
            let writes = Vec::from_iter(report.writes.iter().filter(is_its).cloned());
            let failure = report.cause.as_ref().filter(|_| report.status == Status::Failed).map(ToString::to_string);
            let elapsed = if writes.is_empty() { report.elapsed } else { writes.iter().map(|write| write.elapsed).sum() };
            (failure.is_some() || !writes.is_empty()).then_some(Run {
                time: report.f,
                number: report.run,
                elapsed,
                writes,
                failure,
            })
        };
        Self(history.iter().filter_map(run).collect())
    }

    pub(super) fn last_costs(&self) -> &[OperatorReport] {
        self.0.iter().find_map(|run| run.writes.last()).map_or(&[], |write| &write.operators)
    }

    /// It lists the last few, and the last few that went otherwise than by the change. `failures` are those that no history has.
    pub(super) fn show(&self, failures: Vec<(DateTime<Utc>, String)>) -> Markup {
        let failed = |(time, cause)| Run { time, number: None, elapsed: Duration::ZERO, writes: vec![], failure: Some(cause) };
        let failures = Vec::from_iter(failures.into_iter().take(LISTED).map(failed));
        let notable = self.0.iter().skip(LISTED).filter(|run| run.class() != "changed").take(LISTED);
        let mut listed = Vec::from_iter(self.0.iter().take(LISTED).chain(notable).chain(&failures));
        listed.sort_by_key(|run| std::cmp::Reverse(run.time));
        html! {
            @if listed.is_empty() {
                p.quiet { "None of its pond's last " (RUNS_READ) " runs has changed it." }
            } @else {
                (self.plot())
                div.scrolls { table {
                    tr { th.number { "run" } th { "time, UTC" } th.number { "took" } th.number { "rows" } th { "how" } }
                    @for run in listed {
                        tr {
                            td.number { @if let Some(number) = run.number { (number) } }
                            td { (run.time.format("%b %-d %T")) }
                            td.number { @if !run.elapsed.is_zero() { (span(run.elapsed)) } }
                            td.number { (run.rows()) }
                            td.wraps.(run.class()) { (run.outcome()) }
                        }
                    }
                } }
            }
        }
    }

    /// Its scale is logarithmic, since a recompute may take a thousand times as long as a change.
    fn plot(&self) -> Markup {
        let runs = &self.0[..self.0.len().min(BARS)];
        let longest = runs.iter().map(|run| run.elapsed).max().unwrap_or_default().max(Duration::from_millis(1));
        html! {
            svg.plot viewBox={ "0 -14 " (BARS * BAR_WIDTH) " " (PLOT_HEIGHT + 15.0) } role="img" aria-label="How long each run took" {
                path.axis d={ "M0 0H" (BARS * BAR_WIDTH) "M0 " (PLOT_HEIGHT) "H" (BARS * BAR_WIDTH) } {}
                text.note y="-4" { (span(longest)) ", on a log scale from " (span(SHORTEST)) }
                @for (at, run) in runs.iter().rev().enumerate() {
                    @let height = (PLOT_HEIGHT * run.elapsed.div_duration_f64(SHORTEST).log(longest.div_duration_f64(SHORTEST))).max(1.0);
                    rect.(run.class()) x=(at * BAR_WIDTH) y=(format!("{:.1}", PLOT_HEIGHT - height)) width=(BAR_WIDTH - 2) height=(format!("{height:.1}")) {
                        title { (run.time.format("%T")) ", " (span(run.elapsed)) ": " (run.outcome()) }
                    }
                }
            }
        }
    }
}
