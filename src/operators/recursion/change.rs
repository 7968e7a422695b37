//! Takes a change through a recursion's rounds, in order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use millpond_sql::{MOST_ROUNDS, too_many_rounds};

use super::Recursion;
use crate::error::{Result, error};
use crate::operators::Pass;
use crate::storage::Found;
use crate::zset::{Interner, KeySet, Order, ZSet, batch, bytes_of, runs_of, take_rows, under};

/// One row in one round.
#[derive(Clone, Copy, Default)]
struct Derived {
    round: i64,
    /// The count and the copies, as they are and as they are stored.
    now: [i64; 2],
    stored: [i64; 2],
}

/// The rows that the change has met so far, numbered from 0, each with all of its rounds.
#[derive(Default)]
struct Met {
    numbers: Interner,
    /// The rows in the order of their numbers, each batch with the number of its first.
    batches: Vec<(usize, RecordBatch)>,
    /// By row, in the order of the rounds.
    rounds: Vec<Vec<Derived>>,
    /// Their stored rows, each lookup with the number of its first key.
    found: Vec<(usize, Found)>,
    bytes: usize,
}

/// What is left to do in one round.
#[derive(Default)]
struct Pending {
    derivations: Vec<ZSet>,
    /// The rows that have gained or lost a copy in an earlier round.
    revisits: Vec<usize>,
}

impl Met {
    /// Each row's number. Rows that are new have their stored rounds looked up.
    async fn meet(&mut self, pass: &Pass<'_>, recursion: &Recursion, rows: &RecordBatch) -> Result<Vec<usize>> {
        let (first, width) = (self.rounds.len(), rows.num_columns());
        let (numbers, new) = self.numbers.intern(rows.columns(), rows.num_rows())?;
        if new.is_empty() {
            return Ok(numbers);
        }
        let (new, table) = (take_rows(rows, new)?, pass.state(&recursion.state)?);
        let keys = KeySet::new(new.columns(), new.num_rows())?;
        let found = pass.io.lookup(&table, &Vec::from_iter(0..width), &keys, &table.layout.columns(), None).await?;
        let [rounds, counts, copies] = [0, 1, 2].map(|at| found.rows.column(width + at).as_primitive::<Int64Type>().values());
        self.rounds.resize(first + new.num_rows(), vec![]);
        for (row, &key) in found.keys.iter().enumerate() {
            let stored = [counts[row], copies[row]];
            self.rounds[first + key as usize].push(Derived { round: rounds[row], now: stored, stored });
        }
        self.rounds[first..].iter_mut().for_each(|own| own.sort_unstable_by_key(|derived| derived.round));
        self.bytes += bytes_of(&new) + bytes_of(&found.rows) + 2 * size_of::<Derived>() * new.num_rows();
        self.batches.push((first, new));
        self.found.push((first, found));
        pass.io.admit(self.bytes).map(|()| numbers)
    }

    fn rows(&self, schema: &SchemaRef, numbers: &[usize]) -> Result<RecordBatch> {
        let (mut used, mut batches) = (HashMap::new(), Vec::new());
        let place = |&number: &usize| {
            let at = self.batches.partition_point(|(first, _)| *first <= number) - 1;
            let own = *used.entry(at).or_insert_with(|| {
                batches.push(&self.batches[at].1);
                batches.len() - 1
            });
            (own, number - self.batches[at].0)
        };
        let places = Vec::from_iter(numbers.iter().map(place));
        if places.is_empty() {
            Ok(RecordBatch::new_empty(schema.clone()))
        } else {
            Ok(interleave_record_batch(&batches, &places)?)
        }
    }

    /// The position of a round among a row's, which gains it if need be.
    fn round_of(&mut self, number: usize, round: i64) -> usize {
        let own = &mut self.rounds[number];
        own.binary_search_by_key(&round, |derived| derived.round).unwrap_or_else(|at| {
            own.insert(at, Derived { round, ..Derived::default() });
            at
        })
    }
}

impl Recursion {
    /// `first` is the first term's change, and `stepped` what the change to the step's other inputs makes of the stored rounds.
    pub(super) async fn change_of(&self, pass: &Pass<'_>, schema: &SchemaRef, first: &ZSet, stepped: &ZSet) -> Result<ZSet> {
        let (mut met, mut pending) = (Met::default(), BTreeMap::<i64, Pending>::new());
        pending.entry(0).or_default().derivations.push(first.with_rows(under(schema, first.rows())?));
        by_round(schema, stepped, &mut pending)?;
        while let Some((round, Pending { derivations, mut revisits })) = pending.pop_first() {
            let change = ZSet::sum(schema, &derivations)?;
            if round >= MOST_ROUNDS as i64 && !change.is_empty() {
                return Err(too_many_rounds().into());
            }
            for (number, weight) in met.meet(pass, self, change.rows()).await?.into_iter().zip(change.weights()) {
                let at = met.round_of(number, round);
                let count = &mut met.rounds[number][at].now[0];
                *count =
                    count.checked_add(*weight).ok_or_else(|| error!(Data, "overflow in the number of rows of a recursion"))?;
                if *count < 0 {
                    return Err(error!(Corrupt, "a recursion was told to retract more rows than it holds"));
                }
                revisits.push(number);
            }
            let (mut numbers, mut weights) = (Vec::new(), Vec::new());
            for number in revisits {
                let at = met.round_of(number, round);
                let (earlier, [own, later @ ..]) = met.rounds[number].split_at_mut(at) else { continue };
                let is_first = own.now[0] > 0 && earlier.iter().all(|earlier| earlier.now[0] == 0);
                let copies = if self.is_distinct { is_first.into() } else { own.now[0] };
                if copies != own.now[1] {
                    numbers.push(number);
                    weights.push(copies - std::mem::replace(&mut own.now[1], copies));
                    later
                        .iter()
                        .filter(|_| self.is_distinct)
                        .for_each(|later| pending.entry(later.round).or_default().revisits.push(number));
                }
            }
            if !numbers.is_empty() {
                let rounds: ArrayRef = Arc::new(Int64Array::from_value(round, numbers.len()));
                let rows =
                    batch(pass.schema(self.path[0]), [met.rows(schema, &numbers)?.columns(), &[rounds]].concat(), numbers.len())?;
                by_round(schema, &self.through_step(pass, ZSet::new(rows, weights)).await?, &mut pending)?;
            }
        }
        self.store(pass, schema, met)
    }

    /// What the step makes of a change to the earlier rounds alone. Its other inputs are as they now are.
    async fn through_step(&self, pass: &Pass<'_>, mut change: ZSet) -> Result<ZSet> {
        for (&below, &id) in self.path.iter().zip(&self.path[1..]) {
            let node = &pass.tree.nodes[id];
            let of = |&child: &usize| if child == below { change.clone() } else { ZSet::empty(pass.schema(child)) };
            change = pass.step(node, &Vec::from_iter(node.children.iter().map(of))).await?;
        }
        Ok(change)
    }

    /// Replaces the stored rounds that differ, and gives the result's change.
    fn store(&self, pass: &Pass<'_>, schema: &SchemaRef, met: Met) -> Result<ZSet> {
        let (mut numbers, mut columns) = (Vec::new(), [Vec::new(), Vec::new(), Vec::new()]);
        for (number, own) in met.rounds.iter().enumerate() {
            for Derived { round, now, .. } in own.iter().filter(|own| own.now != own.stored && own.now[0] > 0) {
                numbers.push(number);
                columns.iter_mut().zip([*round, now[0], now[1]]).for_each(|(column, value)| column.push(value));
            }
        }
        let columns = columns.map(|column| Arc::new(Int64Array::from(column)) as ArrayRef);
        let new = batch(&self.state.schema, [met.rows(schema, &numbers)?.columns(), &columns].concat(), numbers.len())?;
        self.state.replace(pass, Found::none(&self.state.schema), &new)?;
        for (first, found) in &met.found {
            let rounds = found.rows.column(schema.fields().len()).as_primitive::<Int64Type>();
            let differs = |&row: &u32| {
                let own = &met.rounds[first + found.keys[row as usize] as usize];
                own.iter().any(|own| own.round == rounds.value(row as usize) && own.now != own.stored)
            };
            self.state.replace(pass, found.take(&Vec::from_iter((0..found.len() as u32).filter(differs)))?, &new.slice(0, 0))?;
        }
        let gained = met.rounds.iter().map(|own| own.iter().map(|own| own.now[1] - own.stored[1]).sum::<i64>());
        let (numbers, weights): (Vec<_>, Vec<_>) = gained.enumerate().filter(|(_, weight)| *weight != 0).unzip();
        Ok(ZSet::new(met.rows(schema, &numbers)?, weights))
    }
}

/// Adds each row of the step's change to the round after the one that it came from.
fn by_round(schema: &SchemaRef, stepped: &ZSet, pending: &mut BTreeMap<i64, Pending>) -> Result<()> {
    let width = schema.fields().len();
    let order = Order::ascending([width]).positions(stepped.rows())?;
    let sorted = take_rows(stepped.rows(), order.iter().copied())?;
    let rows = under(schema, &sorted.project(&Vec::from_iter(0..width))?)?;
    for run in runs_of(&sorted, &[width])? {
        let round = sorted.column(width).as_primitive::<Int64Type>().value(run.start);
        let weights = order[run.clone()].iter().map(|&row| stepped.weights()[row as usize]);
        pending.entry(round + 1).or_default().derivations.push(ZSet::new(rows.slice(run.start, run.len()), weights));
    }
    Ok(())
}
