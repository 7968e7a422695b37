//! The catchment as a catalog in the caller's own DataFusion session.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result};
use crate::run::{Engine, Pins, Survey};
use crate::statements::{Planner, pond_of};
use crate::storage::{Catalog, Snapshot, Stamps, Streamed, split_major};

#[derive(Clone, derive_more::Debug)]
#[debug("Ponds({:?})", engine.storage.root())]
pub(super) struct Ponds {
    engine: Arc<Engine>,
    /// DataFusion asks for lists of names without waiting. So they come from the last survey, and each request starts another.
    survey: Arc<Mutex<Survey>>,
    surveying: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug)]
struct Tables {
    ponds: Ponds,
    pond: String,
}

impl Ponds {
    pub(super) async fn new(engine: &Arc<Engine>) -> Result<Self> {
        Ok(Self { engine: engine.clone(), survey: Arc::new(Survey::of(engine).await?.into()), surveying: Arc::default() })
    }

    /// The last survey, with what this process has committed or read since.
    fn known(&self) -> Survey {
        if let Ok(turn) = self.surveying.clone().try_lock_owned() {
            let own = self.clone();
            self.engine.storage.chores.start(async move {
                Survey::of(&own.engine).await.into_iter().for_each(|survey| *own.survey.lock() = survey);
                drop(turn);
            });
        }
        let mut survey = self.survey.lock().clone();
        for line in self.engine.catalog.known_lines() {
            let (state, is_surveyed) = (line.known_state(), survey.line(&line.name()).is_some());
            if is_surveyed || (line.major == 0 && !state.is_blank()) {
                survey.set(&line, state);
            }
        }
        survey
    }
}

impl CatalogProvider for Ponds {
    fn schema_names(&self) -> Vec<String> {
        self.known().lines.into_iter().map(|own| own.name).collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Catalog::check_name(split_major(name).0).ok()?;
        Some(Arc::new(Tables { ponds: self.clone(), pond: name.to_owned() }))
    }
}

impl Tables {
    async fn find(&self, written: &str) -> Result<Arc<dyn TableProvider>> {
        let (engine, pins) = (&self.ponds.engine, Pins::any(&self.ponds.engine));
        let pond = pond_of(engine, &Reference { pond: Some(self.pond.clone()), table: written.to_owned() }).await?;
        let pinned = pins.pond(&pond).await?;
        let name = pinned.spelling(written);
        let Some(view) = pinned.plain_view(&name) else { return pinned.rows(engine, &name, Stamps::Hidden).await };
        // A view is in Millpond's dialect, which only its own session can run.
        let mut planner = Planner::outside(engine, pins);
        let plan = planner.view(view, Some(&pond)).await?;
        let frame = planner.into_frame(plan);
        let schema = frame.clone().create_physical_plan().await?.schema();
        Streamed::new(schema, move || stream::once(frame.clone().execute_stream()).try_flatten().map_err(Error::from).boxed())
            .provider()
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        let names =
            |state: &Snapshot| BTreeSet::from_iter(state.shown().map(|(name, _)| name).chain(state.views.keys()).cloned());
        self.ponds.known().line_meant_by(&self.pond).into_iter().flat_map(|own| names(&own.state)).collect()
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        match self.find(name).await {
            Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|own| own == name)
    }
}
