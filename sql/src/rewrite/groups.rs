//! `DISTINCT`, grouping sets, `INTERSECT ALL` and `EXCEPT ALL`, as plain aggregates.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality, ScalarValue, UnnestOptions, internal_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{coalesce, least};
use datafusion::functions_aggregate::expr_fn::{count, min};
use datafusion::functions_nested::expr_fn::range;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{Aggregate, Distinct, DistinctOn, Expr, GroupingSet, Join, LogicalPlan, Sort, Union, cast, lit};

use super::Names;
use super::correlation::first_rows;
use super::normalise::same;
use crate::nodes::{aggregate, columns_of, join, project, project_as, renamed};
use crate::types::{INTERVAL, interval_key};

pub(crate) fn plain(node: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    Ok(Transformed::yes(match &node {
        LogicalPlan::Distinct(Distinct::All(input)) if let LogicalPlan::Union(union) = &**input => {
            // One aggregate serves a whole chain of unions.
            let branches = |branch: &Arc<LogicalPlan>| match &**branch {
                LogicalPlan::Aggregate(inner) if let (true, LogicalPlan::Union(inner)) = (is_whole(inner), &*inner.input) => {
                    inner.inputs.clone()
                }
                _ => vec![branch.clone()],
            };
            let inputs = union.inputs.iter().flat_map(branches).collect();
            grouped_by(LogicalPlan::Union(Union { inputs, schema: union.schema.clone() }), columns_of(input), vec![], names)?
        }
        LogicalPlan::Distinct(Distinct::All(input)) => grouped_by((**input).clone(), columns_of(input), vec![], names)?,
        LogicalPlan::Distinct(Distinct::On(DistinctOn { on_expr, select_expr, sort_expr, input, schema })) => {
            let order = sort_expr.clone().unwrap_or_default();
            let mut rows = first_rows((**input).clone(), on_expr.clone(), order.clone(), 0..1, names)?;
            if !order.is_empty() {
                rows = LogicalPlan::Sort(Sort { expr: order, input: rows.into(), fetch: None });
            }
            project_as(rows, select_expr.clone(), schema)?
        }
        LogicalPlan::Aggregate(grouped) if let [Expr::GroupingSet(sets)] = &grouped.group_expr[..] => {
            each_set(grouped, sets, names)?
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema, .. })
            if schema.fields()[..group_expr.len()].iter().any(|field| *field.data_type() == INTERVAL) =>
        {
            grouped_by((**input).clone(), group_expr.clone(), aggr_expr.clone(), names)?
        }
        // Only set operations make such joins. One with a distinct left side has no counts to lose.
        LogicalPlan::Join(operation @ Join { null_equality: NullEquality::NullEqualsNull, join_type, left, .. })
            if matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti) && !is_distinct(left) =>
        {
            counted(operation, names)?
        }
        _ => return Ok(Transformed::no(node)),
    }))
}

/// Intervals of one length are one group, which shows the one of them with the fewest months and days.
fn grouped_by(input: LogicalPlan, groups: Vec<Expr>, mut calls: Vec<Expr>, names: &Names) -> Result<LogicalPlan> {
    let plain = aggregate(input.clone(), groups.clone(), calls.clone())?;
    let is_interval = |at: usize| *plain.schema().field(at).data_type() == INTERVAL;
    if !(0..groups.len()).any(is_interval) {
        return Ok(plain);
    }
    let (mut keys, mut list) = (Vec::new(), columns_of(&plain));
    for (at, group) in groups.into_iter().enumerate() {
        if is_interval(at) {
            names.add(&mut keys, "length", interval_key(group.clone().unalias()));
            list[at] = names.add(&mut calls, "interval", min(group.unalias()));
        } else {
            keys.push(group);
        }
    }
    project_as(aggregate(input, keys, calls)?, list, plain.schema())
}

/// Whether it only drops the copies of whole rows.
fn is_whole(grouped: &Aggregate) -> bool {
    grouped.aggr_expr.is_empty() && grouped.group_expr == columns_of(&grouped.input)
}

fn is_distinct(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate(grouped) if grouped.aggr_expr.is_empty())
}

/// A union of one aggregate for each set. DataFusion's own has no row for the empty set when there is no input.
fn each_set(grouped: &Aggregate, sets: &GroupingSet, names: &Names) -> Result<LogicalPlan> {
    // A lone `ROLLUP` or `CUBE` is spelt out only in a product with something else.
    let nothing = Expr::GroupingSet(GroupingSet::GroupingSets(vec![vec![]]));
    let [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] =
        &enumerate_grouping_sets(vec![Expr::GroupingSet(sets.clone()), nothing])?[..]
    else {
        return internal_err!("grouping sets were not spelt out");
    };
    let (all, schema, mut branches) = (grouping_set_to_exprlist(&grouped.group_expr)?, &grouped.schema, Vec::new());
    for set in sets {
        let own: Vec<_> = all.iter().copied().filter(|expr| set.contains(expr)).cloned().collect();
        let rows = match own.is_empty() && grouped.aggr_expr.is_empty() {
            true => aggregate((*grouped.input).clone(), vec![], vec![count(lit(1))])?,
            false => grouped_by((*grouped.input).clone(), own, grouped.aggr_expr.clone(), names)?,
        };
        let (mut columns, mut values, mut absent) = (columns_of(&rows).into_iter(), Vec::new(), 0u64);
        for (expr, field) in all.iter().zip(schema.fields()) {
            absent = absent << 1 | u64::from(!set.contains(expr));
            values.extend(if set.contains(expr) { columns.next() } else { Some(lit(ScalarValue::try_from(field.data_type())?)) });
        }
        values.push(lit(ScalarValue::from(absent).cast_to(schema.field(all.len()).data_type())?));
        values.extend(columns.take(grouped.aggr_expr.len()));
        branches.push(Arc::new(project_as(rows, values, schema)?));
    }
    match &branches[..] {
        [only] => Ok((**only).clone()),
        _ => renamed(LogicalPlan::Union(Union::try_new_with_loose_types(branches)?), schema),
    }
}

/// Counts each row on both sides, and repeats it as often as the operation leaves it. DataFusion's plan keeps all of a
/// row's copies, or none.
fn counted(operation: &Join, names: &Names) -> Result<LogicalPlan> {
    let (mut ours, mut theirs, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    let [our_count, their_count] = [&mut ours, &mut theirs].map(|list| names.add(list, "copies", count(lit(1))));
    let on: Vec<_> =
        operation.on.iter().map(|(left, right)| same(left.clone(), names.add(&mut keys, "key", right.clone()))).collect();
    let columns = columns_of(&operation.left);
    let (left, right) =
        (aggregate((*operation.left).clone(), columns.clone(), ours)?, aggregate((*operation.right).clone(), keys, theirs)?);
    let (how, copies) = match operation.join_type {
        JoinType::LeftSemi => (JoinType::Inner, least(vec![our_count, their_count])),
        _ => (JoinType::Left, our_count - coalesce(vec![their_count, lit(0i64)])),
    };
    let mut list = columns.clone();
    let each = names.add(&mut list, "copy", range(lit(0i64), cast(copies, DataType::Int64), lit(1i64)));
    let (rows, each) = (project(join(left, right, how, on)?, list)?, each.try_as_col().into_iter().cloned().collect());
    project_as(unnest_with_options(rows, each, UnnestOptions::new().with_preserve_nulls(false))?, columns, &operation.schema)
}
