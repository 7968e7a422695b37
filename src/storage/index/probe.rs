//! One file's index: read a block at a time, or else built from the file and stored.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::codes::Coding;
use super::format::{BLOCK_ENTRIES, encode};
use super::ranges::measured;
use super::spans::{self, Entry};
use super::{Index, IndexSet, Probes};
use crate::error::{Result, error};
use crate::storage::read::Candidates;
use crate::storage::{CacheKey, DataFile, File, Io, Reader, has_range};
use crate::task::{alongside, aside_if_long, computing};

/// Changes whenever an index of the same file would have other bytes, so that an older one counts as damaged.
const VERSION: u8 = 1;

pub(in crate::storage) struct Indexed<'a> {
    io: &'a Io,
    set: &'a IndexSet,
    reader: Reader,
    /// Of the one column, if the log has them.
    bounds: Option<(i64, i64)>,
    id: Uuid,
}

/// Some blocks of an index, with whatever else was worked out in choosing them.
pub(super) struct Chosen<T> {
    pub(super) index: Arc<Index>,
    pub(super) numbers: Vec<usize>,
    pub(super) blocks: Vec<Bytes>,
    with: T,
}

fn bytes_to_build(set: &IndexSet, rows: u32) -> usize {
    2 * rows as usize * if set.measure.is_some() { size_of::<Entry>() } else { size_of::<u64>() }
}

impl<'a> Indexed<'a> {
    /// `None` for a file that is read whole anyway, or whose index would not fit in memory while it is built.
    pub(in crate::storage) fn new(io: &'a Io, set: &'a IndexSet, file: &DataFile) -> Option<Self> {
        Self::if_it_fits(io, set, file).filter(|index| !index.reader.is_small())
    }

    /// The index of a small file is kept only in the cache.
    pub(super) fn if_it_fits(io: &'a Io, set: &'a IndexSet, file: &DataFile) -> Option<Self> {
        let (reader, columns) = (Reader::new(&io.storage, &set.layout, &file.file), &set.columns);
        if bytes_to_build(set, file.file.rows) > io.storage.pool.step_bytes() {
            return None;
        }
        let field = set.layout.schema.field(columns[0]);
        let bounds = file.stats.range(field.name()).filter(|_| columns.len() == 1 && has_range(field.data_type()));
        let File { id, rows, bytes, .. } = file.file;
        let name = [&[VERSION], set.name.as_bytes(), id.as_bytes(), &rows.to_le_bytes(), &bytes.to_le_bytes()].concat();
        Some(Self { io, set, reader, bounds, id: Uuid::from_bytes(*blake3::hash(&name).as_bytes().first_chunk()?) })
    }

    /// The rows that have one of the keys' codes. With `per_key`, they are that many live ones at most, and else deleted ones too.
    pub(in crate::storage) async fn find(
        &self,
        probes: &Arc<Probes>,
        file: &DataFile,
        per_key: Option<usize>,
    ) -> Result<Candidates> {
        // Enough for a quota, even if every deleted row has the key.
        let dead = file.deleted_rows() as usize;
        let most_blocks = per_key.map_or(usize::MAX, |rows| rows.saturating_add(dead) / BLOCK_ENTRIES + 2);
        let deleted = if per_key.is_some() { self.io.storage.deleted(&self.set.layout, file).await? } else { Arc::default() };
        let blocks_with = move |index: &Index, code: u32| index.blocks_with(code).take(most_blocks);
        let choose = |index: &Index| {
            let codes = probes.codes(index.coding)?;
            let mut numbers = Vec::from_iter(codes.iter().flat_map(|(code, _)| blocks_with(index, *code)));
            numbers.dedup();
            Ok((numbers, codes))
        };
        let Chosen { index, numbers, blocks, with: codes } = self.chosen(choose).await?;
        let is_exact = probes.are_exact(index.coding);
        let rows = aside_if_long(codes.len().max(numbers.len() * 16), move || {
            let (mut rows, mut at, mut starts) = (Vec::new(), 0, vec![0; numbers.len()]);
            for (code, key) in codes {
                let full = per_key.map_or(usize::MAX, |most| most.saturating_add(rows.len()));
                for block in blocks_with(&index, code) {
                    at += numbers[at..].iter().take_while(|&&number| number < block).count();
                    let live = index.rows_with(code, block, &blocks[at], &mut starts[at]).filter(|row| !deleted.contains(*row));
                    rows.extend(live.take(full - rows.len()).map(|row| u64::from(row) << 32 | u64::from(key)));
                }
            }
            rows.sort_unstable();
            Ok(rows.into_iter().map(|both| ((both >> 32) as u32, both as u32)).collect())
        });
        Ok(Candidates { rows: rows.await?, is_exact })
    }

    /// The blocks whose numbers `choose` gives. If any is missing or damaged, the index is built again.
    pub(super) async fn chosen<T>(&self, choose: impl Fn(&Index) -> Result<(Vec<usize>, T)>) -> Result<Chosen<T>> {
        let (cache, key) = (self.reader.cache(), CacheKey::Index(self.id));
        let mut index = cache.or_load(key.clone(), || async { self.stored_or_built().await.map(Arc::new) }).await?;
        for is_rebuilt in [false, true] {
            if is_rebuilt {
                index = cache.put(key.clone(), Arc::new(Box::pin(self.build()).await?.0));
            }
            let (numbers, with) = choose(&index)?;
            if let Some(blocks) = self.blocks(&index, &numbers).await {
                return Ok(Chosen { index, numbers, blocks, with });
            }
        }
        Err(self.unreadable())
    }

    pub(super) fn unreadable(&self) -> crate::Error {
        error!(Internal, "a new index of {} cannot be read", self.reader.path())
    }

    /// Brings the start of the index into the cache, if it is stored.
    pub(in crate::storage) async fn read_ahead(&self) {
        let load = || async { self.stored().await.map(Arc::new).ok_or_else(|| error!(Missing, "there is no index yet")) };
        self.reader.cache().or_load(CacheKey::Index(self.id), load).await.ok();
    }

    /// Builds and stores the index, unless a lookup in this process has it already.
    pub(super) async fn create(&self) -> Result<()> {
        let build = || async {
            let (mut index, is_stored) = self.build().await?;
            index.bytes.take_if(|_| is_stored);
            Ok(Arc::new(index))
        };
        self.reader.cache().or_load(CacheKey::Index(self.id), build).await.map(drop)
    }

    fn path(&self) -> Option<String> {
        Some(self.set.path(self.io.home.as_deref().filter(|_| !self.reader.is_small())?, self.reader.file.id))
    }

    /// `None` whatever is wrong, since the data file can stand in for its index.
    async fn read(&self, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        self.io.storage.read_ranges(&self.path()?, ranges).await.ok()?
    }

    async fn stored(&self) -> Option<Index> {
        let start_bytes = if self.set.measure.is_some() { Index::start_of_spans } else { Index::start_bytes };
        self.decode(&self.read(&[Range { start: 0, end: start_bytes(self.reader.file.rows) }]).await?.pop()?)
    }

    fn decode(&self, bytes: &[u8]) -> Option<Index> {
        let decode = if self.set.measure.is_some() { Index::of_spans } else { Index::decode };
        decode(self.id, self.reader.file.rows, bytes)
    }

    async fn stored_or_built(&self) -> Result<Index> {
        match self.stored().await {
            Some(index) => Ok(index),
            None => Ok(self.build().await?.0),
        }
    }

    /// `None` if any is missing or damaged.
    async fn blocks(&self, index: &Index, numbers: &[usize]) -> Option<Vec<Bytes>> {
        let places = numbers.iter().map(|&number| index.place_of(number));
        if let Some(bytes) = &index.bytes {
            return Some(places.map(|place| bytes.slice(place.start as usize..place.end as usize)).collect());
        }
        let (cache, key) = (self.reader.cache(), |at: usize| CacheKey::IndexBlock(self.id, numbers[at]));
        let mut blocks: Vec<Option<Bytes>> = (0..numbers.len()).map(|at| cache.get(&key(at))).collect();
        let (missing, places): (Vec<_>, Vec<_>) = places.enumerate().filter(|(at, _)| blocks[*at].is_none()).unzip();
        if !missing.is_empty() {
            for (at, bytes) in missing.into_iter().zip(Box::pin(self.read(&places)).await?) {
                // A store may give slices of one large buffer, which the cache must not keep alive.
                let bytes = if self.io.storage.is_remote() { Bytes::copy_from_slice(&bytes) } else { bytes };
                blocks[at] = index.is_block(numbers[at], &bytes).then(|| cache.put(key(at), bytes));
            }
        }
        blocks.into_iter().collect()
    }

    /// Also tells whether the index could be stored.
    async fn build(&self) -> Result<(Index, bool)> {
        let (id, mut coding) = (self.id, Coding::of(self.bounds));
        let (reader, set) = (self.reader.clone(), self.set.clone());
        let bytes = match &self.set.measure {
            Some(measure) if reader.is_small() => spans::encode(id, measured(&reader, measure, |_| true).await?),
            _ => {
                alongside(async move {
                    let _turn = reader.storage.index_builds.acquire().await;
                    let memory = reader.storage.pool.reservation();
                    memory.resize(bytes_to_build(&set, reader.file.rows));
                    if let Some(measure) = &set.measure {
                        let entries = measured(&reader, measure, |_| true).await?;
                        return computing(move || Ok(spans::encode(id, entries))).await;
                    }
                    loop {
                        match entries(&reader, set.columns.clone(), coding).await? {
                            Some(entries) => return computing(move || Ok(encode(id, coding, entries))).await,
                            // Another program's log has given wrong bounds.
                            None => coding = Coding::Hashed,
                        }
                    }
                })
                .await?
            }
        };
        let mut index = self.decode(&bytes).ok_or_else(|| error!(Corrupt, "{} lacks rows", self.reader.path()))?;
        index.bytes = Some(bytes.clone());
        let Some(path) = self.path().filter(|_| !self.io.storage.read_only) else { return Ok((index, false)) };
        let stored = self.io.storage.store.replace(&path, bytes).await;
        Ok((index, stored.inspect_err(|error| tracing::warn!(%error, "an index is kept only in memory")).is_ok()))
    }
}

/// `code << 32 | row` for each row of a file. `None` if the coding has no room for some value.
async fn entries(reader: &Reader, columns: Vec<usize>, coding: Coding) -> Result<Option<Vec<u64>>> {
    let (mut all, mut entries) = (RoaringBitmap::new(), Vec::with_capacity(reader.file.rows as usize));
    all.insert_range(0..reader.file.rows);
    let mut batches = reader.batches(columns, all);
    while let Some(rows) = batches.try_next().await? {
        for code in coding.codes(rows.columns(), rows.num_rows())? {
            let Some(code) = code else { return Ok(None) };
            entries.push(u64::from(code) << 32 | entries.len() as u64);
        }
        tokio::task::yield_now().await;
    }
    Ok(Some(entries))
}
