//! The handle that a ripple or a transaction gets.

mod change;
mod handle;
mod names;
mod read;
mod structs;
mod write;

pub use change::Change;
pub use handle::Pond;
pub use structs::ToStructs;
pub use write::Write;
