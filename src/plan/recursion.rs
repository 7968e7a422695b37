//! The shape of a recursive query. Its *work table* holds the rows of the last round, from which its step makes those of the next.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{JoinType, LogicalPlan, TableScan};

use crate::task::with_stack;

/// The name of the recursive query, if this is a scan of its work table.
fn work_table_of(scan: &TableScan) -> Option<String> {
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<CteWorkTable>()?.name().to_owned())
}

/// Whether a plan reads the work table of a recursive query around it, and so has other rows in each round.
pub(crate) fn reads_work_table(plan: &LogicalPlan) -> bool {
    fn reads<'a>(plan: &'a LogicalPlan, own: &mut Vec<&'a str>) -> bool {
        if let LogicalPlan::TableScan(scan) = plan {
            return work_table_of(scan).is_some_and(|name| !own.contains(&name.as_str()));
        }
        let known = own.len();
        own.extend(if let LogicalPlan::RecursiveQuery(query) = plan { Some(query.name.as_str()) } else { None });
        let found = plan.inputs().into_iter().any(|input| with_stack(|| reads(input, own)));
        own.truncate(known);
        found
    }
    reads(plan, &mut vec![])
}

/// Applies a rewrite from the bottom up, but not to the nodes that are run again in each round.
pub(super) fn outside_rounds(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let recurses = plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
    plan.transform_up(|node| if recurses && reads_work_table(&node) { Ok(Transformed::no(node)) } else { rewrite(node) }).data()
}

/// Whether a step is *linear*: what it makes of some rows of the work table is the sum of what it makes of each.
pub(crate) fn is_linear(step: &LogicalPlan) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
    let inputs = step.inputs();
    let reading = Vec::from_iter((0..inputs.len()).filter(|&at| reads_work_table(inputs[at])));
    match (step, &reading[..]) {
        (LogicalPlan::TableScan(scan), _) => work_table_of(scan).is_some(),
        (LogicalPlan::Join(join), &[side]) => {
            matches!((join.join_type, side), (Inner, _) | (Left | LeftSemi | LeftAnti, 0) | (Right | RightSemi | RightAnti, 1))
                && with_stack(|| is_linear(inputs[side]))
        }
        (LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_), [_]) => {
            with_stack(|| is_linear(inputs[0]))
        }
        _ => false,
    }
}
