//! The trickle builder, its terminal, and the same calls as a JSON plan.

mod json;
mod merge;
mod trickle;

pub use json::Plan;
pub use merge::{Merge, Written};
pub use trickle::{Grouped, Trickle};
