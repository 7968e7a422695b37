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

/// Keeps derived Delta tables up to date from the changes to their inputs.
#[derive(Parser)]
#[command(name = "millpond", version, after_help = examples::ALL)]
pub(super) struct Arguments {
    /// The catchment's folder, or a URL such as s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or gs://BUCKET/PREFIX.
    #[arg(long, help_heading = GLOBAL, global = true, env = "MILLPOND_ROOT", default_value = "./lake", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) root: PathBuf,
    /// Where the log of runs is, if not with the data: a folder, a bucket's URL, or postgres://USER@HOST/DATABASE.
    #[arg(long, help_heading = GLOBAL, global = true, env = "MILLPOND_CATALOG", hide_env_values = true, value_name = "DIR|URL")]
    pub(super) catalog: Option<PathBuf>,
    /// With --catalog: this root has taken the place of the catalog's own for good.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) data_moved: bool,
    /// Write nothing to the catchment.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) read_only: bool,
    /// Answer each command with one line of JSON.
    #[arg(long, help_heading = GLOBAL, global = true)]
    pub(super) json: bool,
    /// What the cache and the work in progress may take between them, such as 512MiB. [default: 4GiB]
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "SIZE")]
    pub(super) memory_limit: Option<ByteSize>,
    /// Run recomputes on the cluster whose scheduler is at HOST:PORT, or http://HOST:PORT.
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "URL")]
    pub(super) cluster: Option<String>,
    /// Keep a recompute in this process if its inputs' files come to no more than this. [default: 0]
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "SIZE", requires = "cluster")]
    pub(super) cluster_threshold: Option<ByteSize>,
    /// Split each stage into at least this many tasks: give the cores of all the executors.
    #[arg(long, help_heading = GLOBAL, global = true, value_name = "N", requires = "cluster")]
    pub(super) cluster_parts: Option<usize>,
    #[command(subcommand)]
    pub(super) action: Action,
}

#[derive(Subcommand)]
pub(super) enum Action {
    #[command(flatten)]
    Once(Command),
    /// Keep views and folders of SQL fresh, answer PostgreSQL's clients, and show a page of the tables.
    #[cfg(feature = "serve")]
    #[command(after_help = examples::SERVE)]
    Serve(Box<super::serve::ServeFlags>),
    /// Read commands from standard input, one to a line, keeping the caches warm between them.
    Shell,
    /// Print a script that completes these commands in a shell.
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
    /// Write CSV, JSON Lines or Parquet files to a table, as one run.
    #[command(after_help = examples::IMPORT)]
    Import(Box<Import>),
    /// Keep a pond's tables equal to those of a PostgreSQL database.
    #[cfg(feature = "postgres")]
    #[command(after_help = examples::REPLICATE)]
    Replicate(super::replicate::ReplicateFlags),
    /// Run a folder of SQL, a JSON plan, or a pond that this program holds.
    #[command(after_help = examples::RUN)]
    Run {
        #[arg(value_name = "DIR | PLAN.json | POND")]
        target: PathBuf,
        /// The pond's major, if not the highest.
        #[arg(long, value_name = "N")]
        major: Option<u64>,
        /// Run again at this interval, such as 1m, until interrupted.
        #[arg(long, value_name = "SPAN", value_parser = period)]
        every: Option<Duration>,
    },
    /// Create or refresh a table that is kept equal to a query, as one run of its pond.
    #[command(after_help = examples::VIEW)]
    View(Box<ViewFlags>),
    /// Show how a query would be maintained, and where a change would cause a scan.
    #[command(after_help = examples::EXPLAIN)]
    Explain {
        /// The pond in which a bare name is looked for.
        pond: String,
        sql: String,
        /// Also say whether this condition on its rows is proved. Repeat it for more.
        #[arg(long, value_name = "CONDITION")]
        ensures: Vec<String>,
        /// Also refresh it, keep nothing, and say what each operator read. A view's name will then do for its SQL.
        #[arg(long, conflicts_with = "ensures")]
        analyze: bool,
    },
    /// Run a SQL query over tables named as pond.table.
    #[command(after_help = examples::QUERY)]
    Query {
        #[command(flatten)]
        sql: SqlArguments,
        /// Read a pond as one of its runs left it, or as it was at a time, which is in UTC unless it has a zone.
        #[arg(long, value_name = "POND=RUN|TIME", value_parser = past)]
        as_of: Vec<(String, Moment)>,
        #[command(flatten)]
        export: ExportFlags,
    },
    /// Run a SQL statement that changes rows, or creates, alters or drops a table or a view, as one run of its pond.
    #[command(after_help = examples::EXECUTE)]
    Execute {
        #[command(flatten)]
        sql: SqlArguments,
    },
    /// Bring materialized views up to date, each after those that it reads.
    #[command(after_help = examples::REFRESH)]
    Refresh {
        /// A view as pond.name, or a pond for all its views. With none, every view is refreshed.
        #[arg(value_name = "TABLE")]
        tables: Vec<String>,
    },
    /// Show a table's changes, a run at a time.
    #[command(after_help = examples::CHANGES)]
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
    #[command(after_help = examples::RESTORE)]
    Restore {
        #[command(flatten)]
        line: PondArgument,
        /// Its number in the history.
        run: u64,
    },
    /// Compact every table, expire old snapshots, and delete the files that nothing needs. The catchment remembers both spans.
    #[command(after_help = examples::CHECKPOINT)]
    Checkpoint {
        /// Expire the snapshots that were replaced this long ago, such as 30d. A new catchment starts with 7d.
        #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
        expire_older_than: Option<Duration>,
        /// Delete the files that nothing has needed for this long. A new catchment starts with 1d.
        #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
        delete_older_than: Option<Duration>,
    },
    /// Read every file that the catchment needs, report any damage, and repair the Delta logs.
    #[command(after_help = examples::CHECK)]
    Check {
        /// Only this pond.
        pond: Option<String>,
        /// Also compare each trickle's table with a recompute.
        #[arg(long)]
        recompute: bool,
    },
    /// Copy the catchment, beside its writers. Another backup to the same place copies only what is new.
    #[command(after_help = examples::BACKUP)]
    Backup {
        #[arg(value_name = "DIR|URL")]
        destination: PathBuf,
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
        line: PondArgument,
        /// How many to list.
        #[arg(long, default_value_t = 20, value_name = "RUNS")]
        limit: usize,
    },
    /// List the objects.
    Objects,
    /// Copy an object of the served major to a file or a folder.
    GetObject {
        #[command(flatten)]
        line: PondArgument,
        name: String,
        /// Where to put it. [default: its name]
        #[arg(long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Delete an object of the served major, until a ripple writes it again.
    DeleteObject {
        #[command(flatten)]
        line: PondArgument,
        name: String,
    },
    /// Record the version of a folder of SQL, or of one or all of the ponds that this program holds.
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
        line: PondArgument,
    },
    /// Make a major the one that its pond's bare name means.
    Promote {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Forget the schemas that a pond has promised, so that its next run sets them anew.
    ResetContract {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Keep a pond from running.
    Sleep {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Let a pond run again, and clear its failure.
    Wake {
        #[command(flatten)]
        line: PondArgument,
    },
    /// Retire a pond's major. Deploying it again restores it.
    Remove {
        #[command(flatten)]
        line: PondArgument,
        /// Delete its tables, objects and history for good.
        #[arg(long)]
        wipe: bool,
    },
}

#[derive(Args, Clone)]
pub(super) struct SqlArguments {
    #[arg(value_name = "SQL")]
    pub(super) text: String,
    /// The value of $1, then of $2 and so on: text, or in JSON a number, a boolean, null, a string, a list or {"identifier": NAME}.
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub(super) parameters: Vec<String>,
}

fn past(text: &str) -> Result<(String, Moment), &'static str> {
    let (pond, moment) = entry(text)?;
    let time = || arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, &moment).map(Moment::Time);
    let moment = moment.parse().map(Moment::Run).or_else(|_| time());
    Ok((pond, moment.map_err(|_| "a run is a number from the pond's history, and a time is as in 2024-03-04T09:30:00Z")?))
}

#[derive(Args, Clone)]
pub(super) struct PondArgument {
    pub(super) pond: String,
    /// Which major of the pond. Unless the command says otherwise, the default is the highest.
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
    /// Only this major of it.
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
    (Duration::from_millis(1)..=YEAR).contains(&period).then_some(period).ok_or("it has to be from 1ms to a year".to_owned())
}
