//! How long a catchment keeps its history, and the disk space that it reserves so that it can delete on a full disk.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::encode;
use crate::error::Result;
use crate::storage::Storage;
use crate::storage::store::{DocumentStore, Durability, holds_a_log};

pub(super) const PATH: &str = "_retention.json";
/// Nothing is deleted before a record says so. On a full disk, this file makes way for that record.
const RESERVE: &str = "_reserve";
const RESERVE_BYTES: usize = 256 << 10;
const HISTORY: Duration = Duration::from_hours(7 * 24);
const GRACE: Duration = Duration::from_hours(24);

/// Stored in the catalog, so its fields are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retention {
    pub(crate) expire_older_than: Option<Duration>,
    pub(crate) delete_older_than: Option<Duration>,
    /// Whether a span that was never set takes its default. In a catchment that format 1 made, such a span is endless.
    #[serde(default)]
    has_defaults: bool,
}

impl Retention {
    pub(crate) fn given(expire_older_than: Option<Duration>, delete_older_than: Option<Duration>) -> Self {
        Self { expire_older_than, delete_older_than, has_defaults: false }
    }

    /// For how long a snapshot can be read after another has replaced it. `None` is for ever.
    pub(crate) fn history(&self) -> Option<Duration> {
        self.expire_older_than.or(self.has_defaults.then_some(HISTORY)).filter(|span| *span != Duration::MAX)
    }

    /// For how long an expired snapshot's files are kept. `None` is for ever.
    pub(crate) fn grace(&self) -> Option<Duration> {
        self.delete_older_than.or(self.has_defaults.then_some(GRACE)).filter(|span| *span != Duration::MAX)
    }
}

impl Storage {
    /// Gives an empty catchment the default retention and its reserve. Call it before any pond's first record or deployment.
    pub(super) async fn found(&self) -> Result<()> {
        if self.catalog.read(PATH).await?.is_none() && !holds_a_log(&*self.catalog).await? {
            let defaults = Retention { has_defaults: true, ..Retention::default() };
            self.catalog.create(PATH, encode(&defaults)?, Durability::After(vec![])).await?;
            self.fill_reserve().await;
        }
        Ok(())
    }

    /// The stored retention, after replacing the parts of it that are given.
    pub(crate) async fn retention(&self, given: Retention) -> Result<Retention> {
        if given != Retention::default() {
            self.found().await?;
        }
        let stored = self.read_document::<Retention>(PATH).await?.unwrap_or_default();
        let retention = Retention {
            expire_older_than: given.expire_older_than.or(stored.expire_older_than),
            delete_older_than: given.delete_older_than.or(stored.delete_older_than),
            ..stored
        };
        if retention != stored {
            self.with_reserve(|| async { self.catalog.replace(PATH, encode(&retention)?).await }).await?;
        }
        Ok(retention)
    }

    /// The local stores, which can fill up.
    fn disks(&self) -> Vec<&dyn DocumentStore> {
        let places = [&*self.catalog].into_iter().chain(self.is_apart.then_some(&*self.store as &dyn DocumentStore));
        places.filter(|place| !place.is_remote()).collect()
    }

    /// Runs `work`. If that finds the disk full, deletes the reserve file and runs it once more.
    pub(crate) async fn with_reserve<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        match work().await {
            Err(error) if error.is_full_disk() => {
                for disk in self.disks() {
                    disk.delete(vec![RESERVE.to_owned()]).await?;
                }
                work().await
            }
            outcome => outcome,
        }
    }

    /// Creates the reserve file where it is missing, if there is room.
    pub(crate) async fn fill_reserve(&self) {
        for disk in self.disks() {
            if let Ok(None) = disk.read(RESERVE).await {
                // A file system that compresses would keep zeros in no room at all.
                let mut noise = vec![0; RESERVE_BYTES];
                blake3::Hasher::new().finalize_xof().fill(&mut noise);
                disk.create(RESERVE, noise.into(), Durability::None).await.ok();
            }
        }
    }
}
