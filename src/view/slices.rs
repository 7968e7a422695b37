//! Applies a change that is too large for memory.
//!
//! The inputs' changes are applied one after another, smallest first, and in slices where one does not fit. The resulting changes
//! are spilled to disk and netted there, so that the output sees the same net change as from a single pass.
//!
//! That fails if a slice has to look up its own table, or one row has too many join partners. A merge is then recomputed. That
//! would give an append output other rows, so its change is the difference of two recomputes, before and after, provided that the
//! operators' state can be rebuilt from the inputs.

use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Appending, Refresh, Target};
use crate::error::{ErrorKind, Result, error, fail};
use crate::operators::{StateTables, Tree};
use crate::plan::sorting_joins;
use crate::run::Reason;
use crate::storage::{Edited, Kind, Retractions, Spool, Table, TableChanges, netted};
use crate::zset::{Order, ZSet, runs_of, with_weight};

pub(super) struct Slicing<'a> {
    pub(super) task: &'a Refresh,
    pub(super) target: &'a Target,
    pub(crate) old: &'a Arc<Table>,
    pub(crate) tree: &'a Tree,
    pub(crate) changes: &'a [TableChanges],
}

/// The output's weighted change so far, and the state tables after it.
struct PartialChange {
    terms: Spool,
    states: StateTables,
}

impl Slicing<'_> {
    pub(super) async fn merge(&self, states: StateTables) -> Result<(Edited, StateTables)> {
        let PartialChange { terms, states } = self.by_slices(states).await.map_err(|error| match error.kind() {
            // Between two slices the inputs are as they never really were, so only a recompute can say that a value is bad.
            ErrorKind::Data => error!(Limit, "a part of the change cannot be applied by itself: {error}"),
            _ => error,
        })?;
        let terms = terms.into_rows()?.map(|rows| ZSet::from_batch(rows?)).boxed();
        let edited = match self.task.view.keeps_history() {
            true => self.task.add_versions(self.old, terms).await?,
            false => self.task.write.io.apply_all(self.old, terms, Retractions::Derived).await?,
        };
        Ok((edited, states))
    }

    /// The reason is set if it fell back to two recomputes.
    pub(super) async fn append(
        &self,
        states: StateTables,
        appending: &mut Appending<'_>,
    ) -> Result<(Edited, StateTables, Option<Reason>)> {
        let (io, session) = (&self.task.write.io, &self.task.write.run.engine.session);
        let (PartialChange { terms, states }, reason) = match self.by_slices(states).await {
            Err(error) if error.kind() == ErrorKind::Limit && self.remembers_nothing() => match self.by_difference(session).await
            {
                Err(error) if error.is_exhaustion() => {
                    (self.by_difference(&sorting_joins(session)).await?, Some(Reason::OverMemory))
                }
                progress => (progress?, Some(Reason::OverMemory)),
            },
            progress => (progress?, None),
        };
        let change = terms.into_rows()?.map(|rows| ZSet::from_batch(rows?)).boxed();
        Ok((appending.follow(self.old, netted(io, &self.old.layout.visible(), change, &Order(vec![]))).await?, states, reason))
    }

    fn begin(&self, states: StateTables) -> PartialChange {
        let io = &self.task.write.io;
        io.steps.resize(0);
        PartialChange { terms: Spool::new(io, with_weight(&self.target.compiled.schema)), states }
    }

    async fn by_slices(&self, states: StateTables) -> Result<PartialChange> {
        let (mut progress, mut inputs) = (self.begin(states), self.changes.to_vec());
        let mut changed = Vec::from_iter((0..inputs.len()).filter(|&input| !self.changes[input].is_empty()));
        changed.sort_by_key(|&input| self.changes[input].size());
        for &input in changed.iter().skip(1) {
            inputs[input] = TableChanges::none(&self.as_last_read(input).await?);
        }
        for input in changed {
            inputs[input] = self.changes[input].clone();
            match self.take(&inputs, &mut progress).await {
                Err(error) if error.kind() == ErrorKind::Limit => self.take_slices(input, &mut inputs, &mut progress).await?,
                taken => taken?,
            }
            inputs[input] = self.changes[input].taken();
        }
        if self.tree.has_clock() {
            self.pass(&inputs, self.task.times(), &mut progress).await?;
        }
        Ok(progress)
    }

    /// An input as it was before its change.
    async fn as_last_read(&self, input: usize) -> Result<Arc<Table>> {
        let (own, since) = (&self.task.inputs[input], self.task.cursor.as_ref().and_then(|cursor| cursor.inputs.get(input)));
        let then = match (own.home.line(), since) {
            (Ok(line), Some(since)) => line.table_at(&own.name, *since).await?,
            _ => None,
        };
        then.ok_or_else(|| {
            error!(Limit, "the changes of {} and of another input do not fit the memory limit together; raise it", own.name)
        })
    }

    /// The clock moves only after all the inputs have.
    async fn take(&self, inputs: &[TableChanges], progress: &mut PartialChange) -> Result<()> {
        self.pass(inputs, [self.task.times()[0]; 2], progress).await
    }

    /// Runs one pass, and leaves `progress` unchanged if that does not fit the memory limit.
    async fn pass(&self, inputs: &[TableChanges], times: [i64; 2], progress: &mut PartialChange) -> Result<()> {
        let followed = self.task.follow(self, inputs, times, progress.states.clone()).await;
        self.task.write.io.steps.resize(0);
        let (change, states) = followed?;
        progress.states = states;
        progress.terms.push(change.to_batch()?)
    }

    async fn take_slices(&self, input: usize, inputs: &mut [TableChanges], progress: &mut PartialChange) -> Result<()> {
        let (io, changes) = (&self.task.write.io, &self.changes[input]);
        let (layout, mut columns) = (&changes.table.layout, changes.table.layout.visible_columns());
        let order = match self.tree.order_of_arrival(input) {
            // A range of the key lies in few pages of whatever is sorted by it.
            Some(any) if any.0.is_empty() && layout.kind == Kind::Merge => Order::ascending(layout.key.iter().flatten().copied()),
            Some(order) => order,
            // Ordered by stamp, so that slices are cut only between runs.
            None if layout.kind == Kind::Append => {
                columns = layout.columns();
                Order::ascending(columns.last().copied())
            }
            None => fail!(
                Limit,
                "the change does not fit the memory limit, and its running values cannot take it in parts; raise the limit"
            ),
        };
        let terms = changes.terms(io, &columns).map_ok(|(term, _)| term).boxed();
        let mut slices = netted(io, &Arc::new(layout.schema.project(&columns)?), terms, &order);
        while let Some(slice) = slices.try_next().await? {
            let mut waiting = vec![slice];
            while let Some(slice) = waiting.pop() {
                inputs[input] = changes.with_slice(slice.clone());
                match self.take(inputs, progress).await {
                    Err(error) if error.kind() == ErrorKind::Limit => waiting.extend(halves(&slice, &order)?.ok_or(error)?),
                    taken => taken?,
                }
            }
        }
        Ok(())
    }

    /// Whether a recompute would give the same state tables as the operators hold.
    fn remembers_nothing(&self) -> bool {
        let loses_rows =
            |changes: &TableChanges| changes.table.layout.kind == Kind::Append && changes.table.layout.options.bounds_history();
        !self.tree.folds_once() && (self.tree.states().next().is_none() || !self.changes.iter().any(loses_rows))
    }

    async fn by_difference(&self, session: &SessionState) -> Result<PartialChange> {
        let (io, states, mut progress) =
            (&self.task.write.io, Arc::<Mutex<StateTables>>::default(), self.begin(StateTables::new()));
        for weight in [-1, 1] {
            let inputs =
                self.changes.iter().map(|changes| if weight < 0 { changes.rows_before(io) } else { changes.rows_after(io) });
            let inputs = inputs.collect::<Result<_>>()?;
            let mut rows = self.task.rows_over(session, self.target, inputs, (weight > 0).then_some(&states)).await?.merged();
            while let Some(rows) = rows.try_next().await? {
                progress.terms.push(ZSet::uniform(rows, weight).to_batch()?)?;
            }
        }
        progress.states = std::mem::take(&mut *states.lock());
        Ok(progress)
    }
}

/// Splits a slice in two, the later half first. `None` if all its rows have to stay together.
fn halves(slice: &ZSet, order: &Order) -> Result<Option<[ZSet; 2]>> {
    let cut = if order.0.is_empty() {
        slice.len() / 2
    } else {
        let ties = runs_of(slice.rows(), &order.columns())?;
        ties.get(ties.len() / 2).map_or(0, |ties| ties.start)
    };
    Ok(if cut == 0 { None } else { Some([slice.filter(|row, _| row >= cut)?, slice.filter(|row, _| row < cut)?]) })
}
