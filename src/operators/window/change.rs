//! A window's change: new rows continue from their partition's end, and any other change has its *stretches* evaluated twice.
//!
//! A stretch is some neighbouring chunks, or a whole partition that has none. It is evaluated as if it were a partition, so a framed
//! call is wrong near its edges. It is therefore made to reach so far beyond its changed rows that those results are equally wrong
//! before and after, and cancel.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};

use super::Window;
use super::chunks::{Chunk, Chunks};
use super::fold::{Advanced, Starts};
use crate::error::{Result, fail};
use crate::operators::{NodeId, Pass};
use crate::storage::Found;
use crate::zset::{
    EVERYWHERE, Flat, KeySet, Order, Span, ZSet, batch, columns_at, concat, number_at, ordinal, runs_of, take_rows,
};

/// What some partitions' change comes to.
struct Outcome {
    change: ZSet,
    ends: RecordBatch,
    /// The stored chunks that are replaced, and the chunks and cuts that replace them.
    old_chunks: Vec<Found>,
    new_chunks: Vec<RecordBatch>,
}

struct Stretch {
    partition: u32,
    span: Span,
    /// The position of its first chunk among those that were found.
    first: Option<u32>,
}

/// The rows of some stretches as they are, and those that the change has retracted, in order.
struct Merged {
    rows: RecordBatch,
    /// For each: whether it was there before, and whether it is now.
    is_there: Vec<[bool; 2]>,
    stretches: Vec<(Stretch, Range<usize>)>,
    /// Empty if no stretch has chunks.
    places: Vec<i64>,
}

impl Window {
    pub(super) async fn change_of(&self, pass: &Pass<'_>, child: NodeId, change: &ZSet) -> Result<ZSet> {
        let is_passed_on = |weight: i64| weight < 0 && self.appends_along.is_some();
        let (retracted, change) =
            (change.filter(|_, weight| is_passed_on(weight))?, change.filter(|_, weight| !is_passed_on(weight))?);
        let (keys, numbers) = KeySet::group(&columns_at(change.rows(), &self.by), change.len())?;
        let ends = if self.keeps_ends { self.ends.groups(pass, &keys).await? } else { Found::none(&self.ends.schema) };
        let follows = self.follow_their_ends(&change, &numbers, &ends, keys.len())?;

        let following = change.filter(|row, _| follows[numbers[row] as usize])?.expand(1)?;
        let (others, their_keys) = (change.filter(|row, _| !follows[numbers[row] as usize])?, keys.filter(|key| !follows[key])?);
        let (one, other) =
            (self.continued(pass, &following, &ends.rows).await?, self.revised(pass, child, &others, &their_keys).await?);
        if self.keeps_ends {
            self.ends.replace(pass, ends, &concat(&self.ends.schema, [one.ends, other.ends])?)?;
        }
        if let Some(chunks) = &self.chunks {
            let mut new = Some(chunks.tiled([one.new_chunks, other.new_chunks].concat())?).filter(|new| new.num_rows() > 0);
            let none = || RecordBatch::new_empty(chunks.state.schema.clone());
            for old in one.old_chunks.into_iter().chain(other.old_chunks).filter(|old| old.len() > 0) {
                chunks.state.replace(pass, old, &new.take().unwrap_or_else(none))?;
            }
            new.map_or(Ok(()), |new| chunks.state.replace(pass, Found::none(&chunks.state.schema), &new))?;
        }
        let nulls = self.schema.fields()[change.rows().num_columns()..]
            .iter()
            .map(|field| new_null_array(field.data_type(), retracted.len()));
        let columns: Vec<ArrayRef> = retracted.rows().columns().iter().cloned().chain(nulls).collect();
        ZSet::together(
            &self.schema,
            &[one.change, other.change, retracted.with_rows(batch(&self.schema, columns, retracted.len())?)],
        )
    }

    /// For each partition, whether the change only adds rows after its last.
    fn follow_their_ends(&self, change: &ZSet, numbers: &[u32], ends: &Found, partitions: usize) -> Result<Vec<bool>> {
        let (mut follows, mut end_of) = (vec![self.keeps_ends; partitions], vec![None; partitions]);
        if !self.keeps_ends {
            return Ok(follows);
        }
        ends.keys.iter().enumerate().for_each(|(row, &partition)| end_of[partition as usize] = Some(row));
        let order = Order(self.order.0[..self.appends_along.or(self.peers).unwrap_or(self.order.0.len())].to_vec());
        let mark = Order(order.0.iter().enumerate().map(|(at, &(_, options))| (self.by.len() + at, options)).collect());
        let (rows, marks) = (order.encode(change.rows())?, mark.encode(&ends.rows)?);
        for (row, (&partition, &weight)) in numbers.iter().zip(change.weights()).enumerate() {
            let to_end = end_of[partition as usize].map(|end| rows.row(row).cmp(marks.row(end)));
            let is_late = to_end.is_some_and(|to_end| to_end.is_lt() || to_end.is_eq() && self.peers.is_some());
            if is_late && self.appends_along.is_some() {
                let row = self.show(change.rows(), row)?;
                fail!(
                    Data,
                    "{row} comes before rows of its group that are already appended; filter it out, rebuild, or use merge"
                );
            }
            follows[partition as usize] &= !is_late && weight > 0;
        }
        Ok(follows)
    }

    async fn continued(&self, pass: &Pass<'_>, rows: &RecordBatch, ends: &RecordBatch) -> Result<Outcome> {
        let rows = self.whole_order().sort(rows)?;
        let runs = runs_of(&rows, &self.by)?;
        let firsts = take_rows(&rows.project(&self.by)?, runs.iter().map(|run| run.start as u32))?;
        let ends = &if runs.is_empty() { ends.slice(0, 0) } else { ends.clone() };
        let earlier = KeySet::new(&ends.columns()[..self.by.len()], ends.num_rows())?.find(firsts.columns(), runs.len())?;
        let Advanced { rows, ends, cuts } = self.advance(&rows, &runs, self.after_ends(ends, &earlier.into())?)?;
        let mut outcome = Outcome { change: ZSet::uniform(rows, 1), ends, old_chunks: vec![], new_chunks: cuts };
        if let Some(chunks) = self.chunks.as_ref().filter(|_| !outcome.new_chunks.is_empty()) {
            let cuts = concat(&chunks.state.schema, outcome.new_chunks.clone())?;
            let keys = KeySet::new(&cuts.columns()[..self.by.len()], cuts.num_rows())?;
            let wanted = Vec::from_iter((0..keys.len() as u32).map(|key| (key, EVERYWHERE)));
            let (stored, _) = chunks.find(pass, &keys, &wanted, |_| true).await?;
            outcome.new_chunks.push(stored.rows.clone());
            outcome.old_chunks.push(stored);
        }
        Ok(outcome)
    }

    async fn revised(&self, pass: &Pass<'_>, child: NodeId, change: &ZSet, keys: &KeySet) -> Result<Outcome> {
        let (mut known, mut old_chunks, mut current) = (BTreeMap::<Chunk, u32>::new(), Vec::new(), Vec::new());
        let chunks =
            self.chunks.as_ref().filter(|own| !change.is_empty() && pass.state(&own.state).is_ok_and(|table| table.rows() > 0));
        let mut wanted = chunks.map_or(Ok(vec![]), |chunks| self.around(chunks, change, keys))?;
        let merged = loop {
            if let Some(chunks) = chunks {
                let (found, mut new) = chunks.find(pass, keys, &wanted, |chunk| !known.contains_key(&chunk)).await?;
                if new.is_empty() && !known.is_empty() {
                    fail!(Corrupt, "a window lacks one of its chunks");
                }
                let before = known.len() as u32;
                known.extend(new.iter().copied().zip(before..));
                new.sort_unstable();
                current.push(self.rows_in(pass, chunks, keys, &new).await?);
                old_chunks.push(found);
            }
            if old_chunks.len() <= 1 {
                let is_short =
                    |key: usize| known.range((key as u32, [i64::MIN; 2])..=(key as u32, [i64::MAX; 2])).next().is_none();
                current.push(pass.lookup(child, &self.by, &keys.filter(is_short)?, None).await?);
            }
            let merged = self.merged(&concat(pass.schema(child), current.clone())?, change, keys, &known)?;
            wanted = chunks.map_or_else(Vec::new, |chunks| merged.lacking(chunks));
            if wanted.is_empty() {
                break merged;
            }
        };
        drop(current);
        let (stored, states) = match &self.chunks {
            Some(chunks) => {
                let stored = concat(&chunks.state.schema, old_chunks.iter().map(|found| found.rows.clone()))?;
                (Some(stored.clone()), chunks.states_in(&stored).to_vec())
            }
            None => (None, self.carried().map(|call| new_null_array(&call.running.state_type(), 0)).collect()),
        };
        let ((old, _), (mut new, kept)) = (self.at(&merged, 0, &states)?, self.at(&merged, 1, &states)?);
        if let Some((chunks, stored)) = self.chunks.as_ref().zip(stored) {
            let (firsts, lasts): (Vec<_>, _) =
                stretches(&known).into_iter().filter_map(|own| Some((own.first?, own.span[1]))).unzip();
            new.cuts.push(chunks.ending_at(&take_rows(&stored, firsts)?, lasts)?);
        }
        let ends = take_rows(&new.ends, (0..).zip(kept).filter(|(_, own)| own.span[1] == i64::MAX).map(|(run, _)| run))?;
        Ok(Outcome { change: merged.difference(&old.rows, &new.rows)?, ends, old_chunks, new_chunks: new.cuts })
    }

    /// The places that a change is expected to need in each partition.
    fn around(&self, chunks: &Chunks, change: &ZSet, keys: &KeySet) -> Result<Vec<(u32, Span)>> {
        let is_carried = self.carried().next().is_some();
        let span = |place: i64| {
            let (at, reach) = (number_at(place), 2.0 * chunks.reach.distance_at(place));
            let [start, end] =
                if chunks.reach.distance > 0.0 && reach.is_finite() { [at - reach, at + reach].map(ordinal) } else { [place; 2] };
            [start.min(place), if is_carried { i64::MAX } else { end.max(place) }]
        };
        let numbers = keys.find(&columns_at(change.rows(), &self.by), change.len())?;
        Ok(numbers.into_iter().zip(self.places(change.rows())?).filter_map(|(key, place)| Some((key?, span(place)))).collect())
    }

    /// Exactly the child's rows in some chunks, which are in order.
    async fn rows_in(&self, pass: &Pass<'_>, chunks: &Chunks, keys: &KeySet, wanted: &[Chunk]) -> Result<RecordBatch> {
        let rows = chunks.rows.as_ref().expect("a lowered window has a route for its chunks").rows(pass, keys, wanted).await?;
        let (numbers, places) = (keys.find(&columns_at(&rows, &self.by), rows.num_rows())?, self.places(&rows)?);
        let is_wanted = |&row: &u32| {
            let (key, place) = (numbers[row as usize], places[row as usize]);
            let started = &wanted[..wanted.partition_point(|(own, span)| (Some(*own), span[0]) <= (key, place))];
            started.last().is_some_and(|(own, span)| Some(*own) == key && place <= span[1])
        };
        take_rows(&rows, (0..places.len() as u32).filter(is_wanted))
    }

    fn merged(&self, now: &RecordBatch, change: &ZSet, keys: &KeySet, known: &BTreeMap<Chunk, u32>) -> Result<Merged> {
        let (is_added, all) = (change.added_among(now)?, concat(now.schema_ref(), [now.clone(), change.expand(-1)?])?);
        let order = self.whole_order().positions(&all)?;
        let is_there =
            order.iter().map(|&row| is_added.get(row as usize).map_or([true, false], |added| [!added, true])).collect();
        let rows = take_rows(&all, order)?;
        let (runs, whole) = (runs_of(&rows, &self.by)?, |rows| (Stretch { partition: 0, span: EVERYWHERE, first: None }, rows));
        if known.is_empty() {
            return Ok(Merged { rows, is_there, stretches: runs.into_iter().map(whole).collect(), places: vec![] });
        }
        let (places, mut own) = (self.places(&rows)?, Vec::from_iter(std::iter::repeat_with(Vec::new).take(keys.len())));
        stretches(known).into_iter().for_each(|stretch| own[stretch.partition as usize].push(stretch));
        let (firsts, mut stretches) = (take_rows(&rows.project(&self.by)?, runs.iter().map(|run| run.start as u32))?, Vec::new());
        for (key, mut run) in keys.find(firsts.columns(), runs.len())?.into_iter().zip(runs) {
            for stretch in key.map(|key| std::mem::take(&mut own[key as usize])).unwrap_or_default() {
                let end = run.start + places[run.clone()].partition_point(|&place| place <= stretch.span[1]);
                stretches.push((stretch, std::mem::replace(&mut run.start, end)..end));
            }
            stretches.extend((!run.is_empty()).then(|| whole(run)));
        }
        Ok(Merged { rows, is_there, stretches, places })
    }

    /// Evaluates the stretches before the change (0) or after it (1). Also gives those that have any rows then.
    fn at<'a>(&self, merged: &'a Merged, time: usize, states: &[ArrayRef]) -> Result<(Advanced, Vec<&'a Stretch>)> {
        let (mut rows, mut runs, mut kept) = (Vec::with_capacity(merged.is_there.len()), Vec::new(), Vec::new());
        for (stretch, own) in &merged.stretches {
            let start = rows.len();
            rows.extend(own.clone().filter(|&row| merged.is_there[row][time]).map(|row| row as u32));
            if rows.len() > start {
                runs.push(start..rows.len());
                kept.push(stretch);
            }
        }
        let starts = Starts::of_chunks(states, &UInt32Array::from_iter(kept.iter().map(|stretch| stretch.first)))?;
        Ok((self.advance(&take_rows(&merged.rows, rows)?, &runs, starts)?, kept))
    }
}

/// Joins up the chunks that are neighbours.
fn stretches(chunks: &BTreeMap<Chunk, u32>) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for (&(partition, span), &at) in chunks {
        match stretches.last_mut() {
            Some(last) if last.partition == partition && last.span[1].checked_add(1) == Some(span[0]) => last.span[1] = span[1],
            _ => stretches.push(Stretch { partition, span, first: Some(at) }),
        }
    }
    stretches
}

impl Merged {
    /// The place next to each edge of a stretch that is too near a changed row. The rows that a change can affect lie within one
    /// reach of it, and need the rows within one more.
    fn lacking(&self, Chunks { reach, .. }: &Chunks) -> Vec<(u32, Span)> {
        let mut wanted = Vec::new();
        for (Stretch { partition, span, .. }, rows) in self.stretches.iter().filter(|(own, _)| own.span != EVERYWHERE) {
            let mut changed = rows.clone().filter(|&row| self.is_there[row] != [true; 2]);
            let Some(first) = changed.next() else { continue };
            let last = changed.next_back().unwrap_or(first);
            let (before, after) =
                (self.places[rows.start..=first].iter().rev().copied(), self.places[last..rows.end].iter().copied());
            if span[0] > i64::MIN && reach.along(before.clone()).and_then(|near| reach.along(before.skip(near))).is_none() {
                wanted.push((*partition, [span[0] - 1; 2]));
            }
            if span[1] < i64::MAX && reach.along(after.clone()).and_then(|near| reach.along(after.skip(near))).is_none() {
                wanted.push((*partition, [span[1] + 1; 2]));
            }
        }
        wanted
    }

    /// The change between the results before and after, without the rows whose results are the same.
    fn difference(&self, old: &RecordBatch, new: &RecordBatch) -> Result<ZSet> {
        let results = |rows: &RecordBatch| Flat::new(&rows.columns()[self.rows.num_columns()..]);
        let (before, after, mut at, mut altered) = (results(old)?, results(new)?, [0; 2], [Vec::new(), Vec::new()]);
        for is_there in &self.is_there {
            let is_same = *is_there == [true; 2] && before.is_equal(at[0], &after, at[1]);
            for time in (0..2).filter(|&time| is_there[time]) {
                altered[time].extend((!is_same).then_some(at[time] as u32));
                at[time] += 1;
            }
        }
        let [gone, come] = altered;
        ZSet::between(take_rows(old, gone)?, take_rows(new, come)?)
    }
}
