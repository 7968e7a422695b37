//! Folds a whole input into the state of each group, for an aggregate's recompute.
//!
//! Each lane folds its own rows, and hands over its states whenever they take too much memory. One sort, which can spill, then
//! brings a group's states together to be merged, and leaves the groups in the order that their hidden table needs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::aggregate::Aggregate;
use crate::agg::Groups;
use crate::error::Result;
use crate::storage::{Batches, Io, Lanes, sorted};
use crate::task::{aside_if_long, cores};
use crate::zset::{Interner, Order, batch, bytes_of, concat, normalise, nullable, runs_of, take_rows};

/// More states than this are quicker sorted than found again.
const MOST_GROUPS: usize = 1 << 19;

/// The groups that one lane has met since it last handed any over.
struct Partial {
    operator: Arc<Aggregate>,
    /// The group's columns, and then each metric's state.
    schema: SchemaRef,
    interner: Interner,
    keys: Vec<RecordBatch>,
    key_bytes: usize,
    folds: Vec<Box<dyn Groups>>,
    memory: MemoryReservation,
    most_bytes: usize,
}

impl Aggregate {
    /// The rows of the hidden table, in order. The lanes have the columns of the operator's child.
    pub(super) fn fold_all(&self, io: &Io, Lanes(lanes): Lanes) -> Result<Batches> {
        let (operator, fields) = (Arc::new(self.clone()), self.state.schema.fields());
        let fields = fields[..self.groups].iter().chain(&fields[fields.len() - self.metrics.len()..]);
        let (schema, count) = (nullable(fields.map(|field| (field.name(), field.data_type()))), lanes.len());
        let fold = |rows: Batches| {
            let partial = Partial {
                operator: operator.clone(),
                schema: schema.clone(),
                interner: Interner::default(),
                keys: vec![],
                key_bytes: 0,
                folds: self.metrics.iter().map(|metric| metric.fold.groups()).collect::<Result<_>>()?,
                memory: MemoryConsumer::new("the states of groups").with_can_spill(true).register(io.context.memory_pool()),
                most_bytes: io.storage.pool.step_bytes() / count.max(1),
            };
            Ok(partial.stream(rows))
        };
        // With no group columns there is a row even if there are no lanes.
        let lanes = lanes.into_iter().chain((count == 0).then(|| stream::empty().boxed()));
        let states = Lanes(lanes.map(fold).collect::<Result<_>>()?).merged();
        let pieces = whole_groups(sorted(io, &schema, states, &Order::ascending(0..self.groups), None), self.groups);
        let merge = move |states: RecordBatch| {
            let operator = operator.clone();
            aside_if_long(states.num_rows(), move || operator.merge(&states))
        };
        Ok(pieces.map_ok(merge).try_buffered(cores()).boxed())
    }

    /// Rows of the hidden table, from sorted rows of groups and their partial states.
    fn merge(&self, partial: &RecordBatch) -> Result<RecordBatch> {
        let (by, states) = (Vec::from_iter(0..self.groups), &partial.columns()[self.groups..]);
        let runs = runs_of(partial, &by)?;
        let keys = take_rows(&partial.project(&by)?, runs.iter().map(|run| run.start as u32))?;
        if runs.len() == partial.num_rows() {
            return self.state_rows(keys.columns(), states, runs.len());
        }
        let groups = Vec::from_iter(runs.iter().enumerate().flat_map(|(group, run)| std::iter::repeat_n(group, run.len())));
        let mut merged = Vec::new();
        for (metric, states) in self.metrics.iter().zip(states) {
            let mut fold = metric.fold.groups()?;
            fold.grow(runs.len());
            fold.merge(states, &groups)?;
            merged.push(fold.emit(runs.len())?);
        }
        self.state_rows(keys.columns(), &merged, runs.len())
    }
}

impl Partial {
    fn stream(self, rows: Batches) -> Batches {
        let states = stream::try_unfold(Some((self, rows)), |lane| async move {
            let Some((mut partial, mut rows)) = lane else { return Ok(None) };
            while let Some(batch) = rows.try_next().await? {
                if !partial.add(&batch)? {
                    return Ok(Some((partial.emit()?, Some((partial, rows)))));
                }
            }
            Ok(Some((partial.emit()?, None)))
        });
        states.boxed()
    }

    /// Tells whether there is room for more.
    fn add(&mut self, rows: &RecordBatch) -> Result<bool> {
        let by = self.operator.groups;
        let keys = rows.columns()[..by].iter().map(normalise).collect::<Result<Vec<_>, _>>()?;
        let keys = batch(&Arc::new(self.schema.project(&Vec::from_iter(0..by))?), keys, rows.num_rows())?;
        let (groups, firsts) = self.interner.intern(keys.columns(), rows.num_rows())?;
        if !firsts.is_empty() {
            let new = take_rows(&keys, firsts)?;
            self.key_bytes += bytes_of(&new);
            self.keys.push(new);
        }
        for (metric, fold) in self.operator.metrics.iter().zip(&mut self.folds) {
            fold.grow(self.interner.len());
            fold.update(&rows.columns()[metric.inputs.clone()], &groups, None)?;
        }
        let bytes = self.interner.bytes() + self.key_bytes + self.folds.iter().map(|fold| fold.size()).sum::<usize>();
        Ok(self.interner.len() < MOST_GROUPS && bytes < self.most_bytes && self.memory.try_resize(bytes).is_ok())
    }

    fn emit(&mut self) -> Result<RecordBatch> {
        let (by, len) = (self.operator.groups, std::mem::take(&mut self.interner).len());
        let (len, keys) = (if by == 0 { 1 } else { len }, Arc::new(self.schema.project(&Vec::from_iter(0..by))?));
        let mut columns: Vec<ArrayRef> = concat(&keys, std::mem::take(&mut self.keys))?.columns().to_vec();
        for fold in &mut self.folds {
            fold.grow(len);
            columns.push(fold.emit(len)?);
        }
        self.key_bytes = 0;
        self.memory.free();
        batch(&self.schema, columns, len)
    }
}

/// Sorted rows in batches that each have all the rows of their groups, which are told by this many leading columns.
fn whole_groups(sorted: Batches, by: usize) -> Batches {
    let pieces = stream::try_unfold((sorted.fuse(), None), move |(mut rows, open): (_, Option<RecordBatch>)| async move {
        let Some(next) = rows.try_next().await? else { return Ok(open.map(|last| (last, (rows, None)))) };
        let all = concat(&next.schema(), open.into_iter().chain([next]))?;
        let cut = runs_of(&all, &Vec::from_iter(0..by))?.last().map_or(0, |last| last.start);
        Ok(Some((all.slice(0, cut), (rows, Some(all.slice(cut, all.num_rows() - cut))))))
    });
    pieces.boxed()
}
