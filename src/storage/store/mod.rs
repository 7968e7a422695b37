//! Where bytes are kept, and when they are durable. Paths are relative to the catchment.

mod local;
mod objects;

use std::fmt::Debug;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

pub(crate) use local::Local;
pub(crate) use objects::Objects;

use crate::error::{Error, ErrorKind, Result};

/// What a created file must survive.
pub(crate) enum Durability {
    /// Nothing: after a crash it may be absent or torn.
    None,
    /// A crash. It appears only once these other files would survive one too.
    After(Vec<String>),
}

#[async_trait]
pub(crate) trait Store: Debug + Send + Sync {
    /// For reading, listing and deleting.
    fn objects(&self) -> &dyn ObjectStore;

    /// The path or URL that another program would open.
    fn location(&self, path: &str) -> String;

    /// Writes a file whose name nobody else knows. It is not durable yet.
    async fn write(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Makes a file appear whole, unless one is there. Returns whether it did.
    async fn create(&self, path: &str, bytes: Bytes, durability: Durability) -> Result<bool>;

    /// Makes a file appear whole and durably, in place of any other.
    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()>;

    /// Makes files durable, with the folders that lead to them.
    async fn sync(&self, paths: Vec<String>) -> Result<()>;

    /// A whole file, if it exists.
    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match self.objects().get(&object_path(path)?).await {
            Ok(file) => Ok(Some(file.bytes().await?)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

pub(crate) fn object_path(path: &str) -> Result<Path> {
    Path::parse(path).map_err(|error| Error::caused(ErrorKind::Corrupt, error))
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        // A caller for whom absence is normal handles it first, so this file is one that the log lists.
        let kind = if matches!(error, object_store::Error::NotFound { .. }) { ErrorKind::Corrupt } else { ErrorKind::Storage };
        Self::caused(kind, error)
    }
}
