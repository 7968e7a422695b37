//! Writes rows into an empty table, in the table's order. A repeated key is an error.
//!
//! A plan over a sorted table often gives a sorted range of keys on each core. Each such lane goes straight to files of its own,
//! for as long as it stays in order and clear of the others. What is left is sorted, and checked against those files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::order::{Sequence, Span};
use super::{Chunks, Edit, Edited, FileWriter, add_sorted, append_rows, gather};
use crate::error::Result;
use crate::storage::{Batches, DataFile, Holds, Io, Lanes, Table};
use crate::task::alongside;

/// Of each lane, so far.
type Spans = Arc<Mutex<Vec<Option<Span>>>>;

struct Lane {
    number: usize,
    sequence: Sequence,
    spans: Spans,
    /// Its first chunk.
    first: Vec<RecordBatch>,
    later: Batches,
}

pub(super) async fn fill_table(io: &Io, table: &Arc<Table>, Lanes(lanes): Lanes) -> Result<Edited> {
    let spans = Arc::new(Mutex::new(vec![None; lanes.len()]));
    let begin = |(number, rows): (usize, Batches)| {
        let (io, sequence, spans, mut later) = (io.clone(), Sequence::new(&table.layout), spans.clone(), rows.fuse().boxed());
        alongside(async move { Ok(Lane { number, sequence, spans, first: gather(&io, &mut later).await?, later }) })
    };
    let mut lanes = try_join_all(Vec::from_iter(lanes.into_iter().enumerate().map(begin))).await?;
    lanes.retain(|lane| !lane.first.is_empty());
    // Short lanes are better off in one file.
    const WORTH_FILES: usize = 1 << 15;
    let mut is_direct = lanes.len() == 1
        || lanes.iter().flat_map(|lane| &lane.first).map(RecordBatch::num_rows).sum::<usize>() > WORTH_FILES * lanes.len();
    for lane in &mut lanes {
        for batch in lane.first.clone() {
            is_direct = is_direct && lane.admits(&batch)?;
        }
    }
    let (mut edit, mut rest, count) = (Edit::new(io, table), Vec::new(), lanes.len());
    if is_direct {
        let write = |lane: Lane| alongside(lane.write(io.clone(), FileWriter::one_of(count, io, &table.layout, Holds::Rows)));
        for (files, left) in try_join_all(Vec::from_iter(lanes.into_iter().map(write))).await? {
            edit.add_files(files);
            rest.extend(left);
        }
    } else {
        rest.extend(lanes.into_iter().map(|lane| stream::iter(lane.first).map(Ok).chain(lane.later).boxed()));
    }
    let early = edit.finish().await?;
    if rest.is_empty() {
        return Ok(early);
    }
    let chunks = Chunks::new(io, &table.layout, Lanes(rest).merged());
    let late = match table.layout.key.as_ref().filter(|_| is_direct) {
        Some(key) => add_sorted(io, &early.table, key, chunks, "").await?,
        None => append_rows(io, &early.table, chunks.into_rows()).await?,
    };
    Ok(Edited { table: late.table, tally: early.tally + late.tally })
}

impl Lane {
    /// Whether these rows can follow the lane's earlier ones.
    fn admits(&mut self, rows: &RecordBatch) -> Result<bool> {
        if !self.sequence.continues(rows)? {
            return Ok(false);
        }
        let (mut spans, Some([first, last])) = (self.spans.lock(), &self.sequence.span) else { return Ok(true) };
        let mut others =
            spans.iter().enumerate().filter(|(number, _)| *number != self.number).filter_map(|(_, span)| span.as_ref());
        let is_clear = others.all(|[low, high]| last < low || high < first);
        if is_clear {
            spans[self.number].clone_from(&self.sequence.span);
        }
        Ok(is_clear)
    }

    /// Its files, and the rows from the first batch that was out of place.
    async fn write(mut self, io: Io, mut writer: FileWriter) -> Result<(Vec<DataFile>, Option<Batches>)> {
        let mut admitted = std::mem::take(&mut self.first).into_iter();
        loop {
            let batch = match admitted.next() {
                Some(batch) => batch,
                None => match self.later.try_next().await? {
                    Some(batch) if self.admits(&batch)? => batch,
                    stray => {
                        let rest = stray.map(|batch| stream::iter([Ok(batch)]).chain(self.later).boxed());
                        return Ok((writer.finish().await?, rest));
                    }
                },
            };
            io.storage.progress.rows_written.add(batch.num_rows() as u64);
            writer.push(batch).await?;
        }
    }
}
