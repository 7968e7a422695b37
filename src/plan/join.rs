//! Joins on equal keys. A key with a NULL in it matches nothing.
//!
//! With ′ for the current state, the pairs change by δA⋈B′ + A′⋈δB − δA⋈δB. A row that can appear without a partner
//! (padded in an outer join, bare in a semi or anti join) comes or goes when it changes itself, or when the count of
//! its key on the other side crosses zero.
//!
//! The cost is one lookup on each side, by the keys in the change. Where only that crossing matters, a key's rows are
//! read no further than one past its net change. The join keeps no state.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;

use super::pass::{Pass, with_keys};
use super::tree::NodeId;
use crate::error::{Result, error};
use crate::storage::Quota;
use crate::zset::{KeySet, ZSet, batch, columns_at, concat};

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// When a row appears without a partner.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alone {
    Never,
    IfUnmatched,
    IfMatched,
}

impl Alone {
    fn given(self, partners: i64) -> bool {
        self == if partners > 0 { Self::IfMatched } else { Self::IfUnmatched }
    }
}

pub(super) struct Side {
    pub(super) node: NodeId,
    pub(super) keys: Vec<usize>,
    /// How many of its columns, from the first, are in the output.
    pub(super) width: usize,
    pub(super) alone: Alone,
}

pub(super) struct Join {
    pub(super) sides: [Side; 2],
    /// False for a semi or anti join, whose rows are the left side's.
    pub(super) pairs: bool,
    pub(super) schema: SchemaRef,
}

/// Rows of one side, each with the number of its key.
struct Keyed {
    change: ZSet,
    numbers: Vec<Option<u32>>,
}

impl Keyed {
    /// By key: the sum of the weights, or `None` if no row has it.
    fn totals(&self, keys: &KeySet) -> Vec<Option<i64>> {
        let mut totals = vec![None; keys.len()];
        for (number, weight) in self.numbers.iter().zip(self.change.weights()) {
            if let Some(total) = number.map(|number| &mut totals[number as usize]) {
                *total = Some(weight.saturating_add(total.unwrap_or(0)));
            }
        }
        totals
    }

    /// Multiplies each weight by a factor of its key.
    fn scale(&self, factor: impl Fn(Option<usize>) -> i64) -> Result<ZSet> {
        let weights =
            self.numbers.iter().zip(self.change.weights()).map(|(number, weight)| weight * factor(number.map(|n| n as usize)));
        ZSet::new(self.change.rows().clone(), weights).filter(|_, weight| weight != 0)
    }
}

/// Which of the rows that a side's rows take part in are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    All,
    OnlyAlone,
}

/// How many of the rows with some key are to be read.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nothing,
    AtLeast(usize),
    All,
}

impl Join {
    pub(super) async fn change(&self, pass: &Pass<'_>, changes: [&ZSet; 2]) -> Result<ZSet> {
        let keys = self.keys_of(&[(LEFT, changes[LEFT].rows()), (RIGHT, changes[RIGHT].rows())])?;
        let changes = [self.keyed(LEFT, changes[LEFT], &keys)?, self.keyed(RIGHT, changes[RIGHT], &keys)?];
        let net = changes.each_ref().map(|change| change.totals(&keys));

        // A side's current rows are needed as partners for the other side's change, or to tell whether there were any.
        let need = |side: usize, key: usize| match net[1 - side][key] {
            Some(_) if self.pairs => Need::All,
            _ if self.sides[1 - side].alone == Alone::Never => Need::Nothing,
            _ => Need::AtLeast(usize::try_from(net[side][key].unwrap_or(0)).unwrap_or(0).saturating_add(1)),
        };
        // By key: whether a row of this side appeared alone before the change, and whether it does now.
        let alone = |side: usize, partners: &Keyed| -> Vec<(bool, bool)> {
            let (rule, counts) = (self.sides[side].alone, partners.totals(&keys).into_iter().zip(&net[1 - side]));
            counts
                .map(|(now, net)| (rule.given(now.unwrap_or(0).saturating_sub(net.unwrap_or(0))), rule.given(now.unwrap_or(0))))
                .collect()
        };
        let right = self.current(pass, RIGHT, &keys, |key| need(RIGHT, key)).await?;
        let left_alone = alone(LEFT, &right);
        let crossed_zero = |key: usize| left_alone[key].0 != left_alone[key].1;
        let left = self.current(pass, LEFT, &keys, |key| if crossed_zero(key) { Need::All } else { need(LEFT, key) }).await?;

        let mut terms = Vec::new();
        if self.pairs {
            terms.push(self.pair(&changes[LEFT], &right, &keys)?);
            terms.push(self.pair(&left, &changes[RIGHT], &keys)?);
            terms.push(self.pair(&changes[LEFT], &changes[RIGHT], &keys)?.negate());
        }
        for (side, current, alone) in [(LEFT, &left, &left_alone), (RIGHT, &right, &alone(RIGHT, &left))] {
            let rule = self.sides[side].alone;
            if rule != Alone::Never {
                let own_change = changes[side].scale(|key| key.map_or(rule.given(0), |key| alone[key].0).into())?;
                let crossings = current.scale(|key| key.map_or(0, |key| i64::from(alone[key].1) - i64::from(alone[key].0)))?;
                terms.extend([self.pad(side, &own_change)?, self.pad(side, &crossings)?]);
            }
        }
        ZSet::sum(&self.schema, &terms)
    }

    /// What is left of the right side's change if it is only asked which left rows gain their first partner.
    pub(super) fn new_keys(&self, change: &ZSet) -> Result<ZSet> {
        let (keys, numbers) = KeySet::group(&columns_at(change.rows(), &self.sides[RIGHT].keys), change.len())?;
        let mut is_new = vec![self.sides[LEFT].alone == Alone::Never; keys.len()];
        numbers.iter().zip(change.weights()).for_each(|(&key, &weight)| is_new[key as usize] &= weight > 0);
        change.filter(|row, _| is_new[numbers[row] as usize])
    }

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
        let rows = pass.lookup(self.sides[side].node, &columns, &keys.project(&parts)?, quota).await?;
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let join_keys = self.keys_of(&[(side, &rows)])?;
        let rows = self.keyed(side, &ZSet::uniform(rows, 1), &join_keys)?;
        let wants_pairs = self.pairs && wanted == Wanted::All;
        let need = if wants_pairs { quota.map_or(Need::All, |quota| Need::AtLeast(quota.per_key)) } else { Need::AtLeast(1) };
        let partners = self.current(pass, 1 - side, &join_keys, |_| need).await?;

        let (rule, counts) = (self.sides[side].alone, partners.totals(&join_keys));
        let mut found =
            vec![self.pad(side, &rows.scale(|key| rule.given(key.and_then(|key| counts[key]).unwrap_or(0)).into())?)?];
        if wants_pairs {
            quota.inspect(|quota| quota.note(counts.iter().flatten().max().map_or(0, |&most| most as usize)));
            found.push(if side == LEFT {
                self.pair(&rows, &partners, &join_keys)?
            } else {
                self.pair(&partners, &rows, &join_keys)?
            });
        }
        let found = concat(&self.schema, found.iter().map(|term| term.rows().clone()))?;
        if parts.len() == by.len() { Ok(found) } else { with_keys(&found, by, keys) }
    }

    /// Which of some output columns are a side's: their places in `by`, and in that side.
    fn split(&self, by: &[usize], side: usize) -> (Vec<usize>, Vec<usize>) {
        let start = if side == LEFT { 0 } else { self.sides[LEFT].width };
        let own = start..start + self.sides[side].width;
        by.iter().enumerate().filter(|(_, column)| own.contains(column)).map(|(part, column)| (part, column - start)).unzip()
    }

    /// The keys without a NULL among some rows of the sides.
    fn keys_of(&self, rows: &[(usize, &RecordBatch)]) -> Result<KeySet> {
        let mut columns = Vec::new();
        for &(side, rows) in rows {
            let keys = rows.project(&self.sides[side].keys)?;
            let schema = columns.first().map_or_else(|| keys.schema(), RecordBatch::schema);
            columns.push(batch(&schema, keys.columns().to_vec(), keys.num_rows())?);
        }
        let columns = concat(&columns[0].schema(), columns)?;
        let keys = KeySet::new(columns.columns(), columns.num_rows())?;
        let is_null = keys.nulls();
        keys.filter(|key| !(0..columns.num_columns()).any(|part| is_null(key, part)))
    }

    fn keyed(&self, side: usize, change: &ZSet, keys: &KeySet) -> Result<Keyed> {
        Ok(Keyed {
            numbers: keys.find(&columns_at(change.rows(), &self.sides[side].keys), change.len())?,
            change: change.clone(),
        })
    }

    /// A side's current rows, as far as each key needs them.
    async fn current(&self, pass: &Pass<'_>, side: usize, keys: &KeySet, need: impl Fn(usize) -> Need) -> Result<Keyed> {
        let Side { node, keys: by, .. } = &self.sides[side];
        let least = |key: usize| if let Need::AtLeast(rows) = need(key) { Some(rows) } else { None };
        let (counted, least): (_, Vec<_>) =
            (keys.filter(|key| least(key).is_some())?, (0..keys.len()).filter_map(least).collect());
        let all = pass.lookup(*node, by, &keys.filter(|key| need(key) == Need::All)?, None).await?;
        let some = pass.sample(*node, by, &counted, |key| least[key]).await?;
        self.keyed(side, &ZSet::uniform(concat(pass.schema(*node), [all, some])?, 1), keys)
    }

    fn pair(&self, left: &Keyed, right: &Keyed, keys: &KeySet) -> Result<ZSet> {
        if left.change.is_empty() || right.change.is_empty() {
            return Ok(ZSet::empty(&self.schema));
        }
        // A linked list of the right rows for each key.
        let (mut first, mut next) = (vec![None; keys.len()], vec![None; right.numbers.len()]);
        for (row, number) in right.numbers.iter().enumerate().rev() {
            next[row] = number.and_then(|number| first[number as usize].replace(row as u32));
        }
        let (mut taken, mut weights) = ([Vec::new(), Vec::new()], Vec::new());
        for (row, number) in left.numbers.iter().enumerate() {
            for partner in
                std::iter::successors(number.and_then(|number| first[number as usize]), |&partner| next[partner as usize])
            {
                taken[LEFT].push(row as u32);
                taken[RIGHT].push(partner);
                let weight = left.change.weights()[row].checked_mul(right.change.weights()[partner as usize]);
                weights.push(weight.ok_or_else(|| error!(Data, "overflow in the number of rows of a join"))?);
            }
        }
        let mut columns = Vec::new();
        for ((side, keyed), taken) in self.sides.iter().zip([left, right]).zip(taken) {
            columns.extend(take_arrays(&keyed.change.rows().columns()[..side.width], &UInt32Array::from(taken), None)?);
        }
        Ok(ZSet::new(batch(&self.schema, columns, weights.len())?, weights))
    }

    /// A side's rows, with NULL for the other side's columns.
    fn pad(&self, side: usize, change: &ZSet) -> Result<ZSet> {
        let mut columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), change.len())).collect();
        let (start, width) = (if side == LEFT { 0 } else { self.sides[LEFT].width }, self.sides[side].width);
        columns[start..start + width].clone_from_slice(&change.rows().columns()[..width]);
        Ok(change.with_rows(batch(&self.schema, columns, change.len())?))
    }
}
