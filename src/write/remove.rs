//! Taking away some of a table's rows, or all of the table.

use std::sync::Arc;

use super::edit_own;
use crate::arguments::Expression;
use crate::definition::DROPLOG;
use crate::error::{Result, fail};
use crate::run::{Run, WriteReport, find_table};
use crate::storage::remove_rows;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dropping {
    ToRebuild,
    ForGood,
}

#[tracing::instrument(skip_all, name = "delete", fields(table))]
pub(crate) async fn delete_where(run: &Arc<Run>, table: &str, predicate: Expression) -> Result<WriteReport> {
    edit_own(run, &run.output_name(table)?, |write| async move {
        let table = find_table(&write.run.line.pond, &write.run.staged()?.state, &write.name)?;
        let rows = write.matching(&table, &predicate).await?;
        write.finish(remove_rows(&write.io, &table, rows).await?, &table.layout.options).await
    })
    .await
}

pub(crate) async fn drop_table(run: &Run, table: &str, dropping: Dropping) -> Result<WriteReport> {
    let name = run.output_name(table)?;
    let dropped = async {
        let _turn = run.turn_to_write(&name).await?;
        let report = unstage(run, &name, dropping)?;
        run.staged()?.set_table(&format!("{name}{DROPLOG}"), None);
        Ok(report)
    };
    dropped.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", run.line.pond)))
}

/// Removes a table from the staged snapshot, with its cursor and its hidden tables.
pub(super) fn unstage(run: &Run, name: &str, dropping: Dropping) -> Result<WriteReport> {
    let mut staged = run.staged()?;
    let retracted = find_table(&run.line.pond, &staged.state, name)?.rows();
    if dropping == Dropping::ForGood {
        staged.dropped.insert(name.to_owned());
    } else if !staged.state.cursors.contains_key(name) {
        fail!(Plan, "it is not a view's table, so nothing would build it again");
    }
    staged.forget_cursor(name);
    staged.set_table(name, None);
    let report = WriteReport { retracted, changed: true, ..WriteReport::idle(name) };
    staged.writes.push(report.clone());
    Ok(report)
}
