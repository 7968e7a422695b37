//! After one model of a folder has failed: plans all of them without running any, so that one error can list every mistake.

use std::sync::Arc;

use millpond_sql::Query;

use super::graph::cycle_of;
use super::models::Model;
use super::{ModelFolder, Pond};
use crate::definition::references;
use crate::dependencies::{Ordered, dependencies_first};
use crate::error::{Error, ErrorKind, Result};
use crate::run::Run;

impl ModelFolder<'_> {
    /// `None` if every model plans. Each is staged in `run` as an empty table, so the run has to be thrown away.
    pub(crate) async fn mistakes(&self, run: &Arc<Run>) -> Option<Error> {
        let models = Vec::from_iter(self.models);
        let number = |model: &Model| models.iter().position(|(_, other)| other.file == model.file);
        let parents = Vec::from_iter(models.iter().map(|(_, model)| self.parents(model)));
        let needs = Vec::from_iter(parents.iter().map(|own| own.iter().flatten().filter_map(|parent| number(parent)).collect()));
        let Ordered { items, cycle } = dependencies_first(&needs, 0..models.len());
        let mut mistakes = Vec::from_iter(cycle.map(|cycle| cycle_of(cycle.into_iter().map(|at| models[at].1.file.as_str()))));
        let (mut is_planned, mut unchecked) = (vec![false; models.len()], Vec::new());
        for at in items {
            let (table, model) = models[at];
            let outcome = match &parents[at] {
                Err(error) => Err(error.clone()),
                Ok(_) if needs[at].iter().all(|&need| is_planned[need]) => self.plan(&Pond::new(run), table, model).await,
                Ok(_) => {
                    unchecked.push(model.file.as_str());
                    continue;
                }
            };
            is_planned[at] = outcome.is_ok();
            mistakes.extend(outcome.err().filter(is_a_mistake).map(|error| {
                let error = error.without_place(&format!("{}.{table}", self.manifest.name));
                error.line.into_iter().fold(error, |error, line| error.within(format_args!("line {line}"))).within(&model.file)
            }));
        }
        listed(&mistakes, &unchecked)
    }

    async fn plan(&self, pond: &Pond, table: &str, model: &Model) -> Result<()> {
        let mut view = self.options(table).output(pond, table, &model.sql).view;
        let planned = async {
            view.check_options()?;
            let sources = pond.sources(&mut view.definition).await?;
            Box::pin(view.sketch(&pond.run, &sources)).await
        };
        let Err(error) = planned.await else { return Ok(()) };
        // Tables are looked up before the query is planned, so an error about one has no line yet.
        let query = Query::parse(self.session, &model.sql, &[])?;
        for (name, &line) in references(&query).into_iter().zip(query.table_lines()).filter(|_| error.line.is_none()) {
            if async { pond.columns(&pond.meant_by(name).await?.to_string()).await }.await.is_err() {
                return Err(error.at_line(Some(line)));
            }
        }
        Err(error)
    }
}

/// Neither a source that is yet to publish nor a failing store is the model's fault.
fn is_a_mistake(error: &Error) -> bool {
    error.awaits.is_none() && matches!(error.kind(), ErrorKind::Plan | ErrorKind::Missing | ErrorKind::Data | ErrorKind::Limit)
}

/// It has the kind of the first mistake.
fn listed(mistakes: &[Error], unchecked: &[&str]) -> Option<Error> {
    let first = mistakes.first()?;
    let count = if mistakes.len() == 1 { "1 error".to_owned() } else { format!("{} errors", mistakes.len()) };
    let mut lines = vec![format!("{count} in the SQL files, so no table was changed")];
    lines.extend(mistakes.iter().map(Error::to_string));
    if !unchecked.is_empty() {
        lines.push(format!("not checked until their inputs are fixed: {}", unchecked.join(", ")));
    }
    Some(Error::new(first.kind(), lines.join("\n  ")).with_sqlstate(first.sqlstate()))
}
