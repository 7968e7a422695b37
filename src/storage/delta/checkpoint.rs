//! Delta checkpoints, which spare outside readers from replaying the whole log.
//!
//! Each has a mark and a CRC-32 of all its other bytes just before its footer, where Parquet's readers do not look.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entry::table_actions;
use super::{CHECKPOINT, actions_of, log_folder, log_path};
use crate::error::Result;
use crate::storage::{Layout, Storage, Table, footer_at};
use crate::task::blocking;

pub(in crate::storage) const POINTER: &str = "_last_checkpoint";
const MARK: &[u8] = b"millpond";
/// For how long a checkpoint lists a file that was removed. It is the protocol's default.
const TOMBSTONE_LIFE: TimeDelta = TimeDelta::weeks(1);
/// A checkpoint is due after one version for every this many actions in the last checkpoint, which amortises a large one.
const ACTIONS_PER_VERSION: u64 = 100;
const ENTRIES_AT_ONCE: usize = 16;
const ROWS_AT_ONCE: usize = 8192;

/// Names a table's latest checkpoint.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::storage) struct LastCheckpoint {
    pub(in crate::storage) version: u64,
    size: u64,
}

pub(in crate::storage) fn pointer_path(layout: &Layout) -> String {
    format!("{}/{POINTER}", log_folder(&layout.folder))
}

impl Storage {
    pub(in crate::storage) async fn last_checkpoint(&self, layout: &Layout) -> Result<Option<LastCheckpoint>> {
        Ok(self.store.read(&pointer_path(layout)).await?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    /// The table's log entries must be durable first.
    pub(in crate::storage) async fn checkpoint_if_due(&self, table: &Table, now: DateTime<Utc>) -> Result<()> {
        match self.last_checkpoint(&table.layout).await? {
            Some(last) if table.version.number.saturating_sub(last.version) * ACTIONS_PER_VERSION < last.size => Ok(()),
            last => self.write_checkpoint(table, last.map(|last| last.version), now).await.map(drop),
        }
    }

    /// `earlier` is a version whose checkpoint, if any, supplies the older tombstones. `_last_checkpoint` is never moved back.
    pub(in crate::storage) async fn write_checkpoint(
        &self,
        table: &Table,
        earlier: Option<u64>,
        now: DateTime<Utc>,
    ) -> Result<LastCheckpoint> {
        let (layout, version, mut actions) = (&table.layout, table.version.number, table_actions(table)?);
        let since = now.checked_sub_signed(TOMBSTONE_LIFE).unwrap_or(now).timestamp_millis();
        let earlier = match earlier.filter(|earlier| *earlier < version) {
            Some(at) => self.store.read(&log_path(layout, at, CHECKPOINT)).await?.filter(|bytes| is_sound(bytes)).zip(Some(at)),
            None => None,
        };
        let first = earlier.as_ref().map_or(0, |(_, at)| at + 1);
        let paths = Vec::from_iter((first..=version).rev()).into_iter().map(|version| log_path(layout, version, "json"));
        let read = |path: String| async move {
            let Some(entry) = self.store.read(&path).await? else { return Ok(None) };
            blocking(move || Ok(actions_of(&entry))).await
        };
        let mut entries = stream::iter(paths).map(read).buffered(ENTRIES_AT_ONCE).boxed();
        while let Some(entry) = entries.try_next().await?.flatten()
            && entry[0]["commitInfo"]["timestamp"].as_i64() >= Some(since)
        {
            actions.extend(entry.into_iter().filter(|action| action.get("remove").is_some()));
        }
        let (bytes, size) = blocking(move || encode(&actions, earlier.map(|(bytes, _)| bytes), since)).await?;
        self.store.replace(&log_path(layout, version, CHECKPOINT), bytes.into()).await?;
        if self.last_checkpoint(layout).await?.is_none_or(|last| last.version <= version) {
            self.point_at(layout, LastCheckpoint { version, size }).await?;
        }
        Ok(LastCheckpoint { version, size })
    }

    pub(in crate::storage) async fn point_at(&self, layout: &Layout, pointer: LastCheckpoint) -> Result<()> {
        self.store.replace(&pointer_path(layout), json!(pointer).to_string().into()).await
    }
}

/// Whether a checkpoint is as Millpond wrote it.
pub(in crate::storage) fn is_sound(file: &[u8]) -> bool {
    let check = || {
        let (body, footer) = file.split_at(footer_at(file)?);
        let (body, crc32) = body.split_last_chunk()?;
        let mut hasher = crc32fast::Hasher::new();
        [body.strip_suffix(MARK)?, footer].into_iter().for_each(|part| hasher.update(part));
        Some(hasher.finalize() == u32::from_le_bytes(*crc32))
    };
    check() == Some(true)
}

/// Whether a checkpoint of format 1, which has no checksum, can be read and has as many actions as its table.
pub(in crate::storage) async fn is_whole(file: Bytes, table: &Table) -> Result<bool> {
    let actions = table_actions(table)?.len();
    let count = move || {
        let batches = ParquetRecordBatchReader::try_new(file, actions).ok()?;
        batches.map(|batch| Some(batch.ok()?.num_rows())).sum::<Option<usize>>()
    };
    Ok(!table.version.is_guarded && blocking(move || Ok(count())).await.ok().flatten() == Some(actions))
}

/// Encodes `actions` as a checkpoint, with the tombstones of `earlier` from `since` on. Also returns the count of actions.
fn encode(actions: &[Value], earlier: Option<Bytes>, since: i64) -> Result<(Vec<u8>, u64)> {
    let (schema, properties) = (Arc::new(schema()), WriterProperties::builder().set_compression(Compression::SNAPPY).build());
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    let mut decoder = ReaderBuilder::new(schema).with_batch_size(actions.len()).build_decoder()?;
    decoder.serialize(actions)?;
    decoder.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
    for rows in earlier.map(|earlier| ParquetRecordBatchReader::try_new(earlier, ROWS_AT_ONCE)).transpose()?.into_iter().flatten()
    {
        tombstones(&rows?, since).transpose()?.iter().try_for_each(|batch| writer.write(batch))?;
    }
    let size = writer.finish()?.file_metadata().num_rows() as u64;
    let mut file = std::mem::take(writer.inner_mut());
    let (at, mark) = (footer_at(&file).unwrap_or(0), [MARK, &crc32fast::hash(&file).to_le_bytes()].concat());
    file.splice(at..at, mark);
    Ok((file, size))
}

fn tombstones(actions: &RecordBatch, since: i64) -> Option<Result<RecordBatch>> {
    let times = actions.column_by_name("remove")?.as_struct_opt()?.column_by_name("deletionTimestamp")?;
    let is_kept = BooleanArray::from_iter(times.as_primitive_opt::<Int64Type>()?.iter().map(|time| Some(time >= Some(since))));
    Some(filter_record_batch(actions, &is_kept).map_err(Into::into))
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
        group("add", [file.clone(), vec![field("modificationTime", Int64), field("stats", Utf8), map("tags")]].concat()),
        group("remove", [file, vec![field("deletionTimestamp", Int64)]].concat()),
        group("metaData", metadata),
        group("protocol", protocol),
    ])
}
