//! What has been learnt of files, in one cache bounded by bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use quick_cache::{OptionsBuilder, Weighter};
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::index::{KeyIndex, Pages};
use super::sums::Sums;
use super::table::Version;

/// Files are named by their ids, which are unique across tables.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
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

impl Cached for ArrowReaderMetadata {
    fn bytes(&self) -> usize {
        self.metadata().memory_size()
    }
}

impl Cached for usize {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }
}

impl Cached for ArrayRef {
    fn bytes(&self) -> usize {
        self.get_array_memory_size()
    }
}

impl Cached for Arc<Sums> {
    fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

impl Cached for Arc<Pages> {
    fn bytes(&self) -> usize {
        self.size()
    }
}

impl Cached for Arc<KeyIndex> {
    fn bytes(&self) -> usize {
        self.size()
    }
}

impl Cached for Arc<RoaringBitmap> {
    fn bytes(&self) -> usize {
        self.serialized_size()
    }
}

impl Cached for Arc<Version> {
    fn bytes(&self) -> usize {
        size_of::<Version>() + size_of_val(self.feed.as_slice())
    }
}

#[derive(Clone)]
struct Entry {
    value: Arc<dyn std::any::Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, _: &Key, entry: &Entry) -> u64 {
        const OVERHEAD: usize = 160;
        (entry.bytes + OVERHEAD) as u64
    }
}

pub(super) struct Cache(quick_cache::sync::Cache<Key, Entry, ByBytes>);

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        // An entry has to fit in one shard, and a column of a million rows is large.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(10_000).weight_capacity(bytes).build();
        let options = options.expect("both capacities are set");
        Self(quick_cache::sync::Cache::with_options(options, ByBytes, Default::default(), Default::default()))
    }

    /// Whether one table's index, or some of its columns, may take this much.
    pub(super) fn has_room_for(&self, bytes: u64) -> bool {
        bytes <= self.0.capacity() / 3
    }

    pub(super) fn get<T: Cached>(&self, key: &Key) -> Option<T> {
        self.0.get(key)?.value.downcast_ref().cloned()
    }

    pub(super) fn put<T: Cached>(&self, key: Key, value: T) -> T {
        self.0.insert(key, Entry { bytes: value.bytes(), value: Arc::new(value.clone()) });
        value
    }
}
