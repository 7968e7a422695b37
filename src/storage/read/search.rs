//! How a lookup searches one file.
//!
//! The file is narrowed to candidate rows by hash, the candidates are fetched, and their keys are then compared. A cold
//! run reads only the pages whose bounds admit a key. A warm one keeps an index and whole columns in the cache, as far
//! as they fit.

use std::ops::Range;
use std::sync::Arc;

use ahash::HashMap;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use roaring::RoaringBitmap;

use super::lookup::RowAddress;
use super::{Found, KeyIndex, Pages};
use crate::error::Result;
use crate::storage::{CacheKey, DataFile, Io, Layout, Reader, Table, has_range};
use crate::task::aside_if_long;
use crate::zset::{Flat, KeySet, batch, take_rows, width_of};

/// Only this many leading columns of a key prune by bounds. Later ones seldom prune a page that these have not.
const PARTS_THAT_PRUNE: usize = 3;

pub(super) struct Search {
    io: Io,
    layout: Arc<Layout>,
    by: Arc<[usize]>,
    keys: KeySet,
    /// The key columns whose bounds the log holds (integers and dates): each one's position, and the keys' values in it.
    numbers: Vec<(usize, Int64Array)>,
    /// The wanted columns, then the rest of the key's.
    fetched: Vec<usize>,
    schema: SchemaRef,
    wanted: Vec<usize>,
    keep_index: bool,
    keep_columns: bool,
    /// Whether the keys reach most of the large files. Later lookups will then reach the rest, so those are indexed at once.
    is_scattered: bool,
    /// The most rows to take of each key.
    per_key: Option<usize>,
}

/// The rows of one file that have a key's hash.
enum Located {
    /// The file's index, and the hashes to probe it with.
    Indexed(Arc<KeyIndex>, Vec<u64>),
    /// The rows' positions in order, each with its hash.
    Listed(Vec<(u32, u64)>),
}

impl Search {
    pub(in crate::storage) fn new(
        io: &Io,
        table: &Table,
        by: &[usize],
        keys: &KeySet,
        wanted: &[usize],
        per_key: Option<usize>,
    ) -> Result<Self> {
        let fetched: Vec<_> = wanted.iter().chain(by.iter().filter(|column| !wanted.contains(column))).copied().collect();
        let is_number = |values: &ArrayRef| has_range(values.data_type());
        let numbers = by.iter().zip(keys.columns()).filter(|(_, values)| is_number(values)).take(PARTS_THAT_PRUNE);
        let numbers =
            numbers.map(|(&column, values)| Ok((column, cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())));
        Ok(Self {
            io: io.clone(),
            layout: table.layout.clone(),
            by: by.into(),
            keys: keys.clone(),
            numbers: numbers.collect::<Result<_>>()?,
            schema: Arc::new(table.schema().project(&fetched)?),
            fetched,
            wanted: (0..wanted.len()).collect(),
            keep_index: false,
            keep_columns: false,
            is_scattered: false,
            per_key,
        })
    }

    /// Makes the search cache the indexes and columns that it reads, if those of the whole table fit in the cache.
    pub(super) fn warm(self, table: &Table) -> Self {
        let fits = |bytes_per_row: usize| self.io.storage.cache.has_room_for(table.rows() * bytes_per_row as u64);
        let (keep_index, keep_columns) = (fits(KeyIndex::BYTES_PER_ROW), fits(width_of(&self.schema)));
        let large = || table.files.iter().filter(|file| file.is_full);
        let reached = large().filter(|file| self.keys_within(file).next().is_some()).count();
        Self { keep_index, keep_columns, is_scattered: !self.by.is_empty() && 2 * reached > large().count(), ..self }
    }

    /// The matches in the file at this position of its table, and the most candidates that any key had there.
    pub(in crate::storage) async fn file(
        self: Arc<Self>,
        position: usize,
        file: Arc<DataFile>,
    ) -> Result<Option<(Found, usize)>> {
        let hashes: Vec<_> = self.keys_within(&file).map(|key| self.keys.hash(key)).collect();
        if hashes.is_empty() && !(self.is_scattered && file.is_full) {
            return Ok(None);
        }
        let (reader, work) = (Reader::new(&self.io.storage, &self.layout, &file.file), hashes.len());
        if hashes.is_empty() {
            return self.prepare(&reader).await.map(|()| None);
        }
        let located = self.locate(&reader, hashes).await?;
        if located.is_nothing() {
            return Ok(None);
        }
        let (deleted, per_key) = (self.io.storage.deleted(&self.layout, &file).await?, self.per_key);
        let (rows, most) = aside_if_long(work, move || Ok(located.live(&deleted, per_key))).await?;
        if rows.is_empty() {
            return Ok(None);
        }
        self.io.admit(rows.len() * width_of(&self.schema))?;
        let arrays = match self.keep_columns {
            true => reader.pick(reader.keep(&self.fetched).await?, rows.clone()).await?,
            false => reader.rows(&self.fetched, rows.clone()).await?,
        };
        Ok(Some((aside_if_long(rows.len(), move || self.matches(arrays, position as u32, &rows)).await?, most)))
    }

    async fn prepare(&self, reader: &Reader) -> Result<()> {
        if self.keep_columns {
            reader.keep(&self.fetched).await?;
        }
        if self.keep_index {
            self.index(reader).await?;
        }
        Ok(())
    }

    fn cached_index(&self, reader: &Reader) -> Option<Arc<KeyIndex>> {
        self.io.storage.cache.get(&CacheKey::Index(reader.id(), self.by.clone()))
    }

    async fn index(&self, reader: &Reader) -> Result<Arc<KeyIndex>> {
        let build = async {
            let columns = if self.keep_columns { reader.keep(&self.by).await? } else { reader.columns(&self.by).await? };
            let len = reader.file.rows as usize;
            aside_if_long(len, move || Ok(Arc::new(KeyIndex::new(&Flat::new(&columns)?.hashes(len))))).await
        };
        self.io.storage.cache.or_load(CacheKey::Index(reader.id(), self.by.clone()), build).await
    }

    /// The numbers of the keys that the file's bounds admit.
    fn keys_within(&self, file: &DataFile) -> impl Iterator<Item = usize> {
        let bounded = self
            .numbers
            .iter()
            .filter_map(|(column, values)| Some((values, file.stats.range(self.layout.schema.field(*column).name())?)));
        let bounded: Vec<_> = bounded.collect();
        let is_within = move |key: &usize| {
            bounded.iter().all(|(values, (low, high))| values.is_null(*key) || (*low..=*high).contains(&values.value(*key)))
        };
        (0..self.keys.len()).filter(is_within)
    }

    fn matches(&self, candidates: Vec<ArrayRef>, file: u32, rows: &[u32]) -> Result<Found> {
        let column = |column: &usize| self.fetched.iter().position(|fetched| fetched == column).map(|at| candidates[at].clone());
        let keys = self.keys.find(&self.by.iter().filter_map(column).collect::<Vec<_>>(), rows.len())?;
        let matches = || (0..rows.len()).filter(|&at| keys[at].is_some());
        Ok(Found {
            rows: take_rows(&batch(&self.schema, candidates, rows.len())?.project(&self.wanted)?, matches().map(|at| at as u32))?,
            places: matches().map(|at| RowAddress { file, row: rows[at] }).collect(),
            keys: keys.iter().flatten().copied().collect(),
        })
    }

    async fn locate(&self, reader: &Reader, hashes: Vec<u64>) -> Result<Located> {
        let len = reader.file.rows as usize;
        if self.by.is_empty() {
            return Ok(Located::Listed((0..len as u32).map(|row| (row, 0)).collect()));
        }
        let probing_is_cheaper = hashes.len() <= len;
        if probing_is_cheaper && let Some(index) = self.cached_index(reader) {
            return Ok(Located::Indexed(index, hashes));
        }
        let ranges = self.pages_with_a_key(reader).await?;
        if ranges.is_empty() {
            return Ok(Located::Listed(vec![]));
        }
        if self.keep_index && probing_is_cheaper {
            return Ok(Located::Indexed(self.index(reader).await?, hashes));
        }
        let (keys, read) = (self.keys.clone(), ranges.iter().map(Range::len).sum());
        let columns = if read == len { reader.columns(&self.by).await? } else { reader.ranges(&self.by, ranges.clone()).await? };
        aside_if_long(read, move || {
            let rows = ranges.into_iter().flatten().map(|row| row as u32).zip(Flat::new(&columns)?.hashes(read));
            Ok(Located::Listed(rows.filter(|&(_, hash)| keys.has_hash(hash)).collect()))
        })
        .await
    }

    async fn pages_with_a_key(&self, reader: &Reader) -> Result<Vec<Range<usize>>> {
        let (cache, schema) = (&self.io.storage.cache, &self.layout.schema);
        let mut ranges = Vec::from_iter(std::iter::once(0..reader.file.rows as usize));
        let parts = self
            .by
            .iter()
            .enumerate()
            .filter(|(_, column)| !reader.is_small() && !schema.field(**column).data_type().is_nested());
        for (part, &column) in parts.take(PARTS_THAT_PRUNE).collect::<Vec<_>>() {
            let pages = cache
                .or_load(CacheKey::Pages(reader.id(), column), async { Pages::new(reader, column).await.map(Arc::new) })
                .await?;
            ranges = pages.narrow(&ranges, &self.keys, part)?;
            if ranges.is_empty() {
                break;
            }
        }
        Ok(ranges)
    }
}

impl Located {
    fn is_nothing(&self) -> bool {
        match self {
            Self::Indexed(index, hashes) => hashes.iter().all(|&hash| index.probe(hash).next().is_none()),
            Self::Listed(rows) => rows.is_empty(),
        }
    }

    /// The positions of the live rows, in order and at most `per_key` for each key; and the most rows that any key has.
    fn live(self, deleted: &RoaringBitmap, per_key: Option<usize>) -> (Vec<u32>, usize) {
        let (is_live, mut rows, mut most) = (|row: &u32| !deleted.contains(*row), Vec::new(), 0);
        match (self, per_key) {
            (Self::Indexed(index, hashes), _) => {
                for hash in hashes {
                    let before = rows.len();
                    rows.extend(index.probe(hash).filter(is_live).take(per_key.unwrap_or(usize::MAX)));
                    most = most.max(rows.len() - before);
                }
                rows.sort_unstable();
                rows.dedup();
            }
            (Self::Listed(listed), None) => rows.extend(listed.into_iter().map(|(row, _)| row).filter(is_live)),
            (Self::Listed(listed), Some(per_key)) => {
                let mut counts = HashMap::<u64, usize>::default();
                for (row, hash) in listed.into_iter().filter(|(row, _)| is_live(row)) {
                    let count = *counts.entry(hash).and_modify(|count| *count += 1).or_insert(1);
                    rows.extend((count <= per_key).then_some(row));
                    most = most.max(count);
                }
            }
        }
        (rows, most)
    }
}
