//! A source that the program itself changes.

use std::sync::Arc;

use ahash::HashMap;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Node, NodeKind, NodeTable};
use crate::error::{Result, fail};
use crate::pond::Pond;
use crate::storage::LONE_TABLE;
use crate::task::spawned;
use crate::write::Rows;
use crate::zset::{Flat, ZSet, show_row};

/// A [`Node`] that is a keyless table in memory. Creating it again, as after a restart, makes the stored nodes over it recompute.
#[derive(Clone, Debug, derive_more::Deref)]
pub struct MemorySource(Node);

/// Rows to add to a [`MemorySource`], and rows to take from it. An update is one of each.
#[derive(Debug, Default)]
#[must_use = "changes do nothing until they are applied"]
pub struct Changes(Vec<(Rows, i64)>);

impl Changes {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds record batches or structs, whose columns match the source's by name.
    pub fn insert(mut self, rows: impl Into<Rows>) -> Self {
        self.0.push((rows.into(), 1));
        self
    }

    /// Takes away one copy of each of these whole rows.
    pub fn delete(mut self, rows: impl Into<Rows>) -> Self {
        self.0.push((rows.into(), -1));
        self
    }
}

impl MemorySource {
    /// From record batches or structs. A mistake in them surfaces when it is first used.
    pub fn new(name: impl Into<String>, rows: impl Into<Rows>) -> Self {
        let (name, rows) = (name.into(), rows.into().in_hand(None));
        let mut held = Pending { first: rows.clone().ok(), ..Pending::default() };
        let counted = rows.and_then(|rows| held.count(&ZSet::uniform(rows.clone(), 1)).map(|()| rows.schema()));
        let memory =
            Memory { schema: counted, held: held.into(), site: NodeTable::in_memory(&name), storing: Default::default() };
        Self(Node::new(name, NodeKind::Memory(Arc::new(memory))))
    }

    /// Changes its rows, for the next [`refresh`](Node::refresh) to take in.
    ///
    /// # Errors
    ///
    /// `plan` for other columns; `data` for a value that does not fit, or a deleted row that it does not hold. Nothing is then
    /// changed.
    pub fn apply(&self, changes: Changes) -> Result<()> {
        let NodeKind::Memory(memory) = &self.0.0.kind else { return Ok(()) };
        memory.apply(changes).map_err(|error| error.within(self.name()))
    }
}

pub(super) struct Memory {
    pub(super) schema: Result<SchemaRef>,
    held: Mutex<Pending>,
    pub(super) site: NodeTable,
    storing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Pending {
    /// The initial rows and the changes that are yet to be written to the source's table.
    first: Option<RecordBatch>,
    changes: Vec<ZSet>,
    /// How many rows have each hash, which tells at once whether one can be deleted.
    copies: HashMap<u64, i64>,
}

impl Pending {
    /// The change has to be consolidated, so that no row has weights of both signs.
    fn count(&mut self, change: &ZSet) -> Result<()> {
        let (rows, weights) = (change.rows(), change.weights());
        let hashes = Flat::new(rows.columns())?.hashes(change.len());
        if let Some(row) = (0..change.len()).find(|&row| weights[row] < -self.copies.get(&hashes[row]).unwrap_or(&0)) {
            fail!(
                Data,
                "the change deletes {}, which it does not hold",
                show_row(rows, &Vec::from_iter(0..rows.num_columns()), row)
            );
        }
        for (hash, weight) in hashes.into_iter().zip(weights) {
            if *self.copies.entry(hash).and_modify(|copies| *copies += weight).or_insert(*weight) == 0 {
                self.copies.remove(&hash);
            }
        }
        Ok(())
    }
}

impl Memory {
    fn apply(&self, Changes(parts): Changes) -> Result<()> {
        let schema = self.schema.clone()?;
        let terms = parts.into_iter().map(|(rows, weight)| Ok(ZSet::uniform(rows.in_hand(Some(&schema))?, weight)));
        let (change, mut held) = (ZSet::sum(&schema, &terms.collect::<Result<Vec<_>>>()?)?, self.held.lock());
        held.count(&change)?;
        held.changes.extend((!change.is_empty()).then_some(change));
        Ok(())
    }

    pub(super) fn has_news(&self) -> bool {
        let held = self.held.lock();
        held.first.is_some() || !held.changes.is_empty()
    }

    /// Writes the pending changes. That continues even if the caller stops waiting, or else a change could be written twice.
    pub(super) async fn store(self: &Arc<Self>) -> Result<()> {
        let memory = self.clone();
        spawned(async move {
            let (_turn, schema) = (memory.storing.lock().await, memory.schema.clone()?);
            let (first, changes) = {
                let held = memory.held.lock();
                (held.first.clone(), held.changes.clone())
            };
            if first.is_none() && changes.is_empty() {
                return Ok(());
            }
            let change = ZSet::sum(&schema, &changes)?.to_batch()?;
            let write = |pond: Pond| async move {
                if let Some(rows) = first {
                    pond.merge_table(LONE_TABLE, rows).keyless().await?;
                }
                pond.apply_zset(LONE_TABLE, change).await
            };
            memory.site.transact(write).await?;
            let mut held = memory.held.lock();
            held.first = None;
            held.changes.drain(..changes.len());
            Ok(())
        })
        .await
    }
}
