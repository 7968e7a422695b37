//! One write to one table: the steps that all kinds of write share.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use futures::{FutureExt, StreamExt};

use crate::error::{Result, fail};
use crate::options::StoredOptions;
use crate::run::{Run, SideTable, WriteReport};
use crate::storage::{
    Batches, Edited, Io, Kind, Lanes, Layout, Shape, Table, Unmatched, append_rows, conform, expire_rows, is_lossless, one_batch,
    position_of, reconcile, supersede,
};
use crate::task::broke;
use crate::zset::{Digest, batch};

pub(crate) struct TableWrite {
    pub(crate) run: Arc<Run>,
    pub(crate) io: Io,
    pub(crate) name: String,
    pub(crate) old: Option<Arc<Table>>,
}

pub(super) struct WriteOutcome {
    pub(crate) edited: Edited,
    /// The side tables that the write replaces. `None` drops one.
    pub(crate) side_tables: Vec<(SideTable, Option<Arc<Table>>)>,
    pub(crate) warnings: Vec<String>,
    /// What its `RETURNING` gives.
    pub(crate) returned: Option<RecordBatch>,
    /// For a statement: how many rows it was at, and the stored ones among them.
    pub(crate) affected: Option<(u64, Digest)>,
}

impl From<Edited> for WriteOutcome {
    fn from(edited: Edited) -> Self {
        Self { edited, side_tables: vec![], warnings: vec![], returned: None, affected: None }
    }
}

impl TableWrite {
    pub(crate) fn new(run: &Arc<Run>, name: &str) -> Result<Self> {
        Ok(Self { run: run.clone(), io: run.io(), name: name.to_owned(), old: run.staged()?.state.tables.get(name).cloned() })
    }

    pub(crate) fn fresh(&self, shape: Shape) -> Result<Arc<Table>> {
        self.run.fresh_table(&self.name, shape, &self.io)
    }

    /// Replaces all of a merge table's rows by writing the difference. A change of schema rewrites the table.
    pub(crate) async fn merge(&self, shape: Shape, batches: Lanes) -> Result<Edited> {
        match self.old.as_ref().filter(|old| old.layout.kind == Kind::Merge && *old.schema() == shape.schema) {
            Some(old) => reconcile(&self.io, old, shape.key, batches, Unmatched::Removed).await,
            None => {
                let (key, empty) = (shape.key.clone(), self.fresh(shape)?);
                self.in_place_of_old(reconcile(&self.io, &empty, key, batches, Unmatched::Removed).await?).await
            }
        }
    }

    pub(crate) async fn in_place_of_old(&self, new: Edited) -> Result<Edited> {
        match &self.old {
            Some(old) => supersede(&self.io, old, new.table).await,
            None => Ok(new),
        }
    }

    /// An append table's existing rows in `shape`. An added column is NULL in them.
    pub(crate) async fn history(&self, shape: Shape) -> Result<Arc<Table>> {
        let Some(old) = self.old.as_ref().filter(|old| old.layout.kind == Kind::Append) else { return self.fresh(shape) };
        if *old.schema() == shape.schema {
            return Ok(Arc::new(old.with_key(shape.key)));
        }
        for field in old.schema().fields() {
            let new = position_of(&shape.schema, field.name()).map(|column| shape.schema.field(column).data_type());
            if !new.is_some_and(|new| is_lossless(field.data_type(), new)) {
                let column = format!("{} ({})", field.name(), field.data_type());
                fail!(
                    Plan,
                    "its existing rows have the column {column}, which the new columns cannot hold; rebuild it to discard them"
                );
            }
        }
        let schema = shape.schema.clone();
        let sources =
            Vec::from_iter(schema.fields().iter().map(|field| position_of(old.schema(), field.name()).unwrap_or(usize::MAX)));
        let widen = move |rows: RecordBatch| conform(&rows, &sources, &schema);
        Ok(append_rows(&self.io, &self.fresh(shape)?, self.io.scan(old).map(move |rows| widen(rows?)).boxed()).await?.table)
    }

    pub(crate) fn side_table(&self, side_table: SideTable) -> Result<Option<Arc<Table>>> {
        Ok(self.run.staged()?.state.tables.get(&side_table.of(&self.name)).cloned())
    }

    /// Copies a hidden table's rows into an empty table with `layout`, whose types may be wider.
    pub(crate) async fn copy_of(&self, hidden: &Table, layout: Layout) -> Result<Arc<Table>> {
        let (columns, schema, key) = (layout.columns(), layout.schema.clone(), layout.key.clone());
        let rows = self.run.io().scan(hidden).map(move |rows| conform(&rows?, &columns, &schema)).boxed();
        Ok(reconcile(&self.run.io(), &Table::create(layout, &self.io), key, rows, Unmatched::Kept).await?.table)
    }

    /// The side table of imported files, updated with `files`. Its key is its first two columns.
    pub(super) async fn with_files(&self, files: RecordBatch, others: Unmatched) -> Result<Arc<Table>> {
        let (io, key) = (self.run.io(), Some(vec![0, 1]));
        let empty = || Arc::new(Table::create(Layout::hidden(&self.run.line.folder, key.clone(), files.schema()), &io));
        let old = self.side_table(SideTable::Files)?.unwrap_or_else(empty);
        Ok(reconcile(&io, &old, key, one_batch(files), others).await?.table)
    }

    /// Adds the run's `f` to each row.
    pub(crate) fn stamped(&self, table: &Table, batches: Batches) -> Batches {
        let (f, schema) = (self.io.f, table.schema().clone());
        let add_stamp = move |rows: RecordBatch| {
            let stamps = TimestampMicrosecondArray::from_value(f, rows.num_rows()).with_timezone("UTC");
            batch(&schema, [rows.columns(), &[Arc::new(stamps)]].concat(), rows.num_rows())
        };
        batches.map(move |rows| add_stamp(rows?)).boxed()
    }

    /// Applies the options to the written table, rewriting it if need be, expires its old rows, and checks its conditions.
    pub(crate) async fn finish(&self, edited: Edited, options: &StoredOptions) -> Result<Edited> {
        self.finish_knowing(edited, options, &[]).await
    }

    pub(crate) async fn finish_knowing(
        &self,
        Edited { table, tally }: Edited,
        options: &StoredOptions,
        proved: &[String],
    ) -> Result<Edited> {
        let table = match (table.layout.options != *options).then(|| table.with_options(options)) {
            None => table,
            Some(Some(table)) => Arc::new(table),
            Some(None) => {
                let shape = Shape { options: options.clone(), ..table.layout.shape() };
                append_rows(&self.io, &self.fresh(shape)?, self.io.scan(&table)).await?.table
            }
        };
        if table.layout.kind == Kind::Append && options.retain_t.is_some() {
            self.run.note_clock_read();
        }
        let expired = expire_rows(&self.io, table).await?;
        let edited = Edited { table: expired.table, tally: tally + expired.tally };
        if !options.conditions.is_empty() || !options.constraints.is_empty() {
            Box::pin(self.uphold(&edited, proved)).await?;
        }
        Ok(edited)
    }
}

/// How much a write has to compute.
#[derive(Clone, Copy)]
pub(super) enum Size {
    /// So little that it is not worth another thread.
    Small,
    Any,
}

/// Stages the result of `work` on one of the pond's tables, and records the table's lineage. `size` is told the table so far.
pub(super) async fn edit<F, T>(
    run: &Arc<Run>,
    table: &str,
    size: impl FnOnce(Option<&Table>) -> Size,
    work: impl FnOnce(TableWrite) -> F,
) -> Result<WriteReport>
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Into<WriteOutcome> + Send + 'static,
{
    let report = stage(run, &run.output_name(table)?, size, work).await?;
    if report.changed {
        let mut staged = run.staged()?;
        let origins = staged.consulted.clone();
        staged.trace(run.line.origin(&report.table), origins);
    }
    Ok(report)
}

/// As [`edit`], but takes the table's stored name, and leaves its lineage alone.
pub(super) async fn edit_own<F, T>(run: &Arc<Run>, name: &str, work: impl FnOnce(TableWrite) -> F) -> Result<WriteReport>
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Into<WriteOutcome> + Send + 'static,
{
    stage(run, name, |_| Size::Any, work).await
}

async fn stage<F, T>(
    run: &Arc<Run>,
    name: &str,
    size: impl FnOnce(Option<&Table>) -> Size,
    work: impl FnOnce(TableWrite) -> F,
) -> Result<WriteReport>
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Into<WriteOutcome> + Send + 'static,
{
    let started = Instant::now();
    let written = async {
        let _turn = run.turn_to_write(name).await?;
        run.staged()?.check_writable(name)?;
        let write = TableWrite::new(run, name)?;
        let (old, io) = (write.old.clone(), write.io.clone());
        let WriteOutcome { edited, side_tables, warnings, returned, affected } = match size(old.as_deref()) {
            Size::Small => AssertUnwindSafe(Box::pin(work(write))).catch_unwind().await.map_err(broke)??.into(),
            Size::Any => run.engine.workers.run(work(write)).await?.into(),
        };
        let (mut staged, mut report) = (run.staged()?, WriteReport::new(name, old.as_deref(), &edited, &io, started));
        (report.affected, report.replaced) = (affected.map(|(rows, _)| rows), affected.unwrap_or_default().1);
        warnings.into_iter().for_each(|warning| report.warn(warning));
        let report = staged.put(edited.table, report)?;
        for (side_table, table) in side_tables {
            staged.state.tables.remove(&side_table.of(name));
            staged.state.tables.extend(table.filter(|table| table.rows() > 0).map(|table| (side_table.of(name), table)));
        }
        Ok(WriteReport { returned, ..report })
    };
    written.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", run.line.pond)))
}
