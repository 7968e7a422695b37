//! The actions of one commit in an outside table's Delta log.

use std::collections::BTreeMap;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

use super::kernel_error;
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::store::if_found;

/// An `add`, a `remove` or a `cdc`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileAction {
    pub(super) path: String,
    pub(super) size: Option<i64>,
    pub(super) stats: Option<String>,
    pub(super) deletion_vector: Option<Descriptor>,
    /// By physical name. An old writer's `remove` lacks them.
    pub(super) partition_values: Option<BTreeMap<String, Option<String>>>,
    pub(super) data_change: Option<bool>,
    pub(super) tags: Option<BTreeMap<String, Option<String>>>,
}

/// Where a deletion vector is.
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    storage_type: String,
    pub(super) path_or_inline_dv: String,
    pub(super) offset: Option<i32>,
    pub(super) size_in_bytes: i32,
    pub(super) cardinality: i64,
}

impl Descriptor {
    /// The URL of the vector's file, or `None` if the vector is inline in the log.
    pub(super) fn url(&self, root: &Url) -> Result<Option<Url>> {
        let (kind, path) = (self.storage_type.parse().map_err(kernel_error)?, &self.path_or_inline_dv);
        let vector = DeletionVectorDescriptor::try_new(kind, path, self.offset, self.size_in_bytes, self.cardinality);
        vector.and_then(|vector| vector.absolute_path(root)).map_err(kernel_error)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) id: String,
    pub(super) schema_string: String,
    pub(super) partition_columns: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeltaAction {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<FileAction>,
    meta_data: Option<Metadata>,
    protocol: Option<IgnoredAny>,
    commit_info: Option<Value>,
}

#[derive(Default)]
pub(super) struct DeltaCommit {
    pub(super) added: Vec<FileAction>,
    pub(super) removed: Vec<FileAction>,
    pub(super) feed: Vec<FileAction>,
    pub(super) metadata: Option<Metadata>,
    pub(super) sets_protocol: bool,
    /// Whether the commit's writer called it an overwrite, which may be of some partitions only.
    pub(super) overwrites: bool,
}

pub(super) fn path_of(url: &Url) -> Result<Path> {
    Path::from_url_path(url.path()).map_err(|error| Error::caused(ErrorKind::Corrupt, error))
}

pub(super) fn commit_path(root: &Url, version: u64) -> Result<Path> {
    Ok(path_of(root)?.join("_delta_log").join(format!("{version:020}.json")))
}

impl DeltaCommit {
    /// `None` if the commit does not exist yet, or has been cleaned up.
    pub(super) async fn read(
        objects: &dyn ObjectStore,
        root: &Url,
        version: u64,
    ) -> Result<Option<(Self, object_store::ObjectMeta)>> {
        let path = commit_path(root, version)?;
        let Some(file) = if_found(objects.get(&path).await)? else { return Ok(None) };
        let (meta, bytes, mut commit) = (file.meta.clone(), file.bytes().await?, Self::default());
        for action in serde_json::Deserializer::from_slice(&bytes).into_iter::<DeltaAction>() {
            let action = action.map_err(|error| error!(Corrupt, "{path} is not a Delta commit: {error}"))?;
            commit.added.extend(action.add);
            commit.removed.extend(action.remove);
            commit.feed.extend(action.cdc);
            commit.metadata = action.meta_data.or(commit.metadata);
            commit.sets_protocol |= action.protocol.is_some();
            commit.overwrites |= action.commit_info.is_some_and(|info| {
                info["operationParameters"]["mode"] == "Overwrite"
                    || info["operation"].as_str().is_some_and(|name| name.contains("REPLACE TABLE"))
            });
        }
        Ok(Some((commit, meta)))
    }
}
