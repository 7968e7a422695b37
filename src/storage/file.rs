//! A table's files. These types are stored in run records, so their fields are part of the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::outside::ForeignFile;
use super::sums::Seal;

/// The value of each partition column, as the Delta log spells it.
pub(super) type Partition = Arc<BTreeMap<String, Option<String>>>;

/// A Parquet file in a table's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(super) id: Uuid,
    pub(super) holds: Holds,
    pub(super) bytes: u64,
    /// Of all its bytes. It is not known of a file that another program wrote.
    pub(super) crc32: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) seal: Option<Seal>,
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

/// The tag of a Delta action that has its file's checksums, for a Millpond that reads the table from outside.
pub(super) const CHECKSUMS: &str = "millpond.checksums";

impl File {
    pub(super) fn checksums(&self) -> String {
        serde_json::json!([self.crc32, self.seal]).to_string()
    }

    pub(super) fn with_checksums(self, text: Option<&str>) -> Self {
        let (crc32, seal) = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        Self { crc32, seal, ..self }
    }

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
    /// The time, in microseconds, of the run that deleted the first of them.
    #[serde(default)]
    pub(super) since: i64,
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
    /// Its own name, and that of its deletion vector.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        [self.file.name()].into_iter().chain(self.deleted.map(|vector| vector.name()))
    }

    pub(super) fn live_rows(&self) -> u64 {
        u64::from(self.file.rows.saturating_sub(self.deleted.map_or(0, |vector| vector.rows)))
    }
}
