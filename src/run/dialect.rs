//! Takes a table from an earlier dialect of SQL to today's.
//!
//! Nobody can tell whether the rows that an earlier dialect gave are right. So each table is recomputed on its first run under a
//! new one, and its columns may then change their types, whatever its pond's contract says. An append output cannot give up its
//! rows: its states are rebuilt as they would have been at its last run, and it goes on from there.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{type_name, with_ample_stack};
use parking_lot::Mutex;

use super::Run;
use super::maintain::{Goal, Maintenance};
use crate::definition::{Definition, Reference};
use crate::error::Result;
use crate::plan::{States, Tree};
use crate::storage::{Changes, Cursor, DIALECT, Origin, Shape, Table, conform, position_of};
use crate::zset::batch;

pub(super) const KEPT_ROWS: &str = "it keeps its rows so far, though SQL now gives other answers to some queries (see the changelog); rebuild it to work them out again";

impl Run {
    /// The tables of an earlier dialect that lie upstream, and are yet to be recomputed.
    pub(super) async fn awaited(&self, cursor: Option<&Cursor>, sources: &[(Reference, usize)]) -> Result<BTreeSet<Origin>> {
        let mut awaited = BTreeSet::new();
        for (reference, _) in sources.iter().filter(|_| cursor.is_none_or(|own| own.dialect < DIALECT || !own.awaits.is_empty()))
        {
            let pond = self.pond_of(reference).await?;
            let cursor = match self.source_of(reference) {
                Some(_) => pond.state.cursors.get(reference.owner()).cloned(),
                None => self.staged()?.state.cursors.get(reference.owner()).cloned(),
            };
            match cursor {
                Some(cursor) if cursor.dialect < DIALECT => awaited.extend([pond.home.origin(reference.owner())]),
                Some(cursor) => awaited.extend(cursor.awaits.iter().cloned()),
                None => {}
            }
        }
        Ok(awaited)
    }
}

impl Maintenance {
    /// Whether this run is the first to see today's dialect, in its own definition or through an input.
    pub(super) fn meets_new_dialect(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor.dialect < DIALECT || cursor.awaits != self.awaits)
    }

    /// The columns that the stored table's own definition has under today's dialect, if this run meets that.
    pub(super) fn columns_as_meant(&self, goal: &Goal) -> Option<Arc<Schema>> {
        let (cursor, run) = (self.cursor.as_ref().filter(|_| self.meets_new_dialect())?, &self.writing.run);
        if cursor.fingerprint == goal.fingerprint {
            return Some(goal.compiled.schema.clone());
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
        Some(with_ample_stack(|| definition.compile(session, self.terminal.append.is_some(), &inputs, run.f)).ok()?.schema)
    }

    /// The columns whose types change through the dialect alone.
    pub(super) fn retyped(&self, goal: &Goal) -> Vec<Retyped> {
        let (Some(old), Some(meant)) = (&self.writing.old, self.columns_as_meant(goal)) else { return vec![] };
        let mut retyped = Retyped::between(&old.layout.visible(), &goal.compiled.schema);
        retyped.retain(|change| meant.field_with_name(&change.column).is_ok_and(|field| *field.data_type() == change.to));
        retyped
    }

    /// An append output's rows so far, with those columns in their new types.
    pub(super) async fn converted(&self, old: &Arc<Table>, goal: &Goal, retyped: &[Retyped]) -> Result<Arc<Table>> {
        if retyped.is_empty() {
            return Ok(old.clone());
        }
        let field = |field: &FieldRef| match retyped.iter().find(|change| change.column == *field.name()) {
            Some(change) => field.as_ref().clone().with_data_type(change.to.clone()),
            None => field.as_ref().clone(),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(old.schema().fields().iter().map(field))));
        let shape = Shape { schema: schema.clone(), options: goal.shape.options.clone(), ..old.layout.shape() };
        let rows = self.writing.io.stream(old).map(move |rows| {
            let rows = rows?;
            let columns = rows
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(values, field)| millpond_sql::convert(values, field.data_type()));
            let rows = batch(&schema, columns.collect::<Result<_, _>>()?, rows.num_rows())?;
            conform(&rows, &Vec::from_iter(0..rows.num_columns()), &schema)
        });
        Ok(self.writing.io.append(&self.writing.fresh(shape)?, rows.boxed()).await?.table)
    }

    /// The states that a recompute would have left before these changes.
    pub(super) async fn states_before(&self, goal: &Goal, tree: &Tree, changes: &[Changes]) -> Result<States> {
        let states = Arc::<Mutex<States>>::default();
        if tree.states().next().is_some() {
            let inputs = changes.iter().map(|change| change.rows_before(&self.writing.io)).collect::<Result<_>>()?;
            let rows = self.rows_over(&self.writing.run.engine.session, goal, inputs, Some(&states)).await?;
            rows.try_for_each(async |_| Ok(())).await?;
        }
        Ok(std::mem::take(&mut *states.lock()))
    }
}

/// A column that has another type than it had.
pub(super) struct Retyped {
    pub(super) column: String,
    pub(super) from: DataType,
    pub(super) to: DataType,
}

impl Retyped {
    pub(super) fn between(old: &Schema, new: &Schema) -> Vec<Self> {
        let change = |field: &FieldRef| {
            let to = new.field(position_of(new, field.name())?).data_type();
            (to != field.data_type()).then(|| Self {
                column: field.name().clone(),
                from: field.data_type().clone(),
                to: to.clone(),
            })
        };
        old.fields().iter().filter_map(change).collect()
    }

    pub(super) fn warning(&self) -> String {
        format!(
            "the column {} has gone from {} to {}, as SQL's rules now have it",
            self.column,
            type_name(&self.from),
            type_name(&self.to)
        )
    }
}
