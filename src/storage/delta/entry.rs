//! A table's changes and its state, as the actions of the Delta protocol.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use deltalake::kernel::StructType;
use deltalake::kernel::engine::arrow_conversion::TryIntoKernel;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::{CHECKSUMS, DataFile, File, Holds, Kind, Layout, Table, file_schema};

/// A writer feature that no other program knows, so that each refuses to write, compact or vacuum the table.
const GUARD: &str = "millpondManaged";
pub(in crate::storage) const CHECKPOINT: &str = "checkpoint.parquet";

pub(in crate::storage) fn log_folder(table_folder: &str) -> String {
    format!("{table_folder}/_delta_log")
}

pub(in crate::storage) fn log_path(layout: &Layout, version: u64, extension: &str) -> String {
    format!("{}/{version:020}.{extension}", log_folder(&layout.folder))
}

/// The version in the name of a Delta log's file.
pub(in crate::storage) fn version_in(name: &str) -> Option<u64> {
    name.split_once('.')?.0.parse().ok()
}

/// The actions of a Delta log entry, or `None` if it is empty or torn.
pub(in crate::storage) fn actions_of(entry: &[u8]) -> Option<Vec<Value>> {
    let actions = serde_json::Deserializer::from_slice(entry).into_iter().collect::<Result<Vec<Value>, _>>();
    actions.ok().filter(|actions| !actions.is_empty())
}

/// Describes an entry's run for a message. `None` unless Millpond wrote the entry.
pub(in crate::storage) fn run_of(entry: &[u8]) -> Option<String> {
    let first = serde_json::Deserializer::from_slice(entry).into_iter::<Value>().next()?.ok()?;
    let info = &first["commitInfo"];
    info["engineInfo"].as_str().filter(|engine| engine.starts_with("millpond/"))?;
    let time = info["timestamp"].as_i64().and_then(DateTime::from_timestamp_millis).unwrap_or_default();
    Some(match info["operationParameters"]["run"].as_str() {
        Some(number) => format!("run {number}, committed at {time}"),
        None => format!("the run committed at {time}"),
    })
}

/// The record that an entry belongs to.
#[derive(Clone, Copy)]
pub(in crate::storage) struct RecordId {
    pub(in crate::storage) id: Uuid,
    pub(in crate::storage) sequence: u64,
    pub(in crate::storage) ended: DateTime<Utc>,
}

/// The log entry that leads from `before`, the previous version in the same folder, to `table`.
pub(in crate::storage) fn log_entry(
    before: Option<&Table>,
    table: &Table,
    RecordId { id, sequence, ended }: RecordId,
) -> Result<String> {
    let is_reshaped = before.is_some_and(|before| before.layout.generation != table.layout.generation);
    let is_rewrite = is_reshaped && (table.version.previous.is_none() || !table.version.altered.is_empty());
    let data_change = before.is_none_or(|before| before.position() != table.position());
    let operation = match before {
        Some(before) if !data_change && before.files == table.files => "SET TBLPROPERTIES",
        Some(_) if !data_change => "OPTIMIZE",
        Some(_) if !is_rewrite && table.layout.kind == Kind::Merge => "MERGE",
        _ => "WRITE",
    };
    let (engine, now_ms) = (concat!("millpond/", env!("CARGO_PKG_VERSION")), ended.timestamp_millis());
    let mut actions = vec![json!({"commitInfo": {
        "timestamp": now_ms,
        "operation": operation,
        "operationParameters": {"run": sequence.to_string()},
        "engineInfo": engine,
        "txnId": id,
    }})];
    if before.is_none_or(|before| protocol(before) != protocol(table)) {
        actions.push(protocol(table));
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
        actions.push(json!({"cdc": described(file, false)}));
    }
    Ok(actions.iter().map(|action| format!("{action}\n")).collect())
}

/// The actions that state the whole table.
pub(super) fn table_actions(table: &Table) -> Result<Vec<Value>> {
    Ok([protocol(table), metadata(&table.layout)?].into_iter().chain(table.files.iter().map(|file| add(file, false))).collect())
}

/// The files that `others` lacks, or has with another deletion vector.
pub(in crate::storage) fn not_in<'a>(
    files: &'a [Arc<DataFile>],
    others: &'a [Arc<DataFile>],
) -> impl Iterator<Item = &'a Arc<DataFile>> {
    let vectors: HashMap<_, _> = others.iter().map(|file| (file.file.id, &file.deleted)).collect();
    files.iter().filter(move |file| vectors.get(&file.file.id) != Some(&&file.deleted))
}

/// Asks as little of a reader as the table allows.
fn protocol(Table { layout, version, .. }: &Table) -> Value {
    let features = [("deletionVectors", layout.uses_vectors()), ("timestampNtz", layout.naive_timestamps)];
    let reader: Vec<_> = features.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| name).collect();
    let writer = Vec::from_iter(reader.iter().copied().chain(["changeDataFeed"]).chain(version.is_guarded.then_some(GUARD)));
    let mut protocol = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": writer});
    if !reader.is_empty() {
        (protocol["minReaderVersion"], protocol["readerFeatures"]) = (3.into(), reader.into());
    }
    json!({"protocol": protocol})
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

fn described(file: &File, data_change: bool) -> Value {
    let tags = json!({CHECKSUMS: file.checksums()});
    json!({"path": file.name(), "partitionValues": file.partition, "size": file.bytes, "dataChange": data_change, "tags": tags})
}

fn file_action(file: &DataFile, data_change: bool) -> Value {
    let mut action = described(&file.file, data_change);
    if let Some(vector) = &file.deleted {
        let mut described = match &vector.inline {
            Some(inline) => json!({"storageType": "i", "pathOrInlineDv": inline.text()}),
            None => json!({"storageType": "u", "pathOrInlineDv": z85::encode(vector.id.as_bytes()), "offset": vector.offset}),
        };
        (described["sizeInBytes"], described["cardinality"]) = (vector.bytes.into(), vector.rows.into());
        action["deletionVector"] = described;
    }
    action
}
