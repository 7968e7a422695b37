//! Writes that target no single row: appending to a table, and replacing all of it.

use std::sync::Arc;

use ahash::HashMap;
use futures::TryStreamExt;

use super::{Chunks, Edit, Edited, duplicate_key, fill_table};
use crate::error::Result;
use crate::storage::{Batches, ChangeCounts, Io, Table};
use crate::zset::{Encoded, KeySet, columns_at};

/// Adds rows as they come.
pub(crate) async fn append_rows(io: &Io, table: &Arc<Table>, mut rows: Batches) -> Result<Edited> {
    let mut edit = Edit::adding(io, table);
    while let Some(batch) = rows.try_next().await? {
        edit.add(batch, |_| false).await?;
    }
    edit.finish().await
}

/// Adds rows whose keys are all new.
pub(crate) async fn append_unique(io: &Io, table: &Arc<Table>, key: &[usize], rows: Batches) -> Result<Edited> {
    if table.files.is_empty() {
        return fill_table(io, table, rows.into()).await;
    }
    add_sorted(io, table, key, Chunks::new(io, &table.layout, rows), ": the table already holds it").await
}

/// `remark` follows the error for a key that the table holds.
pub(super) async fn add_sorted(io: &Io, table: &Arc<Table>, key: &[usize], mut chunks: Chunks, remark: &str) -> Result<Edited> {
    let mut edit = Edit::adding(io, table);
    while let Some(chunk) = chunks.next().await? {
        let found = io.lookup(table, key, &KeySet::new(&columns_at(&chunk, key), chunk.num_rows())?, &[], None).await?;
        if let Some(&row) = found.keys.first() {
            return Err(duplicate_key(&chunk, key, row as usize).followed_by(remark));
        }
        edit.add(chunk, |_| false).await?;
    }
    edit.finish().await
}

/// Compares a freshly written table with the one that it would replace, and keeps the old one if the two are the same.
pub(crate) async fn supersede(io: &Io, old: &Arc<Table>, new: Arc<Table>) -> Result<Edited> {
    let mut tally = ChangeCounts { added: new.rows(), retracted: old.rows(), keys: 0 };
    if old.layout.visible() == new.layout.visible() && tally.added > 0 && tally.retracted > 0 {
        (tally.added, tally.retracted) = difference(io, old, &new).await?;
    }
    if !tally.is_empty() || old.layout.id != new.layout.id || old.schema() != new.schema() {
        return Ok(Edited { table: new, tally });
    }
    delete_files(io, &new).await?;
    Ok(Edited { table: Arc::new(old.with_key(new.layout.key.clone())), tally })
}

/// How many rows only `new` has, and how many only `old`. Each pass counts as many of the rows' hashes as fit in memory.
async fn difference(io: &Io, old: &Table, new: &Table) -> Result<(u64, u64)> {
    const BYTES_PER_ROW: u64 = 48;
    let passes = u128::from(((old.rows() + new.rows()) * BYTES_PER_ROW).div_ceil(2 * io.storage.pool.step_bytes().max(1) as u64));
    let (mut added, mut retracted) = (0, 0);
    for pass in 0..passes {
        let mut weights = HashMap::<u128, i64>::default();
        for (table, weight) in [(new, 1), (old, -1)] {
            let mut batches = io.scan(table);
            while let Some(batch) = batches.try_next().await? {
                let encoded = Encoded::new(&columns_at(&batch, &table.layout.visible_columns()))?;
                let digests = (0..batch.num_rows()).map(|row| digest(encoded.row(row)));
                digests.filter(|digest| digest % passes == pass).for_each(|digest| *weights.entry(digest).or_default() += weight);
            }
        }
        let total = |sign: i64| weights.values().map(|weight| (weight * sign).max(0) as u64).sum::<u64>();
        (added, retracted) = (added + total(1), retracted + total(-1));
    }
    Ok((added, retracted))
}

/// Deletes the files of a table that this write made, and has no use for after all.
async fn delete_files(io: &Io, table: &Table) -> Result<()> {
    io.storage.flush(table).await?;
    io.storage.store.delete(table.paths().collect()).await
}

/// A hash that is long enough for collisions to be ignored.
fn digest(row: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&blake3::hash(row).as_bytes()[..16]);
    u128::from_le_bytes(bytes)
}
