//! The `millpond` command line, as a library function.

#[cfg(unix)]
mod allocator;
mod arguments;
mod changes;
mod commands;
mod dispatch;
mod examples;
mod export;
mod graph;
mod import;
mod interrupt;
mod parameters;
mod print;
mod progress;
#[cfg(feature = "postgres")]
mod replicate;
mod reply;
mod root;
mod rows;
#[cfg(feature = "serve")]
mod serve;
mod shell;
mod summary;
mod writes;

pub use dispatch::{main, main_from, main_with, main_with_cluster};
