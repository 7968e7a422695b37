//! One incremental run of a tree.
//!
//! Changes are computed once per node, bottom-up, and each is consolidated. A lookup sees the current state: what is
//! stored, with this run's change already in it. The old state is never built.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::tree::{NodeId, Operator, Tree};
use crate::error::{Result, error};
use crate::storage::{Changes, Io, Table};
use crate::zset::{KeySet, ZSet, batch, columns_at, take_rows};

pub(crate) struct Pass<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) io: &'a Io,
    pub(crate) inputs: &'a [Arc<Table>],
    /// By name. Each is replaced as its aggregate's change is computed.
    pub(crate) states: HashMap<String, Arc<Table>>,
    /// False reads an input whole for each lookup, and filters it in memory.
    pub(crate) key_filter: bool,
}

impl Pass<'_> {
    /// The change of the root, given the changes of the inputs.
    pub(crate) async fn run(&mut self, inputs: &[Changes]) -> Result<ZSet> {
        let mut changes: Vec<ZSet> = Vec::with_capacity(self.tree.nodes.len());
        for node in &self.tree.nodes {
            // Each node has one parent, which takes its change.
            let mut take = |child: NodeId| std::mem::replace(&mut changes[child], ZSet::empty(&node.schema));
            let change = match &node.operator {
                Operator::Scan { input, columns } => inputs[*input].read(self.io, columns).await?,
                Operator::Constant(_) => ZSet::empty(&node.schema),
                Operator::Filter(filter) => filter.change(&take(filter.child))?,
                Operator::Project(project) => project.change(&take(project.child))?,
                Operator::Join(join) => join.change(self, join.sides.each_ref().map(|side| take(side.node))).await?,
                Operator::Aggregate(aggregate) => {
                    let (change, state) = aggregate.change(self, &take(aggregate.child), &node.schema).await?;
                    self.states.insert(aggregate.name.clone(), state);
                    change
                }
            };
            changes.push(change);
        }
        Ok(changes.pop().expect("a tree has a root"))
    }

    pub(super) fn schema(&self, node: NodeId) -> &SchemaRef {
        &self.tree.nodes[node].schema
    }

    pub(super) fn state(&self, name: &str) -> Result<&Arc<Table>> {
        self.states.get(name).ok_or_else(|| error!(Corrupt, "the state of an aggregate is missing"))
    }

    /// Exactly the node's current rows whose columns `by` hold one of the keys. With no columns, that is a scan.
    pub(super) fn lookup<'s>(&'s self, node: NodeId, by: &'s [usize], keys: &'s KeySet) -> BoxFuture<'s, Result<RecordBatch>> {
        async move {
            let schema = self.schema(node);
            if keys.is_empty() {
                return Ok(RecordBatch::new_empty(schema.clone()));
            }
            let rows = match &self.tree.nodes[node].operator {
                Operator::Scan { input, columns } if self.key_filter => {
                    let by: Vec<_> = by.iter().map(|&column| columns[column]).collect();
                    self.io.lookup(&self.inputs[*input], &by, keys, columns).await?.rows
                }
                Operator::Scan { input, columns } => {
                    with_keys(&self.io.lookup(&self.inputs[*input], &[], &KeySet::everything()?, columns).await?.rows, by, keys)?
                }
                Operator::Constant(rows) => with_keys(rows, by, keys)?,
                Operator::Filter(filter) => filter.lookup(self, by, keys).await?,
                Operator::Project(project) => project.lookup(self, by, keys).await?,
                Operator::Join(join) => join.lookup(self, by, keys).await?,
                // An aggregate's columns are the first ones of its state.
                Operator::Aggregate(aggregate) => {
                    let outputs: Vec<_> = (0..schema.fields().len()).collect();
                    self.io.lookup(self.state(&aggregate.name)?, by, keys, &outputs).await?.rows
                }
            };
            batch(schema, rows.columns().to_vec(), rows.num_rows())
        }
        .boxed()
    }

    /// A rough count of the distinct values in some of a node's columns.
    pub(super) fn distinct(&self, node: NodeId, by: &[usize]) -> f64 {
        match &self.tree.nodes[node].operator {
            _ if by.is_empty() => 0.0,
            Operator::Scan { input, columns } => {
                self.inputs[*input].distinct(&by.iter().map(|&column| columns[column]).collect::<Vec<_>>())
            }
            Operator::Constant(_) => 1.0,
            Operator::Filter(filter) => self.distinct(filter.child, by),
            Operator::Project(project) => {
                let origins = by.iter().filter_map(|&column| project.columns[column].origins.first().copied());
                self.distinct(project.child, &origins.collect::<Vec<_>>())
            }
            Operator::Join(join) => join.distinct(self, by).into_iter().fold(0.0, f64::max),
            Operator::Aggregate(aggregate) => self.states.get(&aggregate.name).map_or(1.0, |state| state.distinct(by)),
        }
    }
}

/// The rows whose columns `by` hold one of the keys.
pub(super) fn with_keys(rows: &RecordBatch, by: &[usize], keys: &KeySet) -> Result<RecordBatch> {
    let numbers = keys.find(&columns_at(rows, by), rows.num_rows())?;
    take_rows(rows, (0..numbers.len() as u32).filter(|&row| numbers[row as usize].is_some()))
}
