//! Backing a catchment up beside its writers.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

use super::Runner;
use crate::error::{Result, fail};
use crate::storage::{Backup, Pool, Storage, Store, Stores, outside_url, store_at};

/// What a [`backup`](crate::Catchment::backup) copied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackupReport {
    /// For each major version of each pond, named as in `sales_v1`: the number of the last run that the copy holds.
    pub runs: BTreeMap<String, u64>,
    /// How many files were copied, apart from Delta logs. A file that the copy already had is skipped.
    pub files: u64,
    /// The total size of the copied files.
    pub bytes: u64,
}

impl fmt::Display for BackupReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "copied {} files ({} bytes)", self.files, self.bytes)?;
        self.runs.iter().try_for_each(|(line, run)| write!(formatter, "\n{line} is as of run {run}"))
    }
}

pub(super) async fn backup(runner: &Runner, destination: &Path) -> Result<BackupReport> {
    let here = Path::new(".");
    let own = outside_url(runner.engine.storage.root().as_ref(), here);
    if own.is_ok_and(|own| outside_url(destination, here).is_ok_and(|other| format!("{other}/").starts_with(&own))) {
        fail!(Plan, "a backup cannot go inside the folder that it copies");
    }
    backup_to(runner, store_at(destination).await?).await
}

pub(crate) fn backup_to(runner: &Runner, data: Arc<dyn Store>) -> BoxFuture<'_, Result<BackupReport>> {
    const CACHE_BYTES: usize = 16 << 20;
    Box::pin(async move {
        let (stores, mut contention) = (Stores { data, catalog: None, read_only: false }, runner.retry.begin());
        stores.check(false).await?;
        let (copy, mut report) = (Storage::new(stores, Pool::caching(4 * CACHE_BYTES, CACHE_BYTES)), BackupReport::default());
        loop {
            let backup = Backup::new(&runner.engine.storage, copy.clone());
            let outcome = backup.take().await;
            (report.files, report.bytes) = (report.files + backup.files.get(), report.bytes + backup.bytes.get());
            match outcome {
                Ok(runs) => return Ok(BackupReport { runs: runs.into_iter().collect(), ..report }),
                Err(error) => contention.outwait(error).await?,
            }
        }
    })
}
