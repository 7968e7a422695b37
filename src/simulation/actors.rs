//! Writers, readers, watchers and checkpoints, each of which takes steps in whichever process it is given.

use std::collections::BTreeSet;
use std::pin::pin;

use fastrand::Rng;
use futures::future::{Either, select};

use super::oracle::{Event, Ledger};
use super::workload::{self, Item};
use crate::catchment::{Catchment, Watch};
use crate::error::{Error, ErrorKind, Result};
use crate::pond::ToStructs;
use crate::run::Status;
use crate::storage::Position;
use crate::task::yield_for;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Write,
    WriteAside,
    Refresh,
    Total,
    Read,
    Checkpoint,
    Check,
}

impl Step {
    pub(super) fn any(rng: &mut Rng) -> Self {
        use Step::*;
        rng.choice([Write, Write, Write, Write, Write, WriteAside, WriteAside, Refresh, Refresh, Total, Read, Checkpoint, Check])
            .unwrap()
    }

    /// What its caller has been promised by it. `before` is what all had been when it began.
    pub(super) async fn take(self, catchment: &Catchment, who: i64, before: &Ledger) -> Option<Event> {
        let promised = async {
            Ok(match self {
                Self::Write => workload::write(catchment, who).await.map(|()| Some(Event::Written(who)))?,
                Self::WriteAside => Some(Event::WrittenAside(who, workload::write_aside(catchment, who).await?)),
                Self::Refresh => {
                    let n = workload::refresh(catchment).await?;
                    assert!(n as usize >= before.written.len(), "a refresh missed a run that had returned");
                    Some(Event::Refreshed(n))
                }
                Self::Total => {
                    let report = workload::total(catchment).await?;
                    (report.status == Status::Published).then_some(Event::Totalled(before.refreshed))
                }
                Self::Read => {
                    assert!(workload::read(catchment).await? as usize >= before.written.len(), "a query missed a run");
                    None
                }
                Self::Checkpoint => catchment.checkpoint().await.map(|_| None)?,
                Self::Check => catchment.check().await.map(|_| None)?,
            })
        };
        promised.await.unwrap_or_else(|error: Error| {
            assert_expected(&error, before, self);
            (matches!(self, Self::Write | Self::WriteAside) && error.kind() != ErrorKind::UnknownOutcome)
                .then_some(Event::Refused(who))
        })
    }
}

/// No fault here damages anything, so none may be reported as having done so.
pub(super) fn assert_expected(error: &Error, before: &Ledger, step: impl std::fmt::Debug) {
    let is_early = error.kind() == ErrorKind::Missing && (before.written.is_empty() || before.refreshed == 0);
    assert!(
        is_early || matches!(error.kind(), ErrorKind::Storage | ErrorKind::Conflict | ErrorKind::UnknownOutcome),
        "{step:?}: {}: {error}",
        error.kind()
    );
}

/// `None` if the work was dropped first.
pub(super) async fn within<T>(turns: u32, work: impl Future<Output = T>) -> Option<T> {
    if let Either::Left((outcome, _)) = select(pin!(work), pin!(yield_for(turns))).await { Some(outcome) } else { None }
}

/// A copy of `p.item` that only a watch keeps.
#[derive(Default)]
pub(super) struct Replica {
    rows: BTreeSet<Item>,
    position: Option<Position>,
    watch: Option<Watch>,
    pub(super) changes: u32,
}

#[derive(serde::Deserialize)]
struct Weighted {
    id: i64,
    shelf: i64,
    n: i64,
    _duckstring_d: i64,
}

impl Replica {
    /// Takes in the next change, which has to lead to a later transaction's rows, if that comes soon.
    pub(super) async fn follow(&mut self, catchment: &Catchment) -> Result<()> {
        let mut watch = match self.watch.take() {
            Some(watch) => watch,
            None => catchment.watch("p.item", self.position).await?,
        };
        if let Some(change) = within(300, watch.recv()).await.transpose()? {
            let (weighted, last): (Vec<Weighted>, _) = (change.zset()?.to_structs().await?, self.rows.first().copied());
            self.rows.retain(|_| !change.is_full());
            for Weighted { id, shelf, n, _duckstring_d: weight } in weighted {
                assert!(if weight == 1 {
                    self.rows.insert(Item { id, shelf, n })
                } else {
                    self.rows.remove(&Item { id, shelf, n })
                });
            }
            let n = self.rows.first().unwrap().n;
            assert_eq!(Vec::from_iter(self.rows.iter().copied()), workload::items(n));
            assert!(change.is_full() || last.is_some_and(|last| last.n < n), "a watch went from {last:?} to transaction {n}");
            (self.position, self.changes) = (Some(change.position()), self.changes + 1);
        }
        self.watch = Some(watch);
        Ok(())
    }
}
