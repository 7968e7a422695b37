//! The least and the greatest value, and another column of the row that has it.
//!
//! The state is the few best rows, each with its count of copies. A group goes stale only once all of them are retracted.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use arrow::row::{RowConverter, SortField};

use super::best::{Best, Kept, RANKS};
use super::fold::weight;
use super::metric::Function;
use super::{Fold, Groups, Metric};
use crate::error::{Result, fail};
use crate::zset::{PREFETCHED, normalise, prefetch};

const MIN: Function = Function::new("min", 1, |types| Extreme::bind(types, Ordering::Less, 1));
const MAX: Function = Function::new("max", 1, |types| Extreme::bind(types, Ordering::Greater, 1));
const ARGMIN: Function = Function::new("argmin", 2, |types| Extreme::bind(types, Ordering::Less, 2));
const ARGMAX: Function = Function::new("argmax", 2, |types| Extreme::bind(types, Ordering::Greater, 2));
/// As `argmax`, but the value may be NULL.
pub(super) const LAST: Function = Function::new("last", 2, |types| Extreme::bind(types, Ordering::Greater, 1));

pub(super) const FUNCTIONS: &[&Function] = &[&MIN, &MAX, &ARGMIN, &ARGMAX];

/// The least value, in the column's type.
pub fn min(column: impl Into<String>) -> Metric {
    MIN.of([column.into()])
}

/// The greatest value, in the column's type. NaN is above every number.
pub fn max(column: impl Into<String>) -> Metric {
    MAX.of([column.into()])
}

/// The `arg` of the row with the least `by`. Among ties, the least `arg`.
pub fn argmin(arg: impl Into<String>, by: impl Into<String>) -> Metric {
    ARGMIN.of([arg.into(), by.into()])
}

/// The `arg` of the row with the greatest `by`. Among ties, the least `arg`.
pub fn argmax(arg: impl Into<String>, by: impl Into<String>) -> Metric {
    ARGMAX.of([arg.into(), by.into()])
}

/// Rows are ranked by the last column, and then by the first. The result is the best row's first column.
#[derive(Clone, Debug)]
struct Extreme {
    types: Vec<DataType>,
    /// How the last column of a better row compares with that of a worse one.
    better: Ordering,
    /// How many trailing columns must be non-NULL for a row to count.
    required: usize,
    ranks: usize,
}

impl Extreme {
    fn bind(types: &[DataType], better: Ordering, required: usize) -> Result<Arc<dyn Fold>> {
        if let Some(unordered) = types.iter().find(|own| !RowConverter::supports_fields(&[SortField::new((*own).clone())])) {
            fail!(Plan, "values of {unordered} have no order");
        }
        let ranks = if types.iter().all(DataType::is_primitive) { RANKS } else { 1 };
        Ok(Arc::new(Self { types: types.to_vec(), better, required, ranks }))
    }

    /// The values and the count of each rank, and then, if there are several, whether they are all of the group's rows.
    fn fields(&self) -> Fields {
        let of_rank = |rank: usize| {
            let (values, suffix) =
                (["value", "by"].into_iter().zip(&self.types), if rank > 1 { format!("_{rank}") } else { String::new() });
            values
                .chain([("rows", &DataType::Int64)])
                .map(move |(name, own)| Field::new(format!("{name}{suffix}"), own.clone(), true))
        };
        let is_whole = (self.ranks > 1).then(|| Field::new("is_whole", DataType::Boolean, true));
        (1..=self.ranks).flat_map(of_rank).chain(is_whole).collect()
    }
}

impl Fold for Extreme {
    fn output_type(&self) -> DataType {
        self.types[0].clone()
    }

    fn state_type(&self) -> DataType {
        DataType::Struct(self.fields())
    }

    fn goes_stale(&self) -> bool {
        true
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        let field = |(rank, data_type): (usize, &DataType)| {
            let descending = rank == 0 && self.better == Ordering::Greater;
            SortField::new_with_options(data_type.clone(), SortOptions { descending, nulls_first: false })
        };
        let converter = RowConverter::new(self.types.iter().rev().enumerate().map(field).collect())?;
        Ok(match &self.types[..] {
            [only] if only.primitive_width().is_some_and(|width| width <= size_of::<u128>()) => {
                Box::new(Extremes::<u128> { fold: self.clone(), converter, groups: vec![] })
            }
            _ => Box::new(Extremes::<Vec<u8>> { fold: self.clone(), converter, groups: vec![] }),
        })
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        Ok(states.as_struct().column(0).clone())
    }
}

#[derive(Debug)]
struct Extremes<V> {
    fold: Extreme,
    converter: RowConverter,
    groups: Vec<Best<V>>,
}

impl<V: Kept> Extremes<V> {
    /// The rows' encodings, and which of them do not count.
    fn encode(&self, inputs: &[ArrayRef]) -> Result<(V::Rows, Option<NullBuffer>)> {
        let ranked = inputs[..self.fold.types.len()].iter().rev().map(normalise).collect::<Result<Vec<_>, _>>()?;
        let required = ranked[..self.fold.required].iter().map(Array::logical_nulls);
        let nulls = required.reduce(|a, b| NullBuffer::union(a.as_ref(), b.as_ref())).flatten();
        Ok((V::encode(&self.converter, &ranked, self.fold.better == Ordering::Greater)?, nulls))
    }

    /// The state's columns for one rank.
    fn columns(&self, groups: &[Best<V>], rank: usize) -> Result<Vec<ArrayRef>> {
        let types = self.fold.types.iter();
        if rank > 0 && groups.iter().all(|best| best.len <= rank) {
            return Ok(types.chain([&DataType::Int64]).map(|data_type| new_null_array(data_type, groups.len())).collect());
        }
        let nulls: Vec<_> = types.clone().rev().map(|data_type| new_null_array(data_type, 1)).collect();
        let (parser, null) = (self.converter.parser(), self.converter.convert_columns(&nulls)?);
        let (mut bytes, mut ends) = (Vec::new(), vec![0]);
        for best in groups {
            match rank < best.len {
                true => best.values[rank].write(null.row(0).data().len(), &mut bytes),
                false => bytes.extend_from_slice(null.row(0).data()),
            }
            ends.push(bytes.len());
        }
        let values = ends.windows(2).map(|ends| parser.parse(&bytes[ends[0]..ends[1]]));
        let ranked = self.converter.convert_rows(values)?;
        let rows = Int64Array::from_iter_values(groups.iter().map(|best| if rank < best.len { best.rows[rank] } else { 0 }));
        ranked
            .iter()
            .rev()
            .zip(types)
            .map(|(values, data_type)| Ok(cast(values, data_type)?))
            .chain([Ok(Arc::new(rows) as _)])
            .collect()
    }
}

impl<V: Kept> Groups for Extremes<V> {
    fn grow(&mut self, len: usize) {
        self.groups.resize(len.max(self.groups.len()), Best::default());
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let (values, nulls) = self.encode(inputs)?;
        for (row, &group) in groups.iter().enumerate() {
            if row % PREFETCHED == 0 {
                prefetch(groups[row..].iter().take(PREFETCHED).map(|&group| self.groups[group].footprint()));
            }
            match (&mut self.groups[group], weight(weights, row)) {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
                (best, rows @ 1..) => best.add(V::row(&values, row), rows, self.fold.ranks),
                (best, rows) => best.retract(V::row(&values, row), rows.saturating_neg()),
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        let (columns, width, mut ranks) = (states.as_struct().columns(), self.fold.types.len() + 1, Vec::new());
        for rank in columns.chunks_exact(width) {
            let rows = rank[width - 1].as_primitive::<Int64Type>();
            if rows.null_count() < rows.len() {
                ranks.push((self.encode(rank)?.0, rows));
            }
        }
        let is_whole = columns.chunks_exact(width).remainder().first().map(|column| column.as_boolean());
        for (row, &group) in groups.iter().enumerate() {
            let (best, mut last) = (&mut self.groups[group], None);
            for (values, rows) in ranks.iter().take_while(|(_, rows)| rows.is_valid(row) && rows.value(row) > 0) {
                best.add(last.insert(V::row(values, row)), rows.value(row), self.fold.ranks);
            }
            if let Some(last) = last.filter(|_| !is_whole.is_some_and(|is_whole| is_whole.is_valid(row) && is_whole.value(row))) {
                best.cut_after(last);
            }
        }
        Ok(())
    }

    fn is_stale(&self, group: usize) -> bool {
        self.groups[group].len == 0 && self.groups[group].has_more
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let groups: Vec<_> = self.groups.drain(..len).collect();
        let mut columns = (0..self.fold.ranks).map(|rank| self.columns(&groups, rank)).collect::<Result<Vec<_>>>()?.concat();
        if self.fold.ranks > 1 {
            columns.push(Arc::new(BooleanArray::from_iter(groups.iter().map(|best| Some(!best.has_more || best.len == 0)))));
        }
        Ok(Arc::new(StructArray::try_new(self.fold.fields(), columns, None)?))
    }

    fn size(&self) -> usize {
        let width: usize = self.fold.types.iter().map(|data_type| data_type.primitive_width().unwrap_or(32) + 1).sum();
        self.groups.len() * (size_of::<Best<V>>() + if std::mem::needs_drop::<V>() { self.fold.ranks * width } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_rows_are_a_true_prefix_of_the_group_whatever_is_merged_and_retracted() {
        let (mut rng, mut rereads) = (fastrand::Rng::with_seed(5), 0);
        let fold = Extreme::bind(&[DataType::Int64], Ordering::Less, 1).unwrap();
        let column = |values: &[i64]| [Arc::new(Int64Array::from(values.to_vec())) as ArrayRef];
        let fresh = || {
            let mut groups = fold.groups().unwrap();
            groups.grow(1);
            groups
        };
        let (mut all, mut state) = (Vec::new(), fresh().emit(1).unwrap());
        for round in 0..3000 {
            let (mut groups, mut part) = (fresh(), fresh());
            let added = Vec::from_iter((0..rng.usize(..if round % 50 == 0 { 9 } else { 3 })).map(|_| rng.i64(0..30)));
            part.update(&column(&added), &vec![0; added.len()], None).unwrap();
            let mut states = [state, part.emit(1).unwrap()];
            rng.shuffle(&mut states);
            states.iter().for_each(|state| groups.merge(state, &[0]).unwrap());
            all.extend(added);
            rng.shuffle(&mut all);
            let gone = all.split_off(all.len().saturating_sub(rng.usize(..=all.len() / 8 + 1)));
            groups.update(&column(&gone), &vec![0; gone.len()], Some(&vec![-1; gone.len()])).unwrap();
            if groups.is_stale(0) {
                rereads += 1;
                groups.update(&column(&all), &vec![0; all.len()], None).unwrap();
            }
            state = groups.emit(1).unwrap();
            assert_eq!(fold.finish(&state).unwrap().as_primitive::<Int64Type>().iter().next(), Some(all.iter().min().copied()));
        }
        assert!((1..100).contains(&rereads), "{rereads}");
    }
}
