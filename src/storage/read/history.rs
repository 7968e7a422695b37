//! A table's earlier versions, as far back as it retains them.

use std::sync::Arc;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use datafusion::catalog::TableProvider;
use futures::{StreamExt, stream};

use super::TableChanges;
use crate::error::Result;
use crate::storage::{Kind, Line, Position, Reader, Streamed, Table, Version, with_stamp};
use crate::zset::{batch, with_weight};

/// Why a table's change since some position cannot be read.
pub(crate) enum Gap {
    /// The table was rewritten, recreated or restored.
    Replaced,
    Expired,
}

impl Table {
    /// Whether the table still retains the change of a version, which `later` versions have followed.
    fn retains(&self, version: &Version, later: usize) -> bool {
        let options = &self.layout.options;
        self.layout.kind != Kind::Merge
            || (options.retain_n.is_none_or(|runs| (later as u64) < runs) && version.f >= options.earliest(self.version.f))
    }
}

impl Line {
    /// The change of a table's rows since a position in the same generation.
    pub(crate) async fn changes(&self, name: &str, table: &Arc<Table>, since: Position) -> Result<Result<TableChanges, Gap>> {
        match table.position().generation == since.generation {
            true => self.changes_of_columns(name, table, since, &[]).await,
            false => Ok(Err(Gap::Replaced)),
        }
    }

    /// As [`changes`](Self::changes), for a reader of only these columns. Others may have come, gone or changed since.
    pub(crate) async fn changes_of_columns(
        &self,
        name: &str,
        table: &Arc<Table>,
        since: Position,
        columns: &[usize],
    ) -> Result<Result<TableChanges, Gap>> {
        let (mut versions, mut position) = (Vec::<Arc<Version>>::new(), table.position());
        let expired = |position: Position| if position.generation == since.generation { Gap::Expired } else { Gap::Replaced };
        while position != since {
            if position.run <= since.run {
                return Ok(Err(Gap::Replaced));
            }
            if position.run <= self.earliest() {
                return Ok(Err(expired(position)));
            }
            let version = match versions.last() {
                None => table.version.clone(),
                Some(later) => self.version_before(name, later, position, since.run).await?,
            };
            let Some(previous) = version.previous else { return Ok(Err(Gap::Replaced)) };
            if !table.retains(&version, versions.len()) {
                return Ok(Err(expired(position)));
            }
            versions.push(version);
            position = previous;
        }
        let changes = TableChanges::new(table, versions);
        Ok(if columns.iter().all(|&column| changes.has_history_of(column)) { Ok(changes) } else { Err(Gap::Replaced) })
    }

    /// `position` is that of the version before `later`.
    async fn version_before(&self, name: &str, later: &Version, position: Position, until: u64) -> Result<Arc<Version>> {
        match later.earlier.clone().filter(|earlier| earlier.position == position) {
            Some(earlier) => Ok(earlier),
            None => self.version(name, position, until).await,
        }
    }

    /// Every change that the table retains, from the oldest: its columns, a weight and the time of its run.
    pub(crate) async fn changelog(&self, name: &str, table: &Table) -> Result<Arc<dyn TableProvider>> {
        let (mut files, mut next, mut later) = (Vec::new(), Some(table.version.clone()), 0);
        let earliest = self.earliest();
        let is_kept = |version: &Version| version.position.run > earliest && version.altered.is_empty();
        while let Some(version) = next.take().filter(|version| is_kept(version) && table.retains(version, later)) {
            files.extend(version.feed.iter().rev().map(|file| (Reader::new(&self.storage, &table.layout, file), version.f)));
            if let Some(previous) = version.previous.filter(|previous| previous.run > earliest) {
                next = Some(self.version_before(name, &version, previous, earliest).await?);
            }
            later += 1;
        }
        let (schema, columns) = (with_stamp(&with_weight(table.schema())), table.layout.columns());
        let read = {
            let schema = schema.clone();
            move |(reader, f): (Reader, i64)| {
                let (schema, columns) = (schema.clone(), columns.clone());
                async move {
                    let rows: RecordBatch = reader.change(&columns, 0..reader.file.rows as usize).await?.to_batch()?;
                    let stamps = Arc::new(TimestampMicrosecondArray::from_value(f, rows.num_rows()).with_timezone("UTC"));
                    batch(&schema, [rows.columns(), &[stamps]].concat(), rows.num_rows())
                }
            }
        };
        Streamed::new(schema, move || stream::iter(files.clone().into_iter().rev()).then(read.clone()).boxed()).provider()
    }
}
