//! The first rows in some order.
//!
//! A hidden table holds those rows, a reserve of the next ones, and a marker row if the child has more rows than
//! that. A change within the stored range is applied to the table. Only when retractions use up the reserve is the child read
//! again, whole.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop, in_place_of, with_keys};
use crate::error::Result;
use crate::plan::{OwnNode, Role, arrow_schema, order_of};
use crate::storage::{Batches, one_batch};
use crate::zset::{KeySet, Order, ZSet, batch, concat, take_rows, under};

const LEAST_RESERVE: usize = 64;

pub(crate) struct Top {
    /// Only equal rows tie in this order.
    pub(crate) order: Order,
    skip: usize,
    fetch: usize,
    pub(crate) schema: SchemaRef,
    /// The child's columns, and then whether the row is the marker.
    pub(crate) state: StateTable,
}

/// The child's first rows, in order. The child may have more copies of the last row than are here.
pub(super) struct Leaders {
    rows: RecordBatch,
    has_others: bool,
}

impl Top {
    pub(crate) fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        let Some(OwnNode { role: Role::Top { order, skip, fetch }, input }) = OwnNode::of(plan) else { return Ok(None) };
        let types = input.schema().fields().iter().map(|field| field.data_type().clone());
        let (state, schema) = (StateTable::new(plan, types.chain([DataType::Boolean]), None), arrow_schema(input.schema()));
        Ok(Some(Self { order: order_of(order, input.schema())?, skip: *skip, fetch: *fetch, schema, state }))
    }

    fn needed(&self) -> usize {
        self.skip.saturating_add(self.fetch)
    }

    /// The most rows that the hidden table holds, the reserve included.
    pub(crate) fn capacity(&self) -> usize {
        self.needed().saturating_add(LEAST_RESERVE.max(self.needed() / 4))
    }

    fn leaders(&self, rows: &RecordBatch, has_others: bool) -> Result<Leaders> {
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
        let mut rows = self.state.groups(pass, &KeySet::everything()?).await?.rows;
        let is_marker = rows.remove_column(self.schema.fields().len());
        let rows = under(&self.schema, &rows)?;
        let real = (0..rows.num_rows() as u32).filter(|&row| !is_marker.as_boolean().value(row as usize));
        self.leaders(&take_rows(&rows, real)?, is_marker.as_boolean().true_count() > 0)
    }

    async fn recomputed(&self, recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Leaders> {
        // DataFusion allocates for the whole limit of a limited sort up front.
        const MOST_FETCHED: usize = 1 << 20;
        let fetch = (self.capacity() < MOST_FETCHED).then(|| self.capacity() + 1);
        self.leaders(&recompute.io.collect(&self.schema, recompute.sorted(plan, &self.order, fetch).await?).await?, false)
    }
}

#[async_trait]
impl Operator for Top {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        Self::new(plan)?.map_or(Ok(None), |top| lowering.add_above_input(plan, top))
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(top) = Self::new(plan)? else { return Ok(None) };
        let leaders = top.recomputed(recompute, plan).await?;
        if recompute.tree.is_some() {
            recompute.store(&top.state, one_batch(top.state_rows(&leaders)?)).await?;
        }
        in_place_of(plan, Arc::new(MemTable::try_new(top.schema.clone(), vec![vec![top.output(&leaders)]])?)).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Top", "applies the change", "the first rows and a reserve"]
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let (old, change) = (self.held(pass).await?, &changes[0]);
        let (held, incoming) = (self.order.encode(&old.rows)?, self.order.encode(change.rows())?);
        let last = old.rows.num_rows().checked_sub(1).map(|last| held.row(last));
        let among_them = change.filter(|row, _| !old.has_others || Some(incoming.row(row)) <= last)?;
        let rows = ZSet::sum(&self.schema, &[ZSet::uniform(old.rows.clone(), 1), among_them])?.expand(1)?;
        let new = match old.has_others && rows.num_rows() < self.needed() {
            true => self.leaders(&pass.lookup(node.children[0], &[], &KeySet::everything()?, None).await?, false)?,
            false => self.leaders(&rows, old.has_others)?,
        };
        self.state.apply(pass, &ZSet::between(self.state_rows(&old)?, self.state_rows(&new)?)?).await?;
        ZSet::between(self.output(&old), self.output(&new))
    }

    async fn lookup(&self, pass: &Pass<'_>, _: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        with_keys(&self.output(&self.held(pass).await?), lookup.by, lookup.keys)
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan) -> Result<Batches> {
        Ok(one_batch(self.state_rows(&self.recomputed(recompute, stage).await?)?))
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        Some(("when the reserve runs out", vec![]))
    }
}
