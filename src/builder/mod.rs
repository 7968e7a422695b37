//! The handle that a trickle starts from, its steps, its terminals, and the same calls as a JSON plan.

mod handle;
mod json;
mod names;
mod options;
mod recording;
mod stored;
mod terminal;
mod trickle;
mod written;

pub use handle::Pond;
pub use json::Plan;
pub(crate) use options::table_options;
pub(crate) use recording::{Recorded, Recording};
pub(crate) use stored::ModelOptions;
pub(crate) use terminal::verdict;
pub use terminal::{Append, Merge};
pub use trickle::{Grouped, Trickle};
pub use written::Written;
