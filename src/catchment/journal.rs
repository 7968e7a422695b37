//! The journal of a deployed pond's unpublished runs. Its last note is the line's status. The fields are part of the format.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::before;
use crate::error::{Error, Result};
use crate::run::{Report, Status};
use crate::storage::{Catalog, CommitOutcome, Deployment, Line, Retention, RunInputs, Snapshot};

/// A published run commits a record and adds no note. So `begun` and `trouble` are ignored once a later run of ripples commits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct JournalNote {
    /// The number of the last record that the note's writer knew of.
    pub(super) sequence: u64,
    /// The report of the run whose end this note records.
    pub(crate) report: Option<Report>,
    /// The last record before that run, if the note has since been rewritten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reported: Option<u64>,
    /// The `f` of a run that is executing, or has crashed.
    pub(super) begun: Option<DateTime<Utc>>,
    /// The `f` of the last run that passed.
    pub(super) passed: Option<DateTime<Utc>>,
    pub(super) trouble: Option<LastError>,
}

/// Why the last run was parked or failed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LastError {
    pub(super) is_failure: bool,
    pub(super) cause: Error,
    /// How many runs of this code have failed since one last succeeded.
    pub(super) failures: u32,
    pub(super) basis: RunInputs,
    /// The number of the last record before the run, and the [epoch](Deployment::epoch) of its deployment.
    pub(super) sequence: u64,
    pub(super) epoch: u64,
}

impl JournalNote {
    /// The `f` of the run whose start or end this note records.
    pub(super) fn time(&self) -> Option<DateTime<Utc>> {
        self.report.as_ref().map(|report| report.f).max(self.begun)
    }

    /// The number of the record that this note's report follows in the history.
    pub(crate) fn place(&self) -> u64 {
        self.reported.unwrap_or(self.sequence)
    }

    pub(crate) async fn of(line: &Line, state: &Snapshot, deployment: &Deployment) -> Result<Self> {
        Ok(Self::after(line.note(line.notes().await?).await?, state, deployment))
    }

    fn after(note: Option<Self>, state: &Snapshot, deployment: &Deployment) -> Self {
        let note = note.filter(|note| note.sequence >= state.wiped).unwrap_or_default();
        Self {
            sequence: state.sequence,
            report: None,
            reported: None,
            begun: note.begun.filter(|f| Some(*f) > state.f && note.sequence >= state.executed),
            passed: note.passed,
            trouble: note.trouble.filter(|trouble| trouble.sequence >= state.executed && trouble.epoch == deployment.epoch),
        }
    }

    /// Whether `next` may replace this note without the history losing a run that it has to keep.
    fn gives_way_to(&self, next: &Self, state: &Snapshot) -> bool {
        match [self, next].map(|note| note.report.as_ref().map(|report| report.status)) {
            [_, Some(Status::Failed)] => false,
            [None, _] | [Some(Status::Passed), None | Some(Status::Passed)] => true,
            [Some(own), next] => own != Status::Failed && next.is_none_or(|next| next == own) && self.place() >= state.edited,
        }
    }

    /// Adds a note, retrying if another writer gets there first. A note that only repeats the last replaces it, and adds no file.
    pub(super) async fn amend(line: &Line, state: &Snapshot, deployment: &Deployment, change: impl Fn(&mut Self)) -> Result<()> {
        loop {
            let number = line.notes().await?;
            let last = line.note::<Self>(number).await?;
            let mut next = Self::after(last.clone(), state, deployment);
            change(&mut next);
            if let Some(last) = last.filter(|last| last.gives_way_to(&next, state)) {
                if next.report.is_none() && last.report.is_some() && last.sequence >= state.wiped {
                    (next.reported, next.report) = (Some(last.place()), last.report);
                }
                return line.replace_note(number, &next).await;
            }
            if line.add_note(number + 1, &next).await? == CommitOutcome::Committed {
                return Ok(());
            }
        }
    }

    /// Deletes the notes that are older than the history and its grace period together. Returns how many were deleted.
    pub(super) async fn forget_expired(line: &Line, retention: Retention, now: DateTime<Utc>) -> Result<u64> {
        let Some((history, grace)) = retention.history().zip(retention.grace()) else { return Ok(0) };
        Self::forget(line, before(now, history.saturating_add(grace))).await
    }

    /// Deletes old notes in whole blocks. One that remains is emptied if it has an error or writes, which may quote a row.
    pub(super) async fn forget(line: &Line, limit: DateTime<Utc>) -> Result<u64> {
        let (is_old, state) = (|note: &Self| note.time() <= Some(limit), line.known_state());
        let (deleted, left) = line.delete_notes(is_old).await?;
        for number in left.clone() {
            let Some(note) = line.note::<Self>(number).await?.filter(is_old) else { break };
            // The last note is the line's status, until a later run of ripples or a wipe is committed.
            let is_current = number == *left.end() && note.sequence >= state.executed.max(state.wiped);
            let may_quote = note.report.is_some_and(|report| report.cause.is_some() || !report.writes.is_empty());
            if !is_current && (may_quote || note.trouble.is_some()) {
                line.replace_note(number, &Self { sequence: note.sequence, ..Self::default() }).await?;
            }
        }
        Ok(deleted)
    }
}

/// The failure of any source that a pond requires, directly or indirectly.
pub(super) async fn blocker(catalog: &Catalog, deployment: &Deployment) -> Result<Option<Error>> {
    let (mut waiting, mut visited) = (Vec::from_iter(deployment.sources.clone()), HashSet::new());
    while let Some((pond, pin)) = waiting.pop() {
        if pin.optional || !visited.insert((pond.clone(), pin.least.major)) {
            continue;
        }
        let (deployments, line) = (catalog.deployments(&pond).await?, catalog.line(&pond, pin.least.major));
        let Some(source) = deployments.live(line.major) else { continue };
        let trouble = JournalNote::of(&line, &*line.latest().await?, source).await?.trouble;
        if let Some(failure) = trouble.filter(|trouble| trouble.is_failure) {
            return Ok(Some(failure.cause.within(format_args!("blocked until {pond} recovers from its failure"))));
        }
        waiting.extend(source.sources.clone());
    }
    Ok(None)
}
