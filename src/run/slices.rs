//! Takes in a change that is too large for memory, for an append output, whose result a recompute would alter.
//!
//! The inputs' changes go in one after another, from the smallest, and each that does not fit in slices. What comes of them
//! is put on disk and added up there, so that the output sees only the net change, as it would have at once.
//!
//! That fails where a slice has to look up its own table, or one row has too many partners. The net change is then the difference of
//! two recomputes, before and after, provided that the operators remember nothing that their inputs have forgotten.

use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::Reason;
use super::append::Appending;
use super::maintain::{Goal, Maintenance};
use crate::error::{ErrorKind, Result, error, fail};
use crate::plan::{States, Tree, sorting_joins};
use crate::storage::{Changes, Edit, Edited, Kind, Layout, Table};
use crate::zset::{Order, ZSet, runs_of, with_weight};

pub(super) struct Slicing<'a> {
    pub(super) task: &'a Maintenance,
    pub(super) goal: &'a Goal,
    pub(super) old: &'a Arc<Table>,
    pub(super) tree: &'a Tree,
    pub(super) changes: &'a [Changes],
}

/// The output's change so far, with its weights, and the states after it.
struct Progress {
    terms: Edit,
    states: States,
}

impl Slicing<'_> {
    /// The reason says that it took the two recomputes.
    pub(super) async fn run(&self, states: States, appending: &mut Appending<'_>) -> Result<(Edited, States, Option<Reason>)> {
        let (io, session) = (&self.task.writing.io, &self.task.writing.run.engine.session);
        let (Progress { terms, states }, reason) = match self.by_slices(states).await {
            Err(error) if error.kind() == ErrorKind::Limit && self.remembers_nothing() => match self.by_difference(session).await
            {
                Err(error) if error.is_exhaustion() => {
                    (self.by_difference(&sorting_joins(session)).await?, Some(Reason::OverMemory))
                }
                progress => (progress?, Some(Reason::OverMemory)),
            },
            progress => (progress?, None),
        };
        let terms = terms.finish().await?.table;
        let change = io.stream(&terms).map(|rows| ZSet::from_batch(rows?)).boxed();
        let edited = appending.follow(self.old, io.netted(&self.old.layout.visible(), change, &Order(vec![]))).await?;
        io.discard(&terms).await.map(|()| (edited, states, reason))
    }

    fn begin(&self, states: States) -> Progress {
        let (io, line) = (&self.task.writing.io, &self.task.writing.run.line);
        let layout = Layout::hidden(&line.folder, None, with_weight(&self.old.layout.visible()));
        Progress { terms: Edit::new(io, &Arc::new(Table::create(layout, io))), states }
    }

    async fn by_slices(&self, states: States) -> Result<Progress> {
        let (mut progress, mut inputs) = (self.begin(states), self.changes.to_vec());
        let mut changed = Vec::from_iter((0..inputs.len()).filter(|&input| !self.changes[input].is_empty()));
        changed.sort_by_key(|&input| self.changes[input].size());
        for &input in changed.iter().skip(1) {
            inputs[input] = Changes::none(&self.as_last_read(input).await?);
        }
        for input in changed {
            inputs[input] = self.changes[input].clone();
            match self.take(&inputs, &mut progress).await {
                Err(error) if error.kind() == ErrorKind::Limit => self.take_slices(input, &mut inputs, &mut progress).await?,
                taken => taken?,
            }
            inputs[input] = self.changes[input].taken();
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

    /// It leaves `progress` as it was if the step does not fit.
    async fn take(&self, inputs: &[Changes], progress: &mut Progress) -> Result<()> {
        let (change, states) = self.task.follow(self.old, self.tree, inputs, progress.states.clone()).await?;
        progress.states = states;
        progress.terms.add(change.to_batch()?, |_| false).await
    }

    async fn take_slices(&self, input: usize, inputs: &mut [Changes], progress: &mut Progress) -> Result<()> {
        let (io, changes) = (&self.task.writing.io, &self.changes[input]);
        let (layout, mut columns) = (&changes.table.layout, changes.table.layout.visible_columns());
        let order = match self.tree.order_of_arrival(input) {
            Some(order) => order,
            // A run at a time.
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
        let mut slices = io.netted(&Arc::new(layout.schema.project(&columns)?), terms, &order);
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

    /// Whether its states are those that a recompute would give.
    fn remembers_nothing(&self) -> bool {
        let loses_rows =
            |changes: &Changes| changes.table.layout.kind == Kind::Append && changes.table.layout.options.bounds_history();
        !self.tree.folds_once() && (self.tree.states().next().is_none() || !self.changes.iter().any(loses_rows))
    }

    async fn by_difference(&self, session: &SessionState) -> Result<Progress> {
        let (io, states, mut progress) = (&self.task.writing.io, Arc::<Mutex<States>>::default(), self.begin(States::new()));
        for weight in [-1, 1] {
            let inputs =
                self.changes.iter().map(|changes| if weight < 0 { changes.rows_before(io) } else { changes.rows_after(io) });
            let inputs = inputs.collect::<Result<_>>()?;
            let mut rows = self.task.rows_over(session, self.goal, inputs, (weight > 0).then_some(&states)).await?;
            while let Some(rows) = rows.try_next().await? {
                progress.terms.add(ZSet::uniform(rows, weight).to_batch()?, |_| false).await?;
            }
        }
        progress.states = std::mem::take(&mut *states.lock());
        Ok(progress)
    }
}

/// The later first. `None` if all its rows have to stay together.
fn halves(slice: &ZSet, order: &Order) -> Result<Option<[ZSet; 2]>> {
    let cut = if order.0.is_empty() {
        slice.len() / 2
    } else {
        let ties = runs_of(slice.rows(), &order.columns())?;
        ties.get(ties.len() / 2).map_or(0, |ties| ties.start)
    };
    Ok(if cut == 0 { None } else { Some([slice.filter(|row, _| row >= cut)?, slice.filter(|row, _| row < cut)?]) })
}
