//! Gathers whole transactions from the stream, until it is time for a run.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};
use pg_walstream::{ColumnData, ColumnInfo, LogicalReplicationMessage as Message, TupleData, postgres_timestamp_to_chrono};
use tokio::time::Instant;

use super::connection::garbled;
use super::known::Update;
use super::rows::RowBuffer;
use super::stream::{ChangeStream, Event};
use crate::error::Result;
use crate::storage::{Io, Replica};

/// With nothing to write, the position is recorded and the server's catalog read this often.
const IDLE: Duration = Duration::from_secs(10);
/// A stream that is silent for this long has no backlog.
const QUIET: Duration = Duration::from_millis(4);

/// When to stop gathering.
#[derive(Clone, Copy)]
pub(super) enum Until {
    /// With just the transactions that commit before a position, which is that of a snapshot. The start of the next may have been
    /// read, so the stream is of no more use.
    Exactly(u64),
    Due {
        earliest: Instant,
        /// For how long a backlog is read, from its first change.
        longest: Duration,
        /// A position at which to stop in any case.
        end: Option<u64>,
    },
}

pub(super) struct Gathered {
    pub(super) position: u64,
    pub(super) updates: BTreeMap<String, Update>,
    /// The tables that have to be copied again, with the forms that they need. If there are any, the rest is incomplete.
    pub(super) outdated: BTreeMap<String, Replica>,
    pub(super) transactions: u64,
    /// When the first of those was committed.
    pub(super) oldest: Option<DateTime<Utc>>,
}

struct Followed<'a> {
    name: &'a String,
    table: &'a Replica,
    is_truncated: bool,
    rows: Option<RowBuffer>,
}

struct Gathering<'a> {
    io: &'a Io,
    /// By oid.
    tables: HashMap<u32, Followed<'a>>,
    so_far: Gathered,
    /// Inside a transaction, whether it has changed any of the tables.
    transaction: Option<bool>,
    /// A partitioned table that has just been described. The partition that a change is to is described next.
    parent: Option<u32>,
}

/// Reads on from `position`, and keeps the changes of `tables`.
pub(super) async fn gather<'a>(
    stream: &mut ChangeStream,
    io: &'a Io,
    tables: impl IntoIterator<Item = (&'a String, &'a Replica)>,
    position: u64,
    until: Until,
) -> Result<Gathered> {
    let tables = tables.into_iter().map(|(name, table)| (table.oid, Followed { name, table, is_truncated: false, rows: None }));
    let so_far = Gathered { position, updates: BTreeMap::new(), outdated: BTreeMap::new(), transactions: 0, oldest: None };
    let mut own = Gathering { io, tables: tables.collect(), so_far, transaction: None, parent: None };
    let (began, mut first_change, mut is_urged) = (Instant::now(), None, false);
    while own.so_far.outdated.is_empty() {
        let (reached, now) = (own.so_far.position, Instant::now());
        let deadline = match until {
            _ if own.transaction.is_some() => None,
            Until::Exactly(end) | Until::Due { end: Some(end), .. } if reached >= end => break,
            Until::Exactly(_) => None,
            Until::Due { .. } if is_urged && reached > position => break,
            Until::Due { .. } if own.so_far.transactions == 0 => Some(began + IDLE),
            Until::Due { earliest, longest, .. } => {
                Some(earliest.max((now + QUIET).min(*first_change.get_or_insert(now) + longest)))
            }
        };
        if deadline.is_some_and(|deadline| deadline <= now) {
            break;
        }
        match stream.next(deadline).await? {
            None => break,
            Some(Event::Message(message))
                if let (Message::Begin { final_lsn, .. }, Until::Exactly(end)) = (&*message, until)
                    && *final_lsn >= end =>
            {
                own.so_far.position = end
            }
            Some(Event::Message(message)) => own.take(*message)?,
            Some(Event::Reached { position, is_urgent }) if own.transaction.is_none() => {
                (own.so_far.position, is_urged) = (reached.max(position), is_urgent);
            }
            Some(Event::Reached { .. }) => {}
        }
    }
    own.finish()
}

impl Gathering<'_> {
    fn take(&mut self, message: Message) -> Result<()> {
        let parent = self.parent.take().and_then(|oid| self.tables.get(&oid));
        match message {
            Message::Type { .. } => self.parent = parent.map(|parent| parent.table.oid),
            Message::Begin { .. } => self.transaction = Some(false),
            Message::Commit { end_lsn, timestamp, .. } => {
                self.so_far.position = self.so_far.position.max(end_lsn);
                if self.transaction.take() == Some(true) {
                    self.so_far.transactions += 1;
                    self.so_far.oldest.get_or_insert_with(|| postgres_timestamp_to_chrono(timestamp));
                }
            }
            Message::Relation { relation_id, replica_identity, columns, .. } => {
                let described = self.tables.get(&relation_id);
                let unlike = match described {
                    Some(own) => Some(own).filter(|own| !own.table.is_logged_as(replica_identity, &columns)),
                    // The catalog may never show this partition, if it has been dropped again.
                    None => parent.filter(|own| own.table.files.iter().all(|(oid, _)| *oid != relation_id)),
                };
                self.so_far.outdated.extend(unlike.map(|own| (own.name.clone(), own.table.clone())));
                self.parent = described.filter(|own| own.table.is_partitioned).map(|_| relation_id);
            }
            Message::Insert { relation_id, tuple } => self.change(relation_id, None, Some(&tuple))?,
            Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                // The old row is left out if the key has not changed.
                self.change(relation_id, Some(old_tuple.as_ref().unwrap_or(&new_tuple)), Some(&new_tuple))?;
            }
            Message::Delete { relation_id, old_tuple, .. } => self.change(relation_id, Some(&old_tuple), None)?,
            Message::Truncate { relation_ids, .. } => {
                let tables = self.tables.len();
                for (_, own) in self.tables.iter_mut().filter(|(oid, _)| relation_ids.contains(oid)) {
                    (own.is_truncated, own.rows) = (true, Some(RowBuffer::new(self.io, own.table, true, tables)?));
                    self.transaction = Some(true);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn change(&mut self, oid: u32, old: Option<&TupleData>, new: Option<&TupleData>) -> Result<()> {
        let tables = self.tables.len();
        let Some(Followed { table, rows, .. }) = self.tables.get_mut(&oid) else { return Ok(()) };
        let rows = match rows {
            Some(rows) => rows,
            None => rows.insert(RowBuffer::new(self.io, table, true, tables)?),
        };
        self.transaction = Some(true);
        let mut before = old.map(texts).transpose()?.unwrap_or_default();
        let mut after = new.map(texts).transpose()?.unwrap_or_default();
        // A large value that an update leaves alone is not sent. It is in the old row if that was, and else only in the table.
        let mut unchanged = Vec::new();
        for (at, _) in new.iter().flat_map(|new| new.columns.iter().enumerate()).filter(|(_, value)| value.is_unchanged()) {
            after[at] = before.get(at).copied().flatten();
            if after[at].is_none() {
                unchanged.resize(after.len(), 0);
                unchanged[at] = 1;
            }
        }
        match &table.key {
            Some(key) => before.iter_mut().enumerate().filter(|(at, _)| !key.contains(at)).for_each(|(_, value)| *value = None),
            None if !unchanged.is_empty() => {
                return Err(garbled(format_args!("an update of {} without its old row", table.name)));
            }
            None => {}
        }
        old.map(|_| rows.push_logged(&before, false, &[])).transpose()?;
        new.map(|_| rows.push_logged(&after, true, &unchanged)).transpose()?;
        rows.pause()
    }

    fn finish(mut self) -> Result<Gathered> {
        for Followed { name, is_truncated, rows, .. } in self.tables.into_values() {
            match rows.map(RowBuffer::finish).transpose()? {
                Some(Ok(changes)) => drop(self.so_far.updates.insert(name.clone(), Update::Logged { is_truncated, changes })),
                Some(Err(wider)) => drop(self.so_far.outdated.insert(name.clone(), *wider)),
                None => {}
            }
        }
        Ok(self.so_far)
    }
}

fn texts(row: &TupleData) -> Result<Vec<Option<&str>>> {
    fn text(value: &ColumnData) -> Result<Option<&str>> {
        value.is_text().then(|| str::from_utf8(value.as_bytes()).map_err(garbled)).transpose()
    }
    row.columns.iter().map(text).collect()
}

impl Replica {
    /// Whether the changes that follow this description in the log have these columns, and name their rows as expected.
    fn is_logged_as(&self, identity: u8, columns: &[ColumnInfo]) -> bool {
        let logged = columns.iter().map(|column| (&*column.name, column.type_id, column.type_modifier));
        let is_keyed = || match &self.key {
            _ if identity == b'f' => true,
            Some(key) => columns.iter().enumerate().all(|(at, column)| column.is_key() == key.contains(&at)),
            None => false,
        };
        logged.eq(self.columns.iter().map(|column| (column.name.as_str(), column.type_id, column.modifier))) && is_keyed()
    }
}
