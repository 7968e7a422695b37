//! What all the runs of one open catchment share.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::execution::{SessionState, TaskContext};

use super::{Input, Run};
use crate::condition::Bound;
use crate::definition::{Compiled, Definition};
use crate::error::Result;
use crate::offload::Cluster;
use crate::storage::{Catalog, Kind, State, Storage};
use crate::task::{Workers, with_ample_stack};

const CACHED_PLANS: usize = 1024;

/// A definition, whether it appends, and all that it sees of each input: the schema, the kind and the key.
type PlanKey = (Definition, bool, Vec<(SchemaRef, Kind, Option<Vec<usize>>)>);

pub(crate) type Clock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

pub(crate) struct Engine {
    pub(crate) storage: Arc<Storage>,
    pub(crate) catalog: Catalog,
    pub(crate) session: SessionState,
    pub(crate) workers: Workers,
    pub(crate) clock: Clock,
    pub(super) cluster: Option<Cluster>,
    pub(crate) context: Arc<TaskContext>,
    plans: quick_cache::sync::Cache<PlanKey, Arc<Compiled>>,
    pub(super) conditions: quick_cache::sync::Cache<(String, SchemaRef), Arc<Bound>>,
}

impl Engine {
    pub(crate) fn new(storage: Arc<Storage>, session: SessionState, clock: Clock, cluster: Option<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            catalog: Catalog::new(storage.clone()),
            workers: Workers::new(),
            context: session.task_ctx(),
            storage,
            session,
            clock,
            cluster,
            plans: quick_cache::sync::Cache::new(CACHED_PLANS),
            conditions: quick_cache::sync::Cache::new(CACHED_PLANS),
        })
    }

    /// The time of a run that follows this state.
    pub(crate) fn next_f(&self, base: &State) -> DateTime<Utc> {
        base.next_f((self.clock)())
    }
}

impl Run {
    pub(super) fn plan(&self, definition: Definition, appends: bool, inputs: &[Input]) -> Result<Arc<Compiled>> {
        let Engine { plans, session, .. } = &*self.engine;
        let inputs: Vec<_> = inputs.iter().map(|input| (input.name.clone(), input.table.layout.clone())).collect();
        let seen = inputs.iter().map(|(_, layout)| (layout.visible(), layout.kind, layout.key.clone()));
        let key = (definition, appends, seen.collect());
        if let Some(compiled) = plans.get(&key) {
            return Ok(compiled);
        }
        let compiled = Arc::new(with_ample_stack(|| key.0.compile(session, appends, &inputs, self.f))?);
        if compiled.reads_clock {
            self.shared.clock.note_read();
        }
        // A plan without operators may have this run's clock folded into it.
        if compiled.tree.is_ok() && !key.0.captures() {
            plans.insert(key, compiled.clone());
        }
        Ok(compiled)
    }
}
