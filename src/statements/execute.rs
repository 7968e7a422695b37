//! One statement in a run.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use millpond_sql::{Action, Definition, Reading, Statement};

use super::dependents::Dependents;
use super::{Planner, explain, refresh_view, tables, views};
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::pond::{Pond, Sql};
use crate::run::{Attempt, ViewName, WriteReport};
use crate::write::{Planning, alter};
use crate::zset::concat;

/// How far a statement's `CASCADE` may go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Pond,
    /// The statement is its run's only one, and its caller drops any views of other ponds afterwards.
    Catchment,
}

pub(crate) struct Executed {
    pub(crate) report: WriteReport,
    /// The views of other ponds that are yet to be dropped.
    pub(crate) doomed: Vec<ViewName>,
}

/// The table or view that a statement is about.
pub(super) struct Subject {
    pub(super) pond: Pond,
    /// As it is stored, or is to be.
    pub(super) name: String,
    /// As a write takes it.
    pub(super) reference: String,
    pub(super) exists: bool,
}

impl Subject {
    pub(super) async fn new(pond: &Pond, written: Reference) -> Result<Self> {
        let written = pond.on_search_path(&written).await?.unwrap_or(written);
        let (spelt, exists) = pond.spelt(written).await?;
        let reference = spelt.to_string();
        Ok(Self { pond: pond.clone(), name: pond.run.output_name(&reference)?, reference, exists })
    }

    pub(super) fn idle(&self) -> WriteReport {
        WriteReport::idle(&self.name)
    }
}

pub(crate) async fn query(pond: &Pond, sql: Sql) -> Result<DataFrame> {
    let pond = &pond.with(&sql.bound);
    let Statement::Read(reading) = sql.parse(&pond.run.engine)? else {
        fail!(Plan, "only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES");
    };
    let mut planner = Planner::within(pond);
    planner.pasts = sql.pasts;
    match reading {
        Reading::Explain { subject, analyzes } => match *subject {
            Statement::Write(table, action) => {
                planner.lines(&explain::of_write(Subject::new(pond, Reference::from(&table)).await?, action, analyzes).await?)
            }
            subject => planner.read(Reading::Explain { subject: subject.into(), analyzes }).await,
        },
        reading => planner.read(reading).await,
    }
}

/// All the rows of a statement that is executed, and is no query.
pub(crate) async fn collected(frame: DataFrame) -> Result<RecordBatch> {
    let schema = frame.schema().inner().clone();
    let batches = frame.collect().await?;
    concat(&batches.first().map_or(schema, RecordBatch::schema), batches)
}

/// `parsed` is the statement, if the caller has had to parse it.
///
/// Boxed, or else each program that executes a statement would compile all of this once more.
pub(crate) fn execute<'a>(
    pond: &'a Pond,
    sql: &'a Sql,
    parsed: Option<Statement>,
    reach: Reach,
) -> BoxFuture<'a, Result<Executed>> {
    Box::pin(async move {
        let (pond, done) = (&pond.with(&sql.bound), |report| Executed { report, doomed: vec![] });
        let (table, action) = match parsed.map_or_else(|| sql.parse(&pond.run.engine), Ok)? {
            Statement::Write(table, action) => (table, action),
            Statement::Read(Reading::Query(_)) => fail!(Plan, "execute does not take a SELECT; run it with query"),
            Statement::Read(_) => {
                let rows = collected(query(pond, sql.clone()).await?).await?;
                return Ok(done(WriteReport { returned: Some(rows), ..WriteReport::default() }));
            }
        };
        let subject = Subject::new(pond, Reference::from(&table)).await?;
        match action {
            Action::Change(change) => alter(&pond.run, &subject.reference, *change, planning(pond)).await.map(done),
            Action::Refresh => refresh_view(pond, &subject.name).await.map(done),
            Action::Define(definition) => Box::pin(define(subject, definition, reach)).await,
        }
    })
}

pub(super) fn planning(pond: &Pond) -> Planning {
    let pond = pond.clone();
    Arc::new(move |query, given| {
        let mut planner = Planner::within(&pond);
        planner.given = given;
        Box::pin(async move { planner.frame(&query).await })
    })
}

/// It has several steps, so it works on a copy of the run, which is kept only if all of them succeed.
async fn define(subject: Subject, definition: Definition, reach: Reach) -> Result<Executed> {
    let whole = subject.pond.run.clone();
    let place = |error: crate::Error| error.within(format_args!("{}.{}", whole.line.pond, subject.name));
    let _turn = whole.turn_to_write(&subject.name).await.map_err(place)?;
    let attempt = Attempt::begin(&whole, whole.ripple.as_ref())?;
    attempt.run.staged()?.consulted = whole.staged()?.consulted.clone();
    let subject = Subject { pond: subject.pond.in_run(&attempt.run), ..subject };
    let dependents = Dependents::before(&subject, &definition)?;
    let report = match definition {
        Definition::Table { columns, constraints, rows, existing } => {
            tables::create(&subject, columns, constraints, rows, existing).await?
        }
        Definition::View { sql, columns, is_materialized, existing } => {
            views::create(&subject, sql, columns, is_materialized, existing).await?
        }
        Definition::Alter { changes, if_exists, .. } => tables::alter(&subject, changes, if_exists).await?,
        Definition::Drop { kind, if_exists, .. } => tables::drop(&subject, kind, if_exists).await?,
    };
    let doomed = dependents.settle(&subject, reach).await?;
    whole.staged()?.check_unread(&subject.name).map_err(|error| error.within(&subject.reference))?;
    attempt.keep().map(|()| Executed { report, doomed })
}
