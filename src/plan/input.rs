//! A plan's inputs are numbered slots, so that one cached plan serves every version of its tables.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableProviderFilterPushDown, TableScan, TableSource};

struct Slot {
    input: usize,
    schema: SchemaRef,
}

impl TableSource for Slot {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A recompute prunes by them. They also stay in the plan as filters, so the operator tree can ignore these copies.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }
}

pub(crate) fn scan_input(input: usize, schema: SchemaRef) -> Result<LogicalPlanBuilder> {
    LogicalPlanBuilder::scan(format!("input{input}"), Arc::new(Slot { input, schema }), None)
}

pub(super) fn input_of(scan: &TableScan) -> Option<usize> {
    (scan.source.as_ref() as &dyn Any).downcast_ref::<Slot>().map(|slot| slot.input)
}
