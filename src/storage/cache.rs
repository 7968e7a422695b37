//! The cache, bounded by bytes, of what is read from files: footers, blocks of columns and of indexes, and deletion vectors.
//!
//! Small runs must not fill it with what nobody will read again. So the tiny files and the changes that they leave have a small
//! cache of their own, and a larger file is forgotten when it leaves its table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use bytes::Bytes;
use futures::TryFutureExt;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use quick_cache::{OptionsBuilder, Weighter};
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::index::Index;
use super::parquet::{Block, Locations, Tail};
use super::read::Bounds;
use super::table::Version;
use super::{File, Holds, PAGE_ROWS, ROW_GROUP_ROWS, SMALL_ROWS, Storage, Table, is_large};
use crate::error::Result;
use crate::telemetry;

/// Files are named by their ids, which are unique across tables.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum CacheKey {
    Tail(Uuid),
    Footer(Uuid),
    /// By row group and leaf.
    Locations(Uuid, usize, usize),
    /// By column: of the row groups, or of the pages of one.
    Bounds(Uuid, usize, Option<usize>),
    /// By column and number.
    Block(Uuid, usize, u32),
    /// By column: how many blocks have had a few rows read.
    Touches(Uuid, usize),
    RowHashes(Uuid, u32),
    Index(Uuid),
    IndexBlock(Uuid, usize),
    Deleted(Uuid, u32),
    Runs(Uuid),
    Version(Uuid),
}

pub(super) trait Cached: Clone + Send + Sync + 'static {
    fn bytes(&self) -> usize;
}

macro_rules! weighed {
    ($($type:ty => |$value:pat_param| $bytes:expr,)+) => {$(
        impl Cached for $type {
            fn bytes(&self) -> usize {
                let $value = self;
                $bytes
            }
        }
    )+};
}

weighed! {
    usize => |count| size_of_val(count),
    Bytes => |bytes| bytes.len(),
    ArrowReaderMetadata => |footer| footer.metadata().memory_size(),
    ArrayRef => |column| column.get_array_memory_size(),
    Arc<Tail> => |tail| tail.size(),
    Arc<Locations> => |pages| pages.size(),
    Arc<Bounds> => |bounds| bounds.size(),
    Arc<Block> => |block| block.values.get_array_memory_size(),
    Arc<Index> => |index| index.size(),
    Arc<RoaringBitmap> => |rows| rows.serialized_size(),
    Arc<Version> => |version| size_of::<Version>() + size_of_val(version.feed.as_slice()),
}

#[derive(Clone)]
struct CacheEntry {
    value: Arc<dyn std::any::Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<CacheKey, CacheEntry> for ByBytes {
    fn weight(&self, _: &CacheKey, entry: &CacheEntry) -> u64 {
        const OVERHEAD: usize = 160;
        (entry.bytes + OVERHEAD) as u64
    }
}

pub(super) struct Cache(quick_cache::sync::Cache<CacheKey, CacheEntry, ByBytes>);

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        // An entry has to fit in one shard, and the columns of a small file can be large.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(10_000).weight_capacity(bytes).build();
        let options = options.expect("both capacities are set");
        Self(quick_cache::sync::Cache::with_options(options, ByBytes, Default::default(), Default::default()))
    }

    pub(super) fn resize(&self, bytes: u64) {
        self.0.set_capacity(bytes);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.weight()
    }

    pub(super) fn get<T: Cached>(&self, key: &CacheKey) -> Option<T> {
        let found = self.0.get(key);
        telemetry::cache_read(found.is_some());
        found?.value.downcast_ref().cloned()
    }

    /// The cached value, or else the result of `load`. Concurrent callers with the same key share one load.
    pub(super) async fn or_load<T: Cached, F: Future<Output = Result<T>>>(
        &self,
        key: CacheKey,
        load: impl FnOnce() -> F,
    ) -> Result<T> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        // A load's future is large, so it is made only now, and is kept out of the caller's.
        let load = load().map_ok(|value| CacheEntry { bytes: value.bytes(), value: Arc::new(value) });
        let entry = Box::pin(self.0.get_or_insert_async(&key, load)).await?;
        Ok(entry.value.downcast_ref().cloned().expect("each kind of key has one type of value"))
    }

    pub(super) fn put<T: Cached>(&self, key: CacheKey, value: T) -> T {
        self.0.insert(key, CacheEntry { bytes: value.bytes(), value: Arc::new(value.clone()) });
        value
    }
}

impl Storage {
    pub(super) fn cache_of(&self, file: &File) -> &Cache {
        let most_rows = if file.holds == Holds::Changes { SMALL_ROWS } else { PAGE_ROWS - 1 };
        if file.rows <= most_rows && !is_large(file.bytes) && file.foreign.is_none() { &self.passing } else { &self.cache }
    }

    /// Drops what is cached of the files and the deletion vectors that a table has lost in its next version, if it has one.
    pub(super) fn forget(&self, old: &Table, new: Option<&Table>) {
        let kept = HashMap::<_, _>::from_iter(new.iter().flat_map(|new| &new.files).map(|file| (file.file.id, &file.deleted)));
        let forget = |key| drop(self.cache.0.remove(&key));
        for file in old.files.iter().filter(|file| kept.get(&file.file.id) != Some(&&file.deleted)) {
            file.deleted.iter().for_each(|vector| forget(CacheKey::Deleted(vector.id, vector.offset)));
            let (file, id) = (&file.file, old.layout.cached_as(&file.file));
            if kept.contains_key(&file.id) || !std::ptr::eq(self.cache_of(file), &*self.cache) {
                continue;
            }
            let (blocks, groups) = (0..file.rows.div_ceil(PAGE_ROWS), 0..(file.rows as usize).div_ceil(ROW_GROUP_ROWS));
            [CacheKey::Tail(file.id), CacheKey::Footer(file.id)].into_iter().for_each(forget);
            blocks.clone().for_each(|block| forget(CacheKey::RowHashes(id, block)));
            for column in old.layout.columns() {
                [CacheKey::Touches(id, column), CacheKey::Bounds(id, column, None)].into_iter().for_each(forget);
                blocks.clone().for_each(|block| forget(CacheKey::Block(id, column, block)));
                for group in groups.clone() {
                    [CacheKey::Bounds(id, column, Some(group)), CacheKey::Locations(file.id, group, column)]
                        .into_iter()
                        .for_each(forget);
                }
            }
        }
        telemetry::cache_size(self.cache.bytes() + self.passing.bytes());
    }
}
