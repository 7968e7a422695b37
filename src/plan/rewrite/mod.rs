//! Rewrites that make a plan's answer the same whichever way it is run. They follow those of [`millpond_sql::rewrite`].
//!
//! [`Metrics`] applies to every plan, a plain query's included. [`maintainable`] goes on from there for a trickle.

mod clock;
mod distinct;
mod firsts;
mod metrics;
mod stored;
mod ties;

pub(crate) use clock::{as_of, has_readings};
pub(crate) use stored::can_change;
pub(crate) use ties::Untied;

use std::sync::Arc;

use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Analyzer, AnalyzerRule};
use millpond_sql::readings::with_readings;
use millpond_sql::rewrite::evaluated_once;
use millpond_sql::{Effort, optimise};

use super::session::{unrepeatable_beside_the_clock, unrepeatable_call};

/// Puts Millpond's metrics in place of DataFusion's aggregate functions.
#[derive(Debug)]
pub(super) struct Metrics {
    /// False leaves the rewrite of `DISTINCT` metrics until after the optimiser.
    pub(super) separates_distinct: bool,
}

impl AnalyzerRule for Metrics {
    fn name(&self) -> &str {
        "metrics"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up(metrics::exact).data()?;
        if self.separates_distinct { distinct::separate(plan) } else { Ok(plan) }
    }
}

/// The one plan that both a recompute and the operator tree are made from.
pub(crate) fn maintainable(session: &SessionState, plan: LogicalPlan, effort: Effort) -> crate::Result<LogicalPlan> {
    let mut rules = session.analyzer().rules.clone();
    rules.retain(|rule| rule.name() != "metrics");
    rules.push(Arc::new(Metrics { separates_distinct: false }));
    let analyzer = Analyzer { rules, ..session.analyzer().clone() };
    let plan = ties::settle(analyzer.execute_and_check(plan, session.config_options(), |_, _| {})?)?;
    // With ties broken, only a non-immutable function other than the clock can make two evaluations of one subplan differ.
    let plan = match unrepeatable_call(&plan)? {
        None => plan,
        Some(_) if unrepeatable_beside_the_clock(&plan)?.is_none() => with_readings(plan)?,
        Some(_) => evaluated_once(plan)?,
    };
    let plan = distinct::separate(optimise(plan, session, effort)?)?;
    let plan = if effort == Effort::Full { firsts::keep_firsts(plan)? } else { plan };
    Ok(stored::store(clock::out_of_joins(plan)?)?)
}
