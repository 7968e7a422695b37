//! What all the runs of one open catchment share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::execution::{SessionState, TaskContext};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Home, Input, OutsidePins};
use crate::condition::{BoundCondition, Constraint, Proof};
use crate::definition::{Compiled, Definition, checked_key};
use crate::error::Result;
use crate::offload::Cluster;
use crate::storage::{
    Catalog, IndexSet, Kind, Layout, Outside, OutsideAddress, Scanner, Seeking, Snapshot, Stamps, Storage, Table, ViewSource,
    outside_at,
};
use crate::task::{Workers, blocking};

const CACHED_PLANS: usize = 1024;

/// A definition, whether it appends, and all that compilation sees of each input: the schema, the kind and the key.
type PlanKey = (Definition, bool, Vec<(SchemaRef, Kind, Option<Vec<usize>>)>);

pub(crate) type Clock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

/// A session takes a new process some milliseconds to build, which need not hold up its first reads.
type Session = LazyLock<SessionState, Box<dyn FnOnce() -> SessionState + Send>>;

pub(crate) struct Engine {
    pub(crate) storage: Arc<Storage>,
    pub(crate) catalog: Catalog,
    pub(crate) session: Session,
    pub(crate) workers: Workers,
    pub(crate) clock: Clock,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) context: Arc<TaskContext>,
    pub(super) plans: quick_cache::sync::Cache<PlanKey, Arc<Compiled>>,
    /// The outside sources. Each stays open, so that the next run has only the new commits to read.
    folders: Mutex<HashMap<OutsideAddress, Arc<Outside>>>,
    conditions: quick_cache::sync::Cache<(String, SchemaRef), Arc<BoundCondition>>,
    /// A table's columns stay the same throughout a generation.
    constraints: quick_cache::sync::Cache<(Uuid, Vec<Constraint>), Vec<Arc<BoundCondition>>>,
}

impl Engine {
    pub(crate) fn new(
        storage: Arc<Storage>,
        session: Session,
        context: TaskContext,
        clock: Clock,
        cluster: Option<Cluster>,
    ) -> Arc<Self> {
        Arc::new(Self {
            catalog: Catalog::new(storage.clone()),
            workers: Workers::new(),
            context: Arc::new(context),
            storage,
            session,
            clock,
            cluster,
            plans: quick_cache::sync::Cache::new(CACHED_PLANS),
            folders: Mutex::default(),
            conditions: quick_cache::sync::Cache::new(CACHED_PLANS),
            constraints: quick_cache::sync::Cache::new(CACHED_PLANS),
        })
    }

    /// Starts to build the session on another thread.
    pub(crate) fn warm_up(self: &Arc<Self>) {
        let engine = self.clone();
        drop(blocking(move || {
            LazyLock::force(&engine.session);
            Ok(())
        }));
    }

    /// Makes an outside source readable by a name.
    pub(crate) fn mount(&self, outside: &OutsidePins, source: &str, address: &OutsideAddress) -> Result<()> {
        let mut folders = self.folders.lock();
        if !folders.contains_key(address) {
            let folder = outside_at(&address.url).map_err(|error| error.within(format_args!("source {source}")))?;
            folders.insert(address.clone(), Arc::new(folder.with_keys(address.keys.clone())));
        }
        outside.add(source, folders[address].clone())
    }

    /// The same for the outside tables that a stored view names.
    pub(crate) fn mount_all(&self, outside: &OutsidePins, reads: &[ViewSource]) -> Result<()> {
        reads.iter().flat_map(|own| &own.outside).try_for_each(|address| self.mount(outside, &address.url, address))
    }

    pub(crate) fn next_f(&self, base: &Snapshot) -> DateTime<Utc> {
        base.next_f((self.clock)())
    }

    pub(crate) fn bind(&self, conditions: &[String], schema: &SchemaRef) -> Result<Vec<Arc<BoundCondition>>> {
        let bind = |text: &String| {
            self.conditions.get_or_insert_with(&(text.clone(), schema.clone()), || {
                BoundCondition::new(&self.session, text, schema).map(Arc::new)
            })
        };
        conditions.iter().map(bind).collect()
    }

    /// One for each of a table's constraints.
    pub(crate) fn bind_constraints(&self, layout: &Layout) -> Result<Vec<Arc<BoundCondition>>> {
        let own = &layout.options.constraints;
        let bind = |constraint| BoundCondition::declared(&self.session, constraint, &layout.visible()).map(Arc::new);
        self.constraints.get_or_insert_with(&(layout.generation, own.clone()), || own.iter().map(bind).collect())
    }

    /// The sets of a table's columns, besides its key, that its writes keep unique. Each comes with whether NULLs may repeat.
    pub(crate) fn unique_sets(&self, layout: &Layout) -> Result<Vec<(Vec<usize>, bool)>> {
        let bound = [self.bind(&layout.options.conditions, &layout.visible())?, self.bind_constraints(layout)?].concat();
        Ok(bound.iter().filter_map(|own| Some((own.unique()?.to_vec(), own.is_declared))).collect())
    }

    /// A table for a query, which looks rows up by its key, or by an index that a view or a constraint keeps.
    pub(crate) fn provider(&self, home: &Home, table: &Arc<Table>, stamps: Stamps) -> Arc<dyn TableProvider> {
        let (mut indexes, generation) = (BTreeMap::new(), table.layout.generation.to_string());
        for line in self.catalog.known_lines() {
            let state = line.known_state();
            let names =
                state.cursors.values().flat_map(|cursor| cursor.indexes.keys()).filter(|name| name.starts_with(&generation));
            indexes.extend(names.map(|name| (name.clone(), line.folder.as_str().into())));
        }
        if let Home::Line(line) = home {
            let unique = self.unique_sets(&table.layout).into_iter().flatten().map(|(columns, _)| columns);
            let sets = unique.chain(checked_key(&table.layout)).filter_map(|by| IndexSet::needed(&table.layout, &by));
            indexes.extend(sets.map(|set| (set.name, line.folder.as_str().into())));
        }
        Scanner::queried(&self.storage, table, stamps, Seeking { context: self.context.clone(), indexes })
    }

    /// Those of a terminal's conditions that are proved to hold of the rows that it writes.
    pub(crate) fn proved(
        &self,
        compiled: &Compiled,
        inputs: &[Input],
        conditions: &[String],
        appends: bool,
    ) -> Result<Vec<String>> {
        if conditions.is_empty() {
            return Ok(vec![]);
        }
        let given = inputs.iter().map(|input| self.bind(&input.table.layout.options.conditions, &input.table.layout.visible()));
        let conditions = self.bind(conditions, &compiled.schema)?;
        let proof = Proof::new(compiled, &given.collect::<Result<Vec<_>>>()?, &conditions);
        // An append table holds more than the query's result, so columns unique in the result need not be unique in the table.
        let holds = conditions
            .iter()
            .zip(proof.is_proved)
            .filter(|(condition, is_proved)| *is_proved && !(appends && condition.unique().is_some()));
        Ok(holds.map(|(condition, _)| condition.text.clone()).collect())
    }
}
