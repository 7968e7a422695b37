//! Direct writes, which are given their rows: the schema and the key that each results in, and what it asks of storage.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use super::incoming::Matching;
use super::key::{self};
use super::options::spelt_as;
use super::{Destination, Rows, Size, TableKey, TableWrite, Warnings, WriteOutcome, columns_of, edit, options_after};
use crate::arguments::Expression;
use crate::error::{Result, fail};
use crate::options::{Options, StoredOptions};
use crate::run::{Run, SideTable, WriteReport};
use crate::storage::{
    Batches, Edited, Kind, Retractions, Shape, Table, Unmatched, append_rows, append_unique, has_clock, places_of, reconcile,
    with_stamp,
};
use crate::zset::{WEIGHT, ZSet, show_row, with_weight};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum WriteMode {
    #[default]
    Overwrite,
    Append,
    Merge,
    Upsert,
    ZSet,
}

impl WriteMode {
    fn kind(self) -> Kind {
        match self {
            Self::Overwrite => Kind::Overwrite,
            Self::Append => Kind::Append,
            Self::Merge | Self::Upsert | Self::ZSet => Kind::Merge,
        }
    }
}

#[derive(Debug)]
pub(crate) struct WriteRequest {
    pub(crate) table: String,
    pub(crate) mode: WriteMode,
    pub(crate) rows: Rows,
    pub(crate) options: Options,
    pub(crate) adds_columns: bool,
    pub(crate) within: Option<Expression>,
    pub(crate) warnings: Warnings,
}

impl WriteRequest {
    #[tracing::instrument(name = "write", skip_all, fields(table = self.table))]
    pub(crate) async fn stage(self, run: &Arc<Run>) -> Result<WriteReport> {
        const FEW_ROWS: usize = 256;
        // Any option, new column or first type may have the table rewritten.
        let is_plain = matches!(self.mode, WriteMode::Upsert | WriteMode::Append | WriteMode::ZSet)
            && !self.adds_columns
            && Options { pk: None, ..self.options.clone() } == Options::default()
            && self.rows.len().is_some_and(|len| len <= FEW_ROWS);
        let size = |old: Option<&Table>| match old.map(|old| &old.layout.options) {
            Some(options) if is_plain && options.untyped.is_empty() && !options.copy_on_write && !options.bounds_history() => {
                Size::Small
            }
            _ => Size::Any,
        };
        edit(run, &self.table.clone(), size, |write| async move { write.carry_out(self).await }).await
    }

    fn check(&self) -> Result<()> {
        let Self { mode, options, within, .. } = self;
        let Options { strict, ivm, key_filter, must_prove, log_drops, revision, .. } = options;
        if [strict, ivm, key_filter, must_prove, log_drops].iter().any(|flag| flag.is_some()) || revision.is_some() {
            fail!(Plan, "only a view takes strict, ivm, key_filter, must_prove, log_drops and revision");
        }
        if *mode != WriteMode::Upsert && (options.latest_by.is_some() || options.delete_when.is_some()) {
            fail!(Plan, "only an upsert takes latest_by and delete_when");
        }
        if *mode != WriteMode::Merge && within.is_some() {
            fail!(Plan, "only a merge of the table takes within");
        }
        Ok(())
    }
}

impl TableWrite {
    async fn carry_out(&self, request: WriteRequest) -> Result<WriteOutcome> {
        request.check()?;
        let (destination, WriteRequest { mode, rows, options: stated, adds_columns, within, warnings, .. }) =
            (self.destination(&request)?, request);
        let (incoming, batches) = rows.open(destination.clone(), &self.io).await?;
        if let Some(old) = self.old.as_ref().filter(|_| incoming.files.as_ref().is_some_and(|files| files.num_rows() == 0)) {
            return Ok(WriteOutcome { warnings: warnings.all(), ..Edited::unchanged(old).into() });
        }
        let (kind, columns) = (mode.kind(), destination.columns(&incoming)?);
        let schema = columns.schema.clone();
        let stated = if incoming.files.is_some() { spelt_as(stated, &schema) } else { stated };
        let (key, options) = (self.key(mode, &stated, &schema)?, options_after(&stated, self.old.as_deref(), kind, &schema)?);
        let stored = if kind == Kind::Append { with_stamp(&schema) } else { schema.clone() };
        let shape = Shape { kind, key: key.clone(), schema: stored, options: options.clone() };

        let dated_by = key::positions("latest_by", &options.latest_by, &schema)?;
        let is_needed = |column: &usize| key.iter().flatten().chain(&dated_by).any(|needed| needed == column);
        if mode == WriteMode::ZSet && incoming.schema.index_of(WEIGHT).is_err() {
            fail!(Plan, "a Z-set needs its weights in a column called {WEIGHT}");
        }
        let matching = Matching {
            key: key.clone().unwrap_or_default(),
            stored: if mode == WriteMode::ZSet { with_weight(&schema) } else { schema.clone() },
            optional: (0..schema.fields().len()).filter(|column| adds_columns && !is_needed(column)).collect(),
            timed: dated_by
                .iter()
                .copied()
                .filter(|&at| mode == WriteMode::Upsert && has_clock(schema.field(at).data_type()))
                .collect(),
        };
        let (matched, checks_keys) = (matching.schema(), stated.fail_on_conflict != Some(false));
        let rows_of = |batches| {
            matching.clone().apply(incoming.schema.clone(), batches).map(|rows| rows.inspect_ok(columns.watcher()).boxed())
        };
        let (rows, later) = (rows_of(batches)?, incoming.later.into_iter().map(rows_of).collect::<Result<Vec<_>>>()?);
        let WriteOutcome { edited, mut side_tables, .. } = match (mode, &within) {
            (WriteMode::Overwrite, _) => {
                self.in_place_of_old(self.add(&self.fresh(shape)?, rows, checks_keys).await?).await?.into()
            }
            (WriteMode::Merge, None) => self.merge(shape, rows.into()).await?.into(),
            (WriteMode::Upsert, _) if key.is_none() => fail!(Plan, "an upsert needs a key, and the table has none"),
            (_, within) => {
                let table = self.old_or_new(shape).await?;
                match (mode, within) {
                    (WriteMode::Append, _) => self.add(&table, self.stamped(&table, rows), checks_keys).await?.into(),
                    (WriteMode::ZSet, _) => {
                        let terms = rows.map(|rows| ZSet::from_batch(rows?)).boxed();
                        self.io.apply_all(&table, terms, Retractions::Claimed).await?.into()
                    }
                    (_, Some(within)) => self.merge_within(&table, within, rows).await?.into(),
                    _ => self.upsert(table, &options, &stated, &matched, [rows].into_iter().chain(later).collect()).await?,
                }
            }
        };
        let edited = self.finish(edited, &StoredOptions { untyped: columns.untyped(), ..options }).await?;
        let others = if destination.states_columns { Unmatched::Removed } else { Unmatched::Kept };
        match incoming.files {
            Some(files) => side_tables.push((SideTable::Files, Some(Box::pin(self.with_files(files, others)).await?))),
            None => side_tables.extend(destination.states_columns.then_some((SideTable::Files, None))),
        }
        self.accept_first_types(&schema)?;
        Ok(WriteOutcome { side_tables, warnings: warnings.all(), ..edited.into() })
    }

    fn destination(
        &self,
        WriteRequest { mode, options: stated, adds_columns, within, warnings, .. }: &WriteRequest,
    ) -> Result<Destination> {
        let (mode, old) = (*mode, self.old.as_ref().map(|old| &old.layout));
        if let Some(old) = old.filter(|old| mode != WriteMode::Overwrite && old.kind != mode.kind()) {
            fail!(Plan, "its kind is {}, not {}; only overwriting it changes that", old.kind.name(), mode.kind().name());
        }
        let dated_by = stated
            .latest_by
            .clone()
            .or_else(|| Some(old.filter(|_| stated.reset_options != Some(true))?.options.latest_by.clone()));
        let key = stated.pk.clone().or_else(|| old?.key_names());
        Ok(Destination {
            mode,
            stored: old.map(|old| columns_of(old)),
            key: key.unwrap_or_default(),
            dated_by: dated_by.filter(|_| mode == WriteMode::Upsert).unwrap_or_default(),
            states_columns: mode == WriteMode::Overwrite || (mode == WriteMode::Merge && within.is_none()),
            adds_columns: *adds_columns,
            replaces_rows: matches!(mode, WriteMode::Overwrite | WriteMode::Merge)
                && self.old.as_ref().is_some_and(|old| old.rows() > 0),
            files: self.side_table(SideTable::Files)?,
            warnings: warnings.clone(),
        })
    }

    /// Applies the streams in order, so that later rows replace earlier ones. `schema` is that of the incoming rows.
    async fn upsert(
        &self,
        table: Arc<Table>,
        options: &StoredOptions,
        stated: &Options,
        schema: &SchemaRef,
        lots: Vec<Batches>,
    ) -> Result<WriteOutcome> {
        let mut outcome = WriteOutcome::from(Edited::unchanged(&table));
        for rows in lots {
            let Edited { table, tally } = outcome.edited;
            outcome = match options.latest_by.is_empty() && options.delete_when.is_none() {
                true => reconcile(&self.io, &table, table.layout.key.clone(), rows, Unmatched::Kept).await?.into(),
                false => self.apply_events(&table, options, stated, schema, rows).await?,
            };
            outcome.edited.tally = tally + outcome.edited.tally;
        }
        Ok(outcome)
    }

    /// Replaces those rows of a merge table that satisfy `within` with the incoming rows.
    async fn merge_within(&self, table: &Arc<Table>, within: &Expression, rows: Batches) -> Result<Edited> {
        let predicate = self.predicate(table, within).map_err(|error| error.within("within"))?;
        let stated = places_of(&self.io, table, self.matching(table, within).await?).await?;
        let columns = table.layout.columns();
        let check = move |rows: RecordBatch| match predicate.tree.holds(&rows)?.iter().position(|holds| !holds) {
            Some(row) => fail!(Data, "the row {} does not match the within predicate", show_row(&rows, &columns, row)),
            None => Ok(rows),
        };
        let rows = rows.map(move |rows| check(rows?)).boxed();
        reconcile(&self.io, table, table.layout.key.clone(), rows, Unmatched::RemovedAmong(stated)).await
    }

    pub(crate) async fn add(&self, table: &Arc<Table>, batches: Batches, fail_on_conflict: bool) -> Result<Edited> {
        match table.layout.key.as_ref().filter(|_| fail_on_conflict) {
            Some(key) => append_unique(&self.io, table, key, batches).await,
            None => append_rows(&self.io, table, batches).await,
        }
    }

    fn key(&self, mode: WriteMode, options: &Options, schema: &Schema) -> Result<TableKey> {
        let stated = key::stated_key(options, schema)?;
        let Some(old) = self.old.as_ref().map(|old| &old.layout).filter(|old| old.kind == mode.kind()) else {
            return stated.or((mode.kind() != Kind::Merge).then_some(None)).ok_or_else(key::key_needed);
        };
        match (stated, key::remembered_key(old, schema)) {
            (stated, remembered) if mode == WriteMode::Overwrite => Ok(stated.or(remembered).flatten()),
            (stated, Some(remembered)) if stated.as_ref().is_none_or(|stated| key::is_same_key(stated, &remembered)) => {
                Ok(remembered)
            }
            _ => fail!(Plan, "it has {}, which only overwriting it changes", key::describe_key(old)),
        }
    }
}
