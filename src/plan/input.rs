//! A plan's inputs are numbered slots, so that one cached plan serves every version of its tables.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableScan, TableSource};

use crate::storage::{Kind, Layout};

pub(crate) struct InputSlot {
    pub(crate) input: usize,
    schema: SchemaRef,
    pub(crate) key: Option<Vec<usize>>,
    /// Whether every write enforces the key.
    pub(super) is_checked: bool,
}

impl TableSource for InputSlot {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A recompute prunes by pushed-down filters. `Inexact` also keeps them in the plan, so the operator tree can ignore these.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }
}

pub(crate) fn scan_input(input: usize, layout: &Layout) -> Result<LogicalPlan> {
    let slot = InputSlot { input, schema: layout.visible(), key: layout.key.clone(), is_checked: layout.kind == Kind::Merge };
    LogicalPlanBuilder::scan(format!("input{input}"), Arc::new(slot), None)?.build()
}

pub(crate) fn slot_of(scan: &TableScan) -> Option<&InputSlot> {
    (scan.source.as_ref() as &dyn Any).downcast_ref()
}

pub(crate) fn input_of(scan: &TableScan) -> Option<usize> {
    slot_of(scan).map(|slot| slot.input)
}
