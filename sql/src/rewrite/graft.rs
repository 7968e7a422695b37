//! A lateral subquery that reads no table, such as an `unnest`, needs no join: its steps are applied to the outer rows.

use datafusion::common::{Column, NullHandling};
use datafusion::error::Result;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::correlation::substitute;
use crate::nodes::{columns_of, filter, project};

/// The outer rows with the subquery's columns, if it is such a one. With `keeps_all`, a row for which it gives nothing has NULLs.
pub(super) fn grafted(subquery: &LogicalPlan, outer: &LogicalPlan, keeps_all: bool) -> Result<Option<LogicalPlan>> {
    let as_column = |column: &Column| outer.schema().has_column(column).then(|| Expr::Column(column.clone()));
    let own = |expr: &Expr| Ok(substitute(expr.clone(), &as_column)?.data);
    let (mut steps, mut bottom) = (Vec::new(), subquery);
    while let LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) = bottom {
        steps.push(bottom);
        bottom = bottom.inputs()[0];
    }
    if !matches!(bottom, LogicalPlan::EmptyRelation(empty) if empty.produce_one_row && empty.schema.fields().is_empty()) {
        return Ok(None);
    }
    // The columns that are NULL in a row which is only kept, once there can be such rows.
    let (mut rows, mut padded) = (outer.clone(), None::<Vec<Column>>);
    for step in steps.into_iter().rev() {
        rows = match step {
            LogicalPlan::Projection(step) => {
                let is_padded =
                    |expr: &Expr, padded: &[Column]| expr.clone().unalias().try_as_col().is_some_and(|own| padded.contains(own));
                if padded.as_ref().is_some_and(|padded| !step.expr.iter().all(|expr| is_padded(expr, padded))) {
                    return Ok(None);
                }
                padded = padded.map(|_| step.schema.columns());
                project(rows, columns_of(outer).into_iter().map(Ok).chain(step.expr.iter().map(own)).collect::<Result<_>>()?)?
            }
            LogicalPlan::Filter(step) if !keeps_all => filter(rows, vec![own(&step.predicate)?])?,
            LogicalPlan::Unnest(step) if !keeps_all => {
                unnest_with_options(rows, step.exec_columns.clone(), step.options.clone())?
            }
            LogicalPlan::Unnest(step) if padded.is_none() && step.exec_columns.len() == step.schema.fields().len() => {
                padded = Some(step.schema.columns());
                let options = step.options.clone().with_null_handling(NullHandling::PreserveAndExpandEmpty);
                unnest_with_options(rows, step.exec_columns.clone(), options)?
            }
            _ => return Ok(None),
        };
    }
    Ok(Some(rows))
}
