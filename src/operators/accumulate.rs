//! Running values.
//!
//! A hidden table holds a row for each group: its key, its last row's sort key, and each metric's state after that row.
//! Rows that sort after it continue from that state, at a cost that does not grow with the group. Any other change
//! looks the group up, and folds its rows both before and after the change. NULL is a group like any other.
//!
//! Under an append terminal nothing is folded twice. A row that ties with its group's last row follows it, and an earlier row
//! is an error. A retraction is passed on with NULL for its running values, and the terminal takes it as a conflict.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::logical_expr::{Expr, LogicalPlan, Window};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop, in_place_of, plain_names};
use crate::acc::Running;
use crate::error::{Result, fail};
use crate::plan::{arrow_schema, order_of, position, running_calls};
use crate::storage::{Batches, Edit, Streamed};
use crate::zset::{Encoded, KeySet, Order, ZSet, batch, columns_at, concat, runs_of, show_row, take_rows};

#[derive(Clone)]
pub(crate) struct Accumulate {
    pub(crate) by: Vec<usize>,
    /// The order within a group. Only equal rows tie.
    order: Order,
    /// Each metric, with the child's columns that it reads.
    metrics: Vec<(Arc<dyn Running>, Vec<usize>)>,
    /// Under an append terminal: how many of the order's columns are those of `along`.
    pub(super) appends_along: Option<usize>,
    /// The child's columns, and then the results.
    pub(crate) schema: SchemaRef,
    pub(crate) state: StateTable,
}

impl Accumulate {
    /// `None` unless the plan is a window of running values.
    pub(crate) fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        let LogicalPlan::Window(Window { input, schema, .. }) = plan else { return Ok(None) };
        let calls = running_calls(plan);
        let Some(&(first, shared)) = calls.first() else { return Ok(None) };
        let positions = |exprs: &[Expr]| exprs.iter().map(|expr| position(expr, input.schema())).collect::<Result<Vec<_>, _>>();
        let (by, order) = (positions(&shared.partition_by)?, order_of(&shared.order_by, input.schema())?);
        let metrics = calls.iter().map(|(udwf, call)| Ok((udwf.running.clone(), positions(&call.args)?)));
        let metrics = metrics.collect::<Result<Vec<_>>>()?;
        let last_row = [by.clone(), order.columns()].concat().into_iter().map(|column| schema.field(column).data_type().clone());
        let state =
            StateTable::new(plan, last_row.chain(metrics.iter().map(|(running, _)| running.state_type())), Some(by.len()));
        Ok(Some(Self { by, order, metrics, appends_along: first.appends_along, schema: arrow_schema(schema), state }))
    }

    /// Under an append terminal: the order in which rows must arrive.
    pub(super) fn along(&self) -> Option<Order> {
        self.appends_along.map(|columns| Order(self.order.0[..columns].to_vec()))
    }

    /// The order by group, and then within each group.
    pub(super) fn whole_order(&self) -> Order {
        Order([Order::ascending(self.by.clone()).0, self.order.0.clone()].concat())
    }

    /// Folds rows that are in [`whole_order`](Self::whole_order), each group from its row in `states` if it has one.
    /// Returns the rows with their results, and their groups' new states.
    pub(super) fn advance(&self, rows: &RecordBatch, states: &RecordBatch) -> Result<(RecordBatch, RecordBatch)> {
        self.check_along(rows)?;
        let groups = runs_of(rows, &self.by)?;
        let last_rows = rows.project(&self.whole_order().columns())?;
        let last_rows = take_rows(&last_rows, groups.iter().map(|rows| rows.end as u32 - 1))?;
        let known = KeySet::new(&states.columns()[..self.by.len()], states.num_rows())?;
        let carried = UInt32Array::from(known.find(&last_rows.columns()[..self.by.len()], groups.len())?);
        let (mut results, mut next) = (rows.columns().to_vec(), last_rows.columns().to_vec());
        for ((running, inputs), states) in self.metrics.iter().zip(&states.columns()[last_rows.num_columns()..]) {
            let carried =
                if states.is_empty() { new_null_array(states.data_type(), groups.len()) } else { take(states, &carried, None)? };
            let (result, state) = running.run(&columns_at(rows, inputs), &groups, &carried)?;
            results.push(result);
            next.push(state);
        }
        Ok((batch(&self.schema, results, rows.num_rows())?, batch(&self.state.schema, next, groups.len())?))
    }

    /// Folds whole groups as they are `now`, and as they were before `change`. Returns the change of the results, which leaves
    /// out each group's rows before the first that came or went, and the groups' new states.
    fn refold(&self, now: &RecordBatch, change: &ZSet) -> Result<(ZSet, RecordBatch)> {
        let (is_added, all) = (change.added_among(now)?, concat(now.schema_ref(), [now.clone(), change.expand(-1)?])?);
        let order = self.whole_order().positions(&all)?;
        // For each row in order: whether it was there before, and whether it is now.
        let is_there =
            Vec::from_iter(order.iter().map(|&row| is_added.get(row as usize).map_or([true, false], |added| [!added, true])));
        let (all, mut is_altered) = (take_rows(&all, order)?, Vec::with_capacity(is_there.len()));
        for group in runs_of(&all, &self.by)? {
            let first = group.clone().find(|&row| is_there[row] != [true, true]).unwrap_or(group.end);
            is_altered.extend(group.map(|row| row >= first));
        }
        let fold = |time: usize| {
            let rows = || (0..is_there.len()).filter(|&row| is_there[row][time]);
            let none = RecordBatch::new_empty(self.state.schema.clone());
            let (results, states) = self.advance(&take_rows(&all, rows().map(|row| row as u32))?, &none)?;
            Result::<_>::Ok((take_rows(&results, rows().zip(0..).filter(|(row, _)| is_altered[*row]).map(|(_, at)| at))?, states))
        };
        let ((old, _), (new, states)) = (fold(0)?, fold(1)?);
        Ok((ZSet::between(old, new)?, states))
    }

    /// Folds a sorted stream. Each item is a batch of results, and the states of the groups that have ended.
    pub(super) fn stream(self, sorted: Batches) -> BoxStream<'static, Result<(RecordBatch, RecordBatch)>> {
        let start = (Some(RecordBatch::new_empty(self.state.schema.clone())), self, sorted);
        let folded = stream::try_unfold(start, |(open, operator, mut rows)| async move {
            let Some(mut open) = open else { return Ok(None) };
            Ok(Some(match rows.try_next().await? {
                Some(piece) => (operator.advance_piece(&piece, &mut open)?, (Some(open), operator, rows)),
                None => ((RecordBatch::new_empty(operator.schema.clone()), open), (None, operator, rows)),
            }))
        });
        folded.boxed()
    }

    /// As [`advance`](Self::advance), for one batch of a stream. `open` is the state of the group that the previous batch
    /// ended in. Returns the results, and the states of the groups that have ended.
    fn advance_piece(&self, rows: &RecordBatch, open: &mut RecordBatch) -> Result<(RecordBatch, RecordBatch)> {
        let (results, states) = self.advance(rows, open)?;
        let Some(last) = states.num_rows().checked_sub(1) else { return Ok((results, states)) };
        let key = |states: &RecordBatch| Encoded::new(&states.slice(0, 1).columns()[..self.by.len()]);
        let has_ended = open.num_rows() > 0 && key(open)?.row(0) != key(&states)?.row(0);
        let ended = std::mem::replace(open, states.slice(last, 1)).slice(0, has_ended.into());
        Ok((results, concat(&self.state.schema, [ended, states.slice(0, last)])?))
    }

    fn check_along(&self, rows: &RecordBatch) -> Result<()> {
        for &(column, _) in &self.order.0[..self.appends_along.unwrap_or(0)] {
            if let Some(row) = rows.column(column).logical_nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
                fail!(
                    Data,
                    "an append cannot accumulate along a NULL, as in {}; filter it out, or use merge",
                    self.show(rows, row)?
                );
            }
        }
        Ok(())
    }

    fn show(&self, rows: &RecordBatch, row: usize) -> Result<String> {
        let columns = self.whole_order().columns();
        Ok(show_row(&plain_names(rows)?, &columns[..self.by.len() + self.appends_along.unwrap_or(0)], row))
    }

    fn without_results(&self, change: &ZSet) -> Result<ZSet> {
        let nulls = self.metrics.iter().map(|(running, _)| new_null_array(&running.output_type(), change.len()));
        let columns: Vec<ArrayRef> = change.rows().columns().iter().cloned().chain(nulls).collect();
        Ok(change.with_rows(batch(&self.schema, columns, change.len())?))
    }
}

#[async_trait]
impl Operator for Accumulate {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        Self::new(plan)?.map_or(Ok(None), |accumulate| lowering.add_above_input(plan, accumulate))
    }

    /// Folds the rows as they stream past, and writes each group's state as the group ends.
    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(operator) = Self::new(plan)? else { return Ok(None) };
        let (schema, rows) = (operator.schema.clone(), recompute.sorted(plan, &operator.whole_order(), None).await?);
        let edit = recompute.tree.map(|_| Edit::new(recompute.io, &operator.state.empty(recompute.io, recompute.folder)));
        let start = (operator.state.name.clone(), operator.stream(rows), edit, recompute.states.clone());
        let folded = stream::try_unfold(start, |(name, mut rows, mut edit, states)| async move {
            let Some((results, ended)) = rows.try_next().await? else {
                if let Some(edit) = edit {
                    let table = edit.finish().await?.table;
                    states.lock().insert(name, table);
                }
                return Ok(None);
            };
            if let Some(edit) = &mut edit {
                edit.add(ended, |_| false).await?;
            }
            Ok(Some((results, (name, rows, edit, states))))
        });
        in_place_of(plan, Streamed::once(schema, folded.boxed()).provider()?).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        match self.appends_along {
            Some(_) => ["Accumulate", "continues from each group's end", "a row for each group"],
            None => ["Accumulate", "continues from a group's end, and refolds it for any other change", "a row for each group"],
        }
    }

    fn divides_by(&self, _: usize) -> Vec<usize> {
        self.by.clone()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let (child, change) = (node.children[0], &changes[0]);
        let (retracted, change) = match self.appends_along {
            Some(_) => (change.filter(|_, weight| weight < 0)?, change.filter(|_, weight| weight > 0)?),
            None => (change.filter(|_, _| false)?, change.clone()),
        };
        let (keys, groups) = KeySet::group(&columns_at(change.rows(), &self.by), change.len())?;
        let stored = self.state.groups(pass, &keys).await?;
        let mut state_of = vec![None; keys.len()];
        stored.keys.iter().enumerate().for_each(|(row, &group)| state_of[group as usize] = Some(row));

        let order = self.along().unwrap_or_else(|| self.order.clone());
        let mark = Order(order.0.iter().enumerate().map(|(at, &(_, options))| (self.by.len() + at, options)).collect());
        let (places, marks, mut is_refolded) =
            (order.encode(change.rows())?, mark.encode(&stored.rows)?, vec![false; keys.len()]);
        for (row, (&group, &weight)) in groups.iter().zip(change.weights()).enumerate() {
            let is_late = state_of[group as usize].is_some_and(|state| places.row(row) < marks.row(state));
            if is_late && self.appends_along.is_some() {
                let row = self.show(change.rows(), row)?;
                fail!(
                    Data,
                    "{row} comes before rows of its group that are already appended; filter it out, rebuild, or use merge"
                );
            }
            is_refolded[group as usize] |= is_late || weight < 0;
        }

        let following = change.filter(|row, _| !is_refolded[groups[row] as usize])?.expand(1)?;
        let (added, continued) = self.advance(&self.whole_order().sort(&following)?, &stored.rows)?;
        let now = pass.lookup(child, &self.by, &keys.filter(|group| is_refolded[group])?, None).await?;
        let (altered, refolded) = self.refold(&now, &change.filter(|row, _| is_refolded[groups[row] as usize])?)?;
        self.state.replace(pass, stored, &concat(&self.state.schema, [continued, refolded])?)?;
        ZSet::together(&self.schema, &[ZSet::uniform(added, 1), altered, self.without_results(&retracted)?])
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan) -> Result<Batches> {
        Ok(self.clone().stream(recompute.sorted(stage, &self.whole_order(), None).await?).map_ok(|(_, ended)| ended).boxed())
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        self.appends_along.is_none().then(|| ("to refold a group", self.by.clone()))
    }
}
