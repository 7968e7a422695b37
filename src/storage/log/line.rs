//! A `Line`: the run log of one major version of a pond, and what this process has cached of it.
//!
//! The log is never listed: catching up is a probe for the next number.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::future::{join_all, try_join, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use uuid::Uuid;

use super::summary::RUNS_PER_SUMMARY;
use super::{NumberedFiles, Origin, RESTORE, Record, Snapshot, with_major};
use crate::error::{Result, fail};
use crate::storage::store::ROOT;
use crate::storage::{CacheKey, Position, Storage, Version};
use crate::task::Background;

pub(super) const RECORDS_AT_ONCE: u64 = 32;
/// A process that is further behind than this looks for a summary.
const RECORDS_BEFORE_SUMMARY: u64 = 128;

/// The name of the table whose folder is the root of its store.
pub(crate) const LONE_TABLE: &str = "rows";

pub(crate) struct Line {
    pub(in crate::storage) storage: Arc<Storage>,
    pub(crate) pond: String,
    pub(crate) major: u64,
    /// `<pond>/v<major>`, or for a lone table the root.
    pub(crate) folder: String,
    /// Within one process, a pond's runs queue here.
    pub(super) queue: Arc<tokio::sync::Mutex<()>>,
    /// The record number and the time at which this process last found no upkeep to do.
    pub(crate) tended: Mutex<Option<(u64, DateTime<Utc>)>>,
    /// The number of the last record that this process knows.
    pub(crate) reached: watch::Sender<u64>,
    pub(super) runs: NumberedFiles,
    pub(super) summaries: NumberedFiles,
    pub(super) journal: NumberedFiles,

    opened: OnceCell<()>,
    /// The number of the summary to open the line from.
    pub(super) first_pointer: OnceCell<u64>,
    /// Held while a summary is written. It says whether this process has stayed to finish one in the background.
    pub(super) summarising: Arc<tokio::sync::Mutex<bool>>,
    /// Held while files are merged in the background.
    pub(crate) merging: Arc<tokio::sync::Mutex<()>>,
    /// The indexes that are being built in the background.
    pub(crate) indexing: Background,
    pub(super) known: Mutex<LogCache>,
}

#[derive(Default)]
pub(super) struct LogCache {
    pub(super) state: Arc<Snapshot>,
    /// The records since the last summary. A crash may have lost or torn their Delta log entries.
    pub(super) recent: Vec<Arc<Record>>,
    /// Up to this record, this process has seen the Delta log entries in place.
    pub(super) installed: u64,
    /// The folders that the recent records have retired, and whose Delta logs may still be there.
    pub(super) retiring: Vec<String>,
    /// Up to this record, the log is known to survive a crash.
    pub(super) durable: u64,
    /// The journal has at least this many notes.
    pub(super) notes: u64,
    /// The ids of the tables whose Delta logs were found to end where the records say.
    pub(super) vouched: HashSet<Uuid>,
}

impl Line {
    pub(super) fn new(storage: Arc<Storage>, pond: &str, major: u64) -> Self {
        Self::at(format!("{pond}/v{major}"), storage, pond, major)
    }

    pub(super) fn at(folder: String, storage: Arc<Storage>, pond: &str, major: u64) -> Self {
        let series = |name| NumberedFiles { storage: storage.clone(), folder: format!("{folder}/{name}") };
        Self {
            runs: series("_runs"),
            summaries: series("_runs/summaries"),
            journal: series("_journal"),
            reached: watch::Sender::new(0),
            storage,
            pond: pond.to_owned(),
            major,
            folder,
            queue: Default::default(),
            tended: Mutex::default(),

            opened: OnceCell::new(),
            first_pointer: OnceCell::new(),
            summarising: Arc::default(),
            merging: Arc::default(),
            indexing: Background::default(),
            known: Mutex::default(),
        }
    }

    /// The name with its major, such as `sales_v2`.
    pub(crate) fn name(&self) -> String {
        with_major(&self.pond, self.major)
    }

    /// The name, with its major unless that is 0.
    pub(crate) fn short_name(&self) -> String {
        if self.major == 0 { self.pond.clone() } else { self.name() }
    }

    pub(crate) fn origin(&self, table: &str) -> Origin {
        Origin { pond: self.pond.clone(), major: Some(self.major), table: table.to_owned() }
    }

    pub(crate) fn is_home_of(&self, table: &Origin) -> bool {
        table.pond == self.pond && table.major == Some(self.major)
    }

    /// An unused folder for a table. A lone table has the root, so other tables of its line go where Delta's tools do not look.
    pub(crate) fn free_folder(&self, state: &Snapshot, name: &str, reserved: &[&String]) -> String {
        match (self.folder == ROOT, name) {
            (true, LONE_TABLE) => ROOT.to_owned(),
            (true, _) => state.free_folder(&format!("{ROOT}/_tables"), name, reserved),
            (false, _) => state.free_folder(&self.folder, name, reserved),
        }
    }

    pub(super) async fn record(&self, sequence: u64) -> Result<Option<Record>> {
        let path = self.runs.path(sequence);
        let Some(record) = self.storage.read_document::<Record>(&path).await? else { return Ok(None) };
        if record.sequence != sequence {
            fail!(Corrupt, "{} holds the run numbered {}; {RESTORE}", self.storage.catalog.location(&path), record.sequence);
        }
        record.validate(&self.folder).map_err(|error| error.within(self.storage.catalog.location(&path)))?;
        Ok(Some(record))
    }

    /// A run's report, if the run is one that the history shows.
    pub(crate) async fn report(&self, sequence: u64) -> Result<Option<serde_json::Value>> {
        Ok(self.record(sequence).await?.and_then(|record| record.report))
    }

    /// The snapshot after the last commit of any process.
    pub(crate) async fn latest(&self) -> Result<Arc<Snapshot>> {
        let mut opened = None;
        self.opened.get_or_try_init(|| async { Box::pin(self.open()).await.map(|state| opened = Some(state)) }).await?;
        match opened {
            Some(state) => Ok(state),
            None => self.catch_up(None).await,
        }
    }

    /// The latest snapshot that this process has seen, with no I/O.
    pub(crate) fn known_state(&self) -> Arc<Snapshot> {
        self.known.lock().state.clone()
    }

    /// The first read of the log. It probes one number past the end, so that a lost record does not pass for the end.
    async fn open(&self) -> Result<Arc<Snapshot>> {
        // The summary and the records that usually follow it come in one round trip.
        let last = self.starting_point().await?;
        let window = try_join_all((last + 1..=last + RUNS_PER_SUMMARY + 2).map(|sequence| self.record(sequence)));
        let mut window = try_join(self.adopt(last), window).await?.1.into_iter();
        let records = Vec::from_iter(window.by_ref().map_while(|record| record));
        let end = window.next().map(|after| after.is_none().then_some(last + records.len() as u64));
        let mut state = self.catch_up(Some((last + 1, records, end.is_some()))).await?;
        while Some(state.sequence) != end.flatten() && self.runs.holds(self.runs.path(state.sequence + 2)).await? {
            let before = std::mem::replace(&mut state, self.catch_up(None).await?).sequence;
            if state.sequence == before {
                return Err(self.storage.lost(&self.runs.path(before + 1)));
            }
        }
        Ok(state)
    }

    /// `read` are records that the caller has just read: from which number, and whether they reach the end of the log.
    async fn catch_up(&self, mut read: Option<(u64, Vec<Record>, bool)>) -> Result<Arc<Snapshot>> {
        loop {
            let first = self.known.lock().state.sequence + 1;
            let (records, are_all) = match read.take() {
                Some((from, records, are_all)) if from == first => (records, are_all),
                _ => self.records_from(first).await?,
            };
            let blanked = records.iter().rfind(|record| record.is_blanked).map(|record| record.sequence);
            if let Some(deleted) = blanked.or(self.runs.tombstone(first).await?.map(|_| first)) {
                self.find_summary(deleted).await?;
                continue;
            }
            let has_caught_up = !records.is_empty();
            records.into_iter().try_for_each(|record| self.advance(Arc::new(record)))?;
            if has_caught_up && self.is_summary_due() {
                self.load_summary().await?;
            }
            if are_all {
                return Ok(self.known.lock().state.clone());
            }
        }
    }

    /// Records from `first` on, and whether they reach the end of the log. The more it finds, the more it requests at once.
    async fn records_from(&self, first: u64) -> Result<(Vec<Record>, bool)> {
        let mut records = Vec::new();
        while let found @ ..RECORDS_BEFORE_SUMMARY = records.len() as u64 {
            let next = first + found..first + found + found.clamp(1, RECORDS_AT_ONCE);
            for record in try_join_all(next.map(|sequence| self.record(sequence))).await? {
                let Some(record) = record else { return Ok((records, true)) };
                records.push(record);
            }
        }
        Ok((records, false))
    }

    /// The first record that has not been deleted.
    pub(crate) async fn first_record(&self) -> Result<u64> {
        self.runs.first_kept().await
    }

    /// The number of the earliest unexpired snapshot, as far as this process knows.
    pub(in crate::storage) fn earliest(&self) -> u64 {
        self.known.lock().state.earliest
    }

    /// Applies a record to the cached snapshot, unless another task already has.
    pub(super) fn advance(&self, record: Arc<Record>) -> Result<()> {
        let mut known = self.known.lock();
        if record.sequence == known.state.sequence + 1 {
            let state = Arc::new(record.apply(&known.state).map_err(|error| error.within(self.runs.path(record.sequence)))?);
            let before = std::mem::replace(&mut known.state, state.clone());
            if state.retired.len() > before.retired.len() {
                known.retiring.extend(state.retired.iter().filter(|folder| !before.retired.contains(*folder)).cloned());
            }
            self.cache_versions(&record);
            for (name, old) in record.tables.keys().filter_map(|name| before.tables.get_key_value(name)) {
                self.storage.forget(old, state.tables.get(name).map(Arc::as_ref));
            }
            self.reached.send_replace(record.sequence);
            self.storage.news.send_replace(());
            known.recent.push(record);
        }
        Ok(())
    }

    fn cache_versions(&self, record: &Record) {
        for update in record.tables.values().flatten() {
            self.storage.passing.put(CacheKey::Version(update.version.position.stamp), update.version.clone());
        }
    }

    /// The table's version at a position, read from its record. `None` if the log does not have that version.
    pub(crate) async fn recorded(&self, table: &str, position: Position) -> Result<Option<Arc<Version>>> {
        let update = self.record(position.run).await?.and_then(|mut record| record.tables.remove(table)).flatten();
        Ok(update.map(|update| update.version).filter(|version| version.position == position))
    }

    /// An earlier version of a table, for a caller that goes on to those before it, back to the one after record `until`.
    pub(in crate::storage) async fn version(&self, table: &str, position: Position, until: u64) -> Result<Arc<Version>> {
        let key = CacheKey::Version(position.stamp);
        if self.storage.catalog.is_remote() && self.storage.passing.get::<Arc<Version>>(&key).is_none() {
            let earlier = until.max(position.run.saturating_sub(RECORDS_BEFORE_SUMMARY)) + 1..=position.run;
            let records = join_all(earlier.map(|sequence| self.record(sequence))).await;
            records.iter().flatten().flatten().for_each(|record| self.cache_versions(record));
        }
        if let Some(version) = self.storage.passing.get(&key) {
            return Ok(version);
        }
        match self.recorded(table, position).await? {
            Some(version) => Ok(self.storage.passing.put(key, version)),
            None if position.run <= self.latest().await?.earliest => Err(self.overtaken()),
            None => {
                let path = self.storage.catalog.location(&self.runs.path(position.run));
                fail!(Corrupt, "{path} is missing, or is not the run that wrote {table}; {RESTORE}")
            }
        }
    }
}
