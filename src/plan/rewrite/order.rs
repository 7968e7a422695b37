//! The order in which the rewrites and DataFusion's own rules are applied.

use std::sync::Arc;

use super::{Names, arithmetic, barrier, distinct, groups, metrics, null_safe, stored, subquery, ties};
use crate::error::error;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer};

/// A rewrite can copy a part of the plan, and that part may hold copies already.
const MOST_NODES: usize = 5_000;

/// Runs after type coercion.
#[derive(Debug)]
pub(in crate::plan) struct Corrections {
    /// False leaves the metrics of different values until after the optimiser.
    pub(in crate::plan) separates_distinct: bool,
}

impl AnalyzerRule for Corrections {
    fn name(&self) -> &str {
        "corrections"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = Names::default();
        let plan = plan.transform_up_with_subqueries(|node| bounded(groups::plain(node, &names)?)).data()?;
        let plan = plan.transform_up_with_subqueries(|node| bounded(subquery::flatten(node, &names)?)).data()?;
        let plan = plan.transform_up_with_subqueries(|node| {
            metrics::exact(node)?.transform_data(null_safe::as_equality)?.transform_data(arithmetic::checked)
        });
        if self.separates_distinct { distinct::separate(plan.data()?) } else { plan.data() }
    }
}

/// The one plan that both a recompute and the operator tree are made from.
pub(crate) fn maintainable(session: &SessionState, plan: LogicalPlan) -> crate::Result<LogicalPlan> {
    let mut rules = session.analyzer().rules.clone();
    rules.retain(|rule| rule.name() != "corrections");
    rules.push(Arc::new(Corrections { separates_distinct: false }));
    let analyzer = Analyzer { rules, ..session.analyzer().clone() };
    let plan = ties::settle(analyzer.execute_and_check(plan, session.config_options(), |_, _| {})?)?;
    let optimise = |plan, names: &[&str]| {
        let rules = session.optimizer().rules.iter().filter(|rule| names.contains(&rule.name()));
        Optimizer::with_rules(rules.cloned().collect()).optimize(plan, session, |_, _| {})
    };
    // Joins are put in order only while no projection stands between them, so their conditions have to arrive first.
    let plan = match plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(join) if join.on.is_empty())))? {
        true => {
            let plan = barrier::raise(optimise(plan, &["simplify_expressions"])?)?;
            optimise(plan, &["sieve", "extract_equijoin_predicate", "eliminate_cross_join", "push_down_filter"])?
        }
        false => barrier::raise(plan)?,
    };
    let plan = barrier::remove(session.optimizer().optimize(plan, session, |_, _| {})?)?;
    Ok(stored::store(distinct::separate(plan)?)?)
}

fn bounded(plan: Transformed<LogicalPlan>) -> Result<Transformed<LogicalPlan>> {
    let mut nodes = 0;
    if plan.transformed {
        plan.data.apply_with_subqueries(|_| {
            nodes += 1;
            match nodes {
                ..=MOST_NODES => Ok(TreeNodeRecursion::Continue),
                _ => Err(error!(Limit, "a query may come to at most {MOST_NODES} operators; store part of it as a table").into()),
            }
        })?;
    }
    Ok(plan)
}
