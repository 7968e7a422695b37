//! What all the runs of one open catchment share.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::execution::{SessionState, TaskContext};

use crate::definition::{Compiled, Definition};
use crate::error::Result;
use crate::plan::new_session;
use crate::storage::{Catalog, Layout, Storage};
use crate::task::Workers;

const CACHED_PLANS: usize = 1024;

/// A definition, and all that it sees of each input: the schema and the key.
type PlanKey = (Definition, Vec<(SchemaRef, Option<Vec<usize>>)>);

pub(crate) struct Engine {
    pub(crate) storage: Arc<Storage>,
    pub(crate) catalog: Catalog,
    pub(crate) session: SessionState,
    pub(crate) workers: Workers,
    pub(super) context: Arc<TaskContext>,
    plans: quick_cache::sync::Cache<PlanKey, Arc<Compiled>>,
}

impl Engine {
    pub(crate) fn new(storage: Arc<Storage>) -> Arc<Self> {
        let (session, plans) = (new_session(), quick_cache::sync::Cache::new(CACHED_PLANS));
        Arc::new(Self {
            catalog: Catalog::new(storage.clone()),
            workers: Workers::new(),
            context: session.task_ctx(),
            storage,
            session,
            plans,
        })
    }

    pub(super) fn compile(
        &self,
        definition: Definition,
        inputs: &[(String, Arc<Layout>)],
        f: DateTime<Utc>,
    ) -> Result<Arc<Compiled>> {
        let key = (definition, inputs.iter().map(|(_, layout)| (layout.visible(), layout.key.clone())).collect());
        if let Some(compiled) = self.plans.get(&key) {
            return Ok(compiled);
        }
        let compiled = Arc::new(key.0.compile(&self.session, inputs, f)?);
        // A plan without operators may have this run's clock folded into it.
        if compiled.tree.is_ok() {
            self.plans.insert(key, compiled.clone());
        }
        Ok(compiled)
    }
}
