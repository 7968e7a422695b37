//! Finds the columns of a DataFusion plan, and traces a computed one back to those that it copies.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DFSchema, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, SortExpr};
use millpond_sql::rewrite::unwrap_normalised;

use crate::storage::is_lossless;
use crate::zset::{Order, nullable};

pub(crate) fn arrow_schema(schema: &DFSchema) -> SchemaRef {
    nullable(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}

/// The position of an expression that is a plain column.
pub(crate) fn position(expr: &Expr, schema: &DFSchema) -> Result<usize> {
    match expr {
        Expr::Alias(alias) => position(&alias.expr, schema),
        _ => schema.index_of_column(expr.try_as_col().ok_or_else(|| internal_datafusion_err!("{expr} is not a column"))?),
    }
}

pub(crate) fn order_of(order: &[SortExpr], schema: &DFSchema) -> Result<Order> {
    let part = |sort: &SortExpr| Ok((position(&sort.expr, schema)?, SortOptions::new(!sort.asc, sort.nulls_first)));
    order.iter().map(part).collect::<Result<_>>().map(Order)
}

/// The input columns that the expression coalesces: just one for a copy or a lossless cast, and none for any other expression.
pub(crate) fn origins(expr: &Expr, schema: &DFSchema) -> Vec<usize> {
    if let Some(inner) = unwrap_normalised(expr).or_else(|| unwrap_lossless(expr, schema)) {
        return origins(inner, schema);
    }
    let alternatives: Vec<&Expr> = match expr {
        Expr::Alias(alias) => vec![&alias.expr],
        Expr::Column(column) => return schema.maybe_index_of_column(column).into_iter().collect(),
        Expr::ScalarFunction(call) if call.name() == "coalesce" => call.args.iter().collect(),
        // The optimiser spells COALESCE like this.
        Expr::Case(case)
            if case.expr.is_none()
                && case.when_then_expr.iter().all(|(when, then)| matches!(&**when, Expr::IsNotNull(x) if x == then)) =>
        {
            case.when_then_expr.iter().map(|(_, then)| &**then).chain(case.else_expr.as_deref()).collect()
        }
        _ => vec![],
    };
    let traced: Vec<_> = alternatives.into_iter().map(|expr| origins(expr, schema)).collect();
    if traced.iter().any(Vec::is_empty) { vec![] } else { traced.concat() }
}

fn unwrap_lossless<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<&'a Expr> {
    let Expr::Cast(Cast { expr, field }) = expr else { return None };
    let (from, to) = (expr.get_type(schema).ok()?, field.data_type());
    // DataFusion's `row_number` is unsigned. Its cast to Int64 may fail, but never makes two values equal.
    (is_lossless(&from, to) || (&from, to) == (&DataType::UInt64, &DataType::Int64)).then_some(expr)
}
