//! Running values.
//!
//! A hidden table holds a row for each group: its key, where its last row stands in the order, and each metric's state
//! after that row. Rows that come after it continue from there, at a cost that does not grow with the group. Any other
//! change looks the group up, and folds it as it was and as it is. NULL is a group like any other.
//!
//! Under an append terminal nothing is folded twice. A row level with its group's last follows it, and one before that
//! is an error. A retracted row goes on with NULL for its running values, and the terminal takes it as a conflict.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{Expr, LogicalPlan, Window, WindowFunctionDefinition};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::{arrow_schema, order_of, position};
use super::explain::plain_names;
use super::hidden::{Hidden, replace};
use super::pass::Pass;
use super::tree::NodeId;
use crate::acc::{Running, Udwf};
use crate::error::{Result, fail};
use crate::storage::{Batches, Table};
use crate::zset::{Encoded, KeySet, Order, ZSet, batch, columns_at, concat, runs_of, show_row, take_rows};

#[derive(Clone)]
pub(super) struct Accumulate {
    pub(super) by: Vec<usize>,
    /// Within a group. Only equal rows tie in it.
    order: Order,
    /// Each with the columns that it reads.
    metrics: Vec<(Arc<dyn Running>, Vec<usize>)>,
    /// Under an append terminal: how many of the order's columns are those of `along`.
    pub(super) appends_along: Option<usize>,
    /// The child's columns, and then the results.
    pub(super) schema: SchemaRef,
    pub(super) state: Hidden,
}

fn call_of(expr: &Expr) -> Option<(&Udwf, &WindowFunctionParams)> {
    match expr {
        Expr::Alias(alias) => call_of(&alias.expr),
        Expr::WindowFunction(call) if let WindowFunctionDefinition::WindowUDF(function) = &call.fun => {
            Some((function.inner().downcast_ref()?, &call.params))
        }
        _ => None,
    }
}

impl Accumulate {
    /// `None` unless the plan is a window of running values.
    pub(super) fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        let LogicalPlan::Window(Window { input, window_expr, schema }) = plan else { return Ok(None) };
        let calls = window_expr.iter().map(call_of).collect::<Option<Vec<_>>>().unwrap_or_default();
        let Some(&(first, shared)) = calls.first() else { return Ok(None) };
        let positions = |exprs: &[Expr]| exprs.iter().map(|expr| position(expr, input.schema())).collect::<Result<Vec<_>, _>>();
        let (by, order) = (positions(&shared.partition_by)?, order_of(&shared.order_by, input.schema())?);
        let metrics = calls.iter().map(|(udwf, call)| Ok((udwf.running.clone(), positions(&call.args)?)));
        let metrics = metrics.collect::<Result<Vec<_>>>()?;
        let last_row = [by.clone(), order.columns()].concat().into_iter().map(|column| schema.field(column).data_type().clone());
        let state = Hidden::new(plan, last_row.chain(metrics.iter().map(|(running, _)| running.state_type())), Some(by.len()));
        Ok(Some(Self { by, order, metrics, appends_along: first.appends_along, schema: arrow_schema(schema), state }))
    }

    /// Under an append terminal: the order in which rows have to come.
    pub(super) fn along(&self) -> Option<Order> {
        self.appends_along.map(|columns| Order(self.order.0[..columns].to_vec()))
    }

    /// By group, and then within each.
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

    /// Folds all the rows, given them in order. Each item is some results, and the states of the groups that have ended.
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

    /// As [`advance`](Self::advance), for a piece of a longer stream. `open` is the state of the group that the last
    /// piece ended in. Returns the results, and the states of the groups that are now complete.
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

    /// The change of the output, and the hidden table after it.
    pub(super) async fn change(&self, pass: &Pass<'_>, child: NodeId, change: &ZSet) -> Result<(ZSet, Arc<Table>)> {
        let table = pass.state(&self.state)?;
        let (retracted, change) = match self.appends_along {
            Some(_) => (change.filter(|_, weight| weight < 0)?, change.filter(|_, weight| weight > 0)?),
            None => (change.filter(|_, _| false)?, change.clone()),
        };
        let (keys, groups) = KeySet::group(&columns_at(change.rows(), &self.by), change.len())?;
        let stored = pass.io.lookup(table, &Vec::from_iter(0..self.by.len()), &keys, &table.layout.columns()).await?;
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

        let fold = |rows: &RecordBatch, states: &RecordBatch| self.advance(&self.whole_order().sort(rows)?, states);
        let (added, continued) = fold(&change.filter(|row, _| !is_refolded[groups[row] as usize])?.expand(1)?, &stored.rows)?;
        let now = pass.lookup(child, &self.by, &keys.filter(|group| is_refolded[group])?, None).await?;
        let undo = change.filter(|row, _| is_refolded[groups[row] as usize])?.negate();
        let (before, none) = (ZSet::sum(&now.schema(), &[ZSet::uniform(now.clone(), 1), undo])?, stored.rows.slice(0, 0));
        let ((old, _), (new, refolded)) = (fold(&before.expand(1)?, &none)?, fold(&now, &none)?);

        let terms = [ZSet::uniform(added, 1), ZSet::uniform(new, 1), ZSet::uniform(old, -1), self.without_results(&retracted)?];
        let table = replace(pass.io, table, &stored, &concat(&self.state.schema, [continued, refolded])?).await?;
        Ok((ZSet::sum(&self.schema, &terms)?, table))
    }

    fn without_results(&self, change: &ZSet) -> Result<ZSet> {
        let nulls = self.metrics.iter().map(|(running, _)| new_null_array(&running.output_type(), change.len()));
        let columns: Vec<ArrayRef> = change.rows().columns().iter().cloned().chain(nulls).collect();
        Ok(change.with_rows(batch(&self.schema, columns, change.len())?))
    }
}
