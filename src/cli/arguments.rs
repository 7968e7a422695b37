//! The commands and their flags.

use std::path::PathBuf;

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
    Import(Import),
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
