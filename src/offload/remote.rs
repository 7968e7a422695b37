//! The caller's side of an offloaded recompute: a job for each hidden table, from the bottom up, and one for the output.
//!
//! Each job's rows stream back, and are written here as a local recompute's are. A later job reads an aggregate from its hidden
//! table, but evaluates a window again, since its hidden tables hold only states.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::execution::SessionState;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::job::{Job, PartRequest, digest, without_hash};
use super::{Offload, Stage};
use crate::definition::Compiled;
use crate::error::{Error, ErrorKind, Result};
use crate::operators::{StateTables, Tree};
use crate::storage::{Access, Batches, Io, Portable, Table, data_at};
use crate::task::panicked;
use crate::zset::nullable;

/// The cluster that a catchment is configured with.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) offload: Arc<dyn Offload>,
    /// Inputs of no more bytes than this stay local.
    pub(crate) threshold: u64,
    /// The names of the caller's own functions.
    pub(crate) functions: Vec<String>,
}

pub(crate) struct Remote<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) session: &'a SessionState,
    pub(crate) io: &'a Io,
    pub(crate) compiled: &'a Compiled,
    pub(crate) appends: bool,
    pub(crate) f: DateTime<Utc>,
    pub(crate) inputs: Vec<(String, Arc<Table>)>,
    /// The first error in starting or running a job, as opposed to one in writing its rows here.
    pub(crate) failure: Arc<OnceLock<Error>>,
}

impl Remote<'_> {
    fn bytes(&self) -> u64 {
        self.inputs.iter().map(|(_, table)| table.bytes()).sum()
    }

    pub(crate) fn is_worth_it(&self) -> bool {
        self.bytes() > self.cluster.threshold
    }

    /// The output's rows, and the hidden tables, which go under `folder`.
    pub(crate) async fn run(&self, folder: &str) -> Result<(Batches, StateTables)> {
        let mut states = StateTables::default();
        for state in self.compiled.tree.iter().flat_map(Tree::states) {
            let rows = self.rows(Some(&state.name), &state.schema, &states).await?;
            states.insert(state.name.clone(), state.store(self.io, folder, rows).await?);
        }
        let schema = self.compiled.plan.schema().fields().iter().map(|field| (field.name(), field.data_type()));
        Ok((self.rows(None, &nullable(schema), &states).await?, states))
    }

    async fn rows(&self, state: Option<&str>, schema: &SchemaRef, states: &StateTables) -> Result<Batches> {
        let failure = self.failure.clone();
        let note = move |error: &Error| drop(failure.set(error.clone()));
        let rows = async {
            // Fails for a store that a worker cannot open by its address, such as one in memory.
            data_at(Path::new(&self.io.storage.root()), Access::Read).await?;
            for table in Vec::from_iter(self.inputs.iter().map(|(_, table)| table).chain(states.values())) {
                self.io.storage.flush(table).await?;
            }
            let order = serde_json::to_vec(&self.order(state, states)?).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
            let job = Job::open(order.into())?;
            let running = self.cluster.offload.execute(Stage::plan(&job, job.stages.len() - 1)?);
            Ok(AssertUnwindSafe(running).catch_unwind().await.map_err(panicked)??)
        };
        let rows = rows.await.inspect_err(&note)?;
        Ok(without_hash(rows.err_into().boxed(), schema.clone()).inspect_err(note).boxed())
    }

    fn order(&self, state: Option<&str>, states: &StateTables) -> Result<PartRequest> {
        let (inputs, mut tables): (Vec<_>, Vec<_>) =
            self.inputs.iter().map(|(name, table)| (name.clone(), Portable::new(table))).unzip();
        let stored = BTreeMap::from_iter(states.keys().cloned().zip(tables.len()..));
        tables.extend(states.values().map(Portable::new));
        let settings = self.session.config_options().entries().into_iter().filter(|entry| entry.key.starts_with("datafusion."));
        Ok(PartRequest {
            root: self.io.storage.root(),
            ops: self.compiled.definition.to_ops(&mut std::iter::empty())?,
            appends: self.appends,
            f: self.f,
            settings: settings.filter_map(|entry| Some((entry.key, entry.value?))).collect(),
            withheld: self.cluster.functions.clone(),
            inputs,
            tables,
            stored,
            state: state.map(str::to_owned),
            parts: self.cluster.offload.parts(self.bytes()).max(1),
            digest: digest(self.compiled),
        })
    }
}
