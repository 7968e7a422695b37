//! Finds a join's current rows by some of their columns: in one side, and then in the other by the join's keys.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;

use super::change::{LEFT, RIGHT, RowsNeeded};
use super::descent::Descent;
use super::{Join, KeyedRows, Unpaired, all_pairs};
use crate::error::Result;
use crate::operators::operator::Lookup;
use crate::operators::pass::{Pass, with_keys};
use crate::storage::{Io, Quota};
use crate::zset::{KeySet, ZSet, concat, take_rows};

/// Which output rows of a side's rows are wanted: all of them, or only the unpaired ones.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::operators) enum OutputsWanted {
    All,
    OnlyAlone,
}

impl Join {
    /// Starts from the side whose columns narrow the rows most, and finds their partners by the join's keys.
    pub(super) async fn find(&self, pass: &Pass<'_>, Lookup { by, keys, quota }: Lookup<'_>) -> Result<RecordBatch> {
        let first = self.first_side(pass, by);
        if self.sides[1 - first].alone == Unpaired::Never {
            return self.extend(pass, first, Lookup { by, keys, quota }, OutputsWanted::All).await;
        }
        // In a padded row the first side's columns are all NULL, so such rows can be found only from the other side.
        let (parts, is_null) = (self.split(by, first).0, keys.nulls());
        let may_be_padding = |key: usize| parts.iter().all(|&part| is_null(key, part));
        let (padding, others) = (keys.filter(may_be_padding)?, keys.filter(|key| !may_be_padding(key))?);
        let mut found = vec![
            self.extend(pass, first, Lookup { by, keys: &others, quota }, OutputsWanted::All).await?,
            self.extend(pass, 1 - first, Lookup { by, keys: &padding, quota }, OutputsWanted::All).await?,
        ];
        if self.sides[first].alone != Unpaired::Never {
            let parts = self.split(by, 1 - first).0;
            let is_null = padding.nulls();
            let all_null = padding.filter(|key| parts.iter().all(|&part| is_null(key, part)))?;
            found.push(self.extend(pass, first, Lookup { by, keys: &all_null, quota }, OutputsWanted::OnlyAlone).await?);
        }
        concat(&self.schema, found)
    }

    /// The side whose share of these columns narrows the rows most.
    pub(in crate::operators) fn first_side(&self, pass: &Pass<'_>, by: &[usize]) -> usize {
        let is_right = match [LEFT, RIGHT].map(|side| self.split(by, side).0.is_empty()) {
            [_, true] => false,
            [true, false] => true,
            [false, false] => matches!(self.distinct_by_side(pass, by), [left, right] if right > left),
        };
        if is_right { RIGHT } else { LEFT }
    }

    pub(super) fn distinct_by_side(&self, pass: &Pass<'_>, by: &[usize]) -> [f64; 2] {
        [LEFT, RIGHT].map(|side| pass.distinct(self.sides[side].node, &self.split(by, side).1))
    }

    /// The output rows that match the lookup, and in which `side` is a real row and not padding.
    async fn extend(&self, pass: &Pass<'_>, side: usize, lookup: Lookup<'_>, wanted: OutputsWanted) -> Result<RecordBatch> {
        let Lookup { by, keys, quota } = lookup;
        let (parts, columns) = self.split(by, side);
        let (own, part_keys) = (&self.sides[side], keys.project(&parts)?);
        let can_thin_out = parts.len() < by.len() && own.alone == Unpaired::Never && self.sides[1 - side].ranges.is_none();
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

    /// The positions of the `rows` that, joined to some partner, match one of `keys`.
    ///
    /// `rows` come from a node below `side`. `columns` hold their share of `by`, and `join_columns` their join key.
    async fn leading_to(
        &self,
        pass: &Pass<'_>,
        side: usize,
        (rows, columns, join_columns): (&RecordBatch, &[usize], &[usize]),
        by: &[usize],
        keys: &KeySet,
    ) -> Result<Vec<u32>> {
        let join_keys = self.keys_of(&[(rows, join_columns)])?;
        let rows = KeyedRows::new(ZSet::uniform(rows.clone(), 1), join_columns, &join_keys)?;
        let partners = self.current(pass, 1 - side, &join_keys, |_| RowsNeeded::All).await?;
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
    pub(in crate::operators) async fn outputs_of(
        &self,
        pass: &Pass<'_>,
        side: usize,
        rows: RecordBatch,
        wanted: OutputsWanted,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let join_keys = self.keys_of(&[(&rows, &self.sides[side].keys)])?;
        let rows = self.keyed(side, &ZSet::uniform(rows, 1), &join_keys)?;
        let wants_pairs = self.pairs && wanted == OutputsWanted::All;
        let need = match quota {
            _ if !wants_pairs => RowsNeeded::AtLeast(1),
            Some(quota) => RowsNeeded::AtLeast(quota.per_key),
            None => RowsNeeded::All,
        };
        let partners = match self.condition {
            Some(_) => self.near(pass, 1 - side, &[&rows], &join_keys).await?,
            None => self.current(pass, 1 - side, &join_keys, |_| need).await?,
        };
        if let Some(quota) = quota.filter(|_| wants_pairs) {
            quota.note(partners.totals(&join_keys).into_iter().flatten().max().map_or(0, |most| most as usize));
        }
        self.outputs(pass.io, side, [&rows, &partners], &join_keys, wants_pairs)
    }

    /// The output rows that some of a side's rows take part in, given their partners.
    pub(super) fn outputs(
        &self,
        io: &Io,
        side: usize,
        [rows, partners]: [&KeyedRows; 2],
        keys: &KeySet,
        wants_pairs: bool,
    ) -> Result<RecordBatch> {
        let (rule, mut found) = (self.sides[side].alone, Vec::new());
        if rule != Unpaired::Never {
            let counts = self.partners(side, rows, partners, keys)?;
            found.push(self.pad(side, &rows.scale(|row| rule.given(counts[row]).into())?)?);
        }
        if wants_pairs {
            found.push(self.pair(io, if side == LEFT { [rows, partners] } else { [partners, rows] }, keys)?);
        }
        concat(&self.schema, found.iter().map(|term| term.rows().clone()))
    }
}
