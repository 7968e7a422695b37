//! Puts a `top` for each key beneath `row_number() <= n`, so that a change meets only the first rows of its partition.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, Window, lit};
use millpond_sql::nodes::{columns_of, project, project_as, with_inputs};
use millpond_sql::rewrite::normalised;

use crate::plan::calls::{SqlCall, sql_calls};
use crate::plan::recursion::outside_rounds;
use crate::plan::{Role, origins};

pub(super) fn keep_firsts(plan: LogicalPlan) -> Result<LogicalPlan> {
    outside_rounds(plan, |node| {
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
        for (value, most) in split_conjunction(&filter.predicate).into_iter().filter_map(upper_bound) {
            if let [column] = origins(value, node.schema())[..]
                && let Some(input) = limited(&filter.input, column, most)?
            {
                return with_inputs(&node, [input]).map(Transformed::yes);
            }
        }
        Ok(Transformed::no(node))
    })
}

/// A value, and the greatest whole number that the condition lets it be.
fn upper_bound(condition: &Expr) -> Option<(&Expr, usize)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let (value, operator, limit) = if left.as_literal().is_some() { (right, op.swap()?, left) } else { (left, *op, right) };
    let limit = limit.as_literal().filter(|limit| limit.data_type().is_integer())?.cast_to(&DataType::UInt32);
    let Ok(ScalarValue::UInt32(Some(limit))) = limit else { return None };
    let most = match operator {
        Operator::Eq | Operator::LtEq => limit,
        Operator::Lt => limit.checked_sub(1)?,
        _ => return None,
    };
    (most > 0).then_some((value, most as usize))
}

/// The plan without the rows in which a column is over `most`, if that column is a row number.
fn limited(plan: &LogicalPlan, column: usize, most: usize) -> Result<Option<LogicalPlan>> {
    let below = match plan {
        LogicalPlan::Window(window) => return over_top(plan, window, column, most),
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => column,
        LogicalPlan::Projection(step) if let [origin] = origins(&step.expr[column], step.input.schema())[..] => origin,
        _ => return Ok(None),
    };
    limited(plan.inputs()[0], below, most)?.map(|input| with_inputs(plan, [input])).transpose()
}

fn over_top(plan: &LogicalPlan, window: &Window, column: usize, most: usize) -> Result<Option<LogicalPlan>> {
    let (calls, columns, schema) = (sql_calls(plan), columns_of(&window.input), window.input.schema());
    // A rank depends only on the rows before its own.
    let is_rank = |call: &SqlCall| matches!(call.builtin(), Some("row_number" | "rank" | "dense_rank"));
    let number =
        column.checked_sub(columns.len()).and_then(|at| calls.get(at)).filter(|call| call.builtin() == Some("row_number"));
    let Some(number) = number.filter(|_| calls.iter().all(is_rank)) else { return Ok(None) };
    let (mut leading, others): (Vec<_>, Vec<_>) =
        columns.iter().cloned().partition(|column| number.call.params.partition_by.contains(column));
    let by = leading.len();
    leading.extend(others);
    // Floats are normalised, since the rows are stored and must be found again by value.
    let rows = project((*window.input).clone(), leading.clone())?;
    let values = leading.into_iter().map(|column| normalised(column, schema)).collect::<Result<_>>()?;
    let rows = project_as((*window.input).clone(), values, rows.schema())?;
    let top = Role::Top { by, order: number.order.clone(), skip: 0, fetch: most }.over(rows);
    if most == 1 && by > 0 {
        let ones = window.window_expr.iter().map(|_| lit(1u64));
        return project_as(top, columns.into_iter().chain(ones).collect(), plan.schema()).map(Some);
    }
    with_inputs(plan, [project(top, columns)?]).map(Some)
}
