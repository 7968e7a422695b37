//! A `Table` as a DataFusion table: plain Parquet scans, with each deletion vector as a row selection.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ColumnStatistics, DFSchema, ScalarValue, Statistics, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::union::UnionExec;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::{is_lossless, with_short_batches};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::async_reader::AsyncFileReader;

use super::Seeking;
use crate::storage::{DataFile, Reader, Storage, Table, file_type, has_range, is_large, outside};
use crate::zset::{batch, holds_floats};

const VECTORS_AT_ONCE: usize = 16;

/// Whether a reader gets an append table's stamp column.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stamps {
    Hidden,
    Shown,
}

#[derive(Debug)]
pub(crate) struct Scanner {
    storage: Arc<Storage>,
    table: Arc<Table>,
    schema: SchemaRef,
    seeking: Option<Seeking>,
}

impl Scanner {
    /// The table without its system columns.
    pub(crate) fn provider(storage: &Arc<Storage>, table: &Arc<Table>) -> Arc<dyn TableProvider> {
        Arc::new(Self { storage: storage.clone(), table: table.clone(), schema: table.layout.visible(), seeking: None })
    }

    /// The table for a query, which looks its rows up where its filters allow that.
    pub(crate) fn queried(
        storage: &Arc<Storage>,
        table: &Arc<Table>,
        stamps: Stamps,
        seeking: Seeking,
    ) -> Arc<dyn TableProvider> {
        let schema = if stamps == Stamps::Shown { table.schema().clone() } else { table.layout.visible() };
        Arc::new(Self { storage: storage.clone(), table: table.clone(), schema, seeking: Some(seeking) })
    }

    /// The live rows of the files that are held in memory.
    async fn held_rows(&self, columns: &[usize]) -> Result<Vec<RecordBatch>> {
        let (layout, schema, mut batches) = (&self.table.layout, Arc::new(self.schema.project(columns)?), Vec::new());
        for file in self.table.files.iter().filter(|file| file.stored().is_none()).collect::<Vec<_>>() {
            let live = Vec::from_iter(self.storage.live(layout, file).await?);
            batches.push(batch(&schema, Reader::new(&self.storage, layout, &file.file).rows(columns, &live).await?, live.len())?);
        }
        Ok(batches)
    }

    pub(crate) fn key(&self) -> Option<&Vec<usize>> {
        self.table.layout.key.as_ref()
    }

    fn table_statistics(&self) -> Statistics {
        Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(self.table.rows() as usize))
    }

    fn column_statistics(&self, column: usize) -> ColumnStatistics {
        ColumnStatistics::new_unknown().with_distinct_count(Precision::Inexact(self.table.distinct(&[column]) as usize))
    }

    /// How many rows of these columns make a batch, if the usual number would take too much memory.
    async fn batch_rows(&self, columns: &[usize], usual: usize) -> Result<Option<usize>> {
        // Files are cut by their decoded size, so one of long values has few rows.
        const MANY_ROWS: u32 = 1 << 17;
        const SAMPLE: usize = 32;
        if columns.iter().all(|&column| self.schema.field(column).data_type().is_primitive()) {
            return Ok(None);
        }
        let suspects =
            self.table.files.iter().map(|file| &file.file).filter(|file| file.rows < MANY_ROWS && is_large(file.bytes));
        let mut suspects = Vec::from_iter(suspects);
        suspects.sort_by_key(|file| std::cmp::Reverse(file.bytes / u64::from(file.rows.max(1))));
        let rows_within = |file| async move {
            Reader::new(&self.storage, &self.table.layout, file).rows_within(columns, self.storage.pool.batch_bytes()).await
        };
        let sizes = try_join_all(Vec::from_iter(suspects.into_iter().take(SAMPLE).map(rows_within))).await?;
        Ok(sizes.into_iter().min().filter(|rows| *rows < usual))
    }

    async fn describe(&self, file: &DataFile) -> Result<PartitionedFile> {
        let reader = Reader::new(&self.storage, &self.table.layout, &file.file);
        let described = PartitionedFile::new(file.file.name(), file.file.bytes).with_extension(reader);
        if file.deleted.is_none() {
            return Ok(described);
        }
        let (deleted, rows) = (self.storage.deleted(&self.table.layout, file).await?, file.file.rows as usize);
        let starts = std::iter::once(0).chain(deleted.iter().map(|row| row as usize + 1));
        let live = starts.zip(deleted.iter().map(|row| row as usize).chain([rows])).map(|(start, end)| start..end);
        Ok(described.with_extension(ParquetRowSelection::new(RowSelection::from_consecutive_ranges(live, rows))))
    }
}

#[async_trait]
impl TableProvider for Scanner {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Only the order of joins goes by these.
    fn statistics(&self) -> Option<Statistics> {
        let of_column = |(column, field): (usize, &FieldRef)| {
            let typed =
                |end| ScalarValue::Int64(Some(end)).cast_to(field.data_type()).map_or(Precision::Absent, Precision::Inexact);
            let span = has_range(field.data_type()).then(|| self.table.span(column)).flatten();
            let (min_value, max_value) = span.map(|(low, high)| (typed(low), typed(high))).unwrap_or_default();
            ColumnStatistics { min_value, max_value, ..self.column_statistics(column) }
        };
        Some(Statistics {
            column_statistics: self.schema.fields().iter().enumerate().map(of_column).collect(),
            ..self.table_statistics()
        })
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        outside::check_readable(&self.schema, &columns)?;
        if self.table.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(&self.schema, projection)?)));
        }
        let in_memory = |rows| {
            Result::<Arc<dyn ExecutionPlan>>::Ok(MemorySourceConfig::try_new_exec(
                &[rows],
                self.schema.project(&columns)?.into(),
                None,
            )?)
        };
        if let Some(seeking) = self.seeking.as_ref().filter(|_| self.table.layout.foreign.is_none())
            && let Some(rows) = seeking.rows(&self.storage, &self.table, filters, &columns).await?
        {
            return in_memory(vec![rows]);
        }
        let held = self.held_rows(&columns).await?;
        if held.len() == self.table.files.len() {
            return in_memory(held);
        }
        let schema = self.schema.clone().try_into()?;
        let filter =
            conjunction(unnormalize_cols(filters.iter().cloned()).into_iter().filter(|filter| can_prune(filter, &schema)));
        let filter = filter.map(|filter| session.create_physical_expr(filter, &schema)).transpose()?;
        let batch_rows = self.batch_rows(&columns, session.config().batch_size()).await?;
        if self.table.layout.foreign.is_some() {
            let scan = outside::scan(&self.storage, &self.table, columns.clone(), filter, session.config().target_partitions())?;
            return Ok(batch_rows.into_iter().fold(scan, with_short_batches));
        }
        let described =
            Vec::from_iter(self.table.files.iter().filter(|file| file.stored().is_some()).map(|file| self.describe(file)));
        let files: Vec<_> = stream::iter(described).buffered(VECTORS_AT_ONCE).try_collect().await?;
        let source = ParquetSource::new(self.schema.clone()).with_parquet_file_reader_factory(Arc::new(Readers));
        let source = filter.into_iter().fold(source, |source, filter| source.with_predicate(filter));
        // With no counts of keys, DataFusion expects a join to be as small as its smaller side, and so hashes it for the next one.
        let mut statistics = self.table_statistics();
        for &column in columns.iter().filter(|&&column| has_range(self.schema.field(column).data_type())) {
            statistics.column_statistics[column] = self.column_statistics(column);
        }
        // Every session knows this URL, and `Readers` never uses the store behind it.
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file_group(FileGroup::new(files))
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_batch_size(batch_rows)
            .with_limit(limit);
        let stored = DataSourceExec::from_data_source(config.build());
        if held.is_empty() { Ok(stored) } else { UnionExec::try_new(vec![stored, in_memory(held)?]) }
    }
}

/// If a leaf of a plan that has run is a scan of a table's files, counts the rows that it gave as decoded.
pub(crate) fn count_decoded(leaf: &dyn ExecutionPlan, rows: usize) {
    let config = leaf.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref::<FileScanConfig>());
    let mut files = config.into_iter().flat_map(|config| &config.file_groups).flat_map(FileGroup::files);
    if let Some(reader) = files.find_map(|file| file.extension::<Reader>()) {
        reader.storage.meter.rows_decoded.add(rows as u64);
    }
}

/// Whether a file's least and greatest values tell if a filter can hold in it.
///
/// Parquet's bounds leave out NaN, and those of a value that is held as text are the text's. And DataFusion applies a cast or a
/// minus sign to both bounds, as if it kept their order, or moves it to the other side, as if it lost nothing.
fn can_prune(filter: &Expr, schema: &DFSchema) -> bool {
    let misleads = |expr: &Expr| {
        Ok(match expr {
            Expr::Column(_) => expr.get_type(schema).map(|own| holds_floats(&own) || file_type(&own) != own)?,
            Expr::Cast(cast) => !keeps_order(&cast.expr.get_type(schema)?, &expr.get_type(schema)?),
            Expr::TryCast(_) | Expr::Negative(_) => true,
            _ => false,
        })
    };
    filter.exists(misleads).is_ok_and(|misleads| !misleads)
}

fn keeps_order(from: &DataType, to: &DataType) -> bool {
    // Where clocks go back, a later moment can have an earlier local time.
    let is_moment = |data_type: &DataType| match data_type {
        DataType::Timestamp(_, zone) => matches!(zone.as_deref(), None | Some("UTC" | "+00:00")),
        other => matches!(other, DataType::Date32 | DataType::Date64),
    };
    (from.is_numeric() && is_lossless(from, to)) || (from.is_string() && to.is_string()) || (is_moment(from) && is_moment(to))
}

/// Hands DataFusion the `Reader` attached to each file, so that scans use the cached footer.
#[derive(Debug)]
struct Readers;

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        _: usize,
        file: PartitionedFile,
        _: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let reader = file.extension::<Reader>().ok_or_else(|| internal_datafusion_err!("a scanned file lost its reader"))?;
        Ok(Box::new(reader.clone()))
    }
}
