//! A checkpoint: compacts every table, expires old snapshots, and deletes the files that nothing needs.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::future::BoxFuture;
use serde::Serialize;

use super::compaction::UpkeepPlan;
use super::{JournalNote, Unread, Upkeep, before};
use crate::error::{Error, Result, fail, or_damage};
use crate::storage::{Collected, Line, Retention, Snapshot};

/// A run that writes no file for this long, or for the grace period if longer, counts as crashed. If still alive, it runs again.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a [`checkpoint`](crate::Catchment::checkpoint) did, over all ponds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// The data files that it replaced.
    pub files_compacted: u64,
    /// How many snapshots it expired, which can no longer be read.
    pub snapshots_expired: u64,
    /// How many files it deleted, of tables, objects and logs.
    pub files_deleted: u64,
    /// The total size of the deleted files of tables and objects.
    pub bytes_deleted: u64,
    /// How many data files no table uses any more, but are kept for the history or for its readers.
    pub files_kept: u64,
    /// The total size of the kept files.
    pub bytes_kept: u64,
    /// Why files were kept, each reason with the flag that would free them.
    pub kept: Vec<String>,
}

impl fmt::Display for CheckpointReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files_compacted, snapshots_expired, files_deleted, bytes_deleted, files_kept, bytes_kept, kept } = self;
        write!(formatter, "compacted {files_compacted} files, expired {snapshots_expired} snapshots, ")?;
        write!(formatter, "deleted {files_deleted} files ({bytes_deleted} bytes)")?;
        if !kept.is_empty() {
            write!(formatter, "\nkept {files_kept} files ({bytes_kept} bytes) that no table uses any more:")?;
        }
        kept.iter().try_for_each(|reason| write!(formatter, "\n  {reason}"))
    }
}

impl Upkeep {
    pub(super) fn checkpoint(&self, given: Retention) -> BoxFuture<'_, Result<CheckpointReport>> {
        Box::pin(async move {
            if self.engine.storage.read_only {
                fail!(Plan, "the catchment was opened as read-only");
            }
            let (storage, catalog) = (&self.engine.storage, &self.engine.catalog);
            let (retention, mut report, mut damage) = (self.retention(given).await?, CheckpointReport::default(), None);
            for pond in catalog.folders().await? {
                let of_pond = async {
                    for line in catalog.all_lines(&pond).await? {
                        self.checkpoint_line(&line, retention, &mut report).await?;
                    }
                    Result::<_>::Ok(())
                };
                damage = damage.or(or_damage(of_pond.await)?.err());
            }
            storage.fill_reserve().await;
            damage.map_or(Ok(report), Err)
        })
    }

    #[tracing::instrument(name = "checkpoint", skip_all, fields(pond = line.pond))]
    pub(crate) async fn checkpoint_line(
        &self,
        line: &Arc<Line>,
        retention: Retention,
        report: &mut CheckpointReport,
    ) -> Result<()> {
        // On a full disk, first delete what can be deleted, and then try again to compact.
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
        let mut contention = self.retry.begin();
        loop {
            match Box::pin(self.try_checkpoint(line, retention, compacting, report)).await {
                Err(error) => contention.outwait(error.within(line.name())).await?,
                done => return done,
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
        let (engine, queued) = (&self.engine, line.enqueue().await?);
        let (mut plan, mut kept) = self.prepare_checkpoint(line, retention).await?;
        if compacting == Compacting::All {
            plan.compact(engine, plan.loose()).await?;
        } else {
            kept.push(format!("the files of {} as they are, since the disk has no room to compact them", line.pond));
        }
        let commit = || async {
            line.give_way(&None, self.retry.timeout).await?;
            engine.storage.with_reserve(|| plan.commit(engine, line)).await
        };
        let tended = self.retry.persist(commit).await;
        plan.drafts.discard().await;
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
        report.files_deleted += collected.files + JournalNote::forget_expired(line, retention, now).await?;
        let indexes = self.collect_indexes(line).await?;
        report.files_deleted += indexes.files;
        report.bytes_deleted += collected.bytes + indexes.bytes;
        kept.extend(reasons(retention, &state, ripe).into_iter().filter(|_| collected.files_kept > 0));
        Ok(Done { collected, kept })
    }

    /// Also returns the reasons why the plan expires fewer snapshots than the retention allows.
    async fn prepare_checkpoint(&self, line: &Line, retention: Retention) -> Result<(UpkeepPlan, Vec<String>)> {
        let state = line.latest().await?;
        let (now, mut plan, mut kept) = (state.now((self.engine.clock)()), UpkeepPlan::new(&self.engine, &state), Vec::new());
        if let Some(history) = retention.history() {
            plan.earliest = line.record_at(&state, state.sequence, before(now, history), now).await?;
            plan.keeps_none = plan.earliest >= state.written;
        }
        let may_expire = plan.earliest > state.earliest || plan.keeps_none;
        if may_expire
            && retention.expire_older_than.is_none()
            && let Some(Unread { since, reader }) = self.unread(line, &state).await?
            && since < plan.earliest
        {
            (plan.earliest, plan.keeps_none) = (since, false);
            kept.push(format!(
                "the changes to {} that {reader} has not read yet; refresh it, or pass --expire-older-than to expire them anyway",
                line.pond
            ));
        }
        plan.ripe = retention.grace().map_or(state.earliest, |grace| state.ripe(before(now, grace)));
        if let Some(grace) = retention.grace() {
            let stalled_since = before(Utc::now(), grace.max(LONGEST_PAUSE));
            plan.is_forced = state.written > state.checkpointed
                || state.lacks_expiry(now)
                || line.has_stalled_run(&state, stalled_since).await?;
        }
        Ok((plan, kept))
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

/// Why a line keeps files that none of its tables uses.
fn reasons(retention: Retention, state: &Snapshot, ripe: u64) -> Vec<String> {
    let span = |span: Option<Duration>| span.map_or("ever".to_owned(), |span| humantime::format_duration(span).to_string());
    let has_history = state.earliest < state.sequence && retention.history() != Some(Duration::ZERO);
    let history = format!("earlier snapshots, for {}; a shorter --expire-older-than expires them", span(retention.history()));
    let grace = format!("what has expired, for {}; a shorter --delete-older-than deletes it", span(retention.grace()));
    let has_grace = (has_history || ripe < state.earliest) && retention.grace() != Some(Duration::ZERO);
    has_history.then_some(history).into_iter().chain(has_grace.then_some(grace)).collect()
}
