//! What ends a statement early: its client's request, its timeout, or the server's stopping.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::refusal;
use crate::{Error, ErrorKind, Result, Statement};

pub(super) fn shutting_down() -> Error {
    refusal("57P01", "the server is shutting down")
}

#[derive(Clone)]
pub(super) struct Stop {
    cancelled: CancellationToken,
    stopping: CancellationToken,
    deadline: Option<Instant>,
}

impl Stop {
    pub(super) fn new(cancelled: CancellationToken, stopping: CancellationToken, timeout: Option<Duration>) -> Self {
        Self { cancelled, stopping, deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)) }
    }

    async fn signalled(self) {
        tokio::select! {
            () = self.cancelled.cancelled() => {}
            Some(()) = OptionFuture::from(self.deadline.map(sleep_until)) => {}
        }
    }

    fn error(&self) -> Error {
        match (self.stopping.is_cancelled(), self.cancelled.is_cancelled()) {
            (true, _) => shutting_down(),
            (false, true) => refusal("57014", "the statement was cancelled at the client's request"),
            (false, false) => refusal("57014", "the statement was cancelled at its statement_timeout"),
        }
    }

    /// For work that can be dropped at any point.
    pub(super) async fn unless<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.clone().signalled() => Err(self.error()),
            outcome = work => outcome,
        }
    }

    /// A statement that is being committed is left to finish, so its client always learns what became of it.
    pub(super) async fn run<T: 'static>(&self, statement: Statement<T>) -> Result<T> {
        let outcome = statement.until(self.clone().signalled()).await;
        outcome.map_err(|error| if error.kind() == ErrorKind::Cancelled { self.error() } else { error })
    }
}
