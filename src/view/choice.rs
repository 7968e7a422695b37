//! The choice of a strategy by [cost](super::cost), and what a view learns from each run.

use std::time::Duration;

use super::cost::{FEWEST_KEYS, Load};
use super::{Refresh, Target};
use crate::error::Result;
use crate::run::{Estimates, Reason, Strategy};
use crate::storage::{Cursor, Table, TableChanges, Timings};
use crate::task::is_simulated;

#[derive(Clone, Copy)]
pub(super) struct Choice {
    load: Load,
    /// `None` if the view's options decide.
    pub(super) estimates: Option<Estimates>,
}

impl Refresh {
    /// `None` for a change or a view that leaves nothing to choose.
    pub(super) fn weigh(&self, target: &Target, old: &Table, cursor: &Cursor, changes: &[TableChanges]) -> Option<Choice> {
        let tree = target.compiled.tree.as_ref().ok().filter(|_| !self.view.spares_expired())?;
        let only = |is_kept: &dyn Fn(usize) -> bool| {
            let kept = |(at, own): (usize, &TableChanges)| if is_kept(at) { own.clone() } else { TableChanges::none(&own.table) };
            Vec::from_iter(changes.iter().enumerate().map(kept))
        };
        if changes.iter().enumerate().all(|(at, changes)| changes.size() < FEWEST_KEYS || !tree.has_input(at)) {
            return None;
        }
        // An input that has a `p` is never a cause to recompute for cost.
        let (read, free) = (only(&|at| tree.has_input(at)), only(&|at| tree.has_input(at) && self.shares[at].is_none()));
        let load = |changes: &[TableChanges]| Load::new(changes, old.rows());
        let is_open = self.view.options.ivm != Some(false) && !free.iter().all(TableChanges::is_empty);
        Some(Choice { load: load(&read), estimates: is_open.then(|| load(&free).estimates(&cursor.timings)) })
    }

    pub(super) async fn is_cheaper_to_recompute(&self, choice: Option<Choice>, changes: &[TableChanges]) -> Result<bool> {
        if choice.and_then(|choice| choice.estimates).is_some_and(|estimates| estimates.favour_a_recompute()) {
            for (changes, p) in changes.iter().zip(&self.shares) {
                if p.is_none() && changes.has_at_least(&self.write.io, FEWEST_KEYS).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn timings_after(
        &self,
        target: &Target,
        choice: Option<Choice>,
        (strategy, reason): (Strategy, Option<Reason>),
        elapsed: Duration,
    ) -> Timings {
        let mut timings = self.cursor.as_ref().map(|cursor| cursor.timings.clone()).unwrap_or_default();
        let whole = Load::of_build(self.inputs.iter().map(|input| input.table.rows()).sum());
        match (choice, reason) {
            _ if is_simulated() || self.view.appends || target.compiled.tree.is_err() => return Timings::default(),
            (_, Some(Reason::FirstRun | Reason::DefinitionChanged)) => {
                timings = Timings::default();
                whole.record(&mut timings.recomputed, elapsed);
            }
            // An attempt that failed has cost the recompute after it too.
            (Some(Choice { load, .. }), None | Some(Reason::OverMemory | Reason::StepFailed)) => {
                load.record(&mut timings.followed, elapsed)
            }
            (Some(Choice { load, .. }), Some(_)) => load.record(&mut timings.recomputed, elapsed),
            (None, None) if strategy == Strategy::Incremental => whole.record_least(&mut timings, elapsed),
            (None, _) => {}
        }
        timings
    }
}
