//! Closing a period: a view that keeps what its inputs' expired rows have contributed.
//!
//! The rule: such a view equals its query over every row that it has ever read and that nobody has deleted. So it takes no notice
//! of the retractions that retention makes. Those rows are then to be had nowhere, and whatever would need them is an error that
//! leaves the table as it is: a plan that looks them up, a change that makes an operator reread them, and any recompute.

use super::Refresh;
use crate::definition::Compiled;
use crate::error::{Result, fail};
use crate::run::{Input, Reason};
use crate::storage::{Kind, TableChanges};

const REMEDY: &str = "copy the table if its rows are still wanted, and then rebuild it to start again";

fn expires(input: &Input) -> bool {
    input.table.layout.kind == Kind::Append && input.table.layout.options.bounds_history()
}

impl Refresh {
    /// The positions of the inputs that had lost rows by the last run.
    pub(super) fn closed(&self) -> &[usize] {
        self.cursor.as_ref().filter(|_| self.write.old.is_some()).map_or(&[], |cursor| &cursor.closed)
    }

    pub(super) fn closed_after(&self, changes: &[TableChanges]) -> Vec<usize> {
        let is_closing = |at: usize| self.view.keeps_expired() && changes.get(at).is_some_and(TableChanges::spares_any);
        (0..self.inputs.len()).filter(|&at| self.closed().contains(&at) || is_closing(at)).collect()
    }

    pub(super) fn check_closing(&self, compiled: &Compiled) -> Result<()> {
        let tree = match (self.view.keeps_expired(), &compiled.tree) {
            (false, _) if self.closed().is_empty() => return Ok(()),
            (false, _) => fail!(Plan, "it holds what expired rows contributed, so it needs keep_expired; or else {REMEDY}"),
            (true, Err(construct)) => fail!(Plan, "it has keep_expired, but {construct} cannot be maintained incrementally"),
            (true, Ok(tree)) => tree,
        };
        if self.inputs.iter().all(|input| input.table.layout.kind != Kind::Append) {
            fail!(Plan, "it has keep_expired, but reads no append table, and only those lose rows to retention");
        }
        for (at, input) in self.inputs.iter().enumerate().filter(|(_, input)| expires(input)) {
            if let Some(operator) = tree.rereader_of(at) {
                let name = &input.name;
                fail!(
                    Plan,
                    "it has keep_expired, but its step \"{operator}\" would need the rows of {name} after they expire; \
                     aggregate {name} first, with metrics such as sum, count and max"
                );
            }
        }
        Ok(())
    }

    /// Refuses a recompute that might lose what expired rows contributed.
    pub(super) async fn check_recompute(&self, reason: Reason) -> Result<()> {
        let (Some(cursor), Some(recipe), true) =
            (&self.cursor, &self.recipe, self.view.keeps_expired() && self.write.old.is_some())
        else {
            return Ok(());
        };
        let mut would_lose = !cursor.closed.is_empty();
        for ((origin, _), since) in recipe.inputs.iter().zip(&cursor.inputs) {
            if let Some(input) = self.inputs.iter().find(|input| input.origin() == *origin && expires(input)) {
                let changes = input.changes(&self.write.io.storage, *since).await?;
                would_lose |= changes.map_or(true, |changes| changes.sparing_expired().spares_any());
            }
        }
        if would_lose {
            fail!(Plan, "it would have to be recomputed ({reason}), which would lose what expired rows contributed; {REMEDY}");
        }
        Ok(())
    }
}
