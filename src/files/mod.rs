//! CSV, JSON Lines and Parquet files as rows.
//!
//! CSV and JSON Lines are first cut into [cells](cells::Cells), and one set of rules then gives those their types. Arrow's own
//! readers would cut 1.5 down to an integer, and cannot tell which line a value is on.

mod cells;
mod csv;
mod csv_out;
mod escapes;
mod export;
mod folders;
mod header;
mod infer;
mod input;
mod int96;
mod json;
mod json_out;
mod known;
mod looks;
mod nested;
mod open;
mod options;
mod parquet;
mod quotes;
mod survey;
mod taken;
mod text;
mod totals;
mod values;

use cells::{CellColumn, Cells, Cutter, Fault, Lot, Lots};
pub use export::{Export, Exported, Format};
use folders::Folders;
use infer::Guess;
pub(crate) use input::paths;
use input::{Blocking, FileFormat, InputFile, Reading, Text, bad_file};
pub use json_out::json_rows;
use known::{KnownColumns, loosely};
pub use options::Files;
use options::{Dialect, Header};
pub use values::cast;
use values::{Misfit, type_flag};
