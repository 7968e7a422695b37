//! Empties a line, and deletes its files. Its log stays, so that no number or folder is used twice.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::commit::Outcome;
use super::line::Line;
use super::record::Record;
use crate::error::Result;
use crate::storage::store::object_path;

impl Line {
    pub(crate) async fn wipe(self: &Arc<Self>, now: DateTime<Utc>) -> Result<()> {
        let (objects, folder) = (self.storage.store.objects(), object_path(&self.folder)?);
        let logs = [folder.clone().join("_runs"), folder.clone().join("_journal")];
        // A file that is listed before the record is committed belongs to a run that can no longer be.
        let doomed = loop {
            let state = self.latest().await?;
            self.install().await?;
            let mut files: Vec<_> = objects.list(Some(&folder)).map_ok(|file| file.location).try_collect().await?;
            files.retain(|file| !logs.iter().any(|log| file.prefix_matches(log)));
            if self.commit(Record::wiping(&state, now), vec![]).await? == Outcome::Committed {
                break files.into_iter().map(String::from).collect::<Vec<_>>();
            }
        };
        // Below a summary, nobody puts a missing Delta log entry back.
        self.summarise().await?;
        let head = self.latest().await?;
        self.delete(doomed, &head.retired, &head).await
    }
}
