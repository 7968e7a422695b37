//! Migrates a view from an earlier dialect of SQL to the current one.
//!
//! Rows that an earlier dialect gave may be wrong. So each view is recomputed on its first run under a later dialect, and its
//! columns may then change type whatever the pond's contract says. An append output cannot give up its rows: its state tables are
//! rebuilt as they would have been at its last run, and it continues from there.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use futures::{StreamExt, TryStreamExt};
use millpond_sql::with_ample_stack;
use parking_lot::Mutex;

use super::{Refresh, Target};
use crate::definition::{Definition, Reference};
use crate::error::Result;
use crate::operators::{StateTables, Tree};
use crate::run::{Retyped, Run};
use crate::storage::{Cursor, DIALECT, Origin, Shape, Table, TableChanges, append_rows, conform};
use crate::zset::batch;

pub(crate) const KEPT_ROWS: &str =
    "it keeps its existing rows, though some SQL now gives different results (see the changelog); rebuild it to recompute them";

/// The upstream views that still hold rows of an earlier dialect, and are yet to be recomputed.
pub(crate) async fn awaited(run: &Run, cursor: Option<&Cursor>, sources: &[(Reference, usize)]) -> Result<BTreeSet<Origin>> {
    let mut awaited = BTreeSet::new();
    for (reference, _) in sources.iter().filter(|_| cursor.is_none_or(|own| own.dialect < DIALECT || !own.awaits.is_empty())) {
        let pond = run.pond_of(reference).await?;
        let cursor = match run.source_of(reference) {
            Some(_) => pond.state.cursors.get(reference.owner()).cloned(),
            None => run.staged()?.state.cursors.get(reference.owner()).cloned(),
        };
        match cursor {
            Some(cursor) if cursor.dialect < DIALECT => awaited.extend([pond.home.origin(reference.owner())]),
            Some(cursor) => awaited.extend(cursor.awaits.iter().cloned()),
            None => {}
        }
    }
    Ok(awaited)
}

impl Refresh {
    /// Whether this run is the first in which the current dialect reaches the view, directly or through an input.
    pub(super) fn meets_new_dialect(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor.dialect < DIALECT || cursor.awaits != self.awaits)
    }

    /// On the run that migrates the view: the columns that its previous definition gives under the current dialect.
    pub(super) fn columns_as_meant(&self, target: &Target) -> Option<Arc<Schema>> {
        let (cursor, run) = (self.cursor.as_ref().filter(|_| self.meets_new_dialect())?, &self.write.run);
        if cursor.fingerprint == target.fingerprint {
            return Some(target.compiled.schema.clone());
        }
        let recipe = self.recipe.as_ref()?;
        let input = |(origin, _): &(Origin, _)| {
            self.inputs
                .iter()
                .find(|input| input.origin() == *origin)
                .map(|input| (input.name.clone(), input.table.layout.clone()))
        };
        let (inputs, definition) =
            (recipe.inputs.iter().map(input).collect::<Option<Vec<_>>>()?, Definition::from_json(recipe.steps.as_ref()?).ok()?);
        let session = &run.engine.session;
        definition.sources(session).ok().filter(|sources| sources.len() == inputs.len())?;
        Some(with_ample_stack(|| definition.compile(session, self.view.appends, &inputs, run.f)).ok()?.schema)
    }

    /// The columns whose types change through the dialect alone.
    pub(crate) fn retyped(&self, target: &Target) -> Vec<Retyped> {
        let (Some(old), Some(meant)) = (&self.write.old, self.columns_as_meant(target)) else { return vec![] };
        let mut retyped = Retyped::between(&old.layout.visible(), &target.compiled.schema);
        retyped.retain(|change| meant.field_with_name(&change.column).is_ok_and(|field| *field.data_type() == change.to));
        retyped
    }

    /// An append output's existing rows, with the `retyped` columns converted.
    pub(crate) async fn converted(&self, old: &Arc<Table>, target: &Target, retyped: &[Retyped]) -> Result<Arc<Table>> {
        if retyped.is_empty() {
            return Ok(old.clone());
        }
        let field = |field: &FieldRef| match retyped.iter().find(|change| change.column == *field.name()) {
            Some(change) => field.as_ref().clone().with_data_type(change.to.clone()),
            None => field.as_ref().clone(),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(old.schema().fields().iter().map(field))));
        let shape = Shape { schema: schema.clone(), options: target.shape.options.clone(), ..old.layout.shape() };
        let rows = self.write.io.scan(old).map(move |rows| {
            let rows = rows?;
            let columns = rows
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(values, field)| millpond_sql::convert(values, field.data_type()));
            let rows = batch(&schema, columns.collect::<Result<_, _>>()?, rows.num_rows())?;
            conform(&rows, &Vec::from_iter(0..rows.num_columns()), &schema)
        });
        Ok(append_rows(&self.write.io, &self.write.fresh(shape)?, rows.boxed()).await?.table)
    }

    /// The state tables that a recompute would have left before these changes.
    pub(super) async fn states_before(&self, target: &Target, tree: &Tree, changes: &[TableChanges]) -> Result<StateTables> {
        let states = Arc::<Mutex<StateTables>>::default();
        if tree.states().next().is_some() {
            let inputs = changes.iter().map(|change| change.rows_before(&self.write.io)).collect::<Result<_>>()?;
            let rows = self.rows_over(&self.write.run.engine.session, target, inputs, Some(&states)).await?;
            rows.merged().try_for_each(async |_| Ok(())).await?;
        }
        Ok(std::mem::take(&mut *states.lock()))
    }
}
