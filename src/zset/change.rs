//! A change: rows with integer weights. Positive adds, negative retracts.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};

use super::numbering::Numbering;
use super::{Flat, batch, bytes_of, concat, take_rows};
use crate::error::{Result, error, fail};

/// The column that holds the weights when a change is shown as rows.
pub(crate) const WEIGHT: &str = "_duckstring_d";
/// Bounds the copies that `expand` makes, since a small change can have huge weights.
const MOST_COPIES: u64 = 10_000_000;

/// The columns of a change that is shown as rows.
pub(crate) fn with_weight(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new([&schema.fields()[..], &[Arc::new(Field::new(WEIGHT, DataType::Int64, true))]].concat()))
}

#[derive(Clone, Debug)]
pub(crate) struct ZSet {
    rows: RecordBatch,
    weights: Arc<[i64]>,
    /// Whether the change is known to have no row twice, and no weight of zero.
    is_consolidated: bool,
}

impl ZSet {
    pub(crate) fn new(rows: RecordBatch, weights: impl IntoIterator<Item = i64>) -> Self {
        let weights: Arc<[i64]> = weights.into_iter().collect();
        assert_eq!(rows.num_rows(), weights.len(), "every row has a weight");
        Self { rows, weights, is_consolidated: false }
    }

    pub(crate) fn empty(schema: &SchemaRef) -> Self {
        Self::new(RecordBatch::new_empty(schema.clone()), [])
    }

    pub(crate) fn uniform(rows: RecordBatch, weight: i64) -> Self {
        let weights = std::iter::repeat_n(weight, rows.num_rows());
        Self::new(rows, weights)
    }

    /// The consolidated sum of some changes.
    pub(crate) fn sum(schema: &SchemaRef, terms: &[Self]) -> Result<Self> {
        Self::together(schema, terms)?.consolidate()
    }

    /// The sum of some changes, as their rows one after another.
    pub(crate) fn together(schema: &SchemaRef, terms: &[Self]) -> Result<Self> {
        let rows = concat(schema, terms.iter().map(|term| term.rows.clone()))?;
        Ok(match Vec::from_iter(terms.iter().filter(|term| !term.is_empty()))[..] {
            [only] => only.with_rows(rows),
            ref all => Self::new(rows, Vec::from_iter(all.iter().map(|term| term.weights())).concat()),
        })
    }

    pub(crate) fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    pub(crate) fn weights(&self) -> &[i64] {
        &self.weights
    }

    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        bytes_of(&self.rows) + size_of_val(self.weights())
    }

    /// How many rows the change adds, and how many it retracts.
    pub(crate) fn counts(&self) -> (u64, u64) {
        let total = |sign| {
            self.weights.iter().filter(|weight| weight.signum() == sign).fold(0u64, |n, w| n.saturating_add(w.unsigned_abs()))
        };
        (total(1), total(-1))
    }

    pub(crate) fn negate(&self) -> Self {
        Self::new(self.rows.clone(), self.weights.iter().map(|weight| weight.saturating_neg()))
    }

    /// The same weights on other values.
    pub(crate) fn with_rows(&self, rows: RecordBatch) -> Self {
        assert_eq!(rows.num_rows(), self.len(), "every row has a weight");
        // Rows stay distinct while they keep all of their columns.
        let is_kept = |old| rows.columns().iter().any(|new| Arc::ptr_eq(old, new));
        let is_consolidated = self.is_consolidated && self.rows.columns().iter().all(is_kept);
        Self { rows, weights: self.weights.clone(), is_consolidated }
    }

    /// The rows that `keep` accepts, given their position and weight.
    pub(crate) fn filter(&self, mut keep: impl FnMut(usize, i64) -> bool) -> Result<Self> {
        // With no branch, since whether a row is kept is often as good as random.
        let (mut kept, mut len) = (vec![0; self.len() + 1], 0);
        for (row, &weight) in self.weights.iter().enumerate() {
            kept[len] = row as u32;
            len += usize::from(keep(row, weight));
        }
        kept.truncate(len);
        let kept = Self::new(take_rows(&self.rows, kept.iter().copied())?, kept.iter().map(|&row| self.weights[row as usize]));
        Ok(Self { is_consolidated: self.is_consolidated, ..kept })
    }

    /// Adds up the weights of identical rows, and drops those that cancel.
    ///
    /// Rows are compared by their bits, because an expression further on can tell -0.0 from 0.0.
    pub(crate) fn consolidate(&self) -> Result<Self> {
        if self.is_consolidated {
            return Ok(self.clone());
        }
        if self.len() < 2 {
            return self.filter(|_, weight| weight != 0);
        }
        let (kept, weights): (Vec<_>, Vec<_>) = self.net_weights()?.unzip();
        Ok(Self { is_consolidated: true, ..Self::new(take_rows(&self.rows, kept)?, weights) })
    }

    /// The first position and the total weight of each distinct row that does not cancel.
    pub(crate) fn net_weights(&self) -> Result<impl Iterator<Item = (u32, i64)> + use<>> {
        let (numbering, numbers) = Numbering::new(self.rows.columns(), self.len())?;
        let mut totals = vec![0i64; numbering.firsts.len()];
        for (&number, &weight) in numbers.iter().zip(self.weights.iter()) {
            let total = &mut totals[number as usize];
            *total = total.checked_add(weight).ok_or_else(|| error!(Data, "overflow in the weight of a row"))?;
        }
        Ok(numbering.firsts.into_iter().zip(totals).filter(|(_, total)| *total != 0))
    }

    /// The rows whose weight has this sign, each repeated as often as its weight says.
    pub(crate) fn expand(&self, sign: i64) -> Result<RecordBatch> {
        let (added, retracted) = self.counts();
        if (if sign > 0 { added } else { retracted }) > self.len() as u64 + MOST_COPIES {
            fail!(Limit, "the weights of one change may add at most {MOST_COPIES} copies of its rows");
        }
        let repeat = |(row, weight): (usize, &i64)| std::iter::repeat_n(row as u32, weight.saturating_mul(sign).max(0) as usize);
        take_rows(&self.rows, self.weights.iter().enumerate().flat_map(repeat))
    }

    /// The change from `old` to `new`.
    pub(crate) fn between(old: RecordBatch, new: RecordBatch) -> Result<Self> {
        Self::together(&new.schema(), &[Self::uniform(old, -1), Self::uniform(new, 1)])
    }

    /// Which of the current rows this change has added. It has to be consolidated.
    pub(crate) fn added_among(&self, current: &RecordBatch) -> Result<Vec<bool>> {
        let (numbering, mut left) = (Numbering::new(self.rows.columns(), self.len())?.0, self.weights.to_vec());
        let is_added = |number: Option<u32>| {
            number.map(|number| &mut left[number as usize]).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        };
        Ok(numbering.find(&Flat::new(current.columns())?, current.num_rows()).into_iter().map(is_added).collect())
    }

    /// The reverse of [`to_batch`](Self::to_batch).
    pub(crate) fn from_batch(mut rows: RecordBatch) -> Result<Self> {
        let weights = rows.remove_column(rows.num_columns() - 1);
        if weights.null_count() > 0 {
            fail!(Data, "a weight in {WEIGHT} is NULL");
        }
        Ok(Self::new(rows, weights.as_primitive::<Int64Type>().values().iter().copied()))
    }

    /// The rows, with the weights as a last column.
    pub(crate) fn to_batch(&self) -> Result<RecordBatch> {
        let mut columns = self.rows.columns().to_vec();
        columns.push(Arc::new(Int64Array::from(self.weights.to_vec())));
        batch(&with_weight(self.rows.schema_ref()), columns, self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(values: &[Option<i64>]) -> RecordBatch {
        RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from(values.to_vec())) as _)]).unwrap()
    }

    #[test]
    fn equal_rows_add_up_and_cancel() {
        let rows = column(&[Some(1), None, Some(1), None, Some(2)]);
        let change = ZSet::new(rows, [1, 1, -1, 2, -1]).consolidate().unwrap();
        assert_eq!(change.rows(), &column(&[None, Some(2)]));
        assert_eq!(change.weights(), [3, -1]);
    }

    #[test]
    fn rows_that_lose_a_column_add_up_again() {
        let (ids, same) = (column(&[Some(1), Some(2)]).column(0).clone(), column(&[Some(7), Some(7)]).column(0).clone());
        let change = ZSet::uniform(RecordBatch::try_from_iter([("id", ids), ("x", same)]).unwrap(), 1).consolidate().unwrap();
        let weights =
            |columns: &[usize]| change.with_rows(change.rows().project(columns).unwrap()).consolidate().unwrap().weights;
        assert_eq!((&*weights(&[1, 0]), &*weights(&[1, 1])), (&[1, 1][..], &[2][..]));
    }

    #[test]
    fn rows_without_columns_are_all_equal() {
        let rows = batch(&Arc::new(Schema::empty()), vec![], 3).unwrap();
        assert_eq!(ZSet::new(rows, [1, 4, -2]).consolidate().unwrap().weights(), [3]);
    }
}
