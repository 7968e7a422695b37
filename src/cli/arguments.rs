//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::examples;
use super::export::ExportFlags;
use super::writes::{Import, ViewFlags, entry};
use crate::{Moment, Position};

const GLOBAL: &str = "Global options";

/// Materialized views on Delta Lake tables, refreshed incrementally.
#[derive(Parser)]
#[command(name = "millpond", version, after_help = examples::ALL)]
pub(super) struct Arguments {
    /// The catchment, or database: a folder, or a URL such as s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or gs://BUCKET/PREFIX.
    #[arg(long, help_heading = GLOBAL, global = true, env = "MILLPOND_ROOT", default_value = "./lake", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) root: PathBuf,
    /// Where the commit log is, if it is not stored with the data: a folder, a bucket's URL, or postgres://USER@HOST/DATABASE.
    #[arg(long, help_heading = GLOBAL, global = true, env = "MILLPOND_CATALOG", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) catalog: Option<PathBuf>,
    /// With --catalog: confirm that the data has moved to this root permanently.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) data_moved: bool,
    /// Refuse every write.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) read_only: bool,
    /// Print each result as one line of JSON.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) json: bool,
    /// The memory for the cache and running queries together, such as 512MiB. [default: 4GiB]
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "SIZE")]
    pub(super) memory_limit: Option<ByteSize>,
    /// Run recomputes on the cluster whose scheduler is at HOST:PORT, or http://HOST:PORT.
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "URL")]
    pub(super) cluster: Option<String>,
    /// Recompute locally if the input files are no larger than this in total. [default: 0]
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "SIZE", requires = "cluster")]
    pub(super) cluster_threshold: Option<ByteSize>,
    /// Split each stage into at least this many tasks. Use the executors' total number of cores.
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "N", requires = "cluster")]
    pub(super) cluster_parts: Option<usize>,
    #[command(subcommand)]
    pub(super) action: Action,
}

#[derive(Subcommand)]
pub(super) enum Action {
    #[command(flatten)]
    Once(Command),
    /// Run a server that refreshes views, accepts PostgreSQL clients and shows a status page.
    #[cfg(feature = "serve")]
    #[command(after_help = examples::SERVE)]
    Serve(Box<super::serve::ServeFlags>),
    /// Read commands from standard input, one per line, and keep the cache between them.
    Shell,
    /// Print a shell completion script.
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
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
    /// Load CSV, JSON Lines or Parquet files into a table, in one transaction.
    #[command(after_help = examples::IMPORT)]
    Import(Box<Import>),
    /// Replicate PostgreSQL tables into a pond.
    #[cfg(feature = "postgres")]
    #[command(after_help = examples::REPLICATE)]
    Replicate(super::replicate::ReplicateFlags),
    /// Run a folder of SQL models, a JSON plan, or a pond compiled into this program.
    #[command(after_help = examples::RUN)]
    Run {
        /// What to run.
        #[arg(value_name = "DIR | PLAN.json | POND")]
        target: PathBuf,
        /// The pond's major version. [default: the highest]
        #[arg(long, value_name = "N")]
        major: Option<u64>,
        /// Run again at this interval, such as 1m, until interrupted.
        #[arg(long, value_name = "DURATION", value_parser = period)]
        every: Option<Duration>,
    },
    /// Create or refresh one view from the query given here. Run the same command again to refresh it.
    #[command(after_help = examples::VIEW)]
    View(Box<ViewFlags>),
    /// Show how a query would be refreshed, and where a change would cause a full scan.
    #[command(after_help = examples::EXPLAIN)]
    Explain {
        /// The pond in which to look up unqualified table names.
        pond: String,
        /// The query, or with --analyze the name of a view or a model.
        sql: String,
        /// Also show whether this data check can be proved from the query. Can be repeated.
        #[arg(long, value_name = "CONDITION")]
        ensures: Vec<String>,
        /// Also do the next refresh without committing it, and show what each operator read.
        #[arg(long, conflicts_with = "ensures")]
        analyze: bool,
    },
    /// Run a SQL query, and print or export its rows.
    #[command(after_help = examples::QUERY)]
    Query {
        #[command(flatten)]
        sql: SqlArguments,
        /// Read a pond as of an earlier run or time. A time without an offset is UTC.
        #[arg(long, value_name = "POND=RUN|TIME", value_parser = past)]
        as_of: Vec<(String, Moment)>,
        #[command(flatten)]
        export: ExportFlags,
    },
    /// Run one SQL statement, such as INSERT, UPDATE or CREATE MATERIALIZED VIEW, in a transaction.
    #[command(after_help = examples::EXECUTE)]
    Execute {
        #[command(flatten)]
        sql: SqlArguments,
    },
    /// Refresh materialized views, in dependency order.
    #[command(after_help = examples::REFRESH)]
    Refresh {
        /// A view, or a pond to refresh all its views. [default: every view]
        #[arg(value_name = "POND.VIEW | POND")]
        tables: Vec<String>,
    },
    /// Print a table's change feed, one run at a time.
    #[command(after_help = examples::CHANGES)]
    Changes {
        #[arg(value_name = "POND.TABLE")]
        table: String,
        /// Start after the change with this position. Without it, the first change is the whole table.
        #[arg(long, value_name = "POSITION")]
        after: Option<Position>,
        /// Keep printing new changes until interrupted.
        #[arg(long)]
        follow: bool,
    },
    /// Restore a pond's tables and objects to an earlier run.
    #[command(after_help = examples::RESTORE)]
    Restore {
        #[command(flatten)]
        line: PondArgument,
        /// The run's number, as the history command shows it.
        run: u64,
    },
    /// Compact every table, expire old history, and delete unused files.
    #[command(after_help = examples::CHECKPOINT)]
    Checkpoint {
        /// How long to keep history, such as 30d. The setting is saved, and starts at 7d.
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        expire_older_than: Option<Duration>,
        /// How long to keep files after their history has expired. The setting is saved, and starts at 1d.
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        delete_older_than: Option<Duration>,
    },
    /// Verify the checksum of every file, and repair the Delta logs.
    #[command(after_help = examples::CHECK)]
    Check {
        /// Only this pond.
        pond: Option<String>,
        /// Also compare each view with a full recompute.
        #[arg(long)]
        recompute: bool,
    },
    /// Back up the catchment, even while it is being written. Repeat it to copy only what is new.
    #[command(after_help = examples::BACKUP)]
    Backup {
        #[arg(value_name = "DIR|URL")]
        destination: PathBuf,
    },
    /// Discard a view's rows and state, so that its next refresh builds it from scratch.
    Rebuild {
        #[arg(value_name = "POND.TABLE")]
        table: String,
    },
    /// List the tables, with the location of each for other Delta readers.
    Tables,
    /// Show the lineage: which tables each table is computed from.
    Graph {
        #[arg(long, default_value = "text")]
        format: GraphFormat,
    },
    /// Show each pond's state and freshness, and the error of a deployed pond's last run.
    Status {
        #[command(flatten)]
        line: AnyLine,
    },
    /// List a pond's runs, newest first.
    History {
        #[command(flatten)]
        line: PondArgument,
        /// How many to list.
        #[arg(long, default_value_t = 20, value_name = "RUNS")]
        limit: usize,
    },
    /// List the objects: the files that ripples have published next to their tables.
    Objects,
    /// Copy an object to a local file or folder.
    GetObject {
        #[command(flatten)]
        line: PondArgument,
        name: String,
        /// Where to put it. [default: its name]
        #[arg(long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Delete an object. A ripple may write it again.
    DeleteObject {
        #[command(flatten)]
        line: PondArgument,
        name: String,
    },
    /// Register the version of a folder of SQL models, or of ponds compiled into this program, without running it.
    Deploy {
        #[command(flatten)]
        line: AnyLine,
        /// Allow a version older than the deployed one.
        #[arg(long)]
        rollback: bool,
    },
    /// Load a pond's test data (its puddles) in place of its sources.
    Hydrate {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Make a major version the one that queries get when they name the pond.
    Promote {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Clear a pond's schema contract, so that its next run may drop or change columns.
    ResetContract {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Pause a pond, so that it does not run.
    Sleep {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Resume a paused or failed pond.
    Wake {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Retire a major version of a pond. Deploying it again restores it.
    Remove {
        #[command(flatten)]
        line: PondArgument,
        /// Also delete its tables, objects and history permanently.
        #[arg(long)]
        wipe: bool,
    },
}

#[derive(Args, Clone)]
pub(super) struct SqlArguments {
    /// One statement, in which a table is named POND.TABLE.
    #[arg(value_name = "SQL")]
    pub(super) text: String,
    /// The value of $1; repeat it for $2 and so on. It is text, unless it is JSON: a number, a boolean, null, a string, a list or {"identifier": NAME}.
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub(super) parameters: Vec<String>,
}

fn past(text: &str) -> Result<(String, Moment), &'static str> {
    let (pond, moment) = entry(text)?;
    let time = || arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, &moment).map(Moment::Time);
    let moment = moment.parse().map(Moment::Run).or_else(|_| time());
    Ok((pond, moment.map_err(|_| "expected a run number from the pond's history, or a time such as 2024-03-04T09:30:00Z")?))
}

#[derive(Args, Clone)]
pub(super) struct PondArgument {
    pub(super) pond: String,
    /// The pond's major version. [default: the highest, or for an object the served one]
    #[arg(long, value_name = "N")]
    pub(super) major: Option<u64>,
}

impl PondArgument {
    pub(super) fn name(&self) -> String {
        self.major.map_or_else(|| self.pond.clone(), |major| format!("{}_v{major}", self.pond))
    }
}

#[derive(Args, Clone)]
pub(super) struct AnyLine {
    /// Only this pond.
    pub(super) pond: Option<String>,
    /// Only this major version.
    #[arg(long, value_name = "N", requires = "pond")]
    pub(super) major: Option<u64>,
}

impl AnyLine {
    pub(super) fn name(&self) -> Option<String> {
        Some(PondArgument { pond: self.pond.clone()?, major: self.major }.name())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum GraphFormat {
    Text,
    Mermaid,
    Dot,
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (Duration::from_millis(1)..=YEAR)
        .contains(&period)
        .then_some(period)
        .ok_or("expected a duration from 1ms to a year".to_owned())
}
