//! Plans a query that is run in full: finds the tables and views that it names, in a run or outside any.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::future::BoxFuture;
use millpond_sql::{GIVEN, Query, Table};

use super::Bound;
use super::information::INFORMATION_SCHEMA;
use crate::definition::{
    MOST_INLINED, Reference, check_size, named, narrowed, pond_spelling, references, stamps, too_many_views,
};
use crate::error::{Result, fail};
use crate::plan::clock_at;
use crate::pond::Pond;
use crate::run::{AsOf, Engine, Pinned, Pins, Survey};
use crate::storage::{Stamps, StoredView, ViewSource};
use crate::task::recursive;
use crate::telemetry;
use crate::write::columns_of;

enum Scope {
    Catchment(Pins),
    Run(Pond),
}

pub(crate) struct Planner {
    pub(super) engine: Arc<Engine>,
    scope: Scope,
    pub(super) session: SessionState,
    pub(crate) pasts: AsOf,
    pub(super) bound: Arc<Bound>,
    /// The rows of the table [`GIVEN`].
    pub(super) given: Option<RecordBatch>,
    /// How many queries have been planned, and how many views have been begun.
    queries: usize,
    views: usize,
}

/// The stored spelling of the pond that a name outside any run has to begin with.
pub(crate) async fn pond_of(engine: &Engine, written: &Reference) -> Result<String> {
    let Some(pond) = &written.pond else { fail!(Plan, "name the pond of the table {written}, as in pond.{written}") };
    Ok(pond_spelling(pond, &engine.catalog.ponds_for(pond).await?))
}

/// `name` is only for show.
pub(super) fn scan(name: String, rows: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(rows), None)?.build()?)
}

pub(super) fn scan_of(rows: RecordBatch) -> Result<LogicalPlan> {
    scan("rows".to_owned(), Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

impl Planner {
    fn new(engine: &Arc<Engine>, scope: Scope, session: SessionState) -> Self {
        let (pasts, bound) = Default::default();
        Self { engine: engine.clone(), scope, session, pasts, bound, given: None, queries: 0, views: 0 }
    }

    pub(crate) fn outside(engine: &Arc<Engine>, pins: Pins) -> Self {
        Self::at(engine, pins, (engine.clock)())
    }

    pub(crate) fn at(engine: &Arc<Engine>, pins: Pins, now: DateTime<Utc>) -> Self {
        Self::new(engine, Scope::Catchment(pins), clock_at(&engine.session, now))
    }

    pub(crate) fn with(mut self, bound: &Arc<Bound>) -> Self {
        for function in &bound.functions {
            self.session.register_udf(function.clone()).ok();
        }
        Self { bound: bound.clone(), ..self }
    }

    pub(crate) fn within(pond: &Pond) -> Self {
        Self::new(&pond.run.engine, Scope::Run(pond.clone()), pond.run.session()).with(&pond.bound)
    }

    pub(crate) fn into_frame(self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.session, plan)
    }

    #[tracing::instrument(name = "query", skip_all)]
    pub(crate) async fn frame(mut self, query: &Query) -> Result<DataFrame> {
        if let Scope::Run(pond) = &self.scope {
            drop(pond.run.staged()?);
        }
        let plan = self.plan(query, &[], None).await?;
        telemetry::planned_query();
        self.pasts.check_used().map(|()| self.into_frame(plan))
    }

    /// The rows of a view of either kind, from its query. `home` is what the reader calls its pond.
    pub(crate) fn view<'a>(&'a mut self, view: &'a StoredView, home: Option<&'a str>) -> BoxFuture<'a, Result<LogicalPlan>> {
        recursive(async move {
            self.views += 1;
            if self.views > MOST_INLINED {
                return Err(too_many_views());
            }
            named(self.plan(&Query::parse(&self.session, &view.sql, &[])?, &view.reads, home).await?, &view.columns)
        })
    }

    /// The columns of a table or a view, with `Null` for no type yet.
    pub(crate) async fn columns(&mut self, reference: &Reference) -> Result<SchemaRef> {
        let pinned = self.pin(reference).await?;
        match pinned.plain_view(&reference.table) {
            Some(view) => Ok(self.view(view, reference.pond.as_deref()).await?.schema().inner().clone()),
            None => Ok(columns_of(&pinned.table(&reference.table)?.layout)),
        }
    }

    /// A view's `reads` say what the query's names mean.
    pub(super) async fn plan(&mut self, query: &Query, reads: &[ViewSource], home: Option<&str>) -> Result<LogicalPlan> {
        let (stamps, mut tables, views) = (stamps(query), Vec::new(), self.views);
        for (at, written) in references(query).into_iter().enumerate() {
            tables.push(match reads.get(at) {
                Some(source) => narrowed(self.source(source, home, stamps).await?, &source.columns)?,
                None if let Some(rows) = self.given.clone().filter(|_| written.table == GIVEN) => {
                    Table { plan: scan_of(rows)?, key: None }
                }
                None if let Some(rows) = self.bound.table(&written) => Table { plan: scan(written.table, rows)?, key: None },
                None if let Some(source) = self.bound.outside(&written)? => self.source(&source, None, stamps).await?,
                None if self.is_information(&written).await? => {
                    Table { plan: scan_of(self.information(&written.table).await?)?, key: None }
                }
                None => {
                    let reference = self.meant_by(written).await?;
                    self.table(&reference, stamps).await?
                }
            });
        }
        self.queries += 1;
        let plan = query.plan(&self.session, &tables, self.queries - 1)?;
        if self.views > views { check_size(&plan).map(|()| plan) } else { Ok(plan) }
    }

    /// A pond may have that name too.
    async fn is_information(&self, written: &Reference) -> Result<bool> {
        let Some(pond) = written.pond.as_ref().filter(|pond| pond.eq_ignore_ascii_case(INFORMATION_SCHEMA)) else {
            return Ok(false);
        };
        Ok(!self.engine.catalog.ponds().await?.iter().any(|own| own.eq_ignore_ascii_case(pond)))
    }

    /// The pond in which a table is, or is to be made.
    pub(crate) async fn home_of(&self, written: impl Into<Reference>) -> Result<String> {
        let mut written = written.into();
        let (mut found, is_bare) = (None, written.pond.is_none());
        match &self.scope {
            Scope::Run(pond) => found = pond.on_search_path(&written).await?.and_then(|found| found.pond),
            Scope::Catchment(pins) => {
                for pond in self.bound.search_path.iter().filter(|_| is_bare) {
                    let pond = pond_spelling(pond, &self.engine.catalog.ponds_for(pond).await?);
                    let pinned = pins.pond(&pond).await?;
                    if pinned.has(Reference { pond: None, table: pinned.spelling(&written.table) }.owner()) {
                        return Ok(pond);
                    }
                }
            }
        }
        written.pond = written.pond.or(found).or_else(|| self.bound.search_path.first().cloned());
        pond_of(&self.engine, &written).await
    }

    /// The stored spelling of a name in SQL.
    pub(super) async fn meant_by(&mut self, written: Reference) -> Result<Reference> {
        let mut reference = match &self.scope {
            Scope::Catchment(_) => Reference { pond: Some(self.home_of(written.clone()).await?), ..written },
            Scope::Run(pond) => pond.meant_by(written).await?,
        };
        reference.table = self.pin(&reference).await?.spelling(&reference.table);
        Ok(reference)
    }

    pub(super) async fn pin(&mut self, reference: &Reference) -> Result<Pinned> {
        match &self.scope {
            Scope::Catchment(pins) => {
                let name = reference.pond.as_deref().unwrap_or_default();
                match Box::pin(pins.outside.pin(&self.engine.storage, name, reference.owner())).await? {
                    Some(outside) => Ok(outside),
                    None => self.pasts.rewind(name, pins.pond(name).await?).await,
                }
            }
            Scope::Run(pond) => {
                let name = reference.pond.as_deref().unwrap_or(pond.name());
                let pinned = self.pasts.rewind(name, pond.run.pond_of(reference).await?).await?;
                pond.run.check_visible(&pinned, reference).map(|()| pinned)
            }
        }
    }

    /// One of the tables that a view reads.
    pub(super) async fn source(&mut self, source: &ViewSource, home: Option<&str>, stamps: Stamps) -> Result<Table> {
        let outside = match &self.scope {
            Scope::Catchment(pins) => &pins.outside,
            Scope::Run(pond) => pond.run.outside(),
        };
        self.engine.mount_all(outside, std::slice::from_ref(source))?;
        self.table(&source.reference(home), stamps).await
    }

    async fn table(&mut self, reference: &Reference, stamps: Stamps) -> Result<Table> {
        let (pinned, name) = (self.pin(reference).await?, &reference.table);
        if let Some(view) = pinned.plain_view(name) {
            let plan = self.view(view, reference.pond.as_deref()).await;
            return Ok(Table { plan: plan.map_err(|error| error.within(format_args!("the view {reference}")))?, key: None });
        }
        let rows = pinned.rows(&self.engine, name, stamps).await?;
        if let Scope::Run(pond) = &self.scope {
            pond.run.staged()?.consulted.insert(pinned.home.origin(reference.owner()));
        }
        Ok(Table { plan: scan(format!("{}.{name}", pinned.home.name()), rows)?, key: pinned.key(name) })
    }

    /// Every line, with what the run has staged.
    pub(super) async fn survey(&self) -> Result<Survey> {
        let mut survey = Survey::of(&self.engine).await?;
        if let Scope::Run(Pond { run, .. }) = &self.scope {
            run.footprint().add_all();
            survey.set(&run.line, Arc::new(run.staged()?.state.clone()));
        }
        Ok(survey)
    }
}
