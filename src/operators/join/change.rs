//! Joins on equal keys, of which there may be none, and on any further condition. A NULL in a key matches nothing, unless
//! that part of the key is null-safe.
//!
//! With ′ for the current state, the pairs change by δA⋈B′ + A′⋈δB − δA⋈δB. A row that can appear without a partner
//! (padded in an outer join, bare in a semi or anti join) comes or goes when it changes itself, or when its count of
//! partners crosses zero.
//!
//! The cost is one lookup on each side, by the keys in the change, and by its [ranges](crate::operators::ranges) if the
//! condition bounds that side. Where only that crossing matters, and there is no further condition, a key needs at most one
//! row more than its net change, and none if that is zero. The join keeps no state.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::SchemaRef;

use super::{JoinCondition, KeyedRows, all_pairs, each_pair};
use crate::error::{Result, error};
use crate::operators::pass::Pass;
use crate::operators::ranges::RangeLookup;
use crate::operators::tree::NodeId;
use crate::storage::Io;
use crate::zset::{KeySet, ZSet, batch, columns_at, concat, take_columns, under};

pub(crate) const LEFT: usize = 0;
pub(crate) const RIGHT: usize = 1;

/// When a side's row appears in the output by itself, outside any pair.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unpaired {
    Never,
    IfUnmatched,
    IfMatched,
}

impl Unpaired {
    pub(crate) fn given(self, partners: i64) -> bool {
        self == if partners > 0 { Self::IfMatched } else { Self::IfUnmatched }
    }
}

pub(in crate::operators) struct Side {
    pub(crate) node: NodeId,
    pub(crate) keys: Vec<usize>,
    /// How many of the side's leading columns are in the output.
    pub(crate) width: usize,
    pub(crate) alone: Unpaired,
    /// How it is looked up, if the join has a band and the side has a route for that.
    pub(in crate::operators) ranges: Option<RangeLookup>,
}

pub(crate) struct Join {
    pub(crate) sides: [Side; 2],
    /// For each part of the key, whether NULL matches NULL.
    pub(crate) null_safe: Vec<bool>,
    pub(super) condition: Option<JoinCondition>,
    /// False for a semi or anti join, whose rows are the left side's.
    pub(crate) pairs: bool,
    pub(crate) schema: SchemaRef,
}

/// How many of a key's rows have to be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowsNeeded {
    Nothing,
    AtLeast(usize),
    All,
}

impl Join {
    pub(super) async fn change_of(&self, pass: &Pass<'_>, changes: [&ZSet; 2]) -> Result<ZSet> {
        let keys = self.keys_of(&[LEFT, RIGHT].map(|side| (changes[side].rows(), &self.sides[side].keys[..])))?;
        let changes = [self.keyed(LEFT, changes[LEFT], &keys)?, self.keyed(RIGHT, changes[RIGHT], &keys)?];
        let current = match self.sides.iter().any(|side| side.ranges.is_some()) {
            true => self.in_range_of(pass, &changes, &keys).await?,
            false => self.with_keys_of(pass, &changes, &keys).await?,
        };
        let mut terms = Vec::new();
        if self.pairs {
            terms.push(self.pair(pass.io, [&changes[LEFT], &current[RIGHT]], &keys)?);
            terms.push(self.pair(pass.io, [&current[LEFT], &changes[RIGHT]], &keys)?);
            terms.push(self.pair(pass.io, [&changes[LEFT], &changes[RIGHT]], &keys)?.negate());
        }
        for side in [LEFT, RIGHT].into_iter().filter(|&side| self.sides[side].alone != Unpaired::Never) {
            // For each row: whether it appears unpaired before the change, and whether it does after.
            let alone = |rows: &KeyedRows| -> Result<Vec<[i64; 2]>> {
                let (now, net) = (
                    self.partners(side, rows, &current[1 - side], &keys)?,
                    self.partners(side, rows, &changes[1 - side], &keys)?,
                );
                let counts = now.into_iter().zip(net).map(|(now, net)| [now.saturating_sub(net), now]);
                Ok(counts.map(|counts| counts.map(|partners| self.sides[side].alone.given(partners).into())).collect())
            };
            let gained = self.partners(side, &current[side], &changes[1 - side], &keys)?;
            let touched = current[side].filter(|row| gained[row] != 0)?;
            let (own, others) = (alone(&changes[side])?, alone(&touched)?);
            terms.push(self.pad(side, &changes[side].scale(|row| own[row][0])?)?);
            terms.push(self.pad(side, &touched.scale(|row| others[row][1] - others[row][0])?)?);
        }
        ZSet::together(&self.schema, &terms)
    }

    /// Each side's current rows that the rule needs, by the keys in the change.
    async fn with_keys_of(&self, pass: &Pass<'_>, changes: &[KeyedRows; 2], keys: &KeySet) -> Result<[KeyedRows; 2]> {
        let net = changes.each_ref().map(|change| change.totals(keys));
        // A side's current rows are needed as partners for the other side's change, or to tell whether there were any.
        let need = |side: usize, key: usize| match net[1 - side][key] {
            Some(_) if self.pairs => RowsNeeded::All,
            _ if self.sides[1 - side].alone == Unpaired::Never => RowsNeeded::Nothing,
            _ if self.condition.is_some() => RowsNeeded::All,
            None if net[side][key] == Some(0) => RowsNeeded::Nothing,
            _ => RowsNeeded::AtLeast(usize::try_from(net[side][key].unwrap_or(0)).unwrap_or(0).saturating_add(1)),
        };
        let right = self.current(pass, RIGHT, keys, |key| need(RIGHT, key)).await?;
        let partners = right.totals(keys);
        let may_cross_zero = |key: usize| {
            let (Some(net), now) = (net[RIGHT][key], partners[key].unwrap_or(0)) else { return false };
            self.condition.is_some() || (now > 0) != (now.saturating_sub(net) > 0)
        };
        let need = |key| if may_cross_zero(key) { RowsNeeded::All } else { need(LEFT, key) };
        Ok([self.current(pass, LEFT, keys, need).await?, right])
    }

    /// The same by ranges: the partners of the change, and the partners of any of those that can appear alone.
    async fn in_range_of(&self, pass: &Pass<'_>, changes: &[KeyedRows; 2], keys: &KeySet) -> Result<[KeyedRows; 2]> {
        let mut current =
            [self.near(pass, LEFT, &[&changes[RIGHT]], keys).await?, self.near(pass, RIGHT, &[&changes[LEFT]], keys).await?];
        for side in [LEFT, RIGHT].into_iter().filter(|&side| self.sides[side].alone != Unpaired::Never) {
            let gained = self.partners(side, &current[side], &changes[1 - side], keys)?;
            let touched = current[side].filter(|row| gained[row] != 0)?;
            if !touched.change.is_empty() {
                current[1 - side] = self.near(pass, 1 - side, &[&changes[side], &touched], keys).await?;
            }
        }
        Ok(current)
    }

    /// A side's current rows that may be partners of some rows of the other side.
    pub(super) async fn near(&self, pass: &Pass<'_>, side: usize, others: &[&KeyedRows], keys: &KeySet) -> Result<KeyedRows> {
        let band = self.condition.as_ref().and_then(|condition| condition.band.as_ref());
        let Some((band, ranges)) = band.zip(self.sides[side].ranges.as_ref()) else {
            let totals = Vec::from_iter(others.iter().map(|rows| rows.totals(keys)));
            let need =
                |key: usize| if totals.iter().any(|own| own[key].is_some()) { RowsNeeded::All } else { RowsNeeded::Nothing };
            return self.current(pass, side, keys, need).await;
        };
        let mut wanted = Vec::new();
        for rows in others {
            wanted.extend(band.sought_by(1 - side, rows)?.into_iter().map(|(_, key, span)| (key, span)));
        }
        self.keyed(side, &ZSet::uniform(ranges.rows(pass, keys, &wanted).await?, 1), keys)
    }

    /// For each of a side's rows, the total weight of its partners among some rows of the other side.
    pub(super) fn partners(&self, side: usize, rows: &KeyedRows, others: &KeyedRows, keys: &KeySet) -> Result<Vec<i64>> {
        if self.condition.is_none() {
            let totals = others.totals(keys);
            return Ok(rows
                .numbers
                .iter()
                .map(|number| number.and_then(|number| totals[number as usize]).unwrap_or(0))
                .collect());
        }
        let (mut totals, weights) = (vec![0i64; rows.numbers.len()], others.change.weights());
        each_pair(if side == LEFT { [rows, others] } else { [others, rows] }, keys, self.condition.as_ref(), |pair| {
            let total = &mut totals[pair[side] as usize];
            *total = total.saturating_add(weights[pair[1 - side] as usize]);
            Ok(())
        })?;
        Ok(totals)
    }

    /// For a join on the spine: keeps the right side's change only for the keys that may give a left row its first partner.
    pub(super) fn new_keys(&self, change: &ZSet) -> Result<ZSet> {
        let (keys, numbers) = KeySet::group(&columns_at(change.rows(), &self.sides[RIGHT].keys), change.len())?;
        let mut is_new = vec![self.sides[LEFT].alone == Unpaired::Never; keys.len()];
        numbers.iter().zip(change.weights()).for_each(|(&key, &weight)| is_new[key as usize] &= weight > 0);
        change.filter(|row, _| is_new[numbers[row] as usize])
    }

    /// Picks the output columns in `by` that belong to a side. Returns their positions in `by`, and in that side.
    pub(crate) fn split(&self, by: &[usize], side: usize) -> (Vec<usize>, Vec<usize>) {
        let start = if side == LEFT { 0 } else { self.sides[LEFT].width };
        let own = start..start + self.sides[side].width;
        by.iter().enumerate().filter(|(_, column)| own.contains(column)).map(|(part, column)| (part, column - start)).unzip()
    }

    /// The distinct join keys in some batches, each given with its key columns, less the keys that a NULL stops from matching.
    pub(super) fn keys_of(&self, rows: &[(&RecordBatch, &[usize])]) -> Result<KeySet> {
        let mut columns = Vec::new();
        for &(rows, by) in rows {
            let keys = rows.project(by)?;
            let schema = columns.first().map_or_else(|| keys.schema(), RecordBatch::schema);
            columns.push(under(&schema, &keys)?);
        }
        let columns = concat(&columns[0].schema(), columns)?;
        let keys = KeySet::new(columns.columns(), columns.num_rows())?;
        let is_null = keys.nulls();
        keys.filter(|key| !(0..columns.num_columns()).any(|part| is_null(key, part) && !self.null_safe[part]))
    }

    pub(super) fn keyed(&self, side: usize, change: &ZSet, keys: &KeySet) -> Result<KeyedRows> {
        KeyedRows::new(change.clone(), &self.sides[side].keys, keys)
    }

    /// Looks up a side's current rows: for each key, as many as `need` asks for.
    pub(super) async fn current(
        &self,
        pass: &Pass<'_>,
        side: usize,
        keys: &KeySet,
        need: impl Fn(usize) -> RowsNeeded,
    ) -> Result<KeyedRows> {
        let Side { node, keys: by, .. } = &self.sides[side];
        let least = |key: usize| if let RowsNeeded::AtLeast(rows) = need(key) { Some(rows) } else { None };
        let (counted, least): (_, Vec<_>) =
            (keys.filter(|key| least(key).is_some())?, (0..keys.len()).filter_map(least).collect());
        let all = pass.lookup(*node, by, &keys.filter(|key| need(key) == RowsNeeded::All)?, None).await?;
        let some = pass.sample(*node, by, &counted, |key| least[key]).await?;
        self.keyed(side, &ZSet::uniform(concat(pass.schema(*node), [all, some])?, 1), keys)
    }

    pub(super) fn pair(&self, io: &Io, [left, right]: [&KeyedRows; 2], keys: &KeySet) -> Result<ZSet> {
        let taken = all_pairs(io, [left, right], keys, self.condition.as_ref())?;
        let weight = |(&row, &partner): (&u32, &u32)| {
            left.change.weights()[row as usize].checked_mul(right.change.weights()[partner as usize])
        };
        let weights = taken[LEFT].iter().zip(&taken[RIGHT]).map(weight).collect::<Option<Vec<_>>>();
        let weights = weights.ok_or_else(|| error!(Data, "overflow in the number of rows of a join"))?;
        let mut columns = Vec::new();
        for ((side, keyed), taken) in self.sides.iter().zip([left, right]).zip(taken) {
            columns.extend(take_columns(&keyed.change.rows().columns()[..side.width], &UInt32Array::from(taken))?);
        }
        Ok(ZSet::new(batch(&self.schema, columns, weights.len())?, weights))
    }

    /// A side's rows, with NULL for the other side's columns.
    pub(super) fn pad(&self, side: usize, change: &ZSet) -> Result<ZSet> {
        let mut columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), change.len())).collect();
        let (start, width) = (if side == LEFT { 0 } else { self.sides[LEFT].width }, self.sides[side].width);
        columns[start..start + width].clone_from_slice(&change.rows().columns()[..width]);
        Ok(change.with_rows(batch(&self.schema, columns, change.len())?))
    }
}
