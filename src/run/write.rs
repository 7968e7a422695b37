//! The writes that are given their rows: which schema and key each ends up with, and what it asks of storage.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};

use super::key::{self, Key, KeyChoice};
use super::rows::matched;
use super::writing::{Writing, with_stamp};
use super::{Choices, Rows, Run, WriteReport};
use crate::error::{Result, fail};
use crate::plan::is_lossless;
use crate::storage::{Batches, Edited, Io, Kind, Retractions, Shape, Table, Unmatched, position_of, stored_schema};
use crate::zset::{WEIGHT, ZSet};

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
    pub(crate) fail_on_conflict: bool,
}

impl Run {
    #[tracing::instrument(skip_all, fields(table = request.table))]
    pub(crate) async fn write(self: &Arc<Self>, request: Request) -> Result<WriteReport> {
        self.edit(&request.table.clone(), |writing| async move { writing.write(request).await }).await
    }

    /// Stages what `write` makes of one of the pond's tables.
    pub(super) async fn edit<F>(self: &Arc<Self>, table: &str, write: impl FnOnce(Writing) -> F) -> Result<WriteReport>
    where
        F: Future<Output = Result<Edited>> + Send + 'static,
    {
        let report = self.edit_own(&self.output_name(table)?, write).await?;
        if report.is_change {
            let mut staged = self.staged()?;
            let origins = staged.consulted.clone();
            staged.trace(self.line.origin(&report.table), origins);
        }
        Ok(report)
    }

    /// As [`edit`](Self::edit), by the name that the table is stored under.
    pub(super) async fn edit_own<F>(self: &Arc<Self>, name: &str, write: impl FnOnce(Writing) -> F) -> Result<WriteReport>
    where
        F: Future<Output = Result<Edited>> + Send + 'static,
    {
        let started = Instant::now();
        let written = async {
            let _turn = self.turn_to_write(name).await?;
            let writing = Writing::new(self, name)?;
            let (old, io) = (writing.old.clone(), writing.io.clone());
            let edited = self.engine.workers.run(write(writing)).await?;
            self.staged()?.put(edited.table.clone(), WriteReport::new(name, old.as_deref(), &edited, &io, started))
        };
        written.await.map_err(|error| error.within(format_args!("{}.{name}", self.line.pond)))
    }
}

impl Writing {
    async fn write(&self, request: Request) -> Result<Edited> {
        let Request { mode, rows, choices, fail_on_conflict, .. } = request;
        if let Some(old) = self.old.as_ref().filter(|old| mode != Mode::Overwrite && old.layout.kind != mode.kind()) {
            fail!(Plan, "its kind is {}, not {}; only overwriting it changes that", old.layout.kind.name(), mode.kind().name());
        }
        let (incoming, batches) = rows.open().await?;
        let (kind, schema) = (mode.kind(), self.schema(mode, &incoming)?);
        let (key, options) = (self.key(mode, &choices.key, &schema)?, choices.options(self.old.as_deref(), kind, &schema)?);
        let stored = if kind == Kind::Append { with_stamp(&schema) } else { schema.clone() };
        let shape = Shape { kind, key: key.clone(), schema: stored, options: options.clone() };
        let edited = match mode {
            Mode::ZSet => {
                let change = weighted(&self.io, incoming, batches, &schema).await?;
                self.io.apply(&self.old_or_new(shape)?, &change, Retractions::Claimed).await?
            }
            Mode::Overwrite => {
                let batches = matched(incoming, batches, schema)?;
                self.in_place_of_old(self.add(&self.fresh(shape)?, batches, fail_on_conflict).await?).await?
            }
            Mode::Append => {
                let (batches, table) = (matched(incoming, batches, schema)?, self.old_or_new(shape)?);
                self.add(&table, self.stamped(&table, batches), fail_on_conflict).await?
            }
            Mode::Upsert if key.is_none() => fail!(Plan, "an upsert needs a key, and the table has none"),
            Mode::Upsert => {
                self.io.reconcile(&*self.old_or_new(shape)?, key, matched(incoming, batches, schema)?, Unmatched::Kept).await?
            }
            Mode::Merge => self.merge(shape, matched(incoming, batches, schema)?).await?,
        };
        self.finish(edited, &options).await
    }

    pub(super) async fn add(&self, table: &Arc<Table>, batches: Batches, fail_on_conflict: bool) -> Result<Edited> {
        match table.layout.key.as_ref().filter(|_| fail_on_conflict) {
            Some(key) => self.io.append_unique(table, key, batches).await,
            None => self.io.append(table, batches).await,
        }
    }

    fn old_or_new(&self, shape: Shape) -> Result<Arc<Table>> {
        self.old.clone().map_or_else(|| self.fresh(shape), Ok)
    }

    /// The columns that the table will have, without system columns.
    fn schema(&self, mode: Mode, incoming: &Schema) -> Result<SchemaRef> {
        let fields = incoming.fields().iter().filter(|field| mode != Mode::ZSet || field.name() != WEIGHT);
        let mut fields: Vec<Field> = fields.map(|field| (**field).clone()).collect();
        match (mode, self.old.as_ref().map(|old| old.layout.visible())) {
            (Mode::Append | Mode::Upsert | Mode::ZSet, Some(stored)) => return Ok(stored),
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
        let as_set = |key: &Key| key.as_ref().map(|key| key.iter().copied().collect::<std::collections::BTreeSet<_>>());
        match (stated, key::remembered(old, schema)) {
            (stated, remembered) if mode == Mode::Overwrite => Ok(stated.or(remembered).flatten()),
            (stated, Some(remembered)) if stated.as_ref().is_none_or(|stated| as_set(stated) == as_set(&remembered)) => {
                Ok(remembered)
            }
            _ => fail!(Plan, "it has {}, which only overwriting it changes", key::describe(old)),
        }
    }
}

/// Splits rows into a change's values and its weights.
async fn weighted(io: &Io, incoming: SchemaRef, batches: Batches, schema: &SchemaRef) -> Result<ZSet> {
    if incoming.index_of(WEIGHT).is_err() {
        fail!(Plan, "a Z-set needs its weights in a column called {WEIGHT}");
    }
    let with_weights =
        Arc::new(Schema::new([&schema.fields()[..], &[Arc::new(Field::new(WEIGHT, DataType::Int64, true))]].concat()));
    let mut rows = io.collect(&with_weights, matched(incoming, batches, with_weights.clone())?).await?;
    let weights = rows.remove_column(schema.fields().len());
    if weights.null_count() > 0 {
        fail!(Data, "a weight in {WEIGHT} is NULL");
    }
    Ok(ZSet::new(rows, weights.as_primitive::<Int64Type>().values().iter().copied()))
}
