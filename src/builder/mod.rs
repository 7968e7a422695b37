//! A trickle's steps, its terminals, and the same calls as a JSON plan.

mod analysis;
mod json;
mod recording;
mod terminal;
mod trickle;
mod written;

pub use json::Plan;
pub(crate) use recording::{Recorded, Recording};
pub(crate) use terminal::verdict;
pub use terminal::{Append, Merge};
pub use trickle::{Grouped, Trickle};
pub use written::Written;
