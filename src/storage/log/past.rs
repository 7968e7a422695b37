//! A line's earlier states, rebuilt from a summary and the records after it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::line::{Line, RECORDS_AT_ONCE};
use super::record::Record;
use super::state::State;
use crate::error::{Error, Result, error, fail};
use crate::storage::position::Position;
use crate::storage::table::Table;

impl Line {
    /// The state after a run. It is `missing` if there is no such run, or it has expired.
    pub(crate) async fn as_of(&self, run: u64) -> Result<Arc<State>> {
        let head = self.latest().await?;
        if !(1..=head.sequence).contains(&run) {
            fail!(Missing, "{} has no run {run}; its history gives their numbers", self.pond);
        }
        // If only checkpoints and runs that passed lie between the two, the earliest state has that run's rows.
        let at = run.max(head.earliest);
        let state = if at == head.sequence { head } else { self.state_at(at).await? };
        if state.edited > run {
            fail!(Missing, "run {run} of {} has expired; the earliest that can be read is {}", self.pond, state.edited);
        }
        Ok(state)
    }

    /// A table as it was at a position, unless that has expired or is of another history.
    pub(crate) async fn table_at(&self, name: &str, position: Position) -> Result<Option<Arc<Table>>> {
        let (head, find) =
            (self.latest().await?, |state: &State| state.tables.get(name).filter(|table| table.position() == position).cloned());
        Ok(match find(&head) {
            None if position.run <= head.sequence => find(&*self.state_at(position.run.max(head.earliest)).await?),
            found => found,
        })
    }

    /// The state after a record, from the last summary before it.
    pub(super) async fn state_at(&self, to: u64) -> Result<Arc<State>> {
        let summary = self.summary_up_to(to).await?;
        let mut state = self.summary(summary).await?.ok_or_else(|| self.overtaken())?;
        self.each_record(summary + 1..=to, |record| record.apply(&state).map(|next| state = Arc::new(next))).await?;
        Ok(state)
    }

    /// It is a `conflict` if a checkpoint deletes any of them, and what was learnt must then be dropped.
    pub(super) async fn each_record(&self, range: RangeInclusive<u64>, mut each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let first = *range.start();
        let mut records =
            stream::iter(range).map(|sequence| self.held_record(sequence)).buffered(RECORDS_AT_ONCE as usize).boxed();
        let mut outcome = Ok(());
        while outcome.is_ok()
            && let Some(record) = records.next().await
        {
            outcome = record.and_then(&mut each);
        }
        if self.runs.tombstone(first).await?.is_some() { Err(self.overtaken()) } else { outcome }
    }

    /// One that no checkpoint is known to have deleted.
    pub(super) async fn kept_record(&self, sequence: u64) -> Result<Record> {
        match self.held_record(sequence).await {
            Ok(record) if !record.is_blanked => Ok(record),
            Err(error) if self.runs.tombstone(sequence).await?.is_none() => Err(error),
            _ => Err(self.overtaken()),
        }
    }

    async fn held_record(&self, sequence: u64) -> Result<Record> {
        self.record(sequence).await?.ok_or_else(|| self.storage.lost(&self.runs.path(sequence)))
    }

    pub(super) fn overtaken(&self) -> Error {
        error!(Conflict, "a checkpoint of {} has deleted what was being read; try again, or raise delete_older_than", self.pond)
    }
}
