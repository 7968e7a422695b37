//! Compacting every table, and letting go of what is old.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::future::BoxFuture;
use serde::Serialize;

use super::Catchment;
use super::standing::Standing;
use super::upkeep::{Unread, before};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::Upkeep;
use crate::storage::{Collected, Line, Retention, State};

/// A run that has written no file for this long, and for the grace, is taken to have crashed. If it has not, it runs again.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a [`checkpoint`](Catchment::checkpoint) did, over all ponds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// The data files that it replaced.
    pub files_compacted: u64,
    /// The earlier states of ponds that can no longer be read.
    pub snapshots_expired: u64,
    /// Of tables, objects and logs.
    pub files_deleted: u64,
    /// Of tables and objects.
    pub bytes_deleted: u64,
    /// The data files that are left for the history or for its readers, though no table has them now.
    pub files_kept: u64,
    /// Of those files.
    pub bytes_kept: u64,
    /// Why it has kept them, and which flag would free them.
    pub kept: Vec<String>,
}

impl fmt::Display for CheckpointReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files_compacted, snapshots_expired, files_deleted, bytes_deleted, files_kept, bytes_kept, kept } = self;
        write!(formatter, "compacted {files_compacted} files, expired {snapshots_expired} snapshots, ")?;
        write!(formatter, "deleted {files_deleted} files ({bytes_deleted} bytes)")?;
        if !kept.is_empty() {
            write!(formatter, "\nkept {files_kept} files ({bytes_kept} bytes) that no table has now:")?;
        }
        kept.iter().try_for_each(|reason| write!(formatter, "\n  {reason}"))
    }
}

impl Catchment {
    /// Compacts every table fully, expires the snapshots that [`expire_older_than`](crate::CatchmentBuilder::expire_older_than)
    /// lets go, and deletes the files that [`delete_older_than`](crate::CatchmentBuilder::delete_older_than) does. The
    /// last two happen [by themselves](crate::CatchmentBuilder::expire_older_than) too, as runs go. It works on a full disk.
    ///
    /// It changes no row, and is safe beside any reader, writer or other checkpoint. This process's runs of a pond queue while
    /// that is compacted. Files in which another process deletes a row meanwhile are left for the next checkpoint.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::builder().expire_older_than(Duration::ZERO).delete_older_than(Duration::ZERO).in_memory();
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// catchment.execute("INSERT INTO shop.sale VALUES (2)").await?;
    /// assert_eq!(catchment.checkpoint().await?.files_compacted, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `plan` if the catchment is read-only; otherwise as a [`transaction`](Self::transaction). What it had done by then
    /// stands, and a damaged pond fails it only after the others are done.
    pub async fn checkpoint(&self) -> Result<CheckpointReport> {
        self.checkpoint_with(self.settings.retention).await
    }

    pub(crate) fn checkpoint_with(&self, given: Retention) -> BoxFuture<'_, Result<CheckpointReport>> {
        Box::pin(async move {
            if self.engine.storage.read_only {
                fail!(Plan, "the catchment was opened as read-only");
            }
            let (storage, catalog) = (&self.engine.storage, &self.engine.catalog);
            let (retention, mut report, mut damage) = (storage.retention(given).await?, CheckpointReport::default(), None);
            for pond in catalog.folders().await? {
                let of_pond = async {
                    for line in catalog.all_lines(&pond).await? {
                        self.checkpoint_line(&line, retention, &mut report).await?;
                    }
                    Result::<_>::Ok(())
                };
                match of_pond.await {
                    Err(error) if error.kind() == ErrorKind::Corrupt => damage = damage.or(Some(error)),
                    outcome => outcome?,
                }
            }
            storage.fill_reserve().await;
            damage.map_or(Ok(report), Err)
        })
    }

    pub(crate) async fn checkpoint_line(
        &self,
        line: &Arc<Line>,
        retention: Retention,
        report: &mut CheckpointReport,
    ) -> Result<()> {
        // On a full disk it first deletes what it can, and then sees whether that has left room to compact.
        let mut done = self.checkpoint_once(line, retention, Compacting::All, report).await;
        if done.as_ref().is_err_and(Error::is_full_disk) {
            let freed = self.checkpoint_once(line, retention, Compacting::None, report).await?;
            done = self.checkpoint_once(line, retention, Compacting::All, report).await;
            done = done.or_else(|error| if error.is_full_disk() { Ok(freed) } else { Err(error) });
        }
        let Done { collected, kept } = done?;
        (report.files_kept, report.bytes_kept) =
            (report.files_kept + collected.files_kept, report.bytes_kept + collected.bytes_kept);
        report.kept.extend(Vec::from_iter(kept.into_iter().filter(|reason| !report.kept.contains(reason))));
        Ok(())
    }

    async fn checkpoint_once(
        &self,
        line: &Arc<Line>,
        retention: Retention,
        compacting: Compacting,
        report: &mut CheckpointReport,
    ) -> Result<Done> {
        let mut contention = self.settings.retry.begin();
        loop {
            match Box::pin(self.try_checkpoint(line, retention, compacting, report)).await {
                Ok(done) => return Ok(done),
                Err(error) => contention.outwait(error.within(line.name())).await?,
            }
        }
    }

    async fn try_checkpoint(
        &self,
        line: &Arc<Line>,
        retention: Retention,
        compacting: Compacting,
        report: &mut CheckpointReport,
    ) -> Result<Done> {
        let (engine, queued, mut contention) = (&self.engine, line.enqueue().await?, self.settings.retry.begin());
        let (mut upkeep, mut kept) = self.prepare_checkpoint(line, retention).await?;
        if compacting == Compacting::All {
            upkeep.compact(engine, upkeep.loose()).await?;
        } else {
            kept.push(format!("the files of {} as they are, since the disk has no room to compact them", line.pond));
        }
        let tended = loop {
            let commit = async {
                line.give_way(&None, self.settings.retry.timeout).await?;
                engine.storage.with_reserve(|| upkeep.commit(engine, line)).await
            };
            let error = match commit.await {
                Ok(tended) => break Ok(tended),
                Err(error) => error,
            };
            if let Err(error) = contention.outwait(error).await {
                break Err(error);
            }
        };
        upkeep.drafts.discard().await;
        let tended = tended?;
        if tended.is_committed && compacting == Compacting::All {
            line.summarise().await?;
        }
        drop(queued);
        report.files_compacted += tended.files_compacted;
        report.snapshots_expired += tended.snapshots_expired;

        let state = line.latest().await?;
        let now = state.now((engine.clock)());
        let since = retention.grace().map(|grace| before(now, grace));
        let ripe = since.map_or(state.wiped, |since| state.ripe(since));
        let collected = line.collect(ripe, since).await?;
        report.files_deleted += collected.files + Standing::forget_expired(line, retention, now).await?;
        report.bytes_deleted += collected.bytes;
        kept.extend(reasons(retention, &state, ripe).into_iter().filter(|_| collected.files_kept > 0));
        Ok(Done { collected, kept })
    }

    /// With why it expires less than the span allows.
    async fn prepare_checkpoint(&self, line: &Line, retention: Retention) -> Result<(Upkeep, Vec<String>)> {
        let state = line.latest().await?;
        let (now, mut upkeep, mut kept) = (state.now((self.engine.clock)()), Upkeep::new(&self.engine, &state), Vec::new());
        if let Some(history) = retention.history() {
            upkeep.earliest = line.record_at(&state, state.sequence, before(now, history), now).await?;
            upkeep.keeps_none = upkeep.earliest >= state.written;
        }
        let may_expire = upkeep.earliest > state.earliest || upkeep.keeps_none;
        if may_expire
            && retention.expire_older_than.is_none()
            && let Some(Unread { since, reader }) = self.unread(line, &state).await?
            && since < upkeep.earliest
        {
            (upkeep.earliest, upkeep.keeps_none) = (since, false);
            kept.push(format!(
                "the changes of {} that {reader} has yet to read; run that, or give --expire-older-than to expire them even so",
                line.pond
            ));
        }
        upkeep.ripe = retention.grace().map_or(state.earliest, |grace| state.ripe(before(now, grace)));
        if let Some(grace) = retention.grace() {
            let stalled_since = before(Utc::now(), grace.max(LONGEST_PAUSE));
            upkeep.is_forced = state.written > state.checkpointed
                || state.lacks_expiry(now)
                || line.has_stalled_run(&state, stalled_since).await?;
        }
        Ok((upkeep, kept))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Compacting {
    All,
    None,
}

struct Done {
    collected: Collected,
    kept: Vec<String>,
}

/// Why a line has files that none of its tables has.
fn reasons(retention: Retention, state: &State, ripe: u64) -> Vec<String> {
    let span = |span: Option<Duration>| span.map_or("ever".to_owned(), |span| humantime::format_duration(span).to_string());
    let has_history = state.earliest < state.sequence && retention.history() != Some(Duration::ZERO);
    let history = format!("earlier snapshots, for {}; a shorter --expire-older-than expires them", span(retention.history()));
    let grace = format!("what has expired, for {}; a shorter --delete-older-than deletes it", span(retention.grace()));
    let has_grace = (has_history || ripe < state.earliest) && retention.grace() != Some(Duration::ZERO);
    has_history.then_some(history).into_iter().chain(has_grace.then_some(grace)).collect()
}
