//! The rewrites without which a plan cannot run, or gives another answer than SQL's. None is an optimisation.

mod arithmetic;
mod correlation;
mod graft;
mod groups;
mod limit;
mod normalise;
mod subquery;
mod walk;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;

pub(crate) use arithmetic::Checked;
pub use arithmetic::{checked_operators, unchecked, unwrap_fitted};
pub use limit::{Limited, limited};
pub use normalise::unwrap_null_safe;
pub(crate) use normalise::{Normalise, as_normalised};
pub use normalise::{normalised, unwrap_normalised};
pub(crate) use subquery::has_subquery;
pub use walk::{Names, rewrite_each};

use crate::error::over_limit;
pub use crate::functions::collecting::is_arg_extreme;
pub use crate::physical::evaluated_once;

/// A rewrite can copy a part of the plan, and that part may hold copies already.
const MOST_NODES: usize = 5_000;

/// A node as plain aggregates and joins: without `DISTINCT`, grouping sets or subqueries. Its inputs are so already.
pub(crate) fn lowered(node: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    let plan = match subquery::flatten(node, names)? {
        // The node is now beneath a select list.
        flat if flat.transformed => flat.transform_data(|list| list.map_children(|node| groups::plain(node, names)))?,
        same => groups::plain(same.data, names)?,
    };
    let mut nodes = 0;
    if plan.transformed {
        plan.data.apply_with_subqueries(|_| {
            nodes += 1;
            match nodes {
                ..=MOST_NODES => Ok(TreeNodeRecursion::Continue),
                _ => Err(over_limit(format!("a query may come to at most {MOST_NODES} operators; store part of it as a table"))),
            }
        })?;
    }
    Ok(plan)
}

/// Applies them all, once every operand has its type. A plan from SQL is lowered already, but a program may add steps to it.
#[derive(Debug)]
pub(crate) struct Corrections;

impl AnalyzerRule for Corrections {
    fn name(&self) -> &str {
        "corrections"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = Names::marked(' ');
        let plan = plan.transform_up_with_subqueries(|node| lowered(node, &names)).data()?;
        plan.transform_up_with_subqueries(|node| normalise::as_equality(node)?.transform_data(arithmetic::checked)).data()
    }
}
