//! `DISTINCT` metrics.
//!
//! An inner aggregate finds the distinct values, and a union adds them to the group's plain rows. Each metric's
//! columns are NULL in the rows that are not meant for it, and every metric skips NULLs.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, Union, lit};
use millpond_sql::nodes::{columns_of, project_as, renamed};
use millpond_sql::rewrite::rewrite_each;

use super::ties::holistic;
use crate::plan::Call;
use crate::plan::calls::calls_of;

/// For a maintained plan this runs after the optimiser, so that the union's branches share one input.
pub(super) fn separate(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| match &node {
        LogicalPlan::Aggregate(aggregate)
            if let Some(calls) = calls_of(aggregate).filter(|calls| calls.iter().any(|call| call.is_distinct)) =>
        {
            over_union(aggregate, &calls).map(Transformed::yes)
        }
        // Only a plain query still has DataFusion's own functions here. Beside one, `DISTINCT` and ordered calls become holistic.
        LogicalPlan::Aggregate(aggregate) => {
            let input = aggregate.input.clone();
            rewrite_each(node, |expr| match expr.clone().unalias() {
                Expr::AggregateFunction(call) if call.params.distinct || needs_an_order(&call) => {
                    holistic(call, None, &input).map(Transformed::yes)
                }
                _ => Ok(Transformed::no(expr)),
            })
        }
        _ => Ok(Transformed::no(node)),
    })
    .data()
}

/// DataFusion would sort the aggregate's whole input for such a call, and so refuses two calls with different orders.
fn needs_an_order(call: &AggregateFunction) -> bool {
    !call.params.order_by.is_empty() && call.func.order_sensitivity().hard_requires() && !call.func.supports_within_group_clause()
}

fn over_union(aggregate: &Aggregate, calls: &[Call]) -> Result<LogicalPlan> {
    // Each column of the union, and the branch that fills it: 0 for plain rows, and `None` for all.
    let (mut values, mut owners) = (aggregate.group_expr.clone(), vec![None; aggregate.group_expr.len()]);
    let mut spans = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        let start = values.len();
        values.extend(if call.arguments.is_empty() { vec![lit(true)] } else { call.arguments.to_vec() });
        owners.resize(values.len(), Some(if call.is_distinct { at + 1 } else { 0 }));
        spans.push(start..values.len());
    }
    let values = values.into_iter().enumerate().map(|(at, value)| value.unalias().alias(format!("distinct {at}")));
    let rows = LogicalPlan::Projection(Projection::try_new(values.collect(), aggregate.input.clone())?);
    let (columns, schema) = (columns_of(&rows), rows.schema());

    let mut branches = Vec::new();
    for branch in (0..=calls.len()).filter(|branch| owners.contains(&Some(*branch))) {
        let is_own = |at: &usize| owners[*at].is_none_or(|owner| owner == branch);
        let own = (0..columns.len()).filter(is_own).map(|at| columns[at].clone()).collect();
        let input = match branch {
            0 => rows.clone(),
            _ => LogicalPlan::Aggregate(Aggregate::try_new(rows.clone().into(), own, vec![])?),
        };
        let value =
            |at| if is_own(&at) { Ok(columns[at].clone()) } else { ScalarValue::try_from(schema.field(at).data_type()).map(lit) };
        branches.push(Arc::new(project_as(input, (0..columns.len()).map(value).collect::<Result<_>>()?, schema)?));
    }
    let input = if branches.len() == 1 { branches.remove(0) } else { LogicalPlan::Union(Union::try_new(branches)?).into() };
    let calls = calls.iter().zip(spans).map(|(call, span)| Ok(call.udaf.skipping_nulls()?.call(columns[span].to_vec())));
    let folded = Aggregate::try_new(input, columns[..aggregate.group_expr.len()].to_vec(), calls.collect::<Result<_>>()?)?;
    renamed(LogicalPlan::Aggregate(folded), &aggregate.schema)
}
