//! Traces a computed column back to the columns that it copies, so that a key can be looked up beneath it.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable};

use super::rewrite::unwrap_normalised;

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

pub(super) fn unwrap_lossless<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<&'a Expr> {
    let Expr::Cast(Cast { expr, field }) = expr else { return None };
    is_lossless(&expr.get_type(schema).ok()?, field.data_type()).then_some(expr)
}

/// Whether every value survives the cast, and casting back finds it again.
pub(crate) fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    // Digits before and after the point.
    let digits = |data_type: &DataType| match data_type {
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        Decimal128(precision, scale) | Decimal256(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        _ => None,
    };
    match (from, to) {
        _ if from == to => true,
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width() && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        (_, Decimal128(..) | Decimal256(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        (Int8 | Int16 | UInt8 | UInt16, Float32 | Float64) | (Int32 | UInt32 | Float32, Float64) => true,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (Date32, Timestamp(_, None)) => true,
        (Timestamp(from, from_zone), Timestamp(to, to_zone)) => from <= to && from_zone.is_some() == to_zone.is_some(),
        _ => false,
    }
}
