//! How long work that has lost a race waits before it is tried again.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::error::{Error, ErrorKind, Result};
use crate::task::pause;

#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    pub(super) timeout: Duration,
    pub(super) wait: Duration,
    pub(super) attempts: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), wait: Duration::from_millis(2), attempts: u32::MAX }
    }
}

impl Retry {
    pub(super) fn begin(self) -> Contention {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let wait = self.wait.min(DAY);
        let waits = ExponentialBuilder::new().with_min_delay(wait).with_max_delay(wait * 64).with_jitter();
        let waits = waits.with_max_times(self.attempts.saturating_sub(1) as usize).build();
        Contention { waits, timeout: self.timeout, since: None }
    }
}

pub(super) struct Contention {
    waits: ExponentialBackoff,
    timeout: Duration,
    /// When the first attempt failed.
    since: Option<Instant>,
}

impl Contention {
    /// Waits if the error is a conflict and there may be another attempt. Otherwise it gives the error back.
    pub(super) async fn outwait(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Conflict {
            return Err(error);
        }
        let left = self.timeout.saturating_sub(self.since.get_or_insert_with(Instant::now).elapsed());
        let wait = self.waits.next().filter(|_| !left.is_zero());
        pause(wait.ok_or_else(|| error.within("retry_timeout or retry_max is reached"))?.min(left)).await;
        Ok(())
    }
}
