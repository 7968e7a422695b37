//! An outside table's Delta log: the actions of one commit, and through the kernel the whole of its latest version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{FileMeta, Snapshot};
use deltalake::logstore::{StorageConfig, default_logstore};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::store::if_found;
use crate::task::blocking;

const READER_FEATURES: [&str; 3] = ["columnMapping", "deletionVectors", "timestampNtz"];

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
    /// `None` if it is in the log itself.
    pub(super) fn url(&self, root: &Url) -> Result<Option<Url>> {
        let (kind, path) = (self.storage_type.parse()?, &self.path_or_inline_dv);
        Ok(DeletionVectorDescriptor::try_new(kind, path, self.offset, self.size_in_bytes, self.cardinality)?
            .absolute_path(root)?)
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
struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<FileAction>,
    meta_data: Option<Metadata>,
    protocol: Option<IgnoredAny>,
    commit_info: Option<Value>,
}

#[derive(Default)]
pub(super) struct Commit {
    pub(super) added: Vec<FileAction>,
    pub(super) removed: Vec<FileAction>,
    pub(super) feed: Vec<FileAction>,
    pub(super) metadata: Option<Metadata>,
    pub(super) sets_protocol: bool,
    /// Whether its writer called it an overwrite. That may be of some partitions only.
    pub(super) overwrites: bool,
}

pub(super) fn path_of(url: &Url) -> Result<Path> {
    Path::from_url_path(url.path()).map_err(|error| Error::caused(ErrorKind::Corrupt, error))
}

pub(super) fn commit_path(root: &Url, version: u64) -> Result<Path> {
    Ok(path_of(root)?.join("_delta_log").join(format!("{version:020}.json")))
}

impl Commit {
    /// `None` if it is yet to be made, or has been cleaned up.
    pub(super) async fn read(
        objects: &dyn ObjectStore,
        root: &Url,
        version: u64,
    ) -> Result<Option<(Self, object_store::ObjectMeta)>> {
        let path = commit_path(root, version)?;
        let Some(file) = if_found(objects.get(&path).await)? else { return Ok(None) };
        let (meta, bytes, mut commit) = (file.meta.clone(), file.bytes().await?, Self::default());
        for action in serde_json::Deserializer::from_slice(&bytes).into_iter::<Action>() {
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

/// The whole of one version.
pub(super) struct Latest {
    pub(super) version: u64,
    pub(super) metadata: Metadata,
    pub(super) mode: ColumnMappingMode,
    pub(super) files: Vec<FileAction>,
    /// Its commit, as it was listed.
    pub(super) listed: Option<FileMeta>,
}

/// A file as the kernel lists it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    path: String,
    size: Option<i64>,
    stats: Option<String>,
    deletion_vector: Option<Descriptor>,
    file_constant_values: Constants,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constants {
    partition_values: Option<BTreeMap<String, Option<String>>>,
}

impl Latest {
    pub(super) async fn read(objects: Arc<dyn ObjectStore>, root: Url) -> Result<Self> {
        blocking(move || {
            let engine = default_logstore(objects.clone(), objects, &root, &StorageConfig::default()).engine(None);
            let snapshot = Snapshot::builder_for(&root).build(&*engine)?;
            let (configuration, mut files) = (snapshot.table_configuration(), Vec::new());
            let mut features = configuration.protocol().reader_features().into_iter().flatten().map(ToString::to_string);
            if let Some(feature) = features.find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
                fail!(Plan, "it needs the Delta reader feature {feature}; Millpond has {}", READER_FEATURES.join(", "));
            }
            for listed in snapshot.clone().scan_builder().build()?.scan_metadata(&*engine)? {
                let rows =
                    RecordBatch::from(ArrowEngineData::try_from_engine_data(listed?.scan_files.apply_selection_vector()?)?);
                let rows: Vec<Listed> =
                    serde_arrow::from_record_batch(&rows).map_err(|error| Error::caused(ErrorKind::Corrupt, error))?;
                files.extend(rows.into_iter().map(|Listed { path, size, stats, deletion_vector, file_constant_values }| {
                    let partition_values = Some(file_constant_values.partition_values.unwrap_or_default());
                    FileAction { path, size, stats, deletion_vector, partition_values, data_change: None }
                }));
            }
            let metadata = configuration.metadata();
            Ok(Self {
                version: snapshot.version(),
                metadata: Metadata {
                    id: metadata.id().to_owned(),
                    schema_string: metadata.schema_string().clone(),
                    partition_columns: metadata.partition_columns().to_vec(),
                },
                mode: configuration.column_mapping_mode(),
                listed: snapshot.log_segment().listed.latest_commit_file.as_ref().map(|commit| commit.location.clone()),
                files,
            })
        })
        .await
    }
}

impl From<delta_kernel::Error> for Error {
    fn from(error: delta_kernel::Error) -> Self {
        use delta_kernel::Error::{Backtraced, FileNotFound, IOError, ObjectStore, Unsupported};
        match error {
            Backtraced { source, .. } => (*source).into(),
            Unsupported(_) => Self::caused(ErrorKind::Plan, error),
            FileNotFound(_) | IOError(_) | ObjectStore(_) => Self::caused(ErrorKind::Storage, error),
            _ => Self::caused(ErrorKind::Corrupt, error),
        }
    }
}
