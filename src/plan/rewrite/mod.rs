//! Rewrites of DataFusion's plan, so that its answer is SQL's and is the same whichever way it is run.
//!
//! [`Corrections`] apply to every plan, a plain query's included. [`maintainable`] goes on from there for a trickle.

mod arithmetic;
mod barrier;
mod correlation;
mod distinct;
mod groups;
mod metrics;
mod normalise;
mod null_safe;
mod opaque;
mod push_down;
mod stored;
mod subquery;
mod ties;

use std::cell::Cell;
use std::sync::Arc;

pub(crate) use arithmetic::checked_operators;
pub(super) use arithmetic::unchecked;
pub(super) use barrier::Sieve;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer};
pub(super) use normalise::Planner;
pub(crate) use normalise::{normalised, unwrap_normalised};
pub(super) use null_safe::unwrap_null_safe;
pub(super) use opaque::{GuardStack, HideOrders};
pub(super) use push_down::PushDown;
pub(super) use stored::reads_an_input;
pub(super) use ties::Untied;

use crate::error::error;

/// A rewrite can copy a part of the plan, and that part may hold copies already.
const MOST_NODES: usize = 5_000;

/// Runs after type coercion.
#[derive(Debug)]
pub(super) struct Corrections {
    /// False leaves the metrics of different values until after the optimiser.
    pub(super) separates_distinct: bool,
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

/// Names for the columns that a rewrite adds.
#[derive(Default)]
struct Names(Cell<usize>);

impl Names {
    fn fresh(&self, hint: &str) -> String {
        format!("{hint} {}", self.0.replace(self.0.get() + 1))
    }

    /// Adds a value to a select list under a new name, and returns that column.
    fn add(&self, list: &mut Vec<Expr>, hint: &str, value: Expr) -> Expr {
        let name = self.fresh(hint);
        list.push(value.unalias().alias(&name));
        ident(name)
    }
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

/// Rewrites each of a node's expressions, and keeps its columns' names.
fn rewrite_each(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    })
}

/// Applies a rewrite from the bottom up, but not within a recursive query, which only DataFusion can run.
fn outside_recursion(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<LogicalPlan> {
    fn walk(
        plan: LogicalPlan,
        rewrite: &mut dyn FnMut(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::RecursiveQuery(_) => Ok(Transformed::no(plan)),
            _ => crate::task::with_stack(|| plan.map_children(|child| walk(child, rewrite))?.transform_data(rewrite)),
        }
    }
    walk(plan, &mut rewrite).data()
}
