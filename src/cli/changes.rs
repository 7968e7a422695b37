//! `changes`: a table's changes so far, or as they come.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::print::{Printed, Style};
use super::reply::Reply;
use crate::{Catchment, Change, Position, Result};

pub(super) struct ChangeReply {
    pub(super) position: Position,
    pub(super) is_full: bool,
    pub(super) schema: SchemaRef,
    pub(super) rows: Vec<RecordBatch>,
}

async fn shown(change: Change) -> Result<ChangeReply> {
    let rows = change.zset()?;
    Ok(ChangeReply {
        position: change.position(),
        is_full: change.is_full(),
        schema: rows.schema().inner().clone(),
        rows: rows.collect().await?,
    })
}

pub(super) async fn so_far(catchment: &Catchment, table: &str, after: Option<Position>) -> Result<Reply> {
    let mut changes = Vec::new();
    for change in catchment.changes(table, after).await? {
        changes.push(shown(change).await?);
    }
    Ok(Reply::Changes(changes))
}

/// Prints a reply for each change, until there is an error or nothing reads them.
pub(super) async fn follow(catchment: &Catchment, table: &str, after: Option<Position>, style: Style) -> Result<Printed> {
    let mut watch = catchment.watch(table, after).await?;
    loop {
        let printed = style.print(Ok(Reply::Changes(vec![shown(watch.recv().await?).await?])));
        if printed.has_failed || printed.is_last {
            return Ok(printed);
        }
    }
}
