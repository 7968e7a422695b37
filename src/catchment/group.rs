//! Group commit: the transactions that wait for one pond share a record, and so its files and its syncs.
//!
//! They still run one at a time, each in its caller's task, and each on what those before it have staged. One that finds others
//! waiting leaves its work in the open group, and the last commits for all. These always hold:
//!
//! - Nobody is answered before the group that it ran on is committed, not even with an error, since it may have read that.
//! - If a commit fails for certain, each of its transactions runs again by itself, so that one's fault fails no other.
//! - A slow transaction holds up none before it. The group is committed without it, and it becomes the start of the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, select};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot, watch};

use super::merging::merge_later;
use crate::error::{ErrorKind, Result, error};
use crate::run::{Engine, Finished, Report, Status};
use crate::storage::{Line, Queued, Snapshot, WritingOut};
use crate::task::{is_simulated, pause};
use crate::telemetry;

const MOST_MEMBERS: usize = 128;
/// A group takes in further transactions for this long, or for as long as the last commit took.
const GATHERING: Duration = Duration::from_millis(5);
/// How much longer it waits for one that has begun.
const PATIENCE: Duration = Duration::from_millis(20);

/// Where this process's transactions of one line wait.
pub(super) struct Lobby {
    engine: Arc<Engine>,
    line: Arc<Line>,
    /// Held by the transaction that is running.
    turn: Arc<tokio::sync::Mutex<()>>,
    waiting: AtomicUsize,
    open: Mutex<Option<Group>>,
    last_commit: Mutex<Duration>,
}

struct Group {
    work: Box<Finished>,
    /// The line's queue is held from before the first transaction until after the commit.
    queued: Arc<Queued>,
    outcome: watch::Sender<Option<Result<Landed>>>,
    members: usize,
    opened: Instant,
    /// Dropping it stops the task that would commit the group.
    _timer: oneshot::Sender<()>,
}

#[derive(Clone)]
struct Landed {
    run: Option<u64>,
    /// The snapshot after the commit, if a transaction that began before that can go on from it.
    stored: Option<Arc<Snapshot>>,
}

type Outcome = watch::Receiver<Option<Result<Landed>>>;

/// A transaction's turn to run.
pub(super) struct Seat {
    lobby: Arc<Lobby>,
    /// `None` for a transaction that shares its commit with no other.
    turn: Option<OwnedMutexGuard<()>>,
    queued: Arc<Queued>,
    /// What the open group has staged, and how its commit will end.
    follows: Option<(Arc<Snapshot>, Outcome)>,
}

impl Lobby {
    pub(super) fn new(engine: &Arc<Engine>, line: &Arc<Line>) -> Arc<Self> {
        let (turn, waiting, open, last_commit) = Default::default();
        Arc::new(Self { engine: engine.clone(), line: line.clone(), turn, waiting, open, last_commit })
    }

    pub(super) async fn seat(self: &Arc<Self>) -> Result<Seat> {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.line.check_outside()?;
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let (arrived, waiting) = (Instant::now(), Waiting(&self.waiting));
        let turn = Some(self.turn.clone().lock_owned().await);
        drop(waiting);
        let open =
            self.open.lock().as_ref().map(|open| (open.queued.clone(), (open.work.as_committed(), open.outcome.subscribe())));
        let (queued, follows) = match open {
            Some((queued, follows)) => (queued, Some(follows)),
            None => (Arc::new(self.line.enqueue().await?), None),
        };
        telemetry::dequeued(&self.line.pond, arrived.elapsed(), self.waiting.load(Ordering::Relaxed));
        Ok(Seat { lobby: self.clone(), turn, queued, follows })
    }

    pub(super) fn seat_alone(self: &Arc<Self>, queued: &Arc<Queued>) -> Seat {
        Seat { lobby: self.clone(), turn: None, queued: queued.clone(), follows: None }
    }

    fn gathering(&self) -> Duration {
        GATHERING.max(*self.last_commit.lock())
    }

    /// Whether a group is to stay open for the next transaction.
    fn has_more_for(&self, group: &Group) -> bool {
        let has_time = is_simulated() || group.opened.elapsed() < self.gathering();
        has_time && group.members < MOST_MEMBERS && self.waiting.load(Ordering::Relaxed) > 0
    }

    /// Leaves a transaction's work as the start of a group, which is committed in time even if nobody else comes to do that.
    fn open(self: &Arc<Self>, work: Box<Finished>, queued: Arc<Queued>) -> Outcome {
        let ((timer, stopped), (sender, outcome)) = (oneshot::channel(), watch::channel(None));
        *self.open.lock() = Some(Group { work, queued, outcome: sender, members: 1, opened: Instant::now(), _timer: timer });
        let (lobby, own) = (self.clone(), outcome.clone());
        self.engine.storage.chores.start(async move {
            select(stopped, Box::pin(pause(lobby.gathering() + PATIENCE))).await;
            let overdue = lobby.open.lock().take_if(|group| group.has(&own));
            overdue.into_iter().for_each(|group| lobby.commit(group, WritingOut::AsTheyAre));
        });
        outcome
    }

    /// Adds a transaction's work, if it has any, to the group that it began from, and commits that if it is complete. Gives back
    /// work that has to be a run of its own.
    fn join(self: &Arc<Self>, outcome: &Outcome, work: Option<Box<Finished>>) -> Option<Box<Finished>> {
        let mut open = self.open.lock();
        let Some(group) = open.as_mut().filter(|group| group.has(outcome)) else { return work };
        // The next write to a table that a view has just followed could not join.
        let is_last = work.as_ref().is_some_and(|work| work.is_reader);
        let left = work.and_then(|work| group.work.join(work).inspect(|()| group.members += 1).err());
        if let Some(group) = open.take_if(|group| left.is_some() || is_last || !self.has_more_for(group)) {
            self.commit(group, if left.is_some() { WritingOut::AsTheyAre } else { WritingOut::Merged });
        }
        left
    }

    /// It goes on whichever of its callers stop waiting.
    fn commit(self: &Arc<Self>, Group { work, queued, outcome, members, .. }: Group, how: WritingOut) {
        let lobby = self.clone();
        self.engine.storage.chores.start(async move {
            let landed = lobby.publish(work, members, how).await.map(|(report, stored)| Landed { run: report.run, stored });
            drop(queued);
            outcome.send_replace(Some(landed));
        });
    }

    async fn publish(&self, work: Box<Finished>, members: usize, how: WritingOut) -> Result<(Report, Option<Arc<Snapshot>>)> {
        let began = Instant::now();
        let (report, stored) = work.publish_as(how).await?;
        if report.status == Status::Published {
            *self.last_commit.lock() = began.elapsed().min(50 * PATIENCE);
            telemetry::committed(&self.line.pond, members, began.elapsed());
            merge_later(&self.engine, &self.line);
        }
        Ok((report, stored))
    }
}

impl Group {
    fn has(&self, outcome: &Outcome) -> bool {
        self.outcome.subscribe().same_channel(outcome)
    }
}

async fn landing(mut outcome: Outcome) -> Result<Landed> {
    let landed = outcome.wait_for(Option::is_some).await.ok().and_then(|landed| landed.clone());
    landed.unwrap_or_else(|| Err(error!(UnknownOutcome, "the runtime shut down, so the run may or may not be published")))
}

impl Seat {
    /// The snapshot to start from, if that is not the line's latest.
    pub(super) fn base(&self) -> Option<Arc<Snapshot>> {
        self.follows.as_ref().map(|(staged, _)| staged.clone())
    }

    /// Commits a transaction that has run, with any others. `None` if it has to run again, by itself.
    pub(super) fn conclude(self, finished: Result<Box<Finished>>) -> BoxFuture<'static, Result<Option<Report>>> {
        Box::pin(async move {
            let Self { lobby, turn, queued, follows } = self;
            // The callers that the last commit has woken get to take their places.
            if turn.is_some() && lobby.waiting.load(Ordering::Relaxed) == 0 {
                tokio::task::yield_now().await;
            }
            let work = match (follows, finished) {
                (None, finished) => finished?,
                (Some((_, outcome)), Err(error)) => {
                    lobby.join(&outcome, None);
                    drop((turn, queued));
                    return if landing(outcome).await.is_ok() { Err(error) } else { Ok(None) };
                }
                (Some((_, outcome)), Ok(work)) => {
                    let report = work.report.clone();
                    let Some(work) = lobby.join(&outcome, Some(work)) else {
                        drop((turn, queued));
                        return share_of(report, outcome).await;
                    };
                    let stored = landing(outcome).await.ok().and_then(|landed| landed.stored);
                    let Some(work) = stored.and_then(|stored| work.after_group(stored)) else { return Ok(None) };
                    work
                }
            };
            let is_shared = turn.is_some() && work.report.status == Status::Published && !work.is_reader;
            if !is_shared || lobby.waiting.load(Ordering::Relaxed) == 0 {
                return Ok(Some(lobby.publish(work, 1, WritingOut::Merged).await?.0));
            }
            let (report, outcome) = (work.report.clone(), lobby.open(work, queued));
            drop(turn);
            share_of(report, outcome).await
        })
    }
}

/// A transaction's own report, once its group is committed.
async fn share_of(report: Report, outcome: Outcome) -> Result<Option<Report>> {
    let is_published = report.status == Status::Published;
    match landing(outcome).await {
        Ok(Landed { run: run @ Some(_), .. }) if is_published => Ok(Some(Report { run, ..report })),
        Ok(_) => Ok(Some(Report { status: Status::Passed, ..report })),
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::UnknownOutcome) => Err(error),
        Err(_) => Ok(None),
    }
}
