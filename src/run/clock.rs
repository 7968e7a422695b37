//! Notices that a run has read the clock, in which case the pond's next run has to execute even if no source has changed.
//! If only views that follow the clock have, that waits until the first of them is due.

use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use parking_lot::Mutex;

use crate::plan::unrepeatable_call;
use crate::storage::Validity;

#[derive(Debug, Default)]
pub(crate) struct ClockWatch {
    was_read: AtomicBool,
    pub(super) validity: Mutex<Option<Validity>>,
}

impl ClockWatch {
    pub(super) fn note_read(&self) {
        self.was_read.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_read(&self) -> bool {
        self.was_read.load(Ordering::Relaxed)
    }

    pub(super) fn note_validity(&self, own: Validity) {
        let mut all = self.validity.lock();
        *all = Some(all.map_or(own, |all| Validity { from: all.from.max(own.from), until: all.until.min(own.until) }));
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
