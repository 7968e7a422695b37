//! The flags of the commands that write a table.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::Options;

#[derive(Args, Clone)]
pub(super) struct Import {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    /// .csv, .tsv, .txt or .jsonl, with or without .gz, or .parquet. A folder, or a pattern such as 'drop/*.csv', names several, and - is
    /// standard input.
    #[arg(required = true, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// Needed if the table exists. A new one is upserted if it takes events, merged if it has a key, and else overwritten.
    #[arg(long)]
    pub(super) mode: Option<ModeFlag>,
    /// With false, an append may repeat a key.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub(super) fail_on_conflict: bool,
    /// Let the files bring columns that the table lacks, lack some that it has, and widen a type that their values outgrow.
    #[arg(long)]
    pub(super) add_columns: bool,
    /// Skip the files that the table has already taken. A new table is then upserted if it has a key, and else appended to.
    #[arg(long)]
    pub(super) new_files_only: bool,
    /// Let text files with no rows remove the table's.
    #[arg(long)]
    pub(super) allow_empty: bool,
    /// In a merge, state only the rows of which this is true.
    #[arg(long, value_name = "PREDICATE")]
    pub(super) within: Option<String>,
    /// In an upsert, keep each key's greatest row by these columns. The table remembers it.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) latest_by: Option<Vec<String>>,
    /// In an upsert, a row of which this is true deletes its key. The table remembers it.
    #[arg(long, value_name = "PREDICATE")]
    pub(super) delete_when: Option<String>,
    #[command(flatten, next_help_heading = "Reading CSV and JSON Lines")]
    pub(super) text: TextFlags,
    #[command(flatten, next_help_heading = "Options that the table remembers")]
    pub(super) options: TableFlags,
}

#[derive(Args, Clone)]
pub(super) struct TextFlags {
    /// The character between fields, or the word tab. [default: whichever of , ; | and tab splits the first line most]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    pub(super) separator: Option<char>,
    /// Read quotes as text like any other.
    #[arg(long)]
    pub(super) no_quotes: bool,
    /// The character that makes the next one text, such as '\'.
    #[arg(long, value_name = "CHAR")]
    pub(super) escape: Option<char>,
    /// The first line is a row. Its fields are the table's columns in their order, or else column1 and so on.
    #[arg(long)]
    pub(super) no_header: bool,
    /// As --no-header, with the names of the fields.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) columns: Option<Vec<String>>,
    /// The first line names the columns, however much it looks like a row or a title.
    #[arg(long, conflicts_with_all = ["no_header", "columns"])]
    pub(super) header: bool,
    /// Such as windows-1252. [default: utf-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL")]
    pub(super) encoding: Option<String>,
    /// A text that stands for NULL, such as NA. Repeat it for more.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) null_text: Vec<String>,
    /// How many lines sit above the columns' names.
    #[arg(long, default_value_t = 0, value_name = "LINES")]
    pub(super) skip_rows: u64,
    /// How many rows at the end are not data. With 0, a last row that looks like totals is.
    #[arg(long, value_name = "ROWS")]
    pub(super) skip_footer: Option<usize>,
    /// How dates or timestamps are spelt, such as '%d/%m/%Y'. Repeat it for more.
    #[arg(long, value_name = "FORMAT")]
    pub(super) date_format: Vec<String>,
    /// Read 12,5 as twelve and a half.
    #[arg(long)]
    pub(super) decimal_comma: bool,
    /// The character between groups of three digits.
    #[arg(long, value_name = "CHAR")]
    pub(super) thousands: Option<char>,
    /// A column's SQL type, such as zip=TEXT or 'price=DECIMAL(9,2)'. Repeat it for more.
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = entry)]
    pub(super) types: Vec<(String, String)>,
}

fn character(text: &str) -> Result<char, &'static str> {
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse().map_err(|_| "it is one character, or the word tab") }
}

#[derive(Args, Clone)]
pub(super) struct ViewFlags {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    /// A bare name in it is a table of the view's own pond.
    pub(super) sql: String,
    /// Refuse a query that cannot be maintained incrementally.
    #[arg(long)]
    pub(super) strict: bool,
    /// Refuse a condition that cannot be proved.
    #[arg(long)]
    pub(super) must_prove: bool,
    /// Keep every version of each key, with valid_from and valid_to.
    #[arg(long)]
    pub(super) history: bool,
    /// Keep what the rows that expire from an append table have contributed.
    #[arg(long)]
    pub(super) keep_expired: bool,
    /// Recompute when more than this share of a table has changed.
    #[arg(long, value_name = "FRACTION")]
    pub(super) p: Option<f64>,
    #[command(flatten, next_help_heading = "Options that the table remembers")]
    pub(super) options: TableFlags,
}

#[derive(Args, Clone)]
pub(super) struct TableFlags {
    #[command(flatten)]
    options: Options,
    /// An entry of the table's metadata. Repeat it for more.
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
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it has no =")
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ModeFlag {
    /// Replace the table.
    Overwrite,
    /// Add the rows.
    Append,
    /// The rows are the whole new state; write the difference.
    Merge,
    /// Replace the rows with these keys, and add the rest.
    Upsert,
    /// Apply a change, whose weights are in the column _duckstring_d.
    Zset,
}
