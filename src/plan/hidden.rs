//! The hidden tables in which operators keep their state.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition};

use crate::acc::Udwf;
use crate::error::Result;
use crate::storage::{Batches, Edit, Found, Io, Layout, Retractions, Table, Unmatched};
use crate::zset::{ZSet, nullable, under};

#[derive(Clone)]
pub(crate) struct Hidden {
    pub(crate) name: String,
    pub(crate) schema: SchemaRef,
    /// How many of its columns, from the first, are its key. `None` is a bag.
    pub(super) key: Option<usize>,
}

/// A state is named after all that lies beneath it, so one that an optimiser would now fill differently is not found.
///
/// A plan's own text is not enough: it leaves out some parentheses, all but the first rows of a `VALUES`, parameters,
/// and the columns of a step that has no rows.
pub(super) fn state_name(plan: &LogicalPlan) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(plan.display_indent().to_string().as_bytes());
    let mut add_columns = |node: &LogicalPlan| {
        for field in node.schema().fields().iter().filter(|_| matches!(node, LogicalPlan::EmptyRelation(_))) {
            hasher.update(format!("\n{} {}", field.name(), field.data_type()).as_bytes());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(&mut add_columns).expect("the visitor never fails");
    let mut add = |expr: &Expr| {
        hasher.update(format!("\n{expr}").as_bytes());
        if let Expr::WindowFunction(call) = expr
            && let WindowFunctionDefinition::WindowUDF(function) = &call.fun
            && let Some(running) = function.inner().downcast_ref::<Udwf>()
        {
            hasher.update(running.metric.canonical().to_string().as_bytes());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut add))).expect("the visitor never fails");
    hasher.finalize().to_hex()[..16].to_owned()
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

    /// Its table with no rows, under a pond's folder.
    pub(super) fn empty(&self, io: &Io, folder: &str) -> Arc<Table> {
        let key = self.key.map(|len| (0..len).collect());
        Arc::new(Table::create(Layout::hidden(folder, key, self.schema.clone()), io))
    }

    pub(crate) async fn store(&self, io: &Io, folder: &str, rows: Batches) -> Result<Arc<Table>> {
        let empty = self.empty(io, folder);
        Ok(io.reconcile(&empty, empty.layout.key.clone(), rows, Unmatched::Removed).await?.table)
    }

    pub(super) fn rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        under(&self.schema, rows)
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
