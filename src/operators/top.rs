//! The first rows in some order: of all rows, or for each key, as under `row_number() <= n`.
//!
//! For each key a hidden table holds those rows, a reserve of the next ones, and a marker row if the child has more rows than
//! that. A change within the stored range is applied to the table. Only when retractions use up a key's reserve are its rows read
//! again from the child.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use futures::StreamExt;
use millpond_sql::nodes::{columns_of, filter, renamed};

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop, in_place_of};
use crate::error::Result;
use crate::plan::{OwnNode, Role, arrow_schema, order_of};
use crate::storage::{Batches, Scanner, Streamed};
use crate::zset::{Flat, KeySet, Order, ZSet, batch, concat, runs_of, take_rows, under};

/// For all rows, and for each key.
const LEAST_RESERVE: [usize; 2] = [64, 16];

#[derive(Clone)]
pub(crate) struct Top {
    /// How many leading columns make up the key.
    pub(crate) by: usize,
    /// Within a key, only equal rows tie in this order.
    order: Order,
    skip: usize,
    fetch: usize,
    schema: SchemaRef,
    /// The child's columns, and then 1 for a row that is in the result, 0 for another, and NULL for a marker.
    state: StateTable,
}

impl Top {
    pub(crate) fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        let Some(OwnNode { role: Role::Top { by, order, skip, fetch }, input }) = OwnNode::of(plan) else { return Ok(None) };
        let (types, schema) =
            (input.schema().fields().iter().map(|field| field.data_type().clone()), arrow_schema(input.schema()));
        let state =
            StateTable { copies: Some(schema.fields().len()), ..StateTable::new(plan, types.chain([DataType::Int64]), None) };
        Ok(Some(Self { by: *by, order: order_of(order, input.schema())?, skip: *skip, fetch: *fetch, schema, state }))
    }

    fn needed(&self) -> usize {
        self.skip.saturating_add(self.fetch)
    }

    /// The most rows that the hidden table holds for a key, the reserve included.
    pub(crate) fn capacity(&self) -> usize {
        self.needed().saturating_add(LEAST_RESERVE[usize::from(self.by > 0)].max(self.needed() / 4))
    }

    fn key(&self) -> Vec<usize> {
        (0..self.by).collect()
    }

    /// Rows of the hidden table. Each row comes with its place among those of its key, and the one past the reserve is the marker.
    fn state_rows(&self, rows: &RecordBatch, places: &[(u32, usize)]) -> Result<RecordBatch> {
        let (held, markers): (Vec<_>, Vec<_>) = places.iter().partition(|(_, place)| *place < self.capacity());
        let copies = held.iter().map(|(_, place)| i64::from((self.skip..self.needed()).contains(place)));
        let (copies, len) = (Arc::new(Int64Array::from_iter_values(copies)), held.len());
        let held = [take_rows(rows, held.into_iter().map(|(row, _)| row))?.columns(), &[copies]].concat();
        let keys = take_rows(&rows.project(&self.key())?, markers.into_iter().map(|(row, _)| row))?;
        concat(&self.state.schema, [batch(&self.state.schema, held, len)?, self.markers(keys.columns(), keys.num_rows())?])
    }

    fn markers(&self, keys: &[ArrayRef], len: usize) -> Result<RecordBatch> {
        let nulls = self.state.schema.fields()[self.by..].iter().map(|field| new_null_array(field.data_type(), len));
        batch(&self.state.schema, keys.iter().cloned().chain(nulls).collect(), len)
    }

    /// The hidden table's rows, from all of the child's.
    async fn recomputed(&self, recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Batches> {
        // DataFusion allocates for the whole limit of a limited sort up front.
        const MOST_FETCHED: usize = 1 << 20;
        let fetch = (self.by == 0 && self.capacity() < MOST_FETCHED).then(|| self.capacity() + 1);
        let order = Order([Order::ascending(self.key()).0, self.order.0.clone()].concat());
        // The key that the last batch ended in, and how many of its rows have gone by.
        let (top, mut open) = (self.clone(), None::<(Flat, usize)>);
        let firsts = move |rows: Result<RecordBatch>| {
            let (rows, mut places) = (rows?, Vec::new());
            let keys = Flat::new(&rows.columns()[..top.by])?;
            for run in runs_of(&rows, &top.key())? {
                let before =
                    open.as_ref().filter(|(key, _)| run.start == 0 && key.is_equal(0, &keys, 0)).map_or(0, |(_, len)| *len);
                places.extend((run.start as u32..run.end as u32).zip(before..=top.capacity()));
                if run.end == rows.num_rows() {
                    open = Some((Flat::new(&rows.slice(run.start, 1).columns()[..top.by])?, before + run.len()));
                }
            }
            top.state_rows(&rows, &places)
        };
        Ok(recompute.sorted(plan, &order, fetch).await?.map(firsts).boxed())
    }

    fn numbers_of(&self, rows: &RecordBatch, keys: &KeySet) -> Result<Vec<usize>> {
        let numbers = keys.find(&rows.columns()[..self.by], rows.num_rows())?;
        Ok(numbers.into_iter().map(|number| number.expect("the rows were chosen by these keys") as usize).collect())
    }

    /// The hidden table's rows for some keys, from the first of each one's rows, and whether the child has others.
    fn leaders(&self, rows: &RecordBatch, keys: &KeySet, mut has_others: Vec<bool>) -> Result<RecordBatch> {
        let (encoded, numbers) = (self.order.encode(rows)?, self.numbers_of(rows, keys)?);
        let (mut positions, mut places) = (Vec::from_iter(0..rows.num_rows() as u32), Vec::new());
        positions.sort_by_key(|&row| numbers[row as usize]);
        for mut own in positions.chunk_by_mut(|&a, &b| numbers[a as usize] == numbers[b as usize]) {
            if own.len() > self.capacity() {
                has_others[numbers[own[0] as usize]] = true;
                own = own.select_nth_unstable_by_key(self.capacity(), |&row| encoded.row(row as usize)).0;
            }
            own.sort_unstable_by_key(|&row| encoded.row(row as usize));
            places.extend(own.iter().copied().zip(0..));
        }
        let marked = keys.filter(|key| has_others[key])?;
        concat(&self.state.schema, [self.state_rows(rows, &places)?, self.markers(marked.columns(), marked.len())?])
    }
}

#[async_trait]
impl Operator for Top {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        Self::new(plan)?.map_or(Ok(None), |top| lowering.add_above_input(plan, top))
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(top) = Self::new(plan)? else { return Ok(None) };
        if recompute.tree.is_some() {
            let table = recompute.store(&top.state, top.recomputed(recompute, plan)).await?;
            let rows = provider_as_source(Scanner::provider(&recompute.io.storage, &table));
            let rows = LogicalPlanBuilder::scan("rows", rows, None)?.build()?;
            let is_shown = columns_of(&rows).remove(top.schema.fields().len()).eq(lit(1i64));
            return Ok(Some(renamed(filter(rows, vec![is_shown])?, plan.schema())?));
        }
        let (schema, by) = (top.schema.clone(), top.by);
        let rows = top.recomputed(recompute, plan).await?.map(move |rows| top.state.output(&top.schema, rows?)).boxed();
        match by {
            0 => in_place_of(
                plan,
                Arc::new(MemTable::try_new(schema.clone(), vec![vec![recompute.io.collect(&schema, rows).await?]])?),
            ),
            _ => in_place_of(plan, Streamed::once(schema, rows).provider()?),
        }
        .map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        [
            "Top",
            "applies the change",
            if self.by == 0 { "the first rows and a reserve" } else { "each key's first rows and a reserve" },
        ]
    }

    fn divides_by(&self, _: usize) -> Vec<usize> {
        self.key()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let (change, width, table) = (&changes[0], self.schema.fields().len(), pass.state(&self.state)?);
        let (keys, numbers) = KeySet::group(&change.rows().columns()[..self.by], change.len())?;
        let old = pass.io.lookup(&table, &self.key(), &keys, &table.layout.columns(), None).await?;
        let held = under(&self.schema, &old.rows.project(&Vec::from_iter(0..width))?)?;

        // Rows after a key's last stored one are unknown, if it has a marker. The child may have more copies of that last row.
        let (encoded, incoming) = (self.order.encode(&held)?, self.order.encode(change.rows())?);
        let (mut has_others, mut last, is_marker) =
            (vec![false; keys.len()], vec![None; keys.len()], |row| old.rows.column(width).is_null(row));
        for (row, key) in old.keys.iter().map(|&key| key as usize).enumerate() {
            has_others[key] |= is_marker(row);
            last[key] = last[key].max((!is_marker(row)).then(|| encoded.row(row)));
        }
        let is_known =
            |row: usize, _| !has_others[numbers[row] as usize] || Some(incoming.row(row)) <= last[numbers[row] as usize];
        let terms = [ZSet::uniform(held, 1).filter(|row, _| !is_marker(row))?, change.filter(is_known)?];
        let rows = ZSet::sum(&self.schema, &terms)?.expand(1)?;

        let (numbers, mut counts) = (self.numbers_of(&rows, &keys)?, vec![0; keys.len()]);
        numbers.iter().for_each(|&key| counts[key] += 1);
        let is_spent = |key: usize| has_others[key] && counts[key] < self.needed();
        let reread = pass.lookup(node.children[0], &self.key(), &keys.filter(is_spent)?, None).await?;
        let rows = concat(
            &self.schema,
            [take_rows(&rows, (0..numbers.len() as u32).filter(|&row| !is_spent(numbers[row as usize])))?, reread],
        )?;
        let new = self.leaders(&rows, &keys, (0..keys.len()).map(|key| has_others[key] && !is_spent(key)).collect())?;

        let net = ZSet::between(old.rows.clone(), new)?.consolidate()?;
        let is_gone = net.negate().added_among(&old.rows)?;
        let (gone, come) =
            (old.take(&Vec::from_iter((0..old.len() as u32).filter(|&row| is_gone[row as usize])))?, net.expand(1)?);
        let change =
            ZSet::between(self.state.output(&self.schema, gone.rows.clone())?, self.state.output(&self.schema, come.clone())?);
        self.state.replace(pass, gone, &come).and(change)
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.state.lookup(pass, node, lookup).await
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan, _: &str) -> Result<Batches> {
        self.recomputed(recompute, stage).await
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        Some(("when the reserve runs out", self.key()))
    }
}
