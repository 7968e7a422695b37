//! A lookup of a few keys by a table's order, where the cache has all that it takes. It makes no future and decodes nothing.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, cast, concat, take};
use arrow::datatypes::{DataType, Int64Type};

use super::Bounds;
use super::lookup::RowAddress;
use crate::storage::{Block, CacheKey, DataFile, PAGE_ROWS, SMALL_ROWS, Storage, Table, has_range};
use crate::zset::bisect;

const MOST_KEYS: usize = 16;
/// A key that has more rows than this, or more pages of a file, is left to the general search.
const MOST_ROWS: usize = 16;
const MOST_PAGES: usize = 2;

/// Some columns of the rows that were found, in the order of their places, each with the number of its key.
pub(in crate::storage) struct Hits {
    pub(in crate::storage) columns: Vec<ArrayRef>,
    pub(in crate::storage) rows: Vec<(RowAddress, u32)>,
}

struct Seek<'a> {
    storage: &'a Storage,
    table: &'a Table,
    /// The leading columns of the table's order, each with the keys' values.
    by: Vec<(usize, &'a ArrayRef)>,
}

impl Storage {
    /// `None` if the general search is needed. `keys` are distinct, and are the values of the columns `by`.
    pub(in crate::storage) fn seek(&self, table: &Table, by: &[usize], keys: &[ArrayRef], wanted: &[usize]) -> Option<Hits> {
        let (layout, len) = (&table.layout, keys.first()?.len());
        let order = (len <= MOST_KEYS && layout.foreign.is_none()).then(|| layout.searchable(by))?;
        let values = |&column: &usize| {
            let values = &keys[by.iter().position(|own| *own == column)?];
            (values.null_count() == 0 && values.data_type() == layout.schema.field(column).data_type())
                .then_some((column, values))
        };
        let by = order.iter().map(values).collect::<Option<Vec<_>>>().filter(|own| own.len() == by.len())?;
        let (seek, mut rows) = (Seek { storage: self, table, by }, Vec::new());
        for (at, file) in (0..).zip(&table.files) {
            for key in 0..len {
                seek.in_file(file, key, |row| rows.push((RowAddress { file: at, row }, key as u32)))?;
            }
        }
        rows.sort_unstable_by_key(|(place, _)| (place.file, place.row));
        Some(Hits { columns: wanted.iter().map(|&column| seek.values(column, &rows)).collect::<Option<_>>()?, rows })
    }
}

impl Seek<'_> {
    fn block(&self, file: &DataFile, column: usize, number: u32) -> Option<Arc<Block>> {
        let (layout, file) = (&self.table.layout, &file.file);
        match &file.held {
            Some(held) => held.column(layout.schema.field(column).name()),
            None => self.storage.cache_of(file).get(&CacheKey::Block(layout.cached_as(file), column, number)),
        }
    }

    /// Gives `found` each live row of the file that has the key.
    fn in_file(&self, file: &DataFile, key: usize, mut found: impl FnMut(u32)) -> Option<()> {
        let Some(rows) = self.matches(file, key) else { return self.is_out_of_bounds(file, key).then_some(()) };
        let deleted = match file.deleted.as_ref().filter(|_| !rows.is_empty()) {
            None => None,
            Some(vector) => Some(
                vector.rows_inline().cloned().or_else(|| self.storage.cache.get(&CacheKey::Deleted(vector.id, vector.offset)))?,
            ),
        };
        rows.into_iter().filter(|&row| deleted.as_ref().is_none_or(|deleted| !deleted.contains(row))).for_each(&mut found);
        Some(())
    }

    /// The general search never opens such a file, so nothing of it is cached.
    fn is_out_of_bounds(&self, file: &DataFile, key: usize) -> bool {
        let excludes = |&(column, values): &(usize, &ArrayRef)| {
            let (low, high) =
                file.stats.range(self.table.schema().field(column).name()).filter(|_| has_range(values.data_type()))?;
            Some(!(low..=high).contains(&cast(values, &DataType::Int64).ok()?.as_primitive::<Int64Type>().value(key)))
        };
        self.by.iter().any(|part| excludes(part) == Some(true))
    }

    fn matches(&self, file: &DataFile, key: usize) -> Option<Vec<u32>> {
        let (mut rows, [(leading, values), others @ ..]) = (Vec::new(), &self.by[..]) else { return None };
        for number in self.pages(file, key)? {
            let block = self.block(file, *leading, number).filter(|block| block.is_sorted())?;
            let mut equal =
                Vec::from_iter(Some(equal_range(values, key, &block.values)?).filter(|rows| rows.len() <= 4 * MOST_ROWS)?);
            for (column, values) in if equal.is_empty() { &[] } else { others } {
                let compare = make_comparator(values, &self.block(file, *column, number)?.values, SortOptions::default()).ok()?;
                equal.retain(|&row| compare(key, row).is_eq());
            }
            rows.extend(equal.into_iter().map(|row| number * PAGE_ROWS + row as u32));
        }
        (rows.len() <= MOST_ROWS).then_some(rows)
    }

    /// The numbers of the blocks that may hold the key.
    fn pages(&self, file: &DataFile, key: usize) -> Option<Range<u32>> {
        if file.file.rows <= SMALL_ROWS {
            return Some(0..1);
        }
        let ((column, values), id) = (self.by[0], self.table.layout.cached_as(&file.file));
        let bounds = |group| self.storage.cache.get::<Arc<Bounds>>(&CacheKey::Bounds(id, column, group));
        let rows = match bounds(None)?.around(values, key)?.0 {
            groups if groups.is_empty() => 0..0,
            groups if groups.len() == 1 => bounds(Some(groups.start))?.around(values, key)?.1,
            _ => return None,
        };
        let each = PAGE_ROWS as usize;
        (rows.len() <= MOST_PAGES * each).then(|| (rows.start / each) as u32..rows.end.div_ceil(each) as u32)
    }

    fn values(&self, column: usize, rows: &[(RowAddress, u32)]) -> Option<ArrayRef> {
        let value = |(place, _): &(RowAddress, u32)| {
            let file = &self.table.files[place.file as usize];
            let (number, row) =
                if file.file.rows <= SMALL_ROWS { (0, place.row) } else { (place.row / PAGE_ROWS, place.row % PAGE_ROWS) };
            match &self.block(file, column, number)?.values {
                // A slice of a list still holds the items of all its rows.
                nested if nested.data_type().is_nested() => take(nested, &UInt32Array::from(vec![row]), None).ok(),
                values => Some(values.slice(row as usize, 1)),
            }
        };
        match rows {
            [] => Some(arrow::array::new_empty_array(self.table.schema().field(column).data_type())),
            [only] => value(only),
            _ => concat(&Vec::from_iter(rows.iter().map(value).collect::<Option<Vec<_>>>()?.iter().map(AsRef::as_ref))).ok(),
        }
    }
}

/// The rows of a sorted array that equal one of some values.
fn equal_range(values: &ArrayRef, at: usize, sorted: &ArrayRef) -> Option<Range<usize>> {
    let range = |compare: &dyn Fn(usize) -> Ordering| {
        let first = bisect(0..sorted.len(), |row| compare(row).is_gt());
        first..bisect(first..sorted.len(), |row| compare(row).is_eq())
    };
    match values.as_primitive_opt::<Int64Type>().zip(sorted.as_primitive_opt::<Int64Type>()) {
        Some((values, sorted)) if sorted.null_count() == 0 => Some(range(&|row| values.value(at).cmp(&sorted.value(row)))),
        _ => make_comparator(values, sorted, SortOptions::default()).ok().map(|compare| range(&|row| compare(at, row))),
    }
}
