//! `changes`: a table's changes so far, or as they come.

use super::print::{Printed, Style};
use super::reply::Reply;
use super::rows::Answer;
use crate::{Catchment, Change, Position, Result};

pub(super) async fn shown(changes: Vec<Change>, style: Style) -> Result<Reply> {
    let (frames, mut answer) = (changes.iter().map(Change::zset).collect::<Result<Vec<_>>>()?, Answer::new(style));
    answer.push(if changes.is_empty() { "no changes" } else { "" }, r#"{"changes":["#);
    for (at, (change, rows)) in changes.iter().zip(frames).enumerate() {
        if at > 0 {
            answer.push("\n", ",");
        }
        let (position, run, is_full) = (change.position(), change.position().run(), change.is_full());
        let text = format!("run {run}{}, at {position}\n", if is_full { ", the whole table" } else { "" });
        answer.push(&text, &format!(r#"{{"run":{run},"position":"{position}","is_full":{is_full},"#));
        match answer.rows(rows).await {
            Ok(()) => answer.push("", "]}"),
            error => return answer.end(error, "]}]"),
        }
    }
    answer.end(Ok(()), "]")
}

/// Prints a reply for each change, until there is an error or nothing reads them.
pub(super) async fn follow(catchment: &Catchment, table: &str, after: Option<Position>, style: Style) -> Result<Printed> {
    let mut watch = catchment.watch(table, after).await?;
    loop {
        let printed = style.print(shown(vec![watch.recv().await?], style).await);
        if printed.has_failed || printed.is_last {
            return Ok(printed);
        }
    }
}
