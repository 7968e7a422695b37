//! Makes DataFusion's joins and groups match as keys do: NaN equals NaN, and -0.0 equals 0.0. `IS NOT DISTINCT FROM` becomes an
//! equality of two values that are never NULL.

use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use super::rewrite_each;
use crate::kernel::Kernel;
use crate::types::{holds_floats, normalise};

/// The expression as a key.
pub fn normalised(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(if holds_floats(&expr.get_type(schema)?) { as_normalised(expr) } else { expr })
}

/// The same, for one that is known to hold floats.
pub(crate) fn as_normalised(expr: Expr) -> Expr {
    match unwrap_normalised(&expr) {
        Some(_) => expr,
        None => ScalarUDF::from(Normalise(Signature::any(1, Volatility::Immutable))).call(vec![expr]),
    }
}

/// The argument, if the expression only normalises it.
pub fn unwrap_normalised(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<Normalise>() => call.args.first(),
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Normalise(Signature);

impl ScalarUDFImpl for Normalise {
    fn name(&self) -> &str {
        "normalise_floats"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(normalise(&call.args[0].to_array(call.number_rows)?)?))
    }
}

const NAME: &str = "null_safe";

fn never_null(value: Expr) -> Expr {
    let encoded = Kernel::total(NAME, DataType::LargeBinary, |args| {
        let converter = RowConverter::new(vec![SortField::new(args.type_of(0).clone())])?;
        Ok(Arc::new(LargeBinaryArray::from_iter_values(converter.convert_columns(&[normalise(&args.arrays[0])?])?.iter())))
    });
    encoded.call(vec![value])
}

/// Both must have one type.
pub(crate) fn same(left: Expr, right: Expr) -> Expr {
    never_null(left).eq(never_null(right))
}

/// The value, if the expression is one side of such an equality.
pub fn unwrap_null_safe(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == NAME && Kernel::of(expr).is_some() => call.args.first(),
        _ => None,
    }
}

pub(super) fn as_equality(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            join.on = join.on.into_iter().map(|(left, right)| (never_null(left), never_null(right))).collect();
            join.null_equality = NullEquality::NullEqualsNothing;
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        LogicalPlan::Join(_) | LogicalPlan::Filter(_) => rewrite_each(node, |expr| {
            expr.transform_up(|expr| match expr {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, right })
                    if left.any_column_refs() && right.any_column_refs() =>
                {
                    Ok(Transformed::yes(same(*left, *right)))
                }
                other => Ok(Transformed::no(other)),
            })
        }),
        other => Ok(Transformed::no(other)),
    }
}
