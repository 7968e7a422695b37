//! The state of each pond and view, as the page and the alerts see it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::{Catchment, Error, Freshness, KeepFresh, PondState, Reference, Result};

const MOST_REMEMBERED: usize = 200;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// Nothing here keeps it up to date.
    #[default]
    Unwatched,
    Fresh,
    /// It is behind, but within its lag.
    Updating,
    /// It is asleep, or waits for a source to publish.
    Waiting,
    Late,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Standing {
    pub(super) state: State,
    pub(super) lag: Duration,
    pub(super) cause: Option<String>,
}

impl From<Freshness> for Standing {
    fn from(Freshness { lag, is_late, failure, .. }: Freshness) -> Self {
        let state = match (&failure, is_late, lag.is_zero()) {
            (Some(_), ..) => State::Failed,
            (_, true, _) => State::Late,
            (.., false) => State::Updating,
            _ => State::Fresh,
        };
        Self { state, lag, cause: failure.map(|error| error.to_string()) }
    }
}

#[derive(Default)]
pub(super) struct Standings {
    /// Those of deployed ponds are those of their ripples or models.
    pub(super) ponds: BTreeMap<String, Standing>,
    /// By `pond.view`.
    pub(super) views: BTreeMap<String, Standing>,
}

impl Standings {
    /// For each pond, the worst of its own and its views'.
    pub(super) fn by_pond(&self) -> BTreeMap<String, Standing> {
        let mut ponds = self.ponds.clone();
        for (name, view) in &self.views {
            let Ok((pond, _)) = Reference::qualified(name) else { continue };
            let worst = ponds.entry(pond).or_default();
            if (view.state, view.lag) > (worst.state, worst.lag) {
                *worst = view.clone();
            }
        }
        ponds
    }
}

pub(super) struct Health {
    fresh: Mutex<Option<Arc<KeepFresh>>>,
    /// By pond: why its folder cannot be deployed.
    mistakes: Mutex<BTreeMap<String, Error>>,
    /// The failures of materialized views, which leave nothing in their pond's history. Each has the time that it was last seen.
    failures: Mutex<VecDeque<(String, String, DateTime<Utc>)>>,
}

impl Health {
    pub(super) fn new(fresh: Option<KeepFresh>) -> Self {
        Self { fresh: Mutex::new(fresh.map(Arc::new)), mistakes: Mutex::default(), failures: Mutex::default() }
    }

    /// Starts no more refreshes.
    pub(super) fn stop(&self) {
        self.fresh.lock().take();
    }

    pub(super) fn note_folder(&self, pond: String, mistake: Option<Error>) {
        let mut mistakes = self.mistakes.lock();
        mistakes.remove(&pond);
        mistakes.extend(mistake.map(|mistake| (pond, mistake)));
    }

    pub(super) fn failures_of(&self, view: &str) -> Vec<(DateTime<Utc>, String)> {
        self.failures.lock().iter().filter(|(own, ..)| own == view).map(|(_, cause, time)| (*time, cause.clone())).collect()
    }

    pub(super) async fn standings(&self, catchment: &Catchment) -> Result<Standings> {
        let (fresh, mut all) = (self.fresh.lock().clone(), Standings::default());
        let mut kept = if let Some(fresh) = fresh { fresh.freshness().await? } else { BTreeMap::new() };
        for status in catchment.status().await?.into_iter().filter(|status| status.state != PondState::Removed) {
            let with_major = format!("{}_v{}", status.pond, status.major);
            let freshness = kept.remove(if status.major == 0 { &status.pond } else { &with_major });
            let (mut own, cause) =
                (freshness.map(Standing::from).unwrap_or_default(), status.cause.map(|cause| cause.to_string()));
            match status.state {
                PondState::Failed | PondState::Blocked | PondState::Corrupt => (own.state, own.cause) = (State::Failed, cause),
                PondState::Parked => (own.state, own.cause) = (State::Waiting, cause),
                PondState::Asleep => (own.state, own.cause) = (State::Waiting, Some("it is asleep".to_owned())),
                _ => {}
            }
            all.ponds.insert(
                if status.served || status.major == 0 && status.version.is_none() { status.pond } else { with_major },
                own,
            );
        }
        for (pond, mistake) in &*self.mistakes.lock() {
            let own = all.ponds.entry(pond.clone()).or_default();
            (own.state, own.cause) = (State::Failed, Some(format!("its edit is not deployed: {mistake}")));
        }
        all.views.extend(kept.into_iter().map(|(view, freshness)| (view, freshness.into())));
        let mut failures = self.failures.lock();
        for (view, cause) in all.views.iter().filter_map(|(view, own)| Some((view, own.cause.as_ref()?))) {
            failures.retain(|(own, known, _)| (own, known) != (view, cause));
            failures.push_front((view.clone(), cause.clone(), Utc::now()));
        }
        failures.truncate(MOST_REMEMBERED);
        Ok(all)
    }
}
