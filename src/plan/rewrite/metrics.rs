//! Replaces SQL's aggregate functions with Millpond's metrics, and normalises the floats that are grouped or sorted by.
//!
//! DataFusion's sums wrap around and depend on the order of their rows, its grouped `min` and `max` mishandle NaN, and it
//! tells NaNs and zeros apart by their bits.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, LogicalPlan, WindowFunctionDefinition, when};
use millpond_sql::rewrite::{is_arg_extreme, normalised, rewrite_each};

use crate::agg::{self, Udaf};
use crate::plan::calls::running_calls;

/// The metric that replaces one of DataFusion's own functions, and whether it takes the two arguments in reverse order.
fn metric_for(function: &AggregateUDF) -> Option<(agg::Metric, bool)> {
    let metric = match function.name() {
        "count" | "regr_count" => agg::count_of(""),
        "sum" => agg::sum(""),
        "avg" => agg::mean(""),
        "min" => agg::min(""),
        "max" => agg::max(""),
        "arg_min" if is_arg_extreme(function) => return Some((agg::argmin("", ""), false)),
        "arg_max" if is_arg_extreme(function) => return Some((agg::argmax("", ""), false)),
        "bool_and" => agg::bool_and(""),
        "bool_or" => agg::bool_or(""),
        "bit_and" => agg::bit_and(""),
        "bit_or" => agg::bit_or(""),
        "var" => agg::var(""),
        "var_pop" => agg::var("").population(),
        "stddev" => agg::stddev(""),
        "stddev_pop" => agg::stddev("").population(),
        "covar_samp" => agg::covariance("", ""),
        "covar_pop" => agg::covariance("", "").population(),
        "corr" => agg::pearson_correlation("", ""),
        "regr_slope" => agg::ols_slope("", ""),
        "regr_intercept" => agg::ols_intercept("", ""),
        _ => return None,
    };
    // The name is not enough: a caller may register another function under it.
    all_default_aggregate_functions().iter().any(|own| **own == *function).then(|| (metric, function.name().starts_with("regr_")))
}

/// The metric that replaces a call, with the call's result type, and the metric's arguments.
fn own_call(call: &Expr, function: &AggregateUDF, arguments: &[Expr], schema: &DFSchema) -> Result<Option<(Udaf, Vec<Expr>)>> {
    let Some((metric, is_reversed)) = metric_for(function) else { return Ok(None) };
    let mut arguments = arguments.to_vec();
    if is_reversed {
        arguments.reverse();
    }
    let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<_>>()?;
    // DataFusion adds up a few types that the metrics do not, such as durations.
    Ok(Udaf::new(&metric, types).ok().zip(call.get_type(schema).ok()).map(|(udaf, result)| (udaf.typed_as(&result), arguments)))
}

/// The value in the rows that a `FILTER` lets through, and NULL in the others.
pub(super) fn where_true(condition: Option<&Expr>, value: Expr) -> Result<Expr> {
    condition.map_or(Ok(value.clone()), |condition| when(condition.clone(), value).end())
}

pub(super) fn exact(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = match &node {
        // The `accumulate` step has already normalised its floats.
        LogicalPlan::Window(_) if !running_calls(&node).is_empty() => return Ok(Transformed::no(node)),
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_) => node.inputs()[0].schema().clone(),
        _ => return Ok(Transformed::no(node)),
    };
    let as_key = |expr: Expr| normalised(expr, &schema);
    if let LogicalPlan::Sort(_) = node {
        return node.map_expressions(|expr| as_key(expr).map(Transformed::yes));
    }
    let rewritten = rewrite_each(node, |expr| {
        let call = expr.clone().unalias_nested().data;
        Ok(Transformed::yes(match &call {
            Expr::AggregateFunction(AggregateFunction { func, params }) => {
                let AggregateFunctionParams { args, distinct, filter, .. } = params;
                let Some((udaf, arguments)) = own_call(&call, func, args, &schema)? else { return Ok(Transformed::no(expr)) };
                let counts_rows = |argument: &Expr| matches!(argument, Expr::Literal(value, _) if !ScalarValue::is_null(value));
                if func.name() == "count" && !distinct && filter.is_none() && arguments.iter().all(counts_rows) {
                    return Ok(Transformed::yes(Udaf::new(&agg::count(), vec![])?.call(vec![])));
                }
                let argument = |value| where_true(filter.as_deref(), if *distinct { as_key(value)? } else { value });
                let is_distinct = *distinct && !udaf.fold.goes_stale();
                let arguments = arguments.into_iter().map(argument).collect::<Result<_>>()?;
                Expr::AggregateFunction(AggregateFunction::new_udf(
                    AggregateUDF::from(udaf).into(),
                    arguments,
                    is_distinct,
                    None,
                    vec![],
                    None,
                ))
            }
            Expr::WindowFunction(window) => {
                let mut window = window.clone();
                window.params.partition_by = window.params.partition_by.into_iter().map(as_key).collect::<Result<_>>()?;
                for sort in &mut window.params.order_by {
                    sort.expr = as_key(sort.expr.clone())?;
                }
                if let WindowFunctionDefinition::AggregateUDF(function) = &window.fun {
                    match own_call(&call, function, &window.params.args, &schema)? {
                        Some((udaf, arguments))
                            if function.name() != "count" && !window.params.distinct && !udaf.fold.goes_stale() =>
                        {
                            (window.fun, window.params.args) =
                                (WindowFunctionDefinition::AggregateUDF(AggregateUDF::from(udaf).into()), arguments);
                        }
                        Some(_) => window.params.args = window.params.args.into_iter().map(as_key).collect::<Result<_>>()?,
                        None => {}
                    }
                }
                Expr::WindowFunction(window)
            }
            _ => as_key(call)?,
        }))
    })?;
    rewritten.map_data(LogicalPlan::recompute_schema)
}
