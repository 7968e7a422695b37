//! Range lookups: the rows of a table whose spans overlap some ranges, from each file's range index.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Found;
use super::ahead::REQUESTS_AT_ONCE;
use super::lookup::RowAddress;
use crate::error::Result;
use crate::storage::index::{Sought, gap_in, overlapping};
use crate::storage::{IndexSet, Io, Reader, Table};
use crate::task::cores;
use crate::zset::{EVERYWHERE, Ranges, Span, TableMeasure, batch, bytes_of, concat, width_of};

impl Io {
    /// The `wanted` columns of the rows in some ranges. It may give a few others too, and does not number their keys.
    pub(crate) async fn within(&self, table: &Table, by: &Arc<TableMeasure>, ranges: &Ranges, wanted: &[usize]) -> Result<Found> {
        let (set, sought) = (&IndexSet::measuring(&table.layout, by), &Arc::new(Sought::new(ranges)?));
        let schema = &Arc::new(table.schema().project(wanted)?);
        let search = |at: usize| async move {
            let file = &table.files[at];
            let mut rows = overlapping(self, (set, by), file, sought).await?;
            if !rows.is_empty() {
                let deleted = self.storage.deleted(&table.layout, file).await?;
                rows.retain(|row| !deleted.contains(*row));
            }
            if rows.is_empty() {
                return Ok(None);
            }
            self.admit(rows.len() * width_of(schema))?;
            let columns = Reader::new(&self.storage, &table.layout, &file.file).gather(wanted, &rows).await?;
            Result::<_>::Ok(Some((at as u32, batch(schema, columns, rows.len())?, rows)))
        };
        let mut searches = stream::iter(Vec::from_iter(filled(table).map(search))).buffered(self.files_at_once());
        let (mut batches, mut places, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(found) = searches.try_next().await? {
            let Some((file, found, rows)) = found else { continue };
            bytes += bytes_of(&found);
            self.admit(bytes)?;
            batches.push(found);
            places.extend(rows.into_iter().map(|row| RowAddress { file, row }));
        }
        self.count_read(places.len());
        Ok(Found { rows: concat(schema, batches)?, keys: vec![0; places.len()], places })
    }

    /// For a measure with no key: an end that no row which starts before `at` goes beyond, and the first start of the others.
    pub(crate) async fn gap(&self, table: &Table, by: &Arc<TableMeasure>, at: i64) -> Result<Span> {
        let set = IndexSet::measuring(&table.layout, by);
        let gaps = Vec::from_iter(filled(table).map(|file| gap_in(self, (&set, by), &table.files[file], at)));
        let gaps: Vec<_> = stream::iter(gaps).buffered(self.files_at_once()).try_collect().await?;
        Ok(gaps.into_iter().fold(EVERYWHERE, |gap, own| [gap[0].max(own[0]), gap[1].min(own[1])]))
    }

    fn files_at_once(&self) -> usize {
        if self.storage.is_remote() { REQUESTS_AT_ONCE / 4 } else { 2 * cores() }
    }
}

fn filled(table: &Table) -> impl Iterator<Item = usize> {
    (0..table.files.len()).filter(|&at| table.files[at].file.rows > 0)
}
