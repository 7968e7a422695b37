//! Writes that remove no single row: adding to a table, and replacing all of it.

use std::sync::Arc;

use ahash::HashMap;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::order::Chunks;
use super::{Batches, Edit, Edited, duplicate_key};
use crate::error::{Result, fail};
use crate::storage::io::Io;
use crate::storage::store::object_path;
use crate::storage::table::{Table, Tally};
use crate::zset::{Encoded, KeySet, columns_at};

impl Io {
    /// Adds rows as they come.
    pub(crate) async fn append(&self, table: &Arc<Table>, mut rows: Batches) -> Result<Edited> {
        let mut edit = Edit::new(self, table);
        while let Some(batch) = rows.try_next().await? {
            edit.add(batch, |_| false).await?;
        }
        edit.finish().await
    }

    /// Adds rows whose keys are all new.
    pub(crate) async fn append_unique(&self, table: &Arc<Table>, key: &[usize], rows: Batches) -> Result<Edited> {
        let (mut edit, mut chunks) = (Edit::new(self, table), Chunks::new(self, &table.layout, rows)?);
        while let Some(chunk) = chunks.next().await? {
            let found = self.lookup(table, key, &KeySet::new(&columns_at(&chunk, key), chunk.num_rows())?, &[]).await?;
            if let Some(&row) = found.keys.first() {
                fail!(Data, "{}: the table already holds it", duplicate_key(&chunk, key, row as usize));
            }
            edit.add(chunk, |_| false).await?;
        }
        edit.finish().await
    }

    /// Weighs a freshly written table against the one that it would replace, which stays if the two are the same.
    pub(crate) async fn supersede(&self, old: &Arc<Table>, new: Arc<Table>) -> Result<Edited> {
        let mut tally = Tally { added: new.rows(), retracted: old.rows(), keys: 0 };
        if old.layout.visible() == new.layout.visible() && tally.added > 0 && tally.retracted > 0 {
            let mut weights = HashMap::<u128, i64>::default();
            for (table, weight) in [(&new, 1), (old, -1)] {
                let mut batches = self.stream(table);
                while let Some(batch) = batches.try_next().await? {
                    let encoded = Encoded::new(&columns_at(&batch, &table.layout.visible_columns()))?;
                    (0..batch.num_rows()).for_each(|row| *weights.entry(digest(encoded.row(row))).or_default() += weight);
                }
            }
            let total = |sign: i64| weights.values().map(|weight| (weight * sign).max(0) as u64).sum();
            (tally.added, tally.retracted) = (total(1), total(-1));
        }
        if !tally.is_empty() || old.layout.id != new.layout.id || old.schema() != new.schema() {
            return Ok(Edited { table: new, tally });
        }
        for file in &new.files {
            self.storage.store.objects().delete(&object_path(&new.layout.path(&file.file.name()))?).await?;
        }
        Ok(Edited { table: Arc::new(old.with_key(new.layout.key.clone())), tally })
    }
}

/// Long enough that two different rows never share one.
fn digest(row: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&blake3::hash(row).as_bytes()[..16]);
    u128::from_le_bytes(bytes)
}
