//! A `LIMIT` together with the order that it goes by.

use std::ops::Range;

use datafusion::common::plan_err;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, SortExpr};

use crate::nodes::as_projection;
use crate::optimise::constant;

/// The rows that it chooses from, their order, the places that it keeps, and the select lists that follow.
pub type Limited = (LogicalPlan, Vec<SortExpr>, Range<usize>, Vec<Vec<Expr>>);

/// `None` for any other node.
pub fn limited(node: &LogicalPlan) -> Result<Option<Limited>> {
    let LogicalPlan::Limit(_) = node else { return Ok(None) };
    let LogicalPlan::Limit(limit) = node.clone().map_expressions(|expr| Ok(Transformed::yes(constant(expr))))?.data else {
        return Ok(None);
    };
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?) else {
        return plan_err!("LIMIT and OFFSET take constants");
    };
    let (places, mut rows, mut lists) = (skip..skip.saturating_add(fetch.unwrap_or(usize::MAX)), &*limit.input, Vec::new());
    while let Some((list, input)) = as_projection(rows) {
        lists.insert(0, list);
        rows = input;
    }
    Ok(Some(match rows {
        LogicalPlan::Sort(sort) => ((*sort.input).clone(), sort.expr.clone(), places, lists),
        _ => ((*limit.input).clone(), vec![], places, vec![]),
    }))
}
