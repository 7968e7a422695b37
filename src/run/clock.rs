//! Notices that a run has read the clock, in which case the pond's next run has to execute even if no source has changed.

use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use crate::plan::unrepeatable_call;

#[derive(Debug, Default)]
pub(crate) struct ClockWatch(AtomicBool);

impl ClockWatch {
    pub(super) fn note_read(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_read(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A ripple can add `now()` to a `DataFrame` after receiving it, so each plan is inspected just before it executes.
impl AnalyzerRule for ClockWatch {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> datafusion::error::Result<LogicalPlan> {
        if unrepeatable_call(&plan)?.is_some() {
            self.note_read();
        }
        Ok(plan)
    }

    fn name(&self) -> &str {
        "clock_watch"
    }
}
