//! Grouped metrics.
//!
//! A hidden table holds a row for each group: its key, its results, its count of rows and each metric's state. A
//! change is folded into the states of the groups that it touches. NULL is a group like any other. An emptied group
//! disappears, but with no group columns there is always one row.
//!
//! The cost is one lookup in the hidden table, and one in the child for the groups that lost their least or greatest
//! value, or that have a holistic metric.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};
use millpond_sql::nodes::{self, columns_of};

use super::hidden::{Hidden, replace};
use super::pass::Pass;
use super::tree::NodeId;
use crate::agg::{self, Fold, Groups, Udaf};
use crate::error::{Result, fail};
use crate::storage::Table;
use crate::zset::{Flat, KeySet, ZSet, batch, show_row, take_rows};

#[derive(Clone)]
struct Bound {
    fold: Arc<dyn Fold>,
    /// Its arguments among the child's columns.
    inputs: Range<usize>,
}

#[derive(Clone)]
pub(super) struct Aggregate {
    /// Its columns are the group's, then each metric's arguments.
    pub(super) child: NodeId,
    pub(super) state: Hidden,
    pub(super) groups: usize,
    /// The count of the group's rows, and then the user's metrics.
    metrics: Vec<Bound>,
}

pub(super) struct Call<'a> {
    pub(super) udaf: &'a Udaf,
    pub(super) arguments: &'a [Expr],
    pub(super) is_distinct: bool,
}

/// The calls of an aggregate's metrics, if all are Millpond's own.
pub(super) fn calls_of(aggregate: &logical::Aggregate) -> Option<Vec<Call<'_>>> {
    fn call_of(expr: &Expr) -> Option<Call<'_>> {
        match expr {
            Expr::Alias(alias) => call_of(&alias.expr),
            Expr::AggregateFunction(call) if call.params.filter.is_none() => {
                let udaf = call.func.inner().downcast_ref::<Udaf>()?;
                Some(Call { udaf, arguments: call.params.args.get(..udaf.arity())?, is_distinct: call.params.distinct })
            }
            _ => None,
        }
    }
    let has_grouping_sets = aggregate.group_expr.iter().any(|expr| matches!(expr, Expr::GroupingSet(_)));
    aggregate.aggr_expr.iter().map(call_of).collect::<Option<_>>().filter(|_| !has_grouping_sets)
}

fn row_count() -> Result<Udaf> {
    Udaf::new(&agg::count(), vec![])
}

/// An aggregate's groups over `input`, each with its count of rows and the states of its metrics.
pub(super) fn folding(aggregate: &logical::Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
    to_states(aggregate, input, aggregate.group_expr.clone(), |_, udaf, arguments| udaf.giving_state().call(arguments.to_vec()))
}

/// Makes one row of those that several [`folding`]s gave for a group.
pub(super) fn merging(aggregate: &logical::Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut groups = columns_of(&input);
    let states = groups.split_off(aggregate.group_expr.len());
    to_states(aggregate, input, groups, |at, udaf, _| udaf.merging_states().call(vec![states[at].clone()]))
}

fn to_states(
    aggregate: &logical::Aggregate,
    input: LogicalPlan,
    groups: Vec<Expr>,
    state: impl Fn(usize, &Udaf, &[Expr]) -> Expr,
) -> Result<LogicalPlan> {
    let (count, calls) = (row_count()?, calls_of(aggregate).unwrap_or_default());
    let calls = std::iter::once((&count, &[][..])).chain(calls.iter().map(|call| (call.udaf, call.arguments))).enumerate();
    let states = calls.map(|(at, (udaf, arguments))| state(at, udaf, arguments).alias(format!("state {at}")));
    Ok(nodes::aggregate(input, groups, states.collect())?)
}

impl Aggregate {
    pub(super) fn new<'a>(
        plan: &LogicalPlan,
        child: NodeId,
        output: &SchemaRef,
        calls: impl ExactSizeIterator<Item = &'a Udaf>,
    ) -> Result<Self> {
        let groups = output.fields().len() - calls.len();
        let mut metrics = vec![Bound { fold: row_count()?.fold, inputs: groups..groups }];
        for udaf in calls {
            let start = metrics[metrics.len() - 1].inputs.end;
            metrics.push(Bound { fold: udaf.fold.clone(), inputs: start..start + udaf.arity() });
        }
        let outputs = output.fields().iter().map(|field| field.data_type().clone());
        let state = Hidden::new(plan, outputs.chain(metrics.iter().map(|metric| metric.fold.state_type())), Some(groups));
        Ok(Self { child, state, groups, metrics })
    }

    pub(super) fn goes_stale(&self) -> bool {
        self.metrics.iter().any(|metric| metric.fold.goes_stale())
    }

    pub(super) fn is_holistic(&self) -> bool {
        self.metrics.iter().any(|metric| metric.fold.is_holistic())
    }

    /// Rows of the hidden table, from their group columns and states.
    pub(super) fn state_rows(&self, keys: &[ArrayRef], states: &[ArrayRef], len: usize) -> Result<RecordBatch> {
        let mut columns = keys.to_vec();
        for (metric, states) in self.metrics.iter().zip(states).skip(1) {
            columns.push(metric.fold.finish(states).map_err(|error| match self.failing_group(metric, keys, states) {
                Some(group) => error.within(format_args!("the group {group}")),
                None => error,
            })?);
        }
        for (metric, states) in self.metrics.iter().zip(states) {
            columns.push(if metric.fold.is_holistic() { new_null_array(states.data_type(), len) } else { states.clone() });
        }
        batch(&self.state.schema, columns, len)
    }

    fn failing_group(&self, metric: &Bound, keys: &[ArrayRef], states: &ArrayRef) -> Option<String> {
        let row = (0..states.len()).find(|&row| metric.fold.finish(&states.slice(row, 1)).is_err())?;
        let keys = RecordBatch::try_from_iter(keys.iter().map(|key| ("", key.clone()))).ok()?;
        Some(show_row(&keys, &(0..self.groups).collect::<Vec<_>>(), row).rsplit_once(") = ")?.1.to_owned())
    }

    /// The change of the output, and the hidden table after it.
    pub(super) async fn change(&self, pass: &Pass<'_>, change: &ZSet, output: &SchemaRef) -> Result<(ZSet, Arc<Table>)> {
        let table = pass.state(&self.state)?;
        let (keys, numbers) = KeySet::group(&change.rows().columns()[..self.groups], change.len())?;
        let old = pass.io.lookup(table, &Vec::from_iter(0..self.groups), &keys, &table.layout.columns()).await?;

        let old_groups: Vec<_> = old.keys.iter().map(|&key| key as usize).collect();
        let mut folds = Vec::new();
        for (metric, states) in self.metrics.iter().zip(&old.rows.columns()[output.fields().len()..]) {
            let mut groups = metric.fold.groups()?;
            groups.grow(keys.len());
            groups.merge(states, &old_groups)?;
            folds.push(groups);
        }
        for sign in [1, -1] {
            let rows = change.filter(|_, weight| weight.signum() == sign)?;
            let groups = numbers.iter().zip(change.weights()).filter(|(_, weight)| weight.signum() == sign);
            let groups: Vec<_> = groups.map(|(&group, _)| group as usize).collect();
            for (metric, fold) in self.metrics.iter().zip(&mut folds) {
                fold.update(&rows.rows().columns()[metric.inputs.clone()], &groups, Some(rows.weights()))?;
            }
        }
        let mut states = vec![folds[0].emit(keys.len())?];
        let counts = states[0].as_primitive::<Int64Type>().values().clone();
        if counts.iter().any(|&count| count < 0) {
            fail!(Corrupt, "an aggregate was told to retract more rows than it holds");
        }
        self.refold(pass, &keys, &counts, &mut folds[1..]).await?;
        for fold in &mut folds[1..] {
            states.push(fold.emit(keys.len())?);
        }
        let new = self.state_rows(keys.columns(), &states, keys.len())?;

        let mut is_added: Vec<_> = counts.iter().map(|&count| count > 0 || self.groups == 0).collect();
        let (is_equal, mut replaced) = (Flat::new(old.rows.columns())?.equality(&Flat::new(new.columns())?)?, Vec::new());
        for (row, &group) in old_groups.iter().enumerate() {
            match is_equal(row, group) {
                true => is_added[group] = false,
                false => replaced.push(row as u32),
            }
        }
        let (old, new) =
            (old.take(&replaced)?, take_rows(&new, (0..keys.len() as u32).filter(|&group| is_added[group as usize]))?);
        let outputs = |rows: &RecordBatch| batch(output, rows.columns()[..output.fields().len()].to_vec(), rows.num_rows());
        let change = ZSet::sum(output, &[ZSet::uniform(outputs(&old.rows)?, -1), ZSet::uniform(outputs(&new)?, 1)])?;

        Ok((change, replace(pass.io, table, &old, &new).await?))
    }

    fn groups_of(&self, rows: &ZSet, keys: &KeySet) -> Result<Vec<usize>> {
        let numbers = keys.find(&rows.rows().columns()[..self.groups], rows.len())?;
        Ok(numbers.into_iter().map(|number| number.expect("the rows were chosen by these keys") as usize).collect())
    }

    /// Gives each stale state its group's current rows.
    async fn refold(&self, pass: &Pass<'_>, keys: &KeySet, counts: &[i64], folds: &mut [Box<dyn Groups>]) -> Result<()> {
        let stale = keys.filter(|group| counts[group] > 0 && folds.iter().any(|fold| fold.is_stale(group)))?;
        if stale.is_empty() {
            return Ok(());
        }
        let rows = ZSet::uniform(pass.lookup(self.child, &(0..self.groups).collect::<Vec<_>>(), &stale, None).await?, 1);
        let groups = self.groups_of(&rows, keys)?;
        for (metric, fold) in self.metrics[1..].iter().zip(folds) {
            let rows = rows.filter(|row, _| fold.is_stale(groups[row]))?;
            let groups: Vec<_> = groups.iter().copied().filter(|&group| fold.is_stale(group)).collect();
            fold.update(&rows.rows().columns()[metric.inputs.clone()], &groups, None)?;
        }
        Ok(())
    }
}
