//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::Position;
use crate::run::{Choices, KeyChoice};

/// Keeps derived Delta tables up to date from the changes to their inputs.
#[derive(Parser)]
#[command(name = "millpond", version)]
pub(super) struct Arguments {
    /// The catchment's folder, or s3://BUCKET/PREFIX.
    #[arg(long, global = true, env = "MILLPOND_ROOT", default_value = "./lake", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) root: PathBuf,
    /// Where the log of runs is, if not with the data: a folder, an S3 URL, or postgres://USER@HOST/DATABASE.
    #[arg(long, global = true, env = "MILLPOND_CATALOG", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) catalog: Option<PathBuf>,
    /// Write nothing to the catchment.
    #[arg(long, global = true)]
    pub(super) read_only: bool,
    /// Answer each command with one line of JSON.
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// What the cache and the work in progress may take between them, such as 512MiB. [default: 4GiB]
    #[arg(long, global = true, value_name = "SIZE")]
    pub(super) memory_limit: Option<ByteSize>,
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

#[derive(Subcommand, Clone)]
pub(super) enum Command {
    /// Write Parquet or CSV files to a table, as one run.
    Import(Box<Import>),
    /// Execute a JSON plan as one run of its pond, or run a pond that this program holds, after its sources.
    Run {
        #[arg(value_name = "PLAN.json | POND")]
        target: PathBuf,
        /// The pond's major, if not the highest.
        #[arg(long, value_name = "N")]
        major: Option<u64>,
        /// Run again at this interval, such as 1m, until interrupted.
        #[arg(long, value_name = "SPAN", value_parser = period)]
        every: Option<Duration>,
    },
    /// Create or refresh a table that is kept equal to a query, as one run of its pond.
    View(Box<View>),
    /// Show how a query would be maintained, and where a change would cause a scan.
    Explain {
        /// The pond in which a bare name is looked for.
        pond: String,
        sql: String,
    },
    /// Run a SQL query over tables named as pond.table.
    Query {
        #[command(flatten)]
        sql: Sql,
        /// Read a pond as one of its runs left it.
        #[arg(long, value_name = "POND=RUN", value_parser = past)]
        as_of: Vec<(String, u64)>,
        /// Write the rows to a .csv, .jsonl or .parquet file.
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Run INSERT, UPDATE, DELETE, CREATE TABLE … AS or DROP TABLE, as one run of the table's pond.
    Execute {
        #[command(flatten)]
        sql: Sql,
    },
    /// Show a table's changes, a run at a time.
    Changes {
        #[arg(value_name = "POND.TABLE")]
        table: String,
        /// Start after this change. Without it, the first change is the whole table.
        #[arg(long, value_name = "POSITION")]
        after: Option<Position>,
        /// Go on as runs are published, until interrupted.
        #[arg(long)]
        follow: bool,
    },
    /// Publish a pond's tables and objects again as an earlier run left them.
    Restore {
        #[command(flatten)]
        line: Line,
        /// Its number in the history.
        run: u64,
    },
    /// Compact every table, expire old snapshots, and delete the files that nothing needs. The catchment remembers both spans.
    Checkpoint {
        /// Expire the snapshots that were replaced this long ago, such as 7d.
        #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
        expire_older_than: Option<Duration>,
        /// Delete the files that nothing has needed for this long, such as 1d.
        #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
        delete_older_than: Option<Duration>,
    },
    /// Discard a trickle's table with its state, so that the next run builds it afresh.
    Rebuild {
        #[arg(value_name = "POND.TABLE")]
        table: String,
    },
    /// List the tables, and where a Delta reader finds each.
    Tables,
    /// Draw which tables are made from which.
    Graph {
        #[arg(long, default_value = "text")]
        format: GraphFormat,
    },
    /// Show each pond's state, freshness and last error.
    Status {
        #[command(flatten)]
        line: AnyLine,
    },
    /// List a pond's runs, the latest first.
    History {
        #[command(flatten)]
        line: Line,
        /// How many to list.
        #[arg(long, default_value_t = 20, value_name = "RUNS")]
        limit: usize,
    },
    /// List the objects.
    Objects,
    /// Copy an object of the served major to a file or a folder.
    GetObject {
        #[command(flatten)]
        line: Line,
        name: String,
        /// Where to put it. [default: its name]
        #[arg(long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Delete an object of the served major, until a ripple writes it again.
    DeleteObject {
        #[command(flatten)]
        line: Line,
        name: String,
    },
    /// Record the version of one or all of the ponds that this program holds.
    Deploy {
        #[command(flatten)]
        line: AnyLine,
        /// Allow a version older than the deployed one.
        #[arg(long)]
        rollback: bool,
    },
    /// Write a pond's puddles in place of its sources.
    Hydrate {
        #[command(flatten)]
        line: Line,
    },
    /// Make a major the one that its pond's bare name means.
    Promote {
        #[command(flatten)]
        line: Line,
    },
    /// Forget the schemas that a pond has promised, so that its next run sets them anew.
    ResetContract {
        #[command(flatten)]
        line: Line,
    },
    /// Keep a pond from running.
    Sleep {
        #[command(flatten)]
        line: Line,
    },
    /// Let a pond run again, and clear its failure.
    Wake {
        #[command(flatten)]
        line: Line,
    },
    /// Retire a pond's major. Deploying it again restores it.
    Remove {
        #[command(flatten)]
        line: Line,
        /// Delete its tables, objects and history for good.
        #[arg(long)]
        wipe: bool,
    },
}

#[derive(Args, Clone)]
pub(super) struct Sql {
    #[arg(value_name = "SQL")]
    pub(super) text: String,
    /// The value of $1, then of $2 and so on: text, or in JSON a number, a boolean, null, a string, a list or {"identifier": NAME}.
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub(super) parameters: Vec<String>,
}

fn past(text: &str) -> Result<(String, u64), &'static str> {
    let (pond, run) = entry(text)?;
    Ok((pond, run.parse().map_err(|_| "a run is a number from the pond's history")?))
}

#[derive(Args, Clone)]
pub(super) struct Line {
    pub(super) pond: String,
    /// Which major of the pond. Unless the command says otherwise, the default is the highest.
    #[arg(long, value_name = "N")]
    pub(super) major: Option<u64>,
}

impl Line {
    pub(super) fn name(&self) -> String {
        self.major.map_or_else(|| self.pond.clone(), |major| format!("{}_v{major}", self.pond))
    }
}

#[derive(Args, Clone)]
pub(super) struct AnyLine {
    /// Only this pond.
    pond: Option<String>,
    /// Only this major of it.
    #[arg(long, value_name = "N", requires = "pond")]
    major: Option<u64>,
}

impl AnyLine {
    pub(super) fn name(&self) -> Option<String> {
        Some(Line { pond: self.pond.clone()?, major: self.major }.name())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum GraphFormat {
    Text,
    Mermaid,
    Dot,
}

fn period(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (Duration::from_millis(1)..=YEAR).contains(&period).then_some(period).ok_or("it has to be from 1ms to a year".to_owned())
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
pub(super) struct View {
    #[arg(value_name = "POND.TABLE")]
    pub(super) table: String,
    /// A bare name in it is a table of the view's own pond.
    pub(super) sql: String,
    /// Refuse a query that cannot be maintained incrementally.
    #[arg(long)]
    pub(super) strict: bool,
    /// Recompute when more than this share of a table has changed.
    #[arg(long, value_name = "FRACTION")]
    pub(super) p: Option<f64>,
    #[command(flatten, next_help_heading = "Options that the table remembers")]
    pub(super) options: TableOptions,
}

#[derive(Args, Clone)]
pub(super) struct TableOptions {
    /// The key's columns.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pk: Option<Vec<String>>,
    /// Make a merge table a bag of rows.
    #[arg(long, conflicts_with = "pk")]
    keyless: bool,
    /// Order each file's rows so that a filter on any of these columns skips most of it.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    cluster_by: Option<Vec<String>>,
    /// With false, cluster by a plain sort.
    #[arg(long, value_name = "BOOL")]
    interleave: Option<bool>,
    /// How many bits of each column's rank to interleave.
    #[arg(long, value_name = "N")]
    cluster_bits: Option<u32>,
    /// The Delta table's partition columns.
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    partition_by: Option<Vec<String>>,
    /// An entry of the table's metadata. Repeat it for more.
    #[arg(long, value_name = "NAME=VALUE", value_parser = entry)]
    metadata: Option<Vec<(String, String)>>,
    /// Keep a merge table free of deletion vectors.
    #[arg(long)]
    copy_on_write: bool,
    /// Keep other ponds from reading the table.
    #[arg(long)]
    private: bool,
    /// Keep history for this long, such as 7d.
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    retain_t: Option<Duration>,
    /// Keep the history of this many runs.
    #[arg(long, value_name = "RUNS")]
    retain_n: Option<u64>,
    /// Forget the options of earlier writes.
    #[arg(long)]
    reset_options: bool,
}

impl TableOptions {
    /// `otherwise` is the key if none is stated.
    pub(super) fn choices(self, otherwise: KeyChoice) -> Choices {
        Choices {
            key: self.pk.map_or(if self.keyless { KeyChoice::Keyless } else { otherwise }, KeyChoice::Columns),
            reset_options: self.reset_options,
            cluster_by: self.cluster_by,
            interleave: self.interleave,
            cluster_bits: self.cluster_bits,
            partition_by: self.partition_by,
            metadata: self.metadata.map(FromIterator::from_iter),
            copy_on_write: self.copy_on_write.then_some(true),
            private: self.private.then_some(true),
            retain_t: self.retain_t,
            retain_n: self.retain_n,
        }
    }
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
