//! How a deployed pond's runs have been going, as the last note of its journal says. The fields are part of the format.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Catchment;
use crate::error::{Error, Result};
use crate::run::Report;
use crate::storage::{Basis, Deployment, Line, Outcome, State};

/// A published run is its record, and adds no note. So each field here lapses by itself once a record has overtaken it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Standing {
    /// The last record that its writer knew of.
    pub(super) sequence: u64,
    /// The run that this note ends.
    pub(super) report: Option<Report>,
    /// The `f` of a run that is executing, or has crashed.
    pub(super) begun: Option<DateTime<Utc>>,
    /// The `f` of the last run that passed.
    pub(super) passed: Option<DateTime<Utc>>,
    pub(super) trouble: Option<Trouble>,
}

/// Why the last run was parked or failed.
#[derive(Serialize, Deserialize)]
pub(super) struct Trouble {
    pub(super) is_failure: bool,
    pub(super) cause: Error,
    /// How many runs of this code have failed since one last succeeded.
    pub(super) failures: u32,
    pub(super) basis: Basis,
    /// The last record before that run, and the [epoch](Deployment::epoch) of its deployment.
    pub(super) sequence: u64,
    pub(super) epoch: u64,
}

impl Standing {
    /// The `f` of the run that it begins or ends.
    pub(super) fn time(&self) -> Option<DateTime<Utc>> {
        self.report.as_ref().map(|report| report.f).or(self.begun)
    }

    pub(super) async fn of(line: &Line, state: &State, deployment: &Deployment) -> Result<Self> {
        Self::at(line, line.notes().await?, state, deployment).await
    }

    async fn at(line: &Line, number: u64, state: &State, deployment: &Deployment) -> Result<Self> {
        let note = line.note::<Self>(number).await?.filter(|note| note.sequence >= state.wiped).unwrap_or_default();
        Ok(Self {
            sequence: state.sequence,
            report: None,
            begun: note.begun.filter(|f| Some(*f) > state.f),
            passed: note.passed,
            trouble: note.trouble.filter(|trouble| trouble.sequence >= state.executed && trouble.epoch == deployment.epoch),
        })
    }

    /// Adds a note, again if another writer does first.
    pub(super) async fn amend(line: &Line, state: &State, deployment: &Deployment, change: impl Fn(&mut Self)) -> Result<()> {
        loop {
            let last = line.notes().await?;
            let mut next = Self::at(line, last, state, deployment).await?;
            change(&mut next);
            if line.add_note(last + 1, &next).await? == Outcome::Committed {
                return Ok(());
            }
        }
    }
}

impl Catchment {
    /// The failure of a source that a pond requires, or that one of those does.
    pub(super) async fn blocker(&self, deployment: &Deployment) -> Result<Option<Error>> {
        let (mut waiting, mut visited) = (Vec::from_iter(deployment.sources.clone()), HashSet::new());
        while let Some((pond, pin)) = waiting.pop() {
            if pin.optional || !visited.insert((pond.clone(), pin.least.major)) {
                continue;
            }
            let (deployments, line) =
                (self.engine.catalog.deployments(&pond).await?, self.engine.catalog.line(&pond, pin.least.major));
            let Some(source) = deployments.live(line.major) else { continue };
            let trouble = Standing::of(&line, &*line.latest().await?, source).await?.trouble;
            if let Some(failure) = trouble.filter(|trouble| trouble.is_failure) {
                return Ok(Some(failure.cause.within(format_args!("blocked until {pond} recovers from its failure"))));
            }
            waiting.extend(source.sources.clone());
        }
        Ok(None)
    }
}
