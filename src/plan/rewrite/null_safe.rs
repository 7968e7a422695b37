//! `IS NOT DISTINCT FROM`, as an equality of two values that are never NULL.
//!
//! DataFusion has one switch for all of a join's keys, and its optimiser moves keys between joins without regard to it.
//! This way it only ever sees plain equalities, and each can be a key.

use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use arrow::datatypes::DataType;
use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::rewrite_each;
use crate::zset::{Encoded, normalise};

fn never_null(value: Expr) -> Expr {
    ScalarUDF::from(NeverNull(Signature::any(1, Volatility::Immutable))).call(vec![value])
}

/// Both must have one type.
pub(super) fn same(left: Expr, right: Expr) -> Expr {
    never_null(left).eq(never_null(right))
}

/// The value, if the expression is one side of such an equality.
pub(crate) fn unwrap_null_safe(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<NeverNull>() => call.args.first(),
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

#[derive(Debug, PartialEq, Eq, Hash)]
struct NeverNull(Signature);

impl ScalarUDFImpl for NeverNull {
    fn name(&self) -> &str {
        "null_safe"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeBinary)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let encoded = Encoded::new(&[normalise(&call.args[0].to_array(call.number_rows)?)?])?;
        Ok(ColumnarValue::Array(Arc::new(LargeBinaryArray::from_iter_values((0..call.number_rows).map(|row| encoded.row(row))))))
    }
}
