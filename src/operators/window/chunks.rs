//! The chunks of a window's long partitions.
//!
//! A partition has either no row in this hidden table, or rows whose ranges of *places* in the first sort column cover the whole
//! line with no overlap. Rows that share a place are in one chunk, so peers always are.
//!
//! With a carried call, a change reads everything after it anyway. So chunks are merged as they get further from the end, and a
//! partition of any length has a few dozen.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::LogicalPlan;

use super::calls::Reach;
use crate::error::Result;
use crate::operators::ranges::{RangeLookup, ranges};
use crate::operators::{Pass, StateTable};
use crate::storage::{Found, has_code};
use crate::zset::{
    EVERYWHERE, End, KeySet, Measure, Order, Scale, Span, TableMeasure, batch, column, concat, runs_of, take_rows,
};

/// A chunk is cut off once it has this many rows, and half as many again would be left.
const CHUNK_ROWS: usize = 256;
/// A chunk is longer where its states would take more than this for each of its rows, as those of a long `lag` do.
const STATE_BYTES_PER_ROW: usize = 4;
/// With a carried call, two chunks are merged if the rows after them are this many times their own.
const FAR_FROM_THE_END: i64 = 4;

#[derive(Clone)]
pub(super) struct Chunks {
    /// The partition's key, the chunk's first and last place, how many rows the chunk before it has, and each carried call's state before its first row.
    pub(super) state: StateTable,
    pub(super) measure: Arc<TableMeasure>,
    /// How the child's rows are looked up. It is set when the window is lowered.
    pub(super) rows: Option<Arc<RangeLookup>>,
    pub(super) reach: Reach,
    pub(super) by: usize,
}

/// A stored chunk: the number of its partition, and its places.
pub(super) type Chunk = (u32, Span);

impl Chunks {
    pub(super) fn new(plan: &LogicalPlan, key: Vec<DataType>, states: Vec<DataType>, reach: Reach) -> Self {
        let (by, coded) = (key.len(), Vec::from_iter((0..key.len()).filter(|&part| has_code(&key[part]))));
        let ends = [0, 1].map(|end| End { values: vec![column(coded.len() + end)], scale: Scale::Ordinal });
        let measure = Measure { keys: (0..coded.len()).map(column).collect(), ends };
        let measure = TableMeasure { columns: [coded, vec![by, by + 1]].concat(), measure, text: "chunks".to_owned() };
        let mut state = StateTable::new(plan, [key, vec![DataType::Int64; 3], states].concat(), Some(by + 1));
        state.name += "-chunks";
        Self { state, measure: measure.into(), rows: None, reach, by }
    }

    /// The fewest rows of any chunk that is cut off.
    pub(super) fn least_rows(&self) -> usize {
        CHUNK_ROWS.max(self.reach.rows.saturating_mul(2)).min(u32::MAX as usize)
    }

    /// The rows of a chunk that starts with these states, each of which has one row.
    pub(super) fn rows_after(&self, states: &[ArrayRef]) -> usize {
        let bytes = states.iter().map(|state| state.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>();
        self.least_rows().max(bytes / STATE_BYTES_PER_ROW)
    }

    /// The stored chunks of these partitions that overlap some spans and that `keep` accepts, each also as a [`Chunk`].
    pub(super) async fn find(
        &self,
        pass: &Pass<'_>,
        keys: &KeySet,
        wanted: &[(u32, Span)],
        keep: impl Fn(Chunk) -> bool,
    ) -> Result<(Found, Vec<Chunk>)> {
        let table = pass.state(&self.state)?;
        if wanted.is_empty() || table.rows() == 0 {
            return Ok((Found::none(&self.state.schema), vec![]));
        }
        let coded = self.measure.columns.iter().filter_map(|&part| keys.columns().get(part).cloned());
        let found =
            pass.io.within(&table, &self.measure, &ranges(&Vec::from_iter(coded), wanted)?, &table.layout.columns()).await?;
        let [firsts, lasts] = [0, 1].map(|end| found.rows.column(self.by + end).as_primitive::<Int64Type>().values());
        let chunks = (0..).zip(keys.find(&found.rows.columns()[..self.by], found.len())?).filter_map(|(row, key)| {
            Some((row, (key?, [firsts[row as usize], lasts[row as usize]]))).filter(|(_, chunk)| keep(*chunk))
        });
        let (rows, chunks): (Vec<u32>, _) = chunks.unzip();
        Ok((found.take(&rows)?, chunks))
    }

    /// The columns of the states.
    pub(super) fn states_in<'a>(&self, chunks: &'a RecordBatch) -> &'a [ArrayRef] {
        &chunks.columns()[self.by + 3..]
    }

    /// A *cut*: the row of a new chunk, whose last place is not known yet.
    pub(super) fn cut(&self, key: Vec<ArrayRef>, place: i64, earlier: usize, states: &[ArrayRef]) -> Result<RecordBatch> {
        let places = [Some(place), None, Some(earlier as i64)].map(|place| Arc::new(Int64Array::from(vec![place])) as ArrayRef);
        batch(&self.state.schema, [&key[..], &places, states].concat(), 1)
    }

    pub(super) fn ending_at(&self, chunks: &RecordBatch, lasts: Vec<i64>) -> Result<RecordBatch> {
        self.with_column(chunks, self.by + 1, lasts)
    }

    fn with_column(&self, chunks: &RecordBatch, at: usize, values: Vec<i64>) -> Result<RecordBatch> {
        let mut columns = chunks.columns().to_vec();
        columns[at] = Arc::new(Int64Array::from(values));
        batch(&self.state.schema, columns, chunks.num_rows())
    }

    /// The chunks that result from dividing some chunks at some cuts. A cut in no chunk divides a partition that had none.
    pub(super) fn tiled(&self, chunks_and_cuts: Vec<RecordBatch>) -> Result<RecordBatch> {
        let (order, key) = (Order::ascending(0..=self.by), Vec::from_iter(0..self.by));
        let rows = order.sort(&concat(&self.state.schema, chunks_and_cuts)?)?;
        let starts = runs_of(&rows, &key)?.into_iter().map(|run| run.start as u32);
        let uncut = take_rows(&rows, starts.filter(|&row| rows.column(self.by + 1).is_null(row as usize)))?;
        let (len, mut whole) = (uncut.num_rows(), uncut.columns()[..self.by].to_vec());
        whole.extend(EVERYWHERE.map(|place| Arc::new(Int64Array::from_value(place, len)) as ArrayRef));
        whole.extend(self.state.schema.fields()[whole.len()..].iter().map(|field| new_null_array(field.data_type(), len)));
        let rows = order.sort(&concat(&self.state.schema, [batch(&self.state.schema, whole, len)?, rows])?)?;

        let [firsts, given] = [0, 1].map(|end| rows.column(self.by + end).as_primitive::<Int64Type>());
        let (mut lasts, mut last) = (Vec::with_capacity(rows.num_rows()), i64::MAX);
        for row in 0..rows.num_rows() {
            last = if given.is_valid(row) { given.value(row) } else { last };
            lasts.push(if row + 1 < rows.num_rows() && given.is_null(row + 1) { firsts.value(row + 1) - 1 } else { last });
        }
        let mut is_kept = Vec::from_iter(firsts.values().iter().zip(&lasts).map(|(first, last)| [*first, *last] != EVERYWHERE));
        let mut earlier =
            Vec::from_iter(rows.column(self.by + 2).as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default));
        for run in runs_of(&rows, &key)?.into_iter().filter(|_| !self.states_in(&rows).is_empty()) {
            // Going back from the end: the rows of the chunk at hand, those after it, and the next chunk that is kept.
            let (mut own, mut after, mut next) = (0, 0, run.end - 1);
            for row in (run.start + 1..run.end).rev() {
                if lasts[row - 1] + 1 != firsts.value(row) {
                    break;
                } else if after > 0 && FAR_FROM_THE_END * (earlier[row] + own) <= after {
                    own += earlier[row];
                    (is_kept[row], lasts[row - 1], earlier[next]) = (false, lasts[row], own);
                } else {
                    (after, own, next) = (after + own, earlier[row], row);
                }
            }
        }
        let rows = self.with_column(&self.ending_at(&rows, lasts)?, self.by + 2, earlier)?;
        take_rows(&rows, (0..is_kept.len() as u32).filter(|&row| is_kept[row as usize]))
    }
}
