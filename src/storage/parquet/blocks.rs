//! Decoded columns, cached a block at a time. A block is a page's worth of rows, or all of a small file.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{SortOptions, concat, interleave, take};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::ColumnChunkMetaData;

use super::decode::VALUES_LIKE_A_ROW;
use super::reader::runs;
use super::{PAGE_ROWS, Reader};
use crate::error::{Result, error};
use crate::storage::CacheKey;
use crate::task::{aside_if_long, cores};

/// This many blocks of each column are fetched in one request, and held together.
const BLOCKS_AT_ONCE: usize = 128;
/// A shorter list of blocks is not split among the cores.
const WORTH_A_CORE: usize = 32;
/// A column whose values take more bytes than this on average is read by the row, and is not cached.
const WIDEST: i64 = 256;

pub(in crate::storage) struct Block {
    pub(in crate::storage) values: ArrayRef,
    is_sorted: OnceLock<bool>,
}

impl Block {
    pub(in crate::storage) fn new(values: ArrayRef) -> Arc<Self> {
        Arc::new(Self { values, is_sorted: OnceLock::new() })
    }

    /// Whether the values ascend, with NULL first.
    pub(in crate::storage) fn is_sorted(&self) -> bool {
        *self.is_sorted.get_or_init(|| match self.values.as_primitive_opt::<Int64Type>() {
            Some(numbers) if numbers.null_count() == 0 => numbers.values().is_sorted(),
            _ => make_comparator(&self.values, &self.values, SortOptions::default())
                .is_ok_and(|compare| (1..self.values.len()).all(|row| compare(row - 1, row).is_le())),
        })
    }
}

/// The same blocks of some columns.
pub(in crate::storage) struct Blocks {
    rows_each: u32,
    /// In order.
    numbers: Vec<u32>,
    pub(in crate::storage) columns: Vec<Vec<Arc<Block>>>,
}

impl Blocks {
    /// The position in the file of each block's first row.
    pub(in crate::storage) fn starts(&self) -> impl Iterator<Item = u32> {
        self.numbers.iter().map(|number| number * self.rows_each)
    }

    /// Some rows of the blocks, given by their positions in the file, in order.
    pub(in crate::storage) fn pick(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let Some(first) = self.columns.first() else { return Ok(vec![]) };
        let arrays = self.columns.iter().map(|blocks| Vec::from_iter(blocks.iter().map(|block| block.values.as_ref())));
        if rows.len() == first.iter().map(|block| block.values.len()).sum::<usize>() {
            return arrays.map(|arrays| Ok(concat(&arrays)?)).collect();
        }
        if let [number] = self.numbers[..] {
            let places = UInt32Array::from_iter_values(rows.iter().map(|row| row - number * self.rows_each));
            return arrays.map(|arrays| Ok(take(arrays[0], &places, None)?)).collect();
        }
        let mut block = 0;
        let places = Vec::from_iter(rows.iter().map(|row| {
            while self.numbers[block] < row / self.rows_each {
                block += 1;
            }
            (block, (row % self.rows_each) as usize)
        }));
        arrays.map(|arrays| Ok(interleave(&arrays, &places)?)).collect()
    }
}

impl Reader {
    pub(in crate::storage) fn block_rows(&self) -> u32 {
        if self.is_small() { self.file.rows.max(1) } else { PAGE_ROWS }
    }

    /// The numbers of the blocks that hold these ranges of rows, in as many lists as there should be requests.
    pub(in crate::storage) fn blocks_of(&self, ranges: impl Iterator<Item = Range<usize>>) -> Vec<Vec<u32>> {
        let each = self.block_rows() as usize;
        let mut numbers = Vec::from_iter(ranges.flat_map(|rows| (rows.start / each) as u32..rows.end.div_ceil(each) as u32));
        numbers.dedup();
        // Each list is decoded on one core.
        let most = if self.storage.is_remote() { BLOCKS_AT_ONCE } else { numbers.len().div_ceil(cores()) };
        numbers.chunks(most.clamp(WORTH_A_CORE, BLOCKS_AT_ONCE)).map(<[u32]>::to_vec).collect()
    }

    /// As [`blocks_of`](Self::blocks_of) for rows that are in order, with the rows of each list.
    pub(in crate::storage) fn by_blocks(&self, mut rows: &[u32]) -> Vec<(Vec<u32>, Vec<u32>)> {
        let (each, lists) = (self.block_rows(), self.blocks_of(rows.iter().map(|&row| row as usize..row as usize + 1)));
        let with_rows = |numbers: Vec<u32>| {
            let own;
            (own, rows) = rows.split_at(rows.partition_point(|row| Some(&(row / each)) <= numbers.last()));
            (numbers, own.to_vec())
        };
        lists.into_iter().map(with_rows).collect()
    }

    /// Some blocks of some columns. What has to be decoded is cached if `keeps` is set, or the file is small.
    pub(in crate::storage) async fn blocks(&self, columns: &[usize], numbers: Vec<u32>, keeps: bool) -> Result<Blocks> {
        let (cache, id, rows_each) = (self.cache(), self.id(), self.block_rows());
        if let Some(held) = &self.file.held {
            let columns = columns.iter().map(|&column| numbers.iter().map(|_| self.held_block(held, column)).collect());
            return Ok(Blocks { rows_each, columns: columns.collect::<Result<_>>()?, numbers });
        }
        let cached =
            |&column: &usize| Vec::from_iter(numbers.iter().map(|&number| cache.get(&CacheKey::Block(id, column, number))));
        let mut found: Vec<Vec<Option<Arc<Block>>>> = columns.iter().map(cached).collect();
        let lacking = Vec::from_iter((0..columns.len()).filter(|&at| found[at].iter().any(Option::is_none)));
        let missing = Vec::from_iter((0..numbers.len()).filter(|&block| lacking.iter().any(|&at| found[at][block].is_none())));
        if !missing.is_empty() {
            let (each, len) = (rows_each as usize, self.file.rows as usize);
            let ranges = runs(missing.iter().map(|&block| numbers[block]));
            let ranges = Vec::from_iter(ranges.into_iter().map(|run| run.start * each..len.min(run.end * each)));
            let batches = Box::pin(self.decode(&Vec::from_iter(lacking.iter().map(|&at| columns[at])), &ranges, each)).await?;
            let work = missing.len() * each * lacking.len() / VALUES_LIKE_A_ROW;
            for (block, rows) in missing.into_iter().zip(aside_if_long(work, move || batches.collect::<Result<Vec<_>>>()).await?)
            {
                for (&at, values) in lacking.iter().zip(rows.columns()) {
                    found[at][block].get_or_insert_with(|| match (Block::new(values.clone()), keeps || self.is_small()) {
                        (new, true) => cache.put(CacheKey::Block(id, columns[at], numbers[block]), new),
                        (new, false) => new,
                    });
                }
            }
        }
        let columns = found.into_iter().map(|blocks| blocks.into_iter().collect()).collect::<Option<_>>();
        Ok(Blocks { rows_each, numbers, columns: columns.ok_or_else(|| error!(Corrupt, "{} lacks rows", self.path()))? })
    }

    /// Whether the file is small, and this process has just written or decoded it.
    pub(in crate::storage) fn is_at_hand(&self) -> bool {
        self.file.held.is_some() || (self.is_small() && self.has_blocks(0, &[0]))
    }

    /// Whether blocks of these columns are small enough to be worth caching.
    pub(in crate::storage) async fn is_narrow(&self, columns: &[usize]) -> Result<bool> {
        let is_fixed = |&column: &usize| self.layout.schema.field(column).data_type().is_primitive();
        if self.is_small() || columns.iter().all(is_fixed) {
            return Ok(true);
        }
        let footer = self.footer().await?;
        let roots = Vec::from_iter(columns.iter().filter_map(|&column| self.find(column, footer.schema().fields())));
        let stored = footer.parquet_schema();
        let mut leaves = (0..stored.num_columns()).filter(|&leaf| roots.contains(&stored.get_column_root_idx(leaf)));
        let bytes =
            |chunk: &ColumnChunkMetaData| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
        let groups = footer.metadata().row_groups();
        Ok(leaves.all(|leaf| groups.iter().all(|group| bytes(group.column(leaf)) / WIDEST <= group.num_rows())))
    }

    /// Some columns of some rows, which are in order. Only a small file is cached.
    pub(in crate::storage) async fn rows(&self, columns: &[usize], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        match self.is_slight() && !rows.is_empty() {
            true => self.blocks(columns, vec![0], true).await?.pick(rows),
            false => self.ranges(columns, &runs(rows.iter().copied())).await,
        }
    }

    /// As [`rows`](Self::rows), through the cache.
    ///
    /// Most blocks that a scattered change touches are not needed again. So at first only the wanted rows are decoded. Blocks are
    /// decoded whole and cached once such reads have come to a quarter of the file's, or where many of their rows are wanted.
    pub(in crate::storage) async fn gather(&self, columns: &[usize], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        if self.is_small() || columns.is_empty() || rows.is_empty() || !self.is_narrow(columns).await? {
            return self.rows(columns, rows).await;
        }
        let (cache, key, lists) = (self.cache(), CacheKey::Touches(self.id(), columns[0]), self.by_blocks(rows));
        let touches = cache.get::<usize>(&key).unwrap_or(0);
        let is_busy = 4 * touches >= (self.file.rows / PAGE_ROWS) as usize;
        if !is_busy {
            cache.put(key, touches + lists.iter().map(|(numbers, _)| numbers.len()).sum::<usize>());
        }
        let picks = Vec::from_iter(lists.into_iter().map(|(numbers, rows)| async move {
            const MANY_ROWS: usize = 16;
            if is_busy || rows.len() >= MANY_ROWS * numbers.len() || self.has_blocks(columns[0], &numbers) {
                let blocks = self.blocks(columns, numbers, true).await?;
                return aside_if_long(rows.len(), move || blocks.pick(&rows)).await;
            }
            self.ranges(columns, &runs(rows)).await
        }));
        let picked: Vec<_> = stream::iter(picks).buffered(cores()).try_collect().await?;
        (0..columns.len()).map(|at| Ok(concat(&Vec::from_iter(picked.iter().map(|arrays| arrays[at].as_ref())))?)).collect()
    }

    fn has_blocks(&self, column: usize, numbers: &[u32]) -> bool {
        numbers.iter().all(|&number| self.cache().get::<Arc<Block>>(&CacheKey::Block(self.id(), column, number)).is_some())
    }

    /// Some columns of a range of rows, which stay cached only if the file is small.
    pub(in crate::storage) async fn stretch(&self, columns: &[usize], rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        if !self.is_small() || rows.is_empty() || rows.len() < self.file.rows as usize {
            return self.ranges(columns, &[rows]).await;
        }
        Ok(self.blocks(columns, vec![0], true).await?.columns.iter().map(|blocks| blocks[0].values.clone()).collect())
    }

    /// The last column of an append table.
    pub(in crate::storage) async fn stamps(&self, rows: Range<usize>) -> Result<ScalarBuffer<i64>> {
        let column = self.stretch(&[self.layout.schema.fields().len() - 1], rows).await?.remove(0);
        let stamps = column.as_primitive_opt::<TimestampMicrosecondType>();
        Ok(stamps.ok_or_else(|| error!(Corrupt, "{} has no stamps", self.path()))?.values().clone())
    }
}
