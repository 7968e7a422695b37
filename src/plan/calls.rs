//! Finds Millpond's own metrics among the calls of a plan's aggregates and windows.

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, SortExpr, WindowFunctionDefinition};
use millpond_sql::nodes::{self, columns_of};

use super::Untied;
use crate::acc::Udwf;
use crate::agg::{self, Udaf};
use crate::error::Result;

pub(crate) struct Call<'a> {
    pub(crate) udaf: &'a Udaf,
    pub(crate) arguments: &'a [Expr],
    pub(crate) is_distinct: bool,
}

/// The calls of an aggregate's metrics, if all are Millpond's own.
pub(crate) fn calls_of(aggregate: &logical::Aggregate) -> Option<Vec<Call<'_>>> {
    fn call_of(expr: &Expr) -> Option<Call<'_>> {
        match expr {
            Expr::Alias(alias) => call_of(&alias.expr),
            Expr::AggregateFunction(call) if call.params.filter.is_none() => {
                let udaf = call.func.inner().downcast_ref::<Udaf>()?;
                Some(Call { udaf, arguments: call.params.args.get(..udaf.arity())?, is_distinct: call.params.distinct })
            }
            _ => None,
        }
    }
    let has_grouping_sets = aggregate.group_expr.iter().any(|expr| matches!(expr, Expr::GroupingSet(_)));
    aggregate.aggr_expr.iter().map(call_of).collect::<Option<_>>().filter(|_| !has_grouping_sets)
}

pub(crate) fn row_count() -> Result<Udaf> {
    Udaf::new(&agg::count(), vec![])
}

/// An aggregate's groups over `input`, each with its count of rows and the states of its metrics.
pub(crate) fn folding(aggregate: &logical::Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
    to_states(aggregate, input, aggregate.group_expr.clone(), |_, udaf, arguments| udaf.giving_state().call(arguments.to_vec()))
}

/// Merges the partial states that several [`folding`]s produced for a group into one row.
pub(crate) fn merging(aggregate: &logical::Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut groups = columns_of(&input);
    let states = groups.split_off(aggregate.group_expr.len());
    to_states(aggregate, input, groups, |at, udaf, _| udaf.merging_states().call(vec![states[at].clone()]))
}

fn to_states(
    aggregate: &logical::Aggregate,
    input: LogicalPlan,
    groups: Vec<Expr>,
    state: impl Fn(usize, &Udaf, &[Expr]) -> Expr,
) -> Result<LogicalPlan> {
    let (count, calls) = (row_count()?, calls_of(aggregate).unwrap_or_default());
    let calls = std::iter::once((&count, &[][..])).chain(calls.iter().map(|call| (call.udaf, call.arguments))).enumerate();
    let states = calls.map(|(at, (udaf, arguments))| state(at, udaf, arguments).alias(format!("state {at}")));
    Ok(nodes::aggregate(input, groups, states.collect())?)
}

/// The calls of a window of running values. It is empty for any other plan.
pub(crate) fn running_calls(plan: &LogicalPlan) -> Vec<(&Udwf, &WindowFunctionParams)> {
    fn call_of(expr: &Expr) -> Option<(&Udwf, &WindowFunctionParams)> {
        match expr {
            Expr::Alias(alias) => call_of(&alias.expr),
            Expr::WindowFunction(call) if let WindowFunctionDefinition::WindowUDF(function) = &call.fun => {
                Some((function.inner().downcast_ref()?, &call.params))
            }
            _ => None,
        }
    }
    let LogicalPlan::Window(window) = plan else { return vec![] };
    window.window_expr.iter().map(call_of).collect::<Option<_>>().unwrap_or_default()
}

/// A call of one of SQL's window functions, as it was written.
pub(crate) struct SqlCall {
    pub(crate) call: WindowFunction,
    /// Its `ORDER BY`, and then the columns that break its ties.
    pub(crate) order: Vec<SortExpr>,
}

impl SqlCall {
    /// The function's name, unless it is a caller's own.
    pub(crate) fn builtin(&self) -> Option<&str> {
        let is_builtin = match &self.call.fun {
            WindowFunctionDefinition::WindowUDF(function) => all_default_window_functions().contains(function),
            WindowFunctionDefinition::AggregateUDF(function) => all_default_aggregate_functions().contains(function),
        };
        is_builtin.then(|| self.call.fun.name())
    }
}

/// The calls of a window whose ties have been settled. It is empty for any other plan.
pub(crate) fn sql_calls(plan: &LogicalPlan) -> Vec<SqlCall> {
    let call_of = |expr: &Expr| {
        let Expr::WindowFunction(mut call) = expr.clone().unalias_nested().data else { return None };
        let WindowFunctionDefinition::WindowUDF(function) = call.fun.clone() else { return None };
        let untied = function.inner().downcast_ref::<Untied>()?;
        let ties = call.params.args.split_off(untied.arity).into_iter().filter(|tie| tie.as_literal().is_none());
        let order = call.params.order_by.iter().cloned().chain(ties.map(|tie| tie.sort(true, false))).collect();
        call.fun = untied.function.clone();
        Some(SqlCall { call: *call, order })
    };
    let LogicalPlan::Window(window) = plan else { return vec![] };
    window.window_expr.iter().map(call_of).collect::<Option<_>>().unwrap_or_default()
}
