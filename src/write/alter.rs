//! SQL's `INSERT`, `UPDATE`, `DELETE` and `MERGE`. They take a table of any kind, and leave its kind, key and columns as they are,
//! but for giving a first type to a column that has none.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::{Alteration, EXCLUDED, Part, Query, RowChange, Steps, TargetColumn, assign};
use parking_lot::Mutex;

use super::conflicts::{Conflicts, Sorted};
use super::growth::{Columns, grown_by_values};
use super::{Destination, Growth, Incoming, Rows, Size, TableWrite, WriteOutcome, columns_of, default_values, edit};
use crate::error::{Error, Result, error, fail};
use crate::options::StoredOptions;
use crate::plan::unrepeatable_beside_the_clock;
use crate::run::{Run, WriteReport, find_table};
use crate::storage::{
    Batches, Edited, Kind, Layout, Matched, Retractions, Table, conform, position_of, remove_rows, retract, with_stamp,
};
use crate::structs::PLACES;
use crate::zset::{Digest, ZSet, bytes_of, concat, naming_row, take_rows, with_leaves};

/// Plans a query in the run, with some rows for the table that stands for those which a statement is at.
pub(crate) type Planning = Arc<dyn Fn(Query, Option<RecordBatch>) -> BoxFuture<'static, Result<DataFrame>> + Send + Sync>;

/// Some rows before a statement and after it, in the table's visible columns. An update has both.
struct Images {
    old: Option<RecordBatch>,
    new: Option<RecordBatch>,
}

/// A part whose query has been started.
struct Opened {
    alteration: Alteration,
    is_joined: bool,
    /// For each of the table's columns: the position in the query's rows of its new value, if they have one.
    sources: Vec<Option<usize>>,
    rows: Batches,
}

/// Turns the rows of a statement's queries into [`Images`].
struct Altering {
    write: Arc<TableWrite>,
    table: Arc<Table>,
    plan: Planning,
    matched: Matched,
    conflicts: Option<(Conflicts, Option<Part>)>,
}

pub(crate) fn target_columns(layout: &Layout) -> Vec<TargetColumn<'_>> {
    let fields = layout.visible_columns().into_iter().map(|column| layout.schema.field(column).name());
    fields.map(|name| TargetColumn { name, default: layout.options.defaults.get(name).map(String::as_str) }).collect()
}

/// The queries are planned only once this write holds the table's lock, so no other write of the run can come between.
#[tracing::instrument(skip_all, fields(table))]
pub(crate) async fn alter(run: &Arc<Run>, table: &str, change: RowChange, plan: Planning) -> Result<WriteReport> {
    edit(run, table, |_| Size::Any, |write| Arc::new(write).alter(change, plan)).await
}

impl TableWrite {
    async fn alter(self: Arc<Self>, change: RowChange, plan: Planning) -> Result<WriteOutcome> {
        let table = find_table(&self.run.line.pond, &self.run.staged()?.state, &self.name)?;
        let Steps { parts, on_conflict, returning, repeated } = change.steps(&target_columns(&table.layout))?;
        if let Some(source) = repeated
            && let Some(function) = unrepeatable_beside_the_clock(plan(source, None).await?.logical_plan())?
        {
            fail!(Plan, "each WHEN reads the source of a MERGE, so that cannot call {function}(); store its rows first");
        }
        let (mut fields, mut opened) = (columns_of(&table.layout).fields().clone(), Vec::new());
        for Part { alteration, rows, is_joined } in parts {
            let (Incoming { schema, .. }, rows) =
                Rows::from(plan(rows, None).await?).open(Destination::default(), &self.io).await?;
            let sources = sources_of(&alteration, &table.layout.visible(), &schema)?;
            fields = with_first_types(&fields, &sources, &schema);
            opened.push(Opened { alteration, is_joined, sources, rows });
        }
        let (columns, mut shape) = (Columns::new(fields.iter().map(|field| (**field).clone()).collect())?, table.layout.shape());
        shape.schema = if shape.kind == Kind::Append { with_stamp(&columns.schema) } else { columns.schema.clone() };
        let table = self.old_or_new(shape).await?;

        let updates = on_conflict.as_ref().is_some_and(|own| own.update.is_some());
        let inserts = !updates && opened.iter().all(|part| matches!(part.alteration, Alteration::Insert(_)));
        let deletes = opened.iter().all(|part| matches!(part.alteration, Alteration::Delete));
        let conflicts =
            on_conflict.map(|clause| Conflicts::new(&self, &table, &clause).map(|own| (own, clause.update))).transpose()?;
        let altering = Altering {
            write: self.clone(),
            table: table.clone(),
            plan: plan.clone(),
            matched: Matched::new(&self.io, &table),
            conflicts,
        };
        let (watch, kept, io) =
            (columns.watcher(), returning.as_ref().map(|_| Arc::new(Mutex::new((Vec::new(), 0)))), self.io.clone());
        let affected = Arc::new(Mutex::new((0, Digest::default())));
        let (keeping, counting) = (kept.clone(), affected.clone());
        let images = altering.images(opened).map(move |images| {
            let images = images?;
            images.new.iter().for_each(&watch);
            let (count, replaced) = &mut *counting.lock();
            let rows = images.new.as_ref().or(images.old.as_ref());
            *count += rows.map_or(0, RecordBatch::num_rows) as u64;
            *replaced = images.old.iter().try_fold(*replaced, Digest::with)?;
            if let Some((mut kept, rows)) = keeping.as_ref().map(|kept| kept.lock()).zip(rows) {
                kept.0.push(rows.clone());
                kept.1 += bytes_of(rows);
                io.admit(kept.1)?;
            }
            Result::<_>::Ok(images)
        });
        let edited = match () {
            () if inserts => self.insert(&table, images.try_filter_map(async |images| Ok(images.new)).boxed()).await?,
            () if deletes => remove_rows(&self.io, &table, images.try_filter_map(async |images| Ok(images.old)).boxed()).await?,
            () => {
                let terms = |Images { old, new }| [old.map(|old| ZSet::uniform(old, -1)), new.map(|new| ZSet::uniform(new, 1))];
                self.update(
                    &table,
                    images.map_ok(move |images| stream::iter(terms(images).into_iter().flatten().map(Ok))).try_flatten().boxed(),
                )
                .await?
            }
        };
        let edited = self.finish(edited, &StoredOptions { untyped: columns.untyped(), ..table.layout.options.clone() }).await?;
        let mut outcome = WriteOutcome { affected: Some(*affected.lock()), ..edited.into() };
        if let Some((query, kept)) = returning.zip(kept) {
            let rows = concat(&columns.schema, std::mem::take(&mut kept.lock().0))?;
            outcome.returned = Some(self.rows_of(plan(query, Some(rows)).await?).await?);
        }
        self.accept_first_types(&columns.schema).map(|()| outcome)
    }

    async fn rows_of(&self, frame: DataFrame) -> Result<RecordBatch> {
        let (Incoming { schema, .. }, rows) = Rows::from(frame).open(Destination::default(), &self.io).await?;
        self.io.collect(&schema, rows).await
    }

    async fn insert(&self, table: &Arc<Table>, rows: Batches) -> Result<Edited> {
        self.add(table, if table.layout.kind == Kind::Append { self.stamped(table, rows) } else { rows }, true).await
    }

    async fn update(&self, table: &Arc<Table>, terms: crate::storage::Slices) -> Result<Edited> {
        if table.layout.kind == Kind::Merge {
            return self.io.apply_all(table, terms, Retractions::Derived).await;
        }
        let (less, added) = retract(&self.io, table, terms).await?;
        let more = self.insert(&less.table, added).await?;
        Ok(Edited { table: more.table, tally: less.tally + more.tally })
    }
}

impl Altering {
    fn images(self, mut parts: Vec<Opened>) -> stream::BoxStream<'static, Result<Images>> {
        parts.reverse();
        let next = |(mut own, mut parts): (Self, Vec<Opened>)| async move {
            while let Some(part) = parts.last_mut() {
                match part.rows.try_next().await? {
                    Some(rows) => {
                        let images = own.take(&part.alteration, part.is_joined, &part.sources, rows).await?;
                        return Result::<_>::Ok(Some((stream::iter(images).map(Ok), (own, parts))));
                    }
                    None => drop(parts.pop()),
                }
            }
            Ok(None)
        };
        stream::try_unfold((self, parts), next).try_flatten().boxed()
    }

    async fn take(
        &mut self,
        alteration: &Alteration,
        is_joined: bool,
        sources: &[Option<usize>],
        mut rows: RecordBatch,
    ) -> Result<Vec<Images>> {
        if let Alteration::Insert(_) = alteration {
            let rows = self.with_defaults(rows, sources).await?;
            return self.past_conflicts(rows).await;
        }
        let layout = &self.table.layout;
        if is_joined {
            let stored = conform(&rows, &layout.visible_columns(), &layout.visible())?;
            rows = take_rows(&rows, self.matched.add(&stored).await?)?;
        }
        Ok(vec![changed(layout, &rows, matches!(alteration, Alteration::Update(_)).then_some(sources))?])
    }

    async fn with_defaults(&mut self, rows: RecordBatch, sources: &[Option<usize>]) -> Result<RecordBatch> {
        let (layout, mut sources, mut lacking) = (&self.table.layout, sources.to_vec(), Vec::new());
        for (field, source) in layout.schema.fields().iter().zip(&mut sources).filter(|(_, source)| source.is_none()) {
            if let Some(default) = layout.options.defaults.get(field.name()) {
                *source = Some(rows.num_columns() + lacking.len());
                lacking.push((field.clone(), default.clone()));
            }
        }
        let values = default_values(&self.write.run, &lacking, rows.num_rows()).await?;
        assigned(&beside(&rows, lacking.iter().map(|(field, _)| field.name().as_str()).zip(values))?, &sources, layout)
    }

    async fn past_conflicts(&mut self, rows: RecordBatch) -> Result<Vec<Images>> {
        let Some((conflicts, update)) = &mut self.conflicts else { return Ok(vec![Images { old: None, new: Some(rows) }]) };
        let Sorted { new, stored, excluded } = conflicts.sort(&rows).await?;
        let mut images = vec![Images { old: None, new: Some(new) }];
        if let Some(Part { alteration, rows: query, .. }) = update {
            let given = beside(&stored, [(EXCLUDED, Arc::new(StructArray::from(excluded)) as ArrayRef)])?;
            // It is planned even with no conflict, so that a mistake in it shows at once.
            let (frame, layout) = ((self.plan)(query.clone(), Some(given)).await?, &self.table.layout);
            let sources = sources_of(alteration, &layout.visible(), frame.schema().as_arrow())?;
            if stored.num_rows() > 0 {
                images.push(changed(layout, &self.write.rows_of(frame).await?, Some(&sources))?);
            }
        }
        Ok(images)
    }
}

fn beside<'a>(rows: &'a RecordBatch, more: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    let own = rows.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(rows.columns().iter().cloned());
    Ok(RecordBatch::try_from_iter_with_nullable(own.chain(more).map(|(name, values)| (name, values, true)))?)
}

/// Stored rows, each followed by the values that it is `set` to, unless it is deleted.
fn changed(layout: &Layout, rows: &RecordBatch, set: Option<&[Option<usize>]>) -> Result<Images> {
    let sources = set.map(|set| Vec::from_iter(set.iter().enumerate().map(|(column, value)| value.or(Some(column)))));
    let new = sources.map(|sources| assigned(rows, &sources, layout)).transpose()?;
    Ok(Images { old: Some(conform(rows, &layout.visible_columns(), &layout.visible())?), new })
}

fn sources_of(alteration: &Alteration, stored: &Schema, incoming: &Schema) -> Result<Vec<Option<usize>>> {
    let (columns, given) = (stored.fields().len(), incoming.fields().len());
    Ok(match alteration {
        Alteration::Insert(names) => match sources(stored, names)? {
            sources if sources.iter().flatten().count() == given => sources,
            sources => fail!(Plan, "the rows have {given} values, for {} columns", sources.iter().flatten().count()),
        },
        Alteration::Update(names) => sources(stored, names)?.into_iter().map(|value| Some(columns + value?)).collect(),
        Alteration::Delete => vec![None; columns],
    })
}

/// A literal's decimal type has only its own digits, to which later values would be rounded. So a first decimal type is widened.
fn with_first_types(fields: &Fields, sources: &[Option<usize>], incoming: &Schema) -> Fields {
    let roomy = |leaf: &DataType| match leaf {
        DataType::Decimal128(_, places) => DataType::Decimal128(38, PLACES.max(*places)),
        other => other.clone(),
    };
    let field = |(old, source): (&FieldRef, &Option<usize>)| {
        let own = source
            .and_then(|source| incoming.fields().get(source))
            .map_or(DataType::Null, |own| with_leaves(own.data_type(), &roomy));
        Field::new(old.name(), grown_by_values(old.data_type(), &own, Growth::FirstTypes), true)
    };
    fields.iter().zip(sources).map(field).collect()
}

/// For each stored column, its position among those that a statement names. An empty list names all, in order.
fn sources(stored: &Schema, named: &[String]) -> Result<Vec<Option<usize>>> {
    let mut sources: Vec<_> = (0..stored.fields().len()).map(|column| named.is_empty().then_some(column)).collect();
    for (source, name) in named.iter().enumerate() {
        let column = position_of(stored, name).ok_or_else(|| error!(Plan, "the table has no column {name}"))?;
        if sources[column].replace(source).is_some() {
            fail!(Plan, "the statement names the column {name} twice");
        }
    }
    Ok(sources)
}

/// As [`conform`], but a column with no source is NULL, text is read as its column's type, and a number is rounded to it.
fn assigned(rows: &RecordBatch, sources: &[Option<usize>], layout: &Layout) -> Result<RecordBatch> {
    let schema = layout.visible();
    let key = layout
        .key
        .iter()
        .flatten()
        .filter_map(|&at| Some((layout.schema.field(at).name().as_str(), rows.column(sources[at]?).clone())));
    let named = beside(rows, key)?;
    naming_row(&named, &Vec::from_iter(rows.num_columns()..named.num_columns()), |rows| converted(rows, sources, &schema))
}

fn converted(rows: &RecordBatch, sources: &[Option<usize>], schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (source, field) in sources.iter().zip(schema.fields()) {
        let column = match source.map(|source| rows.column(source)) {
            None => new_null_array(field.data_type(), rows.num_rows()),
            Some(values) => assign(values, field.data_type())
                .map_err(|error| Error::from(error).within(format_args!("column {}", field.name())))?,
        };
        columns.push((field.name(), column));
    }
    conform(&RecordBatch::try_from_iter(columns)?, &Vec::from_iter(0..sources.len()), schema)
}
