//! Views that SQL stores: their creation, their refresh and their end.

use std::sync::Arc;

use arrow::datatypes::Schema;
use millpond_sql::{Existing, Query, Relation};

use super::Planner;
use super::execute::Subject;
use super::tables::kind_name;
use crate::builder::{Merge, Trickle};
use crate::definition::{Reference, Start, references, stamps};
use crate::error::{Result, error, fail};
use crate::pond::Pond;
use crate::run::{Run, ViewName, WriteReport};
use crate::storage::{StoredView, ViewSource};
use crate::write::{Dropping, drop_table};

pub(super) async fn create(
    subject: &Subject,
    sql: String,
    columns: Vec<String>,
    is_materialized: bool,
    existing: Existing,
) -> Result<WriteReport> {
    let (Subject { pond, name, reference, .. }, run) = (subject, &subject.pond.run);
    match (subject.kind()?, existing) {
        (Some(_), Existing::Kept) => return Ok(subject.idle()),
        (Some(Relation::Table), _) => fail!(Plan, "{reference} is a table; drop it first, or give the view another name"),
        (Some(kind), Existing::Refused) => {
            return Err(error!(Plan, "the {} {reference} exists; use CREATE OR REPLACE", kind_name(kind)).with_sqlstate("42P07"));
        }
        _ => {}
    }
    let place = |error: crate::Error| error.within(format_args!("{}.{name}", pond.name()));
    let own = &pond.with(&pond.bound.for_a_view());
    let view = Arc::new(declared(own, StoredView { sql, columns, is_materialized, reads: vec![] }).await.map_err(place)?);
    // Its refresh plans it anyway.
    if is_materialized && run.staged()?.state.views.get(name) == Some(&view) {
        return refresh_view(pond, name).await;
    }
    Planner::within(own).view(&view, None).await.and_then(|plan| check_names(plan.schema().as_arrow())).map_err(place)?;
    if subject.kind()? == Some(Relation::MaterializedView) && !is_materialized {
        drop_view(run, name).await?;
    }
    let changed = run.staged()?.state.views.insert(name.clone(), view.clone()) != Some(view);
    let mut survey = Planner::within(pond).survey().await?;
    let own = ViewName { pond: survey.set(&run.line, Arc::new(run.staged()?.state.clone())), table: name.clone() };
    if survey.upstream(&own, |_| true).contains(&own) {
        fail!(Plan, "the view {own} would read itself, directly or through other views");
    } else if is_materialized {
        return refresh_view(pond, name).await;
    }
    let report = WriteReport { changed, ..subject.idle() };
    run.staged()?.writes.push(report.clone());
    Ok(report)
}

/// The view with what each of its names means now.
async fn declared(pond: &Pond, mut view: StoredView) -> Result<StoredView> {
    let mut planner = Planner::within(pond);
    let query = Query::parse(&planner.session, &view.sql, &[])?;
    for written in references(&query) {
        let source = match pond.bound.outside(&written)? {
            Some(source) => source,
            None => {
                let reference = planner.meant_by(written).await?;
                let pond = pond.run.source_of(&reference).map(str::to_owned);
                ViewSource { pond, table: reference.table, columns: vec![], outside: None }
            }
        };
        let rows = planner.source(&source, None, stamps(&query)).await?.plan;
        let columns = rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        view.reads.push(ViewSource { columns, ..source });
    }
    Ok(view)
}

fn check_names(schema: &Schema) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match schema.fields().iter().find(|field| !seen.insert(field.name().to_lowercase())) {
        Some(field) => fail!(Plan, "it has two columns called {}; rename one", field.name()),
        None => Ok(()),
    }
}

/// The terminal that refreshes one of the pond's materialized views.
pub(crate) fn stored_merge(pond: &Pond, name: &str) -> Result<Merge> {
    let state = &pond.run.staged()?.state;
    let text = match state.views.get(name) {
        Some(view) if view.is_materialized => pond.text_of(view, None)?,
        Some(_) => fail!(Plan, "{}.{name} is a view that stores no rows, so it is always fresh", pond.name()),
        None if state.tables.contains_key(name) => fail!(Plan, "{}.{name} is a table, not a materialized view", pond.name()),
        None => fail!(Missing, "the materialized view {}.{name} does not exist", pond.name()),
    };
    let mut merge =
        Trickle::new(pond.clone(), Start::Sql(text)).merge(Reference { pond: None, table: name.to_owned() }.to_string());
    (merge.view.is_stored, merge.view.options.key_is_optional) = (true, Some(true));
    Ok(merge)
}

pub(crate) async fn refresh_view(pond: &Pond, name: &str) -> Result<WriteReport> {
    pond.run.footprint().add(name);
    Ok(stored_merge(pond, name)?.await?.report().clone())
}

/// It does nothing if there is no such view, and takes no heed of those that read it.
pub(crate) async fn drop_view(run: &Run, name: &str) -> Result<WriteReport> {
    run.footprint().add(name);
    let view = run.staged()?.state.views.remove(name);
    if view.as_ref().is_some_and(|view| view.is_materialized) && run.staged()?.state.tables.contains_key(name) {
        return drop_table(run, &Reference { pond: None, table: name.to_owned() }.to_string(), Dropping::ForGood).await;
    }
    let report = WriteReport { changed: view.is_some(), ..WriteReport::idle(name) };
    run.staged()?.writes.push(report.clone());
    Ok(report)
}
