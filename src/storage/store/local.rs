//! A local folder. `object_store` never calls fsync, so the writing is done here.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;
use uuid::Uuid;
use walkdir::WalkDir;

use super::{Documents, Durability, Store};
use crate::error::{Error, Result, fail};
use crate::task::blocking;

/// Syncs that are in flight together share the file system's journal commit.
const SYNCS_AT_ONCE: usize = 16;
/// A file of this many bytes goes to disk while the next is encoded, so that the commit need not wait for it.
const SYNCED_EARLY: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Local {
    root: PathBuf,
    objects: LocalFileSystem,
    /// Folders whose own entries are known to be durable.
    anchored: Mutex<HashSet<PathBuf>>,
}

impl Local {
    /// Opens a folder, creating it if need be and it may.
    pub(crate) async fn open(root: PathBuf, read_only: bool) -> Result<Self> {
        blocking(move || {
            if read_only && !root.try_exists().map_err(at(&root))? {
                fail!(Missing, "there is no folder {}", root.display());
            }
            let created: Vec<_> =
                root.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists()).collect();
            fs::create_dir_all(&root).map_err(at(&root))?;
            for folder in created {
                sync(&folder.join(".."))?;
            }
            let root = root.canonicalize().map_err(at(&root))?;
            Ok(Self { objects: LocalFileSystem::new_with_prefix(&root)?, root, anchored: Mutex::default() })
        })
        .await
    }

    /// Writes a hidden file beside `path`, which a link or a rename can then publish whole.
    async fn draft(&self, path: &Path, bytes: Bytes) -> Result<PathBuf> {
        let draft = draft_of(path);
        blocking(move || write(&draft, &bytes).map(|()| draft)).await
    }

    /// Syncs `files`, the folders that hold `named`, and any folder above those that may itself be new.
    async fn sync_all(
        &self,
        files: Vec<PathBuf>,
        named: &[PathBuf],
        new: Option<&Path>,
        sync: fn(&Path) -> Result<()>,
    ) -> Result<()> {
        let mut paths = BTreeSet::from_iter(files);
        paths.extend(named.iter().filter_map(|file| file.parent()).map(Path::to_owned));
        let folders = named.iter().map(PathBuf::as_path).chain(new).flat_map(|file| file.ancestors().skip(1));
        let loose: Vec<_> = {
            let anchored = self.anchored.lock();
            folders
                .filter(|folder| folder.starts_with(&self.root) && *folder != self.root && !anchored.contains(*folder))
                .collect()
        };
        paths.extend(loose.iter().filter_map(|folder| folder.parent()).map(Path::to_owned));
        stream::iter(paths).map(|path| blocking(move || sync(&path))).buffer_unordered(SYNCS_AT_ONCE).try_collect::<()>().await?;
        self.anchored.lock().extend(loose.into_iter().map(Path::to_owned));
        Ok(())
    }

    /// The names of the folders in a folder, or of all else.
    async fn entries(&self, folder: &str, are_folders: bool) -> Result<Vec<String>> {
        let folder = self.root.join(folder);
        blocking(move || {
            let entries = if_found(fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>), &folder)?;
            let wanted = entries.into_iter().flatten().filter(|entry| entry.path().is_dir() == are_folders);
            Ok(wanted.filter_map(|entry| entry.file_name().into_string().ok()).collect())
        })
        .await
    }

    fn resolve(&self, paths: &[String]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.root.join(path)).collect()
    }
}

#[async_trait]
impl Documents for Local {
    fn location(&self, path: &str) -> String {
        self.root.join(path).display().to_string()
    }

    fn is_remote(&self) -> bool {
        false
    }

    /// One trip to another thread, where `object_store` makes two.
    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let path = self.root.join(path);
        blocking(move || if_found(fs::read(&path).map(Bytes::from), &path)).await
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
            return blocking(move || {
                let draft = draft_of(&path);
                write(&draft, &bytes)?;
                link(&draft, &path)
            })
            .await;
        };
        let (draft, needed) = (self.draft(&path, bytes).await?, self.resolve(&needed));
        self.sync_all(needed.iter().cloned().chain([draft.clone()]).collect(), &needed, Some(&path), sync).await?;
        blocking(move || {
            let created = link(&draft, &path)?;
            sync_folder_of(&path).map(|()| created)
        })
        .await
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        let path = self.root.join(path);
        let draft = self.draft(&path, bytes).await?;
        self.sync_all(vec![draft.clone()], &[], Some(&path), sync).await?;
        blocking(move || {
            fs::rename(&draft, &path).map_err(at(&path))?;
            sync_folder_of(&path)
        })
        .await
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let paths = self.resolve(&paths);
        blocking(move || paths.iter().try_for_each(|path| if_found(fs::remove_file(path), path).map(drop))).await
    }

    async fn sync(&self, paths: Vec<String>) -> Result<()> {
        let paths = self.resolve(&paths);
        self.sync_all(paths.clone(), &paths, None, |path| if_found(try_sync(path), path).map(drop)).await
    }
}

#[async_trait]
impl Store for Local {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        let path = self.root.join(path);
        blocking(move || write(&path, &bytes).and_then(|()| if bytes.len() < SYNCED_EARLY { Ok(()) } else { sync(&path) })).await
    }

    async fn prune(&self, folders: Vec<String>) -> Result<()> {
        let folders = self.resolve(&folders);
        blocking(move || {
            let within = folders.iter().flat_map(|folder| WalkDir::new(folder).contents_first(true)).flatten();
            // It fails for all but an empty folder.
            within.for_each(|entry| drop(fs::remove_dir(entry.path())));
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

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    match (fs::write(path, bytes), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == NotFound => {
            fs::create_dir_all(folder).and_then(|()| fs::write(path, bytes))
        }
        (written, _) => written,
    }
    .map_err(at(path))
}

/// A hard link fails if the name is taken, which a rename would not.
fn link(draft: &Path, path: &Path) -> Result<bool> {
    let linked = fs::hard_link(draft, path);
    if let Err(error) = fs::remove_file(draft) {
        tracing::warn!(%error, draft = %draft.display(), "a temporary file is left behind");
    }
    match linked {
        Err(error) if error.kind() == AlreadyExists => Ok(false),
        linked => linked.map(|()| true).map_err(at(path)),
    }
}

fn try_sync(path: &Path) -> io::Result<()> {
    tracing::trace!(synced = %path.display());
    File::open(path)?.sync_all()
}

fn sync(path: &Path) -> Result<()> {
    try_sync(path).map_err(at(path))
}

fn sync_folder_of(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), sync)
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |error| Error::from(error).within(path.display())
}
