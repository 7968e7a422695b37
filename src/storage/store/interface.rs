//! The traits that every store implements.

use std::fmt::Debug;
use std::ops::Range;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};

use super::Access;
use crate::error::Result;

/// The store's own folder, at the start of a path.
pub(in crate::storage) const ROOT: &str = ".";

/// What a created file must survive.
pub(crate) enum Durability {
    /// Nothing: after a crash it may be absent or torn.
    None,
    /// A crash. It appears only once these other files or folders would survive one too.
    After(Vec<String>),
}

/// What tells a store from a copy of it. Stored in the catalog, so its fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(in crate::storage) location: String,
    /// A folder's birth time and inode, if its file system gives them. Renaming keeps both, and copying neither.
    pub(super) born: Option<SystemTime>,
    pub(super) inode: Option<u64>,
}

impl Identity {
    pub(in crate::storage) fn is(&self, other: &Self) -> bool {
        match self.born.zip(other.born) {
            Some((born, other_born)) => born == other_born && self.inode == other.inode,
            // Some file systems number their files anew each time that they are mounted.
            None => self.location == other.location || (self.inode.is_some() && self.inode == other.inode),
        }
    }
}

/// Small files that are read and written whole, which is all that a catalog needs.
#[async_trait]
pub(crate) trait DocumentStore: Debug + Send + Sync {
    /// The path or URL that another program would open.
    fn location(&self, path: &str) -> String;

    fn identity(&self) -> Identity {
        Identity { location: self.location(""), ..Identity::default() }
    }

    /// Whether a write that has failed may still arrive, as one that was sent over a network may.
    fn is_remote(&self) -> bool {
        true
    }

    /// Whether this is a copy that follows another, and so may lack its latest files.
    async fn may_lag(&self) -> Result<bool> {
        Ok(false)
    }

    /// A whole file, if it exists.
    async fn read(&self, path: &str) -> Result<Option<Bytes>>;

    /// The names of the folders at the root.
    async fn folders(&self) -> Result<Vec<String>>;

    /// The names of the files in a folder.
    async fn names(&self, folder: &str) -> Result<Vec<String>>;

    /// Creates a file atomically, unless one is there. Returns whether it did.
    async fn create(&self, path: &str, bytes: Bytes, durability: Durability) -> Result<bool>;

    /// Writes a file atomically and durably, in place of any other.
    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Deletes files, and ignores those that do not exist.
    async fn delete(&self, paths: Vec<String>) -> Result<()>;

    /// Makes files or folders durable, with the folders that lead to them. Ignores those that do not exist.
    async fn sync(&self, _paths: Vec<String>) -> Result<()> {
        Ok(())
    }
}

/// A place for tables.
#[async_trait]
pub(crate) trait Store: DocumentStore {
    /// For reading parts of files, and for listing.
    fn objects(&self) -> &dyn ObjectStore;

    /// Some ranges of a file, if they can be had with no waiting.
    fn read_at_hand(&self, _path: &str, _ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        None
    }

    /// Fails if the store cannot be written as `access` asks. Call it once, before any write.
    async fn fit_for(&self, _access: Access) -> Result<()> {
        Ok(())
    }

    /// Writes a file whose name nobody else knows. It is not durable yet.
    async fn write(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Removes the empty folders in and under these, which must never be written again.
    async fn prune(&self, _folders: Vec<String>) -> Result<()> {
        Ok(())
    }
}
