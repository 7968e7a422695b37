//! Opening a catchment.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::CatchmentBuilder;
use super::config::Settings;
use super::deploy::Deployed;
use super::history::Subscribers;
use crate::error::Result;
use crate::run::Engine;
use crate::storage::Outside;

/// A pond's name, and one of its major versions.
type Major = (String, u64);

/// A folder or a bucket's prefix that holds ponds: the database. It is cheap to clone, and clones share their caches.
///
/// Any number of threads and processes may use one catchment at once. Readers see whole runs and never wait, and a run
/// that has returned is on disk.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let catchment = Catchment::open(folder.path().join("lake")).await?;
/// catchment.transaction("shop", |pond| async move {
///     pond.write_table("product", pond.sql("SELECT 1 AS id, 'tea' AS name").await?).await?;
///     Ok(())
/// }).await?;
/// assert_eq!(catchment.query("SELECT name FROM shop.product").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Catchment {
    pub(crate) engine: Arc<Engine>,
    pub(super) settings: Settings,
    /// The ponds whose code this program holds.
    pub(super) deployed: Arc<Mutex<HashMap<Major, Arc<Deployed>>>>,
    /// By URL.
    pub(super) outside: Arc<Mutex<HashMap<String, Arc<Outside>>>>,
    pub(super) subscribers: Arc<Subscribers>,
}

impl Catchment {
    /// Opens a local folder, which it creates if need be, or `s3://bucket/prefix`.
    ///
    /// S3's keys, region and endpoint come from the usual `AWS_` environment variables.
    ///
    /// # Errors
    ///
    /// `storage` if it cannot be reached; `plan` for any other kind of URL, for a store without conditional puts, or if its
    /// [catalog](CatchmentBuilder::catalog) is elsewhere.
    pub async fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(root).await
    }

    /// An empty catchment that lasts as long as it and its clones do.
    pub fn in_memory() -> Self {
        Self::builder().in_memory()
    }

    /// Opens a catchment with other settings, such as a memory limit, a retention, or a store or a catalog of your own.
    pub fn builder() -> CatchmentBuilder {
        CatchmentBuilder::default()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn progress(&self) -> &Arc<crate::storage::Progress> {
        &self.engine.storage.progress
    }
}

impl fmt::Debug for Catchment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Catchment").field("root", &self.engine.storage.root()).finish_non_exhaustive()
    }
}
