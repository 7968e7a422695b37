//! The one budget of memory, which the cache, DataFusion's operators, the steps of a change and the writers share.
//!
//! Work reserves what it holds, and the cache has what is left. When the whole is spent, a sort spills and a step is refused.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::resources_err;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

use super::cache::Cache;

#[derive(derive_more::Debug, derive_more::Display)]
#[debug("Pool({limit})")]
#[display("a memory limit of {limit} bytes")]
pub(crate) struct Pool {
    limit: usize,
    operators: FairSpillPool,
    /// The sum of all [`Reservation`]s.
    held: AtomicUsize,
    pub(super) cache: Arc<Cache>,
    /// For what soon falls out of use.
    pub(super) passing: Arc<Cache>,
    most_cached: usize,
    cache_capacity: Mutex<usize>,
}

fn operator_bytes(limit: usize) -> usize {
    limit / 8 * 5
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Self::caching(limit, limit / 8 * 3)
    }

    pub(crate) fn caching(limit: usize, most_cached: usize) -> Arc<Self> {
        const MOST_PASSING: usize = 16 << 20;
        let (operators, passing) = (FairSpillPool::new(operator_bytes(limit)), (most_cached / 8).min(MOST_PASSING));
        let most_cached = most_cached - passing;
        let [cache, passing] = [most_cached, passing].map(|bytes| Arc::new(Cache::new(bytes as u64)));
        Arc::new(Self { limit, operators, held: 0.into(), cache, passing, most_cached, cache_capacity: most_cached.into() })
    }

    /// The most that the rows of one step of a change may take. An operator holds two or three copies of them.
    pub(crate) fn step_bytes(&self) -> usize {
        self.limit / 4
    }

    /// The size of the pieces in which rows of any number are read, compared and encoded. A few are under way at once.
    pub(crate) fn piece_bytes(&self) -> usize {
        (self.limit / 32).clamp(1, 32 << 20)
    }

    /// The size of one batch of a stream that is read from a file or comes out of a sort.
    pub(crate) fn batch_bytes(&self) -> usize {
        self.piece_bytes() / 2
    }

    pub(crate) fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0.into() }
    }

    /// Whether this much more fits, once the cache has given way.
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.reserved().saturating_add(bytes) <= self.limit
    }

    /// Shrinks the cache or lets it grow, a sixteenth of the limit at a time. An eighth is left for what nothing reserves.
    fn fit_cache(&self) {
        let sixteenth = (self.limit / 16).max(1);
        let capacity = (14usize.saturating_sub(self.reserved().div_ceil(sixteenth)).max(1) * sixteenth).min(self.most_cached);
        let mut current = self.cache_capacity.lock();
        if std::mem::replace(&mut *current, capacity) != capacity {
            self.cache.resize(capacity as u64);
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "millpond"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.operators.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.operators.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.operators.grow(reservation, additional);
        self.fit_cache();
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.operators.shrink(reservation, shrink);
        self.fit_cache();
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> datafusion::error::Result<()> {
        // An operator that cannot spill, or has nothing to spill, keeps its share whatever the others hold.
        let has_enough_to_spill = reservation.consumer().can_spill() && reservation.size() > self.piece_bytes();
        // As a sort spills, it takes for its output all that its merge lets go of. The merge needs some of that for its next batches.
        let crowds_its_merge = || {
            reservation.consumer().name().starts_with("ExternalSorter")
                && self.operators.reserved() + additional > operator_bytes(self.limit) / 16 * 15
        };
        if has_enough_to_spill && (!self.has_room_for(additional) || crowds_its_merge()) {
            return resources_err!("{} is at {self}", reservation.consumer().name());
        }
        self.operators.try_grow(reservation, additional).inspect(|()| self.fit_cache())
    }

    fn reserved(&self) -> usize {
        self.operators.reserved() + self.held.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.operators.memory_limit()
    }
}

/// Memory that counts against the limit until this is dropped.
pub(crate) struct Reservation {
    pool: Arc<Pool>,
    bytes: Mutex<usize>,
}

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        *self.bytes.lock()
    }

    pub(crate) fn resize(&self, bytes: usize) {
        self.change(|_| bytes);
    }

    pub(crate) fn grow_to(&self, bytes: usize) {
        self.change(|own| own.max(bytes));
    }

    /// Moves some of it to a new reservation.
    pub(crate) fn split(&self, bytes: usize) -> Self {
        let mut own = self.bytes.lock();
        let moved = bytes.min(*own);
        *own -= moved;
        Self { pool: self.pool.clone(), bytes: moved.into() }
    }

    fn change(&self, to: impl FnOnce(usize) -> usize) {
        let mut bytes = self.bytes.lock();
        let (before, after) = (*bytes, to(*bytes));
        if before != after {
            *bytes = after;
            // The sum wraps back around for a reservation that shrinks.
            self.pool.held.fetch_add(after.wrapping_sub(before), Relaxed);
            self.pool.fit_cache();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use uuid::Uuid;

    use super::*;
    use crate::storage::CacheKey;

    #[test]
    fn a_sort_leaves_room_for_its_merge() {
        let pool: Arc<dyn MemoryPool> = Pool::new(16 << 20);
        let mut sort = MemoryConsumer::new("ExternalSorter[0]").with_can_spill(true).register(&pool);
        sort.try_grow(4 << 20).unwrap();
        let _input = sort.take();
        while sort.try_grow(1 << 10).is_ok() {}
        MemoryConsumer::new("ExternalSorterMerge[0]").register(&pool).try_grow(512 << 10).unwrap();
    }

    #[test]
    fn the_cache_gives_way_to_work_and_a_sort_spills_for_it() {
        let (pool, key) = (Pool::new(16 << 20), |number| CacheKey::IndexBlock(Uuid::nil(), number));
        let fill = || (0..100).for_each(|number| drop(pool.cache.put(key(number), Bytes::from(vec![0; 50_000]))));
        let cached = || (0..100).filter(|&number| pool.cache.get::<Bytes>(&key(number)).is_some()).count();
        fill();
        assert_eq!(cached(), 100);
        let step = pool.reservation();
        step.grow_to(12 << 20);
        assert!(cached() * 50_000 <= 2 << 20);
        let sort = MemoryConsumer::new("sort").with_can_spill(true).register(&(pool.clone() as _));
        sort.try_grow(3 << 20).unwrap();
        assert!(sort.try_grow(2 << 20).is_err());
        drop(step);
        sort.try_grow(2 << 20).unwrap();
        fill();
        assert_eq!((cached(), pool.reserved()), (100, 5 << 20));
    }
}
