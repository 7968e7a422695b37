//! Keeps each attempt at a ripple apart from its run, so that one which fails, or is only captured, leaves nothing behind.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::staging::Staged;
use super::{Place, Run};
use crate::error::{Result, fail};
use crate::storage::{Drafts, State};

/// Ends a run when it is dropped, and deletes the files that it has not committed. A `Pond` that outlives a failed or abandoned run
/// then fails too.
pub(crate) struct Open(pub(super) Arc<Run>);

impl Deref for Open {
    type Target = Arc<Run>;

    fn deref(&self) -> &Arc<Run> {
        &self.0
    }
}

impl Open {
    /// As dropping it, and waits until the files are gone.
    pub(crate) async fn close(&self) {
        self.0.end().ok();
        self.0.drafts.discard().await;
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.end().ok();
        self.0.drafts.abandon();
    }
}

impl Run {
    fn ended_copy(&self) -> Self {
        let (engine, line, base, shared) = (self.engine.clone(), self.line.clone(), self.base.clone(), self.shared.clone());
        let drafts = Drafts::new(&engine.storage);
        Self { engine, line, base, f: self.f, shared, ripple: None, drafts, staged: Mutex::new(None), was_used: None }
    }

    /// The run that a captured ripple is given. It refuses all that an ended run does, and remembers having been asked.
    pub(crate) fn stand_in(&self) -> Arc<Self> {
        Arc::new(Self { was_used: Some(AtomicBool::new(false)), ..self.ended_copy() })
    }

    /// Notes that a ripple has learnt something that holds only for this run.
    pub(crate) fn note_use(&self) {
        self.was_used.iter().for_each(|was_used| was_used.store(true, Ordering::Relaxed));
    }

    pub(crate) fn check_unused(&self) -> Result<()> {
        if self.was_used.as_ref().is_some_and(|was_used| was_used.load(Ordering::Relaxed)) {
            fail!(NonCapturable, "a plan holds only trickles, but the ripple reads or writes directly, or asks about its run");
        }
        Ok(())
    }
}

pub(crate) struct Attempt {
    pub(crate) run: Open,
    whole: Arc<Run>,
    found: State,
}

impl Attempt {
    /// It starts from what the ripples that have finished wrote.
    pub(crate) fn begin(whole: &Arc<Run>, ripple: &Arc<Place>) -> Result<Self> {
        let (mut own, so_far) = (Staged::default(), whole.staged()?);
        (own.state, own.followed) = (so_far.state.clone(), so_far.followed.clone());
        let run = Run { ripple: Some(ripple.clone()), staged: Mutex::new(Some(own)), ..whole.ended_copy() };
        Ok(Self { run: Open(Arc::new(run)), whole: whole.clone(), found: so_far.state.clone() })
    }

    /// Makes its writes the run's. The order check has made sure that no other ripple touched the same ones meanwhile.
    pub(crate) fn keep(&self) -> Result<()> {
        let (own, mut whole) = (self.run.end()?, self.whole.staged()?);
        whole.state.absorb(&self.found, own.state);
        self.whole.drafts.add(self.run.drafts.take());
        whole.skipped |= own.skipped;
        whole.writes.extend(own.writes);
        whole.followed.extend(own.followed);
        whole.retyped.extend(own.retyped);
        Ok(())
    }
}
