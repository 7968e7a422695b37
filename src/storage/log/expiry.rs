//! Which snapshots are old enough to expire, and which expired long enough ago for their files to be deleted.

use chrono::{DateTime, TimeDelta, Utc};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};

use super::{Author, BLOCK, Line, RECORDS_AT_ONCE, Record, Snapshot};
use crate::error::Result;

/// The most records that one step of the upkeep expires, or deletes.
pub(crate) const STEP: u64 = 10 * BLOCK;
/// Where runs are too few to fill a block, the upkeep waits until the oldest is overdue by this much.
const SLACK: TimeDelta = TimeDelta::hours(3);

/// The snapshots before `earliest` had expired by `at`. Stored in summaries, so its fields are part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Expiry {
    earliest: u64,
    at: DateTime<Utc>,
}

impl Snapshot {
    pub(super) fn expire(&mut self, earliest: u64, at: DateTime<Utc>, ripe: u64) {
        self.earliest = self.earliest.max(earliest);
        self.expiries.retain(|expiry| expiry.earliest >= ripe && expiry.at <= at);
        if self.lacks_expiry(at) {
            // One expiry for each hour is enough.
            if matches!(self.expiries[..], [.., older, _] if at - older.at < TimeDelta::hours(1)) {
                self.expiries.pop();
            }
            self.expiries.push(Expiry { earliest: self.earliest, at });
        }
    }

    /// Whether the last expiry has no time at or before `now` to count its grace from, as after format 1 or a wrong clock.
    pub(crate) fn lacks_expiry(&self, now: DateTime<Utc>) -> bool {
        self.ripe(now) < self.earliest
    }

    /// The earliest snapshot that was still unexpired at `since`. No reader has needed an earlier one since then.
    pub(crate) fn ripe(&self, since: DateTime<Utc>) -> u64 {
        self.expiries.iter().filter(|expiry| expiry.at <= since).map(|expiry| expiry.earliest).fold(self.wiped, u64::max)
    }
}

impl Record {
    /// The later of the commit's time and the run's, since a clock that was behind must not make a run look old.
    pub(super) fn time(&self) -> DateTime<Utc> {
        self.ended.max(self.f)
    }
}

impl Line {
    /// The numbers of the records after the earliest snapshot, up to `last`, that were committed by `time`.
    ///
    /// A checkpoint's record is as old as the run before it, whose rows it has. One that changed no table is skipped, or each
    /// checkpoint would give the next something to expire. A run whose time is far ahead of `now` is skipped too.
    fn old_records(
        &self,
        head: &Snapshot,
        last: u64,
        [time, now]: [DateTime<Utc>; 2],
        at_once: u64,
    ) -> impl Stream<Item = Result<u64>> {
        let is_checkpoint = |record: &Record| matches!(record.author, Author::Checkpoint { .. });
        let records = stream::iter(head.earliest + 1..=last.min(head.sequence)).map(|sequence| self.kept_record(sequence));
        records
            .buffered(at_once as usize)
            .try_filter(move |record| {
                future::ready(if is_checkpoint(record) {
                    !record.tables.is_empty()
                } else {
                    !Snapshot::is_far_ahead(record.time(), now)
                })
            })
            .try_take_while(move |record| future::ok(is_checkpoint(record) || record.time() <= time))
            .map_ok(|record| record.sequence)
    }

    /// The number of the snapshot that a reader saw at `time`, but no later than record `last`.
    pub(crate) async fn record_at(&self, head: &Snapshot, last: u64, time: DateTime<Utc>, now: DateTime<Utc>) -> Result<u64> {
        let records = self.old_records(head, last, [time, now], RECORDS_AT_ONCE).boxed();
        records.try_fold(head.earliest, |_, sequence| future::ok(sequence)).await
    }

    /// The earliest snapshot that a step of the upkeep is to keep. If no step is due, finding that out reads a record or two.
    pub(crate) async fn due_expiry(&self, head: &Snapshot, time: DateTime<Utc>, now: DateTime<Utc>) -> Result<u64> {
        let (last, block_end) = (head.earliest + STEP, (head.earliest + 1).next_multiple_of(BLOCK));
        let overdue = time.checked_sub_signed(SLACK).unwrap_or(time);
        // Nothing came before the first run, so its age alone frees nothing.
        let mut overdue =
            self.old_records(head, last, [overdue, now], 1).try_filter(|sequence| future::ready(*sequence > 1)).boxed();
        let has_old_block = async { Ok(block_end < head.sequence && self.kept_record(block_end).await?.time() <= time) };
        if future::try_join(overdue.try_next(), has_old_block).await? == (None, false) {
            return Ok(head.earliest);
        }
        // Records are deleted more cheaply by whole blocks, so a pond that goes on running leaves the rest for the next step.
        let old = self.record_at(head, last, time, now).await?;
        Ok(if old >= block_end && old < head.written { old / BLOCK * BLOCK } else { old })
    }
}
