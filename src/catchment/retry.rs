//! Backoff for work that has lost a commit race, and when a run that keeps losing claims a turn that other writers wait for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::error::{Error, ErrorKind, Result};
use crate::run::RunGuard;
use crate::storage::{Claim, Line, Queued, Turn};
use crate::task::{is_simulated, pause};
use crate::telemetry;

/// A run claims a turn once it has lost this many races, or on its first loss after running for `LONG_RUN`.
const LOSSES_BEFORE_A_TURN: u32 = 3;
const LONG_RUN: Duration = Duration::from_secs(1);
/// A long run that claims a turn first lets commits in flight finish, since each would cost it another attempt.
const COMMITS_UNDER_WAY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    pub(super) timeout: Duration,
    pub(super) wait: Duration,
    pub(crate) attempts: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), wait: Duration::from_millis(2), attempts: u32::MAX }
    }
}

impl Retry {
    /// Makes attempts until one ends in anything but a conflict.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut backoff = self.begin();
        loop {
            match attempt().await {
                Err(error) => backoff.outwait(error).await?,
                done => return done,
            }
        }
    }

    pub(super) fn begin(self) -> Backoff {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let wait = self.wait.min(DAY);
        let waits = ExponentialBuilder::new().with_min_delay(wait).with_max_delay(wait * 64).with_jitter();
        let waits = waits.with_max_times(self.attempts.saturating_sub(1) as usize).build();
        Backoff { waits, timeout: self.timeout, since: None }
    }
}

pub(super) struct Backoff {
    waits: ExponentialBackoff,
    timeout: Duration,
    /// When the first attempt failed.
    since: Option<Instant>,
}

impl Backoff {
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
    contention: Backoff,
    started: Instant,
    losses: u32,
    /// The tables and objects that the last attempt used.
    claim: Claim,
    turn: Option<Turn>,
}

impl<'a> Race<'a> {
    pub(crate) fn new(line: &'a Arc<Line>, retry: Retry) -> Self {
        Self { line, contention: retry.begin(), started: Instant::now(), losses: 0, claim: None, turn: None }
    }

    /// Runs one attempt, and then deletes the files that it did not commit.
    pub(crate) async fn attempt<T>(&mut self, run: &RunGuard, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.line.running(self.turn.as_ref(), work).await;
        run.close().await;
        self.claim = run.footprint().claim();
        if outcome.is_ok() {
            self.end_turn().await;
        }
        outcome
    }

    /// As [`Backoff::outwait`], for a run that holds its line's queue.
    pub(super) async fn outwait(&mut self, error: Error) -> Result<()> {
        if self.back_off(error).await? { self.take_turn().await } else { Ok(()) }
    }

    /// The same for one that may not. It gets the queue before a turn, or the runs ahead of it there would wait for that.
    pub(super) async fn outwait_in_queue(&mut self, error: Error, queued: &mut Option<Arc<Queued>>) -> Result<()> {
        if !self.back_off(error).await? {
            return Ok(());
        } else if queued.is_none() {
            *queued = Some(Arc::new(self.line.enqueue().await?));
        }
        self.take_turn().await
    }

    /// Returns whether the run is to take its turn.
    async fn back_off(&mut self, error: Error) -> Result<bool> {
        let is_long = self.started.elapsed() >= LONG_RUN && !is_simulated();
        if let Err(error) = self.contention.outwait(error).await {
            self.end_turn().await;
            return Err(error);
        }
        telemetry::lost_race(&self.line.pond);
        self.losses += 1;
        Ok(self.turn.is_none() && (is_long || self.losses >= LOSSES_BEFORE_A_TURN))
    }

    async fn take_turn(&mut self) -> Result<()> {
        self.turn = self.line.take_turn(self.claim.clone(), self.contention.timeout).await?;
        if self.losses < LOSSES_BEFORE_A_TURN {
            pause(COMMITS_UNDER_WAY).await;
        }
        Ok(())
    }

    async fn end_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            turn.end().await;
        }
    }
}
