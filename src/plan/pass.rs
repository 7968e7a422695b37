//! One incremental run of a tree.
//!
//! Changes are computed once per node, bottom-up, and each is consolidated. A lookup sees the current state: what is
//! stored, with this run's change already in it. The old state is never built.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;

use super::hidden::Hidden;
use super::tree::{NodeId, Operator, Tree};
use crate::error::{Result, error, fail};
use crate::storage::{Changes, Io, Quota, Table};
use crate::task::recursive;
use crate::zset::{KeySet, ZSet, columns_at, concat, take_rows, under};

/// Hidden tables, by the names that their operators give them.
pub(crate) type States = HashMap<String, Arc<Table>>;

pub(crate) struct Pass<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [Changes],
    /// Each is replaced as its operator's change is computed.
    pub(crate) states: States,
    /// False reads an input whole for each lookup, and filters it in memory.
    pub(crate) key_filter: bool,
    /// The joins that may take the shortcut of [`Tree::spine`].
    pub(crate) spine: Vec<NodeId>,
}

impl Pass<'_> {
    /// The change of the root.
    pub(crate) async fn run(&mut self) -> Result<ZSet> {
        let mut parents = vec![0; self.tree.nodes.len()];
        self.tree.nodes.iter().flat_map(|node| node.operator.children()).for_each(|child| parents[child] += 1);
        let mut changes: Vec<ZSet> = Vec::with_capacity(parents.len());
        for (id, node) in self.tree.nodes.iter().enumerate() {
            // The last parent to want a change takes it.
            let take = |child: NodeId| {
                parents[child] -= 1;
                let left = if parents[child] > 0 { changes[child].clone() } else { ZSet::empty(&node.schema) };
                std::mem::replace(&mut changes[child], left)
            };
            let children: Vec<_> = node.operator.children().into_iter().map(take).collect();
            let (change, state) = self.change(id, &children).await?;
            self.states.extend(node.operator.state().map(|state| state.name.clone()).zip(state));
            changes.push(change.with_rows(under(&node.schema, change.rows())?));
        }
        Ok(changes.pop().expect("a tree has a root"))
    }

    /// A node's change, and its hidden table if that has changed too.
    async fn change(&self, node: NodeId, children: &[ZSet]) -> Result<(ZSet, Option<Arc<Table>>)> {
        let (schema, stateful) = (self.schema(node), |(change, state)| (change, Some(state)));
        Ok(match &self.tree.nodes[node].operator {
            Operator::Scan { input, columns } => (self.inputs[*input].read(self.io, columns).await?, None),
            Operator::Constant(_) => (ZSet::empty(schema), None),
            _ if children.iter().all(ZSet::is_empty) => (ZSet::empty(schema), None),
            Operator::Filter(filter) => (filter.change(&children[0])?, None),
            Operator::Project(project) => (project.change(&children[0])?, None),
            Operator::Unnest(unnest) => (unnest.apply(self, &children[0]).await?.consolidate()?, None),
            Operator::Window(child, window) => (window.change(self, *child, &children[0]).await?, None),
            Operator::Union(_) => (ZSet::sum(schema, children)?, None),
            Operator::Join(join) if self.spine.contains(&node) => {
                (join.change(self, [&children[0], &join.new_keys(&children[1])?]).await?, None)
            }
            Operator::Join(join) => (join.change(self, [&children[0], &children[1]]).await?, None),
            Operator::Aggregate(aggregate) => stateful(aggregate.change(self, &children[0], schema).await?),
            Operator::Accumulate(child, accumulate) => stateful(accumulate.change(self, *child, &children[0]).await?),
            Operator::Top(child, top) => stateful(top.change(self, *child, &children[0]).await?),
            Operator::Stored(_, state) => {
                (children[0].clone(), Some(state.apply(self.io, self.state(state)?, &children[0]).await?))
            }
        })
    }

    pub(super) fn schema(&self, node: NodeId) -> &SchemaRef {
        &self.tree.nodes[node].schema
    }

    pub(super) fn state(&self, state: &Hidden) -> Result<&Arc<Table>> {
        self.states.get(&state.name).ok_or_else(|| error!(Corrupt, "the state of an operator is missing"))
    }

    /// The node's current rows whose columns `by` hold one of the keys. With no columns, that is a scan.
    ///
    /// They are all there unless a quota is given, and is then reached.
    pub(super) fn lookup<'s>(
        &'s self,
        node: NodeId,
        by: &'s [usize],
        keys: &'s KeySet,
        quota: Option<&'s Quota>,
    ) -> BoxFuture<'s, Result<RecordBatch>> {
        recursive(async move {
            let schema = self.schema(node);
            let rows = match &self.tree.nodes[node].operator {
                _ if keys.is_empty() => return Ok(RecordBatch::new_empty(schema.clone())),
                Operator::Scan { input, columns } => self.scan(&self.inputs[*input], columns, by, keys, quota).await?,
                Operator::Constant(rows) => with_keys(rows, by, keys)?,
                Operator::Filter(filter) => filter.lookup(self, by, keys, quota).await?,
                Operator::Project(project) => project.lookup(self, by, keys, quota).await?,
                Operator::Unnest(unnest) => unnest.lookup(self, by, keys, quota).await?,
                Operator::Union(children) => {
                    let mut found = Vec::new();
                    for &child in children {
                        found.push(self.lookup(child, by, keys, quota).await?);
                    }
                    concat(schema, found)?
                }
                Operator::Join(join) => join.lookup(self, by, keys, quota).await?,
                Operator::Top(_, top) => with_keys(&top.output(&top.held(self).await?), by, keys)?,
                // Their columns are the first ones of their states.
                Operator::Aggregate(super::aggregate::Aggregate { state, .. }) | Operator::Stored(_, state) => {
                    self.io
                        .lookup_some(self.state(state)?, by, keys, &Vec::from_iter(0..schema.fields().len()), quota)
                        .await?
                        .rows
                }
                Operator::Accumulate(..) | Operator::Window(..) => fail!(Plan, "a window was looked up where it is not stored"),
            };
            under(schema, &rows)
        })
    }

    async fn scan(
        &self,
        input: &Changes,
        columns: &[usize],
        by: &[usize],
        keys: &KeySet,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        input.check_whole()?;
        let stored = if self.key_filter {
            let by: Vec<_> = by.iter().map(|&column| columns[column]).collect();
            self.io.lookup_some(&input.table, &by, keys, columns, quota).await?.rows
        } else {
            with_keys(&self.io.lookup(&input.table, &[], &KeySet::everything()?, columns).await?.rows, by, keys)?
        };
        match input.spared(self.io, columns).await? {
            Some(spared) => concat(&spared.schema(), [stored, with_keys(&spared, by, keys)?]),
            None => Ok(stored),
        }
    }

    /// As a lookup, but of each key's rows it may give just as many as are `needed`.
    pub(super) async fn sample(
        &self,
        node: NodeId,
        by: &[usize],
        keys: &KeySet,
        needed: impl Fn(usize) -> usize,
    ) -> Result<RecordBatch> {
        const FIRST_QUOTA: usize = 16;
        let (mut is_open, mut per_key, mut found) = (vec![true; keys.len()], FIRST_QUOTA, Vec::new());
        loop {
            let quota = Quota::new(per_key);
            let rows = self.lookup(node, by, &keys.filter(|key| is_open[key])?, Some(&quota)).await?;
            if !quota.was_reached() {
                found.push(rows);
                return concat(self.schema(node), found);
            }
            // A filter on the way may have dropped the very rows that the quota let through.
            let (numbers, mut counts) = (keys.find(&columns_at(&rows, by), rows.num_rows())?, vec![0; keys.len()]);
            numbers.iter().flatten().for_each(|&key| counts[key as usize] += 1);
            is_open.iter_mut().enumerate().for_each(|(key, is_open)| *is_open &= counts[key] < needed(key));
            let is_settled = |&row: &u32| numbers[row as usize].is_some_and(|key| !is_open[key as usize]);
            found.push(take_rows(&rows, (0..numbers.len() as u32).filter(is_settled))?);
            per_key = per_key.saturating_mul(8);
        }
    }

    /// A rough count of the distinct values in some of a node's columns.
    pub(super) fn distinct(&self, node: NodeId, by: &[usize]) -> f64 {
        match &self.tree.nodes[node].operator {
            _ if by.is_empty() => 0.0,
            Operator::Scan { input, columns } => {
                self.inputs[*input].table.distinct(&by.iter().map(|&column| columns[column]).collect::<Vec<_>>())
            }
            Operator::Filter(filter) => self.distinct(filter.child, by),
            Operator::Project(project) => {
                let origins = by.iter().filter_map(|&column| project.columns[column].origins.first().copied());
                self.distinct(project.child, &origins.collect::<Vec<_>>())
            }
            Operator::Unnest(unnest) => self.distinct(unnest.child, &unnest.copies(by).1),
            Operator::Union(children) => children.iter().map(|&child| self.distinct(child, by)).sum(),
            Operator::Join(join) => join.distinct(self, by).into_iter().fold(0.0, f64::max),
            other => other.state().and_then(|state| self.states.get(&state.name)).map_or(1.0, |state| state.distinct(by)),
        }
    }
}

/// The rows whose columns `by` hold one of the keys.
pub(super) fn with_keys(rows: &RecordBatch, by: &[usize], keys: &KeySet) -> Result<RecordBatch> {
    let numbers = keys.find(&columns_at(rows, by), rows.num_rows())?;
    take_rows(rows, (0..numbers.len() as u32).filter(|&row| numbers[row as usize].is_some()))
}
