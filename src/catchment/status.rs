//! Where each pond stands.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{JournalNote, blocker};
use crate::error::{Error, Result, display_as_json, or_damage};
use crate::storage::{Catalog, Deployments, Lifecycle, Line};

/// What a major version of a pond is doing, or what stops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PondState {
    /// Nothing is wrong, and nothing is under way.
    Idle,
    /// A run has begun and not ended. If its process died, this lasts until the next run.
    Running,
    /// It waits for a source.
    Parked,
    /// A source that it requires has failed.
    Blocked,
    /// Its last run failed.
    Failed,
    /// It does not run until it is [woken](crate::Catchment::wake).
    Asleep,
    /// It has been [removed](crate::Catchment::remove).
    Removed,
    /// Its log is damaged, so nothing else is known about it.
    Corrupt,
}

display_as_json!(PondState);

/// One major version of a pond, as [`Catchment::status`](crate::Catchment::status) lists it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PondStatus {
    /// The pond's name.
    pub pond: String,
    /// The major version, which is 0 for a pond that was never deployed.
    pub major: u64,
    /// The version that is deployed on it.
    pub version: Option<String>,
    /// Whether the pond's bare name means this major version.
    pub served: bool,
    /// What it is doing.
    pub state: PondState,
    /// The time of its last run that was published or passed.
    pub fresh: Option<DateTime<Utc>>,
    /// The time of its last run that was published.
    pub published: Option<DateTime<Utc>>,
    /// The error that it has not yet recovered from.
    pub cause: Option<Error>,
}

pub(super) async fn of_all(catalog: &Catalog) -> Result<Vec<PondStatus>> {
    let mut statuses = Vec::new();
    for pond in catalog.ponds().await? {
        statuses.extend(of_pond(catalog, &pond).await?);
    }
    Ok(statuses)
}

pub(super) async fn of_pond(catalog: &Catalog, pond: &str) -> Result<Vec<PondStatus>> {
    let damaged = |major, error| {
        let (version, served, fresh, published) = Default::default();
        PondStatus {
            pond: pond.to_owned(),
            major,
            version,
            served,
            state: PondState::Corrupt,
            fresh,
            published,
            cause: Some(error),
        }
    };
    let (lines, deployments) = match or_damage(catalog.lines(pond).await)? {
        Ok(lines) => lines,
        Err(error) => return Ok(vec![damaged(0, error)]),
    };
    let mut statuses = Vec::new();
    for line in lines {
        statuses.push(or_damage(of_line(catalog, &line, &deployments).await)?.unwrap_or_else(|error| damaged(line.major, error)));
    }
    Ok(statuses)
}

async fn of_line(catalog: &Catalog, line: &Line, deployments: &Deployments) -> Result<PondStatus> {
    let (state, deployment) = (line.latest().await?, deployments.majors.get(&line.major));
    let (JournalNote { begun, passed, trouble, .. }, blocker) = match deployment {
        Some(deployment) => {
            let blocker = or_damage(blocker(catalog, deployment).await)?.unwrap_or_else(Some);
            (JournalNote::of(line, &state, deployment).await?, blocker)
        }
        None => Default::default(),
    };
    Ok(PondStatus {
        pond: line.pond.clone(),
        major: line.major,
        version: deployment.map(|deployment| deployment.version.to_string()),
        served: line.major == deployments.served && deployments.is_open(line.major),
        state: match (deployment.map(|deployment| deployment.life), &trouble) {
            (Some(Lifecycle::Removed), _) => PondState::Removed,
            (Some(Lifecycle::Asleep), _) => PondState::Asleep,
            _ if blocker.is_some() => PondState::Blocked,
            _ if begun.is_some() => PondState::Running,
            (_, Some(trouble)) if trouble.is_failure => PondState::Failed,
            (_, Some(_)) => PondState::Parked,
            (_, None) => PondState::Idle,
        },
        fresh: passed.max(state.published_f),
        published: state.published_f,
        cause: blocker.or(trouble.map(|trouble| trouble.cause)),
    })
}
