//! Pairs the rows of a join's two sides that have the same key, and that meet any further condition.

use std::sync::{Arc, OnceLock};

use arrow::array::UInt32Array;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;

use super::band::{Band, Overlaps};
use crate::error::Result;
use crate::operators::filter::passes;
use crate::storage::Io;
use crate::zset::{KeySet, ZSet, batch, columns_at};

/// The join condition is evaluated on this many pairs at a time, since it may keep few of very many.
const PAIRS_AT_ONCE: usize = 1 << 14;

/// Rows of one side, each with its key's position in a `KeySet`.
pub(super) struct KeyedRows {
    pub(super) change: ZSet,
    pub(super) numbers: Vec<Option<u32>>,
    /// For the right side of a band, once it has been paired.
    overlaps: OnceLock<Result<Overlaps>>,
}

impl KeyedRows {
    pub(crate) fn new(change: ZSet, by: &[usize], keys: &KeySet) -> Result<Self> {
        Ok(Self { numbers: keys.find(&columns_at(change.rows(), by), change.len())?, change, overlaps: OnceLock::new() })
    }

    /// For each key, the sum of its rows' weights, or `None` if it has no rows.
    pub(super) fn totals(&self, keys: &KeySet) -> Vec<Option<i64>> {
        let mut totals = vec![None; keys.len()];
        for (number, weight) in self.numbers.iter().zip(self.change.weights()) {
            if let Some(total) = number.map(|number| &mut totals[number as usize]) {
                *total = Some(weight.saturating_add(total.unwrap_or(0)));
            }
        }
        totals
    }

    pub(crate) fn filter(&self, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let numbers = (0..self.numbers.len()).filter(|&row| keep(row)).map(|row| self.numbers[row]).collect();
        Ok(Self { change: self.change.filter(|row, _| keep(row))?, numbers, overlaps: OnceLock::new() })
    }

    /// Multiplies each row's weight by a factor.
    pub(super) fn scale(&self, factor: impl Fn(usize) -> i64) -> Result<ZSet> {
        let weights = self.change.weights().iter().enumerate().map(|(row, weight)| weight * factor(row));
        ZSet::new(self.change.rows().clone(), weights).filter(|_, weight| weight != 0)
    }
}

/// The predicate that a pair must satisfy, besides having equal keys.
pub(super) struct JoinCondition {
    pub(crate) predicate: Arc<dyn PhysicalExpr>,
    /// The columns that the predicate reads, each as `(side, column)`.
    pub(crate) columns: Vec<(usize, usize)>,
    pub(crate) schema: SchemaRef,
    pub(super) band: Option<Band>,
}

impl JoinCondition {
    fn keep(&self, sides: [&KeyedRows; 2], pairs: &mut Vec<[u32; 2]>) -> Result<()> {
        let taken = [0, 1].map(|side| UInt32Array::from_iter_values(pairs.iter().map(|pair| pair[side])));
        let columns =
            self.columns.iter().map(|&(side, column)| take(sides[side].change.rows().column(column), &taken[side], None));
        let rows = batch(&self.schema, columns.collect::<Result<_, _>>()?, pairs.len())?;
        // An error on a pair with a retracted row is ignored: the pair is in no result, and its rows may never have coexisted.
        let is_retracted = |at: usize| (0..2).any(|side| sides[side].change.weights()[pairs[at][side] as usize] < 0);
        let mut passed = passes(&self.predicate, &rows, &is_retracted)?.into_iter();
        pairs.retain(|_| passed.next() == Some(true));
        Ok(())
    }
}

/// The left and the right position of each matching pair, ordered by the left. Fails if the pairs would take too much memory.
pub(super) fn all_pairs(
    io: &Io,
    sides: [&KeyedRows; 2],
    keys: &KeySet,
    condition: Option<&JoinCondition>,
) -> Result<[Vec<u32>; 2]> {
    let width: usize = sides.iter().map(|side| side.change.bytes() / side.change.len().max(1)).sum();
    let (mut left, mut right) = (Vec::new(), Vec::new());
    each_pair(sides, keys, condition, |pair| {
        left.push(pair[0]);
        right.push(pair[1]);
        if left.len() % PAIRS_AT_ONCE == 0 { io.admit(left.len() * width) } else { Ok(()) }
    })?;
    io.admit(left.len() * width)?;
    Ok([left, right])
}

/// Calls `visit` with the left and the right position of each matching pair.
pub(super) fn each_pair(
    sides: [&KeyedRows; 2],
    keys: &KeySet,
    condition: Option<&JoinCondition>,
    mut visit: impl FnMut([u32; 2]) -> Result<()>,
) -> Result<()> {
    let [left, right] = sides;
    if left.change.is_empty() || right.change.is_empty() {
        return Ok(());
    }
    let mut pairs = Vec::new();
    if let Some(condition @ JoinCondition { band: Some(band), .. }) = condition {
        let overlaps =
            right.overlaps.get_or_init(|| Overlaps::new(&band.measures[1], right.change.rows(), &right.numbers, keys.len()));
        let (overlaps, mut sought) = (overlaps.as_ref().map_err(Clone::clone)?, band.sought_by(0, left)?.into_iter().peekable());
        while let Some((row, key, span)) = sought.next() {
            overlaps.find(key, span, &mut |partner| pairs.push([row, partner]));
            if pairs.len() >= PAIRS_AT_ONCE || sought.peek().is_none() {
                condition.keep(sides, &mut pairs)?;
                pairs.drain(..).try_for_each(&mut visit)?;
            }
        }
        return Ok(());
    }
    // A linked list of the right rows for each key.
    let (mut first, mut next) = (vec![None; keys.len()], vec![None; right.numbers.len()]);
    for (row, number) in right.numbers.iter().enumerate().rev() {
        next[row] = number.and_then(|number| first[number as usize].replace(row as u32));
    }
    let partners = |number: &Option<u32>| {
        std::iter::successors(number.and_then(|number| first[number as usize]), |&partner| next[partner as usize])
    };
    let mut candidates = (0..).zip(&left.numbers).flat_map(|(row, number)| partners(number).map(move |partner| [row, partner]));
    loop {
        pairs.extend(candidates.by_ref().take(PAIRS_AT_ONCE));
        if pairs.is_empty() {
            return Ok(());
        }
        condition.map_or(Ok(()), |condition| condition.keep(sides, &mut pairs))?;
        pairs.drain(..).try_for_each(&mut visit)?;
    }
}
