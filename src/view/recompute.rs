//! Recomputes a view and its state tables from the whole of its inputs: on a cluster if they are large, and else locally.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use parking_lot::Mutex;

use super::{Appending, Refresh, Target};
use crate::error::Result;
use crate::offload::Remote;
use crate::operators::{Recompute, StateTables};
use crate::plan::sorting_joins;
use crate::storage::{Cost, Edited, Kind, Lanes, Scanner, conform};
use crate::zset::naming_row;

#[derive(Default)]
pub(super) struct RanOn {
    pub(crate) cluster: Option<String>,
    /// Why the recompute fell back from the cluster to this process.
    pub(crate) warning: Option<String>,
}

impl Refresh {
    pub(crate) async fn recompute(
        &self,
        target: &Target,
        appending: &mut Option<Appending<'_>>,
    ) -> Result<(Edited, StateTables, RanOn)> {
        let mut ran_on = RanOn::default();
        if let Some(remote) = self.remote(target).filter(Remote::is_worth_it) {
            let name = remote.cluster.offload.name();
            let attempt = async {
                let (rows, states) = remote.run(&self.write.run.line.folder).await?;
                Result::<_>::Ok((self.write(target, as_stored(target, rows.into()), appending).await?, states))
            };
            match (Box::pin(attempt).await, remote.failure.get()) {
                (Ok((edited, states)), _) => return Ok((edited, states, RanOn { cluster: Some(name), warning: None })),
                (Err(error), None) => return Err(error),
                // A cluster's errors are only text. If the data is at fault, the local recompute fails too, with the right kind.
                (Err(_), Some(failure)) => {
                    tracing::warn!(cluster = name, %failure, "recomputing locally");
                    ran_on.warning = Some(format!("it ran locally, and not on {name}: {failure}"));
                }
            }
        }
        let session = &self.write.run.engine.session;
        let (edited, states) = match self.locally(session, target, appending).await {
            Err(error) if error.is_exhaustion() => {
                tracing::info!(%error, "recomputing with joins that spill");
                self.locally(&sorting_joins(session), target, appending).await?
            }
            recomputed => recomputed?,
        };
        Ok((edited, states, ran_on))
    }

    fn remote<'a>(&'a self, target: &'a Target) -> Option<Remote<'a>> {
        let run = &self.write.run;
        Some(Remote {
            cluster: run.engine.cluster.as_ref()?,
            session: &run.engine.session,
            io: &self.write.io,
            compiled: &target.compiled,
            appends: self.view.appends,
            f: run.f,
            inputs: self.inputs.iter().map(|input| (input.name.clone(), input.table.clone())).collect(),
            failure: Arc::default(),
        })
    }

    async fn locally(
        &self,
        session: &SessionState,
        target: &Target,
        appending: &mut Option<Appending<'_>>,
    ) -> Result<(Edited, StateTables)> {
        let states = Arc::<Mutex<StateTables>>::default();
        // The inputs are scanned side by side, so each needs a meter of its own.
        let (io, scans) =
            (&self.write.io, Vec::from_iter(self.inputs.iter().map(|input| (input, self.write.io.storage.metered()))));
        let inputs = scans.iter().map(|(input, storage)| Scanner::provider(storage, &input.table)).collect();
        let edited = self.write(target, self.rows_over(session, target, inputs, Some(&states)).await?, appending).await?;
        for (input, storage) in scans {
            let cost = storage.meter.cost();
            io.meter().rows_decoded.add(cost.rows_decoded);
            io.meter().bytes_read.add(cost.bytes_read);
            io.meter().attribute(Cost { rows_read: cost.rows_decoded.min(input.table.rows()), ..cost }, || {
                format!("Scan {}", input.name)
            });
        }
        Ok((edited, std::mem::take(&mut *states.lock())))
    }

    pub(super) fn snapshots(&self) -> Vec<Arc<dyn TableProvider>> {
        self.inputs.iter().map(|input| Scanner::provider(&self.write.io.storage, &input.table)).collect()
    }

    /// The view's rows over `inputs`. If `states` is given, the state tables are written too, and left there.
    pub(super) async fn rows_over(
        &self,
        session: &SessionState,
        target: &Target,
        inputs: Vec<Arc<dyn TableProvider>>,
        states: Option<&Arc<Mutex<StateTables>>>,
    ) -> Result<Lanes> {
        let (io, compiled, inputs) = (&self.write.io, &target.compiled, &inputs.into_iter().enumerate().collect());
        let (tree, folder) = (states.and(compiled.tree.as_ref().ok()), &self.write.run.line.folder);
        let recompute = Recompute { session, io, inputs, tree, folder, states: states.cloned().unwrap_or_default() };
        Ok(as_stored(target, recompute.run_apart(&compiled.plan).await?))
    }

    async fn write(&self, target: &Target, rows: Lanes, appending: &mut Option<Appending<'_>>) -> Result<Edited> {
        let shape = target.shape.clone();
        match appending {
            Some(appending) => {
                appending.dropped.clear();
                let edited = appending.complete(&self.write.history(shape).await?, rows.merged()).await?;
                match self.write.old.as_ref().is_some_and(|old| old.layout.kind != Kind::Append) {
                    true => self.write.in_place_of_old(edited).await,
                    false => Ok(edited),
                }
            }
            None if self.view.keeps_history() => Box::pin(self.recompute_versions(target, rows)).await,
            None => Box::pin(self.carry_history(self.write.merge(shape, rows).await?)).await,
        }
    }
}

fn as_stored(target: &Target, rows: Lanes) -> Lanes {
    let (schema, key) = (target.compiled.schema.clone(), target.shape.key.clone().unwrap_or_default());
    let columns = Vec::from_iter(0..schema.fields().len());
    rows.map(move |rows| naming_row(&rows, &key, |rows| conform(rows, &columns, &schema)))
}
