//! What it takes to read the files of one outside table, for as long as its columns stay the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::ParquetMetaData;
use roaring::RoaringBitmap;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::mapping::{Mapping, id_of};
use super::{Descriptor, FileAction, Latest, path_of};
use crate::error::{Error, Result, error, fail};
use crate::storage::delta::vectors;
use crate::storage::store::if_found;
use crate::storage::{
    CHECKSUMS, DataFile, File, Holds, Kind, Layout, ROW_GROUP_ROWS, Reader, Shape, Stats, Storage, Vector, check_columns,
    has_range, position_of, store_as, with_int96_whole,
};
use crate::zset::normalise;

#[derive(Debug)]
pub(crate) struct Foreign {
    /// Rooted so that the path of a URL is also the path in the store.
    pub(in crate::storage) objects: Arc<dyn ObjectStore>,
    pub(super) root: Url,
    pub(super) generation: Uuid,
    /// The layout's columns, as the log declares them.
    pub(super) declared: Fields,
    pub(super) partitioned: Vec<usize>,
    pub(super) mapping: Mapping,
}

impl PartialEq for Foreign {
    fn eq(&self, other: &Self) -> bool {
        (&self.root, self.generation) == (&other.root, other.generation)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct ForeignFile {
    pub(in crate::storage) path: Path,
    pub(super) vector: Option<Descriptor>,
}

impl ForeignFile {
    pub(in crate::storage) fn vector_bytes(&self) -> u64 {
        self.vector.as_ref().map_or(0, |vector| vector.size_in_bytes.try_into().unwrap_or(0))
    }
}

/// The part of a file's statistics that every writer keeps exact.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoggedStats {
    num_records: Option<u32>,
    min_values: BTreeMap<String, Value>,
    max_values: BTreeMap<String, Value>,
}

impl Foreign {
    pub(super) fn layout(
        objects: Arc<dyn ObjectStore>,
        root: Url,
        latest: &Latest,
        key: Option<&[String]>,
    ) -> Result<(Arc<Layout>, Arc<Self>)> {
        let (metadata, generation) = (&latest.metadata, latest.metadata.generation()?);
        let (declared, shown) = metadata.columns()?;
        let schema = Arc::new(Schema::new(shown));
        check_columns(&schema)?;
        let partitioned = metadata.partition_columns.iter().filter_map(|name| position_of(&schema, name)).collect();
        let in_key = |name: &String| position_of(&schema, name).ok_or_else(|| error!(Plan, "it has no column {name} for its pk"));
        let key = key.map(|names| names.iter().map(in_key).collect::<Result<Vec<_>>>()).transpose()?;
        // Nothing enforces the key of an overwrite table, so no result depends on it.
        let layout = Layout::new(root.to_string(), Shape::new(Kind::Overwrite, key, schema));
        let foreign = Self { objects, root, generation, declared: declared.into(), partitioned, mapping: Mapping(latest.mode) };
        let foreign = Arc::new(foreign);
        Ok((Arc::new(Layout { id: generation, generation, foreign: Some(foreign.clone()), ..layout }), foreign))
    }

    /// A path in the log may be a whole URL, as in a shallow clone.
    fn path_at(&self, url: &Url) -> Result<Path> {
        let is_local = |url: &Url| url.scheme() == "file";
        if is_local(url) != is_local(&self.root)
            || (url.username(), url.host_str()) != (self.root.username(), self.root.host_str())
        {
            fail!(Plan, "its file {} is in another bucket or store than its log, which Millpond does not follow", url.path());
        }
        path_of(url)
    }

    /// The file that an action names, with no size or rows yet.
    pub(super) fn file(&self, action: &FileAction, holds: Holds) -> Result<DataFile> {
        let url = self.root.join(&action.path).map_err(|error| error!(Corrupt, "{} is not a path: {error}", action.path))?;
        let (path, vector) = (self.path_at(&url)?, action.deletion_vector.clone().filter(|vector| vector.cardinality > 0));
        let id =
            id_of(json!([self.generation, path.as_ref().strip_prefix(path_of(&self.root)?.as_ref()).unwrap_or(path.as_ref())]));
        let deleted = vector.as_ref().map(|vector| {
            let (id, rows) = (id_of(json!([id, vector.path_or_inline_dv, vector.offset])), vector.cardinality.try_into());
            Vector { id, offset: 0, bytes: 0, rows: rows.unwrap_or(u32::MAX), since: 0, inline: None }
        });
        let value_of = |field: &FieldRef| {
            let text = action.partition_values.as_ref()?.get(self.mapping.physical_name(field))?.clone();
            text.filter(|text| !text.is_empty())
        };
        let partition = self.partitioned.iter().map(|&at| (self.declared[at].name().clone(), value_of(&self.declared[at])));
        let (partition, foreign) = (Arc::new(partition.collect()), Some(Arc::new(ForeignFile { path, vector })));
        let checksums = action.tags.as_ref().and_then(|tags| tags.get(CHECKSUMS)?.as_deref());
        let file = File { foreign, ..File::new(id, holds, 0, partition) }.with_checksums(checksums);
        Ok(DataFile { file, written_ms: 0, stats: Arc::default(), deleted, is_full: false, stamps: None })
    }

    /// The file that an `add` action names, with its size, rows and bounds. It is opened only if the log has no row count.
    pub(super) async fn added(&self, storage: &Arc<Storage>, layout: &Arc<Layout>, action: FileAction) -> Result<Arc<DataFile>> {
        let logged: LoggedStats = action.stats.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let mut described = self.file(&action, Holds::Rows)?;
        described.file.bytes = action.size.unwrap_or(0).max(0) as u64;
        described.file.rows = match logged.num_records {
            Some(rows) => rows,
            None => Reader::new(storage, layout, &described.file).count_rows().await?,
        };
        let bounds = self.declared.iter().filter(|field| has_range(field.data_type())).filter_map(|field| {
            let name = self.mapping.physical_name(field);
            let bounds = match described.file.partition.get(field.name()) {
                Some(text) => text
                    .as_deref()
                    .map(|text| text.parse::<i64>().map_or(text.into(), Value::from))
                    .map(|only| (only.clone(), only)),
                None => logged.min_values.get(name).cloned().zip(logged.max_values.get(name).cloned()),
            };
            Some((field.name().clone(), bounds?))
        });
        Ok(Arc::new(DataFile {
            stats: Arc::new(Stats::bounded(bounds)),
            is_full: described.file.rows as usize >= ROW_GROUP_ROWS,
            ..described
        }))
    }

    /// Reads types from Parquet's own schema.
    pub(in crate::storage) fn footer(metadata: Arc<ParquetMetaData>) -> parquet::errors::Result<ArrowReaderMetadata> {
        with_int96_whole(ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?)
    }

    /// Where a column is among a file's. A partition column is taken from the log, even if the file has it too.
    pub(in crate::storage) fn find(&self, column: usize, in_file: &Fields) -> Option<usize> {
        self.mapping.find(self.declared.get(column).filter(|_| !self.partitioned.contains(&column))?, in_file)
    }

    pub(in crate::storage) fn convert(&self, column: usize, values: &ArrayRef, stored: &DataType) -> Result<ArrayRef> {
        let converted = self.mapping.convert(values, self.declared[column].data_type(), stored);
        Ok(normalise(&converted.map_err(|error| error.within(format_args!("column {}", self.declared[column].name())))?)?)
    }

    /// A partition column's value in a file, `len` times. `None` for any other column.
    pub(in crate::storage) fn constant(
        &self,
        column: usize,
        file: &File,
        stored: &DataType,
        len: usize,
    ) -> Result<Option<ArrayRef>> {
        let Some(text) = file.partition.get(self.declared[column].name()) else { return Ok(None) };
        let text = Arc::new(StringArray::from(vec![text.as_deref()])) as ArrayRef;
        // Spark may write a decimal with an exponent, as in `0E-18`, which a plain cast refuses.
        let value = if stored.is_decimal() { store_as(&text, stored)? } else { self.convert(column, &text, stored)? };
        Ok(Some(take(&value, &UInt32Array::from_value(0, len), None)?))
    }

    /// The rows that a file's vector deletes.
    pub(in crate::storage) async fn deleted(&self, file: &File) -> Result<RoaringBitmap> {
        let Some(ForeignFile { path, vector: Some(vector) }) = file.foreign.as_deref() else { return Ok(RoaringBitmap::new()) };
        let deleted = match vector.url(&self.root)? {
            None => z85::decode(&vector.path_or_inline_dv).ok().and_then(|body| vectors::bitmap(&body)),
            Some(url) => {
                let start = vector.offset.unwrap_or(1) as u64 + 4;
                let bytes = self.objects.get_range(&self.path_at(&url)?, start..start + vector.size_in_bytes as u64 + 4).await;
                let Some(bytes) = if_found(bytes)? else { return Err(Box::pin(self.absence(file)).await.within(url)) };
                vectors::decode(&bytes)
            }
        };
        let deleted = deleted.filter(|deleted| deleted.len() == vector.cardinality as u64 && deleted.max() < Some(file.rows));
        deleted.ok_or_else(|| error!(Corrupt, "the deletion vector of {path} is damaged"))
    }

    /// The error for a missing file or deletion vector: `corrupt` if the latest version still lists it, or else a `conflict`.
    pub(in crate::storage) async fn absence(&self, file: &File) -> Error {
        let is_same = |action: &FileAction| self.file(action, Holds::Rows).is_ok_and(|live| live.file.foreign == file.foreign);
        match Latest::read(self.objects.clone(), self.root.clone()).await {
            Ok(latest) if latest.files.iter().any(is_same) => error!(Corrupt, "the Delta log lists a file that is missing"),
            _ => overtaken(),
        }
    }
}

pub(super) fn overtaken() -> Error {
    error!(Conflict, "a file was deleted while it was being read, as by a VACUUM; try again")
}
