//! A snapshot of one table. These types are stored in run records, so their fields are part of the format.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::io::Io;
use super::options::Options;
use super::outside::{Foreign, ForeignFile};
use super::position::Position;
use super::types::holds_naive_timestamps;
use crate::zset::Order;

/// The last column of an append table: the `f` of the run that added the row.
pub(crate) fn stamp_field() -> FieldRef {
    Arc::new(Field::new("_duckstring_f", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// What a write asks a table to be. The fields are as a [`Layout`] has them.
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) kind: Kind,
    pub(crate) key: Option<Vec<usize>>,
    pub(crate) schema: SchemaRef,
    pub(crate) options: Options,
}

impl Shape {
    pub(crate) fn new(kind: Kind, key: Option<Vec<usize>>, schema: SchemaRef) -> Self {
        Self { kind, key, schema, options: Options::default() }
    }
}

/// What a table is, apart from its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Lasts as long as the folder.
    pub(crate) id: Uuid,
    /// New at each rewrite, and when columns are added. No change leads from one generation to another.
    pub(crate) generation: Uuid,
    pub(crate) folder: String,
    pub(crate) kind: Kind,
    /// Positions in the schema. `None` is a bag, and an empty key allows one row.
    pub(crate) key: Option<Vec<usize>>,
    #[serde(with = "schema_as_text")]
    pub(crate) schema: SchemaRef,
    /// Whether it ever needed Delta's `timestampNtz` feature, which cannot be taken back.
    pub(crate) naive_timestamps: bool,
    pub(crate) options: Options,
    /// Only for a table that something else writes.
    #[serde(skip)]
    pub(crate) foreign: Option<Arc<Foreign>>,
}

impl Layout {
    pub(crate) fn new(folder: String, Shape { kind, key, schema, options }: Shape) -> Self {
        let naive_timestamps = holds_naive_timestamps(&schema);
        Self {
            id: Uuid::new_v4(),
            generation: Uuid::new_v4(),
            folder,
            kind,
            key,
            schema,
            naive_timestamps,
            options,
            foreign: None,
        }
    }

    /// For planning over rows that are stored nowhere.
    pub(crate) fn unstored(schema: &SchemaRef) -> Arc<Self> {
        Arc::new(Self::new(String::new(), Shape::new(Kind::Overwrite, None, schema.clone())))
    }

    /// An empty hidden table's, in a folder of its own under that of a pond's line.
    pub(crate) fn hidden(line: &str, key: Option<Vec<usize>>, schema: SchemaRef) -> Self {
        Self::new(format!("{line}/_state/{}", Uuid::new_v4()), Shape::new(Kind::State, key, schema))
    }

    /// What a file's columns are cached by. A file outlives a generation when columns are added, which moves the last.
    pub(super) fn cached_as(&self, file: &File) -> Uuid {
        Uuid::from_u128(file.id.as_u128() ^ self.generation.as_u128())
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape { kind: self.kind, key: self.key.clone(), schema: self.schema.clone(), options: self.options.clone() }
    }

    /// Whether a row is removed by a deletion vector, and not by rewriting its file.
    pub(super) fn uses_vectors(&self) -> bool {
        matches!(self.kind, Kind::Merge | Kind::State) && !self.options.copy_on_write
    }

    /// The order in which rows are cut into files.
    pub(crate) fn order(&self) -> Order {
        let is_flat = |column: &usize| !self.schema.field(*column).data_type().is_nested();
        Order::ascending(self.key.clone().unwrap_or_else(|| self.columns().into_iter().filter(is_flat).collect()))
    }

    pub(crate) fn visible_columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len() - usize::from(self.kind == Kind::Append)).collect()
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

/// The value of each partition column, as the Delta log spells it.
pub(super) type Partition = Arc<BTreeMap<String, Option<String>>>;

/// A Parquet file in a table's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub(super) id: Uuid,
    pub(super) holds: Holds,
    pub(super) bytes: u64,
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

/// What one run did to a table. Versions chain backwards through the run records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// The Delta version. Compaction raises it, and leaves the rest as it is.
    pub(crate) number: u64,
    pub(crate) position: Position,
    pub(super) previous: Option<Position>,
    /// The run's time, in microseconds.
    pub(super) f: i64,
    /// In an append table: a row that the feed retracts has expired, if its stamp is before this.
    pub(super) expired_before: Option<i64>,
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

impl Version {
    fn first(generation: Uuid, io: &Io) -> Self {
        Self { f: io.f, number: 0, ..Self::foreign(Position { generation, run: io.sequence, stamp: Uuid::new_v4() }) }
    }

    /// One of which only the position is known.
    pub(super) fn foreign(position: Position) -> Self {
        let (number, tally) = (position.run, Tally::default());
        Self { number, position, previous: None, f: 0, expired_before: None, feed: vec![], tally, writes: 0 }
    }
}

impl Table {
    /// A table with no rows.
    pub(crate) fn create(layout: Layout, io: &Io) -> Self {
        Self { version: Arc::new(Version::first(layout.generation, io)), layout: Arc::new(layout), files: vec![] }
    }

    /// The next generation in the same folder, with no rows yet. `None` if the shape needs a folder of its own: it is of
    /// another kind, or must not declare deletion vectors, which a Delta table cannot take back.
    pub(crate) fn emptied(&self, shape: Shape, io: &Io) -> Option<Self> {
        let mut layout = Layout { id: self.layout.id, ..Layout::new(self.layout.folder.clone(), shape) };
        if layout.kind != self.layout.kind || (self.layout.uses_vectors() && !layout.uses_vectors()) {
            return None;
        }
        layout.naive_timestamps |= self.layout.naive_timestamps;
        let mut table = Self::create(layout, io);
        Arc::make_mut(&mut table.version).number = self.next_version(io).number;
        Some(table)
    }

    /// With more columns, which are NULL in its rows so far. It keeps its files and its history.
    pub(crate) fn widened(&self, schema: SchemaRef, io: &Io) -> Self {
        let naive_timestamps = self.layout.naive_timestamps || holds_naive_timestamps(&schema);
        let layout = Arc::new(Layout { generation: Uuid::new_v4(), schema, naive_timestamps, ..(*self.layout).clone() });
        let table = Self { layout, ..self.clone() };
        Self { version: Arc::new(table.next_version(io)), ..table }
    }

    /// Only the files that an earlier state of it lacks.
    pub(crate) fn files_beyond(&self, earlier: &Self) -> Self {
        let old = HashSet::<_>::from_iter(earlier.files.iter().map(|file| file.file.id));
        Self { files: self.files.iter().filter(|file| !old.contains(&file.file.id)).cloned().collect(), ..self.clone() }
    }

    pub(crate) fn with_key(&self, key: Option<Vec<usize>>) -> Self {
        Self { layout: Arc::new(Layout { key, ..(*self.layout).clone() }), ..self.clone() }
    }

    /// With the key and the options of a later state of the same generation.
    pub(crate) fn laid_out_as(&self, later: &Self) -> Self {
        Self { layout: later.layout.clone(), ..self.clone() }
    }

    /// `None` if its files would have to be written again.
    pub(crate) fn with_options(&self, options: &Options) -> Option<Self> {
        let layout = Arc::new(Layout { options: options.clone(), ..(*self.layout).clone() });
        (layout.uses_vectors() == self.layout.uses_vectors() && options.partition_by == self.layout.options.partition_by)
            .then(|| Self { layout, ..self.clone() })
    }

    /// The version that a further write by this run adds to. A run's writes make one Delta version between them.
    pub(super) fn next_version(&self, io: &Io) -> Version {
        let first = Version::first(self.layout.generation, io);
        if self.position().run == io.sequence {
            return Version { position: first.position, ..(*self.version).clone() };
        }
        Version { number: self.version.number + 1, previous: Some(self.position()), ..first }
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

    /// The size of its data files.
    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.file.bytes).sum()
    }

    /// One of so many shares of its files, which between them have each file once.
    pub(crate) fn share(&self, share: usize, shares: usize) -> Self {
        Self { files: self.files.iter().skip(share).step_by(shares).cloned().collect(), ..self.clone() }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.files.len()
    }
}

/// Arrow's IPC encoding is the one spelling of a schema that Arrow keeps stable.
pub(super) mod schema_as_text {
    use arrow::datatypes::SchemaRef;
    use arrow::ipc::reader::StreamReader;
    use arrow::ipc::writer::StreamWriter;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(crate) fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner).map_err(ser::Error::custom)?;
        serializer.serialize_str(&z85::encode(bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = z85::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(StreamReader::try_new(bytes.as_slice(), None).map_err(de::Error::custom)?.schema())
    }
}
