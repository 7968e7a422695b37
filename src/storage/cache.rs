//! One cache, bounded by bytes, of what is read from files: footers, checksums, columns, indexes and deletion vectors.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use futures::TryFutureExt;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use quick_cache::{OptionsBuilder, Weighter};
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::parquet::BlockSums;
use super::read::{KeyIndex, Pages};
use super::table::Version;
use crate::error::Result;

/// Files are named by their ids, which are unique across tables.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum CacheKey {
    Footer(Uuid),
    Sums(Uuid),
    Column(Uuid, usize),
    Pages(Uuid, usize),
    Index(Uuid, Arc<[usize]>),
    RowHashes(Uuid),
    PagesChecked(Uuid),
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
    ArrowReaderMetadata => |footer| footer.metadata().memory_size(),
    ArrayRef => |column| column.get_array_memory_size(),
    Arc<BlockSums> => |sums| size_of_val(sums.0.as_slice()),
    Arc<Pages> => |pages| pages.size(),
    Arc<KeyIndex> => |index| index.size(),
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
        // An entry has to fit in one shard, and a column of a million rows is large.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(10_000).weight_capacity(bytes).build();
        let options = options.expect("both capacities are set");
        Self(quick_cache::sync::Cache::with_options(options, ByBytes, Default::default(), Default::default()))
    }

    /// Whether one table's index, or some of its columns, may take this many bytes of the cache.
    pub(super) fn has_room_for(&self, bytes: u64) -> bool {
        bytes <= self.0.capacity() / 3
    }

    pub(super) fn get<T: Cached>(&self, key: &CacheKey) -> Option<T> {
        self.0.get(key)?.value.downcast_ref().cloned()
    }

    /// The cached value, or else the result of `load`. Concurrent callers with the same key share one load.
    pub(super) async fn or_load<T: Cached>(&self, key: CacheKey, load: impl Future<Output = Result<T>>) -> Result<T> {
        let load = load.map_ok(|value| CacheEntry { bytes: value.bytes(), value: Arc::new(value) });
        let entry = self.0.get_or_insert_async(&key, load).await?;
        Ok(entry.value.downcast_ref().cloned().expect("each kind of key has one type of value"))
    }

    pub(super) fn put<T: Cached>(&self, key: CacheKey, value: T) -> T {
        self.0.insert(key, CacheEntry { bytes: value.bytes(), value: Arc::new(value.clone()) });
        value
    }
}
