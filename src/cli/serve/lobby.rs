//! Accepts connections, and bounds those that have yet to show a password.
//!
//! When it is full, the one that has waited longest has to leave. So connections that say nothing keep no other out.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

/// With both ports full and the default number of clients, that leaves a process with the usual 1,024 files room for its tables.
const MOST_WAITING: usize = 128;
/// Each gets this long, however many are behind it.
const LEAST_STAY: Duration = Duration::from_millis(100);

pub(super) struct Lobby {
    longest_stay: Duration,
    stopping: CancellationToken,
    /// When each came, and a token that is cancelled when it leaves or has to.
    waiting: VecDeque<(Instant, CancellationToken)>,
}

/// A connection's place in the lobby.
pub(super) struct Ticket {
    ended: CancellationToken,
    deadline: Instant,
    _leaving: DropGuard,
}

impl Ticket {
    /// The error is why the connection has to leave.
    pub(super) async fn within<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.ended.cancelled() => Err("too many connections are waiting, or the server is shutting down"),
            () = sleep_until(self.deadline) => Err("the connection has taken too long to send its request"),
        }
    }
}

impl Lobby {
    pub(super) fn new(longest_stay: Duration, stopping: &CancellationToken) -> Self {
        Self { longest_stay, stopping: stopping.clone(), waiting: VecDeque::new() }
    }

    /// Ends once the server is stopping, and every connection has ended.
    pub(super) async fn run<F>(mut self, listener: TcpListener, serve: impl Fn(TcpStream, Ticket) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut connections, stopping) = (JoinSet::new(), self.stopping.clone());
        while let Some((socket, ticket)) = stopping.run_until_cancelled(self.admit(&listener)).await {
            while connections.try_join_next().is_some() {}
            connections.spawn(serve(socket, ticket));
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    async fn admit(&mut self, listener: &TcpListener) -> (TcpStream, Ticket) {
        let socket = loop {
            match listener.accept().await {
                Ok((socket, _)) => break socket,
                // The process may be out of files.
                Err(_) => sleep(LEAST_STAY).await,
            }
        };
        self.waiting.retain(|(_, ended)| !ended.is_cancelled());
        if self.waiting.len() >= MOST_WAITING
            && let Some((came, ended)) = self.waiting.pop_front()
        {
            if came.elapsed() < LEAST_STAY {
                ended.run_until_cancelled(sleep_until(came + LEAST_STAY)).await;
            }
            ended.cancel();
        }
        let (now, ended) = (Instant::now(), self.stopping.child_token());
        self.waiting.push_back((now, ended.clone()));
        (socket, Ticket { _leaving: ended.clone().drop_guard(), ended, deadline: now + self.longest_stay })
    }
}
