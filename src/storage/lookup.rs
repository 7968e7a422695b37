//! The hot path: the rows of a table whose columns hold some keys, with no scan.
//!
//! Each file is narrowed to candidate rows by hash, the candidates are fetched, and their keys are then compared.
//! A cold table reads only the pages whose bounds admit a key. A warm one keeps an index and whole columns in the
//! cache, as far as they fit.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::{HashMap, HashSet};
use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringBitmap;

use super::Batches;
use super::cache::Key;
use super::index::{KeyIndex, Pages, hash_rows};
use super::io::Io;
use super::read::{Reader, runs};
use super::table::Table;
use crate::error::Result;
use crate::task::{blocking, cores};
use crate::zset::{KeySet, batch, concat, take_rows};

/// Later parts of a key seldom prune a page that these have not.
const PARTS_THAT_PRUNE: usize = 3;
/// The index or the columns of one table may take this share of the cache.
const CACHE_SHARE: u64 = 3;
const GUESSED_WIDTH: usize = 32;

/// Where a row is stored: its file's position in the table, and its own in the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(super) file: u32,
    pub(super) row: u32,
}

/// Lets a lookup stop short once it has some rows of a key.
pub(crate) struct Quota {
    pub(crate) per_key: usize,
    was_reached: AtomicBool,
}

impl Quota {
    pub(crate) fn new(per_key: usize) -> Self {
        Self { per_key, was_reached: AtomicBool::new(false) }
    }

    /// Takes note that some key has this many rows.
    pub(crate) fn note(&self, rows: usize) {
        self.was_reached.fetch_or(rows >= self.per_key, Ordering::Relaxed);
    }

    /// If not, no row was left out.
    pub(crate) fn was_reached(&self) -> bool {
        self.was_reached.load(Ordering::Relaxed)
    }
}

pub(crate) struct Found {
    pub(crate) rows: RecordBatch,
    pub(super) places: Vec<Place>,
    /// The number of each row's key.
    pub(crate) keys: Vec<u32>,
}

impl Found {
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            rows: take_rows(&self.rows, rows.iter().copied())?,
            places: rows.iter().map(|&row| self.places[row as usize]).collect(),
            keys: rows.iter().map(|&row| self.keys[row as usize]).collect(),
        })
    }
}

impl Io {
    /// The `wanted` columns of the rows whose columns `by` hold one of the keys.
    pub(crate) async fn lookup(&self, table: &Table, by: &[usize], keys: &KeySet, wanted: &[usize]) -> Result<Found> {
        self.lookup_some(table, by, keys, wanted, None).await
    }

    /// A lookup that takes no more than its quota of each key's rows from any file.
    pub(crate) async fn lookup_some(
        &self,
        table: &Table,
        by: &[usize],
        keys: &KeySet,
        wanted: &[usize],
        quota: Option<&Quota>,
    ) -> Result<Found> {
        let warm = !keys.is_empty() && self.touch(table);
        Search { quota, ..Search::new(self, table, by, keys, wanted, warm)? }.run(wanted.len()).await
    }

    /// A lookup that is one step of a pass over the whole table, and so not worth an index.
    pub(super) async fn lookup_once(&self, table: &Table, by: &[usize], keys: &KeySet, wanted: &[usize]) -> Result<Found> {
        Search::new(self, table, by, keys, wanted, false)?.run(wanted.len()).await
    }

    /// Whole rows of one file, by their positions in order.
    pub(super) async fn rows_at(&self, table: &Table, file: u32, rows: &[u32]) -> Result<Found> {
        let reader = Reader::new(&self.storage, &table.layout, &table.files[file as usize].file);
        self.count_read(rows.len());
        Ok(Found {
            rows: fetch(&reader, &table.layout.columns(), table.schema(), rows, false).await?,
            places: rows.iter().map(|&row| Place { file, row }).collect(),
            keys: vec![0; rows.len()],
        })
    }

    /// All of a table's rows, a file at a time.
    pub(crate) fn stream(&self, table: &Table) -> Batches {
        let shared = Arc::new((self.clone(), table.clone()));
        let read = move |position: usize| {
            let shared = shared.clone();
            async move {
                let ((io, table), file) = (&*shared, &shared.1.files[position]);
                let deleted = io.storage.deleted(&table.layout, file).await?;
                let live: Vec<_> = (0..file.file.rows).filter(|&row| !deleted.contains(row)).collect();
                Ok(io.rows_at(table, position as u32, &live).await?.rows)
            }
        };
        stream::iter(0..table.files.len()).then(read).boxed()
    }
}

/// The rows of one file that have a key's hash.
enum Located {
    Indexed(Arc<KeyIndex>),
    /// In order, each with its hash.
    Listed(Vec<(u32, u64)>),
}

impl Located {
    fn is_nothing(&self, hashes: &HashSet<u64>) -> bool {
        match self {
            Self::Indexed(index) => hashes.iter().all(|&hash| index.probe(hash).next().is_none()),
            Self::Listed(rows) => rows.is_empty(),
        }
    }
}

struct Search<'a> {
    io: &'a Io,
    table: &'a Table,
    by: &'a [usize],
    keys: &'a KeySet,
    /// The parts of the key that are not nested, their columns, and the keys' hashes over them.
    parts: Vec<usize>,
    hashed: Arc<[usize]>,
    hashes: HashSet<u64>,
    /// The wanted columns, then the rest of the key's.
    fetched: Vec<usize>,
    schema: SchemaRef,
    keep_index: bool,
    keep_columns: bool,
    quota: Option<&'a Quota>,
}

impl<'a> Search<'a> {
    fn new(io: &'a Io, table: &'a Table, by: &'a [usize], keys: &'a KeySet, wanted: &[usize], warm: bool) -> Result<Self> {
        let type_of = |column: usize| table.schema().field(column).data_type();
        let parts: Vec<_> = (0..by.len()).filter(|&part| !type_of(by[part]).is_nested()).collect();
        let hashes = hash_rows(&parts.iter().map(|&part| keys.columns()[part].clone()).collect::<Vec<_>>(), keys.len())?;
        let fetched: Vec<_> = wanted.iter().chain(by.iter().filter(|column| !wanted.contains(column))).copied().collect();
        let width: usize = fetched.iter().map(|&column| type_of(column).primitive_width().unwrap_or(GUESSED_WIDTH)).sum();
        let rows = table.rows();
        let fits = |bytes_per_row: u64| warm && rows * bytes_per_row <= io.storage.cache.capacity() / CACHE_SHARE;
        Ok(Self {
            hashed: parts.iter().map(|&part| by[part]).collect(),
            hashes: hashes.into_iter().collect(),
            schema: Arc::new(table.schema().project(&fetched)?),
            keep_index: fits(KeyIndex::BYTES_PER_ROW),
            keep_columns: fits(width as u64),
            quota: None,
            io,
            table,
            by,
            keys,
            parts,
            fetched,
        })
    }

    async fn run(&self, wanted: usize) -> Result<Found> {
        let files = if self.keys.is_empty() { 0 } else { self.table.files.len() };
        let searches: Vec<_> = (0..files).map(|file| self.candidates(file)).collect();
        let found: Vec<_> = stream::iter(searches).buffered(2 * cores()).try_collect().await?;
        let (batches, places): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        let (rows, places) = (concat(&self.schema, batches)?, places.concat());

        let column = |column: &usize| self.fetched.iter().position(|fetched| fetched == column).map(|at| rows.column(at).clone());
        let keys = self.keys.find(&self.by.iter().filter_map(column).collect::<Vec<_>>(), rows.num_rows())?;
        let matches: Vec<_> = (0..keys.len() as u32).filter(|&row| keys[row as usize].is_some()).collect();
        self.io.count_read(matches.len());
        let rows = rows.project(&(0..wanted).collect::<Vec<_>>())?;
        Found { rows, places, keys: keys.into_iter().map(Option::unwrap_or_default).collect() }.take(&matches)
    }

    /// The live rows of one file that may match.
    async fn candidates(&self, position: usize) -> Result<Option<(RecordBatch, Vec<Place>)>> {
        let (storage, file) = (&self.io.storage, &self.table.files[position]);
        let reader = Reader::new(storage, &self.table.layout, &file.file);
        let located = self.locate(&reader).await?;
        if located.is_nothing(&self.hashes) {
            return Ok(None);
        }
        let rows = self.live(located, &*storage.deleted(&self.table.layout, file).await?);
        if rows.is_empty() {
            return Ok(None);
        }
        let fetched = fetch(&reader, &self.fetched, &self.schema, &rows, self.keep_columns).await?;
        Ok(Some((fetched, rows.into_iter().map(|row| Place { file: position as u32, row }).collect())))
    }

    /// The positions of the rows that are not deleted, as far as the quota goes, in order.
    fn live(&self, located: Located, deleted: &RoaringBitmap) -> Vec<u32> {
        let (is_live, per_key) = (|row: &u32| !deleted.contains(*row), self.quota.map_or(usize::MAX, |quota| quota.per_key));
        let (mut rows, mut most) = (Vec::new(), 0);
        match located {
            Located::Indexed(index) => {
                for &hash in &self.hashes {
                    let before = rows.len();
                    rows.extend(index.probe(hash).filter(is_live).take(per_key));
                    most = most.max(rows.len() - before);
                }
                rows.sort_unstable();
                rows.dedup();
            }
            Located::Listed(listed) => {
                let mut counts = HashMap::<u64, usize>::default();
                for (row, hash) in listed.into_iter().filter(|(row, _)| is_live(row)) {
                    let count =
                        if self.quota.is_some() { *counts.entry(hash).and_modify(|count| *count += 1).or_insert(1) } else { 0 };
                    rows.extend((count <= per_key).then_some(row));
                    most = most.max(count);
                }
            }
        }
        self.quota.inspect(|quota| quota.note(most));
        rows
    }

    async fn locate(&self, reader: &Reader) -> Result<Located> {
        let (cache, rows) = (&self.io.storage.cache, reader.file.rows);
        if self.hashed.is_empty() {
            return Ok(Located::Listed((0..rows).map(|row| (row, 0)).collect()));
        }
        let key = Key::Index(reader.file.id, self.hashed.clone());
        let probing_is_cheaper = self.hashes.len() <= rows as usize;
        if probing_is_cheaper && let Some(index) = cache.get::<Arc<KeyIndex>>(&key) {
            return Ok(Located::Indexed(index));
        }
        if reader.is_small() {
            let hashes = hash_rows(&reader.keep(&self.hashed).await?, rows as usize)?;
            if self.keep_index && probing_is_cheaper {
                cache.put(key, Arc::new(KeyIndex::new(&hashes)));
            }
            return Ok(self.with_a_key(0..rows as usize, &hashes));
        }
        let ranges = self.pages_with_a_key(reader).await?;
        if ranges.is_empty() {
            return Ok(Located::Listed(vec![]));
        }
        if self.keep_index && probing_is_cheaper {
            let columns = if self.keep_columns { reader.keep(&self.hashed).await? } else { reader.columns(&self.hashed).await? };
            let index = blocking(move || Ok(Arc::new(KeyIndex::new(&hash_rows(&columns, rows as usize)?)))).await?;
            return Ok(Located::Indexed(cache.put(key, index)));
        }
        let hashes = hash_rows(&reader.ranges(&self.hashed, ranges.clone()).await?, ranges.iter().map(Range::len).sum())?;
        Ok(self.with_a_key(ranges.into_iter().flatten(), &hashes))
    }

    fn with_a_key(&self, rows: impl Iterator<Item = usize>, hashes: &[u64]) -> Located {
        Located::Listed(
            rows.zip(hashes).filter(|(_, hash)| self.hashes.contains(hash)).map(|(row, &hash)| (row as u32, hash)).collect(),
        )
    }

    async fn pages_with_a_key(&self, reader: &Reader) -> Result<Vec<Range<usize>>> {
        let cache = &self.io.storage.cache;
        let mut ranges = Vec::from_iter(std::iter::once(0..reader.file.rows as usize));
        for &part in self.parts.iter().take(PARTS_THAT_PRUNE) {
            let (column, key) = (self.by[part], Key::Pages(reader.file.id, self.by[part]));
            let pages: Arc<Pages> = match cache.get(&key) {
                Some(pages) => pages,
                None => cache.put(key, Arc::new(Pages::new(&reader.footer().await?, self.table.schema().field(column).name())?)),
            };
            ranges = pages.narrow(&ranges, self.keys, part)?;
            if ranges.is_empty() {
                break;
            }
        }
        Ok(ranges)
    }
}

async fn fetch(reader: &Reader, columns: &[usize], schema: &SchemaRef, rows: &[u32], keep: bool) -> Result<RecordBatch> {
    let whole = if keep || reader.is_small() { Some(reader.keep(columns).await?) } else { reader.cached(columns) };
    let arrays = match whole {
        Some(whole) if rows.len() == reader.file.rows as usize => whole,
        Some(whole) => take_arrays(&whole, &UInt32Array::from(rows.to_vec()), None)?,
        None => reader.ranges(columns, runs(rows.iter().copied())).await?,
    };
    batch(schema, arrays, rows.len())
}
