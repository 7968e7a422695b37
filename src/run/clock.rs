//! Notices that a run has read the clock, after which its pond cannot pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

use super::Run;
use crate::plan::{clock_at, unrepeatable_call};

#[derive(Debug, Default)]
pub(crate) struct ClockWatch(AtomicBool);

impl ClockWatch {
    pub(crate) fn note_read(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_read(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A ripple can add `now()` to a `DataFrame` after it was handed over, so the plan is looked at as it is about to run.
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

impl Run {
    /// The session of the `DataFrame`s that a ripple gets.
    pub(crate) fn session(&self) -> SessionState {
        let mut session = clock_at(&self.engine.session, self.f);
        session.add_analyzer_rule(Arc::<ClockWatch>::clone(&self.shared.clock));
        session
    }
}
