//! Takes a table from an earlier dialect of SQL to today's.
//!
//! Nobody can tell whether the rows that an earlier dialect gave are right. So each table is recomputed on its first run under a
//! new one, and its columns may then change their types, whatever its pond's contract says. An append output cannot give up its
//! rows: its states are rebuilt as they would have been at its last run, and it goes on from there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::catalog::TableProvider;
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{type_name, with_ample_stack};
use parking_lot::Mutex;

use super::Run;
use super::maintain::{Goal, Maintenance};
use crate::definition::{Definition, Reference};
use crate::error::Result;
use crate::plan::{Recompute, States, Tree};
use crate::storage::{Changes, Cursor, DIALECT, Io, Origin, Shape, Streamed, Table, conform, one_batch, position_of};
use crate::zset::{KeySet, batch, take_rows};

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
        let (io, run, states) = (&self.writing.io, &self.writing.run, Arc::<Mutex<States>>::default());
        if tree.states().next().is_some() {
            let mut inputs = BTreeMap::new();
            for change in changes {
                inputs.insert(inputs.len(), rows_before(io, change).await?);
            }
            let recompute = Recompute {
                session: &run.engine.session,
                io,
                inputs: &inputs,
                tree: Some(tree),
                folder: &run.line.folder,
                states: states.clone(),
            };
            recompute.run(&goal.compiled.plan).await?.try_for_each(async |_| Ok(())).await?;
        }
        Ok(std::mem::take(&mut *states.lock()))
    }
}

/// A table's rows without those that a change has added, and with those that it has taken away.
async fn rows_before(io: &Io, changes: &Changes) -> Result<Arc<dyn TableProvider>> {
    let (table, columns, io) = (changes.table.clone(), changes.table.layout.visible_columns(), io.clone());
    let change = changes.read(&io, &columns).await?;
    let (added, removed) = (change.expand(1)?, change.expand(-1)?);
    let (keys, numbers) = KeySet::group(added.columns(), added.num_rows())?;
    let (keys, mut copies) = (Arc::new(keys), vec![0usize; numbers.len()]);
    numbers.iter().for_each(|&key| copies[key as usize] += 1);
    let open = move || {
        let (keys, mut left, columns) = (keys.clone(), copies.clone(), columns.clone());
        let earlier = io.stream(&table).map(move |rows| {
            let rows = rows?.project(&columns)?;
            let found = keys.find(rows.columns(), rows.num_rows())?;
            let mut is_added = |row: u32| {
                found[row as usize]
                    .is_some_and(|key| left[key as usize].checked_sub(1).map(|rest| left[key as usize] = rest).is_some())
            };
            take_rows(&rows, (0..rows.num_rows() as u32).filter(|&row| !is_added(row)))
        });
        earlier.chain(one_batch(removed.clone())).boxed()
    };
    Streamed::new(changes.table.layout.visible(), open).provider()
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
