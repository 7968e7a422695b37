//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Keeps derived Delta tables up to date from the changes to their inputs.
#[derive(Parser)]
#[command(name = "millpond", version)]
pub(super) struct Arguments {
    /// The catchment's folder.
    #[arg(long, global = true, env = "MILLPOND_ROOT", default_value = "./lake", value_name = "DIR")]
    pub(super) root: PathBuf,
    /// Answer each command with one line of JSON.
    #[arg(long, global = true)]
    pub(super) json: bool,
    #[command(subcommand)]
    pub(super) action: Action,
}

#[derive(Subcommand)]
pub(super) enum Action {
    #[command(flatten)]
    Once(Command),
    /// Read commands from standard input, one to a line, keeping the caches warm between them.
    Shell,
}

/// One command. The global flags are the shell's own.
#[derive(Parser)]
#[command(multicall = true)]
pub(super) struct ShellLine {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write Parquet or CSV files to a table, as one run.
    Import(Box<Import>),
    /// Execute a JSON plan, as one run of its pond.
    Run {
        #[arg(value_name = "PLAN.json")]
        plan: PathBuf,
    },
    /// Run a SQL query over tables named as pond.table.
    Query {
        sql: String,
        /// Write the rows to a .csv, .jsonl or .parquet file.
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Discard a trickle's table with its state, so that the next run builds it afresh.
    Rebuild {
        #[arg(value_name = "POND.TABLE")]
        table: String,
    },
    /// List the tables, and where a Delta reader finds each.
    Tables,
}

#[derive(Args, Clone)]
pub(super) struct Import {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    #[arg(required = true, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// Needed if the table exists. A new one is merged if it has a key, and overwritten if not.
    #[arg(long)]
    pub(super) mode: Option<Mode>,
    /// The key's columns.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) pk: Option<Vec<String>>,
    /// Make a merge table a bag of rows.
    #[arg(long, conflicts_with = "pk")]
    pub(super) keyless: bool,
    /// With false, an append may repeat a key.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub(super) fail_on_conflict: bool,
    /// The character between a CSV file's fields, where its first lines leave a doubt.
    #[arg(long, value_name = "CHAR")]
    pub(super) separator: Option<char>,
    #[command(flatten, next_help_heading = "Options that the table remembers")]
    pub(super) options: TableOptions,
}

#[derive(Args, Clone)]
pub(super) struct TableOptions {
    /// Order each file's rows so that a filter on any of these columns skips most of it.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) cluster_by: Option<Vec<String>>,
    /// With false, cluster by a plain sort.
    #[arg(long, value_name = "BOOL")]
    pub(super) interleave: Option<bool>,
    /// How many bits of each column's rank to interleave.
    #[arg(long, value_name = "N")]
    pub(super) cluster_bits: Option<u32>,
    /// The Delta table's partition columns.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub(super) partition_by: Option<Vec<String>>,
    /// An entry of the table's metadata. Repeat it for more.
    #[arg(long, value_name = "NAME=VALUE", value_parser = entry)]
    pub(super) metadata: Option<Vec<(String, String)>>,
    /// Keep a merge table free of deletion vectors.
    #[arg(long)]
    pub(super) copy_on_write: bool,
    /// Keep other ponds from reading the table.
    #[arg(long)]
    pub(super) private: bool,
    /// Keep history for this long, such as 7d.
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    pub(super) retain_t: Option<Duration>,
    /// Keep the history of this many runs.
    #[arg(long, value_name = "RUNS")]
    pub(super) retain_n: Option<u64>,
    /// Forget the options of earlier writes.
    #[arg(long)]
    pub(super) reset_options: bool,
}

fn entry(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it has no =")
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Mode {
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
