//! Whose turn it is to run a line: among this process's tasks, and among processes once a run keeps losing.
//!
//! Such a run writes a lease file beside the log that names what it uses, and renews it every second. A writer of any of those
//! waits until the file is gone, or has stopped changing. Only fairness depends on the lease: the log still settles every race.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{Either, select};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedMutexGuard, oneshot};
use uuid::Uuid;

use super::document::decode;
use super::{Line, encode};
use crate::error::{ErrorKind, Result, fail};
use crate::storage::Storage;
use crate::storage::store::Durability;
use crate::task::{is_simulated, pause};

const POLL: Duration = Duration::from_millis(20);
const POLLS_PER_BEAT: u32 = 50;
/// A lease whose holder has missed this many heartbeats is taken to be abandoned.
const BEATS_MISSED: u32 = 4;
/// A lease whose last heartbeat is this old by the system's clock is taken to be abandoned at once.
const LONG_DEAD: TimeDelta = TimeDelta::minutes(5);

/// The names of the tables and objects that some work uses, in lower case. `None` is all of them.
pub(crate) type Claim = Option<BTreeSet<String>>;

/// The head of a line's queue, which is given up on drop.
pub(crate) type Queued = OwnedMutexGuard<()>;

#[derive(Serialize, Deserialize)]
struct Lease {
    id: Uuid,
    beat: DateTime<Utc>,
    claim: Claim,
}

tokio::task_local! {
    /// For each run that this task is a part of: the address of its line, and the id of its turn.
    static RUNS: Vec<(usize, Option<Uuid>)>;
}

fn runs() -> Vec<(usize, Option<Uuid>)> {
    RUNS.try_with(Clone::clone).unwrap_or_default()
}

/// Lets work that a run spawns on another task count as part of that run.
pub(crate) fn inheriting<W: Future>(work: W) -> impl Future<Output = W::Output> {
    RUNS.scope(runs(), work)
}

impl Storage {
    /// Waits for the background tasks. It does not inside a run, since some of them wait for that.
    pub(crate) async fn settled(&self) {
        if runs().is_empty() {
            self.chores.ended().await;
        }
    }
}

/// A held lease, which is released on drop.
pub(crate) struct Turn {
    id: Uuid,
    held: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Turn {
    pub(crate) async fn end(self) {
        drop(self.held);
        self.ended.await.ok();
    }
}

impl Line {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn lease_path(&self) -> String {
        format!("{}/turn.json", self.runs.folder)
    }

    /// Waits for this process's earlier runs of the line.
    pub(crate) async fn enqueue(&self) -> Result<Queued> {
        self.check_outside()?;
        Ok(self.queue.clone().lock_owned().await)
    }

    /// `None` if a run of this process has the line.
    pub(crate) fn enqueue_if_idle(&self) -> Option<Queued> {
        self.queue.clone().try_lock_owned().ok()
    }

    /// Fails inside a run of the line.
    pub(crate) fn check_outside(&self) -> Result<()> {
        if runs().iter().any(|(line, _)| *line == self.address()) {
            fail!(
                Plan,
                "this is inside a run of {}, so it would wait for that run forever; use that run's Pond, or do it afterwards",
                self.pond
            );
        }
        Ok(())
    }

    /// As [`enqueue`](Self::enqueue), and also waits for the files that earlier runs are still writing in the background.
    pub(crate) async fn quiesce(&self) -> Result<[Queued; 2]> {
        // A merge waits for the queue, so it comes first. Inside a run, this fails before it can wait for that merge.
        drop(self.enqueue().await?);
        let held = [self.merging.clone().lock_owned().await, self.enqueue().await?];
        self.indexing.ended().await;
        Ok(held)
    }

    /// Marks some work as a run of the line.
    pub(crate) fn running<W: Future>(&self, turn: Option<&Turn>, work: W) -> impl Future<Output = W::Output> + use<W> {
        RUNS.scope([runs(), vec![(self.address(), turn.map(|turn| turn.id))]].concat(), work)
    }

    /// The lease file of another run whose claim overlaps this one. A lease that cannot be decoded claims everything.
    async fn rival(&self, claim: &Claim) -> Result<Option<Bytes>> {
        let Some(bytes) = self.storage.catalog.read(&self.lease_path()).await? else { return Ok(None) };
        let Ok(lease) = decode::<Lease>(&bytes, String::new) else { return Ok(Some(bytes)) };
        if Utc::now() - lease.beat > LONG_DEAD && !is_simulated() {
            return self.storage.catalog.delete(vec![self.lease_path()]).await.map(|()| None);
        }
        let is_apart = lease.claim.as_ref().zip(claim.as_ref()).is_some_and(|(theirs, ours)| theirs.is_disjoint(ours));
        Ok((!is_apart && runs().iter().all(|(_, turn)| *turn != Some(lease.id))).then_some(bytes))
    }

    /// Waits while another run holds a lease that overlaps `claim`. Tells whether it did, or gives a `conflict` error
    /// after `patience`.
    pub(crate) async fn give_way(&self, claim: &Claim, patience: Duration) -> Result<bool> {
        let (started, mut last, mut polls) = (Instant::now(), Bytes::new(), 0);
        while let Some(lease) = self.rival(claim).await? {
            polls = if lease == last { polls + 1 } else { 0 };
            if polls == POLLS_PER_BEAT * BEATS_MISSED {
                return self.storage.catalog.delete(vec![self.lease_path()]).await.map(|()| true);
            } else if started.elapsed() >= patience {
                fail!(Conflict, "another run of {} has priority, because it kept losing write conflicts", self.pond);
            }
            last = lease;
            pause(POLL).await;
        }
        Ok(!last.is_empty())
    }

    /// Takes the lease. `None` if another run holds it for longer than `patience`, or takes it first.
    pub(crate) async fn take_turn(self: &Arc<Self>, claim: Claim, patience: Duration) -> Result<Option<Turn>> {
        match self.give_way(&None, patience).await {
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(None),
            waited => waited?,
        };
        let mut lease = Lease { id: Uuid::new_v4(), beat: Utc::now(), claim };
        if !self.storage.catalog.create(&self.lease_path(), encode(&lease)?, Durability::None).await? {
            return Ok(None);
        }
        let ((held, dropped), (ending, ended), line, id) = (oneshot::channel(), oneshot::channel::<()>(), self.clone(), lease.id);
        self.storage.chores.start(async move {
            if let Err(error) = line.hold(&mut lease, dropped).await {
                tracing::warn!(%error, pond = line.pond, "a run has lost its priority");
            }
            drop(ending);
        });
        Ok(Some(Turn { id, held, ended }))
    }

    async fn hold(&self, lease: &mut Lease, mut dropped: oneshot::Receiver<()>) -> Result<()> {
        let (catalog, path) = (&self.storage.catalog, self.lease_path());
        loop {
            let beat = async {
                for _ in 0..POLLS_PER_BEAT {
                    pause(POLL).await;
                }
            };
            let is_over = matches!(select(&mut dropped, pin!(beat)).await, Either::Left(_));
            match self.storage.read_document::<Lease>(&path).await? {
                Some(stored) if stored.id == lease.id && is_over => return catalog.delete(vec![path]).await,
                Some(stored) if stored.id == lease.id => lease.beat = Utc::now(),
                _ => return Ok(()),
            }
            catalog.replace(&path, encode(lease)?).await?;
        }
    }
}
