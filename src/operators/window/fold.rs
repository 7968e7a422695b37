//! Evaluates a window's calls over sorted rows, and cuts those into chunks on the way. A recompute and a change both come here.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::Int64Type;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::Window;
use super::calls::{Call, Peers};
use crate::error::{Result, fail};
use crate::operators::plain_names;
use crate::storage::{Batches, Io};
use crate::zset::{Flat, batch, bytes_of, columns_at, concat, places, runs_of, show_row, take_rows};

/// What each of some runs of rows continues from.
pub(super) struct Starts {
    /// For each carried call. NULL is the state before a partition's first row.
    states: Vec<ArrayRef>,
    /// How many rows of the run's first chunk come before it, and the place of the last of those.
    earlier: Vec<(usize, i64)>,
}

pub(super) struct Advanced {
    /// With their results.
    pub(super) rows: RecordBatch,
    /// A row of the ends for each run.
    pub(super) ends: RecordBatch,
    pub(super) cuts: Vec<RecordBatch>,
}

fn taken(columns: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    let of =
        |own: &ArrayRef| if own.is_empty() { Ok(new_null_array(own.data_type(), rows.len())) } else { take(own, rows, None) };
    Ok(columns.iter().map(of).collect::<Result<_, _>>()?)
}

fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow::compute::concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
}

impl Starts {
    /// Each run starts a chunk, with the states in its row of these columns if it has one.
    pub(super) fn of_chunks(states: &[ArrayRef], rows: &UInt32Array) -> Result<Self> {
        Ok(Self { states: taken(states, rows)?, earlier: vec![(0, 0); rows.len()] })
    }
}

impl Window {
    /// Each run continues from its row in `ends`, if it has one.
    pub(super) fn after_ends(&self, ends: &RecordBatch, rows: &UInt32Array) -> Result<Starts> {
        let (counts, states) = ends.columns()[self.by.len() + self.order.0.len()..].split_last().expect("an end has a count");
        let mut starts = Starts::of_chunks(states, rows)?;
        if self.chunks.is_some() {
            let (counts, places) = (counts.as_primitive::<Int64Type>(), places(ends.column(self.by.len()), self.order.0[0].1)?);
            let earlier = |row: u32| (counts.value(row as usize) as usize, places[row as usize]);
            starts.earlier = rows.iter().map(|row| row.map_or((0, 0), earlier)).collect();
        }
        Ok(starts)
    }

    /// Each row's place in the first sort column.
    pub(super) fn places(&self, rows: &RecordBatch) -> Result<Vec<i64>> {
        places(rows.column(self.order.0[0].0), self.order.0[0].1)
    }

    fn peer_columns(&self) -> Option<Vec<usize>> {
        Some(self.whole_order().columns()[..self.by.len() + self.peers?].to_vec())
    }

    /// Evaluates rows that are in order. `runs` cover them, none is empty, and a framed call takes each for a whole partition.
    pub(super) fn advance(&self, rows: &RecordBatch, runs: &[Range<usize>], starts: Starts) -> Result<Advanced> {
        if runs.is_empty() {
            let [rows, ends] = [&self.schema, &self.ends.schema].map(|schema| RecordBatch::new_empty(schema.clone()));
            return Ok(Advanced { rows, ends, cuts: vec![] });
        }
        self.check_along(rows)?;
        let (len, peers) =
            (rows.num_rows(), self.peer_columns().map(|columns| runs_of(rows, &columns)).transpose()?.unwrap_or_default());
        let mut inputs = Vec::new();
        for call in self.carried() {
            let is_first = || peers.iter().flat_map(|peers| peers.clone().map(|row| (row == peers.start).then_some(true)));
            inputs.push(match call.peers {
                Peers::Once => vec![Arc::new(BooleanArray::from_iter(is_first())) as ArrayRef],
                _ => call.inputs.iter().map(|input| input.evaluate(rows)?.into_array(len)).collect::<Result<_, _>>()?,
            });
        }
        let mut folding = Folding {
            window: self,
            runs,
            inputs,
            starts: starts.states,
            results: vec![],
            ends: vec![],
            next: (0, 0),
            cut_at: None,
        };
        let (counts, cuts) = folding.cut(rows, starts.earlier)?;
        folding.fold_to(runs.len() - 1, len)?;

        let whole = |pieces: &[Vec<ArrayRef>], at: usize| joined(&Vec::from_iter(pieces.iter().map(|piece| piece[at].clone())));
        let (mut results, mut carried) = (rows.columns().to_vec(), 0);
        let mut ends = take_rows(&rows.project(&self.whole_order().columns())?, runs.iter().map(|run| run.end as u32 - 1))?
            .columns()
            .to_vec();
        for call in &self.calls {
            results.push(match call {
                Call::Framed(framed, _) => joined(
                    &runs.iter().map(|run| framed.evaluate(&rows.slice(run.start, run.len()))).collect::<Result<Vec<_>, _>>()?,
                )?,
                Call::Carried(call) => {
                    ends.push(whole(&folding.ends, carried)?);
                    let own = whole(&folding.results, carried)?;
                    carried += 1;
                    let shared = |peers: &Range<usize>| {
                        std::iter::repeat_n(
                            (if call.peers == Peers::First { peers.start } else { peers.end - 1 }) as u32,
                            peers.len(),
                        )
                    };
                    match call.peers {
                        Peers::First | Peers::Last => {
                            take(&own, &UInt32Array::from_iter_values(peers.iter().flat_map(shared)), None)?
                        }
                        Peers::Apart | Peers::Once => own,
                    }
                }
            });
        }
        ends.push(Arc::new(Int64Array::from(counts)));
        Ok(Advanced { rows: batch(&self.schema, results, len)?, ends: batch(&self.ends.schema, ends, runs.len())?, cuts })
    }

    /// Evaluates a sorted stream. Each item has the ends of only those partitions that have ended.
    pub(super) fn stream(self, io: Io, sorted: Batches) -> BoxStream<'static, Result<Advanced>> {
        let is_framed = self.calls.iter().any(|call| call.carried().is_none());
        let sorted = match if is_framed { Some(self.by.clone()) } else { self.peer_columns() } {
            Some(columns) => in_whole_runs(io, sorted, columns),
            None => sorted,
        };
        // The end of the partition that the last batch ended in.
        let open = Some(RecordBatch::new_empty(self.ends.schema.clone()));
        let advanced = stream::try_unfold((open, self, sorted), |(open, window, mut rows)| async move {
            let Some(mut open) = open else { return Ok(None) };
            Ok(Some(match rows.try_next().await? {
                Some(piece) => (window.advance_piece(&piece, &mut open)?, (Some(open), window, rows)),
                None => (
                    Advanced { rows: RecordBatch::new_empty(window.schema.clone()), ends: open, cuts: vec![] },
                    (None, window, rows),
                ),
            }))
        });
        advanced.boxed()
    }

    fn advance_piece(&self, rows: &RecordBatch, open: &mut RecordBatch) -> Result<Advanced> {
        let runs = runs_of(rows, &self.by)?;
        let continues = open.num_rows() > 0
            && !runs.is_empty()
            && Flat::new(&open.columns()[..self.by.len()])?.is_equal(0, &Flat::new(&columns_at(&rows.slice(0, 1), &self.by))?, 0);
        let earlier = UInt32Array::from_iter((0..runs.len()).map(|run| (run == 0 && continues).then_some(0)));
        let advanced = self.advance(rows, &runs, self.after_ends(open, &earlier)?)?;
        let Some(last) = runs.len().checked_sub(1) else { return Ok(advanced) };
        let before = std::mem::replace(open, advanced.ends.slice(last, 1));
        let ended = [before.slice(0, if continues { 0 } else { before.num_rows() }), advanced.ends.slice(0, last)];
        Ok(Advanced { ends: concat(&self.ends.schema, ended)?, ..advanced })
    }

    fn check_along(&self, rows: &RecordBatch) -> Result<()> {
        for &(column, _) in &self.order.0[..self.appends_along.unwrap_or(0)] {
            if let Some(row) = rows.column(column).logical_nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
                fail!(
                    Data,
                    "an append cannot accumulate along a NULL, as in {}; filter it out, or use merge",
                    self.show(rows, row)?
                );
            }
        }
        Ok(())
    }

    pub(super) fn show(&self, rows: &RecordBatch, row: usize) -> Result<String> {
        let columns = self.whole_order().columns();
        Ok(show_row(&plain_names(rows)?, &columns[..self.by.len() + self.appends_along.unwrap_or(0)], row))
    }
}

/// The carried calls, folded in pieces that each end at a cut, since a state is wanted there.
struct Folding<'a> {
    window: &'a Window,
    runs: &'a [Range<usize>],
    /// These two are by call.
    inputs: Vec<Vec<ArrayRef>>,
    starts: Vec<ArrayRef>,
    /// These two are by piece, and then by call.
    results: Vec<Vec<ArrayRef>>,
    ends: Vec<Vec<ArrayRef>>,
    /// The run and the row that the next piece starts with, and the states there if that is at a cut.
    next: (usize, usize),
    cut_at: Option<Vec<ArrayRef>>,
}

impl Folding<'_> {
    /// Folds the rows before `row`, which is in this run or at its end. Adds the states of every run on the way to the ends.
    fn fold_to(&mut self, run: usize, row: usize) -> Result<()> {
        let (first, from) = std::mem::replace(&mut self.next, (run, row));
        let groups = Vec::from_iter(self.runs[first..=run].iter().map(|own| own.start.max(from) - from..own.end.min(row) - from));
        let (mut results, mut ends) = (Vec::new(), Vec::new());
        for (at, call) in self.window.carried().enumerate() {
            let carried = match &self.cut_at {
                Some(states) => joined(&[states[at].clone(), self.starts[at].slice(first + 1, run - first)])?,
                None => self.starts[at].slice(first, run + 1 - first),
            };
            let inputs = Vec::from_iter(self.inputs[at].iter().map(|input| input.slice(from, row - from)));
            let (result, states) = call.running.run(&inputs, &groups, &carried)?;
            results.push(result);
            ends.push(states);
        }
        self.results.push(results);
        self.ends.push(ends);
        Ok(())
    }

    /// Folds as far as the last cut. Gives the number of rows in each run's last chunk, and the cuts.
    fn cut(&mut self, rows: &RecordBatch, earlier: Vec<(usize, i64)>) -> Result<(Vec<i64>, Vec<RecordBatch>)> {
        let (mut counts, mut cuts, mut places) = (Vec::with_capacity(self.runs.len()), Vec::new(), Vec::new());
        let one = |states: &[ArrayRef], row: usize| take_arrays(states, &UInt32Array::from(vec![row as u32]), None);
        for (number, (run, (mut count, last))) in self.runs.iter().zip(earlier).enumerate() {
            let mut start = run.start;
            if let Some(chunks) = self.window.chunks.as_ref().filter(|chunks| count + run.len() > chunks.least_rows()) {
                if places.is_empty() {
                    places = self.window.places(rows)?;
                }
                let mut size = chunks.rows_after(&one(&self.starts, number)?);
                let is_new_place = |&row: &usize| places[row] != if row == run.start { last } else { places[row - 1] };
                while count + run.end - start >= size + size / 2
                    && let Some(row) = (start + size.saturating_sub(count)..run.end).find(is_new_place)
                {
                    let ended = number - self.next.0;
                    self.fold_to(number, row)?;
                    let ends = self.ends.last_mut().expect("a piece was just folded");
                    let states = one(ends, ended)?;
                    ends.iter_mut().for_each(|states| *states = states.slice(0, ended));
                    cuts.push(chunks.cut(
                        one(&columns_at(rows, &self.window.by), row)?,
                        places[row],
                        count + row - start,
                        &states,
                    )?);
                    (size, start, count, self.cut_at) = (chunks.rows_after(&states), row, 0, Some(states));
                }
            }
            counts.push((count + run.end - start) as i64);
        }
        Ok((counts, cuts))
    }
}

/// The same rows, in batches that each hold all of those which are equal to any of its own in some columns.
fn in_whole_runs(io: Io, sorted: Batches, columns: Vec<usize>) -> Batches {
    let batches = stream::try_unfold(
        (io, sorted.fuse(), columns, Vec::<RecordBatch>::new()),
        |(io, mut rows, columns, mut held)| async move {
            let mut bytes = 0;
            let ended = loop {
                let Some(piece) = rows.try_next().await? else { break std::mem::take(&mut held) };
                let Some(last) = runs_of(&piece, &columns)?.pop() else { continue };
                if last.start > 0 {
                    held.push(piece.slice(0, last.start));
                    break std::mem::replace(&mut held, vec![piece.slice(last.start, last.len())]);
                }
                bytes += bytes_of(&piece);
                io.admit(bytes)?;
                held.push(piece);
            };
            let Some(schema) = ended.first().map(RecordBatch::schema) else { return Ok(None) };
            Ok(Some((concat(&schema, ended)?, (io, rows, columns, held))))
        },
    );
    batches.boxed()
}
