//! The handle that a ripple or a transaction gets.

mod change;
mod files;
mod handle;
mod names;
mod objects;
mod puddle;
mod read;
mod structs;
mod write;

pub use change::Change;
#[cfg(feature = "cli")]
pub(crate) use files::read_files;
pub use handle::Pond;
pub use objects::{Contents, WrittenObject};
pub use puddle::{Puddle, Seed};
pub use structs::ToStructs;
pub use write::Write;
