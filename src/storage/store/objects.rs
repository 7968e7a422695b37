//! An object store, where every put is already atomic and durable.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::{Durability, Store, object_path};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct Objects {
    objects: Arc<dyn ObjectStore>,
    url: String,
}

impl Objects {
    /// `url` is how other programs find the store's root.
    pub(crate) fn new(objects: Arc<dyn ObjectStore>, url: &str) -> Self {
        Self { objects, url: url.strip_suffix('/').unwrap_or(url).to_owned() }
    }

    pub(crate) fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()), "memory:///")
    }
}

#[async_trait]
impl Store for Objects {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn location(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.objects.put(&object_path(path)?, bytes.into()).await?;
        Ok(())
    }

    async fn create(&self, path: &str, bytes: Bytes, _: Durability) -> Result<bool> {
        match self.objects.put_opts(&object_path(path)?, bytes.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.write(path, bytes).await
    }

    async fn sync(&self, _: Vec<String>) -> Result<()> {
        Ok(())
    }
}
