//! Building the nodes of a DataFusion plan.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, Filter, Join, LogicalPlan, Projection};

use crate::types::all_of;

/// Each of a plan's columns.
pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Values over a plan, each under the name of its place in `names`.
pub fn project_as(plan: LogicalPlan, values: Vec<Expr>, names: &DFSchema) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(names.columns());
    let named = named.map(|(value, Column { relation, name, .. })| value.unalias().alias_qualified(relation, name));
    project(plan, named.collect())
}

/// A plan's first columns, under other names.
pub fn renamed(plan: LogicalPlan, names: &DFSchema) -> Result<LogicalPlan> {
    let columns = columns_of(&plan);
    project_as(plan, columns, names)
}

/// The same node over other inputs, which have the same columns.
pub fn with_inputs(plan: &LogicalPlan, inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    Ok(plan.clone().map_children(|input| Ok(Transformed::yes(inputs.next().unwrap_or(input))))?.data)
}

/// A select list over a plan.
pub fn project(plan: LogicalPlan, list: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(list, plan.into()).map(LogicalPlan::Projection)
}

/// The rows for which all the conditions are true.
pub fn filter(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    if conditions.is_empty() { Ok(plan) } else { Filter::try_new(all_of(conditions), plan.into()).map(LogicalPlan::Filter) }
}

/// A row for each group: its values, and then the results of the calls.
pub fn aggregate(plan: LogicalPlan, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Aggregate::try_new(plan.into(), groups, calls).map(LogicalPlan::Aggregate)
}

/// The optimiser finds the keys among the conditions.
pub fn join(left: LogicalPlan, right: LogicalPlan, how: JoinType, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let (condition, nulls) = ((!conditions.is_empty()).then(|| all_of(conditions)), NullEquality::NullEqualsNothing);
    Join::try_new(left.into(), right.into(), vec![], condition, how, JoinConstraint::On, nulls, false).map(LogicalPlan::Join)
}

/// A node that only computes or renames columns, as a select list and its input.
pub fn as_projection(plan: &LogicalPlan) -> Option<(Vec<Expr>, &LogicalPlan)> {
    match plan {
        LogicalPlan::Projection(step) => Some((step.expr.clone(), &step.input)),
        LogicalPlan::SubqueryAlias(step) => {
            let renamed = columns_of(&step.input).into_iter().zip(step.schema.columns());
            Some((renamed.map(|(value, name)| value.alias_qualified(name.relation, name.name)).collect(), &step.input))
        }
        _ => None,
    }
}
