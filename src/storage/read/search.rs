//! How a lookup searches one file: by its order if that fits the key, and otherwise through an index.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, FieldRef, Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use super::lookup::RowAddress;
use super::matching::matches;
use super::{Found, Reuse};
use crate::error::Result;
use crate::storage::index::{Indexed, Probes};
use crate::storage::{DataFile, IndexSet, Io, Layout, Reader, SMALL_ROWS, Table, has_range};
use crate::task::{aside_if_long, cores};
use crate::zset::{KeySet, batch, take_rows, width_of};

/// Only this many leading columns of a key prune by bounds. Later ones seldom prune a page that these have not.
const PARTS_THAT_PRUNE: usize = 3;
/// Bounds that leave more rows than this for each key are given up for an index. It allows for the large pages of format 1.
const ROWS_LEFT_PER_KEY: usize = 4 * SMALL_ROWS as usize;

pub(super) struct Search {
    io: Io,
    layout: Arc<Layout>,
    by: Vec<usize>,
    keys: KeySet,
    /// The key columns whose bounds the log holds (integers and dates): each one's position, and the keys' values in it.
    numbers: Vec<(usize, Int64Array)>,
    /// The keys' columns by which the files are sorted, in that order.
    ordered: Vec<usize>,
    indexes: Option<(IndexSet, Arc<Probes>)>,
    wanted: Vec<usize>,
    schema: SchemaRef,
    reuse: Reuse,
    /// The most rows to take of each key.
    per_key: Option<usize>,
    /// About the size of the rows found in all files so far.
    bytes: AtomicUsize,
}

/// Rows of one file in order, each with the number of a key.
pub(in crate::storage) struct Candidates {
    pub(in crate::storage) rows: Vec<(u32, u32)>,
    /// Whether each row is known to have its key. If not, it only has the same hash.
    pub(in crate::storage) is_exact: bool,
}

impl Search {
    pub(super) fn new(
        io: &Io,
        table: &Table,
        (by, keys): (&[usize], &KeySet),
        wanted: &[usize],
        reuse: Reuse,
        per_key: Option<usize>,
    ) -> Result<Self> {
        let (layout, is_number) = (table.layout.clone(), |values: &ArrayRef| has_range(values.data_type()));
        let numbers = by.iter().zip(keys.columns()).filter(|(_, values)| is_number(values)).take(PARTS_THAT_PRUNE);
        let numbers =
            numbers.map(|(&column, values)| Ok((column, cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())));
        let indexes = IndexSet::serving(&layout, by).filter(|_| reuse == Reuse::Likely);
        Ok(Self {
            io: io.clone(),
            by: by.to_vec(),
            keys: keys.clone(),
            numbers: numbers.collect::<Result<_>>()?,
            ordered: layout.searchable(by).iter().filter_map(|column| by.iter().position(|own| own == column)).collect(),
            indexes: indexes.map(|set| (set.clone(), set.probes(by, keys))),
            wanted: wanted.to_vec(),
            schema: Arc::new(table.schema().project(wanted)?),
            layout,
            reuse,
            per_key,
            bytes: AtomicUsize::new(0),
        })
    }

    /// Whether the search of a file holds so little that many files can be searched at once. Another program's may have huge pages.
    pub(super) fn is_light(&self) -> bool {
        const FEW_KEYS: usize = 256;
        self.keys.len() <= FEW_KEYS && self.indexes.is_some() && self.layout.foreign.is_none()
    }

    /// Whether the file's bounds admit any key.
    pub(super) fn may_find(&self, file: &DataFile) -> bool {
        let bounds = |(column, values)| Some((values, file.stats.range(self.layout.schema.field(column).name())?));
        let bounded = Vec::from_iter(self.numbers.iter().map(|(column, values)| (*column, values)).filter_map(bounds));
        let is_within = |key: usize| {
            bounded.iter().all(|(values, (low, high))| values.is_null(key) || (*low..=*high).contains(&values.value(key)))
        };
        file.file.rows > 0 && (0..self.keys.len()).any(is_within)
    }

    /// The matches in the file at this position of its table, and the most candidates that any key had there.
    pub(super) async fn file(self: Arc<Self>, position: usize, file: Arc<DataFile>) -> Result<Option<(Found, usize)>> {
        let reader = Reader::new(&self.io.storage, &self.layout, &file.file);
        let mut candidates = self.locate(&reader, &file).await?;
        if candidates.rows.is_empty() {
            return Ok(None);
        }
        let most = candidates.keep_live(&*self.io.storage.deleted(&self.layout, &file).await?, self.per_key);
        if candidates.rows.is_empty() {
            return Ok(None);
        }
        let bytes = candidates.rows.len() * width_of(&self.schema);
        self.io.admit(bytes + self.bytes.fetch_add(bytes, Ordering::Relaxed))?;

        // A key's own columns are taken from the keys. They are fetched only to tell a match from a row with the same hash.
        let (is_exact, (rows, keys)): (_, (Vec<_>, Vec<_>)) = (candidates.is_exact, candidates.rows.into_iter().unzip());
        let others = self.wanted.iter().filter(|column| !self.by.contains(column));
        let fetched = Vec::from_iter(self.by.iter().filter(|_| !is_exact).chain(others).copied());
        let arrays = match self.reuse {
            Reuse::Likely => reader.gather(&fetched, &rows).await?,
            Reuse::Unlikely => reader.rows(&fetched, &rows).await?,
        };
        let work = rows.len();
        let assemble = move || {
            let keys = if is_exact {
                keys.into_iter().map(Some).collect()
            } else {
                self.keys.find(&arrays[..self.by.len()], rows.len())?
            };
            self.found(&fetched, arrays, position as u32, &rows, &keys)
        };
        Ok(Some((aside_if_long(work, assemble).await?, most)))
    }

    /// The wanted columns of those `rows` that have a key.
    fn found(&self, fetched: &[usize], arrays: Vec<ArrayRef>, file: u32, rows: &[u32], keys: &[Option<u32>]) -> Result<Found> {
        let numbers = UInt32Array::from_iter_values(keys.iter().map(|key| key.unwrap_or(0)));
        let sources = Vec::from_iter(fetched.iter().chain(&self.by));
        let column = |(column, field): (&usize, &FieldRef)| {
            let at = sources.iter().position(|source| *source == column).expect("a wanted column is fetched, or is the key's");
            match arrays.get(at) {
                Some(values) => Ok(values.clone()),
                None => Ok(cast(&take(&self.keys.columns()[at - arrays.len()], &numbers, None)?, field.data_type())?),
            }
        };
        let columns = self.wanted.iter().zip(self.schema.fields()).map(column).collect::<Result<_>>()?;
        let (all, matches) = (batch(&self.schema, columns, rows.len())?, || (0..rows.len()).filter(|&at| keys[at].is_some()));
        Ok(Found {
            rows: if keys.contains(&None) { take_rows(&all, matches().map(|at| at as u32))? } else { all },
            places: matches().map(|at| RowAddress { file, row: rows[at] }).collect(),
            keys: keys.iter().flatten().copied().collect(),
        })
    }

    async fn locate(&self, reader: &Reader, file: &DataFile) -> Result<Candidates> {
        if self.by.is_empty() {
            return Ok(Candidates { rows: (0..file.file.rows).map(|row| (row, 0)).collect(), is_exact: true });
        }
        // With more keys than rows, it is cheaper to seek each row among the keys.
        let indexes = self.indexes.as_ref().filter(|_| self.keys.len() <= file.file.rows as usize);
        let index = || indexes.and_then(|(set, probes)| Some((Indexed::new(&self.io, set, file)?, probes)));
        if let Some((index, probes)) = self.ordered.is_empty().then(index).flatten() {
            return index.find(probes, file, self.per_key).await;
        }
        let (ranges, is_ordered) = self.pages_with_a_key(reader).await?;
        let left = ranges.iter().map(Range::len).sum::<usize>();
        let is_poor = left > self.keys.len() * ROWS_LEFT_PER_KEY || (!is_ordered && left > SMALL_ROWS as usize);
        if let Some((index, probes)) = is_poor.then(index).flatten() {
            return index.find(probes, file, self.per_key).await;
        }
        Ok(Candidates { rows: self.matches_in(reader, ranges).await?, is_exact: true })
    }

    /// The rows of the pages whose bounds admit a key, and whether the file is in the order that it is thought to be in.
    async fn pages_with_a_key(&self, reader: &Reader) -> Result<(Vec<Range<usize>>, bool)> {
        let (mut ranges, mut is_ordered) = (vec![Range { start: 0, end: reader.file.rows as usize }], None);
        let parts = if self.ordered.is_empty() { Vec::from_iter(0..self.by.len()) } else { self.ordered.clone() };
        let is_flat = |part: &usize| !self.layout.schema.field(self.by[*part]).data_type().is_nested();
        let mut last = None;
        for part in Vec::from_iter(parts.into_iter().filter(is_flat).take(PARTS_THAT_PRUNE)) {
            // A further column costs more to consult than it saves, once each value of the last has about a page.
            let left = ranges.iter().map(Range::len).sum::<usize>();
            let values = last.replace(part).map(|last| self.keys.distinct_values(last)).transpose()?;
            if reader.is_small() || values.is_some_and(|values| left <= 2 * values * reader.block_rows() as usize) {
                break;
            }
            let (narrowed, is_in_order) = reader.narrow(&ranges, self.by[part], &self.keys, part).await?;
            (ranges, is_ordered) = (narrowed, is_ordered.or(Some(is_in_order)));
        }
        Ok((ranges, is_ordered.unwrap_or(true)))
    }

    async fn matches_in(&self, reader: &Reader, ranges: Vec<Range<usize>>) -> Result<Vec<(u32, u32)>> {
        let keeps = self.reuse == Reuse::Likely && reader.is_narrow(&self.by).await?;
        // From a remote store, the wanted columns come in the same request, on the chance that the keys are there.
        let others = Vec::from_iter(self.wanted.iter().copied().filter(|column| !self.by.contains(column)));
        let is_eager = keeps && self.io.storage.is_remote() && reader.is_narrow(&others).await?;
        let columns = &if is_eager { [&self.by[..], &others].concat() } else { self.by.clone() };
        let search = |numbers: Vec<u32>| async move {
            let work = (numbers.len() * reader.block_rows() as usize).min(self.keys.len());
            let (mut blocks, keys, leading) =
                (reader.blocks(columns, numbers, keeps).await?, self.keys.clone(), self.ordered.first().copied());
            blocks.columns.truncate(self.by.len());
            aside_if_long(work, move || matches(&blocks, &keys, leading)).await
        };
        let searches = Vec::from_iter(reader.blocks_of(ranges.into_iter()).into_iter().map(search));
        stream::iter(searches).buffered(cores()).try_concat().await
    }
}

impl Candidates {
    /// Keeps the live rows, and at most `per_key` for each key. With a quota, returns the most rows that any key had.
    fn keep_live(&mut self, deleted: &RoaringBitmap, per_key: Option<usize>) -> usize {
        // Both are in order, so many rows are quicker walked alongside the vector than sought in it.
        if self.rows.len() as u64 * 4 > deleted.len() {
            let mut deleted = deleted.iter().peekable();
            self.rows.retain(|(row, _)| {
                while deleted.next_if(|gone| gone < row).is_some() {}
                deleted.peek() != Some(row)
            });
        } else {
            self.rows.retain(|(row, _)| !deleted.contains(*row));
        }
        let Some(per_key) = per_key else { return 0 };
        let mut counts = vec![0; self.rows.iter().map(|(_, key)| *key as usize + 1).max().unwrap_or(0)];
        self.rows.retain(|(_, key)| {
            counts[*key as usize] += 1;
            counts[*key as usize] <= per_key
        });
        counts.into_iter().max().unwrap_or(0)
    }
}
