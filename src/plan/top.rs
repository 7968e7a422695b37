//! The first rows in some order.
//!
//! A hidden table holds those rows and a reserve of the next ones, and one more row as a marker if the child has
//! others still. A change among them is applied to them. Only when retractions use up the reserve is the child read
//! again, whole.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;

use super::columns::{arrow_schema, order_of};
use super::extension::{Own, Role};
use super::hidden::Hidden;
use super::pass::Pass;
use super::tree::NodeId;
use crate::error::Result;
use crate::storage::Table;
use crate::zset::{KeySet, Order, ZSet, batch, concat, take_rows, under};

const LEAST_RESERVE: usize = 64;

pub(super) struct Top {
    /// Only equal rows tie in it.
    pub(super) order: Order,
    skip: usize,
    fetch: usize,
    pub(super) schema: SchemaRef,
    /// The child's columns, and then whether the row is the marker.
    pub(super) state: Hidden,
}

/// The child's first rows, in order. Of the last one, it may have more copies than these.
pub(super) struct Leaders {
    rows: RecordBatch,
    has_others: bool,
}

impl Top {
    pub(super) fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        let Some(Own { role: Role::Top { order, skip, fetch }, input }) = Own::of(plan) else { return Ok(None) };
        let types = input.schema().fields().iter().map(|field| field.data_type().clone());
        let (state, schema) = (Hidden::new(plan, types.chain([DataType::Boolean]), None), arrow_schema(input.schema()));
        Ok(Some(Self { order: order_of(order, input.schema())?, skip: *skip, fetch: *fetch, schema, state }))
    }

    fn needed(&self) -> usize {
        self.skip.saturating_add(self.fetch)
    }

    /// The most rows that it holds.
    pub(super) fn capacity(&self) -> usize {
        self.needed().saturating_add(LEAST_RESERVE.max(self.needed() / 4))
    }

    pub(super) fn leaders(&self, rows: &RecordBatch, has_others: bool) -> Result<Leaders> {
        let (encoded, mut first) = (self.order.encode(rows)?, Vec::from_iter(0..rows.num_rows() as u32));
        if first.len() > self.capacity() {
            first.select_nth_unstable_by_key(self.capacity(), |&row| encoded.row(row as usize));
            first.truncate(self.capacity());
        }
        first.sort_unstable_by_key(|&row| encoded.row(row as usize));
        Ok(Leaders { has_others: has_others || first.len() < rows.num_rows(), rows: take_rows(rows, first)? })
    }

    pub(super) fn output(&self, leaders: &Leaders) -> RecordBatch {
        let [start, end] = [self.skip, self.needed()].map(|place| place.min(leaders.rows.num_rows()));
        leaders.rows.slice(start, end - start)
    }

    pub(super) fn state_rows(&self, Leaders { rows, has_others }: &Leaders) -> Result<RecordBatch> {
        let marked = |mut columns: Vec<_>, is_marker: bool, len: usize| {
            columns.push(Arc::new(BooleanArray::from(vec![is_marker; len])) as _);
            batch(&self.state.schema, columns, len)
        };
        let markers = usize::from(*has_others);
        let nulls = self.schema.fields().iter().map(|field| new_null_array(field.data_type(), markers)).collect();
        concat(&self.state.schema, [marked(rows.columns().to_vec(), false, rows.num_rows())?, marked(nulls, true, markers)?])
    }

    pub(super) async fn held(&self, pass: &Pass<'_>) -> Result<Leaders> {
        let table = pass.state(&self.state)?;
        let mut rows = pass.io.lookup(table, &[], &KeySet::everything()?, &table.layout.columns()).await?.rows;
        let is_marker = rows.remove_column(self.schema.fields().len());
        let rows = under(&self.schema, &rows)?;
        let real = (0..rows.num_rows() as u32).filter(|&row| !is_marker.as_boolean().value(row as usize));
        self.leaders(&take_rows(&rows, real)?, is_marker.as_boolean().true_count() > 0)
    }

    /// The change of the output, and the hidden table after it.
    pub(super) async fn change(&self, pass: &Pass<'_>, child: NodeId, change: &ZSet) -> Result<(ZSet, Arc<Table>)> {
        let old = self.held(pass).await?;
        let (held, incoming) = (self.order.encode(&old.rows)?, self.order.encode(change.rows())?);
        let last = old.rows.num_rows().checked_sub(1).map(|last| held.row(last));
        let among_them = change.filter(|row, _| !old.has_others || Some(incoming.row(row)) <= last)?;
        let rows = ZSet::sum(&self.schema, &[ZSet::uniform(old.rows.clone(), 1), among_them])?.expand(1)?;
        let new = match old.has_others && rows.num_rows() < self.needed() {
            true => self.leaders(&pass.lookup(child, &[], &KeySet::everything()?, None).await?, false)?,
            false => self.leaders(&rows, old.has_others)?,
        };
        let difference = |old: RecordBatch, new| ZSet::sum(&old.schema(), &[ZSet::uniform(old, -1), ZSet::uniform(new, 1)]);
        let state = difference(self.state_rows(&old)?, self.state_rows(&new)?)?;
        Ok((
            difference(self.output(&old), self.output(&new))?,
            self.state.apply(pass.io, pass.state(&self.state)?, &state).await?,
        ))
    }
}
