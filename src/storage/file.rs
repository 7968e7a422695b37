//! A table's files. These types are stored in run records, so their fields are part of the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::outside::ForeignFile;

/// The value of each partition column, as the Delta log spells it.
pub(super) type Partition = Arc<BTreeMap<String, Option<String>>>;

/// A Parquet file in a table's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(super) id: Uuid,
    pub(super) holds: Holds,
    pub(super) bytes: u64,
    /// Of all its bytes. Only a check reads them all.
    pub(super) crc32: u32,
    pub(super) rows: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) partition: Partition,
    #[serde(skip)]
    pub(super) foreign: Option<Arc<ForeignFile>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Holds {
    Rows,
    /// Rows, then a last column that says whether each came or went.
    Changes,
}

impl File {
    pub(super) fn name(&self) -> String {
        match self.holds {
            Holds::Rows => format!("part-{}.parquet", self.id),
            Holds::Changes => format!("_change_data/cdc-{}.parquet", self.id),
        }
    }
}

/// Where a file's deletion vector is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vector {
    pub(super) id: Uuid,
    pub(super) offset: u32,
    pub(super) bytes: u32,
    pub(super) rows: u32,
}

impl Vector {
    pub(super) fn name(&self) -> String {
        format!("deletion_vector_{}.bin", self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    #[serde(flatten)]
    pub(super) file: File,
    pub(super) written_ms: i64,
    pub(super) stats: Arc<super::stats::Stats>,
    pub(super) deleted: Option<Vector>,
    /// Whether it was as large as a file may be.
    pub(super) is_full: bool,
    /// In an append table, its earliest and latest stamp.
    pub(super) stamps: Option<[i64; 2]>,
}

impl DataFile {
    pub(super) fn live_rows(&self) -> u64 {
        u64::from(self.file.rows.saturating_sub(self.deleted.map_or(0, |vector| vector.rows)))
    }
}
