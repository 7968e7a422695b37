//! The writes that are given their rows: which schema and key each ends up with, and what it asks of storage.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use super::companions::Companion;
use super::growth::columns_of;
use super::incoming::Matching;
use super::key::{self, Key, KeyChoice};
use super::writing::{Outcome, Writing};
use super::{Choices, Destination, Rows, Run, Warnings, WriteReport};
use crate::definition::Expression;
use crate::error::{Result, fail};
use crate::storage::{Batches, Edited, Kind, Options, Retractions, Shape, Table, Unmatched, has_clock, with_stamp};
use crate::zset::{WEIGHT, ZSet, show_row, with_weight};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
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
    pub(crate) warnings: Warnings,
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
            let Outcome { edited, companions, warnings } = self.engine.workers.run(write(writing)).await?.into();
            let (mut staged, mut report) = (self.staged()?, WriteReport::new(name, old.as_deref(), &edited, &io, started));
            warnings.into_iter().for_each(|warning| report.warn(warning));
            let report = staged.put(edited.table, report)?;
            for (companion, table) in companions {
                staged.state.tables.remove(&companion.of(name));
                staged.state.tables.extend(table.filter(|table| table.rows() > 0).map(|table| (companion.of(name), table)));
            }
            Ok(report)
        };
        written.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }
}

impl Writing {
    async fn write(&self, request: Request) -> Result<Outcome> {
        request.check()?;
        let (destination, Request { mode, rows, choices, handling, .. }) = (self.destination(&request)?, request);
        let (incoming, batches) = rows.open(destination.clone(), &self.io).await?;
        if let Some(old) = self.old.as_ref().filter(|_| incoming.files.as_ref().is_some_and(|files| files.num_rows() == 0)) {
            return Ok(Outcome { warnings: handling.warnings.all(), ..Edited::unchanged(old).into() });
        }
        let (kind, columns) = (mode.kind(), destination.columns(&incoming)?);
        let schema = columns.schema.clone();
        let choices = if incoming.files.is_some() { choices.spelt_as(&schema) } else { choices };
        let (key, options) = (self.key(mode, &choices.key, &schema)?, choices.options(self.old.as_deref(), kind, &schema)?);
        let stored = if kind == Kind::Append { with_stamp(&schema) } else { schema.clone() };
        let shape = Shape { kind, key: key.clone(), schema: stored, options: options.clone() };

        let dated_by = key::positions("latest_by", &options.latest_by, &schema)?;
        let is_needed = |column: &usize| key.iter().flatten().chain(&dated_by).any(|needed| needed == column);
        if mode == Mode::ZSet && incoming.schema.index_of(WEIGHT).is_err() {
            fail!(Plan, "a Z-set needs its weights in a column called {WEIGHT}");
        }
        let matching = Matching {
            key: key.clone().unwrap_or_default(),
            stored: if mode == Mode::ZSet { with_weight(&schema) } else { schema.clone() },
            optional: (0..schema.fields().len()).filter(|column| handling.adds_columns && !is_needed(column)).collect(),
            timed: dated_by
                .iter()
                .copied()
                .filter(|&at| mode == Mode::Upsert && has_clock(schema.field(at).data_type()))
                .collect(),
        };
        let (matched, checks_keys) = (matching.schema(), !handling.allows_conflicts);
        let rows_of = |batches| {
            matching.clone().apply(incoming.schema.clone(), batches).map(|rows| rows.inspect_ok(columns.watcher()).boxed())
        };
        let (rows, later) = (rows_of(batches)?, incoming.later.into_iter().map(rows_of).collect::<Result<Vec<_>>>()?);
        let Outcome { edited, mut companions, .. } = match (mode, &handling.within) {
            (Mode::Overwrite, _) => self.in_place_of_old(self.add(&self.fresh(shape)?, rows, checks_keys).await?).await?.into(),
            (Mode::Merge, None) => self.merge(shape, rows).await?.into(),
            (Mode::Upsert, _) if key.is_none() => fail!(Plan, "an upsert needs a key, and the table has none"),
            (_, within) => {
                let table = self.old_or_new(shape).await?;
                match (mode, within) {
                    (Mode::Append, _) => self.add(&table, self.stamped(&table, rows), checks_keys).await?.into(),
                    (Mode::ZSet, _) => {
                        let change = ZSet::from_batch(self.io.collect(&matched, rows).await?)?;
                        self.io.apply(&table, &change, Retractions::Claimed).await?.into()
                    }
                    (_, Some(within)) => self.merge_within(&table, within, rows).await?.into(),
                    _ => self.upsert(table, &options, &choices, &matched, [rows].into_iter().chain(later).collect()).await?,
                }
            }
        };
        let edited = self.finish(edited, &Options { untyped: columns.untyped(), ..options }).await?;
        let others = if destination.states_columns { Unmatched::Removed } else { Unmatched::Kept };
        match incoming.files {
            Some(files) => companions.push((Companion::Files, Some(Box::pin(self.with_files(files, others)).await?))),
            None => companions.extend(destination.states_columns.then_some((Companion::Files, None))),
        }
        self.accept_first_types(&schema)?;
        Ok(Outcome { edited, companions, warnings: handling.warnings.all() })
    }

    fn destination(&self, Request { mode, choices, handling, .. }: &Request) -> Result<Destination> {
        let (mode, old) = (*mode, self.old.as_ref().map(|old| &old.layout));
        if let Some(old) = old.filter(|old| mode != Mode::Overwrite && old.kind != mode.kind()) {
            fail!(Plan, "its kind is {}, not {}; only overwriting it changes that", old.kind.name(), mode.kind().name());
        }
        let dated_by =
            choices.latest_by.clone().or_else(|| Some(old.filter(|_| !choices.reset_options)?.options.latest_by.clone()));
        let key = match &choices.key {
            KeyChoice::Columns(names) => Some(names.clone()),
            _ => old.and_then(|old| old.key_names()),
        };
        Ok(Destination {
            mode,
            stored: old.map(|old| columns_of(old)),
            key: key.unwrap_or_default(),
            dated_by: dated_by.filter(|_| mode == Mode::Upsert).unwrap_or_default(),
            states_columns: mode == Mode::Overwrite || (mode == Mode::Merge && handling.within.is_none()),
            adds_columns: handling.adds_columns,
            replaces_rows: matches!(mode, Mode::Overwrite | Mode::Merge) && self.old.as_ref().is_some_and(|old| old.rows() > 0),
            files: self.companion(Companion::Files)?,
            warnings: handling.warnings.clone(),
        })
    }

    /// Each lot of rows, which have this schema, goes over those before it.
    async fn upsert(
        &self,
        table: Arc<Table>,
        options: &Options,
        choices: &Choices,
        schema: &SchemaRef,
        lots: Vec<Batches>,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::from(Edited::unchanged(&table));
        for rows in lots {
            let Edited { table, tally } = outcome.edited;
            outcome = match options.latest_by.is_empty() && options.delete_when.is_none() {
                true => self.io.reconcile(&table, table.layout.key.clone(), rows, Unmatched::Kept).await?.into(),
                false => self.apply_events(&table, options, choices, schema, rows).await?,
            };
            outcome.edited.tally = tally + outcome.edited.tally;
        }
        Ok(outcome)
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
