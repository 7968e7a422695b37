//! Grouped metrics.
//!
//! A hidden table holds a row for each group: its key, its results, its count of rows and each metric's state. After every pass:
//!
//! - A group has a row only while its count is above zero. With no group columns there is always one.
//! - A state depends on the group's rows alone, and not on the order in which they came and went. NULL is a group like any other.
//! - The results are those of the states, so the operator's own rows are the first columns of the hidden table.
//!
//! Say `SELECT day, sum(price), max(price)` has the state `(Mon, count 2, sum 12, max 7 held by 1 row)`, and price 7 becomes 3.
//! The change is `(Mon, 7)` at -1 and `(Mon, 3)` at +1. One lookup fetches Monday's state, and folding both rows in gives
//! count 2 and sum 8. The maximum has lost its only row, so that state is *stale*: the child is looked up for Monday, and gives 5
//! and 3. The state is replaced, and the change is `(Mon, 12, 7)` at -1 and `(Mon, 8, 5)` at +1.
//!
//! A holistic metric, such as a median, keeps no state and is stale after any change.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, lit};
use millpond_sql::nodes::project;

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Project, Recompute, StateTable, Stop};
use crate::agg::{Fold, Groups};
use crate::error::{Result, fail};
use crate::plan::{Call, calls_of, folding, row_count};
use crate::storage::{Batches, Lanes};
use crate::zset::{Flat, KeySet, ZSet, batch, show_row, take_rows};

#[derive(Clone)]
pub(super) struct BoundMetric {
    pub(super) fold: Arc<dyn Fold>,
    /// The metric's arguments among the child's columns.
    pub(super) inputs: Range<usize>,
}

#[derive(Clone)]
pub(crate) struct Aggregate {
    /// Its columns are the group's key, the results, and then the state of each of `metrics`.
    pub(crate) state: StateTable,
    pub(crate) groups: usize,
    /// The count of the group's rows, and then the user's metrics.
    pub(super) metrics: Vec<BoundMetric>,
}

impl Aggregate {
    pub(crate) fn goes_stale(&self) -> bool {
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

    fn failing_group(&self, metric: &BoundMetric, keys: &[ArrayRef], states: &ArrayRef) -> Option<String> {
        let row = (0..states.len()).find(|&row| metric.fold.finish(&states.slice(row, 1)).is_err())?;
        let keys = RecordBatch::try_from_iter(keys.iter().map(|key| ("", key.clone()))).ok()?;
        Some(show_row(&keys, &(0..self.groups).collect::<Vec<_>>(), row).rsplit_once(") = ")?.1.to_owned())
    }

    fn groups_of(&self, rows: &ZSet, keys: &KeySet) -> Result<Vec<usize>> {
        let numbers = keys.find(&rows.rows().columns()[..self.groups], rows.len())?;
        Ok(numbers.into_iter().map(|number| number.expect("the rows were chosen by these keys") as usize).collect())
    }

    /// Rebuilds each stale state from its group's current rows.
    async fn refold(
        &self,
        pass: &Pass<'_>,
        child: NodeId,
        keys: &KeySet,
        counts: &[i64],
        folds: &mut [Box<dyn Groups>],
    ) -> Result<()> {
        let stale = keys.filter(|group| counts[group] > 0 && folds.iter().any(|fold| fold.is_stale(group)))?;
        if stale.is_empty() {
            return Ok(());
        }
        let rows = ZSet::uniform(pass.lookup(child, &(0..self.groups).collect::<Vec<_>>(), &stale, None).await?, 1);
        let groups = self.groups_of(&rows, keys)?;
        for (metric, fold) in self.metrics[1..].iter().zip(folds) {
            let rows = rows.filter(|row, _| fold.is_stale(groups[row]))?;
            let groups: Vec<_> = groups.iter().copied().filter(|&group| fold.is_stale(group)).collect();
            fold.update(&rows.rows().columns()[metric.inputs.clone()], &groups, None)?;
        }
        Ok(())
    }

    /// Turns batches of group keys and states into rows of the hidden table.
    fn finished(&self, states: Lanes) -> Batches {
        let (groups, operator) = (self.groups, self.clone());
        let finish =
            move |rows: RecordBatch| operator.state_rows(&rows.columns()[..groups], &rows.columns()[groups..], rows.num_rows());
        states.map(finish).merged()
    }
}

/// The group's columns, and then each metric's arguments.
fn inputs_of(aggregate: &logical::Aggregate) -> Vec<Expr> {
    let arguments = calls_of(aggregate).into_iter().flatten().flat_map(|call| call.arguments);
    aggregate.group_expr.iter().chain(arguments).cloned().collect()
}

#[async_trait]
impl Operator for Aggregate {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::Aggregate(aggregate) = plan else { return Ok(None) };
        let Some(calls) = calls_of(aggregate) else { return Ok(None) };
        let child = Project::over(lowering, &aggregate.input, &inputs_of(aggregate))?;
        let groups = plan.schema().fields().len() - calls.len();
        let mut metrics = vec![BoundMetric { fold: row_count()?.fold, inputs: groups..groups }];
        for Call { udaf, .. } in calls {
            let start = metrics[metrics.len() - 1].inputs.end;
            metrics.push(BoundMetric { fold: udaf.fold.clone(), inputs: start..start + udaf.arity() });
        }
        let outputs = plan.schema().fields().iter().map(|field| field.data_type().clone());
        let state = StateTable::new(plan, outputs.chain(metrics.iter().map(|metric| metric.fold.state_type())), Some(groups));
        lowering.add(plan, Self { state, groups, metrics }, vec![child]).map(Some)
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = plan else { return Ok(None) };
        let Some(operator) = recompute.operator_of::<Self>(plan)? else { return Ok(None) };
        let rows = async {
            let input = recompute.bind(&aggregate.input).await?;
            if operator.is_holistic() {
                return Ok(operator.finished(recompute.execute(&folding(aggregate, input)?).await?));
            }
            // A projection needs a column to have rows.
            let columns = inputs_of(aggregate).into_iter().chain([lit(true)]).enumerate();
            let columns = columns.map(|(at, value)| value.unalias().alias(format!("input {at}")));
            operator.fold_all(recompute.io, recompute.execute(&project(input, columns.collect())?).await?)
        };
        recompute.stored(plan, &operator.state, rows).await.map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        let rule = match self.is_holistic() {
            true => "rereads each touched group",
            false if self.goes_stale() => "folds the change in, and rereads a group that loses its extreme",
            false => "folds the change in",
        };
        ["Aggregate", rule, "a row for each group"]
    }

    fn needs_net_changes(&self) -> bool {
        self.is_holistic()
    }

    fn divides_by(&self, _: usize) -> Vec<usize> {
        (0..self.groups).collect()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let (change, output) = (&changes[0], &node.schema);
        let (keys, numbers) = KeySet::group(&change.rows().columns()[..self.groups], change.len())?;
        let old = self.state.groups(pass, &keys).await?;

        let old_groups: Vec<_> = old.keys.iter().map(|&key| key as usize).collect();
        let mut folds = Vec::new();
        for (metric, states) in self.metrics.iter().zip(&old.rows.columns()[output.fields().len()..]) {
            let mut groups = metric.fold.groups()?;
            groups.grow(keys.len());
            groups.merge(states, &old_groups)?;
            folds.push(groups);
        }
        let arguments = change.with_rows(change.rows().project(&Vec::from_iter(self.groups..change.rows().num_columns()))?);
        for sign in [1, -1] {
            let rows = arguments.filter(|_, weight| weight.signum() == sign)?;
            let groups = numbers.iter().zip(change.weights()).filter(|(_, weight)| weight.signum() == sign);
            let groups: Vec<_> = groups.map(|(&group, _)| group as usize).collect();
            for (metric, fold) in self.metrics.iter().zip(&mut folds) {
                let own = metric.inputs.start - self.groups..metric.inputs.end - self.groups;
                fold.update(&rows.rows().columns()[own], &groups, Some(rows.weights()))?;
            }
        }
        let mut states = vec![folds[0].emit(keys.len())?];
        let counts = states[0].as_primitive::<Int64Type>().values().clone();
        if counts.iter().any(|&count| count < 0) {
            fail!(Corrupt, "an aggregate was told to retract more rows than it holds");
        }
        self.refold(pass, node.children[0], &keys, &counts, &mut folds[1..]).await?;
        for fold in &mut folds[1..] {
            states.push(fold.emit(keys.len())?);
        }
        let new = self.state_rows(keys.columns(), &states, keys.len())?;

        let mut is_added: Vec<_> = counts.iter().map(|&count| count > 0 || self.groups == 0).collect();
        let (before, after, mut replaced) = (Flat::new(old.rows.columns())?, Flat::new(new.columns())?, Vec::new());
        for (row, &group) in old_groups.iter().enumerate() {
            match before.is_equal(row, &after, group) {
                true => is_added[group] = false,
                false => replaced.push(row as u32),
            }
        }
        let (old, new) =
            (old.take(&replaced)?, take_rows(&new, (0..keys.len() as u32).filter(|&group| is_added[group as usize]))?);
        let outputs = |rows: &RecordBatch| batch(output, rows.columns()[..output.fields().len()].to_vec(), rows.num_rows());
        let change = ZSet::between(outputs(&old.rows)?, outputs(&new)?)?;
        self.state.replace(pass, old, &new).map(|()| change)
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.state.lookup(pass, node, lookup).await
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan, _: &str) -> Result<Batches> {
        Ok(self.finished(recompute.run_apart(stage).await?))
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        self.goes_stale().then(|| ("to reread a group", (0..self.groups).collect()))
    }
}
