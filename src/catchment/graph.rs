//! The order of a pond's ripples, and executing them in it.

use std::sync::Arc;
use std::time::Instant;

use roaring::RoaringBitmap;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Ripple;
use crate::error::{ErrorKind, Result, fail};
use crate::run::{Place, RippleReport, Run};
use crate::storage::inheriting;
use crate::task::unfinished;

/// Each attempt starts from a copy of the pond's list of tables, so more would take time by their square, and memory too if
/// all were under way at once.
const MOST_RIPPLES: usize = 1000;
const MOST_AT_ONCE: usize = 64;

/// Each ripple after its parents, and otherwise by name.
pub(super) struct Graph(pub(super) Vec<(Ripple, Arc<Place>)>);

impl Graph {
    pub(super) fn new(mut ripples: Vec<Ripple>) -> Result<Self> {
        ripples.sort_by(|a, b| a.name.cmp(&b.name));
        if ripples.is_empty() {
            fail!(Plan, "it has no ripples; pond! finds those in and below the module that calls it");
        }
        if ripples.len() > MOST_RIPPLES {
            fail!(Limit, "a pond may have {MOST_RIPPLES} ripples; move some to a pond that reads this one");
        }
        if let Some(pair) = ripples.windows(2).find(|pair| pair[0].name == pair[1].name) {
            fail!(Plan, "two ripples are called {}", pair[0].name);
        }
        let mut waiting = Vec::new();
        for (number, ripple) in ripples.iter().enumerate() {
            let parents = ripple.parents.iter().map(|parent| match ripples.iter().position(|other| parent.is(other)) {
                Some(number) => Ok(number),
                None => fail!(Plan, "{}, a parent of {}, is not one of its ripples", parent.name, ripple.name),
            });
            waiting.push((number, parents.collect::<Result<Vec<_>>>()?));
        }
        let (mut places, mut ordered) = (vec![None::<Arc<Place>>; ripples.len()], Vec::new());
        while !waiting.is_empty() {
            let Some(next) = waiting.iter().position(|(_, parents)| parents.iter().all(|&parent| places[parent].is_some()))
            else {
                let names: Vec<_> = cycle(&waiting).into_iter().map(|number| ripples[number].name.as_str()).collect();
                fail!(Plan, "these wait for each other in a cycle: {}", names.join(" -> "));
            };
            let (number, parents) = waiting.remove(next);
            let parents = parents.iter().flat_map(|&parent| &places[parent]);
            let ancestors = parents.flat_map(|parent| parent.ancestors.iter().chain([parent.number])).collect();
            let place = Arc::new(Place { name: ripples[number].name.clone(), number: number as u32, ancestors });
            places[number] = Some(place.clone());
            ordered.push((ripples[number].clone(), place));
        }
        Ok(Self(ordered))
    }

    /// Starts each ripple as a task once its parents have succeeded. After a failure, those under way finish and no more start.
    pub(super) async fn execute(&self, run: &Arc<Run>, retries: u8, reports: &mut Vec<RippleReport>) -> Result<()> {
        let (mut waiting, mut done) = (Vec::from_iter(&self.0), RoaringBitmap::new());
        let (mut tasks, mut errors) = (JoinSet::new(), Vec::new());
        loop {
            let room = if errors.is_empty() { MOST_AT_ONCE - tasks.len() } else { 0 };
            for (ripple, place) in waiting.extract_if(.., |(_, place)| place.ancestors.is_subset(&done)).take(room) {
                let span = tracing::info_span!("ripple", name = ripple.name);
                tasks.spawn(inheriting(attempts(ripple.clone(), place.clone(), run.clone(), retries).instrument(span)));
            }
            let Some(finished) = tasks.join_next().await else { break };
            let (number, report, outcome) = finished.map_err(unfinished)?;
            reports.push(report);
            done.insert(number);
            errors.extend(outcome.err().map(|error| (number, error)));
        }
        // A missing table may be only the consequence of another ripple's error.
        let first = errors
            .into_iter()
            .min_by_key(|(number, error)| (error.awaits.is_some(), error.kind() == ErrorKind::Missing, *number));
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// A way from some ripple back to itself, among ripples that each wait for one of the others.
fn cycle(waiting: &[(usize, Vec<usize>)]) -> Vec<usize> {
    let (mut path, mut next) = (Vec::new(), waiting.first());
    while let Some((number, parents)) = next {
        if let Some(start) = path.iter().position(|seen| seen == number) {
            return [&path[start..], &[*number]].concat();
        }
        path.push(*number);
        next = waiting.iter().find(|(other, _)| parents.contains(other));
    }
    path
}

async fn attempts(ripple: Ripple, place: Arc<Place>, run: Arc<Run>, retries: u8) -> (u32, RippleReport, Result<()>) {
    let (started, mut attempts) = (Instant::now(), 1);
    let outcome = loop {
        match ripple.attempt(&run, &place).await {
            // With the same pinned sources, a table that one lacks would be missing again. A conflict restarts the whole run.
            Err(error) if attempts <= retries.into() && error.awaits.is_none() && error.kind() != ErrorKind::Conflict => {
                tracing::warn!(%error, attempts, "trying the ripple again");
                attempts += 1;
            }
            outcome => break outcome,
        }
    };
    (place.number, RippleReport { name: ripple.name, attempts, elapsed: started.elapsed() }, outcome)
}
