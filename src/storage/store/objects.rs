//! An object store, where every put is already atomic and durable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::Error::{AlreadyExists, NotFound, NotImplemented, NotSupported};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::{Access, DocumentStore, Durability, ROOT, Store};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::task::pause;

/// An empty file that is put twice, to test whether puts are conditional.
const PROBE: &str = "_probe";
/// Tries of a put. S3 refuses one while a rival put is under way, as if the object existed, and the rival may then fail.
const PUTS: u32 = 6;
const RIVAL_PUT: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct Objects {
    objects: Arc<dyn ObjectStore>,
    url: String,
    /// Whether a put can be made to fail if the object exists. Without that, the store cannot hold a catalog.
    is_conditional: AtomicBool,
}

impl Objects {
    /// `url` is how other programs find the store's root.
    pub(crate) fn new(objects: Arc<dyn ObjectStore>, url: &str) -> Self {
        Self { objects, url: url.strip_suffix('/').unwrap_or(url).to_owned(), is_conditional: true.into() }
    }

    pub(crate) fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()), "memory:///")
    }

    /// Whether the store's puts are conditional. Some servers accept the condition and ignore it, so only trying tells.
    async fn probe(&self) -> Result<bool> {
        for _ in 0..2 {
            match self.objects.put_opts(&PROBE.into(), PutPayload::new(), PutMode::Create.into()).await {
                Err(AlreadyExists { .. }) => return Ok(true),
                Err(NotImplemented { .. } | NotSupported { .. }) => break,
                put => put.map(drop)?,
            }
        }
        Ok(false)
    }
}

#[async_trait]
impl DocumentStore for Objects {
    fn location(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let Some(file) = if_found(self.objects.get(&object_path(path)?).await)? else { return Ok(None) };
        Ok(Some(file.bytes().await?))
    }

    async fn folders(&self) -> Result<Vec<String>> {
        Ok(self.objects.list_with_delimiter(None).await?.common_prefixes.into_iter().map(String::from).collect())
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.objects.list_with_delimiter(Some(&object_path(folder)?)).await?.objects;
        Ok(files.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
    }

    /// A store without a conditional put creates only Delta log entries, for which every writer has the same bytes.
    async fn create(&self, path: &str, bytes: Bytes, _: Durability) -> Result<bool> {
        let mode = if self.is_conditional.load(Ordering::Relaxed) { PutMode::Create } else { PutMode::Overwrite };
        let object = object_path(path)?;
        for tries in 0..PUTS {
            match self.objects.put_opts(&object, bytes.clone().into(), mode.clone().into()).await {
                Err(AlreadyExists { .. }) if if_found(self.objects.head(&object).await)?.is_some() => return Ok(false),
                Err(AlreadyExists { .. }) => pause(RIVAL_PUT * (1 << tries)).await,
                put => return Ok(put.map(|_| true)?),
            }
        }
        fail!(Storage, "{} was taken, and then was not there", self.location(path))
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.write(path, bytes).await
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let paths = paths.iter().map(|path| object_path(path)).collect::<Result<Vec<_>>>()?;
        let mut deleted = self.objects.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            if !matches!(outcome, Err(NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Objects {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    async fn fit_for(&self, access: Access) -> Result<()> {
        if access != Access::Read && !self.probe().await? {
            self.is_conditional.store(false, Ordering::Relaxed);
            if access == Access::WriteDataAndLog {
                let root = self.location("");
                fail!(
                    Plan,
                    "{root} has no conditional put, so two writers could overwrite each other's runs; put the catalog elsewhere"
                );
            }
        }
        Ok(())
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.objects.put(&object_path(path)?, bytes.into()).await?;
        Ok(())
    }
}

pub(crate) fn object_path(path: &str) -> Result<Path> {
    let path = if path == ROOT { "" } else { path.strip_prefix("./").unwrap_or(path) };
    Path::parse(path).map_err(|error| Error::caused(ErrorKind::Corrupt, error))
}

pub(in crate::storage) fn if_found<T>(read: object_store::Result<T>) -> Result<Option<T>> {
    match read {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        read => Ok(Some(read?)),
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::caused(ErrorKind::Storage, error)
    }
}
