//! Marks the rows that are kept in a hidden table only so that they can be looked up.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, lit};
use millpond_sql::nodes::{columns_of, project, project_as};
use millpond_sql::rewrite::{normalised, outside_recursion};

use crate::plan::calls::calls_of;
use crate::plan::extension::{OwnNode, Role};
use crate::plan::input::input_of;

pub(crate) fn reads_an_input(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if input_of(scan).is_some()))).unwrap_or(true)
}

pub(super) fn store(plan: LogicalPlan) -> Result<LogicalPlan> {
    // A subplan that reads no input never changes, so it is run once and stored, whatever nodes it has.
    let plan = plan.transform_down(|node| match &node {
        LogicalPlan::RecursiveQuery(_) if reads_an_input(&node) => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
        LogicalPlan::EmptyRelation(_) => Ok(Transformed::no(node)),
        _ if reads_an_input(&node) => Ok(Transformed::no(node)),
        _ => Ok(Transformed::new(stored(node)?, true, TreeNodeRecursion::Jump)),
    });
    // A window's rows are stored if they are looked up, since finding one again would mean evaluating its whole partition.
    outside_recursion(plan.data()?, |node| {
        let looks_up = match &node {
            LogicalPlan::Aggregate(aggregate) => calls_of(aggregate).iter().flatten().any(|call| call.udaf.fold.goes_stale()),
            LogicalPlan::Join(_) | LogicalPlan::Window(_) => true,
            other => matches!(OwnNode::of(other), Some(OwnNode { role: Role::Top { .. }, .. })),
        };
        node.map_children(|child| match looks_up && passes_lookups_to_a_window(&child) {
            true => stored(child).map(Transformed::yes),
            false => Ok(Transformed::no(child)),
        })
    })
}

fn stored(plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    if schema.fields().is_empty() {
        return project(Role::Stored.over(project(plan, vec![lit(true)])?), vec![]);
    }
    let values = columns_of(&plan).into_iter().map(|column| normalised(column, &schema)).collect::<Result<_>>()?;
    Ok(Role::Stored.over(project_as(plan, values, &schema)?))
}

fn passes_lookups_to_a_window(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(_) | LogicalPlan::Extension(_) | LogicalPlan::Join(_) => false,
        other => other.inputs().into_iter().any(passes_lookups_to_a_window),
    }
}
