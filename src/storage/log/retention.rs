//! How long a checkpoint lets things be. It is kept in the catalog, so its fields are part of the format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::document::encode;
use crate::error::Result;
use crate::storage::io::Storage;

const PATH: &str = "_retention.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retention {
    pub(crate) expire_older_than: Option<Duration>,
    pub(crate) delete_older_than: Option<Duration>,
}

impl Storage {
    /// The stored retention, after replacing the parts of it that are given.
    pub(crate) async fn retention(&self, given: Retention) -> Result<Retention> {
        let stored = self.read_document::<Retention>(PATH).await?.unwrap_or_default();
        let retention = Retention {
            expire_older_than: given.expire_older_than.or(stored.expire_older_than),
            delete_older_than: given.delete_older_than.or(stored.delete_older_than),
        };
        if retention != stored {
            self.catalog.replace(PATH, encode(&retention)?).await?;
        }
        Ok(retention)
    }
}
