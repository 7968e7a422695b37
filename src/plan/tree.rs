//! The operators of one plan.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::accumulate::Accumulate;
use super::aggregate::Aggregate;
use super::hidden::Hidden;
use super::join::Join;
use super::map::{Filter, Project};
use super::top::Top;
use super::unnest::Unnest;
use super::window::Window;

/// A position in [`Tree::nodes`].
pub(crate) type NodeId = usize;

pub(super) enum Operator {
    /// Some columns of an input table.
    Scan {
        input: usize,
        columns: Vec<usize>,
    },
    /// Rows that never change.
    Constant(RecordBatch),
    Filter(Filter),
    Project(Project),
    Unnest(Unnest),
    Union(Vec<NodeId>),
    Join(Join),
    Aggregate(Aggregate),
    Accumulate(NodeId, Accumulate),
    Window(NodeId, Window),
    Top(NodeId, Top),
    /// The child's rows, which lookups find in a hidden table.
    Stored(NodeId, Hidden),
}

impl Operator {
    pub(super) fn children(&self) -> Vec<NodeId> {
        match self {
            Self::Scan { .. } | Self::Constant(_) => vec![],
            Self::Filter(Filter { child, .. })
            | Self::Project(Project { child, .. })
            | Self::Aggregate(Aggregate { child, .. })
            | Self::Accumulate(child, _)
            | Self::Unnest(Unnest { child, .. })
            | Self::Window(child, _)
            | Self::Top(child, _)
            | Self::Stored(child, _) => vec![*child],
            Self::Union(children) => children.clone(),
            Self::Join(join) => join.sides.iter().map(|side| side.node).collect(),
        }
    }

    pub(super) fn state(&self) -> Option<&Hidden> {
        match self {
            Self::Aggregate(Aggregate { state, .. })
            | Self::Accumulate(_, Accumulate { state, .. })
            | Self::Top(_, Top { state, .. })
            | Self::Stored(_, state) => Some(state),
            _ => None,
        }
    }
}

pub(super) struct Node {
    pub(super) operator: Operator,
    pub(super) schema: SchemaRef,
    /// What it does, for `explain`.
    pub(super) detail: String,
}

/// Each node comes after its children, so the last is the root. Equal subplans are one node.
#[derive(Default)]
pub(crate) struct Tree {
    pub(super) nodes: Vec<Node>,
}

impl Tree {
    pub(super) fn root(&self) -> NodeId {
        self.nodes.len() - 1
    }

    pub(super) fn keeper_of(&self, state: &str) -> Option<&Operator> {
        self.nodes.iter().map(|node| &node.operator).find(|operator| operator.state().is_some_and(|own| own.name == state))
    }

    /// The hidden tables that it needs, each after those beneath it.
    pub(crate) fn states(&self) -> impl Iterator<Item = &Hidden> {
        self.nodes.iter().filter_map(|node| node.operator.state())
    }
}
