//! Nodes: sources and transforms piped together, with conditions on what goes in and comes out.
//!
//! There is no second engine here. Piped transforms become one trickle, a node's rows are the one table of a pond, and whatever
//! it reads, be that in memory or another node's sink, is to that pond an outside Delta table.

mod flow;
mod graph;
mod memory;
mod refresh;
mod site;
mod sources;
mod transform;

pub use graph::Node;
pub use memory::{Changes, MemorySource};
pub use refresh::NodeStatus;
pub use sources::{DeltaSink, DeltaSource};
pub use transform::Transform;
