//! Frees a subquery of its references to the outer row, leaving conditions on which to join the two.
//!
//! Usually the references are all in filters, which are pulled up. Otherwise the subquery is run once for each distinct
//! value of them: those values are joined in at its bottom, and carried up as columns.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, SortExpr, Union, Window, WindowFrame, lit,
};

use super::limit::limited;
use super::normalise::same;
use super::{Names, rewrite_each};
use crate::nodes::{aggregate, as_projection, columns_of, filter, join, project};
use crate::stack::with_stack;

/// Whether each condition has to be of the outer row alone, or else equate a value of it with one of the subquery's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Equalities {
    Required,
    Optional,
}

pub(super) struct Correlation<'a> {
    pub(super) outer: &'a LogicalPlan,
    /// A simpler plan, which has those rows and more, and most of those columns.
    pub(super) earlier: &'a LogicalPlan,
    pub(super) names: &'a Names,
}

/// What an aggregate call gives for no rows, unless that is NULL.
pub(super) fn on_empty(call: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let Expr::AggregateFunction(function) = call.clone().unalias_nested().data else { return Ok(None) };
    let value = function.func.default_value(&call.get_type(schema)?)?;
    Ok((!value.is_null()).then(|| lit(value)))
}

/// Rewrites the subquery's side of a condition that meets [`Equalities::Required`].
pub(super) fn map_inner_side(condition: Expr, inner: &DFSchema, rewrite: impl FnOnce(Expr) -> Expr) -> Expr {
    let is_inner = |expr: &Expr| expr.column_refs().iter().any(|column| inner.has_column(column));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) if is_inner(&left) || is_inner(&right) => {
            let (inner, outer) = if is_inner(&left) { (*left, *right) } else { (*right, *left) };
            match (super::unwrap_null_safe(&inner), super::unwrap_null_safe(&outer)) {
                (Some(inner), Some(outer)) => same(outer.clone(), rewrite(inner.clone())),
                _ => outer.eq(rewrite(inner)),
            }
        }
        other => other,
    }
}

/// The rows of each partition whose places in an order, counted from 0, are in a range.
pub(super) fn first_rows(
    input: LogicalPlan,
    by: Vec<Expr>,
    order: Vec<SortExpr>,
    places: Range<usize>,
    names: &Names,
) -> Result<LogicalPlan> {
    let (columns, mut call, mut calls) = (columns_of(&input), WindowFunction::new(row_number_udwf(), vec![]), Vec::new());
    (call.params.partition_by, call.params.order_by, call.params.window_frame) = (by, order, WindowFrame::new(None));
    let number = names.add(&mut calls, "place", call.into());
    let within = vec![number.clone().gt(lit(places.start as u64)), number.lt_eq(lit(places.end as u64))];
    project(filter(LogicalPlan::Window(Window::try_new(calls, input.into())?), within)?, columns)
}

impl Correlation<'_> {
    /// The subquery's rows for all outer rows at once, with further columns, and the conditions that pair the two.
    pub(super) fn free(&self, rows: LogicalPlan, equalities: Equalities) -> Result<(LogicalPlan, Vec<Expr>)> {
        let is_equality = |condition: &Expr| match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if condition.any_column_refs() => {
                [(left, right), (right, left)]
                    .iter()
                    .any(|(inner, outer)| self.references_in(inner).is_empty() && !outer.any_column_refs())
            }
            _ => !condition.any_column_refs(),
        };
        let is_usable = |conditions: &[Expr]| match equalities {
            // Without a key there would be one row for no input, as if every outer row had a match.
            Equalities::Required => {
                conditions.iter().all(is_equality) && conditions.iter().any(Expr::any_column_refs) || conditions.is_empty()
            }
            Equalities::Optional => true,
        };
        if let Some((rows, conditions)) = self.pull(&rows)?.filter(|(_, conditions)| is_usable(conditions)) {
            let as_column =
                |column: &Column| Some(Expr::Column(column.clone())).filter(|_| self.outer.schema().has_column(column));
            return Ok((
                rows,
                conditions.into_iter().map(|condition| substitute(condition, &as_column).data()).collect::<Result<_>>()?,
            ));
        }
        let (references, mut list) = (self.references(&rows)?, Vec::new());
        let columns: Vec<_> =
            references.iter().map(|column| self.names.add(&mut list, "outer", Expr::Column(column.clone()))).collect();
        let source =
            if references.iter().all(|column| self.earlier.schema().has_column(column)) { self.earlier } else { self.outer };
        let domain =
            Domain { values: aggregate(project(source.clone(), list)?, columns.clone(), vec![])?, columns, references, of: self };
        let conditions =
            domain.references.iter().zip(&domain.columns).map(|(outer, own)| same(Expr::Column(outer.clone()), own.clone()));
        Ok((domain.push(&rows)?, conditions.collect()))
    }

    fn references_in(&self, expr: &Expr) -> Vec<Column> {
        let mut found = Vec::new();
        let _never_fails = expr.apply(|expr| {
            if let Expr::OuterReferenceColumn(_, column) = expr {
                found.extend(self.outer.schema().has_column(column).then(|| column.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        found
    }

    /// The outer columns that a plan refers to.
    fn references(&self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        let mut found = Vec::new();
        plan.apply(|node| {
            found.extend(node.expressions().iter().flat_map(|expr| self.references_in(expr)));
            Ok(TreeNodeRecursion::Continue)
        })?;
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// The plan without its correlated conditions, and those. `None` if it refers to the outer row anywhere else.
    fn pull(&self, plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        let is_correlated = |expr: &Expr| !self.references_in(expr).is_empty();
        if self.references(plan)?.is_empty() {
            return Ok(Some((plan.clone(), vec![])));
        }
        if let LogicalPlan::Filter(step) = plan {
            let Some((input, mut pulled)) = with_stack(|| self.pull(&step.input))? else { return Ok(None) };
            let (correlated, plain): (Vec<_>, _) =
                split_conjunction_owned(step.predicate.clone()).into_iter().partition(is_correlated);
            pulled.extend(correlated);
            return Ok(Some((filter(input, plain)?, pulled)));
        }
        let Some((mut list, input)) = as_projection(plan).filter(|(list, _)| !list.iter().any(is_correlated)) else {
            return Ok(None);
        };
        let Some((input, pulled)) = with_stack(|| self.pull(input))? else { return Ok(None) };
        let mut carry = |expr: Expr| match expr {
            Expr::Column(_) => Ok(Transformed::yes(self.names.add(&mut list, "inner", expr))),
            other => Ok(Transformed::no(other)),
        };
        let pulled = pulled.into_iter().map(|condition| condition.transform_up(&mut carry).data()).collect::<Result<_>>()?;
        Ok(Some((project(input, list)?, pulled)))
    }
}

pub(super) fn substitute(expr: Expr, value_of: &impl Fn(&Column) -> Option<Expr>) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| match &expr {
        Expr::OuterReferenceColumn(_, column) if let Some(value) = value_of(column) => Ok(Transformed::yes(value)),
        _ => Ok(Transformed::no(expr)),
    })
}

/// The distinct values of the outer columns that a subquery refers to.
struct Domain<'a> {
    of: &'a Correlation<'a>,
    references: Vec<Column>,
    values: LogicalPlan,
    /// Those of `values`, one for each reference.
    columns: Vec<Expr>,
}

impl Domain<'_> {
    /// A plan's rows for each of the values, which it has as further columns.
    fn push(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        if self.of.references(plan)?.is_empty() {
            return join(plan.clone(), self.values.clone(), JoinType::Inner, vec![]);
        }
        let value_of = |column: &Column| Some(self.columns[self.references.iter().position(|own| own == column)?].clone());
        let node = rewrite_each(plan.clone(), |expr| substitute(expr, &value_of))?.data;
        let (push, with_own) =
            (|input: &LogicalPlan| with_stack(|| self.push(input)), |list: &[Expr]| [list, &self.columns].concat());
        match &node {
            _ if let Some((list, input)) = as_projection(&node) => project(push(input)?, with_own(&list)),
            _ if let Some((rows, order, places, lists)) = limited(&node)? => {
                let order = order.into_iter().map(|sort| Ok(sort.with_expr(substitute(sort.expr.clone(), &value_of)?.data)));
                let rows = first_rows(push(&rows)?, self.columns.clone(), order.collect::<Result<_>>()?, places, self.of.names)?;
                lists.into_iter().try_fold(rows, |rows, list| {
                    Ok(rewrite_each(project(rows, with_own(&list))?, |expr| substitute(expr, &value_of))?.data)
                })
            }
            LogicalPlan::Filter(step) => filter(push(&step.input)?, vec![step.predicate.clone()]),
            LogicalPlan::Sort(step) => push(&step.input),
            LogicalPlan::Unnest(step) => unnest_with_options(push(&step.input)?, step.exec_columns.clone(), step.options.clone()),
            LogicalPlan::Aggregate(step) => {
                let rows = aggregate(push(&step.input)?, with_own(&step.group_expr), step.aggr_expr.clone())?;
                if !step.group_expr.is_empty() {
                    return Ok(rows);
                }
                // Each value has its row, even one for which there was nothing to add up.
                let mut list = self.columns.clone();
                for (call, name) in plan.expressions().iter().zip(step.schema.columns()) {
                    let results = [Some(Expr::Column(name.clone())), on_empty(call, step.input.schema())?];
                    list.push(coalesce(results.into_iter().flatten().collect()).alias_qualified(name.relation, name.name));
                }
                let (rows, _, on) = self.set_apart(rows, &step.schema)?;
                project(join(self.values.clone(), rows, JoinType::Left, on)?, list)
            }
            LogicalPlan::Window(_) => {
                let input = push(node.inputs()[0])?;
                let partition = |expr| match expr {
                    Expr::WindowFunction(mut call) => {
                        call.params.partition_by.extend(self.columns.clone());
                        Ok(Transformed::yes(Expr::WindowFunction(call)))
                    }
                    other => Ok(Transformed::no(other)),
                };
                let calls = rewrite_each(node, |expr| expr.transform_up(partition))?.data.expressions();
                Window::try_new(calls, input.into()).map(LogicalPlan::Window)
            }
            LogicalPlan::Union(step) => {
                let branch = |input: &Arc<LogicalPlan>| project(push(input)?, with_own(&columns_of(input))).map(Arc::new);
                let union =
                    LogicalPlan::Union(Union::try_new_with_loose_types(step.inputs.iter().map(branch).collect::<Result<_>>()?)?);
                let names = step.schema.columns().into_iter().zip(columns_of(&union));
                let list: Vec<_> = names.map(|(name, value)| value.alias_qualified(name.relation, name.name)).collect();
                project(union, with_own(&list))
            }
            LogicalPlan::Join(step) => self.push_into_join(step),
            _ => plan_err!("a recursive query cannot refer to the row of an outer query"),
        }
    }

    fn push_into_join(&self, step: &Join) -> Result<LogicalPlan> {
        use JoinType::{Full, Right, RightAnti, RightSemi};
        let keys = step.on.iter().map(|(left, right)| match step.null_equality {
            datafusion::common::NullEquality::NullEqualsNull => same(left.clone(), right.clone()),
            _ => left.clone().eq(right.clone()),
        });
        let (mut on, left): (Vec<_>, _) = (keys.chain(step.filter.clone()).collect(), with_stack(|| self.push(&step.left))?);
        if !matches!(step.join_type, Full | Right | RightAnti | RightSemi) && self.of.references(&step.right)?.is_empty() {
            return join(left, (*step.right).clone(), step.join_type, on);
        }
        let (right, theirs, paired) = self.set_apart(with_stack(|| self.push(&step.right))?, step.right.schema())?;
        on.extend(paired);
        let value = |(ours, theirs): (&Expr, Expr)| match step.join_type {
            Full => coalesce(vec![ours.clone(), theirs]).alias(ours.schema_name().to_string()),
            Right | RightAnti | RightSemi => theirs.alias(ours.schema_name().to_string()),
            _ => ours.clone(),
        };
        let list = step.schema.columns().into_iter().map(Expr::Column).chain(self.columns.iter().zip(theirs).map(value));
        project(join(left, right, step.join_type, on)?, list.collect())
    }

    /// Pushed rows with new names for the values, those names, and the conditions that pair them with other pushed rows.
    fn set_apart(&self, rows: LogicalPlan, own: &DFSchema) -> Result<(LogicalPlan, Vec<Expr>, Vec<Expr>)> {
        let mut list: Vec<_> = own.columns().into_iter().map(Expr::Column).collect();
        let theirs: Vec<_> = self.columns.iter().map(|column| self.of.names.add(&mut list, "outer", column.clone())).collect();
        let on = self.columns.iter().zip(&theirs).map(|(ours, theirs)| same(ours.clone(), theirs.clone())).collect();
        Ok((project(rows, list)?, theirs, on))
    }
}
