//! The `millpond` command line, as a library function.

mod arguments;
mod changes;
mod commands;
mod csv;
mod dispatch;
mod examples;
mod export;
mod graph;
mod held;
mod import;
mod interrupt;
mod json;
mod parameters;
mod print;
mod progress;
mod reply;
mod root;
mod shell;
mod writes;

pub use dispatch::{main, main_with};
