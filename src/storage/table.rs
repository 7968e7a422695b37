//! A snapshot of one table. These types are stored in run records, so their fields are part of the format.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::holds_naive_timestamps;

/// The last column of an append table: the `f` of the run that added the row.
pub(crate) const STAMP: &str = "_duckstring_f";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Overwrite,
    Append,
    Merge,
    /// An operator's hidden state: a merge table with no change feed and no Delta log.
    State,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Overwrite => "overwrite",
            Self::Append => "append",
            Self::Merge => "merge",
            Self::State => "state",
        }
    }
}

/// What a table is, apart from its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Lasts as long as the folder.
    pub(crate) id: Uuid,
    /// New at each rewrite. No change leads from one generation to another.
    pub(crate) generation: Uuid,
    pub(crate) folder: String,
    pub(crate) kind: Kind,
    /// Positions in the schema. `None` is a bag, and an empty key allows one row.
    pub(crate) key: Option<Vec<usize>>,
    #[serde(with = "schema_as_text")]
    pub(crate) schema: SchemaRef,
    /// Whether it ever needed Delta's `timestampNtz` feature, which cannot be taken back.
    pub(crate) naive_timestamps: bool,
}

impl Layout {
    pub(crate) fn new(folder: String, kind: Kind, key: Option<Vec<usize>>, schema: SchemaRef) -> Self {
        let naive_timestamps = holds_naive_timestamps(&schema);
        Self { id: Uuid::new_v4(), generation: Uuid::new_v4(), folder, kind, key, schema, naive_timestamps }
    }

    /// The schema without system columns.
    pub(crate) fn visible(&self) -> SchemaRef {
        match (self.kind, self.schema.fields().split_last()) {
            (Kind::Append, Some((_, columns))) => Arc::new(Schema::new(columns.to_vec())),
            _ => self.schema.clone(),
        }
    }

    pub(crate) fn columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).collect()
    }

    /// The columns that tell rows apart.
    pub(crate) fn identity(&self) -> Vec<usize> {
        self.key.clone().unwrap_or_else(|| self.columns())
    }

    pub(crate) fn key_names(&self) -> Option<Vec<String>> {
        Some(self.key.as_ref()?.iter().map(|&column| self.schema.field(column).name().clone()).collect())
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }
}

/// A Parquet file in a table's folder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(super) id: Uuid,
    pub(super) holds: Holds,
    pub(super) bytes: u64,
    pub(super) rows: u32,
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
}

impl DataFile {
    pub(super) fn live_rows(&self) -> u64 {
        u64::from(self.file.rows.saturating_sub(self.deleted.map_or(0, |vector| vector.rows)))
    }
}

/// The size of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) added: u64,
    pub(crate) retracted: u64,
    /// An update counts once.
    pub(crate) keys: u64,
}

impl Tally {
    pub(crate) fn is_empty(&self) -> bool {
        self.added == 0 && self.retracted == 0
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { added: self.added + other.added, retracted: self.retracted + other.retracted, keys: self.keys + other.keys }
    }
}

/// One state of one table, which no other state of any table shares, even after a restore from backup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) generation: Uuid,
    /// The run that made it, by sequence number.
    pub(crate) run: u64,
    pub(crate) stamp: Uuid,
}

/// What one run did to a table. Versions chain backwards through the run records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// The Delta version.
    pub(crate) number: u64,
    pub(crate) position: Position,
    pub(super) previous: Option<Position>,
    /// The files that hold the change from `previous`.
    pub(super) feed: Vec<File>,
    pub(super) tally: Tally,
    /// How many writes the feed and the tally add up. They are net only for one.
    pub(super) writes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) layout: Arc<Layout>,
    pub(crate) version: Arc<Version>,
    pub(super) files: Vec<Arc<DataFile>>,
}

impl Table {
    /// A table with no rows, made by the run with this sequence number.
    pub(crate) fn create(layout: Layout, run: u64) -> Self {
        let position = Position { generation: layout.generation, run, stamp: Uuid::new_v4() };
        let version = Version { number: 0, position, previous: None, feed: vec![], tally: Tally::default(), writes: 0 };
        Self { layout: Arc::new(layout), version: Arc::new(version), files: vec![] }
    }

    /// The next generation in the same folder, with no rows yet.
    pub(crate) fn emptied(&self, key: Option<Vec<usize>>, schema: SchemaRef, run: u64) -> Self {
        let mut layout = Layout { id: self.layout.id, ..Layout::new(self.layout.folder.clone(), self.layout.kind, key, schema) };
        layout.naive_timestamps |= self.layout.naive_timestamps;
        let mut table = Self::create(layout, run);
        Arc::make_mut(&mut table.version).number = self.next_version(run).number;
        table
    }

    pub(crate) fn with_key(&self, key: Option<Vec<usize>>) -> Self {
        Self { layout: Arc::new(Layout { key, ..(*self.layout).clone() }), ..self.clone() }
    }

    /// The version that a further write by this run adds to. A run makes one Delta version, however often it writes.
    pub(super) fn next_version(&self, run: u64) -> Version {
        let position = Position { run, stamp: Uuid::new_v4(), ..self.position() };
        if self.position().run == run {
            return Version { position, ..(*self.version).clone() };
        }
        let previous = Some(self.position());
        Version { number: self.version.number + 1, position, previous, feed: vec![], tally: Tally::default(), writes: 0 }
    }

    pub(crate) fn position(&self) -> Position {
        self.version.position
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.layout.schema
    }

    pub(crate) fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.live_rows()).sum()
    }
}

/// Arrow's IPC encoding is the one spelling of a schema that Arrow keeps stable.
mod schema_as_text {
    use arrow::datatypes::SchemaRef;
    use arrow::ipc::reader::StreamReader;
    use arrow::ipc::writer::StreamWriter;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(super) fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner).map_err(ser::Error::custom)?;
        serializer.serialize_str(&z85::encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = z85::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(StreamReader::try_new(bytes.as_slice(), None).map_err(de::Error::custom)?.schema())
    }
}
