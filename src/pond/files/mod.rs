//! CSV, JSON Lines and Parquet files as rows.
//!
//! Both kinds of text are first cut into [cells](cells::Cells), and one set of rules then gives those their types. Arrow's own
//! readers would cut 1.5 down to an integer, and cannot tell which line a value is on.

mod cells;
mod csv;
mod infer;
mod input;
mod json;
mod nested;
mod open;
mod options;
mod parquet;
mod quotes;
mod text;
mod values;

pub(super) use input::paths;
pub use options::Files;
