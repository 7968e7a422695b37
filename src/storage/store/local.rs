//! A local folder. `object_store` never calls fsync, so the writing is done here.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::io::{self};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;
use uuid::Uuid;

use super::disk::{Disk, SystemDisk};
use super::interface::Identity;
use super::{DocumentStore, Durability, Store};
use crate::error::{Error, Result, fail};
use crate::task::blocking;

/// Syncs that are in flight together share the file system's journal commit.
const SYNCS_AT_ONCE: usize = 16;
/// A file of at least this size is synced while the next is encoded, so that the commit need not wait for it.
const SYNCED_EARLY: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Local {
    root: PathBuf,
    identity: Identity,
    disk: Arc<dyn Disk>,
    objects: Arc<dyn ObjectStore>,
    /// Folders whose entries in their parents are known to be durable.
    anchored: Mutex<HashSet<PathBuf>>,
}

impl Local {
    /// Opens a folder, and creates it if it is missing, unless `read_only`.
    pub(crate) async fn open(root: PathBuf, read_only: bool) -> Result<Self> {
        blocking(move || {
            if read_only && !root.try_exists().map_err(at(&root))? {
                fail!(Missing, "there is no folder {}", root.display());
            }
            let created: Vec<_> =
                root.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists()).collect();
            SystemDisk.create_folder(&root).map_err(at(&root))?;
            for folder in created {
                sync(&SystemDisk, &folder.join(".."))?;
            }
            let root = root.canonicalize().map_err(at(&root))?;
            let objects = Arc::new(LocalFileSystem::new_with_prefix(&root)?);
            let (folder, mut local) = (root.metadata().map_err(at(&root))?, Self::on(Arc::new(SystemDisk), objects, root));
            local.identity.born = folder.created().ok();
            #[cfg(unix)]
            local.identity.inode.replace(std::os::unix::fs::MetadataExt::ino(&folder));
            Ok(local)
        })
        .await
    }

    /// `objects` reads the files under `root` on that disk.
    pub(crate) fn on(disk: Arc<dyn Disk>, objects: Arc<dyn ObjectStore>, root: PathBuf) -> Self {
        let identity = Identity { location: root.join("").display().to_string(), ..Identity::default() };
        Self { root, identity, disk, objects, anchored: Mutex::default() }
    }

    fn with_disk<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&dyn Disk) -> Result<T> + Send + 'static,
    {
        let disk = self.disk.clone();
        blocking(move || work(&*disk))
    }

    /// Writes a hidden file beside `path`, which a link or a rename can then publish whole.
    async fn draft(&self, path: &Path, bytes: Bytes) -> Result<PathBuf> {
        let draft = draft_of(path);
        self.with_disk(move |disk| write(disk, &draft, &bytes).map(|()| draft)).await
    }

    /// Syncs a draft of `path` with the files that it needs, or else removes it.
    async fn sync_draft(&self, draft: &Path, path: &Path, needed: &[PathBuf]) -> Result<()> {
        let draft = draft.to_owned();
        let synced = self.sync_all(needed.iter().cloned().chain([draft.clone()]).collect(), needed, Some(path), sync).await;
        if synced.is_err() {
            self.with_disk(move |disk| Ok(disk.remove(&draft).ok())).await.ok();
        }
        synced
    }

    /// Syncs `files`, the folders that hold `named`, and any folder above those that may itself be new.
    async fn sync_all(
        &self,
        files: Vec<PathBuf>,
        named: &[PathBuf],
        new: Option<&Path>,
        sync: fn(&dyn Disk, &Path) -> Result<()>,
    ) -> Result<()> {
        let mut paths = BTreeSet::from_iter(named.iter().filter_map(|file| file.parent()).map(Path::to_owned));
        let folders = named.iter().map(PathBuf::as_path).chain(new).flat_map(|file| file.ancestors().skip(1));
        let loose: Vec<_> = {
            let anchored = self.anchored.lock();
            folders
                .filter(|folder| folder.starts_with(&self.root) && *folder != self.root && !anchored.contains(*folder))
                .collect()
        };
        paths.extend(loose.iter().filter_map(|folder| folder.parent()).map(Path::to_owned));
        // Starting a thread costs more than syncing a folder whose change has gone out with a file's, so folders queue behind.
        let files = BTreeSet::from_iter(files);
        let lanes = files.len().clamp(1, SYNCS_AT_ONCE);
        let queue = Vec::from_iter(files.iter().chain(paths.difference(&files)).cloned());
        let queue = Arc::new(Mutex::new(queue.into_iter()));
        let lane = |_| {
            let queue = queue.clone();
            self.with_disk(move |disk| std::iter::from_fn(|| queue.lock().next()).try_for_each(|path| sync(disk, &path)))
        };
        try_join_all(Vec::from_iter((0..lanes).map(lane))).await?;
        self.anchored.lock().extend(loose.into_iter().map(Path::to_owned));
        Ok(())
    }

    /// The names in a folder: of its subfolders if `are_folders`, and otherwise of its files.
    async fn entries(&self, folder: &str, are_folders: bool) -> Result<Vec<String>> {
        let folder = self.root.join(folder);
        let entries = self.with_disk(move |disk| if_found(disk.entries(&folder), &folder)).await?;
        Ok(entries.into_iter().flatten().filter(|(_, is_folder)| *is_folder == are_folders).map(|(name, _)| name).collect())
    }

    fn resolve(&self, paths: &[String]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.root.join(path)).collect()
    }
}

#[async_trait]
impl DocumentStore for Local {
    fn location(&self, path: &str) -> String {
        self.root.join(path).display().to_string()
    }

    fn identity(&self) -> Identity {
        self.identity.clone()
    }

    fn is_remote(&self) -> bool {
        false
    }

    /// At most one trip to another thread, where `object_store` makes two.
    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let path = self.root.join(path);
        match if_found(self.disk.read_at_hand(&path, None), &path)? {
            Some(None) => self.with_disk(move |disk| if_found(disk.read(&path).map(Bytes::from), &path)).await,
            read => Ok(read.flatten().and_then(|mut parts| parts.pop())),
        }
    }

    async fn folders(&self) -> Result<Vec<String>> {
        self.entries("", true).await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.entries(folder, false).await
    }

    async fn create(&self, path: &str, bytes: Bytes, durability: Durability) -> Result<bool> {
        let path = self.root.join(path);
        let Durability::After(needed) = durability else {
            let draft = draft_of(&path);
            return self.with_disk(move |disk| write(disk, &draft, &bytes).and_then(|()| link(disk, &draft, &path))).await;
        };
        let (draft, needed) = (self.draft(&path, bytes).await?, self.resolve(&needed));
        self.sync_draft(&draft, &path, &needed).await?;
        self.with_disk(move |disk| {
            let created = link(disk, &draft, &path)?;
            sync_folder_of(disk, &path).map(|()| created)
        })
        .await
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        let path = self.root.join(path);
        let draft = self.draft(&path, bytes).await?;
        self.sync_draft(&draft, &path, &[]).await?;
        self.with_disk(move |disk| disk.rename(&draft, &path).map_err(at(&path)).and_then(|()| sync_folder_of(disk, &path))).await
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let paths = self.resolve(&paths);
        self.with_disk(move |disk| paths.iter().try_for_each(|path| if_found(disk.remove(path), path).map(drop))).await
    }

    async fn sync(&self, paths: Vec<String>) -> Result<()> {
        let paths = self.resolve(&paths);
        self.sync_all(paths.clone(), &paths, None, |disk, path| if_found(disk.sync(path), path).map(drop)).await
    }
}

#[async_trait]
impl Store for Local {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn read_at_hand(&self, path: &str, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        self.disk.read_at_hand(&self.root.join(path), Some(ranges)).ok()?
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        let path = self.root.join(path);
        self.with_disk(move |disk| {
            write(disk, &path, &bytes)?;
            if bytes.len() < SYNCED_EARLY { Ok(()) } else { sync(disk, &path) }
        })
        .await
    }

    async fn prune(&self, folders: Vec<String>) -> Result<()> {
        let folders = self.resolve(&folders);
        self.with_disk(move |disk| {
            folders.iter().for_each(|folder| disk.prune(folder));
            Ok(())
        })
        .await
    }
}

fn if_found<T>(outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(at(path)),
    }
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.tmp", Uuid::new_v4()))
}

fn write(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> Result<()> {
    match (disk.write(path, bytes), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == NotFound => {
            disk.create_folder(folder).and_then(|()| disk.write(path, bytes))
        }
        (written, _) => written,
    }
    // A partial file would keep a full disk full.
    .inspect_err(|_| drop(disk.remove(path)))
    .map_err(at(path))
}

/// A hard link fails if the name is taken, which a rename would not.
fn link(disk: &dyn Disk, draft: &Path, path: &Path) -> Result<bool> {
    let linked = disk.link(draft, path);
    if let Err(error) = disk.remove(draft) {
        tracing::warn!(%error, draft = %draft.display(), "a temporary file is left behind");
    }
    match linked {
        Err(error) if error.kind() == AlreadyExists => Ok(false),
        linked => linked.map(|()| true).map_err(at(path)),
    }
}

fn sync(disk: &dyn Disk, path: &Path) -> Result<()> {
    disk.sync(path).map_err(at(path))
}

fn sync_folder_of(disk: &dyn Disk, path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |folder| sync(disk, folder))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |error| Error::from(error).within(path.display())
}
