//! A node, and the nodes that it is made from.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::flow::{Flow, table_name};
use super::memory::Memory;
use super::sources::Delta;
use super::{DeltaSink, NodeTable, Transform};
use crate::catchment::Catchment;
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::run::Engine;
use crate::task::with_stack;

/// A source, or what a [`Transform`] makes of other nodes. It is cheap to clone, and clones share their rows.
///
/// Transforms that are piped one into the next run as one plan. A node keeps its rows in memory once it is
/// [refreshed](Self::refresh), unless it is [written](Self::write) to a table.
///
/// ```
/// # use millpond::{Changes, MemorySource, Rows, Transform};
/// # #[tokio::main] async fn main() -> millpond::Result<()> {
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Order { amount: i64 }
///
/// let orders = MemorySource::new("orders", Rows::from_structs(&[Order { amount: 30 }]));
/// let paid = orders.pipe(&Transform::new("paid", |t| t.filter("amount > 10")))?;
/// paid.refresh().await?;
/// orders.apply(Changes::new().insert(Rows::from_structs(&[Order { amount: 50 }])))?;
/// assert_eq!(paid.refresh().await?.writes[0].added, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Node({:?})", _0.name)]
pub struct Node(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) name: String,
    pub(super) kind: NodeKind,
    /// For planning only.
    pub(super) engine: Arc<Engine>,
    pub(super) site: OnceCell<NodeTable>,
    flow: Mutex<Option<(FlowInputs, Arc<Flow>)>>,
}

pub(super) enum NodeKind {
    Memory(Arc<Memory>),
    Delta(Delta),
    Piped(Transform, Vec<Node>),
    Stored(Node, DeltaSink),
}

/// What a cached flow was compiled from. A change to a source's columns invalidates the flow and its proofs.
enum FlowInputs {
    Columns(SchemaRef),
    Flows(Vec<Arc<Flow>>),
}

/// The flows that one call has already found. Without it, each diamond of nodes would double the work.
type Seen = HashMap<*const Inner, Arc<Flow>>;

impl Node {
    pub(super) fn new(name: String, kind: NodeKind) -> Self {
        let engine = match &kind {
            NodeKind::Piped(_, inputs) if let Some(first) = inputs.first() => first.0.engine.clone(),
            NodeKind::Stored(rows, _) => rows.0.engine.clone(),
            _ => Catchment::in_memory().engine,
        };
        Self(Arc::new(Inner { name, kind, engine, site: OnceCell::new(), flow: Mutex::default() }))
    }

    /// The name of its source, its transform or its sink.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node that a transform makes of this one. Its names and types are checked here, and its conditions proved where they
    /// can be.
    ///
    /// # Errors
    ///
    /// `plan` for a mistake in a step or a condition, or one that [must be proved](Transform::must_prove) and is not. `missing`
    /// if a [`DeltaSource`](crate::DeltaSource) does not exist.
    pub fn pipe(&self, transform: &Transform) -> Result<Self> {
        transform.apply([self])
    }

    pub(super) fn piped(transform: &Transform, inputs: &[&Self]) -> Result<Self> {
        let (name, wanted) = (&transform.name, transform.inputs.len());
        if inputs.len() != wanted || wanted == 0 {
            fail!(Plan, "{name} takes {wanted} inputs, and is given {}", inputs.len());
        }
        let node = Self::new(name.clone(), NodeKind::Piped(transform.clone(), inputs.iter().copied().cloned().collect()));
        let tables = node.tables();
        if let Some(table) =
            tables.iter().find(|table| tables.iter().any(|other| other.name() == table.name() && !other.is(table)))
        {
            fail!(Plan, "{name} reads two nodes called {}; give one another name", table.name());
        }
        node.flow().map(|_| node)
    }

    /// The same rows, kept in a Delta table. Whatever is piped from there reads that table, and a restarted program resumes from
    /// it.
    #[must_use = "nothing is written until the stored node is refreshed"]
    pub fn write(&self, sink: DeltaSink) -> Self {
        Self::new(sink.name.clone(), NodeKind::Stored(self.clone(), sink))
    }

    /// Its columns. It fails as [`pipe`](Self::pipe) does.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.flow()?.last.compiled.schema.clone())
    }

    /// The plan of each table that it keeps, and whether each condition is proved or checked. It fails as [`pipe`](Self::pipe)
    /// does.
    pub fn explain(&self) -> Result<String> {
        self.rows().flow()?.explain(&self.0.engine)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The node whose flow gives its rows.
    pub(super) fn rows(&self) -> &Self {
        if let NodeKind::Stored(rows, _) = &self.0.kind { rows } else { self }
    }

    /// The sources and stored nodes that its flow starts from.
    pub(super) fn tables(&self) -> Vec<&Self> {
        let (mut tables, mut waiting, mut seen) = (Vec::new(), vec![self], HashSet::new());
        while let Some(node) = waiting.pop() {
            match &node.0.kind {
                _ if !seen.insert(Arc::as_ptr(&node.0)) => {}
                NodeKind::Piped(_, inputs) => waiting.extend(inputs.iter().rev()),
                _ => tables.push(node),
            }
        }
        tables
    }

    /// The node's flow as a transform downstream sees it.
    pub(super) fn flow(&self) -> Result<Arc<Flow>> {
        self.flow_among(&mut Seen::new())
    }

    fn flow_among(&self, seen: &mut Seen) -> Result<Arc<Flow>> {
        if let Some(flow) = seen.get(&Arc::as_ptr(&self.0)) {
            return Ok(flow.clone());
        }
        let flow = with_stack(|| self.current_flow(seen))?;
        seen.insert(Arc::as_ptr(&self.0), flow.clone());
        Ok(flow)
    }

    fn current_flow(&self, seen: &mut Seen) -> Result<Arc<Flow>> {
        let Inner { name, kind, engine, flow: known, .. } = &*self.0;
        let basis = match kind {
            NodeKind::Memory(memory) => FlowInputs::Columns(memory.schema.clone().map_err(|error| error.within(name))?),
            NodeKind::Delta(delta) => FlowInputs::Columns(delta.schema(engine).map_err(|error| error.within(name))?),
            NodeKind::Piped(_, inputs) => {
                FlowInputs::Flows(inputs.iter().map(|input| input.flow_among(seen)).collect::<Result<_>>()?)
            }
            NodeKind::Stored(rows, _) => FlowInputs::Flows(vec![rows.flow_among(seen)?]),
        };
        match (&*known.lock(), &basis) {
            (Some((FlowInputs::Columns(then), flow)), FlowInputs::Columns(now)) if then == now => return Ok(flow.clone()),
            (Some((FlowInputs::Flows(then), flow)), FlowInputs::Flows(now))
                if then.iter().zip(now).all(|(a, b)| Arc::ptr_eq(a, b)) =>
            {
                return Ok(flow.clone());
            }
            _ => {}
        }
        Reference::parse(&table_name(None, name))?;
        let flow = match (kind, &basis) {
            (_, FlowInputs::Columns(schema)) => Flow::table(engine, name, schema.clone(), None),
            (NodeKind::Piped(transform, _), FlowInputs::Flows(inputs)) => Flow::piped(engine, transform, inputs),
            (_, FlowInputs::Flows(rows)) => {
                Flow::table(engine, name, rows[0].last.compiled.schema.clone(), Some(rows[0].guarantees()?))
            }
        };
        Ok(known.lock().insert((basis, Arc::new(flow.map_err(|error| error.within(name))?))).1.clone())
    }
}
