//! A table's files. These types are stored in run records, so their fields are part of the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::storage::delta::Inline;
use crate::storage::outside::ForeignFile;
use crate::storage::{Held, Seal};
use crate::task::unique_id;

/// The value of each partition column, as the Delta log spells it.
pub(in crate::storage) type Partition = Arc<BTreeMap<String, Option<String>>>;

/// A Parquet file in a table's folder, or the rows that stand in for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(in crate::storage) id: Uuid,
    pub(in crate::storage) holds: Holds,
    pub(in crate::storage) bytes: u64,
    /// The checksum of the whole file. `None` for a file that another program wrote.
    pub(in crate::storage) crc32: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::storage) seal: Option<Seal>,
    pub(in crate::storage) rows: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(in crate::storage) partition: Partition,
    #[serde(skip)]
    pub(in crate::storage) foreign: Option<Arc<ForeignFile>>,
    /// If set, the rows are here, and in no store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::storage) held: Option<Arc<Held>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::storage) enum Holds {
    Rows,
    /// A change file: the table's columns, then `_change_type`.
    Changes,
}

/// The tag of a Delta action that has its file's checksums, for a Millpond that reads the table from outside.
pub(in crate::storage) const CHECKSUMS: &str = "millpond.checksums";

impl File {
    /// A file whose bytes are not known yet.
    pub(in crate::storage) fn new(id: Uuid, holds: Holds, rows: u32, partition: Partition) -> Self {
        Self { id, holds, bytes: 0, crc32: None, seal: None, rows, partition, foreign: None, held: None }
    }

    pub(in crate::storage) fn checksums(&self) -> String {
        serde_json::json!([self.crc32, self.seal]).to_string()
    }

    pub(in crate::storage) fn with_checksums(self, text: Option<&str>) -> Self {
        let (crc32, seal) = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        Self { crc32, seal, ..self }
    }

    pub(in crate::storage) fn name(&self) -> String {
        match self.holds {
            Holds::Rows => format!("part-{}.parquet", self.id),
            Holds::Changes => format!("_change_data/cdc-{}.parquet", self.id),
        }
    }
}

/// A file's deletion vector, or where that is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vector {
    pub(in crate::storage) id: Uuid,
    pub(in crate::storage) offset: u32,
    pub(in crate::storage) bytes: u32,
    pub(in crate::storage) rows: u32,
    /// The time, in microseconds, of the earliest run that deleted one of these rows.
    #[serde(default)]
    pub(in crate::storage) since: i64,
    /// If set, the rows are here, and the id names no file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::storage) inline: Option<Inline>,
}

impl Vector {
    pub(in crate::storage) fn name(&self) -> String {
        format!("deletion_vector_{}.bin", self.id)
    }

    pub(in crate::storage) fn rows_inline(&self) -> Option<&Arc<RoaringBitmap>> {
        self.inline.as_ref().map(|inline| &inline.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    #[serde(flatten)]
    pub(in crate::storage) file: File,
    pub(in crate::storage) written_ms: i64,
    pub(in crate::storage) stats: Arc<super::stats::Stats>,
    pub(in crate::storage) deleted: Option<Vector>,
    /// Whether the file was closed because it reached the size limit.
    pub(in crate::storage) is_full: bool,
    /// In an append table, the file's earliest and latest stamp.
    pub(in crate::storage) stamps: Option<[i64; 2]>,
}

impl DataFile {
    /// The names of the data file and of its deletion vector, as far as they are in the store.
    pub(in crate::storage) fn names(&self) -> impl Iterator<Item = String> {
        self.stored().map(File::name).into_iter().chain(self.stored_vector().map(Vector::name))
    }

    pub(in crate::storage) fn stored(&self) -> Option<&File> {
        self.file.held.is_none().then_some(&self.file)
    }

    pub(in crate::storage) fn stored_vector(&self) -> Option<&Vector> {
        self.deleted.as_ref().filter(|vector| vector.inline.is_none())
    }

    pub(in crate::storage) fn deleted_rows(&self) -> u32 {
        self.deleted.as_ref().map_or(0, |vector| vector.rows)
    }

    pub(in crate::storage) fn live_rows(&self) -> u64 {
        u64::from(self.file.rows.saturating_sub(self.deleted_rows()))
    }
}

pub(in crate::storage) fn new_id(sequence: u64) -> Uuid {
    let mut bytes = unique_id().into_bytes();
    bytes[..6].copy_from_slice(&sequence.to_be_bytes()[2..]);
    Uuid::from_bytes(bytes)
}

pub(in crate::storage) fn sequence_of(id: Uuid) -> u64 {
    id.as_u64_pair().0 >> 16
}

/// The id in a file's path, or `None` for a file that no run wrote.
pub(in crate::storage) fn id_in(path: &str) -> Option<Uuid> {
    let after = |start: &str| path.rsplit_once(start)?.1.split_once('.').filter(|(_, ending)| !ending.contains('/'));
    ["/part-", "/cdc-", "/deletion_vector_", "/_objects/"].into_iter().find_map(|start| Uuid::try_parse(after(start)?.0).ok())
}
