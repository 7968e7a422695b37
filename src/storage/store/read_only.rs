//! Refuses every write, at the one layer that all of them pass through.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectStore;

use super::{DocumentStore, Durability, Store};
use crate::error::{Result, error};

#[derive(Debug)]
pub(in crate::storage) struct ReadOnly<T: ?Sized>(pub(in crate::storage) Arc<T>);

fn refuse<T>() -> Result<T> {
    Err(error!(Plan, "the catchment was opened as read-only").with_sqlstate("25006"))
}

#[async_trait]
impl<T: DocumentStore + ?Sized> DocumentStore for ReadOnly<T> {
    fn location(&self, path: &str) -> String {
        self.0.location(path)
    }

    fn is_remote(&self) -> bool {
        false
    }

    async fn may_lag(&self) -> Result<bool> {
        self.0.may_lag().await
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.0.read(path).await
    }

    async fn folders(&self) -> Result<Vec<String>> {
        self.0.folders().await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.0.names(folder).await
    }

    async fn create(&self, _: &str, _: Bytes, _: Durability) -> Result<bool> {
        refuse()
    }

    async fn replace(&self, _: &str, _: Bytes) -> Result<()> {
        refuse()
    }

    async fn delete(&self, _: Vec<String>) -> Result<()> {
        refuse()
    }
}

#[async_trait]
impl Store for ReadOnly<dyn Store> {
    fn objects(&self) -> &dyn ObjectStore {
        self.0.objects()
    }

    fn read_at_hand(&self, path: &str, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        self.0.read_at_hand(path, ranges)
    }

    async fn write(&self, _: &str, _: Bytes) -> Result<()> {
        refuse()
    }
}
