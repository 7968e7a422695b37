//! What every store does.

use std::fmt::Debug;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectStore;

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

/// Small files that are read and written whole, which is all that a catalog needs.
#[async_trait]
pub(crate) trait Documents: Debug + Send + Sync {
    /// The path or URL that another program would open.
    fn location(&self, path: &str) -> String;

    /// Whether a write that has failed may still arrive, as one that was sent over a network may.
    fn is_remote(&self) -> bool {
        true
    }

    /// A whole file, if it exists.
    async fn read(&self, path: &str) -> Result<Option<Bytes>>;

    /// The names of the folders at the root.
    async fn folders(&self) -> Result<Vec<String>>;

    /// The names of the files in a folder.
    async fn names(&self, folder: &str) -> Result<Vec<String>>;

    /// Makes a file appear whole, unless one is there. Returns whether it did.
    async fn create(&self, path: &str, bytes: Bytes, durability: Durability) -> Result<bool>;

    /// Makes a file appear whole and durably, in place of any other.
    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Deletes those of some files that exist.
    async fn delete(&self, paths: Vec<String>) -> Result<()>;

    /// Makes durable those of some files or folders that exist, with the folders that lead to them.
    async fn sync(&self, _paths: Vec<String>) -> Result<()> {
        Ok(())
    }
}

/// A place for tables.
#[async_trait]
pub(crate) trait Store: Documents {
    /// For reading parts of files, and for listing.
    fn objects(&self) -> &dyn ObjectStore;

    /// Writes a file whose name nobody else knows. It is not durable yet.
    async fn write(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Removes the empty folders in and under some that will never be written again.
    async fn prune(&self, _folders: Vec<String>) -> Result<()> {
        Ok(())
    }
}
