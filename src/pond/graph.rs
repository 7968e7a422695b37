//! The order of a pond's ripples, and executing them in it.

use std::sync::Arc;
use std::time::Instant;

use roaring::RoaringBitmap;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Ripple;
use crate::dependencies::{Ordered, dependencies_first};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::run::{RipplePosition, RippleReport, Run};
use crate::storage::inheriting;
use crate::task::unfinished;

/// Scheduling takes time quadratic in the number of ripples.
const MOST_RIPPLES: usize = 1000;
const MOST_AT_ONCE: usize = 64;

/// The ripples sorted by name, which is the order in which those that are ready start.
pub(crate) struct RippleGraph(pub(crate) Vec<(Ripple, Arc<RipplePosition>)>);

impl RippleGraph {
    pub(crate) fn new(mut ripples: Vec<Ripple>) -> Result<Self> {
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
        let parents_of = |ripple: &Ripple| {
            let unknown = |name| error!(Plan, "{name}, a parent of {}, is not one of its ripples", ripple.name);
            let numbers = ripple
                .parents
                .iter()
                .map(|parent| ripples.iter().position(|other| parent.is(other)).ok_or_else(|| unknown(parent.name.clone())));
            numbers.collect::<Result<Vec<_>>>()
        };
        let parents = ripples.iter().map(parents_of).collect::<Result<Vec<_>>>()?;
        let Ordered { items, cycle } = dependencies_first(&parents, 0..ripples.len());
        if let Some(cycle) = cycle {
            return Err(cycle_of(cycle.into_iter().map(|number| ripples[number].name.as_str())));
        }
        let (mut places, mut ordered) = (vec![None::<Arc<RipplePosition>>; ripples.len()], Vec::new());
        for number in items {
            let parents = parents[number].iter().flat_map(|&parent| &places[parent]);
            let ancestors = parents.flat_map(|parent| parent.ancestors.iter().chain([parent.number])).collect();
            let place = Arc::new(RipplePosition { name: ripples[number].name.clone(), number: number as u32, ancestors });
            places[number] = Some(place.clone());
            ordered.push((ripples[number].clone(), place));
        }
        ordered.sort_by_key(|(_, place)| place.number);
        Ok(Self(ordered))
    }

    /// Starts each ripple as a task once its parents have succeeded. After a failure, those under way finish and no more start.
    pub(crate) async fn execute(&self, run: &Arc<Run>, retries: u8, reports: &mut Vec<RippleReport>) -> Result<()> {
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

pub(super) fn cycle_of<'a>(names: impl Iterator<Item = &'a str>) -> Error {
    error!(Plan, "these depend on each other in a cycle: {}", Vec::from_iter(names).join(" -> "))
}

async fn attempts(ripple: Ripple, place: Arc<RipplePosition>, run: Arc<Run>, retries: u8) -> (u32, RippleReport, Result<()>) {
    let (started, mut attempts) = (Instant::now(), 1);
    let outcome = loop {
        match ripple.attempt(&run, &place).await {
            // A retry has the same pinned sources, so it would miss the same source table. A conflict restarts the whole run.
            Err(error) if attempts <= retries.into() && error.awaits.is_none() && error.kind() != ErrorKind::Conflict => {
                tracing::warn!(%error, attempts, "trying the ripple again");
                attempts += 1;
            }
            outcome => break outcome,
        }
    };
    (place.number, RippleReport { name: ripple.name, attempts, elapsed: started.elapsed() }, outcome)
}
