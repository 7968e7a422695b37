//! The handle that a ripple or a transaction gets.

mod change;
mod files;
mod handle;
mod names;
mod objects;
mod puddle;
mod read;
mod sql;
mod statement;
mod structs;
mod write;

pub use change::Change;
pub use files::Files;
pub use handle::Pond;
pub use objects::{Contents, WrittenObject};
pub use puddle::{Puddle, Seed};
pub(crate) use read::frame;
pub(crate) use statement::Sql;
pub use statement::Statement;
pub use structs::ToStructs;
pub use write::Write;
