//! The hidden tables in which operators keep their state.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, FieldRef, Int64Type, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition};
use futures::StreamExt;

use super::{Lookup, OperatorNode, Pass};
use crate::acc::Udwf;
use crate::error::Result;
use crate::storage::{Batches, Edit, Found, Io, Layout, Retractions, Table, Unmatched, reconcile};
use crate::zset::{KeySet, ZSet, batch, concat, nullable, under};

#[derive(Clone)]
pub(crate) struct StateTable {
    pub(crate) name: String,
    pub(crate) schema: SchemaRef,
    /// How many leading columns make up the key. `None` for a table with no key, whose rows may repeat.
    pub(crate) key: Option<usize>,
    /// If not each row is one row of the operator's: the column that says how many it is. NULL is none.
    pub(super) copies: Option<usize>,
}

/// Names a state by a hash of its whole subplan, so that stored state is not reused once the optimiser yields another plan.
///
/// A plan's own text is not enough: it leaves out some parentheses, all but the first rows of a `VALUES`, parameters,
/// and the columns of a step that has no rows.
pub(crate) fn state_name(plan: &LogicalPlan) -> String {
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

impl StateTable {
    pub(crate) fn new(plan: &LogicalPlan, types: impl IntoIterator<Item = DataType>, key: Option<usize>) -> Self {
        let types: Vec<_> = types.into_iter().collect();
        let schema = nullable(types.iter().enumerate().map(|(column, data_type)| (format!("c{column}"), data_type)));
        Self { name: state_name(plan), schema, key, copies: None }
    }

    /// An empty table for this state, under a pond's folder.
    pub(super) fn empty(&self, io: &Io, folder: &str) -> Arc<Table> {
        let key = self.key.map(|len| (0..len).collect());
        Arc::new(Table::create(Layout::hidden(folder, key, self.schema.clone()), io))
    }

    pub(crate) async fn store(&self, io: &Io, folder: &str, rows: Batches) -> Result<Arc<Table>> {
        let empty = self.empty(io, folder);
        Ok(reconcile(io, &empty, empty.layout.key.clone(), rows, Unmatched::Removed).await?.table)
    }

    /// A table of this state from one that an earlier release stored, whose metrics' states lack their later fields. Those are
    /// NULL in it. `None` if the table is as it should be, or differs in some other way.
    pub(crate) async fn migrated(&self, io: &Io, folder: &str, table: &Table) -> Result<Option<Arc<Table>>> {
        let (stored, own) = (table.schema().fields(), self.schema.fields());
        let starts = |(stored, own): (&FieldRef, &FieldRef)| match (stored.data_type(), own.data_type()) {
            (DataType::Struct(stored), DataType::Struct(own)) => own.starts_with(stored),
            (stored, own) => stored == own,
        };
        if stored == own || stored.len() != own.len() || !stored.iter().zip(own).all(starts) {
            return Ok(None);
        }
        let extend = |(column, field): (&ArrayRef, &FieldRef)| match (column.as_struct_opt(), field.data_type()) {
            (Some(state), DataType::Struct(fields)) if state.num_columns() < fields.len() => {
                let later = fields[state.num_columns()..].iter().map(|field| new_null_array(field.data_type(), state.len()));
                let columns = state.columns().iter().cloned().chain(later).collect();
                Ok(Arc::new(StructArray::try_new(fields.clone(), columns, state.nulls().cloned())?) as ArrayRef)
            }
            _ => Ok(column.clone()),
        };
        let schema = self.schema.clone();
        let rows = io.scan(table).map(move |rows| {
            let rows = rows?;
            batch(&schema, rows.columns().iter().zip(schema.fields()).map(extend).collect::<Result<_>>()?, rows.num_rows())
        });
        self.store(io, folder, rows.boxed()).await.map(Some)
    }

    pub(super) async fn apply(&self, pass: &Pass<'_>, change: &ZSet) -> Result<()> {
        let change = change.with_rows(under(&self.schema, change.rows())?);
        pass.set_state(self, pass.io.apply(&pass.state(self)?, &change, Retractions::Derived).await?.table);
        Ok(())
    }

    /// Looks up the whole state rows with these keys.
    pub(super) async fn groups(&self, pass: &Pass<'_>, keys: &KeySet) -> Result<Found> {
        let table = pass.state(self)?;
        pass.io.lookup(&table, &Vec::from_iter(0..self.key.unwrap_or(0)), keys, &table.layout.columns(), None).await
    }

    /// Removes the rows `old`, which a lookup in this table found, and adds `new`, once the operator's change is complete.
    pub(super) fn replace(&self, pass: &Pass<'_>, old: Found, new: &RecordBatch) -> Result<()> {
        let new = pass.state(self)?.layout.order().sort(new)?;
        pass.replacements.lock().push((self.name.clone(), old, new));
        Ok(())
    }

    pub(super) async fn store_replacements(&self, pass: &Pass<'_>, parts: Vec<(Found, RecordBatch)>) -> Result<()> {
        let table = pass.state(self)?;
        let mut edit = Edit::new(pass.io, &table);
        // Each part is a range of the key, but they are listed as their threads finished.
        let firsts = concat(&self.schema, parts.iter().map(|(_, new)| new.slice(0, new.num_rows().min(1))))?;
        let filled = Vec::from_iter(parts.iter().map(|(_, new)| new).filter(|new| new.num_rows() > 0));
        for part in table.layout.order().positions(&firsts)? {
            edit.add(filled[part as usize].clone(), |_| false).await?;
        }
        for (old, _) in &parts {
            edit.remove(old, |_| false).await?;
        }
        pass.set_state(self, edit.finish().await?.table);
        Ok(())
    }

    /// Answers a lookup for an operator whose output is the leading columns of its state.
    pub(super) async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        let columns = self.columns_for(&node.schema);
        self.output(&node.schema, pass.io.lookup(&*pass.state(self)?, lookup.by, lookup.keys, &columns, lookup.quota).await?.rows)
    }

    /// The columns that [`output`](Self::output) needs, for an operator with this schema.
    pub(super) fn columns_for(&self, schema: &SchemaRef) -> Vec<usize> {
        (0..schema.fields().len()).chain(self.copies).collect()
    }

    pub(super) fn output(&self, schema: &SchemaRef, mut rows: RecordBatch) -> Result<RecordBatch> {
        if self.copies.is_some() {
            let copies = rows.remove_column(schema.fields().len());
            rows = ZSet::new(rows, copies.as_primitive::<Int64Type>().iter().map(|copies| copies.unwrap_or(0))).expand(1)?;
        }
        under(schema, &rows)
    }
}
