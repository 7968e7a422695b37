//! Applies a change to a merge table, at the cost of one lookup of its keys.

use std::sync::Arc;

use super::{Edit, Edited, duplicate_key};
use crate::error::{Error, Result, error, fail};
use crate::storage::read::first_unlike;
use crate::storage::{Found, Io, Table};
use crate::zset::{KeySet, ZSet, columns_at, show_row, take_rows};

/// Whether a retracted row has to be checked against the stored one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retractions {
    /// The retractions come from a caller, so each whole row is compared.
    Claimed,
    /// The retractions come from the plan that once emitted the stored rows, so only the keys are looked up.
    Derived,
}

pub(in crate::storage) async fn apply_change(
    io: &Io,
    table: &Arc<Table>,
    change: &ZSet,
    retractions: Retractions,
) -> Result<Edited> {
    let change = change.consolidate()?;
    let mut edit = Edit::new(io, table);
    match &table.layout.key {
        _ if change.is_empty() => {}
        Some(key) => apply_by_key(io, table, key, &change, retractions, &mut edit).await?,
        None => apply_to_bag(io, table, &change, &mut edit).await?,
    }
    edit.finish().await
}

async fn apply_by_key(
    io: &Io,
    table: &Table,
    key: &[usize],
    change: &ZSet,
    retractions: Retractions,
    edit: &mut Edit,
) -> Result<()> {
    let rows = change.rows();
    let (keys, numbers) = KeySet::group(&columns_at(rows, key), change.len())?;
    // By key: the row that it gains, and the row that it loses.
    let (mut gained, mut lost) = (vec![None; keys.len()], vec![None; keys.len()]);
    for (row, (&number, &weight)) in numbers.iter().zip(change.weights()).enumerate() {
        let side = if weight > 0 { &mut gained } else { &mut lost };
        if side[number as usize].replace(row as u32).is_some() || weight.unsigned_abs() > 1 {
            return Err(if weight > 0 { duplicate_key(rows, key, row) } else { absent(change, row) });
        }
    }

    let found = io.lookup(table, key, &keys, &[], None).await?;
    let mut retracted = Vec::with_capacity(found.len());
    for &number in &found.keys {
        match (lost[number as usize].take(), gained[number as usize]) {
            (Some(row), _) => retracted.push(row),
            (None, Some(row)) => {
                let (row, columns) = (row as usize, table.layout.columns());
                fail!(
                    Data,
                    "{}: the table holds it, and the change adds {}",
                    duplicate_key(rows, key, row),
                    show_row(rows, &columns, row)
                );
            }
            (None, None) => fail!(Corrupt, "the table holds a key twice"),
        }
    }
    if let Some(row) = lost.into_iter().flatten().next() {
        return Err(absent(change, row as usize));
    }
    let found = Found { rows: take_rows(rows, retracted.iter().copied())?, ..found };
    if retractions == Retractions::Claimed
        && let Some(at) = first_unlike(io, table, &found.places, &found.rows).await?
    {
        return Err(absent(change, retracted[at] as usize));
    }

    let mut was_stored = vec![false; keys.len()];
    found.keys.iter().for_each(|&number| was_stored[number as usize] = true);
    edit.remove(&found, |at| gained[found.keys[at] as usize].is_some()).await?;
    let added = table.layout.order().arrange(rows, gained.into_iter().flatten().collect())?;
    edit.add(take_rows(rows, added.iter().copied())?, |at| was_stored[numbers[added[at] as usize] as usize]).await
}

async fn apply_to_bag(io: &Io, table: &Table, change: &ZSet, edit: &mut Edit) -> Result<()> {
    retract_copies(io, table, change, edit).await?;
    edit.add(table.layout.order().sort(&change.expand(1)?)?, |_| false).await
}

/// Removes from a table of any kind what a consolidated change of its visible columns retracts.
pub(crate) async fn retract(io: &Io, table: &Arc<Table>, change: &ZSet) -> Result<Edited> {
    let mut edit = Edit::new(io, table);
    retract_copies(io, table, change, &mut edit).await?;
    edit.finish().await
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
        return Err(absent(&retracted, row));
    }
    edit.remove(&found.take(&removed)?, |_| false).await
}

fn absent(change: &ZSet, row: usize) -> Error {
    let shown = show_row(change.rows(), &(0..change.rows().num_columns()).collect::<Vec<_>>(), row);
    match change.weights()[row].unsigned_abs() {
        1 => error!(Data, "the change retracts {shown}, which the table does not hold"),
        times => error!(Data, "the change retracts {shown} {times} times, more often than the table holds it"),
    }
}
