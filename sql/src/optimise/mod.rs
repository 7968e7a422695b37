//! The optimiser. Its rules are the ones listed in [`optimise`], so a new version of DataFusion adds none.
//!
//! An expression that can fail stays on the rows that it was written for: `10 / n > 1` never moves beneath the filter or the
//! join that removes the rows where `n` is 0.

mod failing;
mod filters;
mod fold;
mod joins;
mod order;
mod prune;
mod sizes;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{FetchType, LogicalPlan, SkipType, Sort};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
pub use failing::only_overflows;
pub(crate) use failing::unguarded;
pub use fold::constant;
pub(crate) use order::order_joins;

use crate::nodes::with_inputs;
use crate::stack::with_ample_stack;

/// How much of the optimiser to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Only what a query needs to finish: the clock is read, and equalities become the keys of joins. An answer found this
    /// way is a check on the other rules.
    Least,
    /// Every rule.
    Full,
}

/// The plan has been through the session's analyzer.
pub fn optimise(plan: LogicalPlan, config: &dyn OptimizerConfig, effort: Effort) -> Result<LogicalPlan> {
    if let LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) = plan {
        return plan.map_children(|plan| optimise(plan, config, effort).map(Transformed::yes)).data();
    }
    with_ample_stack(|| {
        let plan = fold::fold(plan, config, effort)?;
        let plan = filters::Mover(effort).push(plan, vec![])?;
        let plan = failing::guard(plan)?;
        match effort {
            Effort::Least => Ok(plan),
            Effort::Full => prune::prune(plan, config)?.transform_up(keep_only_the_top).data(),
        }
    })
}

/// Tells a sort how many of its rows a limit needs.
fn keep_only_the_top(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    fn with_fetch(plan: &LogicalPlan, fetch: usize) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Ok(LogicalPlan::Sort(Sort { fetch: Some(fetch), ..sort.clone() })),
            LogicalPlan::Projection(step) => with_inputs(plan, [with_fetch(&step.input, fetch)?]),
            _ => Ok(plan.clone()),
        }
    }
    // DataFusion sets aside room for that many at once.
    const MOST_FETCHED: usize = 1 << 20;
    if let LogicalPlan::Limit(limit) = &node
        && let (SkipType::Literal(skip), FetchType::Literal(Some(fetch @ 1..))) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        && skip.saturating_add(fetch) <= MOST_FETCHED
    {
        return with_inputs(&node, [with_fetch(&limit.input, skip + fetch)?]).map(Transformed::yes);
    }
    Ok(Transformed::no(node))
}

/// All of it, as the one rule of a session.
#[derive(Debug)]
pub(crate) struct Optimise;

impl OptimizerRule for Optimise {
    fn name(&self) -> &str {
        "optimise"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        optimise(crate::physical::evaluated_once(plan)?, config, Effort::Full).map(Transformed::yes)
    }
}
