//! Compacting every table, and letting go of what is old.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

use super::Catchment;
use super::standing::Standing;
use crate::error::{Result, fail};
use crate::storage::{Line, Retention};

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
}

impl fmt::Display for CheckpointReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files_compacted, snapshots_expired, files_deleted, bytes_deleted } = self;
        write!(formatter, "compacted {files_compacted} files, expired {snapshots_expired} snapshots, ")?;
        write!(formatter, "deleted {files_deleted} files ({bytes_deleted} bytes)")
    }
}

impl Catchment {
    /// Compacts every table fully, expires the snapshots that [`expire_older_than`](crate::CatchmentBuilder::expire_older_than)
    /// lets go, and deletes the files that [`delete_older_than`](crate::CatchmentBuilder::delete_older_than) does. With
    /// neither set, it deletes nothing.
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
    /// `plan` if the catchment is read-only; otherwise as a [`transaction`](Self::transaction). What it had done by then stands.
    pub async fn checkpoint(&self) -> Result<CheckpointReport> {
        self.checkpoint_with(self.settings.retention).await
    }

    pub(crate) fn checkpoint_with(&self, given: Retention) -> BoxFuture<'_, Result<CheckpointReport>> {
        Box::pin(async move {
            if self.engine.storage.read_only {
                fail!(Plan, "the catchment was opened as read-only");
            }
            let (retention, mut report) = (self.engine.storage.retention(given).await?, CheckpointReport::default());
            for pond in self.engine.catalog.ponds().await? {
                for line in self.engine.catalog.lines(&pond).await?.0 {
                    self.checkpoint_line(&line, retention, &mut report).await?;
                }
            }
            Ok(report)
        })
    }

    pub(crate) async fn checkpoint_line(
        &self,
        line: &Arc<Line>,
        retention: Retention,
        report: &mut CheckpointReport,
    ) -> Result<()> {
        let mut contention = self.settings.retry.begin();
        while let Err(error) = Box::pin(self.try_checkpoint(line, retention, report)).await {
            contention.outwait(error.within(line.name())).await?;
        }
        Ok(())
    }

    async fn try_checkpoint(&self, line: &Arc<Line>, retention: Retention, report: &mut CheckpointReport) -> Result<()> {
        let (turn, mut contention) = (line.queue.lock().await, self.settings.retry.begin());
        let upkeep = self.engine.prepare_upkeep(line, retention).await?;
        let kept = loop {
            match self.engine.commit_upkeep(line, &upkeep).await {
                Ok(kept) => break kept,
                Err(error) => contention.outwait(error).await?,
            }
        };
        drop(turn);
        report.files_compacted += kept.files_compacted;
        report.snapshots_expired += kept.snapshots_expired;

        let (Some(unused), state) = (retention.delete_older_than, line.latest().await?) else { return Ok(()) };
        let collected = line.collect(self.engine.ago(&state, unused)).await?;
        report.files_deleted += collected.files;
        report.bytes_deleted += collected.bytes;
        if let Some(expired) = retention.expire_older_than {
            let limit = self.engine.ago(&state, expired.saturating_add(unused));
            report.files_deleted += line.delete_notes(|note: Standing| note.time() <= Some(limit)).await?;
        }
        Ok(())
    }
}
