//! The `millpond` command line, as a library function.

mod arguments;
mod csv;
mod dispatch;
mod import;
mod reply;

pub use dispatch::main;
