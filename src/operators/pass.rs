//! One incremental run of a tree.
//!
//! Changes are computed once per node, bottom-up, and are consolidated only for an operator that needs that. A lookup sees the
//! current state: what is stored, with this run's change already in it. The old state is never built.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Lookup, NodeId, StateTable, Tree};
use crate::error::{Result, error};
use crate::storage::{Io, Quota, Table, TableChanges};
use crate::task::recursive;
use crate::zset::{KeySet, ZSet, columns_at, concat, take_rows, under};

/// Hidden tables, by the names that their operators give them.
pub(crate) type StateTables = HashMap<String, Arc<Table>>;

pub(crate) struct Pass<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [TableChanges],
    /// The inputs' names, for the report.
    pub(crate) names: Vec<&'a str>,
    /// Each table is replaced as its operator's change is computed.
    pub(crate) states: Mutex<StateTables>,
    /// False reads an input whole for each lookup, and filters it in memory.
    pub(crate) key_filter: bool,
    /// The joins that may take the shortcut of [`Tree::spine`].
    pub(crate) spine: Vec<NodeId>,
}

impl Pass<'_> {
    /// Computes each node's change, and returns the root's.
    pub(crate) async fn run(&self) -> Result<ZSet> {
        let mut parents = vec![0; self.tree.nodes.len()];
        self.tree.nodes.iter().flat_map(|node| &node.children).for_each(|&child| parents[child] += 1);
        let mut changes: Vec<ZSet> = Vec::with_capacity(parents.len());
        for node in &self.tree.nodes {
            // A child's change is cloned for each parent but the last, which takes it.
            let take = |child: NodeId| {
                parents[child] -= 1;
                let left = if parents[child] > 0 { changes[child].clone() } else { ZSet::empty(&node.schema) };
                std::mem::replace(&mut changes[child], left)
            };
            let net = |change: ZSet| if node.operator.needs_net_changes() { change.consolidate() } else { Ok(change) };
            let children = node.children.iter().copied().map(take).map(net).collect::<Result<Vec<_>>>()?;
            let is_still = !children.is_empty() && children.iter().all(ZSet::is_empty);
            let change = match is_still {
                true => ZSet::empty(&node.schema),
                false => self.io.meter().measure(|| node.label(&self.names), node.operator.change(self, node, &children)).await?,
            };
            changes.push(change.with_rows(under(&node.schema, change.rows())?));
        }
        Ok(changes.pop().expect("a tree has a root"))
    }

    pub(crate) fn schema(&self, node: NodeId) -> &SchemaRef {
        &self.tree.nodes[node].schema
    }

    pub(super) fn state(&self, state: &StateTable) -> Result<Arc<Table>> {
        self.states.lock().get(&state.name).cloned().ok_or_else(|| error!(Corrupt, "the state of an operator is missing"))
    }

    pub(super) fn set_state(&self, state: &StateTable, table: Arc<Table>) {
        self.states.lock().insert(state.name.clone(), table);
    }

    /// Runs a [`Lookup`] on a node. It returns every matching row, unless a quota is given and reached.
    pub(super) async fn lookup(&self, node: NodeId, by: &[usize], keys: &KeySet, quota: Option<&Quota>) -> Result<RecordBatch> {
        let node = &self.tree.nodes[node];
        if keys.is_empty() {
            return Ok(RecordBatch::new_empty(node.schema.clone()));
        }
        under(&node.schema, &recursive(node.operator.lookup(self, node, Lookup { by, keys, quota })).await?)
    }

    /// As `lookup`, but may stop once a key has `needed` rows.
    pub(super) async fn sample(
        &self,
        node: NodeId,
        by: &[usize],
        keys: &KeySet,
        needed: impl Fn(usize) -> usize,
    ) -> Result<RecordBatch> {
        // For a few keys, spare rows cost less than asking again.
        let first_quota = if keys.len() > 256 { 2 } else { 16 };
        let (mut is_open, mut per_key, mut found) = (vec![true; keys.len()], first_quota, Vec::new());
        loop {
            let quota = Quota::new(per_key);
            let rows = self.lookup(node, by, &keys.filter(|key| is_open[key])?, Some(&quota)).await?;
            if !quota.was_reached() {
                found.push(rows);
                return concat(self.schema(node), found);
            }
            // A filter may have dropped rows that counted towards the quota, so keys with too few are retried with a larger one.
            let (numbers, mut counts) = (keys.find(&columns_at(&rows, by), rows.num_rows())?, vec![0; keys.len()]);
            numbers.iter().flatten().for_each(|&key| counts[key as usize] += 1);
            is_open.iter_mut().enumerate().for_each(|(key, is_open)| *is_open &= counts[key] < needed(key));
            let is_settled = |&row: &u32| numbers[row as usize].is_some_and(|key| !is_open[key as usize]);
            found.push(take_rows(&rows, (0..numbers.len() as u32).filter(is_settled))?);
            per_key = per_key.saturating_mul(8);
        }
    }

    pub(super) fn distinct(&self, node: NodeId, by: &[usize]) -> f64 {
        let node = &self.tree.nodes[node];
        if by.is_empty() { 0.0 } else { node.operator.distinct(self, node, by) }
    }
}

/// The rows whose columns `by` hold one of the keys.
pub(super) fn with_keys(rows: &RecordBatch, by: &[usize], keys: &KeySet) -> Result<RecordBatch> {
    let numbers = keys.find(&columns_at(rows, by), rows.num_rows())?;
    take_rows(rows, (0..numbers.len() as u32).filter(|&row| numbers[row as usize].is_some()))
}
