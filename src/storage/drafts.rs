//! Drafts: files that a run has written and no record lists yet. They are deleted unless they are handed to a commit.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::Storage;
use crate::error::{Result, error};
use crate::task::{Background, spawned};

pub(crate) struct Drafts {
    storage: Arc<Storage>,
    files: Mutex<DraftList>,
    writes: Background,
    deletes: Background,
}

#[derive(Default)]
pub(crate) struct DraftList {
    pub(crate) paths: Vec<String>,
    /// The folders of hidden tables that this run created, which no other run can be using.
    folders: Vec<String>,
    is_closed: bool,
}

impl Drafts {
    pub(crate) fn new(storage: &Arc<Storage>) -> Arc<Self> {
        let (files, writes, deletes) = Default::default();
        Arc::new(Self { storage: storage.clone(), files, writes, deletes })
    }

    /// Fails once the drafts are closed, which stops any task that outlives its run.
    pub(super) async fn write(&self, path: String, bytes: Bytes) -> Result<()> {
        let written = {
            let (mut files, store) = (self.files.lock(), self.storage.store.clone());
            if files.is_closed {
                return Err(error!(Plan, "its run has ended"));
            }
            files.paths.push(path.clone());
            spawned(self.writes.counting(async move { store.write(&path, bytes).await }))
        };
        written.await
    }

    pub(super) fn add_folder(&self, folder: &str) {
        self.files.lock().folders.push(folder.to_owned());
    }

    /// Closes the drafts to further writes, and hands their files to the caller.
    pub(crate) fn take(&self) -> DraftList {
        std::mem::replace(&mut *self.files.lock(), DraftList { is_closed: true, ..DraftList::default() })
    }

    pub(crate) fn add(&self, DraftList { paths, folders, .. }: DraftList) {
        let mut files = self.files.lock();
        files.paths.extend(paths);
        files.folders.extend(folders);
    }

    /// Deletes the files, and waits for that. Any that cannot be deleted are left for the pond's upkeep.
    pub(crate) async fn discard(self: &Arc<Self>) {
        self.abandon();
        self.deletes.ended().await;
    }

    /// As [`discard`](Self::discard), for a caller that cannot wait.
    pub(crate) fn abandon(self: &Arc<Self>) {
        let (DraftList { paths, folders, .. }, drafts) = (self.take(), self.clone());
        if paths.is_empty() || self.storage.read_only {
            return;
        }
        self.storage.chores.start(self.deletes.counting(async move {
            drafts.writes.ended().await;
            let store = &drafts.storage.store;
            if let Err(error) = async { store.delete(paths).await.and(store.prune(folders).await) }.await {
                tracing::warn!(%error, "the files of a run that was not published are left behind");
            }
        }));
    }
}
