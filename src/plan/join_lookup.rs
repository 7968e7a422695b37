//! Finds a join's current rows by some of their columns: in one side, and then in the other by the join's keys.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;

use super::descent::Descent;
use super::join::{Alone, Join, LEFT, Need, RIGHT};
use super::pairs::{Keyed, all_pairs};
use super::pass::{Pass, with_keys};
use crate::error::Result;
use crate::storage::Quota;
use crate::zset::{KeySet, ZSet, concat, take_rows};

/// Which of the rows that a side's rows take part in are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    All,
    OnlyAlone,
}

impl Join {
    /// Starts from the side whose columns narrow the rows most, and finds their partners by the join's keys.
    pub(super) async fn lookup(
        &self,
        pass: &Pass<'_>,
        by: &[usize],
        keys: &KeySet,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        let distinct = self.distinct(pass, by);
        let has_right_columns_only = self.split(by, LEFT).0.is_empty() && !by.is_empty();
        let first = if distinct[RIGHT] > distinct[LEFT] || has_right_columns_only { RIGHT } else { LEFT };
        if self.sides[1 - first].alone == Alone::Never {
            return self.extend(pass, first, by, keys, Wanted::All, quota).await;
        }
        // Where the first side is padding, its columns are all NULL: only the other side leads to those rows.
        let (parts, is_null) = (self.split(by, first).0, keys.nulls());
        let may_be_padding = |key: usize| parts.iter().all(|&part| is_null(key, part));
        let (padding, others) = (keys.filter(may_be_padding)?, keys.filter(|key| !may_be_padding(key))?);
        let mut found = vec![
            self.extend(pass, first, by, &others, Wanted::All, quota).await?,
            self.extend(pass, 1 - first, by, &padding, Wanted::All, quota).await?,
        ];
        if self.sides[first].alone != Alone::Never {
            let parts = self.split(by, 1 - first).0;
            let is_null = padding.nulls();
            let all_null = padding.filter(|key| parts.iter().all(|&part| is_null(key, part)))?;
            found.push(self.extend(pass, first, by, &all_null, Wanted::OnlyAlone, quota).await?);
        }
        concat(&self.schema, found)
    }

    pub(super) fn distinct(&self, pass: &Pass<'_>, by: &[usize]) -> [f64; 2] {
        [LEFT, RIGHT].map(|side| pass.distinct(self.sides[side].node, &self.split(by, side).1))
    }

    /// The output rows with one of the keys in which this side is a real row.
    async fn extend(
        &self,
        pass: &Pass<'_>,
        side: usize,
        by: &[usize],
        keys: &KeySet,
        wanted: Wanted,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        let (parts, columns) = self.split(by, side);
        let (own, part_keys) = (&self.sides[side], keys.project(&parts)?);
        let can_thin_out = parts.len() < by.len() && own.alone == Alone::Never;
        let rows = match can_thin_out.then(|| Descent::new(pass, own.node, [&columns[..], &own.keys].concat())).flatten() {
            Some(descent) => {
                let (columns, join_columns) = descent.columns.split_at(columns.len());
                let rows = pass.lookup(descent.node, columns, &part_keys, quota).await?;
                let kept = self.leading_to(pass, side, (&rows, columns, join_columns), by, keys).await?;
                descent.climb(pass, take_rows(&rows, kept)?, quota).await?
            }
            None => pass.lookup(own.node, &columns, &part_keys, quota).await?,
        };
        let found = self.outputs_of(pass, side, rows, wanted, quota).await?;
        if parts.len() == by.len() { Ok(found) } else { with_keys(&found, by, keys) }
    }

    /// The positions of the rows that make up one of the keys with some partner.
    ///
    /// They are rows from beneath a side, with the columns in which they hold its parts of `by`, and the join's key.
    async fn leading_to(
        &self,
        pass: &Pass<'_>,
        side: usize,
        (rows, columns, join_columns): (&RecordBatch, &[usize], &[usize]),
        by: &[usize],
        keys: &KeySet,
    ) -> Result<Vec<u32>> {
        let join_keys = self.keys_of(&[(rows, join_columns)])?;
        let rows = Keyed::new(ZSet::uniform(rows.clone(), 1), join_columns, &join_keys)?;
        let partners = self.current(pass, 1 - side, &join_keys, |_| Need::All).await?;
        let taken = all_pairs(pass.io, [&rows, &partners], &join_keys, None)?.map(UInt32Array::from);
        let (other_parts, other_columns) = self.split(by, 1 - side);
        let mut values = keys.columns().to_vec();
        let sources = [(self.split(by, side).0, columns, &rows), (other_parts, &other_columns, &partners)];
        for ((parts, columns, source), taken) in sources.into_iter().zip(&taken) {
            for (part, &column) in parts.into_iter().zip(columns) {
                values[part] = take(source.change.rows().column(column), taken, None)?;
            }
        }
        let found = keys.find(&values, taken[0].len())?;
        let mut kept: Vec<_> =
            taken[0].values().iter().zip(found).filter(|(_, key)| key.is_some()).map(|(&row, _)| row).collect();
        kept.dedup();
        Ok(kept)
    }

    /// The output rows that some of a side's rows take part in.
    pub(super) async fn outputs_of(
        &self,
        pass: &Pass<'_>,
        side: usize,
        rows: RecordBatch,
        wanted: Wanted,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let join_keys = self.keys_of(&[(&rows, &self.sides[side].keys)])?;
        let rows = self.keyed(side, &ZSet::uniform(rows, 1), &join_keys)?;
        let wants_pairs = self.pairs && wanted == Wanted::All;
        let need = match quota {
            _ if self.condition.is_some() => Need::All,
            _ if !wants_pairs => Need::AtLeast(1),
            Some(quota) => Need::AtLeast(quota.per_key),
            None => Need::All,
        };
        let partners = self.current(pass, 1 - side, &join_keys, |_| need).await?;
        let (rule, mut found) = (self.sides[side].alone, Vec::new());
        if rule != Alone::Never {
            let counts = self.partners(side, &rows, &partners, &join_keys)?;
            found.push(self.pad(side, &rows.scale(|row| rule.given(counts[row]).into())?)?);
        }
        if wants_pairs {
            quota.inspect(|quota| {
                quota.note(partners.totals(&join_keys).into_iter().flatten().max().map_or(0, |most| most as usize))
            });
            found.push(self.pair(pass, if side == LEFT { [&rows, &partners] } else { [&partners, &rows] }, &join_keys)?);
        }
        concat(&self.schema, found.iter().map(|term| term.rows().clone()))
    }
}
