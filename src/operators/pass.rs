//! One incremental run of a tree.
//!
//! Changes are computed once per node, bottom-up, and are consolidated only for an operator that needs that. A lookup sees the
//! current state: what is stored, with this run's change already in it. The old state is never built.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Lookup, NodeId, OperatorNode, StateTable, Tree};
use crate::error::{Result, error, fail};
use crate::storage::{Found, Io, Quota, Table, TableChanges};
use crate::task::{recursive, side_by_side};
use crate::zset::{KeySet, Parts, ZSet, columns_at, concat, take_rows, under};

/// Hidden tables, by the names that their operators give them.
pub(crate) type StateTables = HashMap<String, Arc<Table>>;

pub(crate) struct Pass<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [TableChanges],
    /// The inputs' names, for the report.
    pub(crate) names: Vec<&'a str>,
    /// The inputs that have lost rows which the view still counts, so that they cannot be looked up.
    pub(crate) closed: &'a [usize],
    /// Each table is replaced as its operator's change is computed.
    pub(crate) states: Mutex<StateTables>,
    /// For each part of its change, what the operator at work has taken out of a hidden table, and what it has put in.
    pub(crate) replacements: Mutex<Vec<(String, Found, RecordBatch)>>,
    /// The time that the view is as of, and the time that this pass brings it to, in microseconds.
    pub(crate) times: [i64; 2],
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
            let children = Vec::from_iter(node.children.iter().copied().map(take));
            changes.push(self.io.meter().measure(|| node.label(&self.names), self.step(node, &children)).await?);
        }
        Ok(changes.pop().expect("a tree has a root"))
    }

    /// One node's change, from its children's. A large one is worked out in parts, on all cores.
    pub(super) async fn step(&self, node: &OperatorNode, children: &[ZSet]) -> Result<ZSet> {
        let keys = Vec::from_iter((0..children.len()).map(|child| node.operator.divides_by(child)));
        let parts = &Parts::new(&Vec::from_iter(children.iter().zip(&keys).map(|(change, key)| (change, &key[..]))))?;
        let shared = (parts.count > 1).then(|| Io { parts: parts.count, ..self.io.clone() });
        let divided = shared.as_ref().map(|io| Pass {
            io,
            names: self.names.clone(),
            states: self.states.lock().clone().into(),
            replacements: Mutex::default(),
            spine: self.spine.clone(),
            ..*self
        });
        let pass = divided.as_ref().unwrap_or(self);
        let work = |part: usize| async move {
            let net = |change: ZSet| if node.operator.needs_net_changes() { change.consolidate() } else { Ok(change) };
            let own = children.iter().enumerate().map(|(at, change)| net(parts.of(at, change, part)?));
            let own = own.collect::<Result<Vec<_>>>()?;
            if !own.is_empty() && own.iter().all(ZSet::is_empty) {
                return Ok(ZSet::empty(&node.schema));
            }
            let change = node.operator.change(pass, node, &own).await?;
            Ok(change.with_rows(under(&node.schema, change.rows())?))
        };
        let changes = side_by_side((0..parts.count).map(work).collect()).await?;
        let mut replacements = std::mem::take(&mut *pass.replacements.lock());
        for state in node.operator.states() {
            let own =
                Vec::from_iter(replacements.extract_if(.., |(name, ..)| *name == state.name).map(|(_, old, new)| (old, new)));
            if !own.is_empty() {
                state.store_replacements(self, own).await?;
            }
        }
        ZSet::together(&node.schema, &changes)
    }

    /// An input, for a lookup.
    pub(super) fn input(&self, at: usize) -> Result<&TableChanges> {
        if self.closed.contains(&at) {
            fail!(
                Data,
                "it keeps what the expired rows of {} contributed, and this change would need those rows again, as when the \
                 greatest values of a group are deleted; undo the change, or rebuild it to start again without them",
                self.names[at]
            );
        }
        self.inputs[at].check_whole().map(|()| &self.inputs[at])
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
