//! What a table is, apart from its rows. These types are stored in run records, so their fields are part of the format.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::holds_naive_timestamps;
use super::{File, RESERVED};
use crate::options::StoredOptions;
use crate::storage::file_type;
use crate::storage::outside::Foreign;
use crate::task::unique_id;
use crate::zset::Order;

/// The last column of an append table: the `f` of the run that added the row.
pub(crate) const STAMP: &str = "_duckstring_f";

pub(crate) fn stamp_field() -> FieldRef {
    Arc::new(Field::new(STAMP, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true))
}

/// An append table's schema, from its visible columns.
pub(crate) fn with_stamp(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new([&schema.fields()[..], &[stamp_field()]].concat()))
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

/// What a write asks a table to be. The fields mean the same as in a [`Layout`].
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) kind: Kind,
    pub(crate) key: Option<Vec<usize>>,
    pub(crate) schema: SchemaRef,
    pub(crate) options: StoredOptions,
}

impl Shape {
    pub(crate) fn new(kind: Kind, key: Option<Vec<usize>>, schema: SchemaRef) -> Self {
        Self { kind, key, schema, options: StoredOptions::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Lasts as long as the folder.
    pub(crate) id: Uuid,
    /// Changes at each rewrite, and when columns are added. Only the columns that have stayed as they were can be followed across that.
    pub(crate) generation: Uuid,
    pub(crate) folder: String,
    pub(crate) kind: Kind,
    /// Positions in the schema. `None` is a bag, and an empty key allows one row.
    pub(crate) key: Option<Vec<usize>>,
    #[serde(with = "schema_as_text")]
    pub(crate) schema: SchemaRef,
    /// Whether the table has ever needed Delta's `timestampNtz` feature, which cannot be taken back.
    pub(crate) naive_timestamps: bool,
    pub(crate) options: StoredOptions,
    /// Set only for an outside table.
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

    /// The layout of a hidden table, in a fresh folder under the folder `line`.
    pub(crate) fn hidden(line: &str, key: Option<Vec<usize>>, schema: SchemaRef) -> Self {
        Self::new(format!("{line}/_state/{}", unique_id()), Shape::new(Kind::State, key, schema))
    }

    /// The cache id of a file's columns. It includes the generation, since adding columns keeps the file but moves the last one.
    pub(in crate::storage) fn cached_as(&self, file: &File) -> Uuid {
        Uuid::from_u128(file.id.as_u128() ^ self.generation.as_u128())
    }

    /// The layout in which these columns, given in lower case, have names that no file has.
    pub(in crate::storage) fn blanking(&self, columns: &[&String]) -> Self {
        let field = |(at, field): (usize, &FieldRef)| match columns.contains(&&field.name().to_lowercase()) {
            true => Arc::new(field.as_ref().clone().with_name(format!("{RESERVED}blank_{at}"))),
            false => field.clone(),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(self.schema.fields().iter().enumerate().map(field))));
        Self { generation: Uuid::new_v4(), schema, ..self.clone() }
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape { kind: self.kind, key: self.key.clone(), schema: self.schema.clone(), options: self.options.clone() }
    }

    /// Whether a row is removed by a deletion vector, and not by rewriting its file.
    pub(in crate::storage) fn uses_vectors(&self) -> bool {
        matches!(self.kind, Kind::Merge | Kind::State) && !self.options.copy_on_write
    }

    /// The order in which rows are cut into files.
    pub(crate) fn order(&self) -> Order {
        Order::ascending(self.order_columns())
    }

    fn order_columns(&self) -> Vec<usize> {
        let is_flat = |column: &usize| !self.schema.field(*column).data_type().is_nested();
        self.key.clone().unwrap_or_else(|| self.columns().into_iter().filter(is_flat).collect())
    }

    /// Whether writes put their rows in that order. Other tables keep them as they came.
    pub(in crate::storage) fn is_sorted(&self) -> bool {
        (self.key.is_some() && self.foreign.is_none()) || matches!(self.kind, Kind::Merge | Kind::State)
    }

    /// The leading columns of the files' order that a lookup by these columns can search. Empty unless that leaves little else to
    /// compare: the lookup has to be by no other column, or by the whole order.
    pub(in crate::storage) fn searchable(&self, by: &[usize]) -> Vec<usize> {
        if !self.is_sorted() || !self.options.cluster.by.is_empty() {
            return vec![];
        }
        let order = self.order_columns();
        let mut leading = Vec::from_iter(order.iter().copied().take_while(|column| by.contains(column)));
        // Parquet's bounds leave out NaN, and a nested column has none.
        let has_bounds = |&column: &usize| {
            let data_type = self.schema.field(column).data_type();
            !data_type.is_floating() && !data_type.is_nested() && file_type(data_type) == *data_type
        };
        if leading.len() < order.len().min(by.len()) || !leading.first().is_some_and(has_bounds) {
            leading.clear();
        }
        leading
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

    pub(in crate::storage) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }
}

/// Stores a schema in Arrow's IPC encoding, the only serialised form that Arrow keeps stable.
pub(in crate::storage) mod schema_as_text {
    use arrow::datatypes::SchemaRef;
    use arrow::error::ArrowError;
    use arrow::ipc::reader::StreamReader;
    use arrow::ipc::writer::StreamWriter;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(crate) fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner).map_err(ser::Error::custom)?;
        // Arrow writes deeper types than it reads, and an unreadable record would make its pond impossible to open.
        read(&bytes).map_err(|error| ser::Error::custom(format_args!("a type is too large to store: {error}")))?;
        serializer.serialize_str(&z85::encode(bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        read(&z85::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?).map_err(de::Error::custom)
    }

    /// Arrow panics at a type that it does not know.
    fn read(bytes: &[u8]) -> Result<SchemaRef, ArrowError> {
        let read = std::panic::catch_unwind(|| Ok(StreamReader::try_new(bytes, None)?.schema()));
        read.unwrap_or_else(|_| Err(ArrowError::IpcError("it is no schema".into())))
    }
}
