//! What the pond has recorded of its replication, and the one run that changes that along with its tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use imbl::OrdMap;

use super::Stop;
use crate::catchment::Catchment;
use crate::error::{Error, ErrorKind, Result};
use crate::pond::Pond;
use crate::run::{Report, Run, WriteReport};
use crate::storage::{Replica, Slot, Snapshot, Spooled};
use crate::task::cores;
use crate::write::{write_copy, write_logged};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Known {
    /// With its name.
    pub(super) slot: Option<(String, Slot)>,
    pub(super) tables: OrdMap<String, Arc<Replica>>,
}

/// What a run is to write to one table.
pub(super) enum Update {
    Copy(Spooled),
    Logged { is_truncated: bool, changes: Spooled },
}

pub(super) async fn latest(catchment: &Catchment, pond: &str) -> Result<Arc<Snapshot>> {
    catchment.engine.catalog.served(pond).await?.0.latest().await
}

impl Known {
    pub(super) fn of(state: &Snapshot) -> Self {
        Self { slot: state.slots.get_min().cloned(), tables: state.replicas.clone() }
    }

    pub(super) fn position(&self) -> Option<u64> {
        self.slot.as_ref()?.1.position
    }

    pub(super) fn at(mut self, position: u64) -> Self {
        self.slot.iter_mut().for_each(|(_, slot)| slot.position = Some(position));
        self
    }

    /// Commits the updates and `next` as one run, unless the pond is no longer as this has it.
    pub(super) async fn advance(
        &mut self,
        (catchment, pond): (&Catchment, &str),
        next: Self,
        updates: &BTreeMap<String, Update>,
    ) -> Result<Report, Stop> {
        let (before, after) = (&*self, &next);
        // A large write takes the memory and the cores for itself.
        let is_large = |(Update::Copy(rows) | Update::Logged { changes: rows, .. }): &Update| rows.is_on_disk();
        let at_once = if updates.values().any(is_large) { 1 } else { cores() };
        let body = |Pond { run, .. }: Pond| async move {
            let slots = [before, after].into_iter().flat_map(|known| &known.slot).map(|(name, _)| name);
            slots.chain(before.tables.keys()).for_each(|name| run.footprint().add(name));
            if Self::of(&run.staged()?.state) != *before {
                return Ok(false);
            }
            // While a table is among the replicas, nothing may write it.
            run.staged()?.state.replicas.clear();
            let writes = after.tables.iter().filter_map(|(name, table)| Some(updates.get(name)?.write(&run, name, table)));
            stream::iter(Vec::from_iter(writes)).buffer_unordered(at_once).boxed().try_collect::<Vec<_>>().await?;
            let state = &mut run.staged()?.state;
            (state.replicas, state.slots) = (after.tables.clone(), after.slot.iter().cloned().collect());
            Ok(true)
        };
        let (true, report) = catchment.transaction_with_report(pond, body).await? else { return Err(Stop::Outdated) };
        *self = next;
        Ok(report)
    }
}

impl Update {
    async fn write(&self, run: &Arc<Run>, name: &str, table: &Replica) -> Result<WriteReport> {
        let offer = |error: Error| match error.kind() {
            ErrorKind::Data => Error::new(ErrorKind::Data, format!("{error}; {}", super::setup::NEW_SNAPSHOT)),
            _ => error,
        };
        match self {
            Self::Copy(rows) => write_copy(run, name, table.schema()?, table.key.clone(), rows.rows()?).await,
            Self::Logged { is_truncated, changes } => {
                write_logged(run, name, *is_truncated, changes.rows()?).await.map_err(offer)
            }
        }
    }
}
