//! The whole of an outside table's latest version, through the Delta kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::StatsOptions;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{Engine, FileMeta, Snapshot};
use deltalake::logstore::{StorageConfig, default_logstore};
use object_store::ObjectStore;
use serde::Deserialize;
use url::Url;

use super::{Descriptor, FileAction, Metadata};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::task::blocking;

/// Each may have the ending `-preview`. The variant features concern only columns that are never read.
const READER_FEATURES: [&str; 8] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
];

pub(super) struct Latest {
    pub(super) version: u64,
    pub(super) metadata: Metadata,
    pub(super) mode: ColumnMappingMode,
    pub(super) files: Vec<FileAction>,
    /// The version's commit file, as the kernel listed it.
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
    tags: Option<BTreeMap<String, Option<String>>>,
}

impl Latest {
    pub(super) async fn read(objects: Arc<dyn ObjectStore>, root: Url) -> Result<Self> {
        blocking(move || {
            let engine = default_logstore(objects.clone(), objects, &root, &StorageConfig::default()).engine(None);
            let snapshot = Snapshot::builder_for(&root).build(&*engine).map_err(kernel_error)?;
            let configuration = snapshot.table_configuration();
            let mut features = configuration.protocol().reader_features().into_iter().flatten().map(ToString::to_string);
            if let Some(feature) = features.find(|feature| !READER_FEATURES.contains(&feature.trim_end_matches("-preview"))) {
                fail!(Plan, "it needs the Delta reader feature {feature}; Millpond has {}", READER_FEATURES.join(", "));
            }
            let mut files = live_files(&snapshot, &*engine, StatsOptions::json_only())?;
            // A checkpoint may have statistics only as structs. The kernel turns those into JSON only if it is to parse all others.
            if snapshot.log_segment().checkpoint_version.is_some() && files.iter().any(|file| file.stats.is_none()) {
                files = live_files(&snapshot, &*engine, StatsOptions::all())?;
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

fn live_files(snapshot: &Arc<Snapshot>, engine: &dyn Engine, stats: StatsOptions) -> Result<Vec<FileAction>> {
    let scan = snapshot.clone().scan_builder().with_stats(stats).without_row_transforms().build().map_err(kernel_error)?;
    let mut files = Vec::new();
    for listed in scan.scan_metadata(engine).map_err(kernel_error)? {
        let rows = listed.and_then(|listed| ArrowEngineData::try_from_engine_data(listed.scan_files.apply_selection_vector()?));
        let mut rows = RecordBatch::from(rows.map_err(kernel_error)?);
        if let Ok(parsed) = rows.schema().index_of("stats_parsed") {
            rows.remove_column(parsed);
        }
        let rows: Vec<Listed> =
            serde_arrow::from_record_batch(&rows).map_err(|error| Error::caused(ErrorKind::Corrupt, error))?;
        files.extend(rows.into_iter().map(|Listed { path, size, stats, deletion_vector, file_constant_values }| {
            let Constants { partition_values, tags } = file_constant_values;
            let partition_values = Some(partition_values.unwrap_or_default());
            FileAction { path, size, stats, deletion_vector, partition_values, data_change: None, tags }
        }));
    }
    Ok(files)
}

pub(super) fn kernel_error(error: delta_kernel::Error) -> Error {
    use delta_kernel::Error::{Backtraced, FileNotFound, IOError, MaxCatalogVersion, ObjectStore, Schema, Unsupported};
    match error {
        Backtraced { source, .. } => kernel_error(*source),
        MaxCatalogVersion(_) => {
            error!(Plan, "it has the Delta feature catalogManaged, so only its catalog knows its latest version")
        }
        Schema(_) | Unsupported(_) => Error::caused(ErrorKind::Plan, error),
        FileNotFound(_) | IOError(_) | ObjectStore(_) => Error::caused(ErrorKind::Storage, error),
        _ => Error::caused(ErrorKind::Corrupt, error),
    }
}
