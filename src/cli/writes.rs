//! The flags of the commands that write a table.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::Options;

#[derive(Args, Clone)]
pub(super) struct Import {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    /// .csv, .tsv, .txt or .jsonl, with or without .gz, or .parquet. A folder or a pattern such as 'drop/*.csv' loads several files,
    /// and - reads standard input.
    #[arg(required = true, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// How to write the rows. Required if the table exists. For a new table the default is merge with a key, and overwrite without.
    #[arg(long)]
    pub(super) mode: Option<ModeFlag>,
    /// With false, an append does not check for duplicate keys.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub(super) fail_on_conflict: bool,
    /// Allow schema changes: new columns, missing columns (stored as NULL) and wider types.
    #[arg(long)]
    pub(super) add_columns: bool,
    /// Skip files that were already imported into this table. Use it with --mode upsert or append.
    #[arg(long)]
    pub(super) new_files_only: bool,
    /// Allow files with no rows to empty the table.
    #[arg(long)]
    pub(super) allow_empty: bool,
    /// With --mode merge, replace only the rows that match this SQL predicate.
    #[arg(long, value_name = "PREDICATE")]
    pub(super) within: Option<String>,
    /// With --mode upsert, keep each key's latest row by these columns. Saved for later imports.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) latest_by: Option<Vec<String>>,
    /// With --mode upsert, a row that matches this SQL predicate deletes its key. Saved for later imports.
    #[arg(long, value_name = "PREDICATE")]
    pub(super) delete_when: Option<String>,
    #[command(flatten, next_help_heading = "Reading CSV and JSON Lines")]
    pub(super) text: TextFlags,
    #[command(flatten, next_help_heading = "Table options, which are saved for later writes")]
    pub(super) options: TableFlags,
}

#[derive(Args, Clone)]
pub(super) struct TextFlags {
    /// The field separator, or the word tab. [default: detected among , ; | and tab]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    pub(super) separator: Option<char>,
    /// Treat quotes as ordinary characters.
    #[arg(long)]
    pub(super) no_quotes: bool,
    /// The escape character, such as '\'.
    #[arg(long, value_name = "CHAR")]
    pub(super) escape: Option<char>,
    /// The file has no header. Fields match the table's columns by position, or are named column1, column2 and so on.
    #[arg(long)]
    pub(super) no_header: bool,
    /// The file has no header, and these are its column names.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) columns: Option<Vec<String>>,
    /// The first line is the header, even if it looks like data or a title.
    #[arg(long, conflicts_with_all = ["no_header", "columns"])]
    pub(super) header: bool,
    /// The text encoding, such as windows-1252. [default: utf-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL")]
    pub(super) encoding: Option<String>,
    /// A value to read as NULL, such as NA. Can be repeated.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) null_text: Vec<String>,
    /// The number of lines to skip above the header.
    #[arg(long, default_value_t = 0, value_name = "LINES")]
    pub(super) skip_rows: u64,
    /// The number of rows to skip at the end. With 0, a last row that looks like totals is imported.
    #[arg(long, value_name = "ROWS")]
    pub(super) skip_footer: Option<usize>,
    /// A date or timestamp format, such as '%d/%m/%Y'. Can be repeated.
    #[arg(long, value_name = "FORMAT")]
    pub(super) date_format: Vec<String>,
    /// Read 12,5 as 12.5.
    #[arg(long)]
    pub(super) decimal_comma: bool,
    /// The thousands separator.
    #[arg(long, value_name = "CHAR")]
    pub(super) thousands: Option<char>,
    /// A column's SQL type, such as zip=TEXT or 'price=DECIMAL(9,2)'. Can be repeated.
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = entry)]
    pub(super) types: Vec<(String, String)>,
}

fn character(text: &str) -> Result<char, &'static str> {
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse().map_err(|_| "expected one character, or the word tab") }
}

#[derive(Args, Clone)]
pub(super) struct ViewFlags {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    /// The query. An unqualified table name refers to the view's own pond.
    pub(super) sql: String,
    /// Refuse a query that cannot be maintained incrementally.
    #[arg(long)]
    pub(super) strict: bool,
    /// Refuse an --ensures check that cannot be proved from the query.
    #[arg(long)]
    pub(super) must_prove: bool,
    /// Keep every version of each key, with valid_from and valid_to.
    #[arg(long)]
    pub(super) history: bool,
    /// Keep expired rows of an append table in the view's totals.
    #[arg(long)]
    pub(super) keep_expired: bool,
    /// Recompute when more than this fraction of an input has changed. [default: choose by estimated cost]
    #[arg(long, value_name = "FRACTION")]
    pub(super) p: Option<f64>,
    #[command(flatten, next_help_heading = "Table options, which are saved for later writes")]
    pub(super) options: TableFlags,
}

#[derive(Args, Clone)]
pub(super) struct TableFlags {
    #[command(flatten)]
    options: Options,
    /// A table property. Can be repeated.
    #[arg(long, value_name = "NAME=VALUE", value_parser = entry)]
    metadata: Option<Vec<(String, String)>>,
}

impl TableFlags {
    pub(super) fn into_options(mut self) -> Options {
        self.options.metadata = self.metadata.map(FromIterator::from_iter);
        self.options
    }
}

pub(super) fn entry(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ModeFlag {
    /// Replace the table.
    Overwrite,
    /// Add the rows.
    Append,
    /// The files hold the whole table: insert, update and delete rows to match.
    Merge,
    /// Update the rows whose keys exist, and insert the others.
    Upsert,
    /// Apply a change set: the column _duckstring_d is 1 to insert a row, or -1 to delete it.
    Zset,
}
