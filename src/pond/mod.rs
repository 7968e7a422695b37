//! The handle that a ripple or a transaction gets.

mod change;
mod handle;
mod read;
mod write;

pub use change::Change;
pub use handle::Pond;
pub use write::Write;
