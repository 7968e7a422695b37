//! Traces a computed column back to the columns that it copies, so that a key can be looked up beneath it.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable};
use millpond_sql::rewrite::unwrap_normalised;

use crate::storage::is_lossless;

/// The input columns of which the expression is the first that is not NULL. Empty if it is anything else.
pub(super) fn origins(expr: &Expr, schema: &DFSchema) -> Vec<usize> {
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
    // A row's number is unsigned in DataFusion. Its cast would sooner fail than make two alike.
    (is_lossless(&from, to) || (&from, to) == (&DataType::UInt64, &DataType::Int64)).then_some(expr)
}
