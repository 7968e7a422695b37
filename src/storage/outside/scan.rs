//! An outside table as DataFusion scans it: the files that a filter admits, shared among the cores.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use arrow::compute::{cast, concat};
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, ScalarValue, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::pruning::{PruningPredicateBuilder, PruningStatistics};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use futures::{StreamExt, TryStreamExt, stream};

use crate::storage::{DataFile, Layout, Reader, Storage, Table, has_range};

pub(in crate::storage) fn scan(
    storage: &Arc<Storage>,
    table: &Table,
    columns: Vec<usize>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    threads: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let pruning = filter.and_then(|filter| PruningPredicateBuilder::new().with_file_schema(table.schema().clone()).build(filter));
    let admitted = pruning.map(|pruning| pruning.prune(&Bounds(table))).transpose()?;
    let files = table.files.iter().enumerate().filter(|(at, _)| admitted.as_ref().is_none_or(|admitted| admitted[*at]));
    let mut files = Vec::from_iter(files.map(|(_, file)| file.clone()));
    files.sort_by_key(|file| file.file.bytes);
    let threads = threads.min(files.len()).max(1);
    Ok(DataSourceExec::from_data_source(Scan {
        storage: storage.clone(),
        layout: table.layout.clone(),
        schema: Arc::new(table.schema().project(&columns)?),
        columns,
        shares: (0..threads).map(|first| files.iter().skip(first).step_by(threads).cloned().collect()).collect(),
        metrics: ExecutionPlanMetricsSet::new(),
    }))
}

/// What the log says of each file: its partition, and the range of its integers and dates.
struct Bounds<'a>(&'a Table);

impl Bounds<'_> {
    fn of(&self, column: &Column, end: fn((i64, i64)) -> i64) -> Option<ArrayRef> {
        let (Table { layout, files, .. }, name) = (self.0, &column.name);
        let (foreign, (at, field)) = (layout.foreign.as_ref()?, layout.schema.column_with_name(name)?);
        let constants = files.iter().map(|file| foreign.constant(at, &file.file, field.data_type(), 1).ok().flatten());
        if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            return concat(&Vec::from_iter(constants.iter().map(AsRef::as_ref))).ok();
        }
        let ends = || Int64Array::from_iter(files.iter().map(|file| file.stats.range(name).map(end)));
        let ends = has_range(field.data_type()).then(ends)?;
        cast(&ends, field.data_type()).ok()
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of(column, |(low, _)| low)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of(column, |(_, high)| high)
    }

    fn num_containers(&self) -> usize {
        self.0.files.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

#[derive(Debug)]
struct Scan {
    storage: Arc<Storage>,
    layout: Arc<Layout>,
    schema: SchemaRef,
    columns: Vec<usize>,
    /// The files of each thread.
    shares: Vec<Vec<Arc<DataFile>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl DataSource for Scan {
    fn open(&self, share: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (storage, layout, columns) = (self.storage.clone(), self.layout.clone(), self.columns.clone());
        let read = move |file: Arc<DataFile>| {
            let (reader, columns) = (Reader::new(&storage, &layout, &file.file), columns.clone());
            async move { reader.storage.live(&reader.layout, &file).await.map(|rows| reader.batches(columns, rows)) }
        };
        let (rows, count) =
            (stream::iter(self.shares[share].clone()).then(read), MetricBuilder::new(&self.metrics).output_rows(share));
        let rows = rows.try_flatten().inspect_ok(move |rows| count.add(rows.num_rows())).err_into();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows)))
    }

    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} files of {}", self.shares.iter().map(Vec::len).sum::<usize>(), self.layout.folder)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.shares.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, share: Option<usize>) -> Result<Arc<Statistics>> {
        let shares = share.map_or(&self.shares[..], |share| &self.shares[share..=share]);
        let rows: u64 = shares.iter().flatten().map(|file| file.live_rows()).sum();
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows as usize))))
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
