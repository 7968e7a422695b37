//! The `millpond` command line, as a library function.

mod arguments;
mod changes;
mod commands;
mod dispatch;
mod export;
mod graph;
mod held;
mod import;
mod parameters;
mod reply;

pub use dispatch::{main, main_with};
