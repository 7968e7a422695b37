//! Keeps each attempt at a ripple apart from its run, so that one which fails leaves nothing behind.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::staging::Staged;
use super::{Place, Run};
use crate::error::Result;
use crate::storage::State;

/// Ends a run when it is dropped, since a `Pond` that outlives a failed or abandoned run must fail too.
pub(crate) struct Open(pub(super) Arc<Run>);

impl Deref for Open {
    type Target = Arc<Run>;

    fn deref(&self) -> &Arc<Run> {
        &self.0
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.end().ok();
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
        let run = Run {
            engine: whole.engine.clone(),
            line: whole.line.clone(),
            base: whole.base.clone(),
            f: whole.f,
            shared: whole.shared.clone(),
            ripple: Some(ripple.clone()),
            staged: Mutex::new(Some(own)),
        };
        Ok(Self { run: Open(Arc::new(run)), whole: whole.clone(), found: so_far.state.clone() })
    }

    /// Makes its writes the run's. The order check has made sure that no other ripple touched the same ones meanwhile.
    pub(crate) fn keep(self) -> Result<()> {
        let (own, mut whole) = (self.run.end()?, self.whole.staged()?);
        whole.state.absorb(&self.found, own.state);
        whole.skipped |= own.skipped;
        whole.writes.extend(own.writes);
        whole.followed.extend(own.followed);
        Ok(())
    }
}
