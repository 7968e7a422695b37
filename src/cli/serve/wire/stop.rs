//! What ends a statement early: its client's request, its timeout, or the server's stopping.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::refusal;
use crate::cli::serve::Server;
use crate::{Error, ErrorKind, Result, Statement};

pub(super) fn shutting_down() -> Error {
    refusal("57P01", "the server is shutting down")
}

#[derive(Clone)]
pub(super) struct Stop {
    cancelled: CancellationToken,
    server: Arc<Server>,
    deadline: Option<Instant>,
}

impl Stop {
    pub(super) fn new(cancelled: CancellationToken, server: Arc<Server>, timeout: Option<Duration>) -> Self {
        Self { cancelled, server, deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)) }
    }

    /// The timer is made at once, so that it is on the connection's runtime and not on a busy lane.
    fn signalled(&self) -> impl Future<Output = ()> + use<> {
        let (cancelled, deadline) = (self.cancelled.clone(), OptionFuture::from(self.deadline.map(sleep_until)));
        async move {
            tokio::select! {
                () = cancelled.cancelled() => {}
                Some(()) = deadline => {}
            }
        }
    }

    fn error(&self) -> Error {
        match (self.server.stopping.is_cancelled(), self.cancelled.is_cancelled()) {
            (true, _) => shutting_down(),
            (false, true) => refusal("57014", "the statement was cancelled at the client's request"),
            (false, false) => refusal("57014", "the statement was cancelled at its statement_timeout"),
        }
    }

    /// For work that only reads, and so can be dropped at any point.
    pub(super) async fn unless<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.signalled() => Err(self.error()),
            outcome = self.server.reads.run(work) => outcome,
        }
    }

    /// A statement that is being committed is left to finish, so its client always learns what became of it.
    pub(super) async fn run<T: 'static>(&self, statement: Statement<T>) -> Result<T> {
        let outcome = self.server.writes.run(statement.until(self.signalled()).into_future()).await;
        outcome.map_err(|error| if error.kind() == ErrorKind::Cancelled { self.error() } else { error })
    }
}
