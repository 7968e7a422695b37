//! CSV, JSON Lines and Parquet files as rows.
//!
//! Both kinds of text are first cut into [cells](cells::Cells), and one set of rules then gives those their types. Arrow's own
//! readers would cut 1.5 down to an integer, and cannot tell which line a value is on.

mod cells;
mod csv;
mod escapes;
mod folders;
mod header;
mod infer;
mod input;
mod int96;
mod json;
mod known;
mod looks;
mod nested;
mod open;
mod options;
mod parquet;
mod quotes;
mod records;
mod survey;
mod taken;
mod text;
mod totals;
mod values;

pub(super) use input::paths;
pub use options::Files;
