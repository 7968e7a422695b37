//! A trickle's table and states from the whole of its inputs: on a cluster if they are large, and else here.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use futures::StreamExt;
use parking_lot::Mutex;

use super::append::Appending;
use super::maintain::{Goal, Maintenance};
use crate::error::Result;
use crate::offload::Remote;
use crate::plan::{Recompute, States, sorting_joins};
use crate::storage::{Batches, Edited, Kind, Snapshot, conform};
use crate::zset::naming_row;

/// Where a recompute ran.
#[derive(Default)]
pub(super) struct Venue {
    pub(super) cluster: Option<String>,
    /// Why not on the cluster that it was meant for.
    pub(super) warning: Option<String>,
}

impl Maintenance {
    pub(super) async fn recompute(&self, goal: &Goal, appending: &mut Option<Appending<'_>>) -> Result<(Edited, States, Venue)> {
        let mut venue = Venue::default();
        if let Some(remote) = self.remote(goal).filter(Remote::is_worth_it) {
            let name = remote.cluster.offload.name();
            let attempt = async {
                let (rows, states) = remote.run(&self.writing.run.line.folder).await?;
                Result::<_>::Ok((self.write(goal, as_stored(goal, rows), appending).await?, states))
            };
            match (Box::pin(attempt).await, remote.failure.get()) {
                (Ok((edited, states)), _) => return Ok((edited, states, Venue { cluster: Some(name), warning: None })),
                (Err(error), None) => return Err(error),
                // A cluster's errors come as text. If the data is at fault, it is so here too, and the error then has its kind.
                (Err(_), Some(failure)) => {
                    tracing::warn!(cluster = name, %failure, "recomputing locally");
                    venue.warning = Some(format!("it ran locally, and not on {name}: {failure}"));
                }
            }
        }
        let session = &self.writing.run.engine.session;
        let (edited, states) = match self.locally(session, goal, appending).await {
            Err(error) if error.is_exhaustion() => {
                tracing::info!(%error, "recomputing with joins that spill");
                self.locally(&sorting_joins(session), goal, appending).await?
            }
            recomputed => recomputed?,
        };
        Ok((edited, states, venue))
    }

    fn remote<'a>(&'a self, goal: &'a Goal) -> Option<Remote<'a>> {
        let run = &self.writing.run;
        Some(Remote {
            cluster: run.engine.cluster.as_ref()?,
            session: &run.engine.session,
            io: &self.writing.io,
            compiled: &goal.compiled,
            appends: self.terminal.append.is_some(),
            f: run.f,
            inputs: self.inputs.iter().map(|input| (input.name.clone(), input.table.clone())).collect(),
            failure: Arc::default(),
        })
    }

    async fn locally(
        &self,
        session: &SessionState,
        goal: &Goal,
        appending: &mut Option<Appending<'_>>,
    ) -> Result<(Edited, States)> {
        let states = Arc::<Mutex<States>>::default();
        let rows = self.rows_over(session, goal, self.snapshots(), Some(&states)).await?;
        let edited = self.write(goal, rows, appending).await?;
        Ok((edited, std::mem::take(&mut *states.lock())))
    }

    pub(super) fn snapshots(&self) -> Vec<Arc<dyn TableProvider>> {
        self.inputs.iter().map(|input| Snapshot::provider(&self.writing.io.storage, &input.table)).collect()
    }

    /// The trickle's rows over some inputs. Its hidden tables are written too if they are given a place.
    pub(super) async fn rows_over(
        &self,
        session: &SessionState,
        goal: &Goal,
        inputs: Vec<Arc<dyn TableProvider>>,
        states: Option<&Arc<Mutex<States>>>,
    ) -> Result<Batches> {
        let (io, compiled, inputs) = (&self.writing.io, &goal.compiled, &inputs.into_iter().enumerate().collect());
        let (tree, folder) = (states.and(compiled.tree.as_ref().ok()), &self.writing.run.line.folder);
        let recompute = Recompute { session, io, inputs, tree, folder, states: states.cloned().unwrap_or_default() };
        Ok(as_stored(goal, recompute.run(&compiled.plan).await?))
    }

    async fn write(&self, goal: &Goal, rows: Batches, appending: &mut Option<Appending<'_>>) -> Result<Edited> {
        let shape = goal.shape.clone();
        match appending {
            Some(appending) => {
                appending.dropped.clear();
                let edited = appending.complete(&self.writing.history(shape).await?, rows).await?;
                match self.writing.old.as_ref().is_some_and(|old| old.layout.kind != Kind::Append) {
                    true => self.writing.in_place_of_old(edited).await,
                    false => Ok(edited),
                }
            }
            None => self.writing.merge(shape, rows).await,
        }
    }
}

fn as_stored(goal: &Goal, rows: Batches) -> Batches {
    let (schema, key) = (goal.compiled.schema.clone(), goal.shape.key.clone().unwrap_or_default());
    let columns = Vec::from_iter(0..schema.fields().len());
    rows.map(move |rows| naming_row(&rows?, &key, |rows| conform(rows, &columns, &schema))).boxed()
}
