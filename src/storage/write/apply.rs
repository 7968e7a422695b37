//! Applies a change to a merge table, at the cost of one lookup of its keys.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;

use super::{Edit, Edited, duplicate_key};
use crate::error::{Error, Result, error, fail};
use crate::storage::read::first_unlike;
use crate::storage::{Batches, Found, Io, Slices, Spool, Table, in_slices};
use crate::task::side_by_side;
use crate::zset::{Flat, KeySet, Parts, ZSet, columns_at, show_row, take_rows};

/// Whether a retracted row has to be checked against the stored one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retractions {
    /// The retractions come from a caller, so each whole row is compared.
    Claimed,
    /// The retractions come from the plan that once emitted the stored rows, so only the keys are looked up.
    Derived,
}

/// The slices share no row, and no key.
pub(in crate::storage) async fn apply_change(
    io: &Io,
    table: &Arc<Table>,
    mut slices: Slices,
    retractions: Retractions,
) -> Result<Edited> {
    let mut edit = Edit::new(io, table);
    while let Some(change) = slices.try_next().await? {
        match &table.layout.key {
            _ if change.is_empty() => {}
            Some(key) => apply_by_key(io, table, key, &change, retractions, &mut edit).await?,
            None => apply_to_bag(io, table, &change.consolidate()?, &mut edit).await?,
        }
    }
    edit.finish().await
}

/// A change's net effect on each key that it alters.
struct ByKey {
    change: ZSet,
    keys: KeySet,
    /// By key: the row that it gains, and the row that it loses.
    gained: Vec<Option<u32>>,
    lost: Vec<Option<u32>>,
}

impl ByKey {
    /// Most keys have one row of each sign at most, so only the rows of the others are hashed whole.
    fn new(change: ZSet, key: &[usize]) -> Result<Self> {
        let (rows, weights) = (change.rows(), change.weights());
        let ((keys, numbers), flat) = (KeySet::group(&columns_at(rows, key), change.len())?, Flat::new(rows.columns())?);
        let (mut sides, mut is_crowded) = (vec![[None; 2]; keys.len()], vec![false; keys.len()]);
        let place = |sides: &mut [[Option<u32>; 2]], row: u32, weight: i64| {
            sides[numbers[row as usize] as usize][usize::from(weight < 0)].replace(row).is_none() && weight.unsigned_abs() == 1
        };
        for (row, &weight) in (0..).zip(weights) {
            is_crowded[numbers[row as usize] as usize] |= !place(&mut sides, row, weight);
        }
        let crowded = Vec::from_iter((0..change.len() as u32).filter(|&row| is_crowded[numbers[row as usize] as usize]));
        crowded.iter().for_each(|&row| sides[numbers[row as usize] as usize] = [None; 2]);
        let among_them = change.filter(|row, _| is_crowded[numbers[row] as usize])?;
        for (at, weight) in among_them.net_weights()? {
            let row = crowded[at as usize];
            if !place(&mut sides, row, weight) {
                let row = row as usize;
                return Err(if weight > 0 { duplicate_key(rows, key, row) } else { absent(rows, row, weight) });
            }
        }
        let is_altered = |sides: &[Option<u32>; 2]| match *sides {
            [Some(gained), Some(lost)] => !flat.is_equal(gained as usize, &flat, lost as usize),
            [gained, lost] => gained.or(lost).is_some(),
        };
        let is_altered = Vec::from_iter(sides.iter().map(is_altered));
        let altered = sides.iter().zip(&is_altered).filter(|(_, is_altered)| **is_altered);
        let (gained, lost) = altered.map(|(&[gained, lost], _)| (gained, lost)).unzip();
        Ok(Self { keys: keys.filter(|key| is_altered[key])?, change, gained, lost })
    }
}

async fn apply_by_key(
    io: &Io,
    table: &Table,
    key: &[usize],
    change: &ZSet,
    retractions: Retractions,
    edit: &mut Edit,
) -> Result<()> {
    let parts = &Parts::new(&[(change, key)])?;
    let locate = |part| async move { locate(io, table, key, ByKey::new(parts.of(0, change, part)?, key)?, retractions).await };
    for Located { removed, added } in side_by_side((0..parts.count).map(locate).collect()).await? {
        edit.remove(&removed.0, |at| removed.1[at]).await?;
        edit.add(added.0, |at| added.1[at]).await?;
    }
    Ok(())
}

/// The stored rows that a change removes, and the rows that it adds, in order. Each comes with whether it is half of an update.
struct Located {
    removed: (Found, Vec<bool>),
    added: (RecordBatch, Vec<bool>),
}

async fn locate(io: &Io, table: &Table, key: &[usize], change: ByKey, retractions: Retractions) -> Result<Located> {
    let ByKey { change, keys, gained, mut lost } = change;
    let rows = change.rows();
    let found = io.lookup(table, key, &keys, &[], None).await?;
    let mut retracted = Vec::with_capacity(found.len());
    for &number in &found.keys {
        match (lost[number as usize].take(), gained[number as usize]) {
            (Some(row), _) => retracted.push(row),
            (None, Some(row)) => {
                let (row, columns) = (row as usize, table.layout.columns());
                let remark = format!(": the table holds it, and the change adds {}", show_row(rows, &columns, row));
                return Err(duplicate_key(rows, key, row).followed_by(remark));
            }
            (None, None) => fail!(Corrupt, "the table holds a key twice"),
        }
    }
    if let Some(row) = lost.into_iter().flatten().next() {
        return Err(absent(rows, row as usize, -1));
    }
    let found = Found { rows: take_rows(rows, retracted.iter().copied())?, ..found };
    if retractions == Retractions::Claimed
        && let Some(at) = first_unlike(io, table, &found.places, &found.rows).await?
    {
        return Err(absent(rows, retracted[at] as usize, -1));
    }

    let mut is_update = vec![false; change.len()];
    found.keys.iter().filter_map(|&number| gained[number as usize]).for_each(|row| is_update[row as usize] = true);
    let are_replaced = found.keys.iter().map(|&number| gained[number as usize].is_some()).collect();
    let added = table.layout.order().arrange(rows, gained.into_iter().flatten().collect())?;
    let are_updates = added.iter().map(|&row| is_update[row as usize]).collect();
    Ok(Located { removed: (found, are_replaced), added: (take_rows(rows, added)?, are_updates) })
}

async fn apply_to_bag(io: &Io, table: &Table, change: &ZSet, edit: &mut Edit) -> Result<()> {
    retract_copies(io, table, change, edit).await?;
    edit.add(table.layout.order().sort(&change.expand(1)?)?, |_| false).await
}

/// Removes from a table of any kind what the sum of some changes to its visible columns retracts. Returns the rows that it adds.
pub(crate) async fn retract(io: &Io, table: &Arc<Table>, terms: Slices) -> Result<(Edited, Batches)> {
    let (schema, mut edit) = (table.layout.visible(), Edit::new(io, table));
    let (mut slices, mut added) = (in_slices(io, &table.layout, &schema, terms), Spool::new(io, schema));
    while let Some(slice) = slices.try_next().await? {
        let slice = slice.consolidate()?;
        retract_copies(io, table, &slice, &mut edit).await?;
        added.push(slice.expand(1)?)?;
    }
    Ok((edit.finish().await?, added.into_rows()?))
}

async fn retract_copies(io: &Io, table: &Table, change: &ZSet, edit: &mut Edit) -> Result<()> {
    let (retracted, layout) = (change.filter(|_, weight| weight < 0)?, &table.layout);
    // The rows of a consolidated change are distinct, so each row's position is also its key's number.
    let keys = KeySet::new(retracted.rows().columns(), retracted.len())?;
    let found = io.lookup(table, &layout.visible_columns(), &keys, &layout.columns(), None).await?;
    let mut owed = retracted.weights().to_vec();
    let pay = |&at: &u32| {
        let owed = &mut owed[found.keys[at as usize] as usize];
        *owed += 1;
        *owed <= 0
    };
    let removed: Vec<_> = (0..found.len() as u32).filter(pay).collect();
    if let Some(row) = owed.iter().position(|&owed| owed < 0) {
        return Err(absent(retracted.rows(), row, retracted.weights()[row]));
    }
    edit.remove(&found.take(&removed)?, |_| false).await
}

fn absent(rows: &RecordBatch, row: usize, weight: i64) -> Error {
    let shown = show_row(rows, &Vec::from_iter(0..rows.num_columns()), row);
    match weight.unsigned_abs() {
        1 => error!(Data, "the change retracts {shown}, which the table does not hold"),
        times => error!(Data, "the change retracts {shown} {times} times, more often than the table holds it"),
    }
}
