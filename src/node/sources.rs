//! Delta tables at the two ends of a pipe.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Node, NodeKind};
use crate::error::{Result, error};
use crate::run::Engine;
use crate::storage::{Outside, Table, outside_at, outside_url};
use crate::task::broke;

fn last_part(address: &Path) -> String {
    address.file_name().map_or("table".into(), |name| name.to_string_lossy().into_owned())
}

/// A [`Node`] that is a Delta table which something else writes. It is read from its changes, and never written to.
///
/// The first [`pipe`](Node::pipe) blocks while it reads the table's log for its columns.
#[derive(Clone, Debug, derive_more::Deref)]
pub struct DeltaSource(Node);

impl DeltaSource {
    /// The table in a folder, or at `s3://bucket/prefix`. Its name is the last part of the address.
    pub fn new(address: impl AsRef<Path>) -> Self {
        Self::named(last_part(address.as_ref()), address)
    }

    /// As `new`, with a name of your choice.
    pub fn named(name: impl Into<String>, address: impl AsRef<Path>) -> Self {
        let outside = outside_url(address.as_ref(), Path::new(".")).and_then(|url| outside_at(&url));
        Self(Node::new(name.into(), NodeKind::Delta(Delta { outside, schema: Mutex::default() })))
    }
}

pub(super) struct Delta {
    outside: Result<Outside>,
    /// The table's schema as it was last seen.
    schema: Mutex<Option<SchemaRef>>,
}

async fn latest(outside: &Outside, engine: &Engine) -> Result<Arc<Table>> {
    outside.table(&engine.storage, "").await?.ok_or_else(|| error!(Missing, "there is no Delta table at {} yet", outside.url()))
}

impl Delta {
    pub(super) async fn table(&self, engine: &Engine) -> Result<Arc<Table>> {
        let table = latest(self.outside.as_ref().map_err(Clone::clone)?, engine).await?;
        *self.schema.lock() = Some(table.schema().clone());
        Ok(table)
    }

    pub(super) fn schema(&self, engine: &Engine) -> Result<SchemaRef> {
        if let Some(schema) = self.schema.lock().clone() {
            return Ok(schema);
        }
        // The caller may be on a runtime's only thread. So the read gets a runtime of its own, and connections that end with it.
        let outside = outside_at(self.outside.as_ref().map_err(Clone::clone)?.url().as_str())?;
        let read = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(latest(&outside, engine));
        let table = std::thread::scope(|scope| std::thread::Builder::new().spawn_scoped(scope, read)?.join().map_err(broke)?)?;
        Ok(self.schema.lock().insert(table.schema().clone()).clone())
    }
}

/// Where [`Node::write`] keeps a node: an ordinary Delta table, with its log of runs in folders beneath it.
#[derive(Clone, Debug)]
pub struct DeltaSink {
    pub(super) name: String,
    pub(super) address: PathBuf,
}

impl DeltaSink {
    /// A sink in a folder, or at `s3://bucket/prefix`. Its name is the last part of the address.
    pub fn new(address: impl AsRef<Path>) -> Self {
        Self::named(last_part(address.as_ref()), address)
    }

    /// As `new`, with a name of your choice.
    pub fn named(name: impl Into<String>, address: impl AsRef<Path>) -> Self {
        Self { name: name.into(), address: address.as_ref().to_owned() }
    }
}
