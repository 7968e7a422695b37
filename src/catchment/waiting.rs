//! Waits until a view includes a write.
//!
//! A view includes it once each of its inputs that the write reaches does, and its cursor has come to where that input then was.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures::future::{BoxFuture, select};

use super::Catchment;
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::run::{Report, find_table};
use crate::storage::{Line, Origin, Snapshot};
use crate::task::{pause, recursive};

struct Waiting<'a> {
    catchment: &'a Catchment,
    write: &'a Report,
    /// By line and table: the run from which that includes the write, or `None` if the write does not reach it.
    known: HashMap<(String, String), Option<u64>>,
}

pub(super) async fn wait_for(catchment: &Catchment, view: &str, write: &Report) -> Result<()> {
    let (pond, name) = Reference::qualified(view)?;
    let (line, _) = catchment.engine.catalog.served(&pond).await?;
    let state = line.latest().await?;
    if !state.views.contains_key(&name) {
        find_table(&pond, &state, &name)?;
    }
    if write.run.is_some() {
        Waiting { catchment, write, known: HashMap::new() }.include(line, name).await?;
    }
    Ok(())
}

impl Waiting<'_> {
    /// Waits until a table includes the write, and gives a run of its line from which it does.
    fn include(&mut self, line: Arc<Line>, name: String) -> BoxFuture<'_, Result<Option<u64>>> {
        recursive(async move {
            let key = (line.folder.clone(), name.clone());
            if let Some(known) = self.known.get(&key) {
                return Ok(*known);
            }
            self.known.insert(key.clone(), None);
            let state = line.latest().await?;
            let is_written = (&line.pond, line.major) == (&self.write.pond, self.write.major)
                && self.write.writes.iter().any(|write| write.table == name && write.changed);
            let mut run = self.write.run.filter(|_| is_written);
            for (source, table) in if is_written { vec![] } else { self.sources(&line, &state, &name).await? } {
                let Some(least) = self.include(source.clone(), table.clone()).await? else { continue };
                run = run.max(Some(self.reach(&line, &name, &source.origin(&table), &source, least).await?));
            }
            self.known.insert(key, run);
            Ok(run)
        })
    }

    /// What a table is kept up to date from.
    async fn sources(&self, line: &Arc<Line>, state: &Snapshot, name: &str) -> Result<Vec<(Arc<Line>, String)>> {
        let (catalog, mut sources) = (&self.catchment.engine.catalog, Vec::new());
        let origins = match (state.recipes.get(name), state.views.get(name)) {
            (Some(recipe), _) => recipe.inputs.iter().map(|(origin, _)| origin.clone()).collect(),
            (None, Some(view)) => {
                for own in view.reads.iter().filter(|own| own.outside.is_none()).collect::<Vec<_>>() {
                    let source = if let Some(pond) = &own.pond { catalog.served(pond).await?.0 } else { line.clone() };
                    sources.push((source, own.table.clone()));
                }
                vec![]
            }
            (None, None) => {
                state.lineage.get(name).filter(|_| state.executed > 0).map_or(vec![], |own| own.iter().cloned().collect())
            }
        };
        sources.extend(origins.into_iter().filter_map(|own| Some((catalog.line(&own.pond, own.major?), own.table))));
        Ok(sources)
    }

    /// Waits until a table has taken in one of its inputs as of the run `least` or later. Returns the run that it is of then.
    async fn reach(&self, line: &Line, name: &str, input: &Origin, source: &Line, least: u64) -> Result<u64> {
        let mut reached = line.reached.subscribe();
        loop {
            reached.mark_unchanged();
            let (theirs, state) = (source.latest().await?, line.latest().await?);
            // Writes can cancel out, and then leave the input where it was.
            let current = theirs.tables.get(&input.table).map(|table| table.position());
            let mut cursor =
                state.inputs().filter(|(view, origin, _)| *view == name && *origin == input).map(|(.., position)| position);
            let has_reached = match (state.tables.get(name), state.views.get(name)) {
                (None, None) => fail!(Missing, "{}.{name} has been dropped", line.pond),
                (None, Some(view)) if !view.is_materialized => return Ok(0),
                (None, Some(_)) => false,
                (Some(_), _) if state.cursors.contains_key(name) => {
                    cursor.all(|position| position.run >= least || Some(position) == current)
                }
                (Some(_), _) => self.has_executed(line, &state, source, &theirs, least).await?,
            };
            if has_reached {
                return Ok(state.tables.get(name).map_or(0, |table| table.position().run));
            }
            select(pin!(reached.changed()), pin!(pause(self.catchment.poll_interval))).await;
        }
    }

    /// For a table that ripples write directly: whether they have run since.
    async fn has_executed(&self, line: &Line, state: &Snapshot, source: &Line, theirs: &Snapshot, least: u64) -> Result<bool> {
        if line.folder == source.folder {
            return Ok(state.executed >= least);
        } else if state.basis.as_ref().is_some_and(|last| last.sources.get(&source.pond) == theirs.edition.as_ref()) {
            return Ok(true);
        }
        let report = line.report(state.executed).await?.and_then(|report| serde_json::from_value::<Report>(report).ok());
        Ok(report.is_some_and(|report| report.sources.get(&source.short_name()).is_some_and(|run| *run >= least)))
    }
}
