//! Delta checkpoints, which spare outside readers from replaying the whole log.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::{Value, json};

use super::delta;
use super::io::Storage;
use super::table::Table;
use crate::error::Result;
use crate::task::blocking;

const POINTER: &str = "_delta_log/_last_checkpoint";

impl Storage {
    /// The table's log entries must be durable first.
    pub(super) async fn write_checkpoint(&self, table: &Table) -> Result<()> {
        let (layout, version, actions) = (&table.layout, table.version.number, delta::snapshot(table)?);
        let pointer = json!({"version": version, "size": actions.len()}).to_string();
        let bytes = blocking(move || encode(&actions)).await?;
        self.store.replace(&delta::log_path(layout, version, "checkpoint.parquet"), bytes.into()).await?;
        self.store.replace(&layout.path(POINTER), pointer.into()).await
    }

    /// The path of the checkpoint of a table's version if that cannot be read, or of the pointer if it names none that is there.
    pub(super) async fn unsound_checkpoint(&self, table: &Table) -> Result<Option<String>> {
        let (path_of, pointer) =
            (|version| delta::log_path(&table.layout, version, "checkpoint.parquet"), table.layout.path(POINTER));
        let (bytes, actions) = (self.store.read(&path_of(table.version.number)).await?, delta::snapshot(table)?.len());
        let count = move || {
            let batches = ParquetRecordBatchReader::try_new(bytes?, actions).ok()?;
            batches.map(|batch| Some(batch.ok()?.num_rows())).sum::<Option<usize>>()
        };
        if blocking(move || Ok(count())).await.ok().flatten() != Some(actions) {
            return Ok(Some(path_of(table.version.number)));
        }
        let named =
            self.store.read(&pointer).await?.and_then(|text| serde_json::from_slice::<Value>(&text).ok()?["version"].as_u64());
        Ok(match named {
            Some(version) if self.store.read(&path_of(version)).await?.is_some() => None,
            _ => Some(pointer),
        })
    }
}

fn encode(actions: &[Value]) -> Result<Vec<u8>> {
    let schema = Arc::new(schema());
    let mut decoder = ReaderBuilder::new(schema.clone()).with_batch_size(actions.len()).build_decoder()?;
    decoder.serialize(actions)?;
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, None)?;
    decoder.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

fn schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name, data_type| Field::new(name, data_type, true);
    let group = |name, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let list = |name| Field::new_list(name, field("element", Utf8), true);
    let map = |name| Field::new_map(name, "key_value", Field::new("key", Utf8, false), field("value", Utf8), false, true);
    let vector = vec![
        field("storageType", Utf8),
        field("pathOrInlineDv", Utf8),
        field("offset", Int32),
        field("sizeInBytes", Int32),
        field("cardinality", Int64),
    ];
    let file = vec![
        field("path", Utf8),
        map("partitionValues"),
        field("size", Int64),
        field("dataChange", Boolean),
        group("deletionVector", vector),
    ];
    let metadata = vec![
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", vec![field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        list("partitionColumns"),
        map("configuration"),
        field("createdTime", Int64),
    ];
    let protocol =
        vec![field("minReaderVersion", Int32), field("minWriterVersion", Int32), list("readerFeatures"), list("writerFeatures")];
    Schema::new(vec![
        group("txn", vec![field("appId", Utf8), field("version", Int64)]),
        group("add", [file.clone(), vec![field("modificationTime", Int64), field("stats", Utf8)]].concat()),
        group("remove", [file, vec![field("deletionTimestamp", Int64)]].concat()),
        group("metaData", metadata),
        group("protocol", protocol),
    ])
}
