//! The database: opening it, deploying ponds to it, running them, and querying it.

mod code;
mod config;
mod deploy;
mod manifest;
mod open;
mod query;
mod ripple;
mod transaction;

pub use code::{PondCode, Registration};
pub use config::CatchmentBuilder;
pub use open::Catchment;
pub use query::TableInfo;
pub use ripple::Ripple;
