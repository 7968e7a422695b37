//! Taking away some of a table's rows, or all of the table.

use std::sync::Arc;

use super::pins::find_table;
use super::{Run, WriteReport};
use crate::definition::{DROPLOG, Expression};
use crate::error::{Result, fail};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dropping {
    ToRebuild,
    ForGood,
}

impl Run {
    #[tracing::instrument(skip_all, fields(table))]
    pub(crate) async fn delete(self: &Arc<Self>, table: &str, predicate: Expression) -> Result<WriteReport> {
        self.edit_own(&self.output_name(table)?, |writing| async move {
            let table = find_table(&writing.run.line.pond, &writing.run.staged()?.state, &writing.name)?;
            let rows = writing.matching(&table, &predicate).await?;
            writing.finish(writing.io.remove(&table, rows).await?, &table.layout.options).await
        })
        .await
    }

    /// Drops a trickle's table, so that it is built again.
    pub(crate) async fn discard(&self, table: &str) -> Result<WriteReport> {
        self.drop_with_droplog(table, Dropping::ToRebuild).await
    }

    pub(crate) async fn drop_table(&self, table: &str) -> Result<WriteReport> {
        self.drop_with_droplog(table, Dropping::ForGood).await
    }

    async fn drop_with_droplog(&self, table: &str, dropping: Dropping) -> Result<WriteReport> {
        let name = self.output_name(table)?;
        let dropped = async {
            let _turn = self.turn_to_write(&name).await?;
            let report = self.unstage(&name, dropping)?;
            self.staged()?.set_table(&format!("{name}{DROPLOG}"), None);
            Ok(report)
        };
        dropped.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }

    /// Takes a table out of the run's state, with its cursor and its hidden tables.
    pub(super) fn unstage(&self, name: &str, dropping: Dropping) -> Result<WriteReport> {
        let mut staged = self.staged()?;
        let retracted = find_table(&self.line.pond, &staged.state, name)?.rows();
        if dropping == Dropping::ForGood {
            staged.dropped.insert(name.to_owned());
        } else if !staged.state.cursors.contains_key(name) {
            fail!(Plan, "no trickle writes it, so nothing would build it again");
        }
        staged.forget_cursor(name);
        staged.set_table(name, None);
        let report = WriteReport { retracted, changed: true, ..WriteReport::idle(name) };
        staged.writes.push(report.clone());
        Ok(report)
    }
}
