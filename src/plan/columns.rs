//! Finding the columns of a DataFusion plan.

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr};

use crate::zset::{Order, nullable};

pub(super) fn arrow_schema(schema: &DFSchema) -> SchemaRef {
    nullable(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}

/// The position of an expression that is a plain column.
pub(super) fn position(expr: &Expr, schema: &DFSchema) -> Result<usize> {
    match expr {
        Expr::Alias(alias) => position(&alias.expr, schema),
        _ => schema.index_of_column(expr.try_as_col().ok_or_else(|| internal_datafusion_err!("{expr} is not a column"))?),
    }
}

pub(super) fn order_of(order: &[SortExpr], schema: &DFSchema) -> Result<Order> {
    let part = |sort: &SortExpr| Ok((position(&sort.expr, schema)?, SortOptions::new(!sort.asc, sort.nulls_first)));
    order.iter().map(part).collect::<Result<_>>().map(Order)
}
