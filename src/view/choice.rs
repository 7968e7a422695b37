//! The choice of a strategy by [cost](super::cost), and what a view learns from each run.

use std::time::Duration;

use super::cost::{FEWEST_KEYS, Load};
use super::{Refresh, Target};
use crate::error::Result;
use crate::run::{Estimates, Reason};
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
        let tree = target.compiled.tree.as_ref().ok().filter(|_| !self.view.appends)?;
        if changes.iter().all(|changes| changes.size() < FEWEST_KEYS) {
            return None;
        }
        // An input that has a `p` is never a cause to recompute for cost.
        let unless_ruled = |(changes, p): (&TableChanges, &Option<f64>)| {
            if p.is_some() { TableChanges::none(&changes.table) } else { changes.clone() }
        };
        let (free, load) = (Vec::from_iter(changes.iter().zip(&self.shares).map(unless_ruled)), |changes: &[TableChanges]| {
            Load::new(changes, old.rows(), tree.looks_up())
        });
        let is_open = self.view.options.ivm != Some(false) && !free.iter().all(TableChanges::is_empty);
        Some(Choice { load: load(changes), estimates: is_open.then(|| load(&free).estimates(&cursor.timings)) })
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
        reason: Option<Reason>,
        elapsed: Duration,
    ) -> Timings {
        let mut timings = self.cursor.as_ref().map(|cursor| cursor.timings.clone()).unwrap_or_default();
        match (choice, reason) {
            _ if is_simulated() || self.view.appends || target.compiled.tree.is_err() => return Timings::default(),
            (_, Some(Reason::FirstRun | Reason::DefinitionChanged)) => {
                timings = Timings::default();
                Load::of_build(self.inputs.iter().map(|input| input.table.rows()).sum()).record(&mut timings.recomputed, elapsed);
            }
            // An attempt that ran out of memory has cost the recompute after it too.
            (Some(Choice { load, .. }), None | Some(Reason::OverMemory)) => load.record(&mut timings.followed, elapsed),
            (Some(Choice { load, .. }), Some(_)) => load.record(&mut timings.recomputed, elapsed),
            (None, _) => {}
        }
        timings
    }
}
