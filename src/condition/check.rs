//! Checks conditions against rows: a predicate is evaluated on the added rows, and `unique` looks their values up.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use futures::{StreamExt, TryStreamExt};

use super::BoundCondition;
use super::stated::Test;
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::{Batches, Io, Quota, Table, one_batch, sorted};
use crate::zset::{KeySet, Order, columns_at, concat, runs_of, show_row, take_rows};

const ROWS_SHOWN: usize = 3;
/// For more added rows than this, one sort of the table is quicker than their lookups.
const MOST_LOOKED_UP: u64 = 1 << 17;

/// The rows that were added to a table. Only these can break a condition that held before.
pub(crate) enum Added {
    Rows(RecordBatch),
    /// Some of the table's files, or all of them.
    Files(Arc<Table>),
}

impl Added {
    fn len(&self) -> u64 {
        match self {
            Self::Rows(rows) => rows.num_rows() as u64,
            Self::Files(table) => table.rows(),
        }
    }

    fn batches(&self, io: &Io) -> Batches {
        match self {
            Self::Rows(rows) => one_batch(rows.clone()),
            Self::Files(table) => io.scan(table),
        }
    }
}

#[derive(Default)]
struct Breaches {
    count: usize,
    shown: Vec<String>,
}

impl Breaches {
    fn add(&mut self, table: &Table, rows: &RecordBatch, positions: impl Iterator<Item = usize>) {
        for row in positions {
            self.count += 1;
            self.shown.extend((self.count <= ROWS_SHOWN).then(|| show_row(rows, &table.layout.visible_columns(), row)));
        }
    }

    fn into_error(self, condition: &BoundCondition) -> Option<Error> {
        let (Self { count, shown }, text) = (self, condition.label());
        let rows = if count == 1 {
            "row"
        } else if count > shown.len() {
            "rows, such as"
        } else {
            "rows"
        };
        let code = match (&condition.test, condition.filled) {
            (Test::Unique(_), _) => "23505",
            (Test::Row(_), Some(_)) => "23502",
            (Test::Row(_), None) => "23514",
        };
        (count > 0).then(|| error!(Data, "{text} is broken by {count} {rows}: {}", shown.join("; ")).with_sqlstate(code))
    }
}

impl BoundCondition {
    /// A `data` error with the count and a few of the rows, if the table breaks any of the conditions.
    pub(crate) async fn check_all(conditions: &[Arc<Self>], io: &Io, table: &Arc<Table>, added: &Added) -> Result<()> {
        let is_met =
            |own: &Arc<Self>| matches!((added, own.filled), (Added::Files(files), Some(column)) if files.is_filled(column));
        if conditions.iter().all(is_met) {
            return Ok(());
        }
        let mut breaches = Vec::from_iter(conditions.iter().map(|_| Breaches::default()));
        let predicates = conditions.iter().enumerate().filter_map(|(at, condition)| match &condition.test {
            Test::Row(predicate) => Some((at, predicate.tree.as_ref().ok()?)),
            Test::Unique(_) => None,
        });
        let (predicates, mut batches) = (Vec::from_iter(predicates), added.batches(io));
        while !predicates.is_empty()
            && let Some(rows) = batches.try_next().await?
        {
            for (at, predicate) in &predicates {
                if conditions[*at].filled.is_some_and(|column| rows.column(column).null_count() == 0) {
                    continue;
                }
                let holds = predicate.holds(&rows).map_err(|error| error.within(conditions[*at].label()))?;
                breaches[*at].add(table, &rows, (0..holds.len()).filter(|&row| !holds[row]));
            }
        }
        for (condition, mut breaches) in conditions.iter().zip(breaches) {
            if let Some(by) = condition.unique().filter(|_| added.len() > 0) {
                let values = |rows| compared(rows, by, condition.is_declared);
                let all = async || all_repeats(io, table, by, values(io.scan(table))).await;
                breaches = match added.len() {
                    ..=MOST_LOOKED_UP if added.len() < table.rows() => {
                        match repeats_of(io, table, by, values(added.batches(io))).await {
                            Err(error) if error.kind() == ErrorKind::Limit => all().await?,
                            breaches => breaches?,
                        }
                    }
                    _ => all().await?,
                };
            }
            breaches.into_error(condition).map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

/// The values that have to be unique.
fn compared(rows: Batches, by: &[usize], skips_nulls: bool) -> Batches {
    let by = by.to_vec();
    let values = move |rows: RecordBatch| {
        let rows = rows.project(&by)?;
        let filled = rows.columns().iter().fold(None, |filled, values| NullBuffer::union(filled.as_ref(), values.nulls()));
        match filled.filter(|_| skips_nulls) {
            Some(filled) => take_rows(&rows, filled.valid_indices().map(|row| row as u32)),
            None => Ok(rows),
        }
    };
    rows.map(move |rows| values(rows?)).boxed()
}

/// The breaches of `unique` that involve an added row, found by looking up the added values.
async fn repeats_of(io: &Io, table: &Table, by: &[usize], values: Batches) -> Result<Breaches> {
    let mut breaches = Breaches::default();
    let values = io.collect(&Arc::new(table.schema().project(by)?), values).await?;
    let keys = KeySet::new(values.columns(), values.num_rows())?;
    let mut counts = vec![0usize; keys.len()];
    io.lookup(table, by, &keys, &[], None).await?.keys.iter().for_each(|&key| counts[key as usize] += 1);
    let repeated = keys.filter(|key| counts[key] > 1)?;
    if !repeated.is_empty() {
        breaches = showing(io, table, by, &repeated, counts.into_iter().filter(|count| *count > 1).sum()).await?;
    }
    Ok(breaches)
}

async fn all_repeats(io: &Io, table: &Table, by: &[usize], values: Batches) -> Result<Breaches> {
    let (schema, all) = (Arc::new(table.schema().project(by)?), Vec::from_iter(0..by.len()));
    let mut sorted = sorted(io, &schema, values, &Order::ascending(all.clone()), None);
    // The last row so far, and whether it has been counted.
    let (mut last, mut is_counted, mut count, mut first) = (None, false, 0, None);
    while let Some(rows) = sorted.try_next().await? {
        let rows = concat(&schema, last.take().into_iter().chain([rows]))?;
        for run in runs_of(&rows, &all)? {
            let was_counted = run.start == 0 && is_counted;
            is_counted = run.len() > 1 || was_counted;
            count += if is_counted { run.len() - usize::from(was_counted) } else { 0 };
            first = first.or_else(|| is_counted.then(|| rows.slice(run.start, 1)));
        }
        last = rows.num_rows().checked_sub(1).map(|row| rows.slice(row, 1));
    }
    match first {
        Some(first) => showing(io, table, by, &KeySet::new(&columns_at(&first, &all), 1)?, count).await,
        None => Ok(Breaches::default()),
    }
}

async fn showing(io: &Io, table: &Table, by: &[usize], repeated: &KeySet, count: usize) -> Result<Breaches> {
    let (key, columns) = (repeated.filter(|key| key == 0)?, table.layout.visible_columns());
    let (quota, mut breaches) = (Quota::new(ROWS_SHOWN), Breaches::default());
    let mut found = io.lookup(table, by, &key, &columns, Some(&quota)).await?;
    // Rows of other keys may have filled the quota, if they share this one's place in an index.
    if quota.was_reached() && found.len() < ROWS_SHOWN {
        found = io.lookup(table, by, &key, &columns, None).await?;
    }
    breaches.add(table, &found.rows, 0..found.len());
    Ok(Breaches { count, ..breaches })
}
