//! Isolates each attempt at a ripple or a statement from its run, so that a failed or captured attempt leaves nothing behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::transaction::Staged;
use super::{RipplePosition, Run};
use crate::error::{Result, fail};
use crate::storage::{Drafts, Snapshot};

/// When dropped, ends the run and deletes its uncommitted files. A `Pond` that outlives the run then fails every call.
#[derive(derive_more::Deref)]
pub(crate) struct RunGuard(pub(super) Arc<Run>);

impl RunGuard {
    /// Ends the run as a drop does, but waits until the files are deleted.
    pub(crate) async fn close(&self) {
        self.0.end().ok();
        self.0.drafts.discard().await;
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        self.0.end().ok();
        self.0.drafts.abandon();
    }
}

impl Run {
    fn ended_copy(&self) -> Self {
        let (engine, line, base, shared) = (self.engine.clone(), self.line.clone(), self.base.clone(), self.shared.clone());
        let drafts = Drafts::new(&engine.storage);
        Self {
            engine,
            line,
            base,
            f: self.f,
            shared,
            ripple: None,
            drafts,
            staged: Mutex::new(None),
            was_used: None,
            is_rehearsal: false,
        }
    }

    /// The run that a ripple gets under capture. It refuses every call as an ended run does, and notes that it was called.
    pub(crate) fn stand_in(&self) -> Arc<Self> {
        Arc::new(Self { was_used: Some(AtomicBool::new(false)), ..self.ended_copy() })
    }

    /// A copy of the run as it stands, whose writes are thrown away.
    pub(crate) fn rehearsal(&self) -> Result<RunGuard> {
        let mut own = Staged::default();
        own.state = self.staged()?.state.clone();
        Ok(RunGuard(Arc::new(Self { staged: Mutex::new(Some(own)), is_rehearsal: true, ..self.ended_copy() })))
    }

    /// Notes that the ripple has read something specific to this run, such as its time, and so cannot be captured.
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
    pub(crate) run: RunGuard,
    whole: Arc<Run>,
    found: Snapshot,
}

impl Attempt {
    /// The attempt starts from the writes of the ripples that have finished.
    pub(crate) fn begin(whole: &Arc<Run>, ripple: Option<&Arc<RipplePosition>>) -> Result<Self> {
        let (mut own, so_far) = (Staged::default(), whole.staged()?);
        (own.state, own.followed) = (so_far.state.clone(), so_far.followed.clone());
        let run = Run { ripple: ripple.cloned(), staged: Mutex::new(Some(own)), ..whole.ended_copy() };
        Ok(Self { run: RunGuard(Arc::new(run)), whole: whole.clone(), found: so_far.state.clone() })
    }

    /// Adds the attempt's writes to the run. `AccessLog` has made sure that no concurrent ripple used the same tables.
    pub(crate) fn keep(&self) -> Result<()> {
        let (own, mut whole) = (self.run.end()?, self.whole.staged()?);
        whole.state.absorb(&self.found, &own.state);
        self.whole.drafts.add(self.run.drafts.take());
        whole.skipped |= own.skipped;
        whole.writes.extend(own.writes);
        whole.followed.extend(own.followed);
        whole.retyped.extend(own.retyped);
        // A ripple's drops are judged by the tables that the whole run has written.
        whole.dropped.extend(own.dropped.into_iter().filter(|_| self.run.ripple.is_none()));
        Ok(())
    }
}
