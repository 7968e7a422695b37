//! Marks the rows that are kept in a hidden table only so that they can be looked up.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, lit};
use millpond_sql::nodes::{columns_of, project, project_as};
use millpond_sql::rewrite::normalised;

use super::has_readings;
use crate::plan::calls::calls_of;
use crate::plan::extension::{OwnNode, Role};
use crate::plan::input::input_of;
use crate::plan::recursion::reads_work_table;

/// Whether a plan reads an input or the clock.
pub(crate) fn can_change(plan: &LogicalPlan) -> bool {
    let is_input = |node: &LogicalPlan| matches!(node, LogicalPlan::TableScan(scan) if input_of(scan).is_some());
    plan.exists(|node| Ok(is_input(node) || has_readings(node))).unwrap_or(true)
}

pub(super) fn store(plan: LogicalPlan) -> Result<LogicalPlan> {
    // A subplan that never changes is run once and stored, whatever nodes it has.
    let plan = plan.transform_down(|node| match &node {
        LogicalPlan::EmptyRelation(_) => Ok(Transformed::no(node)),
        _ if can_change(&node) || reads_work_table(&node) => Ok(Transformed::no(node)),
        _ => Ok(Transformed::new(stored(node)?, true, TreeNodeRecursion::Jump)),
    });
    // A window's rows are stored if they are looked up, since finding one again would mean evaluating its partition.
    let store_windows = |node: LogicalPlan| {
        let looks_up = match &node {
            _ if has_readings(&node) => true,
            LogicalPlan::Aggregate(aggregate) => calls_of(aggregate).iter().flatten().any(|call| call.udaf.fold.goes_stale()),
            LogicalPlan::Join(_) | LogicalPlan::Window(_) => true,
            other => matches!(OwnNode::of(other), Some(OwnNode { role: Role::Top { .. }, .. })),
        };
        node.map_children(|child| match looks_up && passes_lookups_to_a_window(&child) && !reads_work_table(&child) {
            true => stored(child).map(Transformed::yes),
            false => Ok(Transformed::no(child)),
        })
    };
    // A recursive query finds its rows again by value too.
    let with_keys = |node: LogicalPlan| match node {
        LogicalPlan::RecursiveQuery(_) => node.map_children(|term| with_floats_normalised(term).map(Transformed::yes)),
        other => store_windows(other),
    };
    plan.data()?.transform_up(with_keys).data()
}

fn with_floats_normalised(plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    let values = columns_of(&plan).into_iter().map(|column| normalised(column, &schema)).collect::<Result<_>>()?;
    project_as(plan, values, &schema)
}

fn stored(plan: LogicalPlan) -> Result<LogicalPlan> {
    if plan.schema().fields().is_empty() {
        return project(Role::Stored.over(project(plan, vec![lit(true)])?), vec![]);
    }
    Ok(Role::Stored.over(with_floats_normalised(plan)?))
}

fn passes_lookups_to_a_window(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(_) | LogicalPlan::Extension(_) | LogicalPlan::Join(_) | LogicalPlan::RecursiveQuery(_) => false,
        other => other.inputs().into_iter().any(passes_lookups_to_a_window),
    }
}
