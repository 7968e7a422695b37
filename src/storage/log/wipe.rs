//! Empties a line, and deletes its files. Its records stay, blank, so that no number or folder is used twice.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::commit::Outcome;
use super::line::Line;
use super::record::Record;
use super::release::Garbage;
use crate::error::Result;
use crate::storage::store::object_path;

impl Line {
    pub(crate) async fn wipe(self: &Arc<Self>, now: DateTime<Utc>) -> Result<()> {
        let (objects, folder) = (self.storage.store.objects(), object_path(&self.folder)?);
        let logs = [folder.clone().join("_runs"), folder.clone().join("_journal")];
        // A file that is listed before the record is committed belongs to a run that can no longer be.
        let (doomed, wiped) = loop {
            let state = self.latest().await?;
            self.install().await?;
            let mut files: Vec<_> = objects.list(Some(&folder)).map_ok(|file| file.location).try_collect().await?;
            files.retain(|file| !logs.iter().any(|log| file.prefix_matches(log)));
            if self.storage.with_reserve(|| self.commit(Record::wiping(&state, now), vec![])).await? == Outcome::Committed {
                break (files.into_iter().map(String::from).collect(), state.sequence + 1);
            }
        };
        self.delete_garbage(&*self.state_at(wiped).await?, Garbage { files: doomed, ..Garbage::default() }).await.map(drop)
    }
}
