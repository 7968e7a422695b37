//! A few rows that stand in for a file: until their run commits, or for good in the records of a hidden table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Block, Reader};
use crate::error::Result;
use crate::zset::take_columns;

/// It is stored as an Arrow IPC stream, in Z85.
#[derive(derive_more::Debug)]
#[debug("Held")]
pub(crate) struct Held {
    schema: SchemaRef,
    columns: Vec<Arc<Block>>,
}

/// A file's id tells what it holds.
impl PartialEq for Held {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Held {
    /// Copies rows that are a slice of larger buffers, so as not to keep those.
    pub(in crate::storage) fn new(rows: &RecordBatch, bytes: usize) -> Result<Self> {
        const SLACK_PER_COLUMN: usize = 512;
        if rows.get_array_memory_size() <= 2 * bytes + SLACK_PER_COLUMN * rows.num_columns() {
            return Ok(Self::of(rows));
        }
        Ok(Self::of(&take_record_batch(rows, &UInt32Array::from_iter_values(0..rows.num_rows() as u32))?))
    }

    fn of(rows: &RecordBatch) -> Self {
        Self { schema: rows.schema(), columns: rows.columns().iter().cloned().map(Block::new).collect() }
    }

    /// Whether it has a column, and this many rows.
    pub(in crate::storage) fn has_rows(&self, rows: u32) -> bool {
        self.columns.first().is_some_and(|column| column.values.len() == rows as usize)
    }

    pub(in crate::storage) fn column(&self, name: &str) -> Option<Arc<Block>> {
        self.schema.fields().find(name).map(|(at, _)| self.columns[at].clone())
    }

    fn encode(&self) -> Result<Vec<u8>, ArrowError> {
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let mut writer = StreamWriter::try_new_with_options(Vec::new(), &self.schema, options)?;
        writer.write(&RecordBatch::try_new(self.schema.clone(), self.columns.iter().map(|own| own.values.clone()).collect())?)?;
        writer.into_inner()
    }
}

impl Serialize for Held {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&z85::encode(self.encode().map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Held {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = z85::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        // Arrow panics at a type that it does not know.
        let rows = std::panic::catch_unwind(|| StreamReader::try_new(&bytes[..], None).ok()?.next()?.ok());
        rows.ok().flatten().map(|rows| Self::of(&rows)).ok_or_else(|| de::Error::custom("some rows cannot be read"))
    }
}

impl Reader {
    /// All of one of the table's columns, out of the rows that this file holds.
    pub(in crate::storage) fn held_block(&self, held: &Held, column: usize) -> Result<Arc<Block>> {
        match self.find(column, held.schema.fields()) {
            Some(at) => Ok(held.columns[at].clone()),
            None => self.absent(column, self.file.rows as usize).map(Block::new),
        }
    }

    pub(super) fn held_ranges(&self, held: &Held, columns: &[usize], ranges: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        let whole =
            columns.iter().map(|&column| Ok(self.held_block(held, column)?.values.clone())).collect::<Result<Vec<_>>>()?;
        take_columns(&whole, &UInt32Array::from_iter_values(ranges.iter().cloned().flatten().map(|row| row as u32)))
    }
}
