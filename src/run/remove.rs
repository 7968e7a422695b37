//! Taking away some of a table's rows, or a whole output.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use super::pins::find_table;
use super::staging::Input;
use super::writing::Writing;
use super::{Run, WriteReport};
use crate::definition::{DROPLOG, Definition, Expression, Start, Step};
use crate::error::{Result, fail};
use crate::plan::Recompute;
use crate::storage::{Edited, Tally, conform};

impl Run {
    #[tracing::instrument(skip_all, fields(table))]
    pub(crate) async fn delete(self: &Arc<Self>, table: &str, predicate: Expression) -> Result<WriteReport> {
        let definition = Definition { start: Start::Table(table.to_owned()), steps: vec![Step::Filter(predicate)] };
        self.edit(table, |writing| async move {
            let Writing { run, io, name, .. } = &writing;
            let table = find_table(&run.line.pond, &run.staged()?.state, name)?;
            let input = Input { line: run.line.clone(), name: name.clone(), table: table.clone() };
            let (compiled, inputs) = (run.plan(definition, false, &[input])?, [table.clone()]);
            let scan =
                Recompute { session: &run.engine.session, io, inputs: &inputs, tree: None, folder: "", states: Arc::default() };
            let (columns, schema) = (table.layout.visible_columns(), table.layout.visible());
            let rows = scan.run(&compiled.plan).await?.map(move |rows| conform(&rows?, &columns, &schema));
            writing.finish(io.remove(&table, rows.boxed()).await?, &table.layout.options).await
        })
        .await
    }

    /// Drops a trickle's table, with its cursor, its states and its droplog.
    pub(crate) async fn discard(&self, table: &str) -> Result<WriteReport> {
        let (started, name) = (Instant::now(), self.output_name(table)?);
        let discarded = async {
            let _turn = self.turn_to_write(&name).await?;
            let mut staged = self.staged()?;
            let table = find_table(&self.line.pond, &staged.state, &name)?;
            if !staged.state.cursors.contains_key(&name) {
                fail!(Plan, "no trickle writes it, so nothing would build it again");
            }
            staged.forget_cursor(&name);
            [name.clone(), format!("{name}{DROPLOG}")].iter().for_each(|name| staged.set_table(name, None));
            let tally = Tally { retracted: table.rows(), ..Tally::default() };
            let report = WriteReport::new(&name, None, &Edited { table, tally }, &self.io(), started);
            staged.writes.push(report.clone());
            Ok(report)
        };
        discarded.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }
}
