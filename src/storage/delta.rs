//! A table's changes and its state, as the actions of the Delta protocol.

use std::collections::HashMap;

use deltalake::kernel::StructType;
use deltalake::kernel::engine::arrow_conversion::TryIntoKernel;
use serde_json::{Value, json};
use uuid::Uuid;

use super::as_text::file_schema;
use super::file::{DataFile, Holds};
use super::layout::{Kind, Layout};
use super::table::Table;
use crate::error::{Error, ErrorKind, Result};

pub(super) fn log_path(layout: &Layout, version: u64, extension: &str) -> String {
    layout.path(&format!("_delta_log/{version:020}.{extension}"))
}

/// Whether some Millpond wrote an entry.
pub(super) fn is_ours(entry: &[u8]) -> bool {
    let first = serde_json::Deserializer::from_slice(entry).into_iter::<Value>().next().and_then(Result::ok).unwrap_or_default();
    first["commitInfo"]["engineInfo"].as_str().is_some_and(|engine| engine.starts_with("millpond/"))
}

/// The log entry that leads from `before`, the previous version in the same folder, to `table`.
pub(super) fn entry(before: Option<&Table>, table: &Table, run: Uuid, now_ms: i64) -> Result<String> {
    let is_reshaped = before.is_some_and(|before| before.layout.generation != table.layout.generation);
    let is_rewrite = is_reshaped && table.version.previous.is_none();
    let data_change = before.is_none_or(|before| before.position() != table.position());
    let operation = match before {
        Some(before) if !data_change && before.files == table.files => "SET TBLPROPERTIES",
        Some(_) if !data_change => "OPTIMIZE",
        Some(_) if !is_rewrite && table.layout.kind == Kind::Merge => "MERGE",
        _ => "WRITE",
    };
    let engine = concat!("millpond/", env!("CARGO_PKG_VERSION"));
    let mut actions =
        vec![json!({"commitInfo": {"timestamp": now_ms, "operation": operation, "engineInfo": engine, "txnId": run}})];
    if before.is_none_or(|before| protocol(&before.layout) != protocol(&table.layout)) {
        actions.push(protocol(&table.layout));
    }
    if before.is_none_or(|before| is_reshaped || before.layout.options.metadata != table.layout.options.metadata) {
        actions.push(metadata(&table.layout)?);
    }
    let old = before.map_or(&[][..], |before| &before.files);
    for file in not_in(old, &table.files) {
        let mut action = file_action(file, data_change);
        (action["deletionTimestamp"], action["extendedFileMetadata"]) = (now_ms.into(), true.into());
        actions.push(json!({"remove": action}));
    }
    actions.extend(not_in(&table.files, old).map(|file| add(file, data_change)));
    // A rewrite lists no change files: Delta's readers then take its removed and added files as the change.
    for file in table.version.feed.iter().filter(|file| file.holds == Holds::Changes && data_change && !is_rewrite) {
        actions.push(
            json!({"cdc": {"path": file.name(), "partitionValues": file.partition, "size": file.bytes, "dataChange": false}}),
        );
    }
    Ok(actions.iter().map(|action| format!("{action}\n")).collect())
}

/// The actions that state the whole table.
pub(super) fn snapshot(table: &Table) -> Result<Vec<Value>> {
    Ok([protocol(&table.layout), metadata(&table.layout)?]
        .into_iter()
        .chain(table.files.iter().map(|file| add(file, false)))
        .collect())
}

/// The files that `others` lacks, or has with another deletion vector.
pub(super) fn not_in<'a, F: AsRef<DataFile>>(files: &'a [F], others: &[F]) -> impl Iterator<Item = &'a F> + use<'a, F> {
    let vectors: HashMap<_, _> = others.iter().map(|file| (file.as_ref().file.id, file.as_ref().deleted)).collect();
    files.iter().filter(move |file| vectors.get(&file.as_ref().file.id) != Some(&file.as_ref().deleted))
}

/// Asks as little of a reader as the table allows.
fn protocol(layout: &Layout) -> Value {
    let features = [("deletionVectors", layout.uses_vectors()), ("timestampNtz", layout.naive_timestamps)];
    let reader: Vec<_> = features.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| name).collect();
    if reader.is_empty() {
        return json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}});
    }
    let writer = [&reader[..], &["changeDataFeed"]].concat();
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer}})
}

fn metadata(layout: &Layout) -> Result<Value> {
    let schema: StructType =
        file_schema(&layout.schema).as_ref().try_into_kernel().map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    let mut configuration = json!({"delta.enableChangeDataFeed": "true", "delta.enableExpiredLogCleanup": "false"});
    for (name, value) in &layout.options.metadata {
        configuration[name] = value.as_str().into();
    }
    if layout.uses_vectors() {
        configuration["delta.enableDeletionVectors"] = "true".into();
    }
    Ok(json!({"metaData": {
        "id": layout.id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json!(schema).to_string(),
        "partitionColumns": layout.options.partition_by,
        "configuration": configuration,
    }}))
}

fn add(file: &DataFile, data_change: bool) -> Value {
    let mut stats = json!(file.stats);
    (stats["numRecords"], stats["tightBounds"]) = (file.file.rows.into(), file.deleted.is_none().into());
    let mut action = file_action(file, data_change);
    (action["modificationTime"], action["stats"]) = (file.written_ms.into(), stats.to_string().into());
    json!({"add": action})
}

fn file_action(file: &DataFile, data_change: bool) -> Value {
    let mut action = json!({"path": file.file.name(), "partitionValues": file.file.partition, "size": file.file.bytes, "dataChange": data_change});
    if let Some(vector) = file.deleted {
        action["deletionVector"] = json!({
            "storageType": "u",
            "pathOrInlineDv": z85::encode(vector.id.as_bytes()),
            "offset": vector.offset,
            "sizeInBytes": vector.bytes,
            "cardinality": vector.rows,
        });
    }
    action
}
