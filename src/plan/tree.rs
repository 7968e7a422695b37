//! The operators of one plan.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::aggregate::Aggregate;
use super::join::Join;
use super::map::{Filter, Project};

/// A position in [`Tree::nodes`].
pub(super) type NodeId = usize;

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
    Join(Join),
    Aggregate(Aggregate),
}

pub(super) struct Node {
    pub(super) operator: Operator,
    pub(super) schema: SchemaRef,
}

/// Each node comes after its children, so the last is the root.
#[derive(Default)]
pub(crate) struct Tree {
    pub(super) nodes: Vec<Node>,
}

impl Tree {
    pub(super) fn aggregates(&self) -> impl Iterator<Item = &Aggregate> {
        self.nodes
            .iter()
            .filter_map(|node| if let Operator::Aggregate(aggregate) = &node.operator { Some(aggregate) } else { None })
    }

    /// The name and schema of each hidden table that it needs.
    pub(crate) fn states(&self) -> impl Iterator<Item = (&str, &SchemaRef)> {
        self.aggregates().map(|aggregate| (aggregate.name.as_str(), &aggregate.state_schema))
    }
}
