//! What a ripple or a transaction does with its [`Pond`], other than trickles: reads, writes, SQL, files and objects.

mod bindable;
mod change;
mod files;
mod objects;
mod puddle;
mod read;
mod sql;
mod statement;
mod structs;
mod write;

pub use bindable::Bindable;
pub(crate) use bindable::how;
pub use change::Change;
pub use files::Files;
pub use objects::{Contents, WrittenObject};
pub use puddle::{Puddle, Seed};
pub(crate) use read::frame;
pub(crate) use statement::Sql;
pub use statement::Statement;
pub use structs::ToStructs;
pub use write::Write;

pub use crate::builder::Pond;
