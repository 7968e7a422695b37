//! Nodes: sources and transforms piped together, with conditions on what goes in and comes out.
//!
//! There is no second engine here. Piped transforms become one trickle, and a node's rows are the one table of a pond. That pond
//! reads every input, whether in memory or another node's sink, as an outside Delta table.

mod flow;
mod graph;
mod memory;
mod refresh;
mod site;
mod sources;
mod transform;

pub use graph::Node;
use graph::NodeKind;
pub use memory::{Changes, MemorySource};
pub use refresh::NodeStatus;
use site::NodeTable;
pub use sources::{DeltaSink, DeltaSource};
pub use transform::Transform;
