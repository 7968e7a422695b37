//! How long work that has lost a race waits before it is tried again, and when a run that keeps losing takes its turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::error::{Error, ErrorKind, Result};
use crate::run::Open;
use crate::storage::{Claim, Line, Turn};
use crate::task::{is_simulated, pause};

/// A run takes its turn once it has lost this many races, or this much time.
const LOSSES_BEFORE_A_TURN: u32 = 3;
const LONG_RUN: Duration = Duration::from_secs(1);
/// A long run then lets the commits that are under way finish, since each would cost it another attempt.
const COMMITS_UNDER_WAY: Duration = Duration::from_millis(250);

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

/// The attempts at one run.
pub(super) struct Race<'a> {
    line: &'a Arc<Line>,
    contention: Contention,
    started: Instant,
    losses: u32,
    /// What the last attempt used.
    claim: Claim,
    turn: Option<Turn>,
}

impl<'a> Race<'a> {
    pub(super) fn new(line: &'a Arc<Line>, retry: Retry) -> Self {
        Self { line, contention: retry.begin(), started: Instant::now(), losses: 0, claim: None, turn: None }
    }

    /// Does the work of one attempt, and deletes whatever files that has not committed.
    pub(super) async fn attempt<T>(&mut self, run: &Open, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.line.running(self.turn.as_ref(), work).await;
        run.close().await;
        self.claim = run.shared.footprint.claim();
        if outcome.is_ok() {
            self.end_turn().await;
        }
        outcome
    }

    /// As [`Contention::outwait`].
    pub(super) async fn outwait(&mut self, error: Error) -> Result<()> {
        let is_long = self.started.elapsed() >= LONG_RUN && !is_simulated();
        if let Err(error) = self.contention.outwait(error).await {
            self.end_turn().await;
            return Err(error);
        }
        self.losses += 1;
        if self.turn.is_none() && (is_long || self.losses >= LOSSES_BEFORE_A_TURN) {
            self.turn = self.line.take_turn(self.claim.clone(), self.contention.timeout).await?;
            if is_long && self.losses < LOSSES_BEFORE_A_TURN {
                pause(COMMITS_UNDER_WAY).await;
            }
        }
        Ok(())
    }

    async fn end_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            turn.end().await;
        }
    }
}
