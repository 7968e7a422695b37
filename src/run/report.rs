//! What a run and each of its writes did. The history stores these types, so their fields are part of the format.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::error::{Error, display_as_json};
use crate::storage::{Cost, Edited, Io, Line, Table};
use crate::telemetry;
use crate::zset::Digest;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Its writes are visible to every reader.
    Published,
    /// It changed nothing.
    Passed,
    /// It waits for a source that has not published yet.
    Parked,
    /// It did not execute, because a source that it needs has failed.
    Blocked,
    /// A ripple failed, or the run broke its contract or could not be committed.
    Failed,
}

/// How a trickle brought its table up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// No input had changed.
    Unchanged,
    /// From the changes to its inputs.
    Incremental,
    /// By a full recompute, of which only the difference was written. A [`Reason`] says why.
    Comprehensive,
}

/// Why a trickle was recomputed. The first that applies is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// No trickle has written the table before.
    FirstRun,
    /// Its steps, its key or its [`revision`](crate::Merge::revision) differ from the last run's, or a release of Millpond has
    /// since changed SQL's answers.
    DefinitionChanged,
    /// An input was overwritten or recreated, or its schema changed.
    SourceReplaced,
    /// Another kind of write has changed the table.
    OutputModified,
    /// An input no longer retains all the changes since the last run, or a checkpoint has expired them.
    HistoryExpired,
    /// More of an input changed than its [`p`](crate::Trickle::p) allows.
    OverThreshold,
    /// The view has [`ivm(false)`](crate::Merge::ivm).
    Requested,
    /// The plan cannot be maintained, as when it calls `random()`.
    NotIncremental,
    /// The change, or the work that it causes, does not fit the [memory limit](crate::CatchmentBuilder::memory_limit).
    OverMemory,
    /// So much changed that a recompute was [expected](WriteReport::estimates) to be quicker.
    Cheaper,
    /// A plan with a recursive CTE failed on the change. Its step meets old rows beside new ones, so only a recompute can tell
    /// whether the inputs hold a bad value.
    StepFailed,
}

display_as_json!(Status, Strategy, Reason);

/// What one write did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The table's name in its pond.
    pub table: String,
    /// `None` unless a trickle wrote it.
    pub strategy: Option<Strategy>,
    /// `None` unless the strategy is comprehensive.
    pub reason: Option<Reason>,
    /// What each strategy was expected to take, if the choice between them went by cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimates: Option<Estimates>,
    /// For a trickle that follows the clock: the time before which the clock alone cannot change it. It is at most 35 days on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<DateTime<Utc>>,
    /// What keeps a trickle from being maintained incrementally, if anything does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub construct: Option<String>,
    /// The [cluster](crate::CatchmentBuilder::offload) that recomputed it. `None` if the work ran in this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// A suspected fault in the files that it read, what an upgrade did to the table, or why a recompute was not offloaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Whether the table differs from before the write. Creating one is a change, even with no rows.
    pub changed: bool,
    /// The rows that the table gained, net and with duplicates counted. An update counts as one added and one retracted.
    pub added: u64,
    /// The rows that the table lost.
    pub retracted: u64,
    /// For a statement that changes rows: how many it inserted, updated or deleted, even those that it left as they were. It is
    /// not in the history.
    #[serde(skip)]
    pub affected: Option<u64>,
    /// The stored rows among those, as they were before.
    #[serde(skip)]
    pub(crate) replaced: Digest,
    /// The stored rows that the write's scans and lookups returned, in this process.
    pub rows_read: u64,
    /// The rows of the pages that were decoded to find those. A row counts again if further columns of it are decoded later.
    #[serde(default)]
    pub rows_decoded: u64,
    /// The bytes that were fetched of data files, change files, deletion vectors and indexes. What was cached counts for nothing,
    /// here and in `rows_decoded`.
    #[serde(default)]
    pub bytes_read: u64,
    /// For a trickle: how those three divide among the operators that read anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<OperatorReport>,
    /// The rows that an [`execute`](crate::Pond::execute) gave, as with `RETURNING`. They are not in the run's report.
    #[serde(skip)]
    pub returned: Option<RecordBatch>,
    /// How long the write took, without its run's commit.
    #[serde(rename = "ms", with = "as_milliseconds")]
    pub elapsed: Duration,
}

/// How long a refresh was expected to take, from the size of its change and from the trickle's earlier runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimates {
    /// If it refreshed incrementally.
    #[serde(rename = "incremental_ms", with = "as_milliseconds")]
    pub incremental: Duration,
    /// If it recomputed.
    #[serde(rename = "recompute_ms", with = "as_milliseconds")]
    pub recompute: Duration,
}

/// What one operator of a trickle read. An operator is charged with the lookups that it asks of those beneath it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorReport {
    /// The start of its line in [`explain`](crate::Trickle::explain). `Write` is the writing of the result, `Index` the building
    /// of indexes after a recompute, and `Read ahead` what was fetched in advance from an object store.
    pub operator: String,
    /// As [`WriteReport::rows_read`].
    pub rows_read: u64,
    /// As [`WriteReport::rows_decoded`].
    pub rows_decoded: u64,
    /// As [`WriteReport::bytes_read`].
    pub bytes_read: u64,
}

impl OperatorReport {
    pub(crate) fn new((operator, Cost { rows_read, rows_decoded, bytes_read }): (String, Cost)) -> Self {
        Self { operator, rows_read, rows_decoded, bytes_read }
    }
}

impl WriteReport {
    pub(crate) fn warn(&mut self, warning: String) {
        self.warning = Some(self.warning.take().map_or(warning.clone(), |earlier| format!("{earlier}; {warning}")));
    }

    pub(crate) fn idle(name: &str) -> Self {
        Self { table: name.to_owned(), ..Self::default() }
    }

    pub(crate) fn new(name: &str, before: Option<&Table>, after: &Edited, io: &Io, started: Instant) -> Self {
        let Cost { rows_read, rows_decoded, bytes_read } = io.meter().cost();
        Self {
            added: after.tally.added,
            retracted: after.tally.retracted,
            rows_read,
            rows_decoded,
            bytes_read,
            elapsed: started.elapsed(),
            changed: before.is_none_or(|before| before.position() != after.table.position()),
            ..Self::idle(name)
        }
    }

    fn how(&self) -> String {
        let strategy = match (self.strategy, self.reason) {
            (_, Some(reason)) if let Some(construct) = &self.construct => format!("recomputed ({reason}: {construct})"),
            (_, Some(Reason::Cheaper)) if let Some(Estimates { incremental, recompute }) = self.estimates => {
                let [incremental, recompute] = [incremental, recompute].map(milliseconds);
                format!("recomputed (cheaper: about {recompute:.0} ms, against {incremental:.0})")
            }
            (_, Some(reason)) => format!("recomputed ({reason})"),
            (Some(strategy), None) => strategy.to_string(),
            (None, None) => "written".to_owned(),
        };
        self.cluster.iter().fold(strategy, |strategy, cluster| format!("{strategy} on {cluster}"))
    }

    fn cells(&self) -> [String; 8] {
        let counts = [self.added, self.retracted, self.rows_read, self.rows_decoded, self.bytes_read];
        let [added, retracted, read, decoded, bytes] = counts.map(|count| count.to_string());
        [self.table.clone(), self.how(), added, retracted, read, decoded, bytes, format!("{:.1}", milliseconds(self.elapsed))]
    }

    /// How the write went, and a table of what each operator read.
    pub(crate) fn analysis(&self) -> String {
        let Self { added, retracted, rows_read, rows_decoded, bytes_read, .. } = *self;
        let line = |name: &str, counts: [u64; 3]| {
            let [read, decoded, bytes] = counts.map(|count| count.to_string());
            [name.to_owned(), read, decoded, bytes]
        };
        let mut lines = vec![["operator", "rows read", "rows decoded", "bytes read"].map(String::from)];
        lines.extend(self.operators.iter().map(|own| line(&own.operator, [own.rows_read, own.rows_decoded, own.bytes_read])));
        lines.push(line("Total", [rows_read, rows_decoded, bytes_read]));
        let (how, ms) = (self.how(), milliseconds(self.elapsed));
        format!("{}: {how}, {added} added and {retracted} retracted, in {ms:.1} ms{}\n", self.table, aligned(&lines, 1))
    }
}

/// What one ripple of a run took.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RippleReport {
    /// The ripple's name.
    pub name: String,
    /// One, and one more for each immediate retry.
    pub attempts: u32,
    /// The total time of its attempts.
    #[serde(rename = "ms", with = "as_milliseconds")]
    pub elapsed: Duration,
}

/// What one run did. It displays as a table, with a line for each write.
///
/// ```
/// # use millpond::{Status, prelude::*};
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
/// let report = catchment.execute("INSERT INTO shop.sale VALUES (1, 50), (2, 80)").await?;
/// assert_eq!((report.status, report.run, report.writes[0].added), (Status::Published, Some(2), 2));
/// println!("{report}");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The pond's name.
    pub pond: String,
    /// The major version that ran, which is 0 for a pond that was never deployed.
    pub major: u64,
    /// The version that was deployed on that line.
    pub version: Option<String>,
    /// How the run ended.
    pub status: Status,
    /// Why it was parked or blocked, or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Error>,
    /// Its number in the pond's history, if it was published. Transactions that shared a commit have the same.
    pub run: Option<u64>,
    /// For each other pond that it read: the last run of that which it took in. A major version other than 0 is named as in `sales_v2`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, u64>,
    /// Its [time](crate::Pond::f).
    pub f: DateTime<Utc>,
    /// The ripples that executed, in the order that they finished.
    pub ripples: Vec<RippleReport>,
    /// The names of the objects that it changed or deleted.
    pub objects: Vec<String>,
    /// In a folder of SQL: the tables that no file refreshes any more, until they are dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    /// Its writes, in the order that they finished.
    pub writes: Vec<WriteReport>,
    /// The rows that an [`execute`](crate::Catchment::execute) gave, as with `RETURNING`. They are not in the history.
    #[serde(skip)]
    pub returned: Option<RecordBatch>,
    /// How long the run took. The report in the history is stored by the commit, and so leaves out the commit's own time.
    #[serde(rename = "ms", with = "as_milliseconds")]
    pub elapsed: Duration,
}

impl Report {
    pub(crate) fn new(line: &Line, version: Option<&Version>, f: DateTime<Utc>) -> Self {
        Self { pond: line.pond.clone(), major: line.major, version: version.map(Version::to_string), ..Self::idle(f) }
    }

    /// That of a statement which ran in no pond.
    pub(crate) fn idle(f: DateTime<Utc>) -> Self {
        let (pond, major, version, cause, run, sources, ripples, objects, stale, writes, returned, elapsed) = Default::default();
        Self {
            pond,
            major,
            version,
            status: Status::Passed,
            cause,
            run,
            sources,
            f,
            ripples,
            objects,
            stale,
            writes,
            returned,
            elapsed,
        }
    }

    /// Adds the run to the metrics.
    pub(crate) fn count(&self) {
        telemetry::ran(&self.pond, self.status, self.elapsed);
        if self.status == Status::Published {
            self.writes.iter().for_each(|write| telemetry::changed_rows(&self.pond, write.added, write.retracted));
        }
    }

    pub(crate) fn stopped(self, status: Status, cause: Error) -> Self {
        Self { status, cause: Some(cause), ..self }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {} in {:.1} ms", self.pond, self.status, milliseconds(self.elapsed))?;
        if let Some(cause) = &self.cause {
            write!(formatter, ": {cause}")?;
        }
        let header = ["table", "strategy", "added", "retracted", "rows read", "rows decoded", "bytes read", "ms"];
        let header = (!self.writes.is_empty()).then(|| header.map(String::from));
        formatter
            .write_str(&aligned(&Vec::from_iter(header.into_iter().chain(self.writes.iter().map(WriteReport::cells))), 2))?;
        for write in &self.writes {
            write.warning.iter().try_for_each(|warning| write!(formatter, "\n  warning: {}: {warning}", write.table))?;
        }
        for table in &self.stale {
            write!(formatter, "\n  warning: {table}: no model refreshes it; restore its SQL file, or drop the table")?;
        }
        self.objects.iter().try_for_each(|name| write!(formatter, "\n  object {name}"))
    }
}

/// Lines of a table, each after a line break. The first `texts` columns are aligned to the left, and the others to the right.
fn aligned<const N: usize>(lines: &[[String; N]], texts: usize) -> String {
    // `format!` panics on a width above `u16::MAX`.
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count().min(u16::MAX.into())).max();
    let widths: [_; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let mut text = String::new();
    for line in lines {
        text.push('\n');
        for (column, (cell, width)) in line.iter().zip(widths).enumerate() {
            text += &if column < texts { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") };
        }
    }
    text
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

mod as_milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(super::milliseconds(*duration))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)? / 1000.0).map_err(de::Error::custom)
    }
}
