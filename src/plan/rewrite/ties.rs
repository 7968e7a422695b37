//! Makes whatever depends on the order of rows depend on their values alone.
//!
//! Ties are broken by the step's input columns, from left to right, NULLs last. Those columns become arguments of the
//! step, so that the optimiser keeps them. No more are added once they make up a key.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion::common::internal_err;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, PartitionEvaluator, Signature, SortExpr, Volatility, Window, WindowFunctionDefinition,
    WindowUDF, WindowUDFImpl, lit,
};
use millpond_sql::constant;
use millpond_sql::nodes::{columns_of, filter, project, project_as, renamed};
use millpond_sql::rewrite::{Names, limited, normalised, rewrite_each, unwrap_normalised};

use super::metrics::where_true;
use crate::agg::{Holistic, Udaf};
use crate::plan::calls::running_calls;
use crate::plan::extension::Role;
use crate::plan::keys::{checked_keys, tie_breakers};
use crate::plan::recursion::outside_rounds;
use crate::storage::is_readable;

/// Functions that need no tie-breaking: row order affects at most the last bits of their results.
const ORDER_FREE: [&str; 16] = [
    "median",
    "mode",
    "product",
    "percentile_cont",
    "percentile_disc",
    "approx_median",
    "approx_percentile_cont",
    "approx_percentile_cont_with_weight",
    "approx_distinct",
    "bit_xor",
    "regr_avgx",
    "regr_avgy",
    "regr_r2",
    "regr_sxx",
    "regr_syy",
    "regr_sxy",
];

pub(super) fn settle(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = Names::marked('~');
    let plan = outside_rounds(plan, |node| match &node {
        _ if let Some((rows, order, places, lists)) = limited(&node)? => {
            Ok(Transformed::yes(lists.into_iter().try_fold(top(rows, order, places, &names)?, project)?))
        }
        LogicalPlan::Window(window) if running_calls(&node).is_empty() => windows(window, &names).map(Transformed::yes),
        LogicalPlan::Aggregate(grouped) => {
            let (input, groups) = (grouped.input.clone(), grouped.group_expr.clone());
            rewrite_each(node, |expr| match expr.clone().unalias() {
                Expr::AggregateFunction(call) if !call.func.inner().is::<Udaf>() => {
                    holistic(call, Some(&groups), &input).map(Transformed::yes)
                }
                _ => Ok(Transformed::no(expr)),
            })
        }
        _ => Ok(Transformed::no(node)),
    })?;
    // A table has no order, so a sort without a limit is dropped.
    outside_rounds(plan, |node| match node {
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => Ok(Transformed::yes(Arc::unwrap_or_clone(sort.input))),
        other => Ok(Transformed::no(other)),
    })
}

/// The columns that break ties among rows that are equal in the expressions `level`.
fn ties<'a>(input: &LogicalPlan, level: impl Iterator<Item = &'a Expr>) -> Result<Vec<Expr>> {
    let place = |expr: &Expr| input.schema().maybe_index_of_column(unwrap_normalised(expr).unwrap_or(expr).try_as_col()?);
    let columns = columns_of(input);
    let ties = tie_breakers(0..columns.len(), level.filter_map(place).collect(), &checked_keys(input));
    // An outside table's unreadable column would fail the query, and no result can depend on it.
    let ties = ties.into_iter().filter(|&at| is_readable(input.schema().field(at)));
    ties.map(|at| normalised(columns[at].clone(), input.schema())).collect()
}

/// Adds a column to `input` for each expression that is not a plain column, and replaces the expression with that column.
fn as_columns<'a>(input: LogicalPlan, exprs: impl Iterator<Item = &'a mut Expr>, names: &Names) -> Result<LogicalPlan> {
    let mut list = columns_of(&input);
    exprs.filter(|expr| expr.try_as_col().is_none()).for_each(|expr| *expr = names.add(&mut list, "order", expr.clone()));
    if list.len() == input.schema().fields().len() { Ok(input) } else { project(input, list) }
}

fn top(input: LogicalPlan, mut order: Vec<SortExpr>, places: Range<usize>, names: &Names) -> Result<LogicalPlan> {
    if places.is_empty() {
        return filter(input, vec![lit(false)]);
    }
    let schema = input.schema().clone();
    order.extend(ties(&input, order.iter().map(|sort| &sort.expr))?.into_iter().map(|column| column.sort(true, false)));
    // Floats are normalised, since the rows are stored and must be found again by value.
    let values = columns_of(&input).into_iter().map(|column| normalised(column, &schema)).collect::<Result<_>>()?;
    let rows = as_columns(project_as(input, values, &schema)?, order.iter_mut().map(|sort| &mut sort.expr), names)?;
    renamed(Role::Top { by: 0, order, skip: places.start, fetch: places.len() }.over(rows), &schema)
}

/// Splits a window into one node for each distinct `PARTITION BY` and `ORDER BY`, and breaks the ties in each.
fn windows(window: &Window, names: &Names) -> Result<LogicalPlan> {
    let (mut rows, mut specs) = ((*window.input).clone(), Vec::<Vec<(Box<WindowFunction>, &FieldRef)>>::new());
    for (expr, field) in window.window_expr.iter().zip(&window.schema.fields()[rows.schema().fields().len()..]) {
        let Expr::WindowFunction(call) = expr.clone().unalias_nested().data else {
            return internal_err!("{expr} is no window function");
        };
        let is_alike = |other: &WindowFunction| {
            (&other.params.partition_by, &other.params.order_by) == (&call.params.partition_by, &call.params.order_by)
        };
        match specs.iter_mut().find(|calls| is_alike(&calls[0].0)) {
            Some(calls) => calls.push((call, field)),
            None => specs.push(vec![(call, field)]),
        }
    }
    for calls in specs {
        let (mut by, mut order) = (calls[0].0.params.partition_by.clone(), calls[0].0.params.order_by.clone());
        let mut ties = ties(&rows, by.iter().chain(order.iter().map(|sort| &sort.expr)))?;
        rows = as_columns(rows, by.iter_mut().chain(order.iter_mut().map(|sort| &mut sort.expr)).chain(&mut ties), names)?;
        let untie = |(mut call, field): (Box<WindowFunction>, &FieldRef)| {
            let untied = Untied {
                function: call.fun,
                arity: call.params.args.len(),
                result: field.clone(),
                signature: Signature::variadic_any(Volatility::Immutable),
            };
            call.params.args.extend(ties.iter().cloned().chain([lit(true)]));
            (call.fun, call.params.partition_by, call.params.order_by) =
                (Arc::new(WindowUDF::from(untied)).into(), by.clone(), order.clone());
            Expr::WindowFunction(call).alias(field.name())
        };
        rows = LogicalPlan::Window(Window::try_new(calls.into_iter().map(untie).collect(), rows.into())?);
    }
    project(rows, window.schema.columns().into_iter().map(Expr::Column).collect())
}

/// Wraps any aggregate function as a metric that is given all of its group's rows in order. With `groups`, ties are broken too.
pub(super) fn holistic(call: AggregateFunction, groups: Option<&[Expr]>, input: &LogicalPlan) -> Result<Expr> {
    let (schema, result) = (input.schema(), Expr::AggregateFunction(call.clone()).get_type(input.schema())?);
    let (mut params, mut arguments) = (call.params, Vec::new());
    for argument in &mut params.args {
        *argument = if argument.any_column_refs() { normalised(argument.clone(), schema)? } else { constant(argument.clone()) };
    }
    let mut order = params.order_by.clone();
    if let Some(groups) = groups.filter(|_| !params.distinct && !ORDER_FREE.contains(&call.func.name())) {
        let level = groups.iter().map(|group| if let Expr::Alias(alias) = group { &*alias.expr } else { group });
        order.extend(
            ties(input, level.chain(order.iter().map(|sort| &sort.expr)))?.into_iter().map(|column| column.sort(true, false)),
        );
    }
    for value in std::iter::once(&lit(true)).chain(order.iter().map(|sort| &sort.expr)).chain(&params.args) {
        arguments.push(where_true(params.filter.as_deref(), normalised(value.clone(), schema)?)?);
    }
    let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
    Ok(Holistic::udaf(call.func, &params, &order, types, result)?.call(arguments))
}

/// A window function whose own arguments are followed by the columns that break its ties, and by one constant.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Untied {
    pub(crate) function: WindowFunctionDefinition,
    pub(crate) arity: usize,
    result: FieldRef,
    signature: Signature,
}

impl WindowUDFImpl for Untied {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), self.result.data_type().clone(), true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("a view's window is evaluated by Millpond's own operator, which sorts its ties")
    }
}
