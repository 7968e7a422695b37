//! Backing a catchment up beside its writers.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

use super::Catchment;
use crate::error::{Result, fail};
use crate::storage::{Backup, Homes, Storage, Store, outside_url, store_at};

/// What a [`backup`](Catchment::backup) copied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackupReport {
    /// For each major of each pond, named as in `sales_v1`: the number of the last run that the copy holds.
    pub runs: BTreeMap<String, u64>,
    /// Those that the copy did not have yet, apart from its Delta logs.
    pub files: u64,
    /// Of those files.
    pub bytes: u64,
}

impl fmt::Display for BackupReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "copied {} files ({} bytes)", self.files, self.bytes)?;
        self.runs.iter().try_for_each(|(line, run)| write!(formatter, "\n{line} is as of run {run}"))
    }
}

impl Catchment {
    /// Copies the catchment to a folder or an S3 prefix, with its history, and verifies each file on the way. It is safe beside
    /// writers, and no view in the copy is ahead of its sources.
    ///
    /// The copy is a catchment, with its catalog in the same place. Another backup to it copies only what is new, and deletes what
    /// has expired.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.sale AS SELECT 1 AS id").await?;
    /// catchment.backup(folder.path()).await?;
    /// assert_eq!(millpond::Catchment::open(folder.path()).await?.tables().await?.len(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `plan` if the destination is inside the catchment, or has runs that the catchment lacks; `corrupt` if a file is damaged.
    pub async fn backup(&self, destination: impl AsRef<Path>) -> Result<BackupReport> {
        let (destination, here) = (destination.as_ref(), Path::new("."));
        let own = outside_url(self.engine.storage.root().as_ref(), here);
        if own.is_ok_and(|own| outside_url(destination, here).is_ok_and(|other| format!("{other}/").starts_with(&own))) {
            fail!(Plan, "a backup has to be outside its catchment");
        }
        self.backup_to(store_at(destination).await?).await
    }

    pub(crate) fn backup_to(&self, data: Arc<dyn Store>) -> BoxFuture<'_, Result<BackupReport>> {
        const CACHE_BYTES: usize = 16 << 20;
        Box::pin(async move {
            let (homes, mut contention) = (Homes { data, catalog: None, read_only: false }, self.settings.retry.begin());
            homes.check(false).await?;
            let (copy, mut report) = (Storage::new(homes, CACHE_BYTES, CACHE_BYTES), BackupReport::default());
            loop {
                let backup = Backup::new(&self.engine.storage, copy.clone());
                let outcome = backup.take().await;
                (report.files, report.bytes) = (report.files + backup.files.get(), report.bytes + backup.bytes.get());
                match outcome {
                    Ok(runs) => return Ok(BackupReport { runs: runs.into_iter().collect(), ..report }),
                    Err(error) => contention.outwait(error).await?,
                }
            }
        })
    }
}
