//! A pond's code (its manifest, ripples, models and puddles), and the [`Pond`] handle through which that code reads and writes.

mod bindable;
mod change;
mod code;
mod graph;
mod handle;
mod manifest;
mod models;
mod objects;
mod puddle;
mod read;
mod ripple;
mod sql;
mod statement;
mod structs;
mod write;

pub use bindable::Bindable;
pub(crate) use bindable::how;
pub use change::Change;
pub(crate) use code::PuddleCode;
pub use code::{PondCode, Registration};
pub(crate) use graph::RippleGraph;
pub use handle::Pond;
pub(crate) use manifest::{Manifest, check_source};
pub(crate) use models::ModelFolder;
pub use objects::{Contents, WrittenObject};
pub use puddle::{Puddle, Seed};
pub use read::ColumnInfo;
pub(crate) use read::frame;
pub use ripple::Ripple;
pub(crate) use ripple::{BoxError, guarded};
pub(crate) use statement::Sql;
pub use statement::Statement;
pub use structs::ToStructs;
pub use write::Write;
