//! The writes that are given their rows: which schema and key each ends up with, and what it asks of storage.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Field, Int64Type, Schema, SchemaRef};
use futures::StreamExt;

use super::events::deleted_keys;
use super::key::{self, Key, KeyChoice};
use super::rows::matched;
use super::writing::{Outcome, Writing};
use super::{Choices, Destination, Rows, Run, WriteReport};
use crate::definition::Expression;
use crate::error::{Result, fail};
use crate::storage::{
    Batches, Edited, Io, Kind, Retractions, Shape, Table, Unmatched, is_lossless, position_of, stored_schema, with_stamp,
};
use crate::zset::{WEIGHT, ZSet, show_row, with_weight};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Overwrite,
    Append,
    Merge,
    Upsert,
    ZSet,
}

impl Mode {
    fn kind(self) -> Kind {
        match self {
            Self::Overwrite => Kind::Overwrite,
            Self::Append => Kind::Append,
            Self::Merge | Self::Upsert | Self::ZSet => Kind::Merge,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) table: String,
    pub(crate) mode: Mode,
    pub(crate) rows: Rows,
    pub(crate) choices: Choices,
    pub(crate) handling: Handling,
}

/// The options that hold for one write only.
#[derive(Debug, Default)]
pub(crate) struct Handling {
    pub(crate) allows_conflicts: bool,
    pub(crate) adds_columns: bool,
    pub(crate) within: Option<Expression>,
}

impl Request {
    fn check(&self) -> Result<()> {
        let Self { mode, choices, handling, .. } = self;
        if *mode != Mode::Upsert && (choices.latest_by.is_some() || choices.delete_when.is_some()) {
            fail!(Plan, "only an upsert takes latest_by and delete_when");
        }
        if *mode != Mode::Merge && handling.within.is_some() {
            fail!(Plan, "only a merge of the table takes within");
        }
        Ok(())
    }

    /// Whether the rows say what the table's columns are.
    fn states_schema(&self) -> bool {
        self.mode == Mode::Overwrite || (self.mode == Mode::Merge && self.handling.within.is_none())
    }
}

impl Run {
    #[tracing::instrument(skip_all, fields(table = request.table))]
    pub(crate) async fn write(self: &Arc<Self>, request: Request) -> Result<WriteReport> {
        self.edit(&request.table.clone(), |writing| async move { writing.write(request).await }).await
    }

    /// Stages what `write` makes of one of the pond's tables.
    pub(super) async fn edit<F, T>(self: &Arc<Self>, table: &str, write: impl FnOnce(Writing) -> F) -> Result<WriteReport>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Into<Outcome> + Send + 'static,
    {
        let report = self.edit_own(&self.output_name(table)?, write).await?;
        if report.changed {
            let mut staged = self.staged()?;
            let origins = staged.consulted.clone();
            staged.trace(self.line.origin(&report.table), origins);
        }
        Ok(report)
    }

    /// As [`edit`](Self::edit), by the name that the table is stored under.
    pub(super) async fn edit_own<F, T>(self: &Arc<Self>, name: &str, write: impl FnOnce(Writing) -> F) -> Result<WriteReport>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Into<Outcome> + Send + 'static,
    {
        let started = Instant::now();
        let written = async {
            let _turn = self.turn_to_write(name).await?;
            let writing = Writing::new(self, name)?;
            let (old, io) = (writing.old.clone(), writing.io.clone());
            let Outcome { edited, deleted } = self.engine.workers.run(write(writing)).await?.into();
            let mut staged = self.staged()?;
            let report = staged.put(edited.table.clone(), WriteReport::new(name, old.as_deref(), &edited, &io, started))?;
            match deleted {
                Some(deleted) if deleted.rows() > 0 => drop(staged.state.tables.insert(deleted_keys(name), deleted)),
                Some(_) => drop(staged.state.tables.remove(&deleted_keys(name))),
                None => {}
            }
            Ok(report)
        };
        written.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }
}

impl Writing {
    async fn write(&self, request: Request) -> Result<Outcome> {
        request.check()?;
        let (states_schema, Request { mode, rows, choices, handling, .. }) = (request.states_schema(), request);
        if let Some(old) = self.old.as_ref().filter(|old| mode != Mode::Overwrite && old.layout.kind != mode.kind()) {
            fail!(Plan, "its kind is {}, not {}; only overwriting it changes that", old.layout.kind.name(), mode.kind().name());
        }
        let stored = self.old.as_ref().map(|old| old.layout.visible());
        let dated_by = |old: &Table| old.layout.options.latest_by.clone().into_iter().filter(|_| mode == Mode::Upsert);
        let needed = self.old.iter().flat_map(|old| old.layout.key_names().into_iter().flatten().chain(dated_by(old))).collect();
        let destination =
            Destination { stored, needed, is_replaced: mode == Mode::Overwrite, adds_columns: handling.adds_columns };
        let (incoming, batches) = rows.open(destination).await?;
        let (kind, schema) = (mode.kind(), self.schema(mode, states_schema, handling.adds_columns, &incoming)?);
        let (key, options) = (self.key(mode, &choices.key, &schema)?, choices.options(self.old.as_deref(), kind, &schema)?);
        let stored = if kind == Kind::Append { with_stamp(&schema) } else { schema.clone() };
        let shape = Shape { kind, key: key.clone(), schema: stored, options: options.clone() };

        let (columns, dated_by) = (0..schema.fields().len(), key::positions("latest_by", &options.latest_by, &schema)?);
        let is_needed = |column: &usize| key.iter().flatten().chain(&dated_by).any(|needed| needed == column);
        let optional = Vec::from_iter(columns.filter(|column| handling.adds_columns && !is_needed(column)));
        if mode == Mode::ZSet {
            let change = weighted(&self.io, incoming, batches, &schema, optional).await?;
            let edited = self.io.apply(&self.old_or_new(shape)?, &change, Retractions::Claimed).await?;
            return self.finish(edited, &options).await.map(Outcome::from);
        }
        let (rows, checks_keys) = (matched(incoming, batches, schema, optional)?, !handling.allows_conflicts);
        let Outcome { edited, deleted } = match (mode, &handling.within) {
            (Mode::Overwrite, _) => self.in_place_of_old(self.add(&self.fresh(shape)?, rows, checks_keys).await?).await?.into(),
            (Mode::Append, _) => {
                let table = self.old_or_new(shape)?;
                self.add(&table, self.stamped(&table, rows), checks_keys).await?.into()
            }
            (Mode::Merge, None) => self.merge(shape, rows).await?.into(),
            (Mode::Merge, Some(within)) => self.merge_within(&self.old_or_new(shape)?, within, rows).await?.into(),
            _ if key.is_none() => fail!(Plan, "an upsert needs a key, and the table has none"),
            _ if dated_by.is_empty() && options.delete_when.is_none() => {
                self.io.reconcile(&*self.old_or_new(shape)?, key, rows, Unmatched::Kept).await?.into()
            }
            _ => self.apply_events(&self.old_or_new(shape)?, &options, &choices, rows).await?,
        };
        Ok(Outcome { edited: self.finish(edited, &options).await?, deleted })
    }

    /// Makes the rows all of those in a merge table of which a predicate is true.
    async fn merge_within(&self, table: &Arc<Table>, within: &Expression, rows: Batches) -> Result<Edited> {
        let predicate = self.predicate(table, within).map_err(|error| error.within("within"))?;
        let stated = self.io.places_of(table, self.matching(table, within).await?).await?;
        let columns = table.layout.columns();
        let check = move |rows: RecordBatch| match predicate.tree.holds(&rows)?.iter().position(|holds| !holds) {
            Some(row) => fail!(Data, "the row {} is not within the rows that are stated", show_row(&rows, &columns, row)),
            None => Ok(rows),
        };
        let rows = rows.map(move |rows| check(rows?)).boxed();
        self.io.reconcile(table, table.layout.key.clone(), rows, Unmatched::RemovedAmong(stated)).await
    }

    pub(super) async fn add(&self, table: &Arc<Table>, batches: Batches, fail_on_conflict: bool) -> Result<Edited> {
        match table.layout.key.as_ref().filter(|_| fail_on_conflict) {
            Some(key) => self.io.append_unique(table, key, batches).await,
            None => self.io.append(table, batches).await,
        }
    }

    /// The shape may have columns that the old table lacks.
    fn old_or_new(&self, shape: Shape) -> Result<Arc<Table>> {
        match &self.old {
            Some(old) if *old.schema() == shape.schema => Ok(old.clone()),
            Some(old) => Ok(Arc::new(old.widened(shape.schema, &self.io))),
            None => self.fresh(shape),
        }
    }

    /// The columns that the table will have, without system columns.
    fn schema(&self, mode: Mode, is_stated: bool, adds_columns: bool, incoming: &Schema) -> Result<SchemaRef> {
        let fields = incoming.fields().iter().filter(|field| mode != Mode::ZSet || field.name() != WEIGHT);
        let mut fields: Vec<Field> = fields.map(|field| (**field).clone()).collect();
        match (mode, self.old.as_ref().map(|old| old.layout.visible())) {
            (_, Some(stored)) if !is_stated => {
                fields.retain(|field| position_of(&stored, field.name()).is_none());
                match fields.first() {
                    None => return Ok(stored),
                    Some(new) if !adds_columns => {
                        fail!(Plan, "the table has no column {}; --add-columns, or add_columns in Rust, adds it", new.name())
                    }
                    Some(_) => drop(fields.splice(..0, stored.fields().iter().map(|field| (**field).clone()))),
                }
            }
            // A rewrite is costly, so a column stays as it is stored whenever that can hold the incoming type.
            (Mode::Merge, Some(stored)) => {
                for field in &mut fields {
                    let Some(old) = position_of(&stored, field.name()).map(|column| stored.field(column)) else { continue };
                    let fits = |own: SchemaRef| is_lossless(own.field(0).data_type(), old.data_type());
                    let fits = field.data_type().is_null() || stored_schema(&Schema::new(vec![field.clone()])).is_ok_and(fits);
                    *field = if fits { old.clone() } else { field.clone().with_name(old.name()) };
                }
                if fields.iter().all(|field| stored.index_of(field.name()).is_ok()) {
                    fields.sort_by_key(|field| stored.index_of(field.name()).ok());
                }
            }
            _ => {}
        }
        stored_schema(&Schema::new(fields))
    }

    fn key(&self, mode: Mode, choice: &KeyChoice, schema: &Schema) -> Result<Key> {
        let stated = choice.stated(schema)?;
        let Some(old) = self.old.as_ref().map(|old| &old.layout).filter(|old| old.kind == mode.kind()) else {
            return stated.or((mode.kind() != Kind::Merge).then_some(None)).ok_or_else(key::needed);
        };
        match (stated, key::remembered(old, schema)) {
            (stated, remembered) if mode == Mode::Overwrite => Ok(stated.or(remembered).flatten()),
            (stated, Some(remembered)) if stated.as_ref().is_none_or(|stated| key::is_same(stated, &remembered)) => {
                Ok(remembered)
            }
            _ => fail!(Plan, "it has {}, which only overwriting it changes", key::describe(old)),
        }
    }
}

/// Splits rows into a change's values and its weights.
async fn weighted(io: &Io, incoming: SchemaRef, batches: Batches, schema: &SchemaRef, optional: Vec<usize>) -> Result<ZSet> {
    if incoming.index_of(WEIGHT).is_err() {
        fail!(Plan, "a Z-set needs its weights in a column called {WEIGHT}");
    }
    let with_weights = with_weight(schema);
    let mut rows = io.collect(&with_weights, matched(incoming, batches, with_weights.clone(), optional)?).await?;
    let weights = rows.remove_column(schema.fields().len());
    if weights.null_count() > 0 {
        fail!(Data, "a weight in {WEIGHT} is NULL");
    }
    Ok(ZSet::new(rows, weights.as_primitive::<Int64Type>().values().iter().copied()))
}
