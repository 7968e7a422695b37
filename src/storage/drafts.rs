//! Drafts: files that a run has written and no record lists yet. They are deleted unless they are handed to a commit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use parking_lot::Mutex;

use super::{Storage, Table, is_large};
use crate::error::{Result, error};
use crate::task::{Background, spawned};
use crate::telemetry;

pub(crate) struct Drafts {
    storage: Arc<Storage>,
    files: Mutex<DraftList>,
    /// The bytes of the rows that have been held back from files.
    held: AtomicUsize,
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

/// The drafts that are still on their way to the store, or have failed to arrive, by path.
#[derive(Default)]
pub(super) struct Unwritten(Mutex<HashMap<String, Shared<BoxFuture<'static, Result<()>>>>>);

impl Unwritten {
    /// Waits until the file is in the store, if it is on its way.
    pub(super) async fn wait_for(&self, path: &str) -> Result<()> {
        let write = self.0.lock().get(path).cloned();
        OptionFuture::from(write).await.unwrap_or(Ok(()))
    }

    pub(super) async fn wait_for_all(&self, paths: Vec<String>) -> Result<()> {
        for path in paths {
            self.wait_for(&path).await?;
        }
        Ok(())
    }
}

impl Storage {
    /// Waits until another process could read the table's files.
    pub(crate) async fn flush(&self, table: &Table) -> Result<()> {
        self.unwritten.wait_for_all(table.paths().collect()).await
    }
}

impl Drafts {
    pub(crate) fn new(storage: &Arc<Storage>) -> Arc<Self> {
        let (files, held, writes, deletes) = Default::default();
        Arc::new(Self { storage: storage.clone(), files, held, writes, deletes })
    }

    /// Whether this many more bytes may be held in memory, which nothing reserves.
    pub(super) fn has_room_to_hold(&self, bytes: usize) -> bool {
        self.held.fetch_add(bytes, Ordering::Relaxed) + bytes <= self.storage.pool.piece_bytes() / 16
    }

    /// Fails once the drafts are closed, which stops any task that outlives its run.
    pub(super) async fn write(&self, path: String, bytes: Bytes) -> Result<()> {
        self.start(path, bytes)?.await
    }

    /// As `write`, but a run does not wait for a small file to reach a remote store. Whoever reads or commits the file waits.
    pub(super) async fn write_behind(&self, path: String, bytes: Bytes) -> Result<()> {
        const AT_ONCE: usize = 64;
        if !self.storage.is_remote() || is_large(bytes.len() as u64) || self.storage.unwritten.0.lock().len() >= AT_ONCE {
            return self.write(path, bytes).await;
        }
        self.write_soon(path, bytes)
    }

    /// Starts to write a small file, and leaves the waiting to whoever reads or commits it.
    pub(super) fn write_soon(&self, path: String, bytes: Bytes) -> Result<()> {
        let Storage { unwritten, chores, .. } = &*self.storage;
        let (write, unwritten) = (self.start(path.clone(), bytes)?.boxed().shared(), unwritten.clone());
        unwritten.0.lock().insert(path.clone(), write.clone());
        chores.start(async move {
            if write.await.is_ok() {
                unwritten.0.lock().remove(&path);
            }
        });
        Ok(())
    }

    fn start(&self, path: String, bytes: Bytes) -> Result<impl Future<Output = Result<()>> + use<>> {
        let (mut files, store) = (self.files.lock(), self.storage.store.clone());
        if files.is_closed {
            return Err(error!(Plan, "its run has ended"));
        }
        files.paths.push(path.clone());
        telemetry::wrote(bytes.len());
        Ok(spawned(self.writes.counting(async move { store.write(&path, bytes).await })))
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

    /// Closes the drafts, and gives others that have their files.
    pub(crate) fn handed_over(&self) -> Arc<Self> {
        let (files, (held, deletes)) = (DraftList { is_closed: false, ..self.take() }.into(), Default::default());
        Arc::new(Self { storage: self.storage.clone(), files, held, writes: self.writes.clone(), deletes })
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
            let Storage { store, unwritten, .. } = &*drafts.storage;
            for path in &paths {
                unwritten.wait_for(path).await.ok();
                unwritten.0.lock().remove(path);
            }
            if let Err(error) = async { store.delete(paths).await.and(store.prune(folders).await) }.await {
                tracing::warn!(%error, "the files of a run that was not published are left behind");
            }
        }));
    }
}
