//! `CREATE TABLE`, `ALTER TABLE` and `DROP`.

use millpond_sql::{ColumnDefinition, Constraint, Existing, Query, Relation, TableChange};

use super::execute::Subject;
use super::{Planner, drop_view};
use crate::definition::Reference;
use crate::error::{Result, error, fail};
use crate::run::{WriteReport, find_table};
use crate::write::{Dropping, Reshaping, WriteMode, copy_table, drop_table, reshape};

impl Subject {
    /// What it is, if it exists.
    pub(super) fn kind(&self) -> Result<Option<Relation>> {
        Ok(match self.pond.run.staged()?.state.views.get(&self.name) {
            Some(view) if view.is_materialized => Some(Relation::MaterializedView),
            Some(_) => Some(Relation::View),
            None => self.exists.then_some(Relation::Table),
        })
    }

    /// Refuses a statement that is for another kind.
    pub(super) fn check_kind(&self, stated: Relation) -> Result<()> {
        match self.kind()? {
            Some(own) if own != stated => fail!(Plan, "{} is a {}, not a {}", self.reference, kind_name(own), kind_name(stated)),
            _ => Ok(()),
        }
    }
}

pub(super) fn kind_name(kind: Relation) -> &'static str {
    match kind {
        Relation::Table => "table",
        Relation::View => "view",
        Relation::MaterializedView => "materialized view",
    }
}

pub(super) async fn create(
    subject: &Subject,
    columns: Vec<ColumnDefinition>,
    constraints: Vec<Constraint>,
    rows: Option<Query>,
    existing: Existing,
) -> Result<WriteReport> {
    let Subject { pond, name, reference, exists } = subject;
    match existing {
        Existing::Kept if *exists => return Ok(subject.idle()),
        Existing::Refused if *exists => subject
            .check_kind(Relation::Table)
            .and_then(|()| Err(error!(Plan, "the table {reference} exists; use CREATE OR REPLACE").with_sqlstate("42P07")))?,
        _ => subject.check_kind(Relation::Table)?,
    }
    let Some(rows) = rows else {
        let mut table = Reshaping::new(name, []);
        columns.into_iter().try_for_each(|column| table.add_column(column))?;
        constraints.into_iter().try_for_each(|constraint| table.constrain(constraint))?;
        if *exists {
            drop_table(&pond.run, reference, Dropping::ForGood).await?;
        }
        return reshape(&pond.run, table).await;
    };
    let rows = Planner::within(pond).frame(&rows).await?;
    let mut table = Reshaping::new(name, rows.schema().fields().iter().map(|field| field.name().clone()));
    // The key of a table that is made from a query may hold NULL, as that of any write may.
    let (keys, others): (Vec<_>, _) = constraints.into_iter().partition(|own| matches!(own.rule, millpond_sql::Rule::Key(_)));
    keys.into_iter().try_for_each(|key| table.constrain(key))?;
    table.options.constraints.clear();
    others.into_iter().try_for_each(|constraint| table.constrain(constraint))?;
    let mut request =
        pond.write(if table.key.is_some() { WriteMode::Merge } else { WriteMode::Overwrite }, reference, rows).request;
    let options = &mut request.options;
    (options.keyless, options.pk) = (Some(table.key.is_none()), table.key);
    (options.constraints, options.defaults) = (Some(table.options.constraints), Some(table.options.defaults));
    request.stage(&pond.run).await
}

pub(super) async fn alter(subject: &Subject, changes: Vec<TableChange>, if_exists: bool) -> Result<WriteReport> {
    let (Subject { pond, name, reference, exists }, run) = (subject, &subject.pond.run);
    if if_exists && !exists {
        return Ok(subject.idle());
    }
    subject.check_kind(Relation::Table)?;
    let state = run.staged()?.state.clone();
    if let [TableChange::Rename(to)] = &changes[..] {
        let new = Subject::new(pond, Reference::from(to)).await?;
        // The name that it has may be what the new one means, in another letter case.
        let new_name = if new.name == *name { run.output_name(&Reference::from(to).to_string())? } else { new.name.clone() };
        if new.exists && (new.name != *name || new_name == *name) {
            fail!(Plan, "{reference} cannot be renamed, since {} exists", new.reference);
        }
        drop_table(run, reference, Dropping::ForGood).await?;
        return copy_table(run, (&state, name), &new_name).await;
    }
    let mut table = Reshaping::of(name, &*find_table(pond.name(), &state, name)?);
    let place = |error: crate::Error| error.within(format_args!("{}.{name}", pond.name()));
    changes.into_iter().try_for_each(|change| table.apply(change)).map_err(place)?;
    reshape(run, table).await
}

pub(super) async fn drop(subject: &Subject, kind: Relation, if_exists: bool) -> Result<WriteReport> {
    subject.check_kind(kind)?;
    match kind {
        _ if if_exists && !subject.exists => Ok(subject.idle()),
        Relation::Table => drop_table(&subject.pond.run, &subject.reference, Dropping::ForGood).await,
        _ if !subject.exists => fail!(Missing, "the view {} does not exist", subject.reference),
        _ => drop_view(&subject.pond.run, &subject.name).await,
    }
}
