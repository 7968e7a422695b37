//! `IS NOT DISTINCT FROM`, as an equality of two values that are never NULL.
//!
//! DataFusion has one switch for all of a join's keys, and its optimiser moves keys between joins without regard to it.
//! This way it only ever sees plain equalities, and each can be a key.

use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use super::rewrite_each;
use crate::kernel::Kernel;
use crate::types::normalise;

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
