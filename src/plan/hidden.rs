//! The hidden tables in which operators keep their state, and the rows that are stored only to be looked up.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::LogicalPlan;

use super::aggregate::calls_of;
use super::columns::{columns_of, project_as};
use super::extension::{Own, Role};
use super::normalised;
use crate::error::Result;
use crate::storage::{Edit, Found, Io, Retractions, Table};
use crate::zset::{ZSet, batch, nullable};

#[derive(Clone)]
pub(crate) struct Hidden {
    pub(crate) name: String,
    pub(crate) schema: SchemaRef,
    /// How many of its columns, from the first, are its key. `None` is a bag.
    pub(super) key: Option<usize>,
}

/// A state is named after all that lies beneath it, so one that an optimiser would now fill differently is not found.
pub(super) fn state_name(plan: &LogicalPlan) -> String {
    blake3::hash(plan.display_indent().to_string().as_bytes()).to_hex()[..16].to_owned()
}

impl Hidden {
    pub(super) fn new(plan: &LogicalPlan, types: impl IntoIterator<Item = DataType>, key: Option<usize>) -> Self {
        let types: Vec<_> = types.into_iter().collect();
        let schema = nullable(types.iter().enumerate().map(|(column, data_type)| (format!("c{column}"), data_type)));
        Self { name: state_name(plan), schema, key }
    }

    /// A bag of a plan's own rows.
    pub(super) fn copy_of(plan: &LogicalPlan) -> Self {
        Self::new(plan, plan.schema().fields().iter().map(|field| field.data_type().clone()), None)
    }

    pub(super) fn rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        batch(&self.schema, rows.columns().to_vec(), rows.num_rows())
    }

    pub(super) async fn apply(&self, io: &Io, table: &Arc<Table>, change: &ZSet) -> Result<Arc<Table>> {
        Ok(io.apply(table, &change.with_rows(self.rows(change.rows())?), Retractions::Derived).await?.table)
    }
}

/// Swaps some rows that were found in a hidden table for others.
pub(super) async fn replace(io: &Io, table: &Arc<Table>, old: &Found, new: &RecordBatch) -> Result<Arc<Table>> {
    let mut edit = Edit::new(io, table);
    edit.remove(old, |_| false).await?;
    edit.add(table.layout.order().sort(new)?, |_| false).await?;
    Ok(edit.finish().await?.table)
}

/// Stores the running values that a later operator looks up, since finding one again would refold its whole group.
pub(super) fn store_for_lookups(plan: LogicalPlan) -> Result<LogicalPlan> {
    let stored = plan.transform_up(|node| {
        let looks_up = match &node {
            LogicalPlan::Aggregate(aggregate) => calls_of(aggregate).iter().flatten().any(|call| call.udaf.fold.goes_stale()),
            LogicalPlan::Join(_) | LogicalPlan::Window(_) => true,
            other => Own::of(other).is_some(),
        };
        node.map_children(|child| {
            if !looks_up || !passes_lookups_to_a_window(&child) {
                return Ok(Transformed::no(child));
            }
            let schema = child.schema().clone();
            let values = columns_of(&child).into_iter().map(|column| normalised(column, &schema)).collect::<Result<_, _>>()?;
            Ok(Transformed::yes(Role::Stored.over(project_as(child, values, &schema)?)))
        })
    });
    Ok(stored.data()?)
}

fn passes_lookups_to_a_window(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(_) | LogicalPlan::Extension(_) => false,
        other => other.inputs().into_iter().any(passes_lookups_to_a_window),
    }
}
