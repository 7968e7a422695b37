//! Subqueries, as joins.
//!
//! An `EXISTS` or `IN` that a `WHERE` insists on is a semi or anti join. Any other subquery is an aggregate that is joined
//! to the outer rows, and an expression over its results. Those results are flags where they can be, and not counts, so
//! that most changes to the subquery's rows stop there.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{ExprSchema, JoinType, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_aggregate::expr_fn::{bool_or, count, max, min};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator, binary_expr, lit, when};

use super::correlation::{Correlation, Equalities, map_inner_side, on_empty};
use super::graft::grafted;
use super::{Names, rewrite_each};
use crate::error::invalid;
use crate::kernel::{Args, Kernel};
use crate::nodes::{aggregate, as_projection, columns_of, filter, join, project, renamed};

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_))
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(is_subquery(expr))).unwrap_or(false)
}

/// Replaces the subqueries of one node. Those within them are gone already.
pub(crate) fn flatten(node: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    let is_lateral = matches!(&node, LogicalPlan::Join(join) if lateral(&join.right).is_some());
    if !is_lateral && !node.expressions().iter().any(has_subquery) {
        return Ok(Transformed::no(node));
    }
    let schema = node.schema().clone();
    let plan = match node {
        LogicalPlan::Filter(step) => restrict(Arc::unwrap_or_clone(step.input), step.predicate, names)?,
        LogicalPlan::Join(step) => joined(step, names)?,
        _ if let [input] = node.inputs()[..] => {
            let mut outer = Outer::new(input.clone(), names);
            let node = rewrite_each(node, |expr| outer.replace(expr))?.data;
            node.with_new_exprs(node.expressions(), vec![outer.rows])?
        }
        _ => return plan_err!("a subquery cannot stand in VALUES; use SELECT"),
    };
    Ok(Transformed::yes(project(plan, schema.columns().into_iter().map(Expr::Column).collect())?))
}

/// The rows for which a predicate is true, with any further columns.
fn restrict(input: LogicalPlan, predicate: Expr, names: &Names) -> Result<LogicalPlan> {
    // The plain conditions come first, since they may be those of a comma join.
    let (nested, plain): (Vec<_>, _) = split_conjunction_owned(predicate).into_iter().partition(has_subquery);
    let (mut outer, mut rest) = (Outer::new(filter(input, plain)?, names), Vec::new());
    for condition in nested {
        let (condition, is_negated) = match condition {
            Expr::Not(inner) if matches!(*inner, Expr::Exists(_)) => (*inner, true),
            other => (other, false),
        };
        let (rows, is_anti) = match condition {
            Expr::Exists(Exists { subquery, negated }) => ((*subquery.subquery).clone(), negated != is_negated),
            Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => {
                let value = outer.replace(*expr)?.data;
                (outer.matching(&subquery.subquery, value)?, false)
            }
            other => {
                rest.push(outer.replace(other)?.data);
                continue;
            }
        };
        let (rows, on) = outer.correlation().free(project(rows, vec![])?, Equalities::Optional)?;
        outer.rows = join(outer.rows, rows, if is_anti { JoinType::LeftAnti } else { JoinType::LeftSemi }, on)?;
    }
    filter(outer.rows, rest)
}

/// The subquery on the right of a lateral join.
fn lateral(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => lateral(&alias.input),
        LogicalPlan::Subquery(subquery) => Some(&subquery.subquery),
        _ => None,
    }
}

fn joined(step: Join, names: &Names) -> Result<LogicalPlan> {
    let Join { left, right, on, filter: condition, join_type, .. } = step;
    let (mut left, mut right) = (Arc::unwrap_or_clone(left), Arc::unwrap_or_clone(right));
    let mut on: Vec<_> = on.into_iter().map(|(left, right)| left.eq(right)).collect();
    if let Some(rows) = lateral(&right) {
        let is_inner = join_type == JoinType::Inner;
        let is_unconditional = on.is_empty() && condition.as_ref().is_none_or(|condition| *condition == lit(true));
        if (is_inner || (join_type == JoinType::Left && is_unconditional))
            && let Some(rows) = grafted(rows, &left, !is_inner)?
        {
            return restrict(rows, on.into_iter().chain(condition).reduce(Expr::and).unwrap_or(lit(true)), names);
        }
        let correlation = Correlation { outer: &left, earlier: &left, names };
        let (rows, conditions) = correlation.free(renamed(rows.clone(), right.schema())?, Equalities::Optional)?;
        on.extend(conditions);
        right = rows;
    }
    let (nested, plain): (Vec<_>, _) = condition.into_iter().flat_map(split_conjunction_owned).partition(has_subquery);
    on.extend(plain);
    if join_type == JoinType::Inner {
        return restrict(join(left, right, join_type, on)?, nested.into_iter().fold(lit(true), Expr::and), names);
    }
    for condition in nested {
        let replaced = condition.transform_up(|expr| {
            if !is_subquery(&expr) {
                return Ok(Transformed::no(expr));
            }
            let side = match (refers_to(&expr, &left)?, refers_to(&expr, &right)?) {
                (true, true) => return plan_err!("a subquery in the ON of an outer join may refer to only one of its sides"),
                (_, true) => &mut right,
                _ => &mut left,
            };
            let mut outer = Outer::new(side.clone(), names);
            outer.replace(expr).inspect(|_| *side = outer.rows)
        });
        on.push(replaced.data()?);
    }
    join(left, right, join_type, on)
}

fn refers_to(subquery: &Expr, side: &LogicalPlan) -> Result<bool> {
    let outer_references = rows_of(subquery).all_out_ref_exprs();
    let is_own = |expr: &Expr| matches!(expr, Expr::Column(column) | Expr::OuterReferenceColumn(_, column) if side.schema().has_column(column));
    Ok(outer_references.iter().any(is_own) || subquery.exists(|expr| Ok(is_own(expr)))?)
}

fn rows_of(subquery: &Expr) -> LogicalPlan {
    match subquery {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => (*subquery.subquery).clone(),
        _ => LogicalPlan::default(),
    }
}

/// The rows that subqueries are evaluated for.
struct Outer<'a> {
    /// With a column for each result so far.
    rows: LogicalPlan,
    original: LogicalPlan,
    names: &'a Names,
}

impl<'a> Outer<'a> {
    fn new(rows: LogicalPlan, names: &'a Names) -> Self {
        Self { original: rows.clone(), rows, names }
    }

    fn correlation(&self) -> Correlation<'_> {
        Correlation { outer: &self.rows, earlier: &self.original, names: self.names }
    }

    fn replace(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|expr| {
            let negate = |value: Expr, is_negated: bool| if is_negated { !value } else { value };
            Ok(Transformed::yes(match expr {
                Expr::ScalarSubquery(subquery) => self.scalar(&subquery.subquery)?,
                Expr::Exists(Exists { subquery, negated }) => negate(self.exists((*subquery.subquery).clone())?, negated),
                Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                    negate(self.any(*expr, Operator::Eq, &subquery.subquery)?, negated)
                }
                Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => match (quantifier, op.negate()) {
                    (SetQuantifier::Any, _) => self.any(*expr, op, &subquery.subquery)?,
                    (SetQuantifier::All, Some(opposite)) => !self.any(*expr, opposite, &subquery.subquery)?,
                    _ => return plan_err!("ALL does not go with {op}"),
                },
                other => return Ok(Transformed::no(other)),
            }))
        })
    }

    /// Joins the outer rows to some aggregates of a subquery's rows, and returns their results.
    fn attach(&mut self, rows: LogicalPlan, calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let (mut inputs, mut named, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for call in calls {
            let call = call.transform_down(|expr| match expr {
                Expr::Column(_) | Expr::OuterReferenceColumn(..) => {
                    Ok(Transformed::new(self.names.add(&mut inputs, "value", expr), true, TreeNodeRecursion::Jump))
                }
                other => Ok(Transformed::no(other)),
            });
            results.push(self.names.add(&mut named, "subquery", call.data()?));
        }
        let (rows, conditions) = self.correlation().free(project(rows, inputs)?, Equalities::Required)?;
        if conditions.is_empty() {
            self.rows = join(std::mem::take(&mut self.rows), aggregate(rows, vec![], named)?, JoinType::Inner, vec![])?;
            return Ok(results);
        }
        let (mut keys, mut on) = (Vec::new(), Vec::new());
        for condition in conditions {
            on.push(map_inner_side(condition, rows.schema(), |inner| self.names.add(&mut keys, "key", inner)));
        }
        for (result, call) in results.iter_mut().zip(&named) {
            if let Some(value) = on_empty(call, rows.schema())? {
                *result = coalesce(vec![result.clone(), value]);
            }
        }
        self.rows = join(std::mem::take(&mut self.rows), aggregate(rows, keys, named)?, JoinType::Left, on)?;
        Ok(results)
    }

    fn exists(&mut self, rows: LogicalPlan) -> Result<Expr> {
        Ok(self.attach(rows, vec![bool_or(lit(true))])?.remove(0).is_not_null())
    }

    /// The rows of a subquery whose one column equals a value of the outer row.
    fn matching(&self, rows: &LogicalPlan, value: Expr) -> Result<LogicalPlan> {
        let value = value.transform_up(|expr| match expr {
            Expr::Column(column) => {
                Ok(Transformed::yes(Expr::OuterReferenceColumn(self.rows.schema().field_from_column(&column)?.clone(), column)))
            }
            other => Ok(Transformed::no(other)),
        });
        filter(rows.clone(), vec![only_column(rows)?.eq(value.data()?)])
    }

    /// `value op ANY (rows)`, which is NULL if only a NULL might have made it true.
    fn any(&mut self, value: Expr, op: Operator, rows: &LogicalPlan) -> Result<Expr> {
        let column = only_column(rows)?;
        let mut calls = vec![bool_or(column.clone().is_null())];
        match op {
            Operator::Eq => {}
            Operator::Gt | Operator::GtEq => calls.push(min(column.clone())),
            Operator::Lt | Operator::LtEq => calls.push(max(column.clone())),
            Operator::NotEq => calls.extend([min(column.clone()), max(column.clone())]),
            other => return plan_err!("ANY does not go with {other}"),
        }
        let mut results = self.attach(rows.clone(), calls)?;
        let has_null = results.remove(0);
        let witness = match results.into_iter().map(|extreme| binary_expr(value.clone(), op, extreme)).reduce(Expr::or) {
            Some(comparison) => comparison,
            None => self.exists(self.matching(rows, value.clone())?)?,
        };
        let unknown = lit(ScalarValue::Boolean(None));
        when(witness, lit(true))
            .when(has_null.clone().is_null(), lit(false))
            .when(has_null.or(value.is_null()), unknown)
            .otherwise(lit(false))
    }

    fn scalar(&mut self, rows: &LogicalPlan) -> Result<Expr> {
        let column = only_column(rows)?;
        if let Some(mut values) = self.one_row(rows)? {
            return Ok(values.remove(0));
        }
        let only = Kernel::new("only", column.get_type(rows.schema())?, only);
        Ok(only.call(self.attach(rows.clone(), vec![min(column), count(lit(1))])?))
    }

    /// The columns of a subquery that is an aggregate with no groups, and so has exactly one row.
    fn one_row(&mut self, rows: &LogicalPlan) -> Result<Option<Vec<Expr>>> {
        if let LogicalPlan::Aggregate(totals) = rows {
            return totals
                .group_expr
                .is_empty()
                .then(|| self.attach((*totals.input).clone(), totals.aggr_expr.clone()))
                .transpose();
        }
        let Some((exprs, input)) = as_projection(rows) else { return Ok(None) };
        let Some(values) = self.one_row(input)? else { return Ok(None) };
        let substitute = |expr: Expr| match expr {
            Expr::Column(column) => Ok(Transformed::yes(values[input.schema().index_of_column(&column)?].clone())),
            Expr::OuterReferenceColumn(_, column) if self.rows.schema().has_column(&column) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            other => Ok(Transformed::no(other)),
        };
        exprs.into_iter().map(|expr| expr.unalias().transform_up(substitute).data()).collect::<Result<_>>().map(Some)
    }
}

fn only_column(rows: &LogicalPlan) -> Result<Expr> {
    match <[_; 1]>::try_from(columns_of(rows)) {
        Ok([column]) => Ok(column),
        Err(columns) => plan_err!("a subquery that stands for a value has one column, not {}", columns.len()),
    }
}

/// A scalar subquery's value, given how many rows it has.
fn only(args: &Args) -> Result<ArrayRef> {
    match args.arrays[1].as_primitive::<Int64Type>().iter().flatten().find(|&rows| rows > 1) {
        Some(rows) => Err(invalid!("a subquery that stands for one value has {rows} rows")),
        None => args.whole(0),
    }
}
