//! The `millpond` command line, as a library function.

mod arguments;
mod commands;
mod dispatch;
mod export;
mod graph;
mod held;
mod import;
mod reply;

pub use dispatch::{main, main_with};
