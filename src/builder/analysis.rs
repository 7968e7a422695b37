//! `explain --analyze`: a refresh that is carried out only to be measured.

use super::terminal::explain;
use super::{Merge, Trickle};
use crate::definition::Definition;
use crate::error::{Result, fail};
use crate::pond::Pond;
use crate::statements::stored_merge;
use crate::storage::Kind;
use crate::view::View;

pub(super) async fn analyse(pond: &Pond, mut view: View) -> Result<String> {
    pond.noting(view.check_options())?;
    let (text, sources) = (explain(pond, &view).await?, pond.sources(&mut view.definition).await?);
    let rehearsal = pond.run.rehearsal()?;
    let report = Box::pin(view.maintain(&rehearsal, sources)).await;
    rehearsal.close().await;
    Ok(format!("{text}\n{}", pond.noting(report)?.analysis()))
}

impl Pond {
    /// As [`Merge::explain_analyze`], for the next refresh of one of the pond's views, given by its name or by its SQL. For a query
    /// that is no view's, it measures a first build.
    ///
    /// # Errors
    ///
    /// As for a [`Merge`]. Also `plan` for a view whose steps are not stored, since they hold a closure.
    pub async fn explain_analyze(&self, view: &str) -> Result<String> {
        let (pond, query) = (self.planning(), self.trickle_sql(view));
        let state = pond.run.staged()?.state.clone();
        if state.views.get(view).is_some_and(|stored| stored.is_materialized) {
            return analyse(&pond, stored_merge(&pond, view)?.view).await;
        }
        let (name, trickle) = match state.recipes.get(view).map(|recipe| &recipe.steps) {
            Some(Some(steps)) => (Some(view), Trickle::of(Some(pond.clone()), Definition::from_json(steps)?)),
            Some(None) => fail!(Plan, "{view} uses a Rust closure, so only the code that defines it can explain it"),
            None => {
                let own = query.compiled().await?.0.fingerprint.clone();
                let same = state.cursors.iter().find(|(_, cursor)| cursor.fingerprint.split(' ').next() == Some(&own));
                (same.map(|(name, _)| name.as_str()), query)
            }
        };
        let unused = (1..).map(|count| "explained".repeat(count)).find(|name| !state.tables.contains_key(name));
        let Merge { mut view, .. } = trickle.merge(name.map(|name| format!("`{name}`")).or(unused).unwrap_or_default());
        if let Some((table, cursor)) = name.and_then(|name| state.tables.get(name).zip(state.cursors.get(name))) {
            view.options.revision = cursor.fingerprint.split_once(' ').map(|(_, revision)| revision.to_owned());
            view.appends = table.layout.kind == Kind::Append;
            (view.options.history, view.options.keep_expired) = (cursor.history.map(|_| true), Some(!cursor.closed.is_empty()));
            view.options.fail_on_conflict = view.appends.then_some(false);
        }
        let sites = pond.sources(&mut view.definition).await?.into_iter().map(|(_, site)| site + 1).max();
        view.shares.resize(sites.unwrap_or(1), None);
        view.options.key_is_optional = Some(true);
        analyse(&pond, view).await
    }
}
