//! Finding the columns of a DataFusion plan, and building nodes over them.

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, Filter, Join, LogicalPlan, Projection, SortExpr};

use crate::zset::{Order, nullable};

pub(super) fn arrow_schema(schema: &DFSchema) -> SchemaRef {
    nullable(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}

/// The position of an expression that is a plain column.
pub(super) fn position(expr: &Expr, schema: &DFSchema) -> Result<usize> {
    match expr {
        Expr::Alias(alias) => position(&alias.expr, schema),
        _ => schema.index_of_column(expr.try_as_col().ok_or_else(|| internal_datafusion_err!("{expr} is not a column"))?),
    }
}

pub(super) fn order_of(order: &[SortExpr], schema: &DFSchema) -> Result<Order> {
    let part = |sort: &SortExpr| Ok((position(&sort.expr, schema)?, SortOptions::new(!sort.asc, sort.nulls_first)));
    order.iter().map(part).collect::<Result<_>>().map(Order)
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Values over a plan, each under the name of its place in `names`.
pub(super) fn project_as(plan: LogicalPlan, values: Vec<Expr>, names: &DFSchema) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(names.columns());
    let named = named.map(|(value, Column { relation, name, .. })| value.unalias().alias_qualified(relation, name));
    project(plan, named.collect())
}

/// A plan's first columns, under other names.
pub(super) fn renamed(plan: LogicalPlan, names: &DFSchema) -> Result<LogicalPlan> {
    let columns = columns_of(&plan);
    project_as(plan, columns, names)
}

/// The same node over other inputs, which have the same columns.
pub(super) fn with_inputs(plan: &LogicalPlan, inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    Ok(plan.clone().map_children(|input| Ok(Transformed::yes(inputs.next().unwrap_or(input))))?.data)
}

pub(super) fn project(plan: LogicalPlan, list: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(list, plan.into()).map(LogicalPlan::Projection)
}

pub(super) fn filter(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(predicate) => Filter::try_new(predicate, plan.into()).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

pub(super) fn aggregate(plan: LogicalPlan, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Aggregate::try_new(plan.into(), groups, calls).map(LogicalPlan::Aggregate)
}

/// The optimiser finds the keys among the conditions.
pub(super) fn join(left: LogicalPlan, right: LogicalPlan, how: JoinType, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let (condition, nulls) = (conjunction(conditions), NullEquality::NullEqualsNothing);
    Join::try_new(left.into(), right.into(), vec![], condition, how, JoinConstraint::On, nulls, false).map(LogicalPlan::Join)
}
