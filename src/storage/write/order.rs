//! Puts incoming rows in the order of their key, which is what lets a lookup skip pages.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Batches, duplicate_key};
use crate::error::Result;
use crate::storage::io::Io;
use crate::storage::table::Layout;
use crate::zset::{Encoded, columns_at, concat, take_rows};

/// Each chunk costs one lookup.
const CHUNK_ROWS: usize = 1 << 18;
const CHUNK_BYTES: usize = 64 << 20;

/// The columns that a table's files are sorted by.
fn sort_columns(layout: &Layout) -> Vec<usize> {
    let flat = |column: &usize| !layout.schema.field(*column).data_type().is_nested();
    layout.key.clone().unwrap_or_else(|| layout.columns().into_iter().filter(flat).collect())
}

/// The positions of some rows, in the table's order.
pub(crate) fn in_order(layout: &Layout, rows: &RecordBatch, mut positions: Vec<u32>) -> Result<Vec<u32>> {
    let encoded = Encoded::new(&columns_at(rows, &sort_columns(layout)))?;
    positions.sort_unstable_by_key(|&row| encoded.row(row as usize));
    Ok(positions)
}

impl Layout {
    pub(crate) fn sort(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        take_rows(rows, in_order(self, rows, (0..rows.num_rows() as u32).collect())?)
    }
}

/// Rows in the table's order, a chunk at a time. A repeated key is an error.
pub(super) struct Chunks {
    sorted: Batches,
    schema: SchemaRef,
    key: Option<Vec<usize>>,
    last_key: Option<Vec<u8>>,
}

impl Chunks {
    pub(super) fn new(io: &Io, layout: &Layout, rows: Batches) -> Result<Self> {
        let schema = layout.schema.clone();
        let by = |column: usize| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(column).name(), column)));
        let sorted = match LexOrdering::new(sort_columns(layout).into_iter().map(by)) {
            Some(ordering) => {
                let source = Arc::new(Once { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
                let source = StreamingTableExec::try_new(schema.clone(), vec![source], None, [], false, None)?;
                SortExec::new(ordering, Arc::new(source)).execute(0, io.context.clone())?.err_into().boxed()
            }
            None => rows,
        };
        Ok(Self { sorted: sorted.fuse().boxed(), schema, key: layout.key.clone(), last_key: None })
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < CHUNK_ROWS
            && bytes < CHUNK_BYTES
            && let Some(batch) = self.sorted.try_next().await?
        {
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
            batches.push(batch);
        }
        if batches.is_empty() {
            return Ok(None);
        }
        let chunk = concat(&self.schema, batches)?;
        if let Some(key) = self.key.as_ref().filter(|_| rows > 0) {
            let keys = Encoded::new(&columns_at(&chunk, key))?;
            let before = |row: usize| row.checked_sub(1).map(|row| keys.row(row)).or(self.last_key.as_deref());
            if let Some(row) = (0..rows).find(|&row| before(row) == Some(keys.row(row))) {
                return Err(duplicate_key(&chunk, key, row));
            }
            self.last_key = Some(keys.row(rows - 1).to_vec());
        }
        Ok(Some(chunk))
    }
}

/// A stream as the source of a plan that is run once.
struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<Batches>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("incoming rows")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter(self.rows.lock().take()).flatten().err_into()))
    }
}
